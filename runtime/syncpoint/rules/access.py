"""Checked ways into lists, mappings and tables, which generated code calls off its fast paths."""

from collections.abc import Mapping
from typing import Any

from syncpoint.rules.arithmetic import whole
from syncpoint.rules.errors import RuleError, WrongKind
from syncpoint.rules.model import ABSENT, Context, Table


def as_list(value: Any) -> list[Any]:
    """What `for` goes through. Text is refused: going through its letters is nearly always a mistake."""
    if isinstance(value, list):
        return value
    if isinstance(value, Mapping):
        return list(value)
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
    if isinstance(value, list | Mapping):
        raise WrongKind("a single value as a key", value)
    return value


def unpack(value: Any, count: int) -> list[Any]:
    if not isinstance(value, list):
        raise WrongKind(f"a list of {count} values", value, " For a mapping's pairs, go through items(...).")
    if len(value) != count:
        raise RuleError(f"expected {count} values, but the item has {len(value)}")
    return value


def sliced(value: Any, *bounds: Any) -> Any:
    if not isinstance(value, list | str | bytes):
        raise WrongKind("text or a list", value)
    return value[slice(*(None if bound is None else whole(bound) for bound in bounds))]


def look_up(table: Table, key: Any) -> Any:
    """The row, or ABSENT. It is the only way in which a rule reaches a Table."""
    return table[key] if as_key(key) in table else ABSENT


def meta_of(context: Context, item: Any) -> Mapping[str, Any]:
    meta = context.meta_of(item)
    if meta is None:
        raise WrongKind("a whole item of a card", item, ' Give it the variable of "for: item in CARD".')
    return meta
