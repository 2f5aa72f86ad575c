"""Reading a queue.

A consumer claims messages by writing its holder's id on their entries. A claim is valid only while its holder
exists, and each fetch first frees the claims of dead holders. So a rollback and a kill have the same effect.
A card with `keep` claims nothing: it moves a cursor over the unclaimed messages.
"""

import functools
import heapq
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from syncpoint.adapter import Message, Source, SourceCard, Unavailable
from syncpoint.adapter.columns import column, joined, within
from syncpoint_adapters.local import locks
from syncpoint_adapters.local.rows import SEVERAL, cut, messages_of
from syncpoint_adapters.local.store import Store

_LOOK_SECONDS = 0.5  # A killed process notifies nobody.
_PACKS_AT_ONCE = 40  # Cut in one transaction, so that other writers get their turns.
_NO_END = 2**63 - 1
_FREE = 0
_HELD = "queue = ? AND holder = ?"


@functools.cache
def current_boot() -> str | None:
    """Claims are not synced, so a power failure can lose them. A new boot id shows that it may have."""
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if path.exists() else None


class LocalSource(Source):
    def __init__(self, store: Store, queue: str, card: SourceCard | None = None) -> None:
        self._store = store
        self._queue = queue
        self._keep = bool(card and card.keep)
        self._selection = {
            column: str(card.settings[column])
            for column in ("message_id", "correlation_id")
            if card and card.settings.get(column) is not None
        }
        self._entries = "entries"
        if self._selection:
            self._entries += f" INDEXED BY by_{next(iter(self._selection))}"
        self._wanted = "queue = :queue AND holder = :holder AND seq > :after" + "".join(
            f" AND {column} = :{column}" for column in self._selection
        )
        self._holder: locks.Holder | None = None
        self._narrowed: list[int] | None = None
        self._cursor = self._committed_cursor = 0
        self.held = 0

    def fetch(self, limit: int, wait: float, room: int) -> Sequence[Message]:
        deadline = time.monotonic() + wait
        with self._store.sorting_errors():
            while True:
                seen = self._store.notifier.state(self._queue)
                if (db := self._store.existing()) and (found := self._look(db, limit, room)):
                    return found
                left = deadline - time.monotonic()
                if left <= 0:
                    return []
                self._store.notifier.wait(self._queue, seen, min(left, _LOOK_SECONDS))

    def identify(self, messages: Sequence[Message]) -> list[str]:
        nonces = column(messages, "receipt")
        heads = {nonce: f"{nonce:x}-" for nonce in set(nonces)}
        return [f"{heads[n]}{at}" for n, at in zip(nonces, column(messages, "position"), strict=True)]

    def verify(self) -> None:
        if self.held:
            with self._store.sorting_errors():
                self._check_claims(self._store.created())

    def narrow(self, messages: Sequence[Message]) -> None:
        self._narrowed = [message.position for message in messages]

    def backlog(self) -> int | None:
        if self._selection or self._cursor:
            return None
        with self._store.sorting_errors():
            db = self._store.existing()
            row = db and db.execute("SELECT depth FROM queues WHERE name = ?", (self._queue,)).fetchone()
            if not db or not row:
                return 0
            living = [rival for rival in self._rivals(db) if locks.lives(self._store.locks, rival)]
            return max(0, int(row[0]) - self.held - sum(self._count(db, rival) for rival in living))

    def consume(self, db: sqlite3.Connection) -> None:
        """Delete the held messages, inside the session's transaction."""
        if not self.held or self._holder is None:
            return
        self._check_claims(db)
        mine = (self._queue, self._holder.id)
        if self._narrowed is None:
            db.execute(f"DELETE FROM messages WHERE seq IN (SELECT seq FROM entries WHERE {_HELD})", mine)
            db.execute(f"DELETE FROM entries WHERE {_HELD}", mine)
            gone = self.held
        else:
            gone = self._consume_only(db, mine, set(self._narrowed))
        db.execute("UPDATE queues SET depth = depth - ? WHERE name = ?", (gone, self._queue))
        db.execute("DELETE FROM queues WHERE name = ? AND depth = 0", (self._queue,))

    def _consume_only(self, db: sqlite3.Connection, mine: tuple[str, int], chosen: set[int]) -> int:
        query = f"SELECT seq, count FROM entries WHERE {_HELD}"
        for last, count in db.execute(f"{query} AND count > 1", mine).fetchall():
            inner = range(last - count + 1, last)
            if edges := [seq for seq in inner if (seq in chosen) != (seq + 1 in chosen)]:
                cut(db, self._store.path, *mine, last, edges)
        going = {seq: count for seq, count in db.execute(query, mine).fetchall() if seq in chosen}
        db.executemany("DELETE FROM messages WHERE seq = ?", zip(going))
        db.executemany(f"DELETE FROM entries WHERE {_HELD} AND seq = ?", [(*mine, seq) for seq in going])
        return sum(going.values())

    def committed(self) -> None:
        self.held = 0
        self._committed_cursor = self._cursor
        if self._narrowed is not None:
            self.give_back()

    def give_back(self) -> None:
        if self._holder is not None:
            self._holder.end()
            self._store.notifier.notify(self._queue)
        self._holder = self._narrowed = None
        self.held = 0
        self._cursor = self._committed_cursor

    def _look(self, db: sqlite3.Connection, limit: int, room: int) -> Sequence[Message]:
        newest = db.execute("SELECT seq FROM store").fetchone()[0] if self._selection else 0
        while True:
            holders = [_FREE, *self._dead_rivals(db)]
            if self._packs(db, holders, newest, 1):
                self._index(newest)
                continue
            # Read first, so that an idle consumer does not take the write lock.
            if self._reach(db, holders, 1, 1) and (
                found := self._peek(db, limit, room) if self._keep else self._claim(limit, room)
            ):
                return found
            # A rival may have given a pack back meanwhile.
            if not (self._selection and self._packs(db, [_FREE, *self._dead_rivals(db)], newest, 1)):
                return []

    def _packs(self, db: sqlite3.Connection, holders: list[int], last: int, most: int) -> list[Any]:
        """The first packs of each holder that may hide a selected message: number, count and holder."""
        if not self._selection:
            return []
        query = (
            f"SELECT seq, count, holder FROM {self._entries} WHERE {_HELD} AND count > 1"
            f" AND {next(iter(self._selection))} = ? AND seq <= ? ORDER BY seq LIMIT ?"
        )
        return [
            row for each in holders for row in db.execute(query, (self._queue, each, SEVERAL, last, most))
        ]

    def _index(self, newest: int) -> None:
        """Cut some packs into single messages, whose ids are indexed."""
        with self._store.writing(sync=False) as db:
            for last, count, holder in self._packs(
                db, [_FREE, *self._dead_rivals(db)], newest, _PACKS_AT_ONCE
            ):
                cut(db, self._store.path, self._queue, holder, last, range(last - count + 1, last))

    def _peek(self, db: sqlite3.Connection, limit: int, room: int) -> Sequence[Message]:
        with db:
            db.execute("BEGIN")
            holders = [_FREE, *self._dead_rivals(db)]
            last = self._reach(db, holders, limit, room)
            messages = [message for holder in holders for message in self._read(db, holder, last)]
        messages = [message for message in messages if message.position > self._cursor]
        first = within(sorted(messages, key=lambda message: message.position), limit, room)
        if first:
            self._cursor = first[-1].position
        return first

    def _claim(self, limit: int, room: int) -> Sequence[Message]:
        boot = current_boot()
        with self._store.writing(sync=boot is None) as db:
            self._holder = self._holder or locks.Holder(self._store.locks)
            for dead in self._dead_rivals(db):
                db.execute(f"UPDATE entries SET holder = {_FREE} WHERE {_HELD}", (self._queue, dead))
            note_boot(db)
            last = self._reach(db, [_FREE], limit, room)
            messages = within(self._read(db, _FREE, last), limit, room)
            taken = messages[-1:][0].position if messages else 0
            if 0 < taken < last:
                # The rest is cut to this size too, so that later fetches need not write it again.
                cut(db, self._store.path, self._queue, _FREE, last, range(taken, last, len(messages)))
            db.execute(
                f"UPDATE {self._entries} SET holder = :mine, delivered = 1"
                f" WHERE {self._wanted} AND seq <= :last",
                self._values(_FREE, mine=self._holder.id, last=taken),
            )
        self.held += len(messages)
        return messages

    def _reach(self, db: sqlite3.Connection, holders: list[int], limit: int, room: int) -> int:
        """The number of the last row that a fetch needs, or 0. It reads no body."""
        # A selection stops at a pack, since that may hide an earlier match.
        end = min([_NO_END, *(pack[0] for pack in self._packs(db, holders, _NO_END, 1))])
        query = (
            f"SELECT seq, min(count, seq - :after), size FROM {self._entries}"
            f" WHERE {self._wanted} AND seq < :end ORDER BY seq"
        )
        cursors = [db.execute(query, self._values(holder, end=end)) for holder in holders]
        last = 0
        try:
            for seq, count, size in heapq.merge(*cursors):
                last, limit, room = seq, limit - count, room - size
                if limit <= 0 or room <= 0:
                    break
        finally:
            for cursor in cursors:
                cursor.close()
        return last

    def _read(self, db: sqlite3.Connection, holder: int, last: int) -> Sequence[Message]:
        seq, boot, doubted = db.execute("SELECT seq, boot, doubted FROM store").fetchone()
        if boot != current_boot():
            doubted = seq
        query = (
            f"SELECT seq, count, delivered, nonce, parts, body FROM {self._entries}"
            f" CROSS JOIN messages USING (seq) WHERE {self._wanted} AND seq <= :last ORDER BY seq"
        )
        path = self._store.path
        with closing(db.execute(query, self._values(holder, last=last))) as rows:
            parts = [
                messages_of(path, seq, count, nonce, parts, body, delivered == 1 or seq <= doubted)
                for seq, count, delivered, nonce, parts, body in rows
            ]
        return joined(parts)

    def _values(self, holder: int, **more: int) -> dict[str, Any]:
        return {"queue": self._queue, "holder": holder, "after": self._cursor, **self._selection, **more}

    def _rivals(self, db: sqlite3.Connection) -> list[int]:
        """The other holders with claims on this queue, at one index step each."""
        query = "SELECT min(holder) FROM entries WHERE queue = ? AND holder > ?"
        rivals, holder = [], _FREE
        while holder := db.execute(query, (self._queue, holder)).fetchone()[0]:
            if self._holder is None or holder != self._holder.id:
                rivals.append(holder)
        return rivals

    def _dead_rivals(self, db: sqlite3.Connection) -> list[int]:
        return [holder for holder in self._rivals(db) if not locks.lives(self._store.locks, holder)]

    def _count(self, db: sqlite3.Connection, holder: int) -> int:
        query = f"SELECT coalesce(sum(count), 0) FROM entries WHERE {_HELD}"
        return int(db.execute(query, (self._queue, holder)).fetchone()[0])

    def _check_claims(self, db: sqlite3.Connection) -> None:
        if self._holder is None or self._count(db, self._holder.id) != self.held:
            raise Unavailable(
                f'another consumer took the messages held from "{self._queue}". '
                f"Do not delete the files in {self._store.locks} while maps run."
            )


def note_boot(db: sqlite3.Connection) -> None:
    """On the first write since the host started, mark all earlier messages as possibly delivered."""
    db.execute(
        "UPDATE store SET boot = :boot, doubted = seq WHERE boot IS NOT :boot", {"boot": current_boot()}
    )
