"""The requests of one port and their answers, in a SQLite file that the port's processes share.

A request is stored before a map sees it. The commit that consumes the request replaces it with its answer. So
after a crash, the request is redelivered with the same identity, which commit markers recognise, and every
key always has its row.
"""

import hashlib
import secrets
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from syncpoint.adapter import Resource
from syncpoint.adapter.kit import sqlite
from syncpoint_adapters.webhook.bells import is_heard
from syncpoint_adapters.webhook.options import WebhookOptions

_SCHEMA = (
    # A turn is a request's number. It is never reused, because the listener waits for answers by turn.
    """CREATE TABLE requests (
        turn INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL, identity TEXT NOT NULL, key TEXT,
        digest BLOB, expires REAL, holder TEXT, taken INTEGER NOT NULL DEFAULT 0, status INTEGER,
        head BLOB, body BLOB)""",
    "CREATE INDEX waiting ON requests (path, turn) WHERE status IS NULL",
    "CREATE UNIQUE INDEX keys ON requests (path, key) WHERE key IS NOT NULL",
    "CREATE INDEX answered ON requests (expires) WHERE status IS NOT NULL",
)
_LONGER_DIGESTS = ()
"""Version 2 changes no table. It keeps out older programs, which would take each repeat for a new body."""
_MIGRATIONS = [_SCHEMA, _LONGER_DIGESTS]
_AMONG = "IN (SELECT value FROM json_each(?))"
_WAITING = "FROM requests INDEXED BY waiting WHERE path = ? AND status IS NULL"
# If a map has seen a request with a key, it may have reached an output. So it must be finished, not dropped.
_MAY_GO = "holder IS NULL AND (key IS NULL OR NOT taken)"
_ROWS_AT_ONCE = 100
_UNREAD_SECONDS = 60
"""How long the answer to a request with no key is kept for the listener to read."""
_writing = threading.Lock()
"""The threads of one process share this lock, because SQLite makes a second writer sleep for milliseconds."""


class Entry(NamedTuple):
    path: str
    head: bytes
    """The headers, id, key and properties."""
    body: bytes | None
    key: str | None = None
    digest: bytes | None = None
    """The body's digest, followed by the query's. A key that version 1 stored has only the first."""


class Answer(NamedTuple):
    status: int
    head: bytes | None = None
    body: bytes | None = None


class Row(NamedTuple):
    turn: int
    identity: str
    taken: int
    head: bytes
    body: bytes | None


def folder_of(resource: Resource[WebhookOptions]) -> Path:
    options = resource.options
    return resource.state / "webhook" / f"{options.host.replace(':', '_')}-{options.port}"


def readers_of(resource: Resource[WebhookOptions], path: str) -> Path:
    """The resource is part of the name, so that no path is served with another resource's secrets."""
    name = hashlib.sha256(f"{resource.name}\0{path}".encode(errors="replace")).hexdigest()[:32]
    return folder_of(resource) / "bells" / name


def _listed(values: Collection[object]) -> str:
    return msgspec.json.encode(list(values)).decode()


class Spool:
    """For one thread. Methods raise AdapterError."""

    def __init__(self, resource: Resource[WebhookOptions], synced: bool = True) -> None:
        self.folder, self._options, self._synced = folder_of(resource), resource.options, synced
        self._path, self._pruned_at = self.folder / "requests.db", 0.0
        self._connection: sqlite3.Connection | None = None

    @property
    def exists(self) -> bool:
        return self._connection is not None or self._path.exists()

    def add(self, entries: Sequence[Entry]) -> None:
        """Add messages that have no sender waiting for an answer."""
        with self._transaction() as database:
            self._insert(database, entries, None)

    def admit(
        self, entries: Sequence[Entry], served: Collection[str]
    ) -> tuple[list[int | Answer | None], set[int]]:
        """Store the requests. Return a result for each, and the turns that already have an answer.

        A result is the turn to wait for, or 422 if the key was used with another body or query. It is None
        if the key is new and the path is not `served` now.
        """
        now, answered = time.time(), set()
        expires, known = (
            now + self._options.deadline,
            dict[tuple[str, str | None], tuple[int, bytes | None]](),
        )
        with self._transaction() as database:
            for path in {entry.path for entry in entries if entry.key}:
                keys = _listed([entry.key for entry in entries if entry.key and entry.path == path])
                sql = (
                    f"SELECT turn, key, digest, status, expires FROM requests WHERE path = ? AND key {_AMONG}"
                )
                for turn, key, digest, status, until in database.execute(sql, (path, keys)).fetchall():
                    if status and until < now:
                        database.execute("DELETE FROM requests WHERE turn = ?", (turn,))
                        continue
                    known[path, key] = turn, digest
                    if status:
                        answered.add(turn)
                    else:
                        database.execute("UPDATE requests SET expires = ? WHERE turn = ?", (expires, turn))
            new: dict[object, int] = {}
            for index, entry in enumerate(entries):
                if entry.path in served and (entry.path, entry.key) not in known:
                    new.setdefault((entry.path, entry.key) if entry.key else index, index)
            fresh = [entries[index] for index in new.values()]
            turns = dict(zip(new.values(), self._insert(database, fresh, expires), strict=True))
        known |= {(e.path, e.key): (turns[i], e.digest) for i in turns if (e := entries[i]).key}
        results: list[int | Answer | None] = []
        for index, entry in enumerate(entries):
            turn, digest = known.get((entry.path, entry.key)) or (turns.get(index), entry.digest)
            results.append(turn if (entry.digest or b"").startswith(digest or b"") else Answer(422))
        return results, answered

    def answers(self, turns: Collection[int]) -> dict[int, Answer | None]:
        """Return the answers of the turns that have finished. A dropped request has None."""
        listed, found = _listed(turns), dict[int, Answer | None].fromkeys(turns)
        with self._connected() as database:
            # Fetch a single row, because each row releases the GIL to another thread.
            sql = f"""SELECT json_group_array(json_array(turn, status, status <> 202))
                FROM requests WHERE turn {_AMONG}"""
            for turn, status, has_body in msgspec.json.decode(database.execute(sql, (listed,)).fetchone()[0]):
                if has_body:
                    row = database.execute("SELECT status, head, body FROM requests WHERE turn = ?", (turn,))
                    found[turn] = next((Answer(*each) for each in row.fetchall()), None)
                elif status:
                    found[turn] = Answer(status)
                else:
                    del found[turn]
        return found

    def withdraw(self, turns: Collection[int]) -> None:
        """Their senders are told to try again."""
        with self._transaction() as database:
            sql = f"DELETE FROM requests WHERE turn {_AMONG} AND status IS NULL AND {_MAY_GO}"
            database.execute(sql, (_listed(turns),))

    def take(self, path: str, holder: str, limit: int, room: int) -> list[Row]:
        """`holder` is the path of a bell in the spool's folder. This commit also syncs the rows to disk."""
        with self._connected() as database:
            sql = f"""SELECT json_group_array(DISTINCT coalesce(holder, '')), min(expires) {_WAITING}"""
            [(holders, expires)] = database.execute(sql, (path,)).fetchall()
        others = set(msgspec.json.decode(holders)) - {holder}
        gone = [name for name in others if name and not is_heard(f"{self.folder}/{name}")]
        if not (gone or "" in others):
            return []
        with self._transaction() as database:
            if gone:
                sql = (
                    f"UPDATE requests SET holder = NULL WHERE path = ? AND status IS NULL AND holder {_AMONG}"
                )
                database.execute(sql, (path, _listed(gone)))
            if expires and expires < (now := time.time()):
                database.execute(f"DELETE {_WAITING} AND {_MAY_GO} AND expires < ?", (path, now))
            rows = self._read(database, "holder IS NULL", (path,), limit, room)
            sql = f"UPDATE requests SET holder = ?, taken = 1 WHERE turn {_AMONG}"
            database.execute(sql, (holder, _listed([row.turn for row in rows])))
        return rows

    def look(self, path: str, after: int, limit: int, room: int) -> list[Row]:
        if not self.exists:
            return []
        with self._connected() as database:
            return self._read(database, "turn > ?", (path, after), limit, room)

    def count(self, path: str) -> int:
        if not self.exists:
            return 0
        with self._connected() as database:
            return int(
                database.execute(f"SELECT count(*) {_WAITING} AND holder IS NULL", (path,)).fetchone()[0]
            )

    def settle(self, done: Collection[int], others: Mapping[int, Answer], back: Collection[int]) -> None:
        """Those that are `done` are answered with 202."""
        now = time.time()
        times = (now + _UNREAD_SECONDS, now + self._options.keep_keys)
        answer = """UPDATE requests SET status = ?, head = ?, body = ?, holder = NULL,
            expires = CASE WHEN key IS NULL THEN ? ELSE ? END WHERE turn"""
        with self._transaction() as database:
            if done:
                database.execute(f"{answer} {_AMONG}", (202, None, None, *times, _listed(done)))
            if others:
                database.executemany(f"{answer} = ?", [(*a, *times, turn) for turn, a in others.items()])
            if undone := [turn for turn, each in others.items() if each.status == 503]:
                database.execute(f"UPDATE requests SET key = NULL WHERE turn {_AMONG}", (_listed(undone),))
            if back:
                database.execute(f"UPDATE requests SET holder = NULL WHERE turn {_AMONG}", (_listed(back),))
            if now - self._pruned_at > 1:
                # Delete a few at a time, and continue in the next commit if more have expired.
                most = 2 * (len(done) + len(others)) + 500
                old = "SELECT turn FROM requests WHERE status IS NOT NULL AND expires < ? LIMIT ?"
                if (
                    database.execute(f"DELETE FROM requests WHERE turn IN ({old})", (now, most)).rowcount
                    < most
                ):
                    self._pruned_at = now

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _read(
        self, database: sqlite3.Connection, condition: str, values: Sequence[object], limit: int, room: int
    ) -> list[Row]:
        sql = f"SELECT turn, identity, taken, head, body {_WAITING} AND {condition} ORDER BY turn LIMIT ?"
        rows, cursor = [], database.execute(sql, (*values, limit))
        for row in map(Row._make, cursor):
            rows.append(row)
            if (room := room - len(row.body or b"")) <= 0:
                break
        cursor.close()
        return rows

    def _insert(
        self, database: sqlite3.Connection, entries: Sequence[Entry], expires: float | None
    ) -> list[int]:
        turns: list[int] = []
        for start in range(0, len(entries), _ROWS_AT_ONCE):
            part, name = entries[start : start + _ROWS_AT_ONCE], secrets.token_hex(12)
            sql = "INSERT INTO requests (path, head, body, key, digest, expires, identity) VALUES "
            values = [value for at, entry in enumerate(part) for value in (*entry, expires, f"{name}{at}")]
            last = database.execute(sql + ", ".join(["(?, ?, ?, ?, ?, ?, ?)"] * len(part)), values).lastrowid
            assert last is not None
            turns += range(last - len(part) + 1, last + 1)
        return turns

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connected() as database, _writing, database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            self._connection = self._connection or self._connect()
            yield self._connection
        except (sqlite3.Error, OSError) as error:
            self.close()
            raise sqlite.adapter_error(error, self._path, self._options.deadline) from None

    def _connect(self) -> sqlite3.Connection:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sqlite.create(self._path, self._options.deadline, _MIGRATIONS)
        database = sqlite.connect(self._path, self._options.deadline)
        try:
            database.execute(f"PRAGMA synchronous = {'FULL' if self._synced else 'NORMAL'}")
            sqlite.migrate(database, self._path, _MIGRATIONS)
        except BaseException:
            database.close()
            raise
        return database
