"""The outbound queue on PostgreSQL."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from syncpoint.adapter import AdapterError
from syncpoint_adapters.sql import exact
from syncpoint_adapters.sql.database import Row, Table
from syncpoint_adapters.sql.names import OUTBOUND_TABLES, quote
from syncpoint_adapters.sql.outbound.dialect import WHOLE, Dialect, TriggerState
from syncpoint_adapters.sql.outbound.subscription import Subscription, Watch, digest
from syncpoint_adapters.sql.outbound.tables import CHILD, LOG, MAPS, creation

if TYPE_CHECKING:
    from syncpoint_adapters.sql.postgres.database import Postgres

# Not a sequence: using one in a trigger would change what lastval() tells the application.
_WAL_POSITION = "(pg_current_wal_insert_lsn() - '0/0')::bigint"
_NOW = "(date_part('epoch', clock_timestamp()) * 1000)::bigint"
_LOCATOR = msgspec.json.Decoder(list)
_SPELLING = (
    "TimeZone = 'UTC'",
    "DateStyle = 'ISO'",
    "IntervalStyle = 'iso_8601'",
    "extra_float_digits = 3",
    "bytea_output = 'hex'",
)
"""So that a value has one text, whoever's session writes it."""
_BY_INDEX = ("enable_seqscan = off", "enable_bitmapscan = off", "enable_sort = off", "jit = off")
_SCHEMA = f"""
SELECT quote_ident(coalesce(
    (SELECT nspname FROM pg_namespace n JOIN pg_class c ON n.oid = relnamespace
        WHERE c.oid = to_regclass('{MAPS}')),
    current_schema()))
"""
_UNIQUE_KEYS = """
SELECT ARRAY(SELECT attname::text FROM pg_attribute
    WHERE attrelid = indrelid AND attnum = ANY((indkey::int2[])[0:indnkeyatts - 1]))
FROM pg_index WHERE indrelid = $1::regclass AND indisunique AND indimmediate AND indisvalid
    AND indpred IS NULL AND indexprs IS NULL
"""
_FUNCTIONS = """
SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc
WHERE pronamespace = $1::regnamespace AND proname BETWEEN $2::name AND ($2 || 'z')::name
"""
_TRIGGERS = "SELECT tgname::text FROM pg_trigger WHERE tgrelid = $1::regclass AND tgenabled IN ('O', 'A')"


class PostgresDialect(Dialect):
    # A statement that waits for a table's lock makes the application wait behind it.
    begin = "BEGIN; SET LOCAL lock_timeout = '5s'"
    place, place_type = "ctid", "tid"

    def __init__(self, database: "Postgres") -> None:
        self._database = database
        self._locked: int | None = None
        database.execute("; ".join(f"SET {setting}" for setting in (*_SPELLING, *_BY_INDEX)))

    def among(self, parameter: str, kind: str) -> str:
        return f"= ANY(ARRAY(SELECT json_array_elements_text({parameter}::json)::{kind}))"

    def given(self, parameter: str, kinds: dict[str, str]) -> str:
        columns = ", ".join(f"(v ->> {n})::{kind} AS {name}" for n, (name, kind) in enumerate(kinds.items()))
        return f"SELECT {columns} FROM jsonb_array_elements({parameter}::jsonb) AS v"

    def literal(self, text: str) -> str:
        quoted = text.replace("'", "''")
        return "E'" + quoted.replace("\\", "\\\\") + "'" if "\\" in text else f"'{quoted}'"

    @cached_property
    def schema(self) -> str:
        [(name,)] = self._database.execute(_SCHEMA)
        if name is None:
            raise AdapterError("no schema of the search path exists, so the outbound tables have no place.")
        return f"{name}."

    def has_tables(self) -> bool:
        return bool(self._database.execute(f"SELECT to_regclass('{MAPS}') IS NOT NULL")[0][0])

    def create_tables(self) -> list[str]:
        [(user,)] = self._database.execute("SELECT quote_ident(current_user)")
        tables = ", ".join(self.schema + name for name in OUTBOUND_TABLES)
        return [
            *creation(self.schema, f"bigint NOT NULL DEFAULT {_WAL_POSITION}", _NOW, 'text COLLATE "C"'),
            # It has no key, and a publication of all tables would otherwise forbid deleting from it.
            f"ALTER TABLE {self.schema}{LOG} REPLICA IDENTITY FULL",
            f"GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {user}",
        ]

    def unique_keys(self, table: Table) -> list[set[str]] | None:
        execute = self._database.execute
        if not execute(
            "SELECT 1 FROM pg_class WHERE oid = $1::regclass AND relkind IN ('r', 'p')", [table.sql]
        ):
            return None
        return [set(columns) for (columns,) in execute(_UNIQUE_KEYS, [table.sql])]

    def create_triggers(self, subscription: Subscription, watches: Sequence[Watch]) -> list[str]:
        statements = []
        for number, watch in enumerate(watches):
            name = self._function(subscription, number)
            function, body, tag = f"{self.schema}{name}()", self._body(subscription, watch), "$body$"
            while tag in body:
                tag = tag[:-1] + "_$"
            statements += [
                # As its definer, so that the application's role needs no rights on the log.
                f"CREATE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER\n"
                f"SET search_path = pg_catalog, pg_temp SET {' SET '.join(_SPELLING)}\n"
                f"AS {tag}\n{body}\n{tag}",
                f"REVOKE ALL ON FUNCTION {function} FROM PUBLIC",
                *(
                    f"CREATE TRIGGER {name}_{suffix} {firing}\nEXECUTE FUNCTION {function}"
                    for suffix, firing in _firings(watch).items()
                ),
            ]
        return statements

    def drop_triggers(self, subscription: Subscription) -> list[str]:
        found = self._database.execute(_FUNCTIONS, [self.schema[:-1], subscription.stem])
        return [f"DROP FUNCTION IF EXISTS {function}() CASCADE" for (function,) in found]

    def trigger_state(self, subscription: Subscription, watches: Sequence[Watch]) -> TriggerState:
        for number, watch in enumerate(watches):
            enabled = {name for (name,) in self._database.execute(_TRIGGERS, [watch.table.sql])}
            if not enabled >= {f"{self._function(subscription, number)}_{end}" for end in _firings(watch)}:
                return "missing"
        return "current"

    def order_log(self, map_name: str) -> None:
        # Rows from beyond the WAL's end were restored from another server's dump, so they are the oldest.
        self._database.execute(
            f"UPDATE {LOG} SET seq = seq - {2**62} WHERE map = $1 AND seq > (SELECT {_WAL_POSITION})",
            [map_name],
        )

    def parts(self, locator: str, which: slice = WHOLE) -> list[Any]:
        return _LOCATOR.decode(locator)[which]

    def find(
        self, table: Table, subscription: Subscription, keys: Sequence[Sequence[Any]], *, whole: bool
    ) -> list[tuple[str, Row] | None]:
        match = " AND ".join(
            f"t.{quote(name)} = (k.v ->> {n})::{self._database.cast(table.columns[name])}"
            for n, name in enumerate(subscription.outbound.key)
        )
        selection = _locator("t", subscription.locator) + (f", {table.selection}" if whole else "")
        found: list[tuple[str, Row] | None] = [None] * len(keys)
        for number, locator, *values in self._database.execute(
            "SELECT k.n, r.* FROM jsonb_array_elements($1::jsonb) WITH ORDINALITY AS k (v, n), "
            f"LATERAL (SELECT {selection} FROM {table.sql} AS t WHERE {match} LIMIT 1) AS r",
            [exact.json(keys)],
        ):
            found[number - 1] = locator, dict(zip(table.columns, values, strict=whole))
        return found

    def read_last(self, table: Table, last_values: Sequence[str]) -> list[Row]:
        found = self._database.execute(
            f"SELECT k.n, {table.selection} FROM json_array_elements($1::json) WITH ORDINALITY AS k (v, n), "
            f"json_populate_record(NULL::{table.sql}, k.v) AS t ORDER BY k.n",
            [f"[{','.join(last_values)}]"],
        )
        return [dict(zip(table.columns, row[1:], strict=True)) for row in found]

    def try_lock(self, subscription: Subscription) -> bool:
        key = int(digest(f"{self.schema}{subscription.stem}")[:15], 16)
        if (
            self._locked is None
            and self._database.execute("SELECT pg_try_advisory_lock($1::int8)", [key])[0][0]
        ):
            self._locked = key
        return self._locked is not None

    def unlock(self) -> None:
        key, self._locked = self._locked, None
        if key is not None:
            self._database.execute("SELECT pg_advisory_unlock($1::int8)", [key])

    def _function(self, subscription: Subscription, number: int) -> str:
        # Two schemas may each have outbound tables, and watch one table under one map's name.
        return f"{subscription.stem}{digest(self.schema)[:6]}_{number}"

    def _body(self, subscription: Subscription, watch: Watch) -> str:
        def log(event: str | None, row: str, last: bool = False) -> str:
            values = f"to_json({row}.*)::text" if last and event != CHILD else "NULL"
            return (
                f"INSERT INTO {self.schema}{LOG} (map, event, locator, last_values) "
                f"SELECT {self.literal(subscription.map)}, '{event}', "
                f"{_locator(row, watch.locator)}, {values}"
                if event
                else "NULL"
            )

        every_row = self.literal(log(watch.deleted, "t", last=True) + " FROM ")
        return f"""BEGIN
    IF TG_OP = 'INSERT' THEN
        {log(watch.inserted, "NEW")};
    ELSIF TG_OP = 'DELETE' THEN
        {log(watch.deleted, "OLD", last=True)};
    ELSIF TG_OP = 'TRUNCATE' THEN
        EXECUTE {every_row} || TG_RELID::regclass::text || ' AS t';
    ELSIF {_differ(watch.locator)} THEN
        {log(watch.deleted, "OLD", last=True)};
        {log(watch.arrived, "NEW")};
    ELSE
        {log(watch.updated, "NEW")};
    END IF;
    RETURN NULL;
END"""


def _firings(watch: Watch) -> dict[str, str]:
    table = watch.table.sql
    update = f"AFTER UPDATE ON {table} FOR EACH ROW"
    if watch.columns or not watch.updated:
        update += f"\nWHEN ({_differ([*watch.locator, *(watch.columns or ())])})"
    return {
        "row": f"AFTER {'INSERT OR ' if watch.inserted else ''}DELETE ON {table} FOR EACH ROW",
        "update": update,
        "truncate": f"BEFORE TRUNCATE ON {table}",
    }


def _texts(row: str, columns: Sequence[str | None]) -> str:
    return "ARRAY[" + ", ".join(f'{row}.{quote(c)}::text COLLATE "C"' if c else "NULL" for c in columns) + "]"


def _locator(row: str, columns: Sequence[str | None]) -> str:
    return f"array_to_json({_texts(row, columns)})::text"


def _differ(columns: Sequence[str | None]) -> str:
    # As text, because some types, such as json, have no equality.
    stated = list(filter(None, columns))
    return f"{_texts('OLD', stated)} <> {_texts('NEW', stated)}"
