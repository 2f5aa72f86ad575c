"""An input that keeps its rows: a table or a query, streamed or looked up by key."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from syncpoint.adapter import AdapterError, Message, Source, SourceCard
from syncpoint_adapters.sql import bulk
from syncpoint_adapters.sql.database import Column, Database, Row, Table
from syncpoint_adapters.sql.exact import Unfit
from syncpoint_adapters.sql.names import no_such_column
from syncpoint_adapters.sql.rows import Pages, positions_of, to_messages

_QUERY_TRUSTED_SECONDS = 1.0


class Reader(Source):
    """It has a read-only connection of its own, so its snapshot outlives the session's commits."""

    def __init__(
        self, database: Database, describe: Callable[[], Table], card: SourceCard, names: Sequence[str] = ()
    ) -> None:
        """`names` are those of the query's parameters, in order."""
        self._database = database
        self._describe = describe
        self._table, self._described_at = describe(), time.monotonic()
        key = card.settings.get("lookup_by") or ()
        self._lookup_by: Sequence[str] = [key] if isinstance(key, str) else key
        for name in self._lookup_by:
            self._lookup_column(name)
        self._names = names
        self.bind(card.settings.get("parameters") or {})
        self._next_rows: Callable[[int], list[Row]] | None = None
        self._pages = Pages()
        self._count = 0
        self._ended = False

    def column_faults(self, row: Mapping[str, Any], is_whole: bool) -> list[str]:
        table = self._table
        return [no_such_column(table.label, name, table.columns) for name in row if name not in table.columns]

    def bind(self, values: Mapping[str, Any]) -> None:
        self._values = []
        for name in self._names:
            try:
                self._values.append(self._database.bindable(values[name]))
            except Unfit as why:
                raise AdapterError(f'the parameter "{name}" cannot take its value: {why}.') from None

    def _bound(self) -> Table:
        return replace(self._table, parameters=self._values) if self._values else self._table

    def fetch(self, limit: int, wait: float, room: int) -> Sequence[Message]:
        return self._pages.take(self._read, limit, room)

    def lookup(self, keys: Sequence[Any]) -> Mapping[Any, Sequence[Message]]:
        if not self._lookup_by:
            return super().lookup(keys)
        # A query has no stamp, and costs more to describe.
        if self._table.query is None or time.monotonic() > self._described_at + _QUERY_TRUSTED_SECONDS:
            self._table, self._described_at = self._describe(), time.monotonic()
        names = self._lookup_by
        columns = [self._lookup_column(name) for name in names]
        asked, fitted = _fit_keys(columns, keys)
        matches = self._database.find(self._bound(), names, fitted) if asked else []
        owners = [asked[index] for index, _ in matches]
        positions = bulk.named(names, owners) if len(names) > 1 else bulk.to_rows(names, [owners])
        found: dict[Any, list[Message]] = {}
        for key, message in zip(owners, to_messages([row for _, row in matches], positions), strict=True):
            found.setdefault(key, []).append(message)
        return found

    def rewind(self) -> None:
        """Start again, with a new snapshot."""
        if self._next_rows and not self._ended:
            self._database.end_stream()
        self._next_rows, self._pages, self._count, self._ended = None, Pages(), 0, False

    def _lookup_column(self, name: str) -> Column:
        if name not in self._table.columns:
            raise AdapterError(no_such_column(self._table.label, name, self._table.columns))
        return self._table.columns[name]

    def _read(self, count: int) -> Sequence[Message]:
        if self._ended:
            return []
        if self._next_rows is None:
            self._table = self._describe()
            self._next_rows = self._database.stream(self._bound())
        rows = self._next_rows(count)
        if len(rows) < count:
            self._ended = True
            self._database.end_stream()
        first = self._count + 1
        self._count += len(rows)
        if key := self._table.key:
            return to_messages(rows, positions_of(rows, key))
        return to_messages(rows, [{"row": number} for number in range(first, first + len(rows))])


def _fit_keys(columns: Sequence[Column], keys: Sequence[Any]) -> tuple[list[Any], list[Sequence[Any]]]:
    """The keys that can match a row, and the values to bind for each."""
    asked = list(keys)
    parts = bulk.to_columns(asked, range(len(columns))) if len(columns) > 1 else [asked]
    pairs = list(zip(columns, parts, strict=True))
    if all(set(map(type, part)).issubset(column.key_types) for column, part in pairs):
        with suppress(Unfit):
            fitted = dict(
                zip(asked, zip(*(bulk.fit_all(c.fit, part) for c, part in pairs), strict=True), strict=True)
            )
            return list(fitted), list(fitted.values())
    usable = {}
    for key, own in zip(asked, zip(*parts, strict=True), strict=True):
        with suppress(Unfit):
            values = [c.fit(part) for c, part in zip(columns, own, strict=True) if type(part) in c.key_types]
            if len(values) == len(columns):
                usable[key] = values
    return list(usable), list(usable.values())
