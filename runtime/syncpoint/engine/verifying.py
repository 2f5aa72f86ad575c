"""A file's `verify` rules, run over the whole file in constant memory before any of it is sent."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from syncpoint.engine.batch import Batch
from syncpoint.engine.burst import Complaint
from syncpoint.engine.control import Conduct
from syncpoint.engine.failure import RunFailure
from syncpoint.engine.feed import Feed, size_of
from syncpoint.engine.inspection import inspect
from syncpoint.engine.tables import FailedInRule
from syncpoint.formats import to_json
from syncpoint.plan.model import Check

_AT_EACH_END = 16


class _Records(list[Any]):
    """Stands for the list of a file's records. Going through it reads the file again."""

    def __init__(self, feed: Feed, conduct: Conduct) -> None:
        super().__init__()
        self._feed, self._conduct = feed, conduct
        self._count = 0
        self._first: list[Any] = []
        self._last: list[Any] = []
        for values in self._batches():
            self._count += len(values)
            self._first += values[: _AT_EACH_END - len(self._first)]
            self._last = (self._last + values[-_AT_EACH_END:])[-_AT_EACH_END:]

    def _batches(self) -> Iterator[list[Any]]:
        card, link = self._feed.card, self._feed.link
        scan = link.ask(card.name, lambda source: source.scan())
        while messages := link.ask(card.name, lambda _: next(scan, None)):
            self._conduct.check()
            batch = Batch(card, link.sources[card.name], messages, size_of(messages), 0, 0, self._feed.work)
            for number, why in inspect(batch, self._conduct.plan, always_decode=True).items():
                raise _failure(Complaint(card.place, why), batch.describe(number))
            yield batch.values

    def __iter__(self) -> Iterator[Any]:
        try:
            for values in self._batches():
                yield from values
        except RunFailure as failure:
            raise FailedInRule(failure) from None

    def __len__(self) -> int:
        return self._count

    def __contains__(self, value: object) -> bool:
        return any(value == record for record in self)

    def __reversed__(self) -> Iterator[Any]:
        return reversed(list(iter(self)))

    def __getitem__(self, index: Any) -> Any:
        wanted = range(self._count)[index]
        if isinstance(wanted, range):
            return _Part(self, wanted) if wanted.step > 0 else list(iter(self))[index]
        if wanted < len(self._first):
            return self._first[wanted]
        if self._count - wanted <= len(self._last):
            return self._last[wanted - self._count]
        return next(islice(self, wanted, None))


class _Part(list[Any]):
    """A slice, such as all between the header and the trailer."""

    def __init__(self, whole: _Records, indexes: range) -> None:
        super().__init__()
        self._whole, self._indexes = whole, indexes

    def __iter__(self) -> Iterator[Any]:
        return islice(self._whole, self._indexes.start, self._indexes.stop, self._indexes.step)

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, index: Any) -> Any:
        wanted = self._indexes[index]
        return _Part(self._whole, wanted) if isinstance(wanted, range) else self._whole[wanted]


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
        names, context = {card.name: _Records(feed, conduct)}, _Context(run)
    except RunFailure as failure:
        failure.blame = "nobody" if failure.passing else "work"
        raise
    for check in card.checks:
        built = check.whole.build(names, context)
        for fault in built.faults:
            raise _failure(Complaint(fault.place, fault.what, fault.hint), work.name)
        if not built.values[0]:
            raise _failure(Complaint(check.rule.place, _describe(check, names, context)), work.name)
    if card.card.resume and not conduct.dry:
        feed.link.ask(card.name, lambda source: source.note_verified())


def _describe(check: Check, names: Mapping[str, Any], context: _Context) -> str:
    sides = check.sides.build(names, context).values if check.sides else []
    shown = [
        to_json(side).decode()[:60] for side in (sides[0] if sides else ()) if not isinstance(side, list)
    ]
    values = f": the two sides are {shown[0]} and {shown[1]}" if len(shown) == 2 else ""
    return f"the file fails the rule {' '.join(check.rule.text.split())}{values}"


def _failure(complaint: Complaint, subject: str) -> RunFailure:
    return RunFailure(f"{complaint.about(subject)}\n    Nothing of the file was sent in this run.", "work")
