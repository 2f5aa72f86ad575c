"""The stored form of all but a message's body: a version byte, then [id, key, headers, properties] in
MessagePack, with an extension for each type that it would otherwise change.

In version 2, which is for packs, each of the four is a list: one value for each message, or one for them all.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import chain, repeat
from operator import is_
from typing import Any

from msgspec import msgpack

from syncpoint.adapter import AdapterError, Message, Repeated
from syncpoint.adapter.columns import stated

_VERSION, _PACK_VERSION = b"\x01", b"\x02"
_INTEGER, _DECIMAL, _DATETIME, _REPEATED = 1, 2, 3, 4
_NATIVE = frozenset({str, bytes, bool, float, type(None)})
_FLAT, _MAPPINGS = _NATIVE | {int}, frozenset({dict, type(None)})


def pack(message: Message) -> bytes | None:
    """Raises TypeError, ValueError or RecursionError for what a message cannot hold."""
    if message.id is None and message.key is None and not message.headers and not message.properties:
        return None
    parts = (message.id, message.key, message.headers or None, message.properties or None)
    return _VERSION + _encode([part if type(part) in _NATIVE else _packable(part) for part in parts])


def pack_all(messages: Sequence[Message]) -> tuple[bytes, bool, bool]:
    """The parts of a pack, and whether it has any id, and any correlation id. Raises as `pack` does."""
    ids, keys = _column(messages, "id"), _column(messages, "key")
    headers = [each or None for each in _column(messages, "headers")]
    properties = [each or None for each in _column(messages, "properties")]
    has_ids = ids != [None]
    has_correlations = "correlation_id" in chain.from_iterable(filter(None, properties))
    columns = [ids, keys, headers, properties]
    if _NATIVE.issuperset(map(type, ids + keys)) and _are_flat(headers + properties):
        with suppress(OverflowError):
            return _PACK_VERSION + _encode(columns), has_ids, has_correlations
    return _PACK_VERSION + _encode(_packable(columns)), has_ids, has_correlations


def _column(messages: Sequence[Message], field: str) -> list[Any]:
    values = list(stated(messages, field) or [None])
    # Not by equality, since 1 equals True.
    return values[:1] if all(map(is_, values, repeat(values[0]))) else values


def _are_flat(mappings: list[Any]) -> bool:
    """Whether they need no extension, unless for a long integer."""
    if not _MAPPINGS.issuperset(map(type, mappings)):
        return False
    return _FLAT.issuperset(map(type, chain.from_iterable(map(dict.values, filter(None, mappings)))))


def unpack(parts: bytes, message: Message) -> None:
    _require_known(parts, message.position)
    try:
        if parts[:1] == _PACK_VERSION:
            raise ValueError("they are those of a pack")
        message.id, message.key, message.headers, message.properties = _decode(parts[1:])
    except (ValueError, TypeError, ArithmeticError) as error:
        message.unreadable = _damage(error)


def unpack_all(parts: bytes, count: int, last: int) -> tuple[list[Any], str | None]:
    """The ids, keys, headers and properties of a pack, and why it is unreadable, if it is.

    A part that no message has is None.
    """
    _require_known(parts, last)
    try:
        columns = _decode_columns(parts[1:])
        if not {1, count}.issuperset(map(len, columns)):
            raise ValueError(f"they are not those of {count} messages")
    except (ValueError, TypeError, ArithmeticError) as error:
        return [None] * 4, _damage(error)
    return [own if len(own) == count else None if own[0] is None else own * count for own in columns], None


def _require_known(parts: bytes, position: int) -> None:
    if parts[:1] > _PACK_VERSION:
        raise AdapterError(
            f"message {position} is stored in encoding {parts[0]}, which is newer than this "
            "Syncpoint. Upgrade Syncpoint."
        )


def _damage(error: Exception) -> str:
    return f"its stored headers are damaged ({error})."


def _packable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: item if type(item) in _NATIVE else _packable(item) for name, item in value.items()}
    if type(value) in _NATIVE:
        return value
    match value:
        case int():
            return int(value) if -(2**63) <= value < 2**63 else msgpack.Ext(_INTEGER, b"%x" % value)
        case Decimal():
            return msgpack.Ext(_DECIMAL, str(value).encode())
        case datetime():
            return msgpack.Ext(_DATETIME, value.isoformat().encode())
        case list():
            items = [_packable(item) for item in value]
            return msgpack.Ext(_REPEATED, _encode(items)) if isinstance(value, Repeated) else items
        case str():
            return str(value)
    raise TypeError(f"a header cannot hold a {type(value).__name__}")


def _extension(code: int, data: memoryview) -> Any:
    if code == _REPEATED:
        return Repeated(_decode(data))
    text = str(data, "ascii")
    if code == _INTEGER:
        return int(text, 16)
    return Decimal(text) if code == _DECIMAL else datetime.fromisoformat(text)


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(ext_hook=_extension).decode
_decode_columns = msgpack.Decoder(
    tuple[list[Any], list[Any], list[Any], list[Any]], ext_hook=_extension
).decode
