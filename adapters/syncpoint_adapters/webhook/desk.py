"""Requests that wait for their answers. They enter the spool in batches, and leave it after a commit."""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache, partial

from syncpoint.adapter import AdapterError, Resource
from syncpoint_adapters.webhook.bells import Bell, ring
from syncpoint_adapters.webhook.connection import Connection
from syncpoint_adapters.webhook.messages import problem
from syncpoint_adapters.webhook.options import WebhookOptions
from syncpoint_adapters.webhook.spool import Answer, Entry, Spool, readers_of

log = logging.getLogger("syncpoint")

_NOT_RUNNING = problem(503, "the map for this path is not running. Try again.")
_NOT_COMMITTED = problem(503, "the request may or may not be committed. Try again, with the same key.")


class Desk:
    """Only the listener's thread uses it."""

    def __init__(self, resource: Resource[WebhookOptions], bell: Bell) -> None:
        self._bell = bell
        self._options, self._spool = resource.options, Spool(resource, synced=False)
        self._readers = lru_cache(256)(partial(readers_of, resource))
        self._arrived: list[tuple[Connection, Entry]] = []
        self._waiting: dict[int, list[tuple[Connection, float]]] = {}
        """By turn number, each with the time when it stops waiting."""
        self._paths: dict[int, str] = {}
        self._count = 0
        self._fault: str | None = None

    @property
    def is_busy(self) -> bool:
        return self._count > 0

    def submit(self, connection: Connection, entry: Entry) -> None:
        if self._count >= self._options.connections:
            # Senders who have hung up no longer count as connections.
            connection.answer(problem(503, "too many requests are waiting."))
            return
        if not self._arrived:
            asyncio.get_running_loop().call_soon(self._admit)
        self._arrived.append((connection, entry))
        self._count += 1

    def collect(self, turns: Collection[int] | None = None) -> None:
        """Send the answers that have come."""
        # If the spool cannot be read, the requests wait until their deadline.
        with suppress(AdapterError):
            if turns := self._waiting if turns is None else turns:
                for turn, answer in self._spool.answers(turns).items():
                    self._answer(turn, answer or _NOT_COMMITTED)

    def end_overdue(self, all_of_them: bool = False) -> None:
        unread = {path for path in set(self._paths.values()) if not ring(self._readers(path))}
        now = time.monotonic()
        over = [
            turn
            for turn, waiters in self._waiting.items()
            if all_of_them or self._paths[turn] in unread or waiters[-1][1] < now
        ]
        if over:
            with suppress(AdapterError):
                self._spool.withdraw(over)
        self.collect()
        for turn in self._waiting.keys() & over:
            self._answer(turn, _NOT_COMMITTED)
        for waiters in self._waiting.values():
            while waiters[0][1] < now:
                self._count -= 1
                waiters.pop(0)[0].answer(_NOT_COMMITTED)

    def close(self) -> None:
        self._spool.close()

    def _admit(self) -> None:
        arrived, self._arrived = self._arrived, []
        served = {path for path in {entry.path for _, entry in arrived} if ring(self._readers(path), False)}
        try:
            results, answered = self._spool.admit([entry for _, entry in arrived], served)
            self._fault = None
        except AdapterError as error:
            if self._fault != str(error):
                log.error("Requests are answered with 503: %s", error)
            self._fault, results, answered = str(error), [_NOT_COMMITTED] * len(arrived), set()
        due = time.monotonic() + self._options.deadline
        for (connection, entry), result in zip(arrived, results, strict=True):
            if isinstance(result, int):
                self._waiting.setdefault(result, []).append((connection, due))
                self._paths[result] = entry.path

            else:
                self._count -= 1
                connection.answer(self._refusal(entry, result))
        for path in served:
            ring(self._readers(path))
        self.collect(answered & self._waiting.keys())

    def _refusal(self, entry: Entry, result: Answer | None) -> Answer:
        if result is None:
            # Without its folder, the listener cannot tell which paths have a map.
            may_be_read = self._readers(entry.path).is_dir() or not self._bell.path.exists()
            return _NOT_RUNNING if may_be_read else problem(404, "no map reads this path.")
        if result.status == 422:
            return problem(422, f"this {self._options.key_header} has been used with another body or query.")
        return result

    def _answer(self, turn: int, answer: Answer) -> None:
        del self._paths[turn]
        for connection, _ in self._waiting.pop(turn):
            self._count -= 1
            connection.answer(answer)
