"""`collect`: joining messages that arrive apart."""

import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from itertools import count, islice
from typing import Any

import msgspec

from syncpoint.adapter import Format, Message
from syncpoint.adapter.columns import joined, picked, set_each
from syncpoint.engine.inputs.batch import Batch, Fate, Rejection
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.outputs.burst import Complaint
from syncpoint.engine.outputs.metadata import describe, inherited
from syncpoint.engine.state.held import THE_STATE, GroupBatch, Held, HeldChanges, group_label
from syncpoint.engine.state.keys import NoKey, key_of
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Input, Plan
from syncpoint.plan.state import GROUPS
from syncpoint.state.held import Row, RowId
from syncpoint.transaction.model import NOBODY


class _Group(msgspec.Struct, eq=False):
    """Its lists are parallel, but `rows` ends with the last stored part, and `parts` may lack the newest."""

    key: str
    began: float
    parts: list[Held] = []
    values: list[Any] = []
    numbers: list[int] = []
    """NOBODY for a part that was not fetched since the last commit."""
    rows: list[Row] = []
    complaint: Complaint | None = None
    is_overdue: bool = False


class _Arrivals:
    """One batch's parts. Most groups end in the batch where they began, and nobody asks for their `Held`."""

    def __init__(self, batch: Batch | None) -> None:
        if batch and batch.salts:
            # To work them out is to take them, which must be done in the batches' order.
            _ = batch.own_salts
        # The batch itself may be spilled.
        self._batch = copy(batch)

    def parts_of(self, groups: Sequence[_Group]) -> list[list[Held]]:
        missing = [number for group in groups for number in group.numbers[len(group.parts) :]]
        helds = iter(Held.each_of(self._batch, missing) if self._batch and missing else ())
        for group in groups if missing else ():
            group.parts += islice(helds, len(group.numbers) - len(group.parts))
        return [group.parts for group in groups]

    def first_messages(self, groups: Sequence[_Group]) -> Sequence[Message]:
        batch, numbers = self._batch, [group.numbers[0] for group in groups if not group.parts]
        new = batch.pick(batch.messages, numbers) if batch else ()
        old = [group.parts[0].message for group in groups if group.parts]
        if not old:
            return new
        # Few are old, and all need only what follows them into an output.
        both, places = joined([new, inherited(old)]), (count(), count(len(new)))
        return picked(both, [next(places[bool(group.parts)]) for group in groups])


class Collector:
    """One input, until its next commit. A part is stored only if its group is still open then.

    A stored part's due time is when its group began, so that a changed timeout applies to it too.
    """

    def __init__(self, plan: Plan, reader: InputReader, changes: HeldChanges, outcomes: Outcomes) -> None:
        assert reader.card.settings.collect is not None
        self._plan, self._reader, self._card, self._settings = (
            plan,
            reader,
            reader.card,
            reader.card.settings.collect,
        )
        self.changes, self._outcomes = changes, outcomes
        self._open: dict[str, _Group] = {}
        self._loaded: set[str] = set()
        self._ended: list[tuple[bytearray, int, list[RowId], list[str]]] = []
        """For each group: where its fate is, its stored parts, and its parts' keys for `unique_by`."""
        self._rows: dict[int, Row] = {}
        self._arrivals = _Arrivals(None)
        self.has_released = False

    def overdue(self, by: float, most: int) -> list[str]:
        """The keys of groups whose timeout had passed by then."""
        if self._settings.timeout is None:
            return []
        rows = self.changes.rows.due(by - self._settings.timeout, most + len(self.changes.loaded))
        return list(dict.fromkeys(key for key, _ in rows if key in self._open or key not in self._loaded))

    def collect(
        self,
        batch: Batch | None,
        keys: Sequence[str | None],
        overdue: Collection[str],
        run: Mapping[str, Any],
    ) -> GroupBatch | None:
        """Add the batch's messages to their groups. Returns the groups that have ended."""
        live = batch.live() if batch else ()
        arrivals: dict[str, list[int]] = {}
        for at, key in enumerate(batch.pick(keys, live) if batch else ()):
            arrivals.setdefault(key or "", []).append(at)
        ended = self._load({*arrivals, *overdue} - self._loaded - self._open.keys())
        self._arrivals = _Arrivals(batch)
        if batch:
            self._outcomes.screen(batch, live, Fate.HELD)
            try:
                ended += sorted(self._add(batch, live, arrivals, run), key=lambda group: group.numbers[-1])
            finally:
                self._arrivals.parts_of(list(filter(None, map(self._open.get, arrivals))))
        # After the new parts, which may have waited on their queue since long before the timeout.
        for group in filter(None, map(self._open.get, overdue)):
            if group.began + (self._settings.timeout or 0) <= time.time():
                group.is_overdue = True
                ended.append(self._open.pop(group.key))
        return self._release(ended, batch) if ended else None

    def _load(self, keys: Collection[str]) -> list[_Group]:
        """Returns those that can no longer be read."""
        rows = self.changes.rows.rows(keys) if keys else []
        self.changes.note_loaded(rows)
        by_format: dict[str | None, list[tuple[_Group, Held]]] = {}
        for row in rows:
            group = self._open.setdefault(row.key, _Group(row.key, row.due))
            group.parts.append(part := Held.from_row(row))
            group.numbers.append(NOBODY)
            group.rows.append(row)
            by_format.setdefault(part.file, []).append((group, part))
            self._loaded.add(row.key)
        values: dict[int, Any] = {}
        for file, pairs in by_format.items():
            decoded, faults = self._format(file).decode([part.message for _, part in pairs])
            values.update(zip((id(part) for _, part in pairs), decoded, strict=True))
            for index, why in faults.items():
                pairs[index][0].complaint = Complaint(
                    self._card.place, f"a part can no longer be read: {why}"
                )
        groups = [self._open[key] for key in dict.fromkeys(row.key for row in rows)]
        for group in groups:
            group.values = [values[id(part)] for part in group.parts]
        return [self._open.pop(group.key) for group in groups if group.complaint]

    def _format(self, file: str | None) -> Format:
        card = self._card.source_card
        return card.format_for(file) if card.format_for and file else card.format

    def _add(
        self, batch: Batch, live: Sequence[int], arrivals: dict[str, list[int]], run: Mapping[str, Any]
    ) -> Iterator[_Group]:
        """`until` sees a group after each of its parts, so the size of bursts changes no group. Each round
        adds one part to every group that has one more. `arrivals` has each key's places in `live`."""
        now, step, most = time.time(), 0, self._plan.limits.group_messages
        values, still_open = batch.pick(batch.values, live), self._open
        waiting = list(arrivals.items())
        while waiting:
            groups = []
            for key, places in waiting:
                if (group := still_open.get(key)) is None:
                    group = still_open[key] = _Group(key, now)
                at = places[step]
                group.values.append(values[at])
                group.numbers.append(live[at])
                groups.append(group)
            complete, step = self._complete(groups, run), step + 1
            for index, group in enumerate(groups):
                if index in complete or group.complaint:
                    yield still_open.pop(group.key)
                elif len(group.values) >= most:
                    why = f"it is not complete with {most:,} parts, which is limits.group_messages"
                    group.complaint = Complaint(self._card.place, why)
                    yield still_open.pop(group.key)
            waiting = [each for each in waiting if step < len(each[1])]

    def _complete(self, groups: Sequence[_Group], run: Mapping[str, Any]) -> set[int]:
        if (until := self._card.until) is None:
            return set()
        context = _Context(groups, self._arrivals, run, self._card)
        built = until.build({GROUPS: [group.values for group in groups]}, context)
        for fault in built.faults:
            group = groups[fault.row or 0]
            group.complaint = Complaint(fault.place, fault.what, fault.hint)
            if fault.fails_run:
                raise RunFailure(group.complaint.about(group_label(self._card, group.key)))
        if not built.faults:
            return set(built.rows)
        sound = [index for index, group in enumerate(groups) if not group.complaint]
        return {sound[index] for index in self._complete([groups[index] for index in sound], run)}

    def _release(self, groups: Sequence[_Group], newest: Batch | None) -> GroupBatch:
        outcomes, card, self.has_released = self._outcomes, self._card, True
        envelopes = inherited(self._arrivals.first_messages(groups))
        set_each(envelopes, "redelivered", [True] * len(groups))
        batch = GroupBatch(
            card, THE_STATE, envelopes, 0, outcomes.batches.next_number, 0, salts=self._reader.salts
        )
        batch.values = [group.values for group in groups]
        batch.keys, batch.sizes = [group.key for group in groups], list(map(len, batch.values))
        batch.make_helds = partial(self._arrivals.parts_of, groups)
        batch.uncounted = self._take_parts(groups, newest)
        self._reader.hold_from_state(batch, sum(batch.uncounted))
        has_keys = bool(card.settings.unique_by)
        for index, group in enumerate(groups):
            if group.rows or has_keys:
                stored, keys = [row.id for row in group.rows], list(self._unique_keys(group))
                self._ended.append((batch.fates, index, stored, keys))
            if group.is_overdue and self._settings.on_timeout == "reject":
                why = f"it was not complete after {self._settings.timeout:g}s"
                group.complaint = Complaint(card.place, f"{why}, with {len(group.values):,} of its parts")
            if group.complaint:
                self._reject(batch, batch.first + index, group)
        return batch

    def _take_parts(self, groups: Sequence[_Group], newest: Batch | None) -> list[int]:
        """Those in hand now share their group's fate. Returns how many of each group's are not."""
        outcomes, uncounted = self._outcomes, []
        new: list[int] = []
        earlier: list[int] = []
        first = newest.first if newest else math.inf
        for group in groups:
            if group.numbers[0] >= first:
                new += group.numbers
                uncounted.append(0)
            else:
                earlier += (own := [number for number in group.numbers if number in outcomes.batches])
                uncounted.append(len(group.numbers) - len(own))
        if newest:
            outcomes.screen(newest, new, Fate.GROUPED)
        for fetched, numbers in outcomes.batches.split(earlier):
            outcomes.screen(fetched, numbers, Fate.GROUPED)
        return uncounted

    def _unique_keys(self, group: _Group) -> Iterator[str]:
        for value in group.values if (fields := self._card.settings.unique_by) else ():
            with suppress(NoKey):
                yield key_of(value, fields or (), "unique_by")

    def _reject(self, batch: GroupBatch, number: int, group: _Group) -> None:
        assert group.complaint is not None
        reason, name = group.complaint.about(batch.describe(number)), self._card.name
        if self._card.error_queue is None:
            way_out = f'With an error_queue on "{name}", the other groups would go on.'
            raise RunFailure(f"{reason}\n    {way_out}", "work")
        # A sender that stops halfway says nothing against the map, so timeouts count towards no error_limit.
        rejection = Rejection(reason, 1, commanded=group.is_overdue, card=name, cause=group.complaint.what)
        self._outcomes.reject(batch, number, rejection)

    # The commit

    @property
    def has_changes(self) -> bool:
        return self.has_released or any(len(group.rows) < len(group.parts) for group in self._open.values())

    def rejected_keys(self) -> set[str]:
        return {key for fates, at, _, keys in self._ended if fates[at] == Fate.REJECTED for key in keys}

    def write(self) -> None:
        wanted: dict[RowId, Row | None] = {each: None for _, _, stored, _ in self._ended for each in stored}
        for group in self._open.values():
            for part, number in zip(group.parts, group.numbers, strict=True):
                if number == NOBODY:
                    continue
                if number not in self._rows:
                    turn = self.changes.turn(number, 0)
                    self._rows[number] = part.row(group.key, turn, group.began, group.began)
                wanted[self._rows[number].id] = self._rows[number]
        self.changes.write(wanted)


class _Context:
    """What an `until` rule can ask."""

    def __init__(
        self, groups: Sequence[_Group], arrivals: _Arrivals, run: Mapping[str, Any], card: Input
    ) -> None:
        self._groups, self._arrivals, self.run = groups, arrivals, run
        self._reads_files = card.endpoint.capabilities.joins_records
        self._parts: dict[int, Held] = {}

    def meta_at(self, card: str, index: int, only: str | None = None) -> Mapping[str, Any]:
        return self._describe(self._helds[index][0])

    @cached_property
    def _helds(self) -> list[list[Held]]:
        return self._arrivals.parts_of(self._groups)

    def _describe(self, held: Held) -> Mapping[str, Any]:
        return describe(held.message, 1, held.file_headers() if self._reads_files else None)

    def number_at(self, card: str, index: int) -> int:
        return index

    def meta_of(self, item: Any) -> Mapping[str, Any] | None:
        for group, helds in () if self._parts else zip(self._groups, self._helds, strict=True):
            self._parts.update(zip(map(id, group.values), helds, strict=True))
        part = self._parts.get(id(item))
        return None if part is None else self._describe(part)

    def concat(self, card: str, separator: str) -> str:
        raise ValueError("concat() cannot be used in until")

    def next_number(self, name: str, start: int, row: int | None) -> int:
        raise ValueError("next_number() cannot be used in until")
