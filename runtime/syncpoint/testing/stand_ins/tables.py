"""A database's stand-in: a scratch SQLite file, with the test's own tables or with ones made to fit."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from syncpoint.adapter import Message, Refused, Session, Target, TargetCard
from syncpoint.formats import to_json
from syncpoint.settings.project import Connector
from syncpoint.testing.stand_ins.relay import Relay

WRITTEN = "written_rows"
"""With no SQL from the test, all outputs go here, a row to a JSON value, so that any column fits."""
_TYPES = {bool: "BOOLEAN", int: "INTEGER", str: "TEXT", dict: "JSON", list: "JSON"}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Tables:
    backing: Connector
    path: Path
    is_declared: bool
    """The test makes the tables with its own SQL."""

    def open(self) -> Session:
        return Relay(self.backing) if self.is_declared else _PackingSession(self.backing)

    def execute(self, script: str) -> None:
        """Raises sqlite3.Error."""
        with closing(sqlite3.connect(self.path)) as database:
            # A test writes to its scratch folder only.
            database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA foreign_keys = ON")
            database.executescript(script)

    def names(self) -> list[str]:
        prefix = self.backing.resource.options.prefix
        with closing(sqlite3.connect(self.path)) as database:
            found = database.execute("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name")
            own = [name for (name,) in found if not name.startswith(("sqlite_", "syncpoint_"))]
        return [name.removeprefix(prefix) for name in own if name.startswith(prefix)]

    def create_for_outputs(self) -> None:
        columns = "n INTEGER PRIMARY KEY, name TEXT, key TEXT, row JSON, UNIQUE (name, key)"
        self.execute(f"CREATE TABLE {WRITTEN} ({columns})")

    def create(
        self, name: str, rows: Sequence[Mapping[str, Any]], needed: Iterable[str], key: Sequence[str]
    ) -> None:
        """With the columns of these rows and the needed ones, each typed by its values."""
        columns = []
        for column in dict.fromkeys([*(column for row in rows for column in row), *key, *needed]) or ["id"]:
            kinds = {_TYPES.get(type(row[column]), "NUMERIC") for row in rows if row.get(column) is not None}
            kind = "NUMERIC" if kinds == {"INTEGER", "NUMERIC"} else kinds.pop() if len(kinds) == 1 else ""
            columns.append(f"{_quoted(column)} {kind}{' NOT NULL' * (column in key)}")
        columns += [f"PRIMARY KEY ({', '.join(map(_quoted, key))})"] * bool(key)
        table = _quoted(self.backing.resource.options.prefix + name)
        self.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(columns)})")


class _PackingSession(Relay):
    def target(self, card: TargetCard) -> Target:
        key = card.settings.get("upsert")
        packed = replace(
            card, name=WRITTEN, routed=False, settings={"upsert": ["name", "key"]} if key else {}
        )
        return _PackingTarget(self.inner.target(packed), key or ())


class _PackingTarget(Target):
    takes_values = True

    def __init__(self, inner: Target, key: Sequence[str]) -> None:
        self._inner, self._key = inner, key

    def vet(self, name: str, messages: Sequence[Message]) -> None:
        self._inner.vet(WRITTEN, messages)
        reasons = {
            index: f'the row has no value for "{column}", which is in the upsert key.'
            for index, message in enumerate(messages)
            for column in self._key
            if message.value.get(column) is None
        }
        if reasons:
            raise Refused(reasons)

    def put(self, name: str, messages: Sequence[Message]) -> None:
        def packed(row: dict[str, Any]) -> Message:
            key = to_json([row[column] for column in self._key]).decode() if self._key else None
            return Message(None, value={"name": name, "key": key, "row": row})

        self._inner.put(WRITTEN, [packed(message.value) for message in messages])
