"""Functions on mappings, and on values that may not be there."""

from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from typing import Any

from syncpoint.rules.access import as_key, as_list, follow, is_path, names_of, omitted, picked, unpack
from syncpoint.rules.errors import RuleError, WrongKind, quote
from syncpoint.rules.model import ABSENT

_TYPES: list[tuple[Any, str]] = [
    (type(None), "null"),
    (bool, "boolean"),
    (str, "text"),
    (int, "integer"),
    (Decimal, "decimal"),
    (list, "list"),
    (Mapping, "mapping"),
    (bytes, "bytes"),
    (datetime, "datetime"),
    (date, "date"),
    (time, "time"),
]


def get(container: Any, key: Any, default: Any = None) -> Any:
    """A field, row or item, else the default or null. Example: `get({}, "note", "-")` → `"-"`"""
    if type(container) is dict and type(key) is str:
        return container.get(key, default)
    if isinstance(container, (dict, Mapping)):
        return container.get(as_key(key), default)
    if isinstance(container, list) and type(key) is int:
        return container[key] if -len(container) <= key < len(container) else default
    if container is None:
        return default
    raise WrongKind("a mapping, or a list and an integer", container)


def has(container: Any, key: Any) -> bool:
    """Whether it is there, even as null. Example: `has({"note": null}, "note")` → `true`"""
    return get(container, key, ABSENT) is not ABSENT


def coalesce(*values: Any) -> Any:
    """The first value that is not null. Example: `coalesce(null, 0, 1)` → `0`"""
    return next((value for value in values if value is not None), None)


def type_(value: Any) -> str:
    """The type's name, such as `text`, `integer`, `decimal` or `mapping`. Example: `type([])` → `"list"`"""
    return _type_name(type(value))  # type: ignore[arg-type]


@cache
def _type_name(given: type) -> str:
    return next((name for kind, name in _TYPES if issubclass(given, kind)), "unknown")


def keys(mapping: dict[Any, Any]) -> list[Any]:
    """The keys. Example: `keys({"a": 1})` → `["a"]`"""
    return names_of(mapping)


def values(mapping: dict[Any, Any]) -> list[Any]:
    """The values. Example: `values({"a": 1})` → `[1]`"""
    return list(mapping.values())


def items(mapping: dict[Any, Any]) -> list[Any]:
    """A `[key, value]` pair for each field. Example: `items({"a": 1})` → `[["a", 1]]`"""
    return [
        [key if type(key) is str or not isinstance(key, str) else str(key), value]
        for key, value in mapping.items()
    ]


def dict_(pairs: Any) -> dict[Any, Any]:
    """A mapping from `[key, value]` pairs. Example: `dict([["a", 1]])` → `{"a": 1}`"""
    if isinstance(pairs, Mapping):
        return dict(pairs)
    return {as_key(key): value for key, value in (unpack(pair, 2) for pair in as_list(pairs))}


def _names(mapping: dict[Any, Any], given: tuple[Any, ...]) -> list[Any]:
    names = [as_key(name) for part in given for name in (part if isinstance(part, list) else [part])]
    for name in names:
        if name not in mapping and is_path(name) and follow(mapping, name) is not ABSENT:
            raise RuleError(
                f"{quote(name)} is a field inside another", " Call the function on the mapping that holds it."
            )
    return names


def pick(mapping: dict[Any, Any], *names: Any) -> dict[Any, Any]:
    """Only these fields, where present. Example: `pick({"a": 1, "b": 2}, "a")` → `{"a": 1}`"""
    return picked(mapping, dict.fromkeys(_names(mapping, names)))


def omit(mapping: dict[Any, Any], *names: Any) -> dict[Any, Any]:
    """Without these fields. Example: `omit({"a": 1, "b": 2}, "a")` → `{"b": 2}`"""
    return omitted(mapping, _names(mapping, names))
