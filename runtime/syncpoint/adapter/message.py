"""The message, as it crosses between adapters and the engine."""

import base64
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Final, TypedDict

import msgspec

UNPARSED: Final = msgspec.UNSET

REDRIVEN: Final = "syncpoint-redriven"
"""A header that is unique to each redrive. An identity made from ids or content must include it."""

KEYLESS: Final = "syncpoint-keyless"
"""The header of a rejected message whose key was made up, because its error queue needs one."""

QUERY: Final = "syncpoint-query"
"""The header that has the query of a request's URL, still percent-encoded. Rules get it decoded."""

TRUNCATED: Final = "syncpoint-truncated"
"""The header of a record whose body is only its start. Its file must then be kept."""


class Repeated(list[Any]):
    """The values of a header that occurs more than once, as Kafka allows."""


class Properties(TypedDict, total=False):
    """What brokers keep beside the headers. A property that is not set is absent."""

    correlation_id: str
    reply_to: str
    priority: int
    expiry: int
    """Milliseconds left to live."""
    content_type: str
    content_encoding: str
    timestamp: datetime
    type: str
    app_id: str
    user_id: str


class Message(msgspec.Struct, gc=False):
    """One message or record. Whoever receives one must not change it or its mappings."""

    body: bytes | None
    """None is a null body (a Kafka tombstone), which is neither b"" nor b"null"."""
    position: Any = None
    """Where it was in its source, for people and rules: a line number, or a small dict such as
    {"partition": 0, "offset": 7}. A msgspec Struct is cheaper, and is shown as such a dict."""
    value: Any = UNPARSED
    """The body as data. A source of rows sets it beside `body`; a target that `takes_values` gets it."""
    id: str | None = None
    key: str | bytes | None = None
    """Text if it is UTF-8, else bytes."""
    headers: Mapping[str, Any] | None = None
    """Values are None, bool, int, float, Decimal, str, bytes, datetime, Repeated, or lists and dicts
    of those."""
    properties: Properties | None = None
    redelivered: bool = False
    """False only when the source knows that this is the first delivery. A source that cannot tell
    says True."""
    unreadable: str | None = None
    """Why the source could not read this record. The engine rejects it and goes on."""
    receipt: Any = None
    """The source's own handle, such as a delivery tag."""
    request: Mapping[str, Any] | None = None
    """For a service: whichever of "method" (text), "path" (text, already percent-encoded) and "query" (a
    mapping of rule values) the card built. For a table: the row's operation, as tables.py has it."""


def text_or_bytes(data: bytes) -> str | bytes:
    """The form that a key or a header takes when its broker stores only bytes."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")
