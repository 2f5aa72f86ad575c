"""One run of a map: recover, then fetch, build, stage and commit, a burst at a time.

Until `Committer.commit`, a crash leaves nothing but input messages that return to their source. The
exceptions are what the map asks for (`card` scope, calls outside a transaction) and web requests, which
cannot wait. `transaction/coordinator.py` says what a crash does from there on.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import methodcaller
from typing import Any, Literal

import msgspec

from syncpoint.adapter import AdapterError, Failure
from syncpoint.dates.clock import fixed_or
from syncpoint.engine.committer import Committer
from syncpoint.engine.control import RunContext
from syncpoint.engine.error_policy import ErrorPolicy
from syncpoint.engine.failing import Failing
from syncpoint.engine.inputs.batch import Batch, Fate, Rejection
from syncpoint.engine.inputs.fetcher import Fetcher, Memory
from syncpoint.engine.inputs.file_names import bare_name, path_of
from syncpoint.engine.inputs.parameters import bind_parameters
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.inputs.redeliveries import Redeliveries
from syncpoint.engine.inputs.verifying import verify
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.outputs.builder import Builder
from syncpoint.engine.outputs.burst import Burst
from syncpoint.engine.outputs.calls import Calls
from syncpoint.engine.outputs.envelopes import ExchangingState
from syncpoint.engine.outputs.quiet_files import wanted_without_rows
from syncpoint.engine.outputs.rpc_client import RpcClient
from syncpoint.engine.poison import PoisonDetector
from syncpoint.engine.recovery import MapRecoverer
from syncpoint.engine.report import BurstRecord, InputCounts, Setback
from syncpoint.engine.sessions import Sessions
from syncpoint.engine.sizing import Sizer
from syncpoint.engine.state.changes import StateChanges
from syncpoint.engine.state.stores import Stores
from syncpoint.engine.tracking.tracker import Tracker
from syncpoint.failure import RunFailure, TooMuch
from syncpoint.state.statuses import take_retry
from syncpoint.state.tries import Tries

EVERY_SCOPE = ("burst", "map")


class Equipment(msgspec.Struct, frozen=True):
    """What a run is given by its runner. All of it outlives the run."""

    context: RunContext
    sessions: Sessions
    recoverer: MapRecoverer
    rpc: RpcClient
    tries: Tries
    sizer: Sizer
    memory: Memory
    stores: Stores


class Run:
    """Its steps raise RunFailure, which must be passed to `fail`."""

    def __init__(self, equipment: Equipment, poison: PoisonDetector) -> None:
        context, sessions, log = equipment.context, equipment.sessions, equipment.recoverer.log
        self._context, self._plan, self._report = context, context.plan, context.report
        self._sessions, self._recoverer, self._sizer = sessions, equipment.recoverer, equipment.sizer
        self._memory, self._poison, self._next_commit = equipment.memory, poison, 0
        self._facts: dict[str, Any] | None = None
        self._outcomes = outcomes = Outcomes(self._plan)
        self._readers = readers = {
            name: InputReader(card, sessions.reader[name], context, outcomes)
            for name, card in self._plan.inputs.items()
        }
        for transaction in self._plan.transactions:
            siblings = [readers[name] for name in transaction.cards if name in readers]
            for reader in siblings:
                reader.siblings = siblings
        self._policy = policy = ErrorPolicy(context, equipment.tries, outcomes)
        self._tracker = Tracker(context, sessions, outcomes, equipment.stores.tracked)
        self._calls = Calls(context, equipment.rpc, readers, outcomes, self._tracker)
        self._redeliveries = Redeliveries(context, sessions, outcomes, self._recoverer)
        exchanges = any(output.exchange for output in self._plan.outputs.values())
        changes = ExchangingState if exchanges else StateChanges
        self._state = state = changes(context, equipment.stores, readers, outcomes, policy)
        self.committer = Committer(
            context, sessions, readers, outcomes, policy, poison, self._calls, self._redeliveries, log, state
        )
        equipment.stores.tell_news()
        self._fetcher = self._fetcher_of(readers)
        self._builder = Builder(
            context, sessions, outcomes, policy, self.committer, poison, self._calls, state
        )
        for table in self._memory.lookups.values():
            table.fetched = 0

    @property
    def outcomes(self) -> Outcomes:
        return self._outcomes

    @property
    def state(self) -> StateChanges:
        return self._state

    def _fetcher_of(self, readers: Mapping[str, InputReader]) -> Fetcher:
        parts = (self._policy, self.committer, self._poison, self._redeliveries, self._sizer, self._memory)
        return Fetcher(self._context, readers, self._outcomes, *parts, self._state)

    @property
    def has_work(self) -> bool:
        return self._report.bursts > 0

    def execute(self) -> None:
        try:
            self.build()
            if self.has_work:
                self.committer.commit(EVERY_SCOPE)
            self._write_files_without_rows()
        except RunFailure as failure:
            if failure.blame == "work":
                # It may be a service's outage after all.
                self._sessions.confirm_refusals()
                self._calls.confirm_refusals()
            raise
        self.conclude()

    def build(self) -> None:
        """All but the end of the map's scope."""
        self._recover()
        self._context.on_idle = lambda: self._recover(at_once=False)
        # Waiting for work may read a query already.
        self._set_facts()
        self._sessions.open_first()
        self._put_back_failed_work()
        if not (self._context.mode.serving or any(card.claims for card in self._plan.inputs.values())):
            self._open_outputs()
        if not self._fetcher.await_work():
            return
        facts = self._facts = self._begin()
        while burst := self._fetcher.fetch(facts):
            self._report.bursts += 1
            with self._context.spans.burst(self._report, burst.batches.values()):
                self._run_burst(burst)
            # Freed before the next is read, which then reuses its memory while that is in the cache.
            del burst
        self._report.cut_short = self._fetcher.was_cut_short
        if self._report.bursts:
            self._builder.finish(self._fetcher.last_burst(facts))
            self._warn_of_leftovers()

    def _write_files_without_rows(self) -> None:
        wanted = wanted_without_rows(self._plan, self._context.mode)
        if not wanted or self._facts is None or self._context.finishing:
            return
        # Its messages are gone, so it has written their file, which a partner may have taken since.
        if self._poison.follows_killed_work and not self.has_work:
            return
        counts = [self._outcomes.counts(card) for card in self._plan.inputs.values() if card.drives]
        # A burst whose messages were all rejected builds nothing either.
        if any(each.read > each.rejected for each in counts):
            return
        wanted = [o for o in wanted if not (self.has_work and (o.reports or not o.naming))]
        if wanted and (burst := self._fetcher.burst_without_rows(self._facts)):
            written = self._builder.build_without_rows(burst, wanted)
            writers = [self._sessions.writer[o.destination] for o in written if o.destination]
            if writers:
                self.committer.commit(EVERY_SCOPE if self._plan.state else (), writers)

    def _run_burst(self, burst: Burst) -> None:
        started, is_in_parts = time.monotonic(), self._plan.commits_in_parts
        self.committer.acknowledger.note(burst.batches.values())
        try:
            self._builder.build(burst, ends_scope=is_in_parts or self._fetcher.is_exhausted)
            if self._report.bursts >= self._next_commit:
                self.committer.commit(["burst"])
                self._next_commit = self._sizer.next_commit(self._report.bursts)
            if is_in_parts:
                self.committer.commit(["map"])
            self._calls.collect(is_last=False)
        finally:
            self._record(burst)
        self._tracker.burst_ended(burst.batches.values())
        self._fetcher.burst_ended(burst)
        self._context.is_ahead = self._context.is_ahead and self._fetcher.is_exhausted
        for name, batch in burst.batches.items():
            if batch.card.is_queue and name in self._plan.sized and not self._context.dry:
                self._sizer.committed(len(batch), time.monotonic() - started)
            if self._plan.repeats(batch.card) and not self._builder.retained:
                self._readers[batch.card.name].let_go(batch)
        self._report.inputs = {name: reader.settled_counts() for name, reader in self._readers.items()}
        self._context.observer.burst_ended(self._report)

    def conclude(self) -> None:
        """After the last commit."""
        self.committer.release()
        self._conclude_work(None)
        self.committer.tidy()
        # Last, because a restart after this finds the run's files finished, and may not create them again.
        if not (self._report.cut_short or self._context.dry):
            self._finish_own_work()
        self._calls.collect(is_last=True)
        if not self._report.bursts:
            self._find_nothing()
        self._fetcher.free_values()

    def catch_up(self) -> None:
        """Finish what has been decided, and take no new work."""
        self._recover()
        self._calls.collect(is_last=True)

    # Beginning

    def _recover(self, at_once: bool = True) -> None:
        self._calls.recover()
        self._recoverer.recover(self._sessions, at_once)

    def _open_outputs(self) -> None:
        self._sessions.open_outputs(bool(self._plan.keeps_records and self._recoverer.log.refresh().markers))

    def _begin(self) -> dict[str, Any]:
        """Claim files, open what had to wait for that, and return the value of `run` in rules."""
        context, report = self._context, self._report
        if context.mode.serving:
            report.start_now()
        claiming = [reader for reader in self._readers.values() if reader.card.claims]
        claimed = [reader for reader in claiming if reader.claim(0)]
        for reader in claimed:
            assert reader.work is not None
            if reader.card.starts_runs:
                report.work = reader.work.name
            if reader.card.source_card.resume and not context.dry:
                context.work = reader.work.id
        for ledger in filter(None, [self._recoverer.log.ledger, *(each.ledger for each in self._sessions)]):
            ledger.begin_work()
        if claimed or not claiming:
            self._open_outputs()
        if context.mode.serving and (self._plan.ordering == "chain" or self._plan.schedule):
            report.backlog = {name: r.waiting() for name, r in self._readers.items() if r.card.starts_runs}
        facts = self._set_facts()
        for reader in claimed:
            verify(reader, context, facts | {"burst": 0})
        return facts

    def _set_facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "id": self._report.run,
            "map": self._plan.name,
            "started": fixed_or(self._report.started),
        }
        files = [r for r in self._readers.values() if r.card.endpoint.capabilities.joins_records]
        facts["files"] = {r.card.name: (path := path_of(r.card, r.work)) and bare_name(path) for r in files}
        bind_parameters(self._plan, self._sessions, self._memory.lookups, facts)
        return facts

    def _put_back_failed_work(self) -> None:
        for reader in self._readers.values():
            if reader.card.starts_runs and reader.card.claims and not self._context.dry:
                with take_retry(self._plan.source.project.database, self._plan.name) as work:
                    if work:
                        reader.link.ask(reader.card.name, methodcaller("retry", work))

    # Ending

    def _conclude_work(self, failure: Failure | None) -> Literal["finished", "open", "failed"] | None:
        result = None
        for reader in () if self._context.dry else self._readers.values():
            # If the run stopped early, the checkpoint stays. Otherwise the file would count as finished.
            is_over = failure or not reader.was_cut_short
            if reader.work and reader.card.source_card.resume and reader.link.is_open and is_over:
                self._context.observer.step(f"before concluding {reader.card.endpoint}")
                result = reader.link.ask(reader.card.name, lambda source: source.conclude(failure))
                for participant in self._sessions if result == "finished" else ():
                    participant.work_finished(reader.work.id)
        return result

    def _finish_own_work(self) -> None:
        """The run is whole, so the next neither goes on with its files nor skips what it read and kept."""
        self._sessions.confirm_acknowledgements()
        for participant in self._sessions if self._context.work is None else ():
            participant.work_finished(None)
        log, kept = self._recoverer.log, [c.endpoint for c in self._plan.inputs.values() if not c.commits]
        log.ledger.retire(
            [name for name, marker in log.ledger.markers.items() if any(map(marker.is_from, kept))]
        )
        self._state.finish(log.mark)

    def _warn_of_leftovers(self) -> None:
        cards = list(self._plan.inputs.values())
        work = [card for card in cards if card.drives] or [card for card in cards if not card.is_table]
        counts = {card.name: self._outcomes.counts(card) for card in work}
        if any(c.filtered > c.duplicates for c in counts.values()) and not any(
            c.committed for c in counts.values()
        ):
            self._context.warn(
                "all-filtered", _strictest([self._readers[n] for n in counts]), "No output took any message."
            )
        for card in (card for card in work if counts[card.name].rolled_back):
            message = f"No card that reads {card.endpoint} built anything, so its messages stay there."
            self._context.warn("left-on-queue", card.name, message)
        self._report.is_stalled = any(c.read for c in counts.values()) and all(
            c.read == c.rolled_back for c in counts.values()
        )

    def _find_nothing(self) -> None:
        self._outcomes.forget()
        driving = [reader for reader in self._readers.values() if reader.card.drives]
        for reader in driving:
            if reader.card.starts_runs and reader.card.claims and reader.work is None:
                _, obstacle = reader.link.ask(reader.card.name, lambda source: source.waiting())
                if obstacle:
                    self._context.warn("held-back", reader.card.name, obstacle, may_fail=False)
        if not self._context.finishing:
            self._context.warn("no-messages", _strictest(driving), "No messages were found")

    # Failing

    def condemn(self, reason: str, most: Mapping[str, int]) -> None:
        """Set one run's worth of waiting work aside untried, taking at most so much of each input."""
        self._recover()
        for name, count in most.items():
            reader = self._readers[name]
            if reader.card.claims:
                if reader.claim(0) and reader.work:
                    self._report.work = reader.work.name
                    self._conclude_work(Failure(reason))
            elif batch := reader.fetch(count, waits=False):
                for number in batch.numbers:
                    self._outcomes.reject(batch, number, Rejection(reason, 0, commanded=True))
                self.committer.acknowledger.note([batch])
                self.committer.report(batch, batch.numbers)
                self.committer.stage_rejections(batch)
                self._report.bursts = 1
        self._sessions.accept()
        self.committer.commit(EVERY_SCOPE if self._plan.state else (), list(self._sessions))
        self.committer.tidy()

    def fail(self, failure: RunFailure) -> None:
        """Settle what is open, and put the failure in the report."""
        batches, context = self._outcomes.batches, self._context
        context.begin_failing()
        self._tracker.interrupted(self.committer.is_recorded)
        if self.committer.is_recorded:
            # Its messages are past blame: what is refused now is parked.
            failure.blame, failure.tried, failure.culprits, failure.transient = "nobody", (), (), True
        culprits = list(batches.split(number for number in failure.culprits if number in batches))
        subject = culprits[0][0].describe(culprits[0][1][0]) if culprits else self._report.work
        marked: dict[str, list[str]] = {}
        for batch, numbers in culprits:
            if context.mode.serving and batch.card.is_queue and batch.card.consumed:
                marked.setdefault(batch.card.name, []).extend(map(batch.fingerprint, numbers))
        held = max((reader.held for reader in self._readers.values()), default=0)
        self._calls.fail()
        parts = (self._outcomes, self._policy, self.committer, self._redeliveries, self._state)
        failing = Failing(context, self._sessions, self._readers, *parts)
        notes, result = failing.settle(failure), None
        self._calls.collect(is_last=True)
        would_repeat = self._calls.would_repeat or self.committer.ahead_of_inputs
        if isinstance(failure, TooMuch) or (failure.transient and would_repeat):
            with suppress(AdapterError):
                self._sizer.halve(held)
        try:
            if failure.blame == "work":
                redact = self._plan.source.project.redact
                blamed = {n: batch.message(n) for batch, numbers in culprits if batch.work for n in numbers}
                reasons = [redact(failure.reasons[n]) for n in blamed] if failure.reasons else ()
                result = self._conclude_work(Failure(redact(str(failure)), list(blamed.values()), reasons))
        except RunFailure as second:
            notes.append(f"Then, while setting the work aside: {second}")
        self._report.error = "\n    ".join([str(failure), *notes])
        kind = self._setback(failure, result, culprits, marked)
        self._report.setback = Setback(
            kind, subject, marked, context.work if result == "failed" else None, failure.waiver
        )

    def _setback(
        self,
        failure: RunFailure,
        result: str | None,
        culprits: Sequence[tuple[Batch, Sequence[int]]],
        marked: Mapping[str, object],
    ) -> Literal["transient", "tries_left", "set_aside", "stuck"]:
        inputs = self._plan.inputs.values()
        if failure.transient:
            return "transient"
        if result == "open" and any(card.endpoint.capabilities.counts_tries for card in inputs):
            return "tries_left"
        if result == "failed" or (
            culprits
            and all(batch.fate(n) is not Fate.RETURNED for batch, numbers in culprits for n in numbers)
        ):
            return "set_aside"
        if failure.tried and all(
            batch.card.error_queue and batch.card.name in marked for batch, _ in culprits
        ):
            return "stuck" if self._policy.at_error_limit else "tries_left"
        if failure.blame == "work" and self._plan.ordering != "strict":
            # With nothing consumed, no failed work stands in the way of the next run.
            return "stuck" if any(card.consumed for card in inputs) else "tries_left"
        return "stuck"

    # The report

    def _record(self, burst: Burst) -> None:
        cards: dict[str, dict[str, Any]] = {}
        for batch in burst.batches.values():
            if self._plan.repeats(batch.card) or self._report.bursts == 1:
                counts = batch.counts()
                own = cards.setdefault(batch.card.name, {})
                for part in ("read", "filtered", "rejected", "bytes"):
                    own[part] = own.get(part, 0) + getattr(counts, part)
        for name, (count, size) in burst.staged.items():
            cards[name] = {"built": count, "bytes": size}
        self._report.last_bursts.append(BurstRecord(self._report.bursts, cards))

    def count(self) -> None:
        """Put the final numbers in the report."""
        for reader in self._readers.values():
            reader.close()
        self._report.inputs = {name: self._outcomes.counts(card) for name, card in self._plan.inputs.items()}
        for name, table in self._memory.lookups.items():
            self._report.inputs[name] = InputCounts(read=table.fetched, committed=table.fetched)
        for record in self._report.last_bursts:
            for name, card in record.cards.items():
                is_committed = self.committer.committed_through.get(name, 0) >= record.number
                card["outcome"] = "committed" if is_committed else "rolled_back"


def _strictest(readers: Sequence[InputReader]) -> str:
    """The card to name in a warning that concerns them all."""
    return next(
        (reader for reader in readers if reader.card.settings.warnings == "fail"), readers[0]
    ).card.name
