"""The settings of a resource. Each adapter extends `ResourceOptions` with its own."""

import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from syncpoint.adapter.errors import Unavailable

if TYPE_CHECKING:
    import ssl

_SECONDS = {"": 1, "ms": Decimal("0.001"), "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def _measure(value: object, units: Mapping[str, object], expected: str) -> Decimal:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d{1,9})?) ?([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"expected {expected}")
    return Decimal(match[1]) * Decimal(str(units[match[2]]))


def parse_duration(value: object) -> float:
    return float(_measure(value, _SECONDS, "a duration such as 500ms, 2s, 5m or 1h"))


def parse_size(value: object) -> int:
    return int(_measure(value, _BYTES, "a size such as 4096, 512KiB or 64MiB"))


def listed(value: object) -> object:
    """For a setting that takes a list, where one text stands for a list of one."""
    return [value] if isinstance(value, str) else value


Duration = Annotated[float, BeforeValidator(parse_duration), WithJsonSchema({"type": ["string", "number"]})]
"""Seconds."""
Size = Annotated[int, BeforeValidator(parse_size), WithJsonSchema({"type": ["string", "integer"]})]
"""Bytes."""


class Settings(BaseModel):
    """A group of settings. Field descriptions become the editor schemas and the reference docs.

    Give a secret the type `SecretStr`, and it is struck from all output.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)


class Tls(Settings):
    """TLS always verifies the server's certificate and host name."""

    ca_file: str | None = Field(None, description="The authorities to trust (PEM). Default: the system's.")
    cert_file: str | None = Field(None, description="A client certificate (PEM).")
    key_file: str | None = Field(None, description="The client certificate's key (PEM).")

    def context(self, folder: Path) -> "ssl.SSLContext":
        import ssl

        try:
            context = ssl.create_default_context(cafile=folder / self.ca_file if self.ca_file else None)
            if self.cert_file:
                key = folder / self.key_file if self.key_file else None
                context.load_cert_chain(folder / self.cert_file, key)
        except OSError as error:
            named = ", ".join(filter(None, (self.ca_file, self.cert_file, self.key_file)))
            raise Unavailable(f"the TLS files ({named}) cannot be loaded: {error}", "tls") from error
        return context


def tls_context(stated: Tls | None, folder: Path) -> "ssl.SSLContext":
    """With no `tls` setting, it trusts the system's authorities."""
    return (stated or Tls.model_construct()).context(folder)


class ResourceOptions(Settings):
    url: str = Field(repr=False, description="Where the resource is. The scheme picks the adapter.")
    prefix: str = Field("", description="Put before every queue, topic or table name.")
    create: bool = Field(False, description="Create missing queues and topics.")
    deadline: Duration = Field(30.0, gt=0, description="The longest wait for any one call to the server.")
    marker_window: Duration = Field(
        60.0, description="How long commit markers are kept for messages whose acknowledgement is in doubt."
    )
