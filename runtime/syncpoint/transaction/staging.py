"""Staged output. It moves from memory to disk when it grows large."""

import os
import tempfile
from array import array
from bisect import bisect_left, insort
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec

from syncpoint.adapter import Message
from syncpoint.failure import RunFailure
from syncpoint.transaction.codec import pack, unpack
from syncpoint.transaction.markers import Marks, Origins
from syncpoint.transaction.model import Destination

IN_MEMORY = 8 * 2**20
_OVERHEAD = 300


class SpillFile:
    """Stores lists of messages in an unnamed file, so that a crash leaves no file behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._last: tuple[range, list[Message]] | None = None

    def write(self, messages: Sequence[Message]) -> range:
        """Returns the range of bytes that the messages occupy."""
        try:
            # Use the state folder, because /tmp may be in memory.
            folder = self._folder if self._folder.is_dir() else None
            self._file = self._file or tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(pack(messages))
            self._file.flush()
        except (OSError, ValueError) as error:
            message = f"messages cannot be staged in {self._folder}: {error}."
            raise RunFailure(message, transient=isinstance(error, OSError)) from None
        return range(start, self._file.tell())

    def packed(self, extent: range) -> bytes:
        assert self._file is not None
        self._file.seek(extent.start)
        return self._file.read(len(extent))

    def read(self, extent: range) -> list[Message]:
        if self._last is None or self._last[0] != extent:
            self._last = extent, unpack(self.packed(extent))
        return self._last[1]

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = self._last = None


class OutputBatch(msgspec.Struct, eq=False, weakref=True):
    """Messages for one name of one destination. The other fields refer to the messages by index."""

    destination: Destination
    name: str
    messages: Sequence[Message]
    numbers: Sequence[int]
    """For each message, the number of the input message that it was built from, or NOBODY."""
    size: int
    origins: Origins | None = None
    """Set if commit markers are to name those input messages. Staging turns it into `marks`."""
    written_before: Collection[int] = ()
    """The numbers of the input messages whose output an interrupted run wrote here. If the target now refuses
    that output, it is our own duplicate."""
    perhaps_written: Collection[int] = ()
    """As `written_before`, but uncertain because the state may be lost. The target must have equal rows."""
    marks: Marks | None = None
    is_vetted: bool = False
    left_out: set[int] = set()
    repeats: set[int] = set()
    """The messages that the target already has."""
    delivered: list[int] = []
    """The messages that are durable before the commit ends, as on a target with no transactions. Sorted."""
    gaps: set[int] = set()
    """With concurrent requests: the unsent messages that come before a delivered one."""
    unproven: set[int] | None = None
    """With concurrent requests: the input messages refused since the service was last known to be healthy."""
    extent: range | None = None
    """Where its messages are, once they have been spilled."""

    @property
    def address(self) -> str:
        return f"{self.destination.endpoint.resource}:{self.name}"

    @property
    def names_empty_file(self) -> bool:
        """It has never had a message, and only tells a routed card what to call its file."""
        end = self.destination
        return not self.numbers and end.card.routed and end.endpoint.capabilities.joins_records

    def taken_numbers(self) -> list[int]:
        """For a target with no transactions: the input messages of which it has some output."""
        return [self.numbers[index] for index in chain(self.delivered, self.repeats)]

    def unsent(self) -> Sequence[int]:
        if self.gaps or self.left_out or self.repeats:
            return list(self.each_unsent())
        return range(self._reached, len(self.numbers))

    def each_unsent(self) -> Iterator[int]:
        """For a caller that may need only the first few."""
        left_out, repeats = self.left_out, self.repeats
        rest = chain(sorted(self.gaps), range(self._reached, len(self.numbers)))
        return (index for index in rest if index not in left_out and index not in repeats)

    @property
    def _reached(self) -> int:
        return self.delivered[-1] + 1 if self.delivered else 0

    def deliver(self, index: int) -> None:
        """In any order."""
        passed = range(self._reached, index)
        self.gaps.update(i for i in passed if i not in self.left_out and i not in self.repeats)
        self.gaps.discard(index)
        insort(self.delivered, index)

    def leave_out(self, indexes: Collection[int]) -> None:
        self.left_out.update(indexes)
        self.gaps.difference_update(indexes)

    def put_back(self, indexes: Collection[int]) -> None:
        """Undo `leave_out`, so that these messages count as unsent again."""
        self.left_out.difference_update(indexes)
        self.gaps.update(i for i in indexes if i < self._reached and not _is_in(self.delivered, i))

    def progress(self) -> tuple[int, int, list[int]]:
        """The number of messages, the first unsent index, and the later indexes to skip."""
        start = min(self.gaps, default=self._reached)
        skipped = {index for index in chain(self.left_out, self.repeats) if index >= start}
        skipped.update(self.delivered[bisect_left(self.delivered, start) :])
        return len(self.numbers), start, sorted(skipped)

    def indexes_of(self, numbers: Collection[int]) -> list[int]:
        own = self.numbers
        if isinstance(own, range) and len(numbers) < len(own):
            return sorted(number - own.start for number in numbers if number in own)
        return [index for index, number in enumerate(own) if number in numbers]


def _is_in(rising: Sequence[int], value: int) -> bool:
    at = bisect_left(rising, value)
    return at < len(rising) and rising[at] == value


class GrowingMarks(Marks):
    """Marks that are saved repeatedly as they grow. Each save replaces the previous one, so that there is not
    one marker for every answer."""

    names: list[Any]
    stored_as: Sequence[str] = ()


class StagingBuffer:
    """The output for a session's next commit. A batch can be taken back until it is accepted."""

    def __init__(self, folder: Path, keeps_copy: bool) -> None:
        self.keeps_copy = keeps_copy
        self.batches: list[OutputBatch] = []
        self.accepted = 0
        """The number of accepted batches."""
        self._file = SpillFile(folder)
        self._spilled = self._size = 0

    def __bool__(self) -> bool:
        return bool(self.batches)

    @property
    def fresh(self) -> list[OutputBatch]:
        return self.batches[self.accepted :]

    def accept(self) -> None:
        for at, batch in enumerate(self.fresh, self.accepted):
            if not self.keeps_copy:
                batch.messages, batch.numbers = (), range(len(batch.numbers))
                continue
            # Spilling before adding keeps a single batch, however large, off the disk.
            if self._size > IN_MEMORY:
                for older in self.batches[self._spilled : at]:
                    older.extent, older.messages = self._file.write(older.messages), ()
                    if isinstance(older.numbers, list):
                        older.numbers = array("q", older.numbers)
                self._spilled, self._size = at, 0
            self._size += batch.size + _OVERHEAD * len(batch.messages)
        self.accepted = len(self.batches)

    def take_back(self) -> None:
        del self.batches[self.accepted :]

    def drop_after(self, batch: OutputBatch) -> None:
        del self.batches[self.batches.index(batch) + 1 :]
        self.accepted = min(self.accepted, len(self.batches))

    def messages(self, batch: OutputBatch, indexes: Sequence[int]) -> Sequence[Message]:
        whole = batch.messages if batch.extent is None else self._file.read(batch.extent)
        return whole if len(indexes) == len(whole) else [whole[index] for index in indexes]

    def packed(self, batch: OutputBatch) -> bytes:
        return pack(batch.messages) if batch.extent is None else self._file.packed(batch.extent)

    @property
    def has_delivered(self) -> bool:
        return any(batch.delivered for batch in self.batches)

    def delivered_among(self, numbers: Collection[int]) -> set[int]:
        delivering = (batch for batch in self.batches if batch.delivered)
        return {b.numbers[i] for b in delivering for i in b.indexes_of(numbers) if _is_in(b.delivered, i)}

    def unsent_numbers(self) -> Iterator[int]:
        return (batch.numbers[index] for batch in self.batches for index in batch.unsent())

    def clear(self) -> None:
        self._file.close()
        self.batches, self.accepted, self._spilled, self._size = [], 0, 0, 0
