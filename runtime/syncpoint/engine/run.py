"""One run of a map: the burst loop, and how it begins and ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, Literal

from syncpoint.adapter import Failure
from syncpoint.engine.batch import Batches, Rejection
from syncpoint.engine.blame import Judge
from syncpoint.engine.building import Building
from syncpoint.engine.burst import Burst
from syncpoint.engine.calls import Calls
from syncpoint.engine.control import Conduct
from syncpoint.engine.deaths import Deaths
from syncpoint.engine.delivered import consume_delivered
from syncpoint.engine.dialing import Dialer
from syncpoint.engine.failure import RunFailure
from syncpoint.engine.feed import Feed
from syncpoint.engine.intake import Intake, Memory
from syncpoint.engine.report import BurstRecord, InputCounts, Setback
from syncpoint.engine.session import LiveLink
from syncpoint.engine.settling import Settler
from syncpoint.engine.verifying import verify
from syncpoint.state.statuses import take_retry
from syncpoint.state.tries import Tries

_EVERY_SCOPE = ("burst", "map")


@dataclass(frozen=True)
class Setting:
    """What a run is given by its runner."""

    conduct: Conduct
    links: Sequence[LiveLink]
    dialer: Dialer
    tries: Tries
    deaths: Deaths
    memory: Memory


class Run:
    def __init__(self, setting: Setting) -> None:
        conduct, links, deaths, memory = setting.conduct, setting.links, setting.deaths, setting.memory
        self._conduct, self._plan, self._report = conduct, conduct.plan, conduct.report
        self._links, self._memory = links, memory
        self._batches = Batches()
        reader = {card.name: live for live in links for card in live.link.inputs}
        self._feeds = {
            name: Feed(card, reader[name], conduct, self._batches) for name, card in self._plan.inputs.items()
        }
        for transaction in self._plan.transactions:
            siblings = [self._feeds[name] for name in transaction.cards if name in self._feeds]
            for feed in siblings:
                feed.siblings = siblings
        self._judge = Judge(conduct, setting.tries, self._batches)
        self._calls = Calls(conduct, setting.dialer, self._feeds)
        self._settler = Settler(conduct, links, self._feeds, self._batches, self._judge, deaths, self._calls)
        self._intake = Intake(conduct, self._feeds, self._batches, self._judge, self._settler, deaths, memory)
        self._building = Building(conduct, links, self._judge, self._settler, deaths, self._calls)
        for table in memory.lookups.values():
            table.fetched = 0

    def execute(self) -> None:
        """Raises RunFailure, which must be passed to `fail`. So do its parts."""
        self.build()
        self.commit()

    def build(self) -> None:
        """All but the end of the map's scope."""
        self._conduct.on_idle = self._calls.recover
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
        conduct, report = self._conduct, self._report
        if conduct.mode.serving:
            report.start_now()
        claiming = [feed for feed in self._feeds.values() if feed.card.claims]
        claimed = [feed for feed in claiming if feed.claim(0)]
        for feed in claimed:
            assert feed.work is not None
            if feed.card.starts_runs:
                report.work = feed.work.name
            if feed.card.card.resume and not conduct.dry:
                conduct.work = feed.work.id
                for live in self._links:
                    if live.ledger:
                        live.ledger.begin_work(feed.card.name, feed.work.id)
        for live in self._links if claimed or not claiming else ():
            if live.link.destinations:
                live.open()
        if conduct.mode.serving and (self._plan.ordering == "chain" or self._plan.schedule):
            report.backlog = {
                name: feed.waiting() for name, feed in self._feeds.items() if feed.card.starts_runs
            }
        facts = {"id": report.run, "map": self._plan.name, "started": report.started}
        for feed in claimed:
            verify(feed, conduct, facts | {"burst": 0})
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
                self._feeds[name].let_go(batch)
        self._report.inputs = {name: feed.settled_counts() for name, feed in self._feeds.items()}
        self._conduct.observer.burst_ended(self._report)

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
        feeds = self._feeds.values()
        work = [feed for feed in feeds if feed.card.drives] or [
            feed for feed in feeds if not feed.card.is_table
        ]
        counts = [feed.counts() for feed in work]
        if any(c.filtered for c in counts) and not any(c.committed for c in counts):
            self._conduct.warn("all-filtered", _strictest(work), "No output took any message.")

    def _find_nothing(self) -> None:
        for feed in self._feeds.values():
            feed.forget()
        driving = [feed for feed in self._feeds.values() if feed.card.drives]
        for feed in driving:
            if feed.card.starts_runs and feed.card.claims and feed.work is None:
                _, obstacle = feed.link.ask(feed.card.name, lambda source: source.waiting())
                if obstacle:
                    self._conduct.warn("held-back", feed.card.name, obstacle, may_fail=False)
        if not self._conduct.finishing:
            self._conduct.warn("no-messages", _strictest(driving), "No messages were found")

    # Files and bundles

    def _put_back_failed_work(self) -> None:
        for feed in self._feeds.values():
            if feed.card.starts_runs and feed.card.claims and not self._conduct.dry:
                with take_retry(self._plan.source.project.database, self._plan.name) as work:
                    if work:
                        feed.link.ask(feed.card.name, methodcaller("retry", work))

    def _conclude(self, failure: Failure | None) -> Literal["finished", "open", "failed"] | None:
        result = None
        for feed in self._feeds.values():
            # A kept file would take a run that stopped early for its end.
            is_over = failure or not feed.was_cut_short
            if (
                feed.work
                and feed.card.card.resume
                and feed.link.is_open
                and is_over
                and not self._conduct.dry
            ):
                self._conduct.observer.step(f"before concluding {feed.card.endpoint}")
                result = feed.link.ask(feed.card.name, lambda source: source.conclude(failure))
                for live in self._links if result == "finished" else ():
                    live.work_finished(feed.work.id)
        return result

    # Failing

    def condemn(self, reason: str, most: Mapping[str, int]) -> None:
        """Set one run's worth of waiting work aside untried, taking at most so much of each input."""
        for name, count in most.items():
            feed = self._feeds[name]
            if feed.card.claims:
                if feed.claim(0) and feed.work:
                    self._report.work = feed.work.name
                    self._conclude(Failure(reason))
            elif batch := feed.fetch(count, waits=False):
                batch.rejected = {number: Rejection(reason, 0, ordered=True) for number in batch.numbers}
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
            if self._conduct.mode.serving and batch.card.is_queue and batch.card.consumed:
                marked.setdefault(batch.card.name, []).extend(map(batch.fingerprint, numbers))
        consume_delivered(self._conduct, self._settler.writer, self._feeds)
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
        kind: Literal["passing", "tries_left", "set_aside", "stuck"] = "stuck"
        if failure.passing:
            kind = "passing"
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
            kind, subject, marked, self._conduct.work if result == "failed" else None
        )

    def count(self) -> None:
        """Put the final numbers in the report."""
        self._report.inputs = {name: feed.counts() for name, feed in self._feeds.items()}
        for name, table in self._memory.lookups.items():
            self._report.inputs[name] = InputCounts(read=table.fetched, committed=table.fetched)
        for record in self._report.last_bursts:
            for name, card in record.cards.items():
                card["outcome"] = self._settler.outcome(name, record.number)


def _strictest(feeds: Sequence[Feed]) -> str:
    """The card to name in a warning that concerns them all."""
    return next((feed for feed in feeds if feed.card.settings.warnings == "fail"), feeds[0]).card.name
