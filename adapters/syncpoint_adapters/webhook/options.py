"""The settings of a port that takes webhooks."""

import ipaddress
import re
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from syncpoint.adapter import Duration, ResourceOptions, Settings, Size

_HEADER_NAME = r"^[A-Za-z0-9-]+$"
_SEGMENT = r"(?!\.\.?(?:/|$))[A-Za-z0-9._~-]+"
_PATH = re.compile(rf"/|/?{_SEGMENT}(?:/{_SEGMENT})*")


class ServerTls(Settings):
    cert_file: str = Field(description="The server's certificate, with its chain (PEM).")
    key_file: str | None = Field(
        None, description="The certificate's key (PEM), if it is not in `cert_file`."
    )
    ca_file: str | None = Field(
        None, description="If set, each sender needs a certificate from one of these authorities (PEM)."
    )


class WebhookOptions(ResourceOptions):
    prefix: str = Field("", description="Put before every path.")
    create: bool = Field(False, description="Has no effect on a webhook.")
    deadline: Duration = Field(30.0, gt=0, description="How long a request waits for its commit.")
    token: SecretStr | None = Field(None, description="The bearer token that senders must send.")
    hmac_secret: SecretStr | None = Field(None, description="The key with which senders sign each body.")
    hmac_header: str = Field(
        "X-Hub-Signature-256", pattern=_HEADER_NAME, description="The header that has the signature."
    )
    not_secret: tuple[str, ...] = Field(
        (), description="Headers and query parameters to keep although their names suggest a secret."
    )
    key_header: str = Field(
        "Idempotency-Key",
        pattern=_HEADER_NAME,
        description="The header that has a request's idempotency key.",
    )
    require_key: bool = Field(False, description="Refuse a request that has no key.")
    keep_keys: Duration = Field(86_400.0, gt=0, description="How long a key and its answer are kept.")
    tls: ServerTls | None = Field(None, description="The certificate, for webhooks://.")
    body_size: Size = Field(2**20, gt=0, description="The largest body.")
    header_size: Size = Field(
        2**14, ge=256, description="The maximum size, in bytes, of the request line and headers."
    )
    connections: int = Field(
        256, gt=0, description="The maximum number of connections, and of waiting requests."
    )
    read_timeout: Duration = Field(
        10.0, gt=0, description="How long a sender may take to send a whole request, or to read its answer."
    )

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            usable = parts.hostname and parts.port != 0 and parts.username is None
            (parts.hostname or "").encode("idna")
        except ValueError:
            usable = False
        if not usable or parts.path not in ("", "/") or re.search(r"[\s#?]", url):
            raise ValueError('expected webhook://HOST:PORT. A path belongs in the card, as in "hooks:orders"')
        return url

    @model_validator(mode="after")
    def _check_guards(self) -> Self:
        if self.token is not None and not re.fullmatch("[!-~]+", self.token.get_secret_value()):
            raise ValueError("a token is ASCII text with no space or line break, and without the word Bearer")
        if self.hmac_secret is not None and not self.hmac_secret.get_secret_value().strip():
            raise ValueError("hmac_secret is empty")
        if self.tls and not self.is_secure:
            raise ValueError("tls needs a URL that starts with webhooks://")
        if self.host.endswith(".invalid"):
            # Nothing can listen on this address. It replaces a URL that a test does not know.
            return self
        if self.is_secure and not self.tls:
            raise ValueError("webhooks:// needs a certificate. Add tls with cert_file and key_file")
        if not (self.is_loopback or self.token or self.hmac_secret):
            raise ValueError(
                f"anyone who can reach {self.host} could post to it. "
                "Add token or hmac_secret, or listen on 127.0.0.1"
            )
        return self

    @property
    def is_secure(self) -> bool:
        return self.url.lower().startswith("webhooks:")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (443 if self.is_secure else 80)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def path_of(self, name: str) -> str:
        return "/" + (self.prefix + name).removeprefix("/")

    def fault_of(self, name: str) -> str | None:
        if _PATH.fullmatch(self.prefix + name) and len(name) <= 1000:
            return None
        return (
            f"{name[:60]!r} is not a webhook's path. "
            'Use letters, digits, ".", "_", "~" and "-", with one "/" between the parts.'
        )
