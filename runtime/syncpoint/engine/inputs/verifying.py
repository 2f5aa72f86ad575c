"""A file's `verify` rules, run over the whole file in constant memory before any of it is sent."""

from collections.abc import Iterator, Mapping
from itertools import islice
from operator import eq
from typing import Any

import msgspec

from syncpoint.adapter import size_of
from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.batch import Batch
from syncpoint.engine.inputs.inspection import inspect
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.inputs.tables import FailedInRule
from syncpoint.engine.outputs.burst import Complaint
from syncpoint.failure import RunFailure
from syncpoint.formats import to_json
from syncpoint.plan.model import Check
from syncpoint.plan.verification import stops_at_record

_AT_EACH_END = 16


class _Pass(msgspec.Struct):
    """Where a pass through the file has got to."""

    batch: Batch | None = None
    number: int = 0


class _Scan:
    """A file's records, read again each time that they are gone through."""

    def __init__(self, reader: InputReader, context: RunContext) -> None:
        self._reader, self._context = reader, context
        self.count = 0
        self.passes: list[_Pass] | None = None
        """While a list, it gets the first pass that starts."""
        self._first: list[Any] = []
        self._last: list[Any] = []
        for values in (batch.values for batch in self._batches()):
            self.count += len(values)
            self._first += values[: _AT_EACH_END - len(self._first)]
            self._last = [*self._last, *values[-_AT_EACH_END:]][-_AT_EACH_END:]

    def _batches(self) -> Iterator[Batch]:
        reader, card = self._reader, self._reader.card
        scan = reader.link.ask(card.name, lambda source: source.scan())
        while messages := reader.read_work(lambda _: next(scan, None)):
            self._context.check()
            batch = Batch(
                card, reader.link.sources[card.name], messages, size_of(messages), 0, 0, reader.work
            )
            for number, why in inspect(batch, self._context.plan, always_decode=True).items():
                raise _failure(Complaint(card.place, why), batch.describe(number))
            yield batch

    def __iter__(self) -> Iterator[Any]:
        watched = _Pass() if self.passes == [] else None
        if watched:
            self.passes = [watched]
        try:
            for batch in self._batches():
                if watched:
                    watched.batch = batch
                    for number, value in enumerate(batch.values):
                        watched.number = number
                        yield value
                else:
                    yield from batch.values
        except RunFailure as failure:
            raise FailedInRule(failure) from None

    def at(self, index: int) -> Any:
        if index < len(self._first):
            return self._first[index]
        if self.count - index <= len(self._last):
            return self._last[index - self.count]
        return next(islice(self, index, None))


class _Records(list[Any]):
    """Stands for the list of a file's records, or for a slice such as all before the trailer.

    It holds nothing, so every operation that rules allow on a list must be overridden here.
    """

    def __init__(self, scan: _Scan, indexes: range) -> None:
        super().__init__()
        self._scan, self._indexes = scan, indexes

    def __iter__(self) -> Iterator[Any]:
        indexes = self._indexes
        if indexes.step < 0:
            return iter([*_Records(self._scan, indexes[::-1])][::-1])
        return islice(self._scan, indexes[0], indexes[-1] + 1, indexes.step) if indexes else iter(())

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, index: Any) -> Any:
        wanted = self._indexes[index]
        return _Records(self._scan, wanted) if isinstance(wanted, range) else self._scan.at(wanted)

    def __contains__(self, value: object) -> bool:
        return any(value == record for record in self)

    def __reversed__(self) -> Iterator[Any]:
        return iter(_Records(self._scan, self._indexes[::-1]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list) and len(self) == len(other) and all(map(eq, self, other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Any) -> Any:
        return [*self, *other] if isinstance(other, list) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return [*other, *self] if isinstance(other, list) else NotImplemented


class _Context:
    def __init__(self, run: Mapping[str, Any]) -> None:
        self.run = run

    def meta_at(self, card: str, index: int, only: str | None = None) -> Mapping[str, Any]:
        raise ValueError("meta() cannot be used in verify")

    def number_at(self, card: str, index: int) -> int:
        return index

    def meta_of(self, item: Any) -> None:
        return None

    def concat(self, card: str, separator: str) -> str:
        raise ValueError("concat() cannot be used in verify")

    def next_number(self, name: str, start: int, row: int | None) -> int:
        raise ValueError("next_number() cannot be used in verify")


def verify(reader: InputReader, context: RunContext, run: Mapping[str, Any]) -> None:
    card, work = reader.card, reader.work
    if not card.checks or work is None or work.verified:
        return
    try:
        _apply_checks(reader, work.name, _Scan(reader, context), _Context(run))
    except RunFailure as failure:
        # Reference data that is wrong must not send the run's own file to failed/.
        failure.blame = "work" if card.starts_runs and not failure.transient else "nobody"
        raise
    if card.source_card.resume and not context.dry:
        reader.link.ask(card.name, lambda source: source.note_verified())


def _apply_checks(reader: InputReader, file: str, scan: _Scan, context: _Context) -> None:
    names = {reader.card.name: _Records(scan, range(scan.count))}
    for check in reader.card.checks:
        scan.passes = [] if stops_at_record(check.rule, reader.card.name) else None
        built = check.whole.build(names, context)
        for fault in built.faults:
            raise _failure(Complaint(fault.place, fault.what, fault.hint), file)
        if not built.values[0]:
            what = _describe(check, names, context)
            for stop in scan.passes or ():
                if stop.batch:
                    what += f": it is false for {_shown(stop.batch.values[stop.number])}"
                    file = stop.batch.describe(stop.number)
            raise _failure(Complaint(check.rule.place, what), file)


def _describe(check: Check, names: Mapping[str, Any], context: _Context) -> str:
    sides = check.sides.build(names, context).values if check.sides else []
    found = sides[0] if sides else []
    shown = [to_json(side).decode()[:60] for side in found if not isinstance(side, list)]
    values = f": the two sides are {shown[0]} and {shown[1]}" if len(shown) == 2 else ""
    if len(found) == 1 and found[0]:
        values = f": it is false for {_shown(found[0][0])}"
    return f"the file fails the rule {' '.join(check.rule.text.split())}{values}"


def _shown(value: Any) -> str:
    text = to_json(value).decode()
    return text if len(text) <= 300 else f"{text[:300]}…"


def _failure(complaint: Complaint, subject: str) -> RunFailure:
    return RunFailure(f"{complaint.about(subject)}\n    Nothing of the file was sent in this run.", "work")
