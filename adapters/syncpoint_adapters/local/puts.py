"""The messages that wait for a session's commit. The latest are in memory, the rest in an unnamed file."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import is_
from typing import IO

from syncpoint.adapter import Message
from syncpoint_adapters.local.rows import Row, rows_of
from syncpoint_adapters.local.store import Store

_MOST_BYTES = 4 * 2**20
_OVERHEAD = 200
"""About what Python needs for a put besides its bytes."""


class PendingPuts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.queues: set[str] = set()
        self._latest: dict[str, list[Row]] = {}
        self._size = 0
        self._rehearsed: tuple[Sequence[Message], list[Row]] = [], []
        self._file: IO[bytes] | None = None
        self._end = 0
        """Of the last spill that was written whole."""

    def rehearse(self, messages: Sequence[Message]) -> list[Row]:
        """Make their rows, and keep them in case these messages are the next to be added."""
        # The caller may change a list.
        self._rehearsed = list(messages) if isinstance(messages, list) else messages, list(rows_of(messages))
        return self._rehearsed[1]

    def add(self, queue: str, messages: Sequence[Message]) -> None:
        # Spill before adding, so that a commit of one put never spills, and a failed put adds nothing.
        if self._size > _MOST_BYTES:
            self._spill()
        known, rows = self._rehearsed
        if known is messages or (
            isinstance(known, list) and len(known) == len(messages) and all(map(is_, known, messages))
        ):
            self._rehearsed = [], []
        else:
            rows = list(rows_of(messages))
        self.queues.add(queue)
        self._latest.setdefault(queue, []).extend(rows)
        self._size += sum([len(row.parts or b"") + len(row.body or b"") + _OVERHEAD for row in rows])

    def batches(self) -> Iterator[tuple[str, list[Row]]]:
        """Each with its queue, and in order within a queue. Raises OSError."""
        if self._file:
            self._file.seek(0)
            while self._file.tell() < self._end:
                yield from pickle.load(self._file).items()
        yield from self._latest.items()

    def clear(self) -> None:
        self._rehearsed = [], []
        if self._file:
            with suppress(OSError):
                self._file.close()
        self.queues, self._latest, self._size, self._file, self._end = set(), {}, 0, None, 0

    def _spill(self) -> None:
        with self._store.sorting_errors():
            # Beside the store, because the system's temporary folder may itself be in memory.
            self._store.created()
            self._file = self._file or tempfile.TemporaryFile(dir=self._store.path.parent)  # noqa: SIM115
            self._file.seek(self._end)
            pickle.dump(self._latest, self._file)
            self._file.flush()
            self._end = self._file.tell()
        self._latest, self._size = {}, 0
