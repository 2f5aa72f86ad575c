"""One fetch of one input."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from hashlib import blake2b
from itertools import compress, count, groupby
from typing import Any, TypeVar

import msgspec

from syncpoint.adapter import Format, Message, Source, Work
from syncpoint.adapter.columns import column, picked, stated
from syncpoint.engine.inputs.file_names import file_headers, path_of
from syncpoint.engine.inputs.salts import Salts
from syncpoint.engine.outputs.metadata import position_of
from syncpoint.engine.report import InputCounts
from syncpoint.formats.bodies import BodyFormat
from syncpoint.plan.model import Input
from syncpoint.transaction.markers import Origins
from syncpoint.transaction.model import NOBODY, Destination
from syncpoint.transaction.staging import SpillFile

T = TypeVar("T")


class Fate(IntEnum):
    OPEN = 0
    TAKEN = 1
    """It is in an output."""
    FILTERED = 2
    REJECTED = 3
    RETURNED = 4
    """It stays on its source."""
    PROTOCOL = 5
    """It was a caller's decision on a service's queue, and counts as no message."""
    DUPLICATE = 6
    HELD = 7
    """It goes to wait in the state, for a retry or for the rest of its group."""
    GROUPED = 8
    """It is a part of a group that has ended, and shares the fate of that."""


_FATES = tuple(Fate)
"""Indexing is several times quicker than calling the class."""


def from_state(card: str) -> str:
    """A burst's name for the batch that the state adds to an input's."""
    return f"{card}/state"


class Rejection(msgspec.Struct):
    reason: str
    attempts: int
    staged: bool = False
    commanded: bool = False
    """By an operator or by the map's ordering, so it says nothing against the map."""
    card: str | None = None
    """Where it failed, if not in its input."""
    cause: str | None = None
    """The reason, without the places."""
    due: float | None = None
    """Set if it goes to the state and not to the error queue: when it is to be tried again."""
    listed_by: int | None = None
    """The burst in which rules see it."""
    is_unreportable: bool = False
    """An output that is built from rejections has failed on it."""

    @property
    def fate(self) -> Fate:
        return Fate.REJECTED if self.due is None else Fate.HELD


@dataclass(eq=False)
class Batch:
    card: Input
    source: Source
    messages: Sequence[Message]
    size: int
    first: int
    """The number of its first message. Numbers are unique in a run, and rise."""
    ordinal: int
    """How many messages the card had read before."""
    work: Work | None = None
    values: Sequence[Any] = field(default_factory=list)
    """The decoded bodies; for an input that no rule looks into, the messages themselves."""
    is_partial: bool = False
    """The values may lack the fields that no rule reads."""
    was_decoded_again: bool = False
    """Its streamed or partial values met a fault, so the rules had to start again."""
    unreadable: dict[int, str] = field(default_factory=dict)
    """For values that were streamed or partial, by number: why a message could not be decoded."""
    tries: Counter[int] = field(default_factory=Counter)
    """Tries used, in earlier runs and in place. Like what follows, by number."""
    reading: str | None = None
    """For a file: what markers call this reading of it."""
    salts: Salts | None = None
    written_before: dict[Destination, set[int]] = field(default_factory=dict)
    """What an interrupted run wrote of it, where that run's record is no reason to skip it."""
    perhaps_written: Sequence[int] = ()
    """Those that an interrupted run may have written, if the state that would say so has been lost."""
    delivered: dict[str, set[int]] = field(default_factory=dict)
    """By output, the retries of which an earlier try has written something there."""
    bookmark: Mapping[str, Any] | None = None
    """For a file: any one of its bookmarks, for the header that it holds."""
    entry: str | None = None
    """For an archive that is read with no claim: the file inside it."""

    def __post_init__(self) -> None:
        self.numbers = range(self.first, self.first + len(self.messages))
        self._spilled: tuple[SpillFile, range] | None = None
        # Only `Outcomes` changes these.
        self.fates = bytearray(len(self.messages))
        self.rejected: dict[int, Rejection] = {}
        self.decided: set[int] = set()
        """Those that had their fate before any rule saw them."""
        self.screened: dict[int, Fate] = {}
        """Those that the state keeps from the rules."""
        self.written_to: dict[int, list[str]] = {}
        """The outputs that have each message beyond recall."""
        self.was_gone_through = self.is_closed = False
        self.is_held = True

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def format(self) -> Format:
        return (self.work and self.work.format) or self.card.source_card.format

    def file_of(self, number: int, part: Message | None = None) -> Mapping[str, str]:
        """The headers that name the file of a message, or of one part of a group."""
        if not self.card.endpoint.capabilities.joins_records:
            return {}
        return file_headers(path_of(self.card, self.work), self.work.entry() if self.work else self.entry)

    @property
    def left_out(self) -> set[int]:
        """Those that rules do not see."""
        return self.decided.union(self.rejected, self.screened)

    def live(self) -> Sequence[int]:
        left_out = self.left_out
        return [n for n in self.numbers if n not in left_out] if left_out else self.numbers

    def message(self, number: int) -> Message:
        if self._spilled:
            return self._spilled[0].read(self._spilled[1])[number - self.first]
        return self.messages[number - self.first]

    def originals(self, number: int) -> Sequence[Message]:
        """What an error queue gets for it."""
        return [self.message(number)]

    def part_with(self, value: Any) -> Message | None:
        """The part of one of its groups that has this very value."""
        return None

    @property
    def is_from_state(self) -> bool:
        return False

    def spill(self, file: SpillFile) -> None:
        """From here on its messages are needed only one by one, for an error queue."""
        self._spilled, self.messages, self.values = (file, file.write(self.messages)), [], []
        for name in () if self.is_from_state else ("identities", "seeds"):
            vars(self).pop(name, None)

    def alone(self, number: int) -> "Batch":
        at = slice(number - self.first, number - self.first + 1)
        return Batch(self.card, self.source, self.messages[at], 0, number, 0, self.work, self.values[at])

    def only(self, numbers: Sequence[int]) -> "Batch":
        """These messages, numbered anew."""
        messages = self.pick(self.messages, numbers)
        return Batch(self.card, self.source, messages, 0, 0, 0, self.work, entry=self.entry)

    def fate(self, number: int) -> Fate:
        return _FATES[self.fates[number - self.first]]

    def having(self, fate: Fate) -> list[int]:
        return (
            [n for n, own in enumerate(self.fates, self.first) if own == fate] if fate in self.fates else []
        )

    def consumed(self) -> list[Message]:
        return [
            message for message, fate in zip(self.messages, self.fates, strict=True) if fate != Fate.RETURNED
        ]

    def pick(self, entries: Sequence[T], numbers: Sequence[int]) -> Sequence[T]:
        if isinstance(numbers, range):
            return entries[numbers.start - self.first : numbers.stop - self.first]
        first = self.first
        return picked(entries, [number - first for number in numbers])

    def origins(self, numbers: Sequence[int], by_content: bool = False, by_position: bool = True) -> Origins:
        """As markers name them. A kept input loses nothing if it is taken for a repeat, so content does."""
        card, source = self.card, self.card.endpoint
        messages = list(map(self.message, numbers)) if self._spilled else self.pick(self.messages, numbers)
        if self.reading and by_position:
            return Origins(source, work=self.reading, positions=list(column(messages, "position")))
        names = self.source.identify(messages) if self._spilled else self.pick(self.identities, numbers)
        if (by_content or not card.consumed) and None in names:
            # Equal rows of a table are told apart by their places.
            place = self.ordinal - self.first
            names = [
                name or f"{_content(message)}{'' if card.consumed else place + number}"
                for name, message, number in zip(names, messages, numbers, strict=True)
            ]
        is_queue = card.is_queue and card.consumed
        back = list(compress(count(), column(messages, "redelivered"))) if is_queue else range(len(names))
        return Origins(source, names, back)

    @cached_property
    def identities(self) -> Sequence[str | None]:
        return self.source.identify(self.messages)

    @cached_property
    def seeds(self) -> list[bytes | None]:
        """What the ids of built messages are made from. An id comes first, so that a duplicate which an
        earlier hop made is still known as one after this hop."""
        pairs = zip(stated(self.messages, "id") or (), column(self.messages, "body"), strict=False)
        seeds = [None if id is None else b"%b\0%b" % (id.encode(), body or b"") for id, body in pairs]
        if seeds and None not in seeds:
            return seeds
        names = [name.encode() if name else None for name in self.identities]
        if self.salts:
            names = [name and name + salt for name, salt in zip(names, self.own_salts, strict=True)]
        return [seed or name for seed, name in zip(seeds, names, strict=True)] if seeds else names

    @cached_property
    def own_salts(self) -> list[bytes]:
        if self.salts is None:
            return [b""] * len(self)
        return self.salts.of(self.first, self.identities, list(column(self.messages, "redelivered")))

    def fingerprint(self, number: int) -> str:
        """Names a message across runs, by its content if it has no identity."""
        message = self.message(number)
        [identity] = (
            self.source.identify([message]) if self._spilled else self.pick(self.identities, [number])
        )
        return blake2b(identity.encode(), digest_size=16).hexdigest() if identity else _content(message)

    def content(self, number: int) -> str:
        return _content(self.message(number))

    def describe(self, number: int) -> str:
        message, endpoint = self.message(number), self.card.endpoint
        if endpoint.capabilities.joins_records:
            is_claimed = self.work and endpoint.capabilities.work == "claimed"
            file = self.work.name if self.work and is_claimed else str(endpoint)
            if self.format.whole_file:
                return file
            if not isinstance(self.format, BodyFormat):
                return f"line {message.position} of {file}"
            # By its position alone, so that an XML record keeps its plain line number.
            return f"{self.format.locate(Message(None, message.position))} of {file}"
        if endpoint.capabilities.counts_tries:
            return f"entry {message.position['entry']} of {endpoint}"
        word = "row" if endpoint.capabilities.holds_rows else "message"
        place = f"{word} {self.ordinal + number - self.first + 1} of {endpoint}"
        if message.id:
            return f"{place}, id {message.id[:80]}"
        if isinstance(position := position_of(message), dict) and endpoint.capabilities.identity == "all":
            return ", ".join([place, *(f"{name} {value}"[:80] for name, value in position.items())])
        return place

    def counts(self) -> InputCounts:
        """A message still has no fate only while it is held, or if its map lets it settle early."""
        tally = list(map(self.fates.count, Fate))
        return self.counted(len(self.fates) - tally[Fate.PROTOCOL], tally)

    def counted(self, read: int, tally: Sequence[int]) -> InputCounts:
        """`tally` has the number of messages with each fate."""
        unknown, taken, filtered, rejected, returned, _, duplicates, held, _ = tally
        committed = unknown + taken + held
        return InputCounts(
            read, committed, filtered + duplicates, rejected, returned, self.size, duplicates, held
        )


def _content(message: Message) -> str:
    return blake2b(repr((message.key, message.body)).encode(), digest_size=16).hexdigest()


class Batches:
    """The batches that a run still needs, found by the number of a message."""

    def __init__(self) -> None:
        self._batches: list[Batch] = []
        self.next_number = 0

    def add(self, batch: Batch) -> None:
        self._batches.append(batch)
        self.next_number = batch.numbers.stop

    def remove(self, batch: Batch) -> None:
        del self._batches[self._index(batch.first)]

    def _index(self, number: int) -> int:
        return bisect_right(self._batches, number, key=lambda batch: batch.first) - 1

    def __getitem__(self, number: int) -> Batch:
        return self._batches[self._index(number)]

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._batches)

    def __contains__(self, number: int) -> bool:
        index = self._index(number)
        return index >= 0 and number in self._batches[index].numbers

    def column(self, numbers: Sequence[int], of: Callable[[Batch], Sequence[T]]) -> list[T | None]:
        """One entry of each numbered message's batch; None for NOBODY."""
        if batch := self._only(numbers):
            return list(batch.pick(of(batch), numbers))
        return [None if n == NOBODY else of(self[n])[n - self[n].first] for n in numbers]

    def _only(self, numbers: Sequence[int]) -> Batch | None:
        """The one batch that has them all."""
        if not numbers:
            return None
        low, high = (numbers[0], numbers[-1]) if isinstance(numbers, range) else (min(numbers), max(numbers))
        return self[low] if low != NOBODY and high in self[low].numbers else None

    def runs(self, numbers: Sequence[int]) -> Iterable[tuple[Batch, Sequence[int]]]:
        """In their order, each stretch of them that is from one batch. NOBODY is left out."""
        if batch := self._only(numbers):
            return [(batch, numbers)]
        known = (number for number in numbers if number != NOBODY)
        return ((batch, list(own)) for batch, own in groupby(known, self.__getitem__))

    def origins(self, numbers: Sequence[int], by_position: bool = True) -> Origins:
        first, *rest = [batch.origins(own, by_position=by_position) for batch, own in self.runs(numbers)]
        if not rest:
            return first
        names, back, positions = list(first.identities), list(first.redelivered), list(first.positions)
        for each in rest:
            back += [len(names) + index for index in each.redelivered]
            names += each.identities
            positions += each.positions
        return Origins(first.source, names, back, first.work, positions)

    def split(self, numbers: Iterable[int]) -> Iterator[tuple[Batch, list[int]]]:
        by_batch: dict[Batch, list[int]] = {}
        for number in sorted(numbers):
            by_batch.setdefault(self[number], []).append(number)
        return iter(by_batch.items())
