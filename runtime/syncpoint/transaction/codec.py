"""Encodes messages as bytes, and keeps every field and type. All code that stores messages uses this."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import repeat
from operator import is_, itemgetter
from typing import Any

import msgspec

from syncpoint.adapter import UNPARSED, AdapterError, Message, Repeated
from syncpoint.adapter.columns import stated
from syncpoint.formats import Verbatim

_VERSION = 3
"""Version 3 added the columns "decimals" and "records"."""
# A new field of Message is stored automatically. A receipt is valid only inside its session.
_FIELDS = [name for name in Message.__struct_fields__ if name != "receipt"]
_DEFAULTS = msgspec.structs.asdict(Message(None))
_PLAIN = frozenset({type(None), bool, float, str, bytes})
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
    "verbatim": Verbatim,
    "unparsed": lambda _: UNPARSED,
}


def _tagged(value: Any) -> Any:
    """Return a plain value unchanged, and any other value as a pair of its kind and its content."""
    if type(value) in _PLAIN:
        return value
    match value:
        case int():
            return int(value) if abs(value) < 2**63 else ("integer", hex(value))
        case Decimal():
            return "decimal", str(value)
        case dict() if set(map(type, value)) <= {str}:
            return {name: item if type(item) in _PLAIN else _tagged(item) for name, item in value.items()}
        case dict():
            return "map", [(_tagged(name), _tagged(item)) for name, item in value.items()]
        case list() | tuple():
            return "repeated" if isinstance(value, Repeated) else "list", list(map(_tagged, value))
        case Verbatim():
            return "verbatim", str.__str__(value)
        case str():
            return str.__str__(value)
        case bytes():
            return bytes(value)
        case float():
            return float(value)
        case datetime():
            return "datetime", value.isoformat()
        case date() | time():
            return "date" if isinstance(value, date) else "time", value.isoformat()
        case timedelta():
            return "duration", (value.days, value.seconds, value.microseconds)
        case msgspec.Struct():
            return _tagged(msgspec.structs.asdict(value))
        case msgspec.UnsetType():
            return "unparsed", None
    raise ValueError(f"a {type(value).__name__} cannot be stored")


def _restored(value: Any) -> Any:
    if type(value) is dict:
        return {name: item if type(item) in _PLAIN else _restored(item) for name, item in value.items()}
    return _READERS[value[0]](value[1]) if type(value) is list else value


def seal(content: Any) -> bytes:
    return msgspec.msgpack.encode((_VERSION, content))


def unseal(data: bytes) -> tuple[int, Any]:
    """The version, and the content."""
    version, content = msgspec.msgpack.decode(data)
    if version > _VERSION:
        raise AdapterError("the state holds staged work from a newer Syncpoint. Upgrade this one.")
    return version, content


def pack(messages: Sequence[Message]) -> bytes:
    """Field by field, since most fields are plain or the same in all messages. Raises ValueError."""
    columns: dict[str, tuple[str, Any]] = {}
    for name in _FIELDS if messages else ():
        column = list(stated(messages, name) or ())
        if column and not _is_all(column, _DEFAULTS[name]):
            columns[name] = _packed(column)
    return seal((len(messages), columns))


def _is_all(column: list[Any], value: Any) -> bool:
    if value is None and column[0] is None:
        return column.count(None) == len(column)
    return all(map(is_, column, repeat(value)))


def _packed(column: list[Any]) -> tuple[str, Any]:
    if _is_all(column, column[0]):
        return "same", _tagged(column[0])
    types = set(map(type, column))
    if types <= _PLAIN or (types == {int} and min(column) > -(2**63) and max(column) < 2**63):
        return "plain", column
    if types == {Decimal}:
        return "decimals", list(map(str, column))
    if len(types) == 1 and isinstance(column[0], msgspec.Struct):
        return _packed(list(map(msgspec.structs.asdict, column)))
    names = list(column[0]) if types == {dict} else []
    if set(map(type, names)) == {str} and all(map(names.__eq__, map(list, column))):
        return "records", {name: _packed(list(map(itemgetter(name), column))) for name in names}
    return "tagged", list(map(_tagged, column))


def _unpacked(form: str, stored: Any, count: int) -> Iterable[Any]:
    if form == "same":
        return repeat(_restored(stored), count)
    if form == "records":
        rows: list[dict[str, Any]] = [{} for _ in range(count)]
        for name, (own_form, own) in stored.items():
            for row, value in zip(rows, _unpacked(own_form, own, count), strict=True):
                row[name] = value
        return rows
    values: Iterable[Any] = stored
    return values if form == "plain" else map(Decimal if form == "decimals" else _restored, values)


def unpack(data: bytes) -> list[Message]:
    version, content = unseal(data)
    if version == 1:
        return [from_version_1(content)]
    count, columns = content

    def column(name: str) -> Iterable[Any]:
        form, stored = columns.get(name, (None, None))
        return _unpacked(form, stored, count) if form else repeat(_DEFAULTS[name], count)

    return list(map(Message, *map(column, Message.__struct_fields__)))


def from_version_1(parts: Sequence[Any]) -> Message:
    body, id, key, headers, properties, request, *value = map(_restored, parts)
    return Message(body, None, value[0] if value else UNPARSED, id, key, headers, properties, request=request)
