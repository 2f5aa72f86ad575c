"""`next_number`: numbers that are drawn as rules run, and count only if their message commits."""

from array import array
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

import msgspec

from syncpoint.adapter import AdapterError
from syncpoint.engine.inputs.batch import Batch, Fate
from syncpoint.engine.inputs.tables import FailedInRule
from syncpoint.engine.state.stores import Overtaken
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.rules.errors import RuleError
from syncpoint.state.database import Database
from syncpoint.state.numbers import LARGEST, Counter, load_counter, move_counter
from syncpoint.transaction.model import NOBODY

_LONGEST_NAME = 200
_STANDING = (Fate.OPEN, Fate.TAKEN)


class _Sequence(msgspec.Struct, eq=False):
    name: str
    stored: Counter | None
    start: int
    next: int
    unused: deque[int]
    written: Counter | None = None

    def without(self, numbers: Collection[int]) -> Counter | None:
        """As it would be if these had not been drawn."""
        upcoming, unused = self.next, sorted([*self.unused, *numbers])
        while unused and unused[-1] == upcoming - 1:
            upcoming = unused.pop()
        return Counter(upcoming, tuple(unused)) if self.stored or upcoming != self.start else None


@dataclass(eq=False)
class Draws:
    """What one card drew in one burst. The lists are parallel."""

    sequences: list[_Sequence] = field(default_factory=list)
    numbers: "array[int]" = field(default_factory=lambda: array("q"))
    rows: list[int | None] = field(default_factory=list)
    messages: Sequence[int] = ()
    """The input message that each is for. Empty if they stand whatever becomes of those."""
    fates: Sequence[tuple[int, bytearray, dict[int, list[str]]]] = ()
    """Not the batches themselves, which a long file must be free to let go."""
    card: str = ""
    """The output's identity, if its numbers can be reserved for their messages."""
    reserved: Callable[[str, int], int | None] | None = None

    def belong_to(self, numbers: Sequence[int], batches: Iterable[Batch]) -> None:
        """`numbers` has the input message of each row."""
        self.messages = array("q", [NOBODY if row is None else numbers[row] for row in self.rows])
        self.rows, self.fates = [], [(batch.first, batch.fates, batch.written_to) for batch in batches]

    def undone(self, numbered: frozenset[str]) -> Iterator[tuple[_Sequence, int]]:
        """Those whose message has ended up in none of these outputs."""
        gone = {
            number
            for first, fates, written_to in self.fates
            if sum(map(fates.count, _STANDING)) < len(fates)
            for number, fate in zip(count(first), fates)
            if fate not in _STANDING and numbered.isdisjoint(written_to.get(number, ()))
        }
        drawn = zip(self.sequences, self.numbers, self.messages, strict=True) if gone else ()
        return ((sequence, number) for sequence, number, message in drawn if message in gone)


class Numbers:
    """A run's counters, until its next commit."""

    def __init__(self, database: Database, numbered: frozenset[str]) -> None:
        self._database, self._numbered = database, numbered
        self._sequences: dict[str, _Sequence] = {}
        self._draws: dict[Draws, None] = {}
        self._is_written = False
        self.claim: Callable[[], None] = lambda: None
        """Waits until no other process is drawing."""
        self.replay: Callable[[str, Sequence[int]], Callable[[str, int], int | None] | None] = lambda *_: None

    def begin(self, card: str = "", origins: Sequence[int] = ()) -> Draws:
        """With `card`, `origins` has the input message of each row."""
        self._draws[draws := Draws(card=card, reserved=self.replay(card, origins) if card else None)] = None
        return draws

    def draw(self, draws: Draws, name: str, start: int, row: int | None) -> int:
        if draws.reserved and row is not None and (number := draws.reserved(name, row)) is not None:
            return number
        sequence = self._sequences.get(name) or self._load(name, start)
        if sequence.unused:
            number = sequence.unused.popleft()
        else:
            number = sequence.next
            sequence.next += 1
        draws.sequences.append(sequence)
        draws.numbers.append(number)
        draws.rows.append(row)
        return number

    def _load(self, name: str, start: int) -> _Sequence:
        if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
            raise RuleError(f"a counter's name takes 1 to {_LONGEST_NAME} printable characters")
        if not 0 <= start <= LARGEST:
            raise RuleError(f"a counter starts between 0 and {LARGEST:,}")
        try:
            self.claim()
            stored = load_counter(self._database, name)
        except RunFailure as failure:
            raise FailedInRule(failure) from None
        except AdapterError as error:
            raise FailedInRule(resource_failure("the state", error)) from None
        counter = stored or Counter(start)
        self._sequences[name] = _Sequence(name, stored, start, counter.next, deque(counter.unused))
        return self._sequences[name]

    def give_back(self, all_draws: Iterable[Draws]) -> None:
        """What drew them is to be built again."""
        drawn: list[tuple[_Sequence, int]] = []
        for draws in all_draws:
            if self._draws.pop(draws, False) is None:
                drawn += zip(draws.sequences, draws.numbers, strict=True)
        for sequence, numbers in _by_sequence(drawn).items():
            counter = sequence.without(numbers) or Counter(sequence.start)
            sequence.next, sequence.unused = counter.next, deque(counter.unused)

    def reservable(self, all_draws: Iterable[Draws]) -> list[Draws]:
        return [
            d for d in all_draws if d in self._draws and d.card and d.numbers and NOBODY not in d.messages
        ]

    def take_for_good(self, taken: Sequence[Draws]) -> None:
        """Store the counters as if only these had been drawn. They can no longer be given back."""
        for draws in taken:
            del self._draws[draws]
        others = _by_sequence(pair for d in self._draws for pair in zip(d.sequences, d.numbers, strict=True))
        for sequence in self._sequences.values():
            self._move(sequence, sequence.stored, new := sequence.without(others.get(sequence, ())))
            sequence.stored = new

    def forget_counters(self) -> bool:
        """Unless numbers are still to be committed. The next draw then reads its counter anew."""
        if is_idle := not self.has_changes:
            self._sequences = {}
        return is_idle

    def _move(self, sequence: _Sequence, old: Counter | None, new: Counter | None) -> None:
        if not move_counter(self._database, sequence.name, old, new):
            raise Overtaken(f'the counter "{sequence.name}" was changed while this map drew from it.')

    @property
    def has_changes(self) -> bool:
        return any(draws.numbers for draws in self._draws)

    def write(self) -> None:
        """Bring the state up to the messages' fates."""
        undone = _by_sequence(pair for draws in self._draws for pair in draws.undone(self._numbered))
        for sequence in self._sequences.values():
            new = sequence.without(undone.get(sequence, ()))
            self._move(sequence, sequence.written if self._is_written else sequence.stored, new)
            sequence.written = new
        self._is_written = True

    def revert(self) -> None:
        for sequence in self._sequences.values() if self._is_written else ():
            # It fails only if the write was rolled back, since the counter is claimed.
            move_counter(self._database, sequence.name, sequence.written, sequence.stored)
        self._is_written = False


def _by_sequence(drawn: Iterable[tuple[_Sequence, int]]) -> dict[_Sequence, list[int]]:
    grouped: dict[_Sequence, list[int]] = {}
    for sequence, number in drawn:
        grouped.setdefault(sequence, []).append(number)
    return grouped
