"""Opening a SQLite file, the deadline on every call, and classifying errors."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from syncpoint.adapter import AdapterError, Cause, Resource, Unavailable
from syncpoint.adapter.kit.sqlite import connect
from syncpoint_adapters.sql.database import BadData, MissingParent
from syncpoint_adapters.sql.options import SqlOptions
from syncpoint_adapters.sql.sqlite.types import read_text

_OUTAGES: dict[int, Cause] = {
    sqlite3.SQLITE_BUSY: "timeout",
    sqlite3.SQLITE_LOCKED: "timeout",
    sqlite3.SQLITE_INTERRUPT: "timeout",
    sqlite3.SQLITE_FULL: "full",
    sqlite3.SQLITE_NOMEM: "full",
    sqlite3.SQLITE_IOERR: "lost",
    sqlite3.SQLITE_PROTOCOL: "lost",
    sqlite3.SQLITE_CANTOPEN: "missing",
}
_DATA_FAULTS = (sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG)
_STEPS_BETWEEN_CHECKS = 100_000
_UNSPILLED_KIB = 65_536
_ROWS_PER_INSERT = 50


@lru_cache(maxsize=8)
def numbered_values(count: int, width: int) -> str:
    """A table of so many rows. Each has its index, and then `width` parameters."""
    marks = ", ?" * width
    return "VALUES " + ", ".join([f"({n}{marks})" for n in range(count)])


class Connection:
    def __init__(self, resource: Resource[SqlOptions], read_only: bool) -> None:
        options = resource.options
        self.path = options.sqlite_file(resource.folder)
        self._deadline = options.deadline
        self._end = 0.0
        self._inserted: Counter[str] = Counter()
        new = not self.path.exists()
        if new and not options.create:
            raise Unavailable(f"{self.path} does not exist. Check the URL, or set create: true.", "missing")
        with self.call():
            self.driver = connect(self.path, self._deadline, "ro" if read_only else "rwc" if new else "rw")
        self.driver.text_factory = read_text
        self.driver.set_progress_handler(lambda: time.monotonic() > self._end, _STEPS_BETWEEN_CHECKS)
        try:
            for setting in ("foreign_keys = ON", "synchronous = EXTRA", "temp_store = FILE"):
                self.execute(f"PRAGMA {setting}")
            if new:
                self.execute("PRAGMA journal_mode = WAL")
            elif not read_only and not self.in_wal_mode:
                # A transaction that spills into the file locks out readers, such as the map's own lookups.
                self.execute(f"PRAGMA main.cache_size = -{_UNSPILLED_KIB}")
        except AdapterError:
            self.driver.close()
            raise

    @property
    def in_wal_mode(self) -> bool:
        return self.execute("PRAGMA main.journal_mode") == [("wal",)]

    @contextmanager
    def call(self) -> Iterator[None]:
        self._end = time.monotonic() + self._deadline
        try:
            yield
        except sqlite3.Error as error:
            raise self._blame(error) from None

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self.call():
            return self.fetch(self.driver.execute(sql, parameters))

    def fetch(self, cursor: sqlite3.Cursor, count: int | None = None) -> list[tuple[Any, ...]]:
        """The next rows, within a `call`. The driver decodes text itself, up to any that is not UTF-8."""
        rows: list[tuple[Any, ...]] = []
        self.driver.text_factory = str
        try:
            rows.extend(islice(cursor, count))
            return rows
        except sqlite3.OperationalError as error:
            if not str(error).startswith("Could not decode"):
                raise
        finally:
            self.driver.text_factory = read_text
        # The cursor is still on the row that failed.
        return [*rows, *islice(cursor, None if count is None else count - len(rows))]

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> int:
        with self.call():
            return self.driver.executemany(sql, rows).rowcount

    def insert(self, table: str, statement: Callable[[str], str], columns: Sequence[Sequence[Any]]) -> int:
        """`statement` takes a VALUES clause. With many rows in each, it runs in half the time."""
        width, rows, written = len(columns), len(columns[0]), 0
        most = min(_ROWS_PER_INSERT, self.driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // width) or 1
        cells, marks = chain.from_iterable(zip(*columns, strict=True)), f"({', '.join('?' * width)})"
        for size, times in ((most, rows // most), (1, rows % most)):
            if times:
                groups = islice(zip(*[cells] * (size * width), strict=True), times)
                written += self.execute_many(statement(f"VALUES {', '.join([marks] * size)}"), groups)
        self._inserted[table] += written
        return written

    def changes_to(self, table: str) -> int:
        """Rises with each write of this connection, unless that is known to have gone to another table.

        The driver's total includes what triggers and foreign keys do, and the count of `insert` does not.
        """
        return self.driver.total_changes - self._inserted.total() + self._inserted[table]

    def select_each(self, sql: str, keys: Iterable[Sequence[Any]]) -> list[tuple[Any, ...]]:
        with self.call():
            cursor = self.driver.cursor()
            return [row for key in keys for row in cursor.execute(sql, key)]

    def _blame(self, error: sqlite3.Error) -> AdapterError:
        extended = getattr(error, "sqlite_errorcode", 0)
        code = extended & 0xFF
        reason = f"SQLite says: {str(error).rstrip('.')}"
        if code in _DATA_FAULTS or str(error) in ("malformed JSON", "integer overflow"):
            return (MissingParent if extended == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY else BadData)(
                reason + "."
            )
        text = f"{reason} ({self.path})."
        if _OUTAGES.get(code) == "timeout":
            text += f" The deadline is {self._deadline:g} s."
        if code in _OUTAGES:
            return Unavailable(text, _OUTAGES[code])
        return Unavailable(text, "missing") if str(error).startswith("no such table") else AdapterError(text)
