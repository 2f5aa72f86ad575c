"""Names of tables and columns, which reach SQL only in quotes."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

from syncpoint.adapter import AdapterError

MARKER_TABLE = "syncpoint_markers"
OUTBOUND_TABLES = tuple(
    f"syncpoint_outbound_{name}" for name in ("maps", "log", "entries", "bundles", "processed")
)
_APART = re.compile(r"(?<=^syncpoint_)[0-9a-f]{16}_")
"""The part of a table's name that is specific to a map whose role may not use the shared tables."""


@lru_cache(maxsize=1024)
def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_all(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def split_name(name: str) -> list[str]:
    """The parts of `table` or `schema.table`."""
    parts = name.split(".")
    if len(parts) > 2 or not all(parts) or not name.isprintable():
        raise AdapterError(f"{name[:200]!r} is not a table's name. Write table or schema.table.")
    if _APART.sub("", parts[-1].lower()) in (MARKER_TABLE, *OUTBOUND_TABLES):
        raise AdapterError(f"{parts[-1].lower()} is Syncpoint's own table. Name another.")
    return parts


def check_routed_start(start: str) -> None:
    if start.count(".") > 1 or start.startswith(".") or not start.isprintable():
        raise AdapterError(f"no table's name starts with {start!r}. Write table or schema.table.")


def no_such_column(owner: str, name: object, columns: Iterable[str]) -> str:
    shown = str(name)[:100]
    folded = {column.lower(): column for column in columns}
    near = get_close_matches(shown.lower(), folded, n=1)
    hint = f'Did you mean "{folded[near[0]]}"?' if near else f"Its columns are {', '.join(folded.values())}."
    return f'{owner} has no column "{shown}". {hint}'
