"""The stored form of all but a message's body: a version byte, then [id, key, headers, properties] in
MessagePack, with an extension for each type that it would otherwise change."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import msgpack

from syncpoint.adapter import AdapterError, Message, Repeated

_VERSION = b"\x01"
_INTEGER, _DECIMAL, _DATETIME, _REPEATED = 1, 2, 3, 4
_NATIVE = frozenset({str, bytes, bool, float, type(None)})


def pack(message: Message) -> bytes | None:
    """Raises TypeError, ValueError or RecursionError for what a message cannot hold."""
    if message.id is None and message.key is None and not message.headers and not message.properties:
        return None
    parts = (message.id, message.key, message.headers or None, message.properties or None)
    return _VERSION + _encode([part if type(part) in _NATIVE else _packable(part) for part in parts])


def unpack(parts: bytes, message: Message) -> None:
    if parts[:1] > _VERSION:
        raise AdapterError(
            f"message {message.position} is stored in encoding {parts[0]}, which is newer than this "
            "Syncpoint. Upgrade Syncpoint."
        )
    try:
        message.id, message.key, message.headers, message.properties = _decode(parts[1:])
    except (ValueError, TypeError, ArithmeticError) as error:
        message.unreadable = f"its stored headers are damaged ({error})."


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
