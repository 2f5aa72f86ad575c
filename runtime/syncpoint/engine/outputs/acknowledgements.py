"""`acknowledge`: telling a partner what became of each document, in the commit that decides it.

An acknowledgement is built when the last document that it covers commits. What earlier commits decided waits
in the state until then.
"""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

import msgspec

from syncpoint.adapter import Message, Properties, size_of
from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.batch import Batch, Fate
from syncpoint.engine.outputs.envelopes import EnvelopeNumbers, Stamps, digest, read_stored, stored
from syncpoint.engine.sessions import Sessions
from syncpoint.engine.state.changes import StateChanges
from syncpoint.failure import RunFailure
from syncpoint.formats.exchange import Exchange, exchange_of
from syncpoint.plan.model import Output
from syncpoint.transaction.model import NOBODY, MessagesRefused
from syncpoint.transaction.staging import OutputBatch

_OWN = NOBODY - 1
"""In place of an input message's number, so that acknowledgements alone can be left out of a commit."""
_IN_MEMORY = 2**18
_AT_ONCE = 200
"""Acknowledgements that are built together. A file of small interchanges needs one for each."""
Facts = dict[int, tuple[Any, bool]]
"""By place in the unit, each with whether the document was rejected."""


class _Noted(msgspec.Struct, frozen=True):
    """Not the batch itself, which a long file must be free to let go."""

    reading: str | None
    fates: bytearray
    decided: frozenset[int]
    exchange: Exchange
    start: int
    size: int
    """Of its packed tickets in the spool."""

    def tickets(self, spool: IO[bytes]) -> Iterator[tuple[int, int, int, Any, bool, Any]]:
        """Without those that an earlier commit has covered, or that go back to their source."""
        spool.seek(self.start)
        for ticket in msgspec.msgpack.decode(zlib.decompress(spool.read(self.size))):
            if ticket[0] not in self.decided and self.fates[ticket[0]] != Fate.RETURNED:
                yield ticket


class Acknowledger:
    def __init__(self, context: RunContext, sessions: Sessions, state: StateChanges) -> None:
        self._context, self._sessions, self._state = context, sessions, state
        self.outputs = {o.acknowledges: o for o in context.plan.outputs.values() if o.acknowledges}
        self._noted: dict[str, list[_Noted]] = {name: [] for name in self.outputs}
        self._reached = dict.fromkeys(self.outputs, -1)
        self._earlier: dict[str, dict[str, tuple[bytes, Any]]] = {}
        self._stamps: Stamps | None = None
        self._spool: IO[bytes] | None = None

    def note(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            name = batch.card.name
            if name not in self.outputs or batch.first <= self._reached[name]:
                continue
            self._reached[name] = batch.first
            exchange = _exchange(batch)
            tickets = [
                (index, *ticket)
                for index, message in enumerate(batch.messages)
                for ticket in exchange.tickets(message)
            ]
            decided = frozenset(number - batch.first for number in batch.decided)
            packed = zlib.compress(msgspec.msgpack.encode(tickets), 1)
            self._spool = self._spool or tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
            start, size = self._spool.seek(0, 2), self._spool.write(packed)
            self._noted[name].append(_Noted(batch.reading, batch.fates, decided, exchange, start, size))

    def end(self) -> None:
        """Their scope has committed or rolled back."""
        self._noted, self._earlier, self._stamps = {name: [] for name in self.outputs}, {}, None
        if self._spool:
            self._spool.close()
            self._spool = None

    def stage(self) -> bool:
        """As the fates now stand, in place of any that are staged. False if it is too late for that."""
        numbers = self._state.numbers
        assert isinstance(numbers, EnvelopeNumbers)
        if self._stamps:
            writers = {self._sessions.writer[o.destination] for o in self.outputs.values() if o.destination}
            if any(w.buffer.delivered_among({_OWN}) for w in writers) or not all(
                writer.leave_out({_OWN}) for writer in writers
            ):
                return False
            numbers.give_back([self._stamps])
        self._stamps = numbers.stamps()
        for name, output in self.outputs.items():
            values = self._values(name, output, numbers)
            while some := list(islice(values, _AT_ONCE)):
                self._stage(output, numbers, self._stamps, some)
                self._sessions.accept()
                # No input message owns these numbers, so their rows would only take memory.
                self._stamps.rows.clear()
        self._sessions.accept()
        return True

    def _values(self, name: str, output: Output, numbers: EnvelopeNumbers) -> Iterator[Any]:
        units: dict[tuple[str | None, int], Facts] = {}
        is_first = True
        for noted in self._noted[name]:
            assert self._spool is not None
            for index, unit, place, fact, is_listed, closing in noted.tickets(self._spool):
                facts, is_rejected = (
                    units.setdefault((noted.reading, unit), {}),
                    noted.fates[index] == Fate.REJECTED,
                )
                if is_listed or is_rejected:
                    facts[place] = fact, is_rejected
                if closing is not None:
                    del units[noted.reading, unit]
                    if is_first and noted.reading:
                        facts = self._recall(self._prefix(output, noted.reading, unit), numbers) | facts
                    is_first = False
                    yield noted.exchange.acknowledgement(closing, [facts[each] for each in sorted(facts)])
        for (reading, unit), facts in units.items():
            # Without bursts there is no later commit of this reading.
            if facts and reading and output.scope == "burst":
                key = f"{self._prefix(output, reading, unit)}{min(facts)}"
                numbers.records[key] = None, stored([[place, *fact] for place, fact in facts.items()])

    def _prefix(self, output: Output, reading: str, unit: int) -> str:
        return f"acknowledge/{digest(self._context.plan.source.identity, output.identity, reading)}/{unit}/"

    def _recall(self, prefix: str, numbers: EnvelopeNumbers) -> Facts:
        if prefix not in self._earlier:
            self._earlier[prefix] = read_stored(self._context, prefix)
        records = self._earlier[prefix]
        contents = [content for _, content in records.values()]
        if self._context.dry:
            pending = (new for key, (_, new) in numbers.records.items() if new and key.startswith(prefix))
            contents = [msgspec.json.decode(data)[1] for data in pending]
        numbers.records |= {key: (data, None) for key, (data, _) in records.items()}
        return {place: (fact, is_rejected) for content in contents for place, fact, is_rejected in content}

    def _stage(self, output: Output, numbers: EnvelopeNumbers, stamps: Stamps, values: list[Any]) -> None:
        end = output.destination
        assert end is not None
        bodies = output.format.encode(numbers.stamp(stamps, output, self._writable(output, values), None)[0])[
            0
        ]
        if not bodies:
            return
        messages = list(map(Message, bodies))
        if not end.endpoint.capabilities.joins_records:
            typed: Properties = {"content_type": output.format.content_type}
            messages = [Message(body, id=digest(body), properties=typed) for body in bodies]
        batch = OutputBatch(end, end.card.name, messages, [_OWN] * len(messages), size_of(messages))
        try:
            self._sessions.writer[end].stage(batch)
        except MessagesRefused as refused:
            raise RunFailure(f"{output.place}: {end} refuses an acknowledgement: {refused}.") from None

    def _writable(self, output: Output, values: list[Any]) -> list[Any]:
        """An envelope may be too wrong to answer. That must neither use a number nor block the input."""
        faults = output.format.encode(values)[1]
        for why in faults.values():
            message = f"An acknowledgement was not sent, since it cannot be written: {why}"
            self._context.warn("not-acknowledged", output.acknowledges, message, may_fail=False)
        return [value for index, value in enumerate(values) if index not in faults]


def _exchange(batch: Batch) -> Exchange:
    exchange = exchange_of(batch.format)
    assert exchange is not None
    return exchange
