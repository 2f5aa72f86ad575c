"""One run of a map: the burst loop, and how it begins and ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, Literal

from syncpoint.adapter import Failure
from syncpoint.engine.control import RunContext
from syncpoint.engine.delivered import consume_delivered
from syncpoint.engine.error_policy import ErrorPolicy
from syncpoint.engine.inputs.batch import Batches, Rejection
from syncpoint.engine.inputs.fetcher import Fetcher, Memory
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.inputs.verifying import verify
from syncpoint.engine.outputs.builder import Builder
from syncpoint.engine.outputs.burst import Burst
from syncpoint.engine.outputs.calls import Calls
from syncpoint.engine.outputs.rpc_client import RpcClient
from syncpoint.engine.poison import PoisonDetector
from syncpoint.engine.report import BurstRecord, InputCounts, Setback
from syncpoint.engine.session import LiveLink
from syncpoint.engine.settling import Settler
from syncpoint.failure import RunFailure
from syncpoint.state.statuses import take_retry
from syncpoint.state.tries import Tries

_EVERY_SCOPE = ("burst", "map")


@dataclass(frozen=True)
class Setting:
    """What a run is given by its runner."""

    context: RunContext
    links: Sequence[LiveLink]
    rpc: RpcClient
    tries: Tries
    poison: PoisonDetector
    memory: Memory


class Run:
    def __init__(self, setting: Setting) -> None:
        context, links, poison, memory = setting.context, setting.links, setting.poison, setting.memory
        self._context, self._plan, self._report = context, context.plan, context.report
        self._links, self._memory = links, memory
        self._batches = Batches()
        links_of = {card.name: live for live in links for card in live.link.inputs}
        self._readers = {
            name: InputReader(card, links_of[name], context, self._batches)
            for name, card in self._plan.inputs.items()
        }
        for transaction in self._plan.transactions:
            siblings = [self._readers[name] for name in transaction.cards if name in self._readers]
            for reader in siblings:
                reader.siblings = siblings
        self._judge = ErrorPolicy(context, setting.tries, self._batches)
        self._calls = Calls(context, setting.rpc, self._readers)
        self._settler = Settler(
            context, links, self._readers, self._batches, self._judge, poison, self._calls
        )
        self._intake = Fetcher(
            context, self._readers, self._batches, self._judge, self._settler, poison, memory
        )
        self._building = Builder(context, links, self._judge, self._settler, poison, self._calls)
        for table in memory.lookups.values():
            table.fetched = 0

    def execute(self) -> None:
        """Raises RunFailure, which must be passed to `fail`. So do its parts."""
        self.build()
        self.commit()

    def build(self) -> None:
        """All but the end of the map's scope."""
        self._context.on_idle = self._calls.recover
        self._calls.recover()
        self._put_back_failed_work()
        if self._intake.await_work():
            facts = self._begin()
            while burst := self._intake.fetch(facts):
                self._report.bursts += 1
                self._run_burst(burst)
                # Freed before the next is read, which then reuses its memory while that is in the cache.
                del burst
            self._report.cut_short = self._intake.was_cut_short
            if self._report.bursts:
                last = facts | {"burst": self._report.bursts}
                intake = self._intake
                self._building.finish(
                    Burst(self._plan, last, intake.integral_inputs, intake.tables, self._batches)
                )
                self._warn_if_all_filtered()

    def catch_up(self) -> None:
        """Act on decisions that have been made, and take no new work."""
        self._calls.recover()
        self._calls.collect(is_last=True)

    def prepare(self) -> None:
        self._settler.prepare()

    def decide(self) -> None:
        """For a host, which records this decision together with its own."""
        self._calls.decide(_EVERY_SCOPE)

    def announce(self) -> None:
        self._calls.tell()

    def commit(self) -> None:
        if self._report.bursts:
            self._settler.commit(lambda live: True, _EVERY_SCOPE)
        self._settler.release()
        self._conclude(None)
        self._settler.tidy()
        self._calls.collect(is_last=True)
        if not self._report.bursts:
            self._find_nothing()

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
                for live in self._links:
                    if live.ledger:
                        live.ledger.begin_work(reader.card.name, reader.work.id)
        for live in self._links if claimed or not claiming else ():
            if live.link.destinations:
                live.open()
        if context.mode.serving and (self._plan.ordering == "chain" or self._plan.schedule):
            report.backlog = {
                name: reader.waiting() for name, reader in self._readers.items() if reader.card.starts_runs
            }
        facts = {"id": report.run, "map": self._plan.name, "started": report.started}
        for reader in claimed:
            verify(reader, context, facts | {"burst": 0})
        return facts

    def _run_burst(self, burst: Burst) -> None:
        try:
            self._building.build(burst)
            self._settler.commit(lambda live: live.link.scope != "map", ["burst"])
            self._calls.collect(is_last=False)
        finally:
            self._record(burst)
        for name, batch in burst.batches.items():
            if batch.card.bursts and not self._building.retained:
                self._readers[name].let_go(batch)
        self._report.inputs = {name: reader.settled_counts() for name, reader in self._readers.items()}
        self._context.observer.burst_ended(self._report)

    def _record(self, burst: Burst) -> None:
        cards: dict[str, dict[str, Any]] = {}
        for name, batch in burst.batches.items():
            if batch.card.bursts or self._report.bursts == 1:
                counts = batch.counts()
                cards[name] = {
                    part: getattr(counts, part) for part in ("read", "filtered", "rejected", "bytes")
                }
        for name, (count, size) in burst.staged.items():
            cards[name] = {"built": count, "bytes": size}
        self._report.last_bursts.append(BurstRecord(self._report.bursts, cards))

    def _warn_if_all_filtered(self) -> None:
        readers = self._readers.values()
        work = [reader for reader in readers if reader.card.drives] or [
            reader for reader in readers if not reader.card.is_table
        ]
        counts = [reader.counts() for reader in work]
        if any(c.filtered for c in counts) and not any(c.committed for c in counts):
            self._context.warn("all-filtered", _strictest(work), "No output took any message.")

    def _find_nothing(self) -> None:
        for reader in self._readers.values():
            reader.forget()
        driving = [reader for reader in self._readers.values() if reader.card.drives]
        for reader in driving:
            if reader.card.starts_runs and reader.card.claims and reader.work is None:
                _, obstacle = reader.link.ask(reader.card.name, lambda source: source.waiting())
                if obstacle:
                    self._context.warn("held-back", reader.card.name, obstacle, may_fail=False)
        if not self._context.finishing:
            self._context.warn("no-messages", _strictest(driving), "No messages were found")

    # Files and bundles

    def _put_back_failed_work(self) -> None:
        for reader in self._readers.values():
            if reader.card.starts_runs and reader.card.claims and not self._context.dry:
                with take_retry(self._plan.source.project.database, self._plan.name) as work:
                    if work:
                        reader.link.ask(reader.card.name, methodcaller("retry", work))

    def _conclude(self, failure: Failure | None) -> Literal["finished", "open", "failed"] | None:
        result = None
        for reader in self._readers.values():
            # A kept file would take a run that stopped early for its end.
            is_over = failure or not reader.was_cut_short
            if (
                reader.work
                and reader.card.source_card.resume
                and reader.link.is_open
                and is_over
                and not self._context.dry
            ):
                self._context.observer.step(f"before concluding {reader.card.endpoint}")
                result = reader.link.ask(reader.card.name, lambda source: source.conclude(failure))
                for live in self._links if result == "finished" else ():
                    live.work_finished(reader.work.id)
        return result

    # Failing

    def condemn(self, reason: str, most: Mapping[str, int]) -> None:
        """Set one run's worth of waiting work aside untried, taking at most so much of each input."""
        for name, count in most.items():
            reader = self._readers[name]
            if reader.card.claims:
                if reader.claim(0) and reader.work:
                    self._report.work = reader.work.name
                    self._conclude(Failure(reason))
            elif batch := reader.fetch(count, waits=False):
                batch.rejected = {number: Rejection(reason, 0, commanded=True) for number in batch.numbers}
                self._settler.stage_rejections(batch)
                self._report.bursts = 1
        for live in self._links:
            live.accept()
        self._settler.commit(lambda live: True)
        self._settler.tidy()

    def fail(self, failure: RunFailure) -> None:
        """Settle what is open, and put the failure in the report."""
        batches = self._batches
        culprits = list(batches.split(number for number in failure.culprits if number in batches))
        subject = culprits[0][0].describe(culprits[0][1][0]) if culprits else self._report.work
        marked: dict[str, list[str]] = {}
        for batch, numbers in culprits:
            if self._context.mode.serving and batch.card.is_queue and batch.card.consumed:
                marked.setdefault(batch.card.name, []).extend(map(batch.fingerprint, numbers))
        consume_delivered(self._context, self._settler.writer, self._readers)
        notes, result = self._settler.fail(failure), None
        self._calls.collect(is_last=True)
        try:
            if failure.blame == "work":
                redact = self._plan.source.project.redact
                blamed = {n: batch.message(n) for batch, numbers in culprits if batch.work for n in numbers}
                reasons = [redact(failure.reasons[n]) for n in blamed] if failure.reasons else ()
                result = self._conclude(Failure(redact(str(failure)), list(blamed.values()), reasons))
        except RunFailure as second:
            notes.append(f"Then, while setting the work aside: {second}")
        self._report.error = "\n    ".join([str(failure), *notes])
        kind: Literal["transient", "tries_left", "set_aside", "stuck"] = "stuck"
        if failure.transient:
            kind = "transient"
        elif result == "failed":
            kind = "set_aside"
        elif result == "open" and any(
            card.endpoint.capabilities.counts_tries for card in self._plan.inputs.values()
        ):
            kind = "tries_left"
        elif culprits and all(
            batch.state == "committed" or batch.set_aside >= len(n) for batch, n in culprits
        ):
            kind = "set_aside"
        elif failure.tried and all(b.card.error_queue and b.card.name in marked for b, _ in culprits):
            kind = "stuck" if self._judge.at_error_limit else "tries_left"
        elif failure.blame == "work" and self._plan.ordering != "strict":
            # With nothing consumed, no failed work stands in the way of the next run.
            kind = "stuck" if any(card.consumed for card in self._plan.inputs.values()) else "tries_left"
        self._report.setback = Setback(
            kind, subject, marked, self._context.work if result == "failed" else None
        )

    def count(self) -> None:
        """Put the final numbers in the report."""
        self._report.inputs = {name: reader.counts() for name, reader in self._readers.items()}
        for name, table in self._memory.lookups.items():
            self._report.inputs[name] = InputCounts(read=table.fetched, committed=table.fetched)
        for record in self._report.last_bursts:
            for name, card in record.cards.items():
                card["outcome"] = self._settler.outcome(name, record.number)


def _strictest(readers: Sequence[InputReader]) -> str:
    """The card to name in a warning that concerns them all."""
    return next(
        (reader for reader in readers if reader.card.settings.warnings == "fail"), readers[0]
    ).card.name
