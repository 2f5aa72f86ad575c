"""Claiming rows without SQLite's write lock, which would block every producer.

A lock on a file beside the database lets one session at a time claim rows of a table. The lock ends with its
process. Other programs can still change a claimed row, so a row's place is its key and all its values.
"""

from collections.abc import Container, Sequence
from itertools import chain
from typing import Any

from syncpoint.adapter import AdapterError
from syncpoint_adapters.sql import bulk
from syncpoint_adapters.sql.database import Claim, Claims, Table
from syncpoint_adapters.sql.names import quote
from syncpoint_adapters.sql.rows import Unreadable
from syncpoint_adapters.sql.sqlite.connection import Connection
from syncpoint_adapters.sql.sqlite.locks import FileLock
from syncpoint_adapters.sql.sqlite.references import References
from syncpoint_adapters.sql.sqlite.types import read_rows


class TableLock(Claims):
    def __init__(self, connection: Connection, table: Table, references: References) -> None:
        self._references = references
        self._connection = connection
        self._table = table
        self._lock = FileLock(connection.path, table.sql)
        self._key_at = [list(table.columns).index(name) for name in table.key]
        self._key = ", ".join(f"t.{quote(name)}" for name in table.key)
        self._bound = ", ".join("?" for _ in table.key)
        self._select = f"SELECT {table.selection} FROM {table.sql} AS t"
        self._is_key = f"WHERE ({self._key}) = ({self._bound})"
        self._in_run = f"WHERE ({self._key}) >= ({self._bound}) AND ({self._key}) <= ({self._bound})"
        self._started_at: object = None
        """The database's version when the first row was claimed."""
        self._run: list[Any] = []
        """The places that `after` has given since then."""

    def fit(self, table: Table, places: Sequence[Any]) -> bool:
        if not self._table.columns.keys() <= table.columns.keys() or table.key != self._table.key:
            return False
        added = [f"t.{quote(name)} IS NOT NULL" for name in table.columns if name not in self._table.columns]
        sql = f"SELECT 1 FROM {table.sql} AS t {self._is_key} AND ({' OR '.join(added) or 'false'})"
        return not self._connection.select_each(sql, [key for key, _ in places])

    def obstacle(self, places: Sequence[Any], exempt: Container[str]) -> str | None:
        return self._references.obstacle(self._table, [key for key, _ in places], exempt)

    def after(self, key: tuple[Any, ...] | None, count: int) -> list[Claim]:
        if not self._lock.acquire():
            return []
        if key is None:
            self._started_at, self._run = self._version(), []
        condition = f"WHERE ({self._key}) > ({self._bound})" if key else ""
        sql = f"{self._select} {condition} {self._table.order} LIMIT ?"
        claims = self._claims(self._connection.execute(sql, [*(key or ()), count]))
        self._run += [claim.place for claim in claims]
        return claims

    def up_to(self, key: tuple[Any, ...], held: int) -> list[tuple[tuple[Any, ...], Any]]:
        if self._version() == self._started_at:
            return []
        table = self._table
        sql = f"SELECT {self._key} FROM {table.sql} AS t WHERE ({self._key}) <= ({self._bound}) {table.order}"
        return [(found, (found, None)) for found in self._usable(self._connection.execute(sql, key))]

    def at(self, places: Sequence[Any]) -> list[Claim]:
        return self._claims(self._current(places))

    def delete(self, places: Sequence[Any]) -> int:
        delete = f"DELETE FROM {self._table.sql} AS t"
        if ends := self._ends_of_run(places):
            unchanged, deleted = (
                len(places),
                self._connection.execute_many(f"{delete} {self._in_run}", [ends]),
            )
        else:
            keys = self._unchanged(places)
            unchanged, deleted = len(keys), self._connection.execute_many(f"{delete} {self._is_key}", keys)
        if deleted < unchanged and self._unchanged(places):
            raise AdapterError(
                f"a trigger keeps rows of {self._table.label} from being deleted, so it cannot be a queue."
            )
        return unchanged

    def _unchanged(self, places: Sequence[Any]) -> list[tuple[Any, ...]]:
        held = dict(places)
        return [key for row in self._current(places) if held.get(key := self._key_of(row)) == row]

    def _ends_of_run(self, places: Sequence[Any]) -> tuple[Any, ...] | None:
        """The first key and the last, if the table has just these rows between them, and unchanged."""
        if not places:
            return None
        ends: tuple[Any, ...] = places[0][0] + places[-1][0]
        if self._version() == self._started_at and places == self._run:
            return ends
        sql = f"{self._select} {self._in_run} {self._table.order} LIMIT {len(places) + 1}"
        return ends if self._connection.execute(sql, ends) == [stored for _, stored in places] else None

    def activity(self) -> object:
        # Another session can release the lock without changing the database.
        return self._connection.execute("PRAGMA data_version") if self._lock.held else object()

    def release(self) -> None:
        self._started_at, self._run = None, []
        self._lock.release()

    def _version(self) -> object:
        """Changes with every write that may touch the table, by this connection or another."""
        return self._connection.execute("PRAGMA data_version"), self._connection.changes_to(self._table.sql)

    def _current(self, places: Sequence[Any]) -> list[tuple[Any, ...]]:
        return self._connection.select_each(f"{self._select} {self._is_key}", [key for key, _ in places])

    def _key_of(self, stored: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple([stored[index] for index in self._key_at])

    def _usable(self, keys: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        if not {type(None), Unreadable}.isdisjoint(map(type, chain.from_iterable(keys))):
            raise AdapterError(
                f"a row of {self._table.label} has a primary key that is null or not UTF-8. Correct it."
            )
        return keys

    def _claims(self, found: list[tuple[Any, ...]]) -> list[Claim]:
        keys = self._usable(list(zip(*bulk.to_columns(found, self._key_at), strict=True)))
        places = zip(keys, found, strict=True)
        return list(map(Claim, keys, places, keys, read_rows(self._table, found)))
