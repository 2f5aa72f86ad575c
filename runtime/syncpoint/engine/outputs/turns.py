"""For a map that looks into a table which it also writes: each message sees what those before it wrote.

The lookups go through the writer's own session. A burst is built in parts, with no commit between them, and a
part ends before the first message that looks up a key which an earlier message of the part writes.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import date, time
from decimal import Decimal
from typing import Any

from syncpoint.adapter import AdapterError, Message, Session, Source
from syncpoint.adapter.tables import SeesOwnWrites
from syncpoint.engine.inputs.tables import LookupTable
from syncpoint.engine.outputs.burst import Blamed, Burst
from syncpoint.engine.outputs.items import Items
from syncpoint.engine.outputs.rejections import rejection_items
from syncpoint.engine.outputs.several import spread
from syncpoint.engine.sessions import Sessions
from syncpoint.failure import RunFailure
from syncpoint.plan.flow import shows_written_keys
from syncpoint.plan.model import Input, Output, Plan
from syncpoint.rules import Interrupt, rejections_of
from syncpoint.transaction.model import NOBODY, MessagesRefused

_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,9})?", re.ASCII)
_MOMENT = re.compile(r"\d{4}-(?:\d\d-\d\d|w\d\d)|\d\d:\d\d|\d{8}t")
_UUID = re.compile(r"\{?[0-9a-f]{4}(?:-?[0-9a-f]{4}){7}\}?")
_MOST_RESTARTS = 3


def _loosely(key: Any) -> Any:
    """The same for any two values that a column might take for equal. Being too loose costs only speed."""
    if type(key) is int:
        return key
    if isinstance(key, tuple):
        return tuple(map(_loosely, key))
    if isinstance(key, str):
        text = key.strip().casefold()
        if _UUID.fullmatch(text):
            text = text.strip("{}").replace("-", "")
        if _NUMBER.fullmatch(text):
            return Decimal(text)
        return date if _MOMENT.match(text) else {"true": True, "false": False}.get(text, text)
    if isinstance(key, date | time):
        return date
    return None if isinstance(key, list | dict) else key


class _LookedUpLate(Interrupt):
    """The message's own rows are written, and it must not see those."""


class _OwnTable(LookupTable):
    def __init__(self, card: Input, writers: Sequence[Output], sessions: Sessions) -> None:
        assert writers[0].destination is not None
        super().__init__(card, sessions.writer[writers[0].destination])
        self._writers, self._reader = writers, sessions.reader[card.name]
        self._is_exact = all(shows_written_keys(card, output) for output in writers)
        self._source: tuple[Session, Source] | None = None
        self.asker = NOBODY
        self.asked: set[tuple[int, Any]] = set()
        self.missed: list[Sequence[Any]] = []

    def get(self, key: Any, default: Any) -> Any:
        self.asked.add((self.asker, key))
        return super().get(key, default)

    def _ask(self, keys: Sequence[Any]) -> Mapping[Any, Sequence[Message]]:
        link = self._link
        # A key that is made from a returned column is another each time.
        if link.buffer.fresh and len(self.missed) < _MOST_RESTARTS:
            self.missed.append(keys)
            raise _LookedUpLate
        while True:
            try:
                link.try_out(only_puts=True)
            except MessagesRefused as refused:
                raise RunFailure(
                    f"{link} now refuses a message that it had taken before: {refused}."
                ) from None
            opened = link.sessions_opened
            found = link.ask_session(lambda session: self._source_in(session).lookup(keys))
            # A new session has not been given the writes yet.
            if link.sessions_opened == opened:
                return found

    def _source_in(self, session: Session) -> Source:
        if not isinstance(session, SeesOwnWrites):
            raise AdapterError("its lookups cannot see what the map writes.")
        if self._source is None or self._source[0] is not session:
            self._source = session, session.own_source(self._reader.plan.sources[self._card.name])
        return self._source[1]

    def misled(self, part: Burst) -> Iterator[int]:
        """The messages that looked up what an earlier one of the part may write."""
        first: dict[Any, int] = {}
        for output in self._writers:
            items = part.lists[output.name]
            for row, number in zip(items.values, items.numbers, strict=True):
                key = self._written_key(row)
                first[key] = min(number, first.get(key, number))
        anything = first.get(Ellipsis)
        for number, key in self.asked if first else ():
            if first.get(_loosely(key), number) < number or (anything is not None and anything < number):
                yield number

    def _written_key(self, row: Any) -> Any:
        """Ellipsis if it could be any."""
        if not (self._is_exact and isinstance(row, dict) and all(name in row for name in self._columns)):
            return Ellipsis
        return _loosely(
            tuple([row[name] for name in self._columns]) if self.width > 1 else row[self._columns[0]]
        )


class _Followed(list[Any]):
    """A card's items. It tells the tables whose turn it is as the rules go through it."""

    def __init__(self, items: Items, tables: Iterable[_OwnTable]) -> None:
        super().__init__(items.values)
        self._numbers, self._tables = items.numbers, list(tables)

    def __iter__(self) -> Iterator[Any]:
        for number, value in zip(self._numbers, super().__iter__(), strict=True):
            for table in self._tables:
                table.asker = number
            yield value


@dataclass(eq=False)
class Part(Burst):
    root: str = ""
    window: range = range(0)
    """The numbers of its messages."""
    own: Sequence[_OwnTable] = field(default_factory=list)

    @property
    def is_last(self) -> bool:
        return self.window.stop == self.batches_of(self.root)[-1].numbers.stop

    def items(self, card: str) -> Items:
        if card in (self.root, rejections_of(self.root)) and card not in self.lists:
            batch, window = self.everything[self.window.start], self.window
            if card != self.root:
                rejected = [
                    (batch, n) for n in window if n in batch.rejected and batch.rejected[n].due is None
                ]
                return self.lists.setdefault(card, rejection_items(self.plan, rejected))
            items = Items(batch.pick(batch.values, window), window, batch.pick(batch.messages, window))
            items.intact = None if batch.card.settings.collect else batch.card
            left_out = {n for n in window if n in batch.decided or n in batch.rejected or n in batch.screened}
            items = items.without(left_out) if left_out else items
            self.lists[card] = spread(items) if batch.card.may_hold_several else items
        return super().items(card)

    def build(self, output: Output, as_bodies: bool = False) -> Items:
        items = self.items(output.driver or self.root)
        values, items.values = items.values, _Followed(items, self.own)
        try:
            return super().build(output, as_bodies)
        finally:
            items.values = values

    def end_before(self, number: int) -> None:
        self.window = range(self.window.start, number)
        self.leave_out(())


class Turns:
    def __init__(self, plan: Plan, sessions: Sessions, is_dry: bool) -> None:
        self._tables = {
            name: _OwnTable(plan.inputs[name], [plan.outputs[each] for each in writers], sessions)
            for name, writers in plan.own_lookups.items()
            if not is_dry
        }
        self._root = next(iter(plan.outputs.values())).root or ""
        self._returns = any(output.settings.returning for output in plan.outputs.values())
        # A call or a write cannot be made on a guess.
        self._goes_singly = self._returns or any(output.service for output in plan.outputs.values())

    def parts(self, burst: Burst) -> Iterator[Burst]:
        """Each must be built and accepted before the next is asked for."""
        batches = burst.batches_of(self._root) if self._tables else []
        for batch in batches:
            yield from self._parts_of(burst, batch.numbers)
        if not batches:
            yield burst

    def _parts_of(self, burst: Burst, rest: range) -> Iterator[Part]:
        own, size = list(self._tables.values()), len(rest)
        while rest:
            shared = {each.name: getattr(burst, each.name) for each in fields(burst) if each.init}
            shared |= {"lists": {}, "irreversible": set(), "routes": {}, "staged": {}, "uncalled": []}
            shared["tables"] = {**burst.tables, **self._tables}
            part = Part(**shared, root=self._root, window=rest[: 1 if self._goes_singly else size], own=own)
            yield part
            for name, table in self._tables.items():
                burst.tables[name].fetched += table.fetched
                table.fetched, table.missed = 0, []
                table.forget()
            for name, (count, weight) in part.staged.items():
                before = burst.staged.get(name, (0, 0))
                burst.staged[name] = (before[0] + count, before[1] + weight)
            rest, size = rest[len(part.window) :], 2 * len(part.window)

    def attempt(self, part: Part, build: Callable[[], None], stage: Callable[[], None]) -> None:
        """`build` builds every card and stages nothing. `stage` builds what is missing, and stages all."""
        if not self._returns:
            while (end := self._first_doubtful(part, build)) is not None:
                part.end_before(end)
        for table in part.own:
            table.prefetch(key for keys in table.missed for key in keys)
            table.asked.clear()
        try:
            stage()
        except _LookedUpLate:
            raise Blamed({}) from None

    def _first_doubtful(self, part: Part, build: Callable[[], None]) -> int | None:
        for table in part.own:
            table.asked.clear()
        try:
            build()
        except Blamed as error:
            live, first = part.items(part.root).numbers, min(error.complaints, default=NOBODY)
            # Only the first message has surely seen the right rows.
            if not live or live[0] == live[-1]:
                raise
            if first == live[0]:
                raise Blamed({first: error.complaints[first]}) from None
            return first if first in live else max(live[len(live) // 2], live[0] + 1)
        return min(
            (number for table in part.own if table.asked for number in table.misled(part)), default=None
        )
