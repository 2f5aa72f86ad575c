"""What one session is to write in its next commit."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from syncpoint.adapter import Refused, Target
from syncpoint.engine.markers import Ledger, Marks
from syncpoint.engine.spool import Parcel, Spool
from syncpoint.plan.model import Destination

T = TypeVar("T")


@dataclass
class Sent:
    """What the live session has been given."""

    messages: Counter[Destination] = field(default_factory=Counter)
    size: Counter[Destination] = field(default_factory=Counter)
    marks: Marks = field(default_factory=Marks)
    repeats: int = 0

    def add(self, other: "Sent") -> None:
        self.messages.update(other.messages)
        self.size.update(other.size)
        self.marks.add(other.marks)
        self.repeats += other.repeats


class Outbox:
    """Parcels are fresh until their burst is accepted, and can be taken back until then."""

    def __init__(self, folder: Path, ledger: Ledger | None, keeps_copy: bool) -> None:
        self._ledger = ledger
        self.keeps_copy = keeps_copy
        """False where parcels go straight to a session that is never reopened."""
        self._spool = Spool(folder)
        self.clear()

    def clear(self) -> None:
        self._spool.clear()
        self.fresh: list[Parcel] = []
        self.has_accepted = False
        self.excluded: set[int] = set()
        """Input messages that were rejected after their output had been accepted."""
        self.delivered: list[int] = []
        """The input message behind each one that a failed commit made durable all the same."""
        self._go_on_at = 0
        self._forget_sent()

    def _forget_sent(self) -> None:
        self.sent, self._sent_fresh = Sent(), Sent()
        self._last_put: list[tuple[Sequence[int], Sequence[int], int]] = []
        """For each parcel put: its numbers, the indexes that were put, and its start among all staged."""

    def __bool__(self) -> bool:
        return self.has_accepted or bool(self.fresh)

    def accept(self) -> None:
        if self.fresh:
            for parcel in self.fresh if self.keeps_copy else ():
                self._spool.add(parcel)
            self.has_accepted = True
            self.sent.add(self._sent_fresh)
            self.take_back()

    def take_back(self) -> None:
        self.fresh, self._sent_fresh = [], Sent()

    def put_fresh(self, parcel: Parcel, targets: Mapping[Destination, Target], alone: bool) -> None:
        """`alone` if a refusal counts only this parcel's messages, as with savepoints."""
        if alone:
            self._last_put = []
        self._put(parcel, targets, self._sent_fresh, self._go_on_at)

    def put_accepted(self, targets: Mapping[Destination, Target]) -> None:
        self._forget_sent()
        start = 0
        for parcel in self._spool:
            if not start:
                self.sent.messages[parcel.destination] = len(self.delivered)
            self._put(parcel, targets, self.sent, start)
            start += len(parcel.messages)

    def _each_put(self) -> Iterator[tuple[int, int]]:
        """For each message last put: its input message, and its place among all that are staged."""
        return ((numbers[i], start + i) for numbers, indexes, start in self._last_put for i in indexes)

    def refused(self, error: Refused) -> dict[int, str]:
        """Why, by the number of the input message, for a refusal of what was last put."""
        put = islice(enumerate(self._each_put()), max(error.reasons) + 1)
        return {number: error.reasons[index] for index, (number, _) in put if index in error.reasons}

    def note_delivered(self, count: int) -> None:
        """The first so many of the messages last put are durable, and must not be put again."""
        for number, place in islice(self._each_put(), count):
            self.delivered.append(number)
            self._go_on_at = place + 1

    def first_undelivered(self) -> int | None:
        """The lowest number of an input message that has output left to deliver."""
        numbers = chain.from_iterable(parcel.numbers for parcel in chain(self._spool, self.fresh))
        return min(islice(numbers, self._go_on_at, None), default=None)

    def _put(self, parcel: Parcel, targets: Mapping[Destination, Target], sent: Sent, start: int) -> None:
        end, numbers = parcel.destination, parcel.numbers
        standing: Sequence[int] = range(max(0, self._go_on_at - start), len(numbers))
        if self.excluded and not end.is_error_queue:
            standing = [index for index in standing if numbers[index] not in self.excluded]
        new = standing
        if self._ledger and parcel.source:
            repeats = self._ledger.repeats(parcel, standing, sent.marks)
            new = [index for index in standing if index not in repeats] if repeats else standing
        messages = _picked(parcel.messages, new)
        self._last_put.append(
            (numbers if isinstance(numbers, range) or not start else array("q", numbers), new, start)
        )
        if messages:
            targets[end].put(parcel.name, messages)
        sent.messages[end] += len(messages)
        sent.size[end] += parcel.size
        sent.repeats += len(standing) - len(new)


def _picked(entries: Sequence[T], indexes: Sequence[int]) -> Sequence[T]:
    return entries if len(indexes) == len(entries) else [entries[index] for index in indexes]
