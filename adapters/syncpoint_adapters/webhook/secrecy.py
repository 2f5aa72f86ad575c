"""Which headers and query parameters hold secrets, and so stay out of the message."""

import re
from urllib.parse import unquote, unquote_plus

from syncpoint_adapters.webhook.options import WebhookOptions

_SECRET_NAME = re.compile(
    r"authorization|cookie|token|secret|passw|passphrase|credential|signature|hmac"
    r"|(api|access|auth|private|subscription|functions)[-_. ]?key"
    # These short words are also the ends of ordinary names, such as sort_key and country_code.
    r"|^(x[-_])?(key|sig|code|auth|jwt|pass|pwd)(\[|$)"
)
_STRUCK = "\0"
"""HTTP does not allow this character in a URL."""


class Secrecy:
    def __init__(self, options: WebhookOptions) -> None:
        self._secrets = [each.get_secret_value() for each in (options.token, options.hmac_secret) if each]
        self._hmac_header = options.hmac_header.lower()
        self._harmless = {name.lower() for name in options.not_secret}

    def is_secret(self, name: str, *texts: str) -> bool:
        """`name` is in lower case."""
        if name not in self._harmless and (name == self._hmac_header or _SECRET_NAME.search(name)):
            return True
        return any(secret in text for secret in self._secrets for text in texts)

    def kept_of(self, query: str) -> str:
        """The query without its secret parameters. The others stay as they were sent."""
        for secret in self._secrets:
            # A sender may not have escaped a "&" in the secret, which then spans two parameters.
            query = query.replace(secret, _STRUCK)
        return "&".join(part for part in query.split("&") if part and not self._is_secret_parameter(part))

    def _is_secret_parameter(self, part: str) -> bool:
        name = unquote_plus(part.partition("=")[0]).lower()
        return _STRUCK in part or self.is_secret(name, unquote(part), unquote_plus(part))
