"""Checked ways into lists, mappings and tables, which generated code calls off its fast paths."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from syncpoint.rules.arithmetic import whole
from syncpoint.rules.errors import RuleError, WrongKind
from syncpoint.rules.model import ABSENT, Context, Table

_SHORT_PATH = 100
_STEP_END = re.compile(r"\.|(?=\[)")
_POSITION = re.compile(r"(?:\[(-?\d{1,9})\]|(\d{1,9}))(?:\.|(?=\[)|$)", re.ASCII)


def names_of(mapping: Mapping[Any, Any]) -> list[Any]:
    """As plain text. A name that was read from XML is a kind of text that no adapter knows."""
    return [key if type(key) is str or not isinstance(key, str) else str(key) for key in mapping]


def as_list(value: Any) -> list[Any]:
    """What `for` goes through. Text is refused: going through its letters is nearly always a mistake."""
    if isinstance(value, list):
        return value
    if isinstance(value, Mapping):
        return names_of(value)
    hint = ""
    if value is None:
        hint = ' If it can be null, add "or []".'
    elif isinstance(value, str):
        hint = " split() and from_json() make a list from text."
    raise WrongKind("a list", value, hint)


def as_mapping(value: Any) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return value if isinstance(value, dict) else dict(value)
    raise WrongKind("a mapping", value)


def as_key(value: Any) -> Any:
    if type(value) not in (str, int) and isinstance(value, (list, Mapping)):
        raise WrongKind("a single value as a key", value)
    return value


def unpack(value: Any, count: int) -> list[Any]:
    if not isinstance(value, list):
        raise WrongKind(f"a list of {count} values", value, " For a mapping's pairs, go through items(...).")
    if len(value) != count:
        raise RuleError(f"expected {count} values, but the item has {len(value)}")
    return value


def is_path(key: Any) -> bool:
    return isinstance(key, str) and ("." in key or "[" in key)


def _splits(path: str) -> Iterator[tuple[str, str]]:
    return ((path[: mark.start()], path[mark.end() :]) for mark in _STEP_END.finditer(path))


@lru_cache(maxsize=512)
def _short_splits(path: str) -> Iterable[tuple[str, str]]:
    return tuple(_splits(path))


def follow(container: Any, path: str) -> Any:
    """What a path such as a.b, a[0].b or a.0.b leads to, or ABSENT. A field of that very name comes first."""
    if isinstance(container, (dict, Mapping)):
        if path in container:
            return container[path]
        for name, rest in _short_splits(path) if len(path) < _SHORT_PATH else _splits(path):
            if name in container and (found := follow(container[name], rest)) is not ABSENT:
                return found
    elif isinstance(container, list):
        step = _POSITION.match(path)
        if not step:
            raise WrongKind("a mapping", container, ' Name an item of a list by its number: "lines[0].sku".')
        position, rest = int(step[1] or step[2]), path[step.end() :]
        if not -len(container) <= position < len(container):
            return ABSENT
        return follow(container[position], rest) if rest else container[position]
    return ABSENT


def has_path(container: Any, path: str) -> bool:
    return get_path(container, path) is not ABSENT


def get_path(container: Any, path: str) -> Any:
    if container is None or isinstance(container, (dict, list, Mapping)):
        return follow(container, path)
    raise WrongKind("a mapping", container)


def sliced(value: Any, *bounds: Any) -> Any:
    if not isinstance(value, list | str | bytes):
        raise WrongKind("text or a list", value)
    return value[slice(*(None if bound is None else whole(bound) for bound in bounds))]


def picked(mapping: dict[Any, Any], names: Mapping[Any, None]) -> dict[Any, Any]:
    """`names` is a set that keeps its order."""
    # The mapping's own keys, because a name that was read from XML carries its namespace.
    own, found = {}, {}
    for key in mapping:
        if key in names:
            own[key] = key
    for name in names:
        if name in own:
            found[own[name]] = mapping[name]
    return found


def omitted(mapping: dict[Any, Any], names: Iterable[Any]) -> dict[Any, Any]:
    rest = {**mapping}
    for name in names:
        rest.pop(name, None)
    return rest


def look_up(table: Table, key: Any) -> Any:
    """The row, or ABSENT. It is the only way in which a rule reaches a Table."""
    width = getattr(table, "width", 1)
    if width == 1:
        return table.get(key if type(key) is str or type(key) is int else as_key(key), ABSENT)
    if not (isinstance(key, list) and len(key) == width):
        raise WrongKind(f"a key of {width} values", key, " Give one for each column, in their order.")
    return table.get(table_key(key), ABSENT)


def table_key(value: Any) -> Any:
    return tuple(map(as_key, value)) if isinstance(value, list) and len(value) > 1 else as_key(value)


def no_rows(table: Table) -> list[Any]:
    """What `table[key]` gives for a key that is not there."""
    if getattr(table, "many", False):
        return []
    raise KeyError


def meta_of(context: Context, item: Any) -> Mapping[str, Any]:
    meta = context.meta_of(item)
    if meta is None:
        raise WrongKind("a whole item of a card", item, ' Give it the variable of "for: item in CARD".')
    return meta
