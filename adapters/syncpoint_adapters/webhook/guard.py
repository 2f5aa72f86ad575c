"""Decides whether to accept a request, and which parts of it become the message."""

import base64
import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable
from urllib.parse import unquote

from syncpoint.adapter import QUERY, Properties
from syncpoint_adapters.webhook.messages import head_of
from syncpoint_adapters.webhook.options import WebhookOptions
from syncpoint_adapters.webhook.secrecy import Secrecy
from syncpoint_adapters.webhook.spool import Entry

Headers = dict[str, str]

_KEY = re.compile(r"[ -~]{1,255}")
_LEFT_OUT = re.compile(
    r"host|connection|keep-alive|transfer-encoding|te|trailer|upgrade|expect|accept(-.*)?|content-.*|proxy-.*"
    r"|syncpoint-.*"
)


class TurnedAway(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def headers_of(pairs: Iterable[tuple[bytes, bytes]]) -> Headers:
    headers: Headers = {}
    for raw_name, raw_value in pairs:
        name, value = raw_name.decode(), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _digest(text: str) -> bytes:
    """A digest is compared instead of the secret, so that timing does not even reveal its length."""
    return hashlib.sha256(text.encode()).digest()


class Guard:
    """Its methods raise TurnedAway."""

    def __init__(self, options: WebhookOptions) -> None:
        self._options = options
        self._token = options.token and _digest(options.token.get_secret_value())
        self._hmac_key = options.hmac_secret and options.hmac_secret.get_secret_value().encode()
        self._secrecy = Secrecy(options)
        self._key_header, self._hmac_header = options.key_header.lower(), options.hmac_header.lower()

    def check_head(self, method: bytes, headers: Headers) -> None:
        """Check the request before any of its body is stored."""
        if self._token:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if not hmac.compare_digest(_digest(token.strip()), self._token) or scheme.lower() != "bearer":
                raise TurnedAway(401, "the bearer token is missing or wrong.")
        elif not self._hmac_key and "origin" in headers:
            # Any web page could make a browser on this machine post to a port that has no secret.
            raise TurnedAway(403, "a webhook with no token or hmac_secret takes no requests from browsers.")
        if method != b"POST":
            raise TurnedAway(405, "a webhook takes only POST.")
        if "content-length" in headers and "transfer-encoding" in headers:
            raise TurnedAway(400, "a request cannot have both Content-Length and Transfer-Encoding.")
        self.check_size(int(headers.get("content-length", 0)))

    def check_size(self, size: int) -> None:
        if size > self._options.body_size:
            raise TurnedAway(413, f"the body is over the limit of {self._options.body_size:,} bytes.")

    def entry(self, target: bytes, headers: Headers, body: bytes) -> Entry:
        if self._hmac_key:
            self._check_signature(self._hmac_key, headers.get(self._hmac_header, ""), body)
        key, properties = self._key(headers), Properties()
        if "content-type" in headers:
            properties["content_type"] = headers["content-type"]
        if "content-encoding" in headers:
            properties["content_encoding"] = headers["content-encoding"]
        kept = {
            name: value
            for name, value in headers.items()
            if not _LEFT_OUT.fullmatch(name) and not self._secrecy.is_secret(name, value)
        }
        path, _, query = target.decode().partition("?")
        if query := query and self._secrecy.kept_of(query):
            kept[QUERY] = query
        head = head_of(key or secrets.token_hex(16), kept, properties)
        # Secrets are not in the digest, because a sender may renew them for a retry.
        digest = hashlib.sha256(body).digest() + _digest(query) if key else None
        return Entry(unquote(path), head, body, key, digest)

    def _check_signature(self, key: bytes, stated: str, body: bytes) -> None:
        signature, stated = hmac.digest(key, body, "sha256"), stated.removeprefix("sha256=")
        is_hex = hmac.compare_digest(stated.lower().encode(), signature.hex().encode())
        if not is_hex | hmac.compare_digest(stated.encode(), base64.b64encode(signature)):
            raise TurnedAway(401, f"the signature in {self._options.hmac_header} is missing or wrong.")

    def _key(self, headers: Headers) -> str | None:
        key, name = headers.get(self._key_header), self._options.key_header
        if key is None:
            if self._options.require_key:
                raise TurnedAway(400, f"the header {name} is missing.")
            return None
        key = key[1:-1] if len(key) > 1 and key[0] == key[-1] == '"' else key
        if not _KEY.fullmatch(key):
            raise TurnedAway(400, f"the header {name} must be 1 to 255 ASCII characters.")
        return key
