"""Code that weighs what a rule collects, so that it stops at a limit before memory runs out.

Values grow without bound only where a loop collects them: in a list, a mapping, or a card's messages. Each
such place has a counter, and adds to it the weight of what it takes.

Most rules only rearrange their input, and weighing that would double their cost. So a part is left out if
it is taken just once: its path goes through every collecting loop, and overlaps no other such part. All those
parts together are no larger than the value that they come from.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, time

import msgspec
from msgspec.structs import replace

from syncpoint.problems import Place
from syncpoint.rules.program import NUMBER, Contents, Program, Site, Value
from syncpoint.rules.scope import Surroundings
from syncpoint.rules.sizes import CONTAINER, ENTRY, LONG_TEXT, weigh

_FEW = 50
_MOST_PARTS = 500


def holding(container: Value, values: Sequence[Value], keys: Sequence[Value] = ()) -> Value:
    """A list or mapping that is written out. It is weighed only if something collects it."""
    contents = Contents(CONTAINER + ENTRY * len(values), [*keys, *values])
    return replace(container, contents=contents, is_fixed=all(part.is_constant for part in contents.parts))


def made_of(result: Value, parts: Sequence[Value]) -> Value:
    """A new value that is about as large as these together."""
    return replace(result, contents=Contents(0, parts))


def is_trifle(value: Value) -> bool:
    """Whether it is as small as null or `[]`, so that it can stand in for a part without being weighed."""
    if value.is_literal:
        return weigh(value.literal) <= ENTRY
    return value.contents == Contents(CONTAINER, [])


def one_by_one(shared: Surroundings, place: Place, values: Iterable[Value]) -> list[Value]:
    """Work out the entries of a list or mapping. So many new values that they act as a loop are weighed."""
    entries: list[Value] = []
    tally, new = None, 0
    for value in values:
        entries.append(value)
        if value.is_copy or not (value.is_literal or value.path):
            new += 1
            if new > _FEW:
                tally = tally or Tally(shared, Site(place, "the list or mapping"))
                tally.add(value)
    return entries


class Tally:
    """The weight of one list or mapping. Make it before the loops open, and name them in `loops`."""

    def __init__(self, shared: Surroundings, site: Site, loops: Sequence[str] = ()) -> None:
        self._program, self._site = shared.program, site
        self._counter = _new_counter(shared)
        self._once: list[Value] = []
        self.loops = list(loops)

    def add(self, *values: Value) -> None:
        found = _Weighing(self._program, self.loops)
        found.take(values)
        self._once += found.once
        for term in (ENTRY + found.known, *found.all_terms()):
            self._program.emit(f"{self._counter} += {term}")
        self._program.emit(f"if {self._counter} > room: budget.check_value({self._counter})", self._site)

    def filled(self, container: Value) -> Value:
        return replace(container, contents=Contents(CONTAINER, self._once, self._counter))


def weigh_message(
    shared: Surroundings, parts: Sequence[Value], loops: Sequence[str]
) -> tuple[int, str | None]:
    """Its weight as far as it is known beforehand, and a counter with the rest, if there is any.

    Only parts of cards are left out: their items have been held to the limits already.
    """
    found = _Weighing(shared.program, loops, set(shared.reads.values()))
    found.take(parts)
    if not (terms := found.all_terms()):
        return found.known, None
    counter = _new_counter(shared)
    for term in terms:
        shared.program.emit(f"{counter} += {term}")
    return found.known, counter


def _new_counter(shared: Surroundings) -> str:
    counter = shared.program.assign("0").code
    shared.counters.add(counter)
    return counter


class _Weighing(msgspec.Struct):
    program: Program
    loops: Sequence[str]
    sources: Collection[str] | None = None
    """If set, the only variables whose parts may be left out."""
    known: int = 0
    terms: list[str] = []
    texts: list[Value] = []
    once: list[Value] = []
    _opened: int = 0

    def all_terms(self) -> list[str]:
        """Texts are measured together, since even all of them are usually short."""
        terms = list(self.terms)
        for start in range(0, len(self.texts), _FEW):
            texts = self.texts[start : start + _FEW]
            length, weight = (
                " + ".join(map(self.program.length, texts)),
                " + ".join(f"weigh({t})" for t in texts),
            )
            terms.append(f"short if (short := {length}) < {LONG_TEXT} else {weight}")
        return terms

    def take(self, values: Iterable[Value]) -> None:
        for value in values:
            if value.is_literal:
                self.known += weigh(value.literal)
            elif value.within([*NUMBER, bool]):
                self.known += ENTRY
            elif (
                value.within([date, datetime, time])
                or self._take_once([value])
                or self._take_contents(value.contents)
            ):
                continue
            elif value.within([str]):
                self.texts.append(value)
            else:
                length, test = self.program.length(value), self.program.is_one_of
                is_short = f"{test(value, str)} and {length} < {LONG_TEXT}"
                self.terms.append(f"{length} if {is_short} else 0 if {test(value, int)} else weigh({value})")

    def _take_contents(self, contents: Contents | None) -> bool:
        # Lets that each hold the one before twice would open into countless parts.
        if not contents or self._opened + len(contents.parts) > _MOST_PARTS:
            return False
        self._opened += len(contents.parts)
        if not contents.counter:
            self.take(contents.parts)
        elif self._take_once(contents.parts):
            self.terms.append(contents.counter)
        else:
            return False
        self.known += contents.weight
        return True

    def _take_once(self, values: Sequence[Value]) -> bool:
        """Leave them all out, if each is taken just once."""
        for value in values:
            path = value.path
            if not (path and self.loops and set(self.loops) <= set(path)):
                return False
            if self.sources is not None and path[0] not in self.sources:
                return False
            if any(_overlap(path, other.path) for other in self.once):
                return False
        self.once += values
        return True


def _overlap(one: Sequence[str], other: Sequence[str]) -> bool:
    """Two paths part only at fields of different names. Any two loops may meet the same item."""
    return not any(a != b and a[0] == b[0] == "." for a, b in zip(one, other, strict=False))
