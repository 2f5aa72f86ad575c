"""The reading half of a run: waiting for work, claiming it, and fetching each burst."""

import math
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from syncpoint.engine.batch import Batch, Batches
from syncpoint.engine.blame import Judge
from syncpoint.engine.burst import Blamed, Burst
from syncpoint.engine.control import SLICE, Conduct, log
from syncpoint.engine.deaths import Deaths
from syncpoint.engine.feed import Feed
from syncpoint.engine.inspection import inspect
from syncpoint.engine.redeliveries import recall
from syncpoint.engine.settling import Settler
from syncpoint.engine.tables import LookupTable, index

_DOZE_AFTER = 2.0


@dataclass(frozen=True)
class CachedFile:
    stamp: Hashable
    batch: Batch
    table: dict[Any, Any] | None


@dataclass
class Memory:
    """What one run leaves for the next."""

    lookups: dict[str, LookupTable]
    files: dict[str, CachedFile]


class Intake:
    def __init__(
        self,
        conduct: Conduct,
        feeds: Mapping[str, Feed],
        batches: Batches,
        judge: Judge,
        settler: Settler,
        deaths: Deaths,
        memory: Memory,
    ) -> None:
        self._conduct, self._plan, self._feeds, self._batches = conduct, conduct.plan, feeds, batches
        self._judge, self._settler, self._deaths, self._memory = judge, settler, deaths, memory
        self._driving = [feed for feed in feeds.values() if feed.card.drives]
        self.tables: dict[str, Any] = dict(memory.lookups)
        self.integral_inputs: dict[str, Batch] = {}
        self._stamps: dict[str, Hashable] = {}

    # Waiting

    def await_work(self) -> bool:
        """Returns False if the run should end with no burst."""
        serving = self._conduct.mode.serving
        if triggers := [feed for feed in self._feeds.values() if feed.card.settings.trigger]:
            return self._await_event(triggers)
        awaited = [feed for feed in self._feeds.values() if feed.awaits_first]
        if awaited:
            polled = awaited if serving else self._driving
            most = 1 if self._deaths.going_singly else None

            def arrived(wait: float) -> bool:
                return any(feed.poll(wait, most if feed.card.bursts else None) for feed in polled)

            return self._wait(awaited, len(polled), math.inf, arrived)
        for feed in self._driving:
            if feed.card.claims and feed.card.starts_runs and feed.card.settings.listen:
                self._wait([feed], 1, feed.card.settings.listen, feed.claim)
        return True

    def _await_event(self, triggers: Sequence[Feed]) -> bool:
        budgets = [feed.card.settings.listen for feed in triggers]
        budget = (
            math.inf
            if self._conduct.mode.serving or None in budgets
            else max(filter(None, budgets), default=0)
        )
        events: dict[Feed, Batch | None] = dict.fromkeys(triggers)

        def happened(wait: float) -> bool:
            while True:
                before = [feed.peeked for feed in triggers]
                events.update((feed, feed.peek(wait)) for feed in triggers if not events[feed])
                if all(events.values()) or wait or before == [feed.peeked for feed in triggers]:
                    return all(events.values())

        fired = self._wait(triggers, len(triggers), budget, happened)
        for feed, event in events.items():
            if fired and event and feed.card.settings.count_peeks and not self._conduct.dry:
                self._judge.count_peek(event)
        for feed in triggers:
            feed.give_back()
        return fired

    def _wait(
        self, feeds: Sequence[Feed], sources: int, budget: float, arrived: Callable[[float], bool]
    ) -> bool:
        conduct, until, wait = self._conduct, time.monotonic() + budget, 0.0
        began = time.monotonic()
        for feed in () if conduct.mode.serving else feeds:
            conduct.begin(feed.card.name)
        while not conduct.finishing:
            if arrived(wait):
                return True
            conduct.check()
            conduct.on_idle()
            conduct.observer.waiting()
            if time.monotonic() >= until:
                break
            if not wait and budget == math.inf and not conduct.mode.serving:
                addresses = " or ".join(str(feed.card.endpoint) for feed in feeds)
                log.info("Waiting for a message on %s. Ctrl-C stops; listen: 0 would not wait.", addresses)
            wait = self._slice(sources, time.monotonic() - began, budget)
        return False

    def _slice(self, sources: int, waited: float, budget: float) -> float:
        """How long to wait on one source. Waking costs most of an idle server's CPU time, and with several
        sources a long wait on one delays the others."""
        is_dozing = self._conduct.mode.serving and budget == math.inf and waited > _DOZE_AFTER
        if sources == 1:
            return 2 * SLICE if is_dozing else SLICE
        return SLICE / 2 if is_dozing else SLICE / 8

    # Fetching

    def fetch(self, facts: Mapping[str, Any]) -> Burst | None:
        is_first = not self._conduct.report.bursts
        if not is_first and any(self._has_changed(name) for name in self._stamps):
            self._conduct.winding_down = True
        fetched: dict[str, Batch] = {}
        for name, feed in self._feeds.items():
            if feed.ended or name in self._memory.lookups:
                continue
            self._conduct.begin(name)
            if batch := self._cached(feed) or self._fetch_card(feed, fetched):
                fetched[name] = batch
            if feed.card.drives and feed.card.scope == "card":
                self._commit_input(feed, batch)
        if not any(batch.card.drives for batch in fetched.values()) and (self._driving or not is_first):
            return None
        if is_first:
            self._keep_integral_inputs(fetched)
        for table in self._memory.lookups.values():
            table.next_burst()
        self._conduct.observer.progress(sum(feed.read for feed in self._driving), self._backlog)
        run = {**facts, "burst": self._conduct.report.bursts + 1}
        return Burst(self._plan, run, self.integral_inputs | fetched, self.tables, self._batches)

    def _fetch_card(self, feed: Feed, so_far: Mapping[str, Batch]) -> Batch | None:
        batch = feed.fetch(1 if self._deaths.going_singly and feed.card.bursts else None)
        if batch is None:
            return None
        self._deaths.holding(
            sum(len(each.messages) for each in (*so_far.values(), batch) if each.card.drives)
        )
        self._judge.receive(batch)
        recall(batch, self._settler.writer)
        while faults := inspect(batch, self._plan):
            if not self._judge.hear(Blamed.at(batch.card.place, faults).complaints, ()):
                break
        return batch

    @property
    def was_cut_short(self) -> bool:
        return self._conduct.finishing and any(f.was_cut_short or f.card.starts_runs for f in self._driving)

    def _backlog(self) -> int | None:
        """What is left for this run or, when serving, for all that follow."""
        if self._conduct.mode.serving:
            counts = [feed.waiting() for feed in self._driving if feed.card.starts_runs]
        else:
            counts = [feed.backlog() for feed in self._driving]
        return None if None in counts else sum(filter(None, counts))

    def _keep_integral_inputs(self, fetched: Mapping[str, Batch]) -> None:
        self.integral_inputs = {name: batch for name, batch in fetched.items() if not batch.card.bursts}
        for name, feed in self._feeds.items():
            batch, cached = fetched.get(name), self._memory.files.get(name)
            if feed.card.settings.index_by:
                self.tables[name] = cached.table if cached else index(feed.card, batch)
            if name in self._stamps and batch and not batch.rejected:
                self._memory.files[name] = CachedFile(self._stamps[name], batch, self.tables.get(name))
            if feed.card.scope == "card" and not feed.card.drives:
                self._commit_input(feed, batch)

    def _commit_input(self, feed: Feed, batch: Batch | None) -> None:
        if batch and batch.rejected:
            self._settler.stage_rejections(batch)
        self._settler.commit_card(feed.card.name)

    # Kept files, between served runs

    def _stamp(self, name: str) -> tuple[Hashable, bool] | None:
        card = self._plan.inputs[name]
        connector = card.endpoint.connector
        return connector.adapter.stamp(connector.resource, card.card)

    def _has_changed(self, name: str) -> bool:
        stamp = self._stamp(name)
        return stamp is None or (stamp[0] != self._stamps[name] and stamp[1])

    def _cached(self, feed: Feed) -> Batch | None:
        card, name = feed.card, feed.card.name
        if not self._conduct.mode.serving or card.commits or card.drives or card.claims:
            return None
        if any(output.root == name for output in self._plan.outputs.values()):
            return None
        if cached := self._memory.files.get(name):
            self._stamps[name] = cached.stamp
            if not self._has_changed(name):
                return feed.reuse(cached.batch)
            del self._memory.files[name], self._stamps[name]
        # Taken before the file is read, so that a change during the reading shows later.
        if stamp := self._stamp(name):
            self._stamps[name] = stamp[0]
        return None
