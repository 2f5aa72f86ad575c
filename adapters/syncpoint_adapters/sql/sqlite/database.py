"""The statements that SQLite is sent."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from syncpoint.adapter import AdapterError, OutcomeUnknown, Resource, Unavailable
from syncpoint_adapters.sql.database import (
    BadData,
    Batch,
    Claims,
    Column,
    Database,
    MissingParent,
    Row,
    Table,
    bad_upsert_key,
    check_distinct,
    insert_statement,
    updates_first,
)
from syncpoint_adapters.sql.names import MARKER_TABLE, quote, split_name
from syncpoint_adapters.sql.options import SqlOptions
from syncpoint_adapters.sql.outbound.sqlite import SqliteDialect
from syncpoint_adapters.sql.outbound.subscription import Subscription
from syncpoint_adapters.sql.placeholders import Sql
from syncpoint_adapters.sql.sqlite.claims import TableLock
from syncpoint_adapters.sql.sqlite.connection import Connection, numbered_values
from syncpoint_adapters.sql.sqlite.references import References
from syncpoint_adapters.sql.sqlite.types import fitting, read_rows
from syncpoint_adapters.sql.writes import returning_statements, run_returning

_KEYS_STEP = 128
_RELATION = """
SELECT name, type = 'view', sql LIKE '%deferred%' FROM main.sqlite_master
WHERE name = ? COLLATE NOCASE AND type IN ('table', 'view') AND name NOT LIKE 'sqlite!_%' ESCAPE '!'
"""
_COLUMNS = (
    "SELECT name, type, dflt_value IS NOT NULL, hidden, pk FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1"
)
# SQLite fills an INTEGER PRIMARY KEY itself, and a trigger may store the row in another way.
_REQUIRED = """
WITH t(name) AS (SELECT ?)
SELECT c.name FROM t, pragma_table_xinfo(t.name, 'main') AS c
WHERE c."notnull" AND c.dflt_value IS NULL AND NOT c.hidden
    AND NOT (c.pk AND upper(c.type) = 'INTEGER'
        AND (SELECT max(pk) FROM pragma_table_xinfo(t.name, 'main')) = 1)
    AND NOT EXISTS (SELECT 1 FROM main.sqlite_master
        WHERE type = 'trigger' AND tbl_name = t.name COLLATE NOCASE AND sql LIKE '%RAISE%IGNORE%')
"""
_UNIQUE_INDEXES = """SELECT 1 FROM pragma_index_list(?, 'main') WHERE "unique" LIMIT 1"""
_INDEX_COLUMNS = """
SELECT i.name, c.name, c.coll FROM pragma_index_list(?, 'main') AS i, pragma_index_xinfo(i.name, 'main') AS c
WHERE i."unique" AND NOT i.partial AND c.key
"""
_FOREIGN_KEYS = """
SELECT f.id, f."table", f."from",
    coalesce(f."to", (SELECT name FROM pragma_table_info(f."table") WHERE pk = f.seq + 1), '')
FROM pragma_foreign_key_list(?) AS f ORDER BY f.id, f.seq
"""
# AUTOINCREMENT, because SQLite would otherwise use the numbers of dropped markers again.
_MARKERS = (
    f"""CREATE TABLE IF NOT EXISTS {MARKER_TABLE} (
    version INTEGER NOT NULL, log TEXT NOT NULL, id TEXT NOT NULL, data BLOB NOT NULL,
    seq INTEGER PRIMARY KEY AUTOINCREMENT, UNIQUE (log, id)
)""",
    f"CREATE INDEX IF NOT EXISTS {MARKER_TABLE}_order ON {MARKER_TABLE} (log, seq)",
)


class Sqlite(Database):
    group_sizes = (100, 10)
    parameter = "?"
    reuses_keys = True

    def __init__(self, resource: Resource[SqlOptions], read_only: bool) -> None:
        self._connection = Connection(resource, read_only)
        self._cursor: sqlite3.Cursor | None = None
        self._relations: dict[str, tuple[str, bool]] = {}
        """By table: its bare name, and whether it is a view."""
        self._deferred_keys: dict[str, list[tuple[str, dict[str, str]]]] = {}
        """By table: each foreign key's parent, and the parent's column for each of the table's own."""

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, parameters)

    def close(self) -> None:
        with suppress(sqlite3.Error):
            if self._cursor:
                self._cursor.close()
            self._connection.driver.close()

    @property
    def intact(self) -> bool:
        return self._connection.driver.in_transaction

    def begin(self) -> None:
        self.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        try:
            self.execute("COMMIT")
        except Unavailable as error:
            if error.cause == "lost":
                raise OutcomeUnknown(f"the commit may or may not have happened: {error}") from None
            raise

    def rollback(self) -> None:
        if self.intact:
            self.execute("ROLLBACK")

    def table(self, name: str) -> Table | None:
        *schema, bare = split_name(name)
        found = self.execute(_RELATION, [bare]) if schema in ([], ["main"]) else []
        if not found:
            return None
        bare, view, defers = found[0]
        sql = f"main.{quote(bare)}"
        self._relations[sql] = bare, bool(view)
        keys: dict[int, tuple[str, dict[str, str]]] = {}
        for number, parent, own, theirs in self.execute(_FOREIGN_KEYS, [bare]) if defers else ():
            keys.setdefault(number, (parent, {}))[1][own] = theirs
        self._deferred_keys[sql] = list(keys.values())
        described = self.execute(_COLUMNS, [bare, "main"])
        columns = {
            column: Column(column, declared, *fitting(declared), bool(defaulted or view), bool(generated))
            for column, declared, defaulted, generated, _ in described
        }
        key = [row[0] for row in sorted(described, key=lambda row: row[4]) if row[4]]
        refuses_repeats = bool(key or view or self.execute(_UNIQUE_INDEXES, [bare]))
        referrers = References(self._connection, bare).referrers
        label = f'the table "{name}"'
        return Table(label, sql, columns, key, refuses_repeats=refuses_repeats, referrers=referrers)

    def stamp(self, name: str) -> object:
        return self.execute("PRAGMA main.schema_version")

    def query(self, label: str, sql: Sql) -> Table:
        # A view takes one statement and only a query, and it knows the declared types of its columns.
        self.execute("DROP VIEW IF EXISTS temp.syncpoint_query")
        try:
            self.execute(f"CREATE TEMP VIEW syncpoint_query AS {sql.marked(lambda _: 'NULL')}")
            described = self.execute(_COLUMNS, ["syncpoint_query", "temp"])
        except AdapterError as error:
            error.args = (f"{label} must be one SELECT statement that works. {error}",)
            raise
        # A view calls the second of two columns "id:1".
        check_distinct(label, [row[0].removesuffix(":1") for row in described])
        # Some versions declare every computed column as BLOB.
        types = {row[0]: "" if row[1] == "BLOB" else row[1] for row in described}
        columns = {name: Column(name, declared, *fitting(declared)) for name, declared in types.items()}
        return Table(label, "syncpoint_rows", columns, query=sql.marked(self.mark))

    def try_statement(self, text: str, parameters: int) -> None:
        self.execute(f"EXPLAIN {text}", [None] * parameters)

    def stream(self, table: Table) -> Callable[[int], list[Row]]:
        sql, parameters = table.everything, table.parameters
        if not self._connection.in_wal_mode:
            # Here a reader blocks every commit, so the rows are copied to a temporary file at full speed.
            columns = ", ".join(f"c{n}" for n in range(len(table.columns)))
            self.execute(f"CREATE TEMP TABLE syncpoint_snapshot ({columns})")
            self.execute(f"INSERT INTO temp.syncpoint_snapshot {sql}", table.parameters)
            sql, parameters = "SELECT * FROM temp.syncpoint_snapshot ORDER BY rowid", ()
        with self._connection.call():
            cursor = self._cursor = self._connection.driver.execute(sql, parameters)

        def next_rows(count: int) -> list[Row]:
            with self._connection.call():
                return read_rows(table, self._connection.fetch(cursor, count))

        return next_rows

    def end_stream(self) -> None:
        if self._cursor:
            self._cursor.close()
            self._cursor = None
        self.execute("DROP TABLE IF EXISTS temp.syncpoint_snapshot")

    def find(
        self, table: Table, columns: Sequence[str], keys: Sequence[Sequence[Any]]
    ) -> list[tuple[int, Row]]:
        room = self._connection.driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) - len(table.parameters)
        most = room // len(columns)
        query = f"WITH {table.sql} AS (\n{table.query}\n) " if table.query else ""
        test = " AND ".join(f"t.{quote(name)} = k.column{n}" for n, name in enumerate(columns, 2))
        found = []
        for start in range(0, len(keys), most):
            some = keys[start : start + most]
            # Compiling it costs as much as running it. Null keys match nothing, and make its size repeat.
            spare = min(-len(some) % _KEYS_STEP, most - len(some)) if len(some) > _KEYS_STEP else 0
            values = numbered_values(len(some) + spare, len(columns))
            found += self.execute(
                f"{query}SELECT k.column1 + {start}, {table.selection} FROM ({values}) AS k "
                f"CROSS JOIN {table.sql} AS t ON {test} {table.order}",
                [*table.parameters, *chain.from_iterable(some), *[None] * (spare * len(columns))],
            )
        return list(zip((row[0] for row in found), read_rows(table, found, 1), strict=True))

    def claims(self, table: Table, begin: Callable[[], None]) -> Claims:
        return TableLock(self._connection, table, References(self._connection, self._relations[table.sql][0]))

    def required_columns(self, table: Table) -> list[str]:
        return [name for (name,) in self.execute(_REQUIRED, [self._relations[table.sql][0]])]

    def check_writable(self, table: Table, upsert: Sequence[str]) -> None:
        if table.generates(upsert):
            if not self._collations(table, upsert):
                raise bad_upsert_key(table, upsert)
            return
        values = f"VALUES ({', '.join('NULL' for _ in upsert)})"
        try:
            self.execute("EXPLAIN " + insert_statement(table, upsert, values, upsert))
        except AdapterError as error:
            if "ON CONFLICT clause does not match" in str(error):
                raise bad_upsert_key(table, upsert) from None
            raise

    def write(self, table: Table, batches: Sequence[Batch], upsert: Sequence[str]) -> None:
        with self.all_or_nothing(table.label):
            for batch in batches:
                if self._write_batch(table, batch, upsert) < len(batch.rows):
                    self.account_for(table, batch, upsert)
            self._check_deferred_keys(table, batches)

    def mark(self, number: int) -> str:
        return "?"

    def bindable(self, value: Any) -> Any:
        return None if value is None else fitting("")[0](value)

    def delete(self, table: Table, keys: Batch) -> None:
        collations = self._collations(table, keys.columns)
        tests = (
            f"{quote(name)} = ?" + (f" COLLATE {quote(collations[name])}" if collations else "")
            for name in keys.columns
        )
        values = ([row[name] for name in keys.columns] for row in keys.rows)
        self._connection.execute_many(f"DELETE FROM {table.sql} WHERE {' AND '.join(tests)}", values)

    def write_returning(
        self, table: Table, row: Row, if_new: Row, upsert: Sequence[str], returning: Sequence[str]
    ) -> Row:
        if self._relations[table.sql][1]:
            raise AdapterError(
                f"returning: {table.label} is a view, which cannot say what its trigger wrote."
            )
        marks = {name: f"?{n}" for n, name in enumerate(row | if_new, 1)}
        statements = returning_statements(table, marks, if_new, upsert)
        found = run_returning(self, table, statements, row, if_new, returning)
        self._check_deferred_keys(table, [Batch(list(row), [row])])
        return read_rows(replace(table, columns={name: table.columns[name] for name in returning}), [found])[
            0
        ]

    @contextmanager
    def all_or_nothing(self, label: str = "the database") -> Iterator[None]:
        self.execute("SAVEPOINT syncpoint_write")
        try:
            yield
        except BadData as error:
            if not self.intact:
                raise AdapterError(
                    f"{label} answered a bad row by rolling back the whole transaction. {error} "
                    "To refuse only that row, use ABORT in place of ROLLBACK in the trigger or constraint."
                ) from None
            self.execute("ROLLBACK TO syncpoint_write")
            self.execute("RELEASE syncpoint_write")
            raise
        self.execute("RELEASE syncpoint_write")

    def matching(self, table: Table, batch: Batch, key: Sequence[str]) -> list[int]:
        """SQLite picks an index itself, or makes one for the statement."""
        stored = ", ".join(f"t.{quote(name)}" for name in batch.columns)
        given = [f"k.column{n + 2}" for n in range(len(batch.columns))]
        # The first test can use an index in the column's own collation. The second tells "a" from "A".
        exactly = ", ".join(f"{value} COLLATE BINARY" for value in given)
        tests = f"({stored}) IS ({', '.join(given)}) AND ({stored}) IS ({exactly})"
        most = max(self._connection.driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // len(given), 1)
        found = []
        for start in range(0, len(batch.rows), most):
            some = batch.rows[start : start + most]
            values = ", ".join(f"({n}{', ?' * len(given)})" for n in range(start, start + len(some)))
            found += self.execute(
                f"SELECT DISTINCT k.column1 FROM (VALUES {values}) AS k "
                f"CROSS JOIN {table.sql} AS t ON {tests}",
                [row[name] for row in some for name in batch.columns],
            )
        return [index for (index,) in found]

    def readable_marker_table(self, log: str) -> str | None:
        return MARKER_TABLE if self.execute(_RELATION, [MARKER_TABLE]) else None

    def create_marker_table(self, log: str) -> str:
        for statement in _MARKERS:
            self.execute(statement)
        return MARKER_TABLE

    def lock(self, name: str) -> None:
        """The open transaction already holds the file's only write lock."""

    def outbound(self, subscription: Subscription) -> SqliteDialect:
        return SqliteDialect(self, self._connection.path)

    def _write_batch(self, table: Table, batch: Batch, upsert: Sequence[str]) -> int:
        """Returns how many of the rows were written."""
        columns, driver = batch.columns, self._connection.driver
        cells, statement = batch.by_column(), partial(insert_statement, table, columns, upsert=upsert)
        is_view, is_plain = self._relations[table.sql][1], not updates_first(table, columns, upsert)
        if columns and is_plain and not is_view:
            return self._connection.insert(table.sql, statement, cells)
        rows = zip(*cells, strict=True) if columns else [()] * len(batch.rows)
        insert = statement(f"VALUES ({', '.join('?' for _ in columns)})")
        written = 0
        if is_view:
            # A view counts no rows, so a row is written if its trigger changed anything.
            with self._connection.call():
                for row in rows:
                    before = driver.total_changes
                    driver.execute(insert, row)
                    written += driver.total_changes > before
            return written
        if not columns:
            return self._connection.execute_many(insert, rows)
        given = {name: f"{quote(name)} = ?{n}" for n, name in enumerate(columns, 1)}
        collations = self._collations(table, upsert)
        match = " AND ".join(f"{given[n]} COLLATE {quote(collations.get(n, 'BINARY'))}" for n in upsert)
        changes = ", ".join(given[name] for name in columns if name not in upsert)
        update = f"UPDATE {table.sql} SET {changes} WHERE {match}"
        select = f"SELECT 1 FROM {table.sql} WHERE {match}"
        may_insert = not table.generates(upsert)
        with self._connection.call():
            run = driver.cursor().execute
            for row in rows:
                if run(update, row).rowcount if changes else run(select, row).fetchall():
                    written += 1
                elif may_insert:
                    written += run(insert, row).rowcount
        return written

    def _collations(self, table: Table, key: Sequence[str]) -> dict[str, str]:
        """By column, for the unique index on this key. An INTEGER PRIMARY KEY has no index."""
        indexes: dict[str, dict[str, str]] = {}
        for index, column, collation in self.execute(_INDEX_COLUMNS, [self._relations[table.sql][0]]):
            indexes.setdefault(index, {})[column] = collation
        return next((found for found in indexes.values() if found.keys() == set(key)), {})

    def _check_deferred_keys(self, table: Table, batches: Sequence[Batch]) -> None:
        """SQLite checks these only at the commit, where it names no row, or by reading the whole table."""
        for parent, columns in self._deferred_keys[table.sql]:
            keys = {tuple(map(row.get, columns)) for batch in batches for row in batch.rows}
            match = " AND ".join(f"p.{quote(name)} = ?" for name in columns.values())
            sql = f"SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM main.{quote(parent)} AS p WHERE {match})"
            if self._connection.select_each(sql, (key for key in keys if None not in key)):
                raise MissingParent(
                    f'FOREIGN KEY constraint failed: "{parent}" has no row for this ({", ".join(columns)}).'
                )
