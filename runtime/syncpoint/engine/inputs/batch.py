"""One fetch of one input, and what becomes of each message in it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal, TypeVar

from syncpoint.adapter import Format, Message, Source, Work
from syncpoint.engine.markers import digests
from syncpoint.engine.outputs.metadata import position_of
from syncpoint.engine.report import InputCounts
from syncpoint.plan.model import Input

T = TypeVar("T")

NOBODY = -1
"""In place of a message's number, for an item that descends from no single message."""


@dataclass
class Rejection:
    reason: str
    attempts: int
    partial: tuple[str, ...] = ()
    """The outputs that had the message before it was rejected, and keep it."""
    staged: bool = False
    commanded: bool = False
    """By an operator or by the map's ordering, so it says nothing against the map."""


@dataclass(eq=False)
class Batch:
    card: Input
    source: Source
    messages: list[Message]
    size: int
    first: int
    """The number of its first message. Numbers are unique in a run, and rise."""
    ordinal: int
    """How many messages the card had read before."""
    work: Work | None = None
    values: Sequence[Any] = field(default_factory=list)
    """The decoded bodies; for an input that no rule looks into, the messages themselves."""
    unreadable: dict[int, str] = field(default_factory=dict)
    """For a streamed input, by number: why a message could not be decoded."""
    rejected: dict[int, Rejection] = field(default_factory=dict)
    tries: Counter[int] = field(default_factory=Counter)
    """Tries used, in earlier runs and in place. Like `rejected` and `taken`, by number."""
    taken: set[int] = field(default_factory=set)
    written_to: dict[int, list[str]] = field(default_factory=dict)
    """For an input that readers several bursts: the outputs that took each message in earlier ones."""
    judged: bool = False
    """Every output has seen it, so what none took is filtered."""
    state: Literal["held", "committed", "rolled_back"] = "held"
    set_aside: int = 0
    """How many went to the error queue while the rest rolled back."""
    consumed_early: InputCounts = field(default_factory=InputCounts)
    """Those that were committed or filtered while the rest rolled back."""

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + len(self.messages))

    @property
    def format(self) -> Format:
        return (self.work and self.work.format) or self.card.source_card.format

    def live(self) -> Sequence[int]:
        return [n for n in self.numbers if n not in self.rejected] if self.rejected else self.numbers

    def message(self, number: int) -> Message:
        return self.messages[number - self.first]

    @cached_property
    def identities(self) -> Sequence[str | None]:
        return self.source.identify(self.messages)

    @cached_property
    def digests(self) -> list[bytes | None]:
        return digests(self.card, self.identities)

    @cached_property
    def seeds(self) -> list[bytes | None]:
        """What the ids of built messages are made from. An id comes first, so that a duplicate which an
        earlier hop made is still known as one after this hop."""
        seeds = [None if m.id is None else b"%b\0%b" % (m.id.encode(), m.body or b"") for m in self.messages]
        if None not in seeds:
            return seeds
        return [
            seed or (name.encode() if name else None)
            for seed, name in zip(seeds, self.identities, strict=True)
        ]

    def fingerprint(self, number: int) -> str:
        """Names a message across runs, by its content if it has no identity."""
        message, identity = self.message(number), self.identities[number - self.first]
        known = identity.encode() if identity else repr((message.key, message.body)).encode()
        return blake2b(known, digest_size=16).hexdigest()

    def describe(self, number: int) -> str:
        message, endpoint = self.message(number), self.card.endpoint
        if endpoint.capabilities.kind == "file":
            is_claimed = self.work and endpoint.capabilities.work == "claimed"
            file = self.work.name if self.work and is_claimed else str(endpoint)
            return file if self.format.whole_file else f"line {message.position} of {file}"
        if endpoint.capabilities.counts_tries:
            return f"entry {message.position['entry']} of {endpoint}"
        word = "row" if endpoint.capabilities.kind == "table" else "message"
        place = f"{word} {self.ordinal + number - self.first + 1} of {endpoint}"
        if message.id:
            return f"{place}, id {message.id[:80]}"
        if isinstance(position := position_of(message), dict) and endpoint.capabilities.identity == "all":
            return ", ".join([place, *(f"{name} {value}"[:80] for name, value in position.items())])
        return place

    def counts(self) -> InputCounts:
        """As they stand, or for a held batch as they will if it commits."""
        read = len(self.messages)
        if self.state == "rolled_back":
            early = self.consumed_early
            back = read - self.set_aside - early.read
            return InputCounts(read, early.committed, early.filtered, self.set_aside, back, self.size)
        rejected = len(self.rejected)
        taken = len(self.taken) - len(self.rejected.keys() & self.taken)
        filtered = read - rejected - taken if self.judged and not self.card.is_table else 0
        return InputCounts(read, read - rejected - filtered, filtered, rejected, bytes=self.size)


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
        if isinstance(numbers, range) and numbers and numbers[-1] in (batch := self[numbers[0]]).numbers:
            return list(of(batch)[numbers.start - batch.first : numbers.stop - batch.first])
        if numbers and (lowest := min(numbers)) != NOBODY and max(numbers) in self[lowest].numbers:
            entries, first = of(self[lowest]), self[lowest].first
            return [entries[number - first] for number in numbers]
        return [None if n == NOBODY else of(self[n])[n - self[n].first] for n in numbers]

    def split(self, numbers: Iterable[int]) -> Iterator[tuple[Batch, list[int]]]:
        by_batch: dict[Batch, list[int]] = {}
        for number in sorted(numbers):
            by_batch.setdefault(self[number], []).append(number)
        return iter(by_batch.items())
