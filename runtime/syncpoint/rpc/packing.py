"""Messages as bytes in the state, with every type kept."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from syncpoint.adapter import UNPARSED, AdapterError, Message, Repeated

_VERSION = 1
_READERS: dict[str, Callable[[Any], Any]] = {
    "list": lambda items: list(map(_restored, items)),
    "repeated": lambda items: Repeated(map(_restored, items)),
    "map": lambda items: {_restored(name): _restored(value) for name, value in items},
    "integer": lambda digits: int(digits, 16),
    "decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "duration": lambda parts: timedelta(*parts),
}


class Addressed(NamedTuple):
    """A message that is to be written."""

    card: str
    address: str
    message: Message


def _tagged(value: Any) -> Any:
    """A plain value stays as it is. Any other is a pair: its kind, and its content."""
    match value:
        case None | bool() | float():
            return value
        case str():
            return str(value)
        case bytes():
            return bytes(value)
        case int():
            return int(value) if abs(value) < 2**63 else ("integer", hex(value))
        case dict():
            return "map", [(_tagged(name), _tagged(item)) for name, item in value.items()]
        case list() | tuple():
            return "repeated" if isinstance(value, Repeated) else "list", list(map(_tagged, value))
        case Decimal():
            return "decimal", str(value)
        case datetime():
            return "datetime", value.isoformat()
        case date() | time():
            return "date" if isinstance(value, date) else "time", value.isoformat()
        case timedelta():
            return "duration", (value.days, value.seconds, value.microseconds)
    raise ValueError(f"a {type(value).__name__} cannot be stored")


def _restored(value: Any) -> Any:
    return _READERS[value[0]](value[1]) if isinstance(value, list) else value


def _parts(message: Message) -> list[Any]:
    parts = (message.body, message.id, message.key, message.headers, message.properties, message.request)
    value = [] if message.value is UNPARSED else [message.value]
    return list(map(_tagged, (*parts, *value)))


def _message(parts: Sequence[Any]) -> Message:
    body, id, key, headers, properties, request, *value = map(_restored, parts)
    return Message(body, None, value[0] if value else UNPARSED, id, key, headers, properties, request=request)


def seal(content: Any) -> bytes:
    return msgspec.msgpack.encode((_VERSION, content))


def unseal(data: bytes) -> Any:
    version, content = msgspec.msgpack.decode(data)
    if version != _VERSION:
        raise AdapterError("the record of a call is from a newer Syncpoint. Upgrade this one.")
    return content


def pack_message(message: Message) -> bytes:
    """Raises ValueError, as `pack_work` does."""
    return seal(_parts(message))


def unpack_message(data: bytes) -> Message:
    return _message(unseal(data))


def pack_work(work: Sequence[Addressed]) -> bytes:
    return seal([(card, address, _parts(message)) for card, address, message in work]) if work else b""


def unpack_work(data: bytes) -> list[Addressed]:
    return (
        [Addressed(card, address, _message(parts)) for card, address, parts in unseal(data)] if data else []
    )
