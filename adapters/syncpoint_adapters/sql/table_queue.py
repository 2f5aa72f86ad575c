"""A table as a queue.

Rows are claimed in key order, and each page starts after the last key seen. So a fetch costs the same however
many rows are claimed. But this skips a row that commits late with a lower key, or that another session
releases. So before the queue reports that it is empty, it sweeps the keys that it has passed.
"""

import time
from collections import deque
from collections.abc import Callable, Container, Sequence
from hashlib import blake2b
from typing import Any

from syncpoint.adapter import AdapterError, Message, Source, Unavailable
from syncpoint.adapter.columns import column
from syncpoint_adapters.sql.database import Claim, Claims, Database, Table
from syncpoint_adapters.sql.rows import Pages, positions_of, to_messages
from syncpoint_adapters.sql.transaction import SqlTransaction

_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
_REST_PER_SWEEP = 10
"""While it waits, the queue sleeps for this multiple of the time that its last sweep took."""


class TableQueue(Source):
    def __init__(
        self,
        database: Database,
        transaction: SqlTransaction,
        describe: Callable[[], Table],
        queues: Container[str],
    ) -> None:
        """`queues` are the tables that the session consumes."""
        self._queues = queues
        self._database = database
        self._transaction = transaction
        self._describe = describe
        self._table = describe()
        self._claims = self._open_claims()
        self._pages = Pages()
        self._claimed: dict[tuple[Any, ...], Any] = {}
        self._consumed: list[Any] = []
        self._passed_over: deque[Any] = deque()
        self._last_key: tuple[Any, ...] | None = None
        self._swept_at: object = None
        self._next_sweep = 0.0

    def fetch(self, limit: int, wait: float, room: int) -> Sequence[Message]:
        end = time.monotonic() + wait
        pause = _FIRST_PAUSE
        with self._transaction.step():
            messages = self._take(limit, room)
            seen = None
            while not messages:
                now = time.monotonic()
                activity = self._claims.activity()
                if activity != seen:
                    seen = activity
                    messages = self._take(limit, room)
                if not messages and activity != self._swept_at and now >= min(end, self._next_sweep):
                    self._sweep(activity)
                    messages = self._take(limit, room) if self._passed_over else []
                if messages or now >= end:
                    break
                time.sleep(min(pause, end - now))
                pause = min(pause * 2, _LONGEST_PAUSE)
        self._consumed += _places(messages)
        return messages

    def identify(self, messages: Sequence[Message]) -> Sequence[str | None]:
        return [
            blake2b(str(claim.stamp).encode() + (body or b""), digest_size=16).hexdigest()
            for claim, body in zip(column(messages, "receipt"), column(messages, "body"), strict=True)
        ]

    def verify(self) -> None:
        self._transaction.verify()
        with self._transaction.step():
            self.check_columns()

    def check_columns(self, places: Sequence[Any] | None = None) -> None:
        """Never delete a row that has values that were not in its message."""
        if self._claims.pins_table or not self._claimed or (table := self._describe()) is self._table:
            return
        if not self._claims.fit(table, self._consumed if places is None else places):
            raise Unavailable(f"{table.label} was altered while its rows were held. They will be read again.")

    @property
    def referrers(self) -> Sequence[str]:
        return self._table.referrers

    def narrow(self, messages: Sequence[Message]) -> None:
        self._consumed = _places(messages)

    @property
    def claimed(self) -> int:
        return len(self._claimed)

    def regain(self, kept: int) -> None:
        """Claim the rows after the first `kept` again.

        A rollback to a savepoint may have freed their locks.
        """
        if kept < self.claimed and not self._claims.regain(list(self._claimed.values())[kept:]):
            raise Unavailable(f"another session took rows that were fetched from {self._table.label}.")

    def delete_consumed(self) -> str | None:
        """Returns a warning if some rows had changed."""
        if not self._consumed:
            return None
        self._transaction.begin()
        self.check_columns()
        if changed := len(self._consumed) - self._claims.delete(self._consumed):
            return (
                f"{changed} of the rows fetched from {self._table.label} were changed or removed meanwhile. "
                "A changed row stays, and is delivered again as it is now."
            )
        return None

    def release(self) -> None:
        self._claims.release()
        self._pages.spare = ()
        self._passed_over.clear()
        self._claimed, self._consumed, self._last_key, self._swept_at = {}, [], None, None

    def _open_claims(self) -> Claims:
        if not self._table.key:
            raise AdapterError(
                f"{self._table.label} has no primary key, so its rows cannot be taken in order and deleted. "
                "Add one, or read it with on_success: keep."
            )
        return self._database.claims(self._table, self._transaction.open)

    def _take(self, limit: int, room: int) -> Sequence[Message]:
        messages = self._pages.take(self._claim, limit, room)
        if not self._claimed:
            self._claims.release()
            self._transaction.end_if_unused()
        return messages

    def _claim(self, count: int) -> Sequence[Message]:
        if not self._claimed:
            self._claims.pin()
            if (table := self._describe()) is not self._table:
                self._claims.release()
                self._table = table
                self._claims = self._open_claims()
        while self._passed_over:
            places = [self._passed_over.popleft() for _ in range(min(count, len(self._passed_over)))]
            if messages := self._hold(self._claims.at(places)):
                return messages
        while claims := self._claims.after(self._last_key, count):
            self._last_key = claims[-1].key
            if messages := self._hold(claims):
                return messages
        return []

    def _hold(self, claims: list[Claim]) -> Sequence[Message]:
        new = [claim for claim in claims if claim.key not in self._claimed]
        places, rows = [claim.place for claim in new], [claim.row for claim in new]
        self._claimed.update(zip([claim.key for claim in new], places, strict=True))
        messages = to_messages(rows, positions_of(rows, self._table.key), new)
        if messages:
            self._transaction.used = True
            # Check now, because a map cannot always undo what it sends before its commit.
            self.check_columns(places)
            if self.referrers and (reason := self._claims.obstacle(places, self._queues)):
                raise AdapterError(
                    f"a row of {self._table.label} cannot be deleted, so it is not read. {reason} Delete "
                    "the rows that refer to it, or declare their foreign key ON DELETE CASCADE."
                )
        return messages

    def _sweep(self, activity: object) -> None:
        started = time.monotonic()
        if self._last_key is not None:
            passed = self._claims.up_to(self._last_key, self.claimed)
            self._passed_over.extend(place for key, place in passed if key not in self._claimed)
        self._swept_at = activity
        self._next_sweep = started + (time.monotonic() - started) * _REST_PER_SWEEP


def _places(messages: Sequence[Message]) -> list[Any]:
    return [claim.place for claim in column(messages, "receipt")]
