"""A file's `verify` rules, run over the whole file in constant memory before any of it is sent."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from operator import eq
from typing import Any

from syncpoint.adapter import size_of
from syncpoint.engine.batch import Batch
from syncpoint.engine.burst import Complaint
from syncpoint.engine.control import Conduct
from syncpoint.engine.failure import RunFailure
from syncpoint.engine.feed import Feed
from syncpoint.engine.inspection import inspect
from syncpoint.engine.tables import FailedInRule
from syncpoint.formats import to_json
from syncpoint.plan.model import Check

_AT_EACH_END = 16


class _Scan:
    """A file's records, read again each time that they are gone through."""

    def __init__(self, feed: Feed, conduct: Conduct) -> None:
        self._feed, self._conduct = feed, conduct
        self.count = 0
        self._first: list[Any] = []
        self._last: list[Any] = []
        for values in self._batches():
            self.count += len(values)
            self._first += values[: _AT_EACH_END - len(self._first)]
            self._last = [*self._last, *values[-_AT_EACH_END:]][-_AT_EACH_END:]

    def _batches(self) -> Iterator[Sequence[Any]]:
        feed, card = self._feed, self._feed.card
        scan = feed.link.ask(card.name, lambda source: source.scan())
        while messages := feed.read_work(lambda _: next(scan, None)):
            self._conduct.check()
            batch = Batch(card, feed.link.sources[card.name], messages, size_of(messages), 0, 0, feed.work)
            for number, why in inspect(batch, self._conduct.plan, always_decode=True).items():
                raise _failure(Complaint(card.place, why), batch.describe(number))
            yield batch.values

    def __iter__(self) -> Iterator[Any]:
        try:
            for values in self._batches():
                yield from values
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

    def meta_at(self, card: str, index: int) -> Mapping[str, Any]:
        raise ValueError("meta() cannot be used in verify")

    def meta_of(self, item: Any) -> None:
        return None

    def concat(self, card: str, separator: str) -> str:
        raise ValueError("concat() cannot be used in verify")


def verify(feed: Feed, conduct: Conduct, run: Mapping[str, Any]) -> None:
    card, work = feed.card, feed.work
    if not card.checks or work is None or work.verified:
        return
    try:
        _apply_checks(feed, work.name, _Scan(feed, conduct), _Context(run))
    except RunFailure as failure:
        # Reference data that is wrong must not send the run's own file to failed/.
        failure.blame = "work" if card.starts_runs and not failure.passing else "nobody"
        raise
    if card.card.resume and not conduct.dry:
        feed.link.ask(card.name, lambda source: source.note_verified())


def _apply_checks(feed: Feed, file: str, scan: _Scan, context: _Context) -> None:
    names = {feed.card.name: _Records(scan, range(scan.count))}
    for check in feed.card.checks:
        built = check.whole.build(names, context)
        for fault in built.faults:
            raise _failure(Complaint(fault.place, fault.what, fault.hint), file)
        if not built.values[0]:
            raise _failure(Complaint(check.rule.place, _describe(check, names, context)), file)


def _describe(check: Check, names: Mapping[str, Any], context: _Context) -> str:
    sides = check.sides.build(names, context).values if check.sides else []
    shown = [
        to_json(side).decode()[:60] for side in (sides[0] if sides else ()) if not isinstance(side, list)
    ]
    values = f": the two sides are {shown[0]} and {shown[1]}" if len(shown) == 2 else ""
    return f"the file fails the rule {' '.join(check.rule.text.split())}{values}"


def _failure(complaint: Complaint, subject: str) -> RunFailure:
    return RunFailure(f"{complaint.about(subject)}\n    Nothing of the file was sent in this run.", "work")
