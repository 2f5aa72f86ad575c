"""Rows as mappings, from cells and the names of their columns."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

_WIDEST_COMPILED = 100


def named(names: Collection[str], rows: Iterable[Sequence[Any]], start: int = 0) -> list[dict[str, Any]]:
    """The values of each row run from `start` to its end."""
    if not 0 < len(names) <= _WIDEST_COMPILED:
        return [dict(zip(names, row[start:], strict=bool(names))) for row in rows]
    made: list[dict[str, Any]] = _row_maker(len(names), start)(rows, *names)
    return made


@lru_cache(maxsize=64)
def _row_maker(width: int, start: int) -> Any:
    # A dict display takes a third of the time of dict(zip()). Only numbers go into the source.
    names, values = ("".join(f"{letter}{n}, " for n in range(width)) for letter in "kv")
    pairs = ", ".join(f"k{n}: v{n}" for n in range(width))
    return eval(f"lambda rows, {names}: [{{{pairs}}} for {'_, ' * start}{values} in rows]")
