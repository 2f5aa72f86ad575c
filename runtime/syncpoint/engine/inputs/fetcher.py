"""The reading half of a run: waiting for work, claiming it, and fetching each burst."""

import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import msgspec

from syncpoint.engine.committer import Committer
from syncpoint.engine.control import SLICE, RunContext, log
from syncpoint.engine.error_policy import ErrorPolicy
from syncpoint.engine.gc_tuning import collect_if_due
from syncpoint.engine.inputs.batch import Batch, Fate
from syncpoint.engine.inputs.inspection import inspect
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.inputs.redeliveries import Redeliveries
from syncpoint.engine.inputs.tables import LookupTable, index
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.outputs.burst import Blamed, Burst
from syncpoint.engine.poison import PoisonDetector
from syncpoint.engine.sizing import Sizer
from syncpoint.engine.state.changes import StateChanges

_DOZE_AFTER = 2.0
_WARY_FETCHES = 20
"""After a fault, so many fetches are decoded whole at once. Otherwise messy data is all built twice."""


class CachedFile(msgspec.Struct, frozen=True):
    stamp: Hashable
    batch: Batch
    table: dict[Any, Any] | None


class Memory(msgspec.Struct):
    """What one run leaves for the next."""

    lookups: dict[str, LookupTable]
    files: dict[str, CachedFile]


class Fetcher:
    def __init__(
        self,
        context: RunContext,
        readers: Mapping[str, InputReader],
        outcomes: Outcomes,
        policy: ErrorPolicy,
        committer: Committer,
        poison: PoisonDetector,
        redeliveries: Redeliveries,
        sizer: Sizer,
        memory: Memory,
        state: StateChanges,
    ) -> None:
        self._context, self._plan, self._readers, self._outcomes = context, context.plan, readers, outcomes
        self._policy, self._committer, self._poison = policy, committer, poison
        self._redeliveries, self._sizer, self._memory, self._state = redeliveries, sizer, memory, state
        self._driving = [reader for reader in readers.values() if reader.card.drives]
        inputs, joined = self._plan.inputs, self._plan.joined
        self._following = {name for name in joined if all(inputs[root].drives for root in joined[name])}
        """The inputs that are fetched only when another, which they are joined to, has messages."""
        self._has_totals = any(inputs[name].drives for name in self._plan.totalled)
        self.tables: dict[str, Any] = dict(memory.lookups)
        self.integral_inputs: dict[str, Batch] = {}
        self._stamps: dict[str, Hashable] = {}
        self._made_way: Counter[str] = Counter()
        self._wary: Counter[str] = Counter()
        self._unused: dict[str, Batch] = {}
        """What the first fetch brought, if that made no burst."""

    # Waiting

    def await_work(self) -> bool:
        """Returns False if the run should end with no burst."""
        serving = self._context.mode.serving
        if triggers := [reader for reader in self._readers.values() if reader.card.settings.trigger]:
            return self._await_event(triggers)
        leading = [reader for reader in self._driving if reader.card.name not in self._following]
        if awaited := [reader for reader in leading if reader.awaits_first]:
            polled = awaited if serving else leading

            def arrived(wait: float) -> bool:
                return self._state.is_due() or any(r.poll(wait, self._most(r)) for r in polled)

            return self._wait(awaited, len(polled), math.inf, arrived)
        for reader in self._driving:
            if reader.card.claims and reader.card.starts_runs and reader.card.settings.listen:
                self._wait([reader], 1, reader.card.settings.listen, reader.claim)
        return True

    def _await_event(self, triggers: Sequence[InputReader]) -> bool:
        budgets = [reader.card.settings.listen for reader in triggers]
        budget = (
            math.inf
            if self._context.mode.serving or None in budgets
            else max(filter(None, budgets), default=0)
        )
        events: dict[InputReader, Batch | None] = dict.fromkeys(triggers)

        def happened(wait: float) -> bool:
            while True:
                before = [reader.peeked for reader in triggers]
                events.update((reader, reader.peek(wait)) for reader in triggers if not events[reader])
                if all(events.values()) or wait or before == [reader.peeked for reader in triggers]:
                    return all(events.values())

        fired = self._wait(triggers, len(triggers), budget, happened)
        for reader, event in events.items():
            if fired and event and reader.card.settings.count_peeks and not self._context.dry:
                self._policy.count_peek(event)
        for reader in triggers:
            reader.give_back()
        return fired

    def _wait(
        self, readers: Sequence[InputReader], sources: int, budget: float, arrived: Callable[[float], bool]
    ) -> bool:
        context, until, wait = self._context, time.monotonic() + budget, 0.0
        began = time.monotonic()
        for reader in () if context.mode.serving else readers:
            context.begin(reader.card.name)
        while not context.finishing:
            if arrived(wait):
                return True
            context.check()
            context.on_idle()
            collect_if_due()
            context.observer.waiting()
            if time.monotonic() >= until:
                break
            if not wait and budget == math.inf and not context.mode.serving:
                addresses = " or ".join(str(reader.card.endpoint) for reader in readers)
                log.info("Waiting for a message on %s. Ctrl-C stops; listen: 0 would not wait.", addresses)
            wait = self._slice(sources, time.monotonic() - began, budget)
        return False

    def _slice(self, sources: int, waited: float, budget: float) -> float:
        """How long to wait on one source. Waking costs most of an idle server's CPU time, and with several
        sources a long wait on one delays the others."""
        is_dozing = self._context.mode.serving and budget == math.inf and waited > _DOZE_AFTER
        if sources == 1:
            return 2 * SLICE if is_dozing else SLICE
        return SLICE / 2 if is_dozing else SLICE / 8

    # Fetching

    def fetch(self, facts: Mapping[str, Any]) -> Burst | None:
        plan, is_first = self._plan, not self._context.report.bursts
        if not self._has_totals:
            collect_if_due()
        if not (is_first or self._has_totals) and any(self._has_changed(name) for name in self._stamps):
            self._context.winding_down = True
        fetched: dict[str, Batch] = {}
        for name, reader in sorted(self._readers.items(), key=lambda each: each[0] in self._following):
            if reader.ended or name in self._memory.lookups or not self._is_wanted(name, fetched):
                continue
            self._context.begin(name)
            if batch := self._cached(reader) or self._fetch_card(reader, fetched):
                fetched[name] = batch
            if reader.card.drives and reader.card.scope == "card":
                self._commit_input(reader, batch)
        has_work = any(batch.card.drives or name in plan.sized for name, batch in fetched.items())
        has_work = has_work or (is_first and not self._driving)
        self._make_way([batch for batch in fetched.values() if batch.card.drives])
        if has_work or self._state.is_due():
            run = {**facts, "burst": self._context.report.bursts + 1}
            added = self._state.admit(fetched, run, self._examine)
            fetched, has_work = fetched | added, has_work or bool(added)
        if not has_work:
            self._unused = fetched if is_first else {}
            return None
        if is_first:
            self._keep_integral_inputs(fetched)
        for table in self._memory.lookups.values():
            table.next_burst()
        self._context.observer.progress(sum(reader.read for reader in self._driving), self._backlog)
        return self._burst(facts, self._context.report.bursts + 1, fetched)

    def burst_ended(self, burst: Burst) -> None:
        for batch in burst.batches.values():
            name = batch.card.name
            self._wary[name] = _WARY_FETCHES if batch.was_decoded_again else self._wary[name] - 1

    def _make_way(self, batches: Sequence[Batch]) -> None:
        """Messages that a record covers may have filled a fetch. New ones beside them would be totalled or
        joined without their fellows, so they go back, and the burst only acknowledges."""
        sizes = ((b, b.card.settings.fetch_unit or b.card.settings.quantity) for b in batches if b.decided)
        if self._plan.divisible or not any(size and len(batch) >= size for batch, size in sizes):
            return
        new = {b: [n for n in b.numbers if n not in b.decided] for b in batches if len(b.decided) < len(b)}
        if any(
            not (b.card.is_queue and b.card.consumed)
            or b.card.claims
            or (b.decided and not b.card.endpoint.capabilities.partial_commit)
            for b in new
        ):
            return
        for batch, numbers in new.items():
            self._outcomes.pardon(batch, list(batch.rejected), Fate.RETURNED)
            self._outcomes.decide(batch, numbers, Fate.RETURNED)
            self._made_way[batch.card.name] += len(numbers)
            self._readers[batch.card.name].expect_back(len(numbers))
            # Until its scope ends they are held, and a later burst would overtake them.
            self._context.winding_down |= batch.card.bursts and batch.card.scope == "map"

    def burst_without_rows(self, facts: Mapping[str, Any]) -> Burst | None:
        """With only the reference data. None if a consumed input has messages that wait for others."""
        if any(batch.card.consumed for batch in self._unused.values()):
            return None
        if not self._context.report.bursts:
            for name, reader in self._readers.items():
                is_open = not (reader.ended or name in self._unused or name in self._memory.lookups)
                is_reference = not (reader.card.drives or reader.card.consumed)
                if (
                    is_open
                    and is_reference
                    and (batch := self._cached(reader) or self._fetch_card(reader, {}))
                ):
                    self._unused[name] = batch
            self._keep_integral_inputs(self._unused)
        burst = self._burst(facts, 1, {})
        burst.batches = {name: batch for name, batch in burst.batches.items() if not batch.card.drives}
        return burst

    def free_values(self) -> None:
        """At the run's end. Left to the cycle collector, they would first be searched one by one."""
        for name in self.integral_inputs.keys() - self._memory.files.keys():
            self.integral_inputs[name].values = []
        self.tables.clear()

    def last_burst(self, facts: Mapping[str, Any]) -> Burst:
        """With only the integral inputs."""
        return self._burst(facts, self._context.report.bursts, {})

    def _burst(self, facts: Mapping[str, Any], number: int, fetched: Mapping[str, Batch]) -> Burst:
        # Rules do not see the bursts that the engine chooses.
        run = {**facts, "burst": number if self._plan.bursts else 1}
        batches = {**self.integral_inputs, **fetched}
        return Burst(
            self._plan, run, batches, self.tables, self._outcomes.batches, number, self._state.numbers
        )

    def _is_wanted(self, name: str, fetched: Mapping[str, Batch]) -> bool:
        roots = self._plan.joined.get(name, frozenset())
        if name in self._following and roots.isdisjoint([*fetched, *self.integral_inputs]):
            return False
        # What has gone back would only come again, unless there is something new to join it to.
        card = self._plan.inputs[name]
        if not self._has_totals or card.scope == "map" or not roots.isdisjoint(fetched):
            return True
        return self._outcomes.counts(card).rolled_back <= self._made_way[name]

    def _most(self, reader: InputReader) -> int | None:
        reader.bounds = self._sizer.bounds(reader.card)
        # A smaller burst would change a total. Its messages are still rehearsed one by one.
        return 1 if self._poison.going_singly and reader.card.bursts and not self._has_totals else None

    def _fetch_card(self, reader: InputReader, so_far: Mapping[str, Batch]) -> Batch | None:
        work = [each for each in so_far.values() if each.card.drives]
        if (batch := reader.fetch(self._most(reader), may_stop=not work)) is None:
            return None
        self._poison.holding(sum(map(len, work)) + len(batch) * batch.card.drives)
        self._redeliveries.recall(batch)
        self._examine(batch)
        return batch

    def _examine(self, batch: Batch) -> None:
        self._policy.receive(batch)
        while faults := inspect(batch, self._plan, is_wary=self._wary[batch.card.name] > 0):
            if not self._policy.hear(Blamed.at(batch.card.place, faults).complaints, ()):
                break

    @property
    def is_exhausted(self) -> bool:
        """No burst will follow this one."""
        return not self._plan.bursts and all(self._readers[name].ended for name in self._plan.sized)

    @property
    def was_cut_short(self) -> bool:
        return self._context.finishing and any(f.was_cut_short or f.card.starts_runs for f in self._driving)

    def _backlog(self) -> int | None:
        """What is left for this run or, when serving, for all that follow."""
        if self._context.mode.serving:
            counts = [reader.waiting() for reader in self._driving if reader.card.starts_runs]
        else:
            counts = [reader.backlog() for reader in self._driving]
        return None if None in counts else sum(filter(None, counts))

    def _keep_integral_inputs(self, fetched: Mapping[str, Batch]) -> None:
        self.integral_inputs = {
            name: batch for name, batch in fetched.items() if not self._plan.repeats(batch.card)
        }
        for name, reader in self._readers.items():
            batch, cached = fetched.get(name), self._memory.files.get(name)
            if reader.card.settings.index_by:
                self.tables[name] = cached.table if cached else index(reader.card, batch)
            if name in self._stamps and batch and not batch.rejected:
                self._memory.files[name] = CachedFile(self._stamps[name], batch, self.tables.get(name))
            if reader.card.scope == "card" and not reader.card.drives:
                self._commit_input(reader, batch)

    def _commit_input(self, reader: InputReader, batch: Batch | None) -> None:
        if batch and batch.rejected:
            self._committer.stage_rejections(batch)
        self._committer.commit_card(reader.card.name)

    # Kept files, between served runs

    def _stamp(self, name: str) -> tuple[Hashable, bool] | None:
        card = self._plan.inputs[name]
        connector = card.endpoint.connector
        return connector.adapter.stamp(connector.resource, card.source_card)

    def _has_changed(self, name: str) -> bool:
        stamp = self._stamp(name)
        return stamp is None or (stamp[0] != self._stamps[name] and stamp[1])

    def _cached(self, reader: InputReader) -> Batch | None:
        card, name = reader.card, reader.card.name
        if not self._context.mode.serving or card.commits or card.drives or card.claims:
            return None
        if any(output.root == name for output in self._plan.outputs.values()):
            return None
        if cached := self._memory.files.get(name):
            self._stamps[name] = cached.stamp
            if not self._has_changed(name):
                return reader.reuse(cached.batch)
            del self._memory.files[name], self._stamps[name]
        # Taken before the file is read, so that a change during the reading shows later.
        if stamp := self._stamp(name):
            self._stamps[name] = stamp[0]
        return None
