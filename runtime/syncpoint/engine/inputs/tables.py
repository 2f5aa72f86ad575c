"""Inputs that rules read by key."""

import time
from collections import deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, chain, islice
from operator import itemgetter
from typing import Any

from syncpoint.adapter import Message
from syncpoint.engine.inputs.batch import Batch
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Input
from syncpoint.problems import did_you_mean
from syncpoint.rules import Interrupt
from syncpoint.transaction.participant import Participant

_MAX_CACHED = 100_000
_NO_ROW: Any = object()


def key_columns(card: Input) -> list[str]:
    key = card.settings.index_by or card.settings.lookup_by or []
    return [key] if isinstance(key, str) else key


def _naming(columns: Sequence[str], key: Any) -> str:
    parts = key if len(columns) > 1 else [key]
    return "the " + " with ".join(f'{name} "{part}"' for name, part in zip(columns, parts, strict=True))


def rows_without_key(batch: Batch, numbers: Sequence[int]) -> dict[int, str]:
    faults = {}
    for field in reversed(key_columns(batch.card)):
        for number in numbers:
            row = batch.values[number - batch.first]
            if not isinstance(row, dict):
                faults[number] = f'"index_by" needs records with fields, and this has no "{field}"'
            elif field not in row:
                faults[number] = f'there is no field "{field}" to index by.{did_you_mean(field, row)}'
            elif row[field] is None or not isinstance(row[field], Hashable):
                faults[number] = f'"{field}" is not a value that can be a key'
    return faults


class Index(dict[Any, Any]):
    """A card with `index_by` that has several columns, or `many`. Rules read it as they do a LookupTable."""

    def __init__(self, card: Input) -> None:
        self.width, self.many = len(key_columns(card)), card.settings.many


def index(card: Input, batch: Batch | None) -> dict[Any, Any]:
    columns, many = key_columns(card), card.settings.many
    table: dict[Any, Any] = Index(card) if many or len(columns) > 1 else {}
    if batch is None:
        return table
    key_of, live = itemgetter(*columns), batch.live()
    rows = [batch.values[number - batch.first] for number in live]
    if many:
        for row in rows:
            table.setdefault(key_of(row), []).append(row)
        return table
    table.update(zip(map(key_of, rows), rows, strict=True))
    if len(table) < len(rows):
        seen: dict[Any, int] = {}
        for number, key in zip(live, map(key_of, rows), strict=True):
            if (first := seen.setdefault(key, number)) != number:
                raise RunFailure(
                    f'{card.place}: {_naming(columns, key)} is in "{card.name}" twice: '
                    f"{batch.describe(first)} and {batch.describe(number)}. Remove one of them."
                )
    return table


class FailedInRule(Interrupt):
    """Carries a failure of the run out through a rule, which would blame a message for any Exception."""

    def __init__(self, failure: RunFailure) -> None:
        self.failure = failure


class LookupTable:
    """A card with `lookup_by`. Within a burst, a key always gives the same answer."""

    def __init__(self, card: Input, link: Participant) -> None:
        self._card, self._link, self._columns = card, link, key_columns(card)
        self.width, self.many = len(self._columns), card.settings.many
        self._rows: dict[Any, Any] = {}
        self._ages: deque[tuple[float, list[Any]]] = deque()
        """The keys of each fetch, with its time."""
        self.fetched = 0

    def next_burst(self) -> None:
        oldest, rows, ages = time.monotonic() - self._card.settings.cache, self._rows, self._ages
        if ages and ages[-1][0] <= oldest:
            self.forget()
        while ages and (ages[0][0] <= oldest or len(rows) > _MAX_CACHED):
            fetched, keys = ages.popleft()
            count = len(keys) if fetched <= oldest else len(rows) - _MAX_CACHED
            for key in keys[:count]:
                del rows[key]
            if keys[count:]:
                ages.appendleft((fetched, keys[count:]))

    def forget(self) -> None:
        self._rows.clear()
        self._ages.clear()

    def _ask(self, keys: Sequence[Any]) -> Mapping[Any, Sequence[Message]]:
        return self._link.ask(self._card.name, lambda source: source.lookup(keys))

    def prefetch(self, keys: Iterable[Any]) -> None:
        known = self._rows
        wanted = list({key: None for key in keys if key.__hash__ is not None and key not in known})
        # A guess may have the wrong number of parts.
        wanted = [key for key in wanted if (len(key) if type(key) is tuple else 1) == self.width]
        if not wanted:
            return
        card = self._card
        try:
            found = self._ask(wanted)
        except RunFailure as failure:
            raise FailedInRule(failure) from None
        groups = [found.get(key, ()) for key in wanted]
        values, faults = card.source_card.format.decode(list(chain.from_iterable(groups)))
        if card.schema:
            # The loop ends at the first row that cannot be decoded.
            faults = card.schema.faults(values[: min(faults, default=len(values))]) | faults
        counts = list(map(len, groups))
        if faults or (max(counts) > 1 and not self.many):
            self._fail(wanted, counts, faults)
        rest = iter(values)
        if self.many:
            rows = [list(islice(rest, count)) if count else _NO_ROW for count in counts]
        else:
            rows = [next(rest) if count else _NO_ROW for count in counts]
        known.update(zip(wanted, rows, strict=True))
        self._ages.append((time.monotonic(), wanted))
        self.fetched += len(values)

    def _fail(self, keys: Sequence[Any], counts: Sequence[int], faults: Mapping[int, str]) -> None:
        """For the first key that has a bad row, or too many."""
        card, first_fault = self._card, min(faults, default=sum(counts))
        for key, count, end in zip(keys, counts, accumulate(counts), strict=True):
            if end > first_fault or (count > 1 and not self.many):
                cause = faults[first_fault] if end > first_fault else "more than one row has it"
                message = f"{card.place}: {_naming(self._columns, key)} of {card.endpoint}: {cause}."
                raise FailedInRule(RunFailure(message))

    def get(self, key: Any, default: Any) -> Any:
        try:
            row = self._rows[key]
        except KeyError:
            self.prefetch([key])
            row = self._rows[key]
        return default if row is _NO_ROW else row
