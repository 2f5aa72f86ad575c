"""Inputs that rules read by key."""

import time
from collections.abc import Hashable, Iterable
from typing import Any

from syncpoint.engine.inputs.batch import Batch
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Input
from syncpoint.problems import did_you_mean
from syncpoint.rules import Interrupt
from syncpoint.transaction.participant import Participant

_MAX_CACHED = 100_000
_NO_ROW: Any = object()


def rows_without_key(batch: Batch, numbers: Iterable[int]) -> dict[int, str]:
    field, faults = batch.card.settings.index_by or "", {}
    for number in numbers:
        row = batch.values[number - batch.first]
        if not isinstance(row, dict):
            faults[number] = f'"index_by" needs records with fields, and this has no "{field}"'
        elif field not in row:
            faults[number] = f'there is no field "{field}" to index by.{did_you_mean(field, row)}'
        elif row[field] is None or not isinstance(row[field], Hashable):
            faults[number] = f'"{field}" is not a value that can be a key'
    return faults


def index(card: Input, batch: Batch | None) -> dict[Any, Any]:
    if batch is None:
        return {}
    field, live = card.settings.index_by, batch.live()
    rows = [batch.values[number - batch.first] for number in live]
    table = {row[field]: row for row in rows}
    if len(table) < len(rows):
        seen: dict[Any, int] = {}
        for number, row in zip(live, rows, strict=True):
            if (first := seen.setdefault(row[field], number)) != number:
                raise RunFailure(
                    f'{card.place}: the {field} "{row[field]}" is in "{card.name}" twice: '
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
        self._card, self._link = card, link
        self._rows: dict[Any, tuple[float, Any]] = {}
        """Oldest first, each with the time at which it was fetched."""
        self.fetched = 0

    def next_burst(self) -> None:
        oldest, surplus = time.monotonic() - self._card.settings.cache, len(self._rows) - _MAX_CACHED
        stale: list[Any] = []
        for key, (fetched, _) in self._rows.items():
            if fetched > oldest and len(stale) >= surplus:
                break
            stale.append(key)
        for key in stale:
            del self._rows[key]

    def prefetch(self, keys: Iterable[Any]) -> None:
        wanted = list({key: None for key in keys if isinstance(key, Hashable) and key not in self._rows})
        if not wanted:
            return
        card = self._card
        try:
            found = self._link.ask(card.name, lambda source: source.lookup(wanted))
        except RunFailure as failure:
            raise FailedInRule(failure) from None
        for key in wanted:
            rows, faults = card.source_card.format.decode(found.get(key, ()))
            faults = faults or (card.schema.faults(rows) if card.schema else {})
            if faults or len(rows) > 1:
                cause = next(iter(faults.values())) if faults else "more than one row has it"
                message = f'{card.place}: the {card.settings.lookup_by} "{key}" of {card.endpoint}: {cause}.'
                raise FailedInRule(RunFailure(message))
            self._rows[key] = (time.monotonic(), rows[0] if rows else _NO_ROW)
            self.fetched += len(rows)

    def __getitem__(self, key: Any) -> Any:
        if key not in self:
            raise KeyError(key)
        return self._rows[key][1]

    def __contains__(self, key: Any) -> bool:
        if key not in self._rows:
            self.prefetch([key])
        return self._rows[key][1] is not _NO_ROW
