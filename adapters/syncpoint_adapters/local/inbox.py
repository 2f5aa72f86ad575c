"""A caller's reply queue. It is named after the caller's lock, so others can tell when it is abandoned."""

import sqlite3
from contextlib import suppress

from syncpoint.adapter import AdapterError, Inbox, Message
from syncpoint_adapters.local import locks
from syncpoint_adapters.local.source import LocalSource
from syncpoint_adapters.local.store import Store

INBOXES = "syncpoint.replies."
_MOST_AT_ONCE = 5000
_ROOM = 64 * 2**20


def is_abandoned(store: Store, queue: str) -> bool:
    holder = queue.removeprefix(INBOXES)
    return (
        holder != queue
        and holder.isascii()
        and holder.isdigit()
        and not locks.lives(store.locks, int(holder))
    )


class LocalInbox(Inbox):
    def __init__(self, store: Store) -> None:
        self._store = store
        with store.sorting_errors(), store.writing(sync=False) as db:
            self._holder = locks.Holder(store.locks)
            self._drop_abandoned(db)
        self.address = f"{INBOXES}{self._holder.id}"
        self._source = LocalSource(store, self.address)

    def receive(self, wait: float) -> list[Message]:
        messages = self._source.fetch(_MOST_AT_ONCE, wait, _ROOM)
        if messages:
            # No sync: a power cut ends the caller too.
            with self._store.sorting_errors(), self._store.writing(sync=False) as db:
                self._source.consume(db)
            self._source.committed()
        return list(messages)

    def close(self) -> None:
        self._source.give_back()
        self._holder.end()
        with suppress(AdapterError), self._store.sorting_errors(), self._store.writing(sync=False) as db:
            self._drop_abandoned(db)

    def _drop_abandoned(self, db: sqlite3.Connection) -> None:
        names = db.execute("SELECT name FROM queues WHERE name GLOB ?", (f"{INBOXES}*",)).fetchall()
        abandoned = [row for row in names if is_abandoned(self._store, row[0])]
        db.executemany(
            "DELETE FROM messages WHERE seq IN (SELECT seq FROM entries WHERE queue = ?)", abandoned
        )
        db.executemany("DELETE FROM entries WHERE queue = ?", abandoned)
        db.executemany("DELETE FROM queues WHERE name = ?", abandoned)
