"""An output: rows inserted or upserted in batches, with every refused row named."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from syncpoint.adapter import AdapterError, Message, Refused, Target, TargetCard
from syncpoint.adapter.columns import column as field_of
from syncpoint.adapter.columns import lacks
from syncpoint.adapter.tables import WORKED_OUT
from syncpoint_adapters.sql import bulk
from syncpoint_adapters.sql.catalog import Catalog, MissingTable
from syncpoint_adapters.sql.database import BadData, Batch, Database, MissingParent, Row, Table
from syncpoint_adapters.sql.exact import Unfit
from syncpoint_adapters.sql.names import no_such_column, split_name

_BATCH_ROWS = 5000
"""Keeps each statement well inside the deadline."""


class TableTarget(Target):
    takes_values = True

    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        card: TargetCard,
        writing: Callable[[], AbstractContextManager[None]],
        warn: Callable[[str, str], None],
    ) -> None:
        self._database = database
        self._catalog = catalog
        self._card = card
        self._writing = writing
        self._warn = warn
        self._has_warned = False
        self._upsert: Sequence[str] = card.settings.get("upsert") or ()
        self._checked: set[str] = set()
        self._may_repeat = bool(self._upsert or card.settings.get("replace_by"))
        self.refuses_repeats = not self._may_repeat
        if not card.routed:
            self._table(card.name)

    def vet(self, name: str, messages: Sequence[Message]) -> None:
        if self._card.routed and messages:
            self._route(name, len(messages))
        values = field_of(messages, "value")
        if reasons := {i: _not_a_row(value) for i, value in enumerate(values) if not isinstance(value, dict)}:
            raise Refused(reasons)

    def put(self, name: str, messages: Sequence[Message]) -> None:
        if not messages:
            return
        with self._writing():
            table = self._route(name, len(messages)) if self._card.routed else self._table(name)
            rest = () if self._put_whole(table, messages) else messages
            rows, reasons = self._fit(table, rest)
            # Refresh and try again, so that an outdated description of the table rejects no message.
            if reasons and (fresh := self._catalog.table(name, fresh=True)) is not table:
                table = fresh
                rows, reasons = self._fit(table, messages)
            reasons.update(self._apply(table, rows, rest))
            if reasons:
                raise Refused(dict(sorted(reasons.items())))
        if self._has_warned or lacks(messages, "key", "headers"):
            return
        if any(m.headers or m.key is not None for m in messages):
            self._has_warned = True
            advice = "To keep a key or a header, copy it into `body`."
            self._warn("headers-dropped", f"{table.label} holds only columns. {advice}")

    def column_faults(self, row: Mapping[str, Any], is_whole: bool) -> list[str]:
        table, faults = self._table(self._card.name), []
        for name, value in row.items():
            column = table.columns.get(name)
            if column is None:
                faults.append(no_such_column(table.label, name, table.columns))
            elif column.generated and name not in self._upsert:
                faults.append(f'{table.label} generates its column "{name}". Leave it out.')
            elif value is not None and value is not WORKED_OUT:
                try:
                    column.fit(value)
                except Unfit as why:
                    faults.append(f'column "{name}" of {table.label} cannot hold {_show(value)}: {why}.')
        # A card that upserts or deletes may never add a row.
        if is_whole and not (self._upsert or self._card.settings.get("delete_when")):
            faults += [
                f'{table.label} needs a value for "{name}", and the body has none.'
                for name in self._database.required_columns(table)
                if row.get(name) is None
            ]
        return faults

    def holds(self, name: str, messages: Sequence[Message]) -> Sequence[bool]:
        held: set[int] = set()
        with self._writing():
            try:
                table = self._route(name, len(messages)) if self._card.routed else self._table(name)
            except Refused:
                return [False] * len(messages)
            rows, _ = self._fit(table, messages)
            for (columns, key), indexes in _by_shape(table, rows).items():
                for start in range(0, len(indexes), _BATCH_ROWS):
                    some = indexes[start : start + _BATCH_ROWS]
                    found = self._matching(table, Batch(columns, [rows[index] for index in some]), key)
                    held.update(some[at] for at in found)
        return [index in held for index in range(len(messages))]

    def _matching(self, table: Table, batch: Batch, key: Sequence[str]) -> list[int]:
        """A value that only the database refuses fails the whole statement. Halve the rows to isolate it."""
        try:
            return self._database.matching(table, batch, key)
        except BadData:
            if not (half := len(batch.rows) // 2):
                return []
        early = self._matching(table, Batch(batch.columns, batch.rows[:half]), key)
        late = self._matching(table, Batch(batch.columns, batch.rows[half:]), key)
        return early + [half + at for at in late]

    def _table(self, name: str) -> Table:
        table = self._catalog.table(name)
        if not (self._card.routed or self._may_repeat):
            self.refuses_repeats = table.refuses_repeats
        if name not in self._checked:
            for column in self._upsert:
                if column not in table.columns:
                    raise AdapterError("upsert: " + no_such_column(table.label, column, table.columns))
            self._database.check_writable(table, self._upsert)
            self._checked.add(name)
        return table

    def _route(self, name: str, count: int) -> Table:
        """The table of a name that came from message data."""
        start = self._card.name
        try:
            if not name.startswith(start) or "." in name[len(start) :]:
                raise AdapterError(f"{name[:200]!r} must continue after {start!r} without a dot or a schema.")
            split_name(self._catalog.prefix + name)
        except AdapterError as error:
            raise Refused.all_of(count, str(error)) from None
        try:
            return self._table(name)
        except MissingTable as error:
            raise Refused.all_of(count, str(error)) from None

    def _put_whole(self, table: Table, messages: Sequence[Message]) -> bool:
        """Write them by column, if all have the same columns and none is refused. Otherwise write none."""
        fits, batches, values = self._fits(table), [], field_of(messages, "value")
        for start in range(0, len(messages), _BATCH_ROWS):
            rows = values[start : start + _BATCH_ROWS]
            given = bulk.by_column(rows)
            if not (given and fits.keys() >= given.keys() >= set(self._upsert)):
                return False
            try:
                fitted = {name: bulk.fit_all(fits[name], given[name]) for name in fits if name in given}
            except Unfit:
                return False
            keys = [fitted[name] for name in self._upsert]
            if any(None in column for column in keys):
                return False
            if keys and len(set(zip(*keys, strict=True))) < len(rows):
                batches += self._batches(table, list(bulk.Columns(fitted)))
            else:
                batches.append(Batch(list(fitted), bulk.Columns(fitted)))
        try:
            self._database.write(table, batches, self._upsert)
        except BadData:
            return False
        return True

    def _fits(self, table: Table) -> dict[str, bulk.Fit]:
        return {name: c.fit for name, c in table.columns.items() if not c.generated or name in self._upsert}

    def _fit(self, table: Table, messages: Sequence[Message]) -> tuple[dict[int, Row], dict[int, str]]:
        """The rows as they are bound, and why the others cannot be, both by index."""
        fits = self._fits(table)
        unknown = cache(lambda name: no_such_column(table.label, name, table.columns))
        rows, reasons = {}, {}
        for index, message in enumerate(messages):
            values = message.value
            if not isinstance(values, dict):
                reasons[index] = _not_a_row(values)
                continue
            row = {}
            try:
                for name, value in values.items():
                    fit = fits[name]
                    row[name] = None if value is None else fit(value)
            except KeyError:
                generated = f'{table.label} generates its column "{name}". Leave it out.'
                reasons[index] = generated if name in table.columns else unknown(name)
            except Unfit as why:
                column = f'column "{name}" ({table.columns[name].declared}) of {table.label}'
                reasons[index] = f"{column} cannot hold {_show(value)}: {why}."
            else:
                if self._upsert and (absent := [name for name in self._upsert if row.get(name) is None]):
                    reasons[index] = f'the row has no value for "{absent[0]}", which is in the upsert key.'
                else:
                    rows[index] = row
        return rows, reasons

    def _apply(self, table: Table, rows: Mapping[int, Row], messages: Sequence[Message]) -> dict[int, str]:
        return self._write(table, rows)

    def _write(self, table: Table, rows: Mapping[int, Row]) -> dict[int, str]:
        """Write the rows that the database takes, and say why it refuses the others."""
        reasons: dict[int, str] = {}
        pending = list(rows)
        while pending:
            failures = self._sift(table, rows, pending)
            reasons.update((index, str(error)) for index, error in failures.items())
            if len(failures) == len(pending):
                break
            for index in set(pending) - failures.keys():
                reasons.pop(index, None)
            # A burst that succeeds as a whole can fail in parts, because a row may come before its parent.
            pending = [index for index in reversed(failures) if isinstance(failures[index], MissingParent)]
        return reasons

    def _sift(self, table: Table, rows: Mapping[int, Row], indexes: Sequence[int]) -> dict[int, BadData]:
        """Try all at once, then in groups, and then each row of a group that fails. So the cost is linear."""
        group = [rows[index] for index in indexes]
        if self._takes(table, group):
            return {}
        size = next((size for size in self._database.group_sizes if size < len(indexes)), None)
        if size is None:
            failures = self._database.write_singly(table, group, self._upsert)
            return {indexes[at]: error for at, error in failures.items()}
        parts = (self._sift(table, rows, indexes[at : at + size]) for at in range(0, len(indexes), size))
        return {index: error for part in parts for index, error in part.items()}

    def _takes(self, table: Table, rows: Sequence[Row]) -> bool:
        try:
            self._database.write(table, self._batches(table, rows), self._upsert)
        except BadData:
            return False
        return True

    def _batches(self, table: Table, rows: Sequence[Row]) -> list[Batch]:
        """Group consecutive rows that one statement can write with the same result as separate statements."""
        upsert = self._upsert
        matter = {name for name, column in table.columns.items() if upsert or column.defaulted}
        batches = []
        run: list[Row] = []
        names: set[str] = set()
        keys: set[object] = set()

        def end_run() -> None:
            batches.append(Batch([name for name in table.columns if name in names], run.copy()))
            for gathered in (run, names, keys):
                gathered.clear()

        for row in rows:
            key = tuple([row[name] for name in upsert]) if upsert else None
            same = row.keys() == names
            if run and (
                len(run) == _BATCH_ROWS or key in keys or not (same or matter.isdisjoint(row.keys() ^ names))
            ):
                end_run()
                same = False
            if not same:
                names.update(row)
            if upsert:
                keys.add(key)
            run.append(row)
        end_run()
        return batches


def _by_shape(table: Table, rows: Mapping[int, Row]) -> dict[tuple[Sequence[str], Sequence[str]], list[int]]:
    """The indexes of the rows, by their columns and a unique key that they fill."""
    shapes: dict[tuple[Sequence[str], Sequence[str]], list[int]] = {}
    for index, row in rows.items():
        # A row with no values would match any other.
        if row:
            filled = (key for key in table.unique_keys if all(row.get(name) is not None for name in key))
            shapes.setdefault((tuple(sorted(row)), tuple(next(filled, ()))), []).append(index)
    return shapes


def _not_a_row(value: object) -> str:
    return f"a row must be a mapping of columns to values, not {_show(value)}."


def _show(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 256:
        return "so long a number"
    return reprlib.repr(value) if isinstance(value, str | bytes | list | dict) else str(value)[:80]
