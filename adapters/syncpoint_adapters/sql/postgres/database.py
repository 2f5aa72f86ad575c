"""The statements that PostgreSQL is sent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from typing import Any

import msgspec
import psycopg
from psycopg.pq import TransactionStatus
from psycopg.types import TypeInfo
from psycopg.types.array import register_array

from syncpoint.adapter import AdapterError, OutcomeUnknown, Resource, Unavailable
from syncpoint_adapters.sql import bulk, exact
from syncpoint_adapters.sql.database import (
    BadData,
    Batch,
    Claims,
    Column,
    Database,
    Row,
    Table,
    bad_upsert_key,
    check_distinct,
    insert_statement,
)
from syncpoint_adapters.sql.names import MARKER_TABLE, quote, split_name
from syncpoint_adapters.sql.options import SqlOptions
from syncpoint_adapters.sql.outbound.postgres import PostgresDialect
from syncpoint_adapters.sql.outbound.subscription import Subscription
from syncpoint_adapters.sql.placeholders import Sql
from syncpoint_adapters.sql.postgres import sharing
from syncpoint_adapters.sql.postgres.binding import as_untyped, keyed
from syncpoint_adapters.sql.postgres.claims import RowLocks
from syncpoint_adapters.sql.postgres.connection import blame, blame_by_code, connect
from syncpoint_adapters.sql.postgres.money import SAMPLE, Money
from syncpoint_adapters.sql.postgres.types import (
    element_oid,
    fitting,
    money_fitting,
    register_loaders,
    with_finite_numbers,
)
from syncpoint_adapters.sql.postgres.writing import SINGLY, write_statement
from syncpoint_adapters.sql.writes import returning_statements, run_returning

_LONGEST_NAME = 63

_RELATION = """
SELECT c.oid, format('%I.%I', n.nspname, c.relname),
    (SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index WHERE indrelid = c.oid AND indisprimary),
    c.relkind IN ('r', 'p'), c.relhasrules OR c.relhassubclass AND c.relkind = 'r'
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
    AND n.nspname NOT IN ('pg_catalog', 'information_schema')
"""
_STAMP = "SELECT attrelid, xmin::text FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0"
# A deletion cascades, so a key that points at a table further down can forbid it too.
_REFERRERS = """
WITH RECURSIVE link (id, action) AS (
    SELECT $1::oid, 'c'::"char"
    UNION
    SELECT conrelid, confdeltype FROM link JOIN pg_constraint ON confrelid = id
    WHERE action = 'c' AND contype = 'f' AND (conparentid = 0 OR confrelid = $1::oid)
)
SELECT DISTINCT format('%I.%I', nspname, relname)
FROM link JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace
WHERE action <> 'c' ORDER BY 1
"""
_ATTRIBUTES = """
SELECT attnum, attname, atttypid, atttypmod, atthasdef OR attidentity <> '' OR typtype = 'd',
    attgenerated <> '' OR attidentity = 'a', attidentity <> ''
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# A trigger that runs before each inserted row (type 7) may fill any column.
_REQUIRED = """
SELECT attname FROM pg_attribute
WHERE attrelid = $1::text::regclass AND attnum > 0 AND attnotnull AND NOT attisdropped
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = attrelid AND tgtype & 7 = 7)
ORDER BY attnum
"""
# A partition may have indexes of its own. No row can repeat a value that is GENERATED ALWAYS AS IDENTITY.
_UNIQUE_INDEXES = """
SELECT key, indrelid = $1::oid AND indisunique AND indpred IS NULL AND indexprs IS NULL
FROM pg_index, LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1] AS key) AS k
WHERE indrelid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid)) || $1::oid)
    AND (indisunique OR indisexclusion)
    AND NOT EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (key) AND attidentity = 'a'
    )
ORDER BY indisprimary DESC, indexrelid
"""
_MAY_READ = """
SELECT bool_and(has_column_privilege($1::text, name, 'SELECT')) FROM json_array_elements_text($2::json) name
"""
# Each step leads from a domain to its base type, or from an array to its element.
_TYPE_STEPS = """
WITH RECURSIVE step (depth, id, modifier) AS (
    SELECT 0, $1::oid, $2::int4
    UNION ALL
    SELECT depth + 1, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, greatest(modifier, typtypmod)
    FROM step JOIN pg_type t ON t.oid = id WHERE typtype = 'd' OR typinput = 'array_in'::regproc
)
SELECT id, typname, modifier, typtype = 'd', typdelim, format_type(id, modifier), format_type(id, -1)
FROM step JOIN pg_type t ON t.oid = id ORDER BY depth
"""


@dataclass(frozen=True)
class _Type:
    shown: str
    cast: str
    """The type without a length or a domain. A cast to those truncates text, but an insert refuses it."""
    fit: Callable[[Any], Any]
    key_types: tuple[type, ...]


class Postgres(Database):
    parameter = "$"

    def __init__(self, resource: Resource[SqlOptions], read_only: bool) -> None:
        self._resource = resource
        self._read_only = read_only
        self._connection = connect(resource, read_only)
        register_loaders(self._connection)
        self._types: dict[tuple[int, int], _Type] = {}
        self._casts: dict[str, str] = {}
        self._locks: set[int] = set()
        self._cursor: psycopg.RawServerCursor[Any] | None = None

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        try:
            cursor = self._connection.execute(sql, parameters or None)
            return [] if cursor.rownumber is None else with_finite_numbers(cursor.fetchall(), cursor)
        except psycopg.Error as error:
            raise blame(error, self._read_only) from None

    def close(self) -> None:
        # Closing rolls back too, but later: the next session could still find the rows locked.
        self._connection.deadline = min(self._connection.deadline, 1.0)
        try:
            self.rollback()
        except AdapterError:
            pass
        finally:
            self._connection.close()
        if self._cursor:
            self._cursor.close()

    @property
    def intact(self) -> bool:
        return self._connection.pgconn.transaction_status == TransactionStatus.INTRANS

    def begin(self) -> None:
        self.execute("BEGIN")

    def commit(self) -> None:
        self._locks.clear()
        try:
            self.execute("COMMIT")
        except AdapterError as error:
            if self._connection.closed:
                raise OutcomeUnknown(f"the commit may or may not have happened: {error}") from None
            raise

    def rollback(self) -> None:
        self._locks.clear()
        if self._connection.pgconn.transaction_status != TransactionStatus.IDLE:
            self.execute("ROLLBACK")

    def return_to(self, savepoint: str) -> None:
        # The rollback frees locks taken since the savepoint. A session lock bridges the gap.
        for key in self._locks:
            self.execute("SELECT pg_advisory_lock($1::int8)", [key])
        super().return_to(savepoint)
        for key in self._locks:
            self.execute("SELECT pg_advisory_xact_lock($1::int8), pg_advisory_unlock($1::int8)", [key])

    def table(self, name: str) -> Table | None:
        parts = split_name(name)
        # The server would truncate a longer name, and might find another table.
        if any(len(part.encode()) > _LONGEST_NAME for part in parts):
            return None
        found = self.execute(_RELATION, [".".join(map(quote, parts))])
        if not found:
            return None
        oid, sql, key, plain, redirects = found[0]
        columns = {
            number: self._column(column, type_oid, modifier, defaulted or not plain, *made)
            for number, column, type_oid, modifier, defaulted, *made in self.execute(_ATTRIBUTES, [oid])
        }
        by_name = {column.name: column for column in columns.values()}
        indexes = self.execute(_UNIQUE_INDEXES, [oid])
        return Table(
            f'the table "{name}"',
            sql,
            by_name,
            [columns[number].name for number in key or ()],
            refuses_repeats=bool(indexes) or not plain,
            unique_keys=[[columns[n].name for n in numbers] for numbers, is_usable in indexes if is_usable],
            referrers=[referrer for (referrer,) in self.execute(_REFERRERS, [oid])],
            redirects=redirects,
        )

    def stamp(self, name: str) -> object:
        return self.execute(_STAMP, [".".join(map(quote, split_name(name)))])

    def query(self, label: str, sql: Sql) -> Table:
        text, nulls = sql.marked(self.mark), [None] * len(sql.names)
        try:
            if self._read_only:
                result = self._declare(text, nulls).pgresult
            else:
                # A cursor would end the session's transaction.
                with self._blaming():
                    result = self._connection.execute(f"SELECT * FROM (\n{text}\n) t LIMIT 0", nulls).pgresult
        except AdapterError as error:
            error.args = (f"{label} must be one SELECT statement that works. {error}",)
            raise
        assert result is not None
        fields = [
            ((result.fname(n) or b"").decode(), result.ftype(n), result.fmod(n))
            for n in range(result.nfields)
        ]
        if self._read_only:
            self.end_stream()
        check_distinct(label, [field[0] for field in fields])
        return Table(label, f"(\n{text}\n)", {field[0]: self._column(*field) for field in fields}, query=text)

    def try_statement(self, text: str, parameters: int) -> None:
        with self._blaming():
            self._connection.parse(text)

    def stream(self, table: Table) -> Callable[[int], list[Row]]:
        cursor = self._declare(table.everything, table.parameters)

        def next_rows(count: int) -> list[Row]:
            with self._blaming():
                return bulk.named(table.columns, with_finite_numbers(cursor.fetchmany(count), cursor))

        return next_rows

    def end_stream(self) -> None:
        self.rollback()
        if self._cursor:
            with self._blaming():
                self._cursor.close()
            self._cursor = None

    def find(
        self, table: Table, columns: Sequence[str], keys: Sequence[Sequence[Any]]
    ) -> list[tuple[int, Row]]:
        casts, parts = [self.cast(table.columns[name]) for name in columns], list(zip(*keys, strict=True))
        given, test = keyed(columns, casts, len(table.parameters) + 1)
        sql = f"SELECT k.n - 1, {table.selection} FROM {given} JOIN {table.sql} AS t ON {test} {table.order}"
        try:
            found = self._select(sql, [*table.parameters, *map(exact.json, parts)])
        except BadData:
            valid = map(self._blank_invalid, parts, casts)
            found = self._select(sql, [*table.parameters, *map(exact.json, valid)])
        return list(zip([row[0] for row in found], bulk.named(table.columns, found, 1), strict=True))

    def claims(self, table: Table, begin: Callable[[], None]) -> Claims:
        return RowLocks(self, table, [self.cast(table.columns[name]) for name in table.key], begin)

    def required_columns(self, table: Table) -> list[str]:
        names = [name for (name,) in self.execute(_REQUIRED, [table.sql])]
        return [name for name in names if not (table.redirects or table.columns[name].defaulted)]

    def check_writable(self, table: Table, upsert: Sequence[str]) -> None:
        try:
            values = f"VALUES ({', '.join('DEFAULT' for _ in upsert)})"
            self._connection.execute("EXPLAIN " + insert_statement(table, upsert, values, upsert))
        except psycopg.errors.InvalidColumnReference:
            raise bad_upsert_key(table, upsert) from None
        except psycopg.Error as error:
            raise blame(error, self._read_only) from None

    def write(self, table: Table, batches: Sequence[Batch], upsert: Sequence[str]) -> None:
        with self.all_or_nothing():
            for batch in batches:
                self._insert(table, batch, upsert)

    def bindable(self, value: Any) -> Any:
        return as_untyped(value)

    def delete(self, table: Table, keys: Batch) -> None:
        given, test = keyed(keys.columns, [self.cast(table.columns[name]) for name in keys.columns], 1)
        values = [exact.json([row[name] for row in keys.rows]) for name in keys.columns]
        self.execute(f"DELETE FROM {table.sql} AS t USING {given} WHERE {test}", values)

    def write_returning(
        self, table: Table, row: Row, if_new: Row, upsert: Sequence[str], returning: Sequence[str]
    ) -> Row:
        marks = {name: f"${n}::{self.cast(table.columns[name])}" for n, name in enumerate(row | if_new, 1)}
        statements = returning_statements(
            table, marks, if_new, upsert, "OVERRIDING SYSTEM VALUE" * bool(if_new)
        )
        row, if_new = ({name: as_untyped(value) for name, value in each.items()} for each in (row, if_new))
        return dict(
            zip(returning, run_returning(self, table, statements, row, if_new, returning), strict=True)
        )

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        self.execute("SAVEPOINT syncpoint_write; SET CONSTRAINTS ALL DEFERRED")
        try:
            yield
            self.execute(
                "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED; RELEASE syncpoint_write"
            )
        except BadData:
            self.execute("ROLLBACK TO syncpoint_write; RELEASE syncpoint_write")
            raise

    def write_singly(self, table: Table, rows: Sequence[Row], upsert: Sequence[str]) -> dict[int, BadData]:
        """On the server, to save three round trips a row."""

        @cache
        def statement(names: tuple[str, ...]) -> str:
            values = (f"($1 ->> {n})::{self.cast(table.columns[name])}" for n, name in enumerate(names))
            return write_statement(table, names, f"VALUES ({', '.join(values)})", upsert)

        given = exact.json([(statement(tuple(row)), list(row.values())) for row in rows])
        self.execute("SAVEPOINT syncpoint_write")
        try:
            self.execute("SELECT set_config('syncpoint.rows', $1, true) IS NULL", [given])
            self.execute(SINGLY)
            [(found,)] = self.execute("SELECT current_setting('syncpoint.rows')")
            failures = {}
            for index, code, *parts in msgspec.json.decode(found):
                error = blame_by_code(code, parts, self._read_only)
                if not isinstance(error, BadData):
                    raise error
                failures[index] = error
        except Unavailable:
            raise
        except AdapterError:
            # Possible causes: the role may not use PL/pgSQL, the database's encoding lacks a character of
            # some row, a row was skipped, or the error's code alone does not show whether the data is at
            # fault.
            self.execute("ROLLBACK TO syncpoint_write; RELEASE syncpoint_write")
            return super().write_singly(table, rows, upsert)
        self.execute("RELEASE syncpoint_write")
        return failures

    def matching(self, table: Table, batch: Batch, key: Sequence[str]) -> list[int]:
        if not self.execute(_MAY_READ, [table.sql, exact.json(batch.columns)])[0][0]:
            return []
        fields, stored, given, tests = [], [], [], []
        for n, name in enumerate(batch.columns):
            cast = self.cast(table.columns[name])
            # Read as the declared type, a value is padded or refused as by an insert. JSON comes as its text.
            fields.append(f"c{n} {'text' if cast in ('json', 'jsonb') else table.columns[name].declared}")
            stored.append(f't.{quote(name)}::text COLLATE "C"')
            given.append(f'g.c{n}::{cast}::text COLLATE "C"')
            if name in key:
                tests.append(f"t.{quote(name)}::{cast} = g.c{n}::{cast}")
        # As text, since json and point have no "=". In arrays, where nulls are equal and a join can hash.
        tests.append(f"ARRAY[{', '.join(stored)}] = ARRAY[{', '.join(given)}]")
        sql = (
            f"SELECT g.n FROM json_to_recordset($1::json) AS g (n int, {', '.join(fields)}) "
            f"WHERE EXISTS (SELECT FROM {table.sql} AS t WHERE {' AND '.join(tests)})"
        )
        records = [
            {"n": index} | {f"c{n}": row[name] for n, name in enumerate(batch.columns)}
            for index, row in enumerate(batch.rows)
        ]
        self.execute("SAVEPOINT syncpoint_match")
        try:
            found = self.execute(sql, [exact.json(records)])
        except BadData:
            self.execute("ROLLBACK TO syncpoint_match; RELEASE syncpoint_match")
            raise
        self.execute("RELEASE syncpoint_match")
        return [index for (index,) in found]

    def readable_marker_table(self, log: str) -> str | None:
        return sharing.readable_marker_table(self, log)

    def create_marker_table(self, log: str) -> str:
        return sharing.create_marker_table(self, log, lambda: Postgres(self._resource, False))

    def lock(self, name: str) -> None:
        key = int.from_bytes(blake2b(f"{MARKER_TABLE}:{name}".encode(), digest_size=8).digest(), signed=True)
        if key not in self._locks:
            self.execute("SELECT pg_advisory_xact_lock($1::int8)", [key])
            self._locks.add(key)

    def outbound(self, subscription: Subscription) -> PostgresDialect:
        return PostgresDialect(self, subscription)

    def cast(self, column: Column) -> str:
        """The type that turns the column's text back into its value."""
        return self._casts[column.declared]

    def _insert(self, table: Table, batch: Batch, upsert: Sequence[str]) -> None:
        # Not COPY, which cannot upsert, and does not work on views or under row security.
        numbered = list(enumerate((self.cast(table.columns[name]) for name in batch.columns), 1))
        values = "SELECT {} FROM ROWS FROM ({}) AS given ({})".format(
            ", ".join(f"c{n}::{cast}" for n, cast in numbered),
            ", ".join(f"json_array_elements_text(${n}::json)" for n, _ in numbered),
            ", ".join(f"c{n}" for n, _ in numbered),
        )
        sql = write_statement(table, batch.columns, values, upsert)
        given = list(map(exact.json, batch.by_column()))
        with self._blaming():
            times = range(1 if batch.columns else len(batch.rows))
            written = sum(self._connection.execute(sql, given or None).rowcount for _ in times)
        if written < len(batch.rows):
            self.account_for(table, batch, upsert)

    def _declare(self, query: str, parameters: Sequence[Any]) -> "psycopg.RawServerCursor[Any]":
        """A cursor takes one statement and only a query. Its raw kind gives % no meaning."""
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self._cursor = psycopg.RawServerCursor(self._connection, "syncpoint_read", scrollable=False)
        with self._blaming():
            return self._cursor.execute(query, parameters or None)

    def _select(self, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Bad data does not end an open transaction."""
        with self.all_or_nothing() if self.intact else nullcontext():
            return self.execute(sql, parameters)

    def _blank_invalid(self, keys: Sequence[Any], cast: str) -> list[Any]:
        """The keys, with None for each that the type does not take."""
        try:
            self._select(
                f"SELECT count(v::{cast}) FROM json_array_elements_text($1::json) v", [exact.json(keys)]
            )
        except BadData:
            half = len(keys) // 2
            return (
                self._blank_invalid(keys[:half], cast) + self._blank_invalid(keys[half:], cast)
                if half
                else [None]
            )
        return list(keys)

    def _column(self, name: str, oid: int, modifier: int, defaulted: bool = False, *made: bool) -> Column:
        if (oid, modifier) not in self._types:
            self._types[oid, modifier] = self._learn_type(oid, modifier)
        kind = self._types[oid, modifier]
        self._casts[kind.shown] = kind.cast
        return Column(name, kind.shown, kind.fit, kind.key_types, defaulted, *made)

    def _learn_type(self, oid: int, modifier: int) -> _Type:
        steps = self.execute(_TYPE_STEPS, [oid, modifier])
        outer, *inner = [step for step in steps if not step[3]]
        base_oid, base_name, base_modifier, _, delimiter, _, _ = steps[-1]
        if inner and psycopg.postgres.types.get(outer[0]) is None:
            info = TypeInfo(outer[1], element_oid(base_oid), outer[0], delimiter=delimiter)
            register_array(info, self._connection)
        if base_name == "money":
            fits = money_fitting(Money(*self.execute(SAMPLE)[0]), bool(inner), self._connection.adapters)
        else:
            fits = fitting(base_name, base_modifier, bool(inner))
        return _Type(steps[0][5], outer[6], *fits)

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise blame(error, self._read_only) from None
