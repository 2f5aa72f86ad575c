"""The commit order, and what is left to do when a run fails.

The plan lists links in commit order: everything that only writes, then the one that both writes and reads,
then everything that only reads. So no input is acknowledged before every output is durable.
"""

from collections.abc import Callable, Mapping, Sequence

from syncpoint.adapter import AdapterError
from syncpoint.engine.batch import NOBODY, Batch, Batches
from syncpoint.engine.blame import Judge
from syncpoint.engine.control import Conduct, log
from syncpoint.engine.deaths import Deaths
from syncpoint.engine.failure import RunFailure, resource_failure
from syncpoint.engine.feed import Feed
from syncpoint.engine.parcels import error_parcel
from syncpoint.engine.report import SHOWN_REJECTIONS, Rejected
from syncpoint.engine.session import LiveLink, MessagesRefused
from syncpoint.plan.model import Link


class Settler:
    def __init__(
        self,
        conduct: Conduct,
        links: Sequence[LiveLink],
        feeds: Mapping[str, Feed],
        batches: Batches,
        judge: Judge,
        deaths: Deaths,
    ) -> None:
        self._conduct, self._links, self._feeds = conduct, links, feeds
        self._batches, self._judge, self._deaths = batches, judge, deaths
        self.writer = {end: live for live in links for end in live.link.destinations}
        self._shown: dict[str, list[Rejected]] = {name: [] for name in feeds}
        """Rejections for the report, once their input commits."""
        self._ahead_of_inputs: dict[str, None] = {}
        """Where messages were written whose inputs have not committed."""

    def stage_rejections(self, batch: Batch) -> None:
        new = {number for number, rejection in batch.rejected.items() if not rejection.staged}
        self._judge.count_streak(batch, new)
        if new:
            self._stage_errors(batch, sorted(new))

    def _stage_errors(self, batch: Batch, numbers: Sequence[int]) -> None:
        end = batch.card.error_queue
        assert end is not None
        live = self.writer[end]
        try:
            live.stage(error_parcel(batch, numbers, live.link, self._conduct.plan.name, self._batches))
        except MessagesRefused as refused:
            number, why = next(iter(refused.reasons.items()))
            reason = batch.rejected[number].reason
            raise RunFailure(f"{reason}\n    It stays on its source, since the error queue {why}.") from None
        shown = self._conduct.report.rejections if self._conduct.dry else self._shown[batch.card.name]
        for number in numbers:
            batch.rejected[number].staged = True
            if len(shown) < SHOWN_REJECTIONS:
                shown.append(Rejected(batch.card.name, batch.rejected[number].reason, str(end)))

    def commit(self, chosen: Callable[[LiveLink], bool]) -> None:
        """Commit the chosen links. Their parcels must have been accepted."""
        links = [live for live in self._links if chosen(live)]
        for live in links:
            live.pass_on_warnings()
        self._conduct.check()
        if not self._conduct.dry:
            self._commit_in_order(links)
        self._conduct.end(card for live in links for card in live.cards)

    def _commit_in_order(self, links: Sequence[LiveLink]) -> None:
        due = [live for live in links if live.is_due]
        try:
            for live in due:
                live.prepare()
            self._conduct.check()
            for live in due:
                self._commit_link(live)
                self._settle_inputs(live, committed=True)
        except MessagesRefused as refused:
            # Too late to rebuild without them, so they use a try and are rejected as they fail or return.
            numbers = [n for n in refused.reasons if n != NOBODY and n in self._batches]
            subject = f" ({self._batches[numbers[0]].describe(numbers[0])})" if numbers else ""
            reason = refused.reasons[numbers[0]] if numbers else next(iter(refused.reasons.values()))
            raise RunFailure(f"{reason}{subject}.", tried=numbers, culprits=numbers) from None
        for live in links:
            if live not in due:
                self._settle_inputs(live, committed=True)
        if not any(feed.held_batches() for feed in self._feeds.values() if feed.card.drives):
            self._ahead_of_inputs.clear()

    def _commit_link(self, live: LiveLink) -> None:
        conduct = self._conduct
        conduct.observer.step(f"before commit of {live.link}")
        sent = live.commit(self._verify_sources)
        conduct.observer.step(f"after commit of {live.link}")
        for end, count in sent.messages.items():
            if count and live.ledger is None:
                self._ahead_of_inputs[str(end)] = None
            if not end.is_error_queue:
                conduct.report.outputs[end.owner].written += count
                conduct.report.outputs[end.owner].bytes += sent.size[end]
        if sent.skipped:
            message = f"{live.link} already had some redelivered messages, which were not written again."
            conduct.warn("repeats-skipped", live.cards[0], message, may_fail=False)
        live.pass_on_warnings(may_fail=False)

    def _verify_sources(self, link: Link) -> None:
        for name in link.marked:
            feed = self._feeds[name]
            try:
                if feed.link.holding:
                    feed.link.sources[name].verify()
            except AdapterError as error:
                raise resource_failure(feed.card.endpoint, error) from error

    def _settle_inputs(self, live: LiveLink, committed: bool) -> None:
        for card in live.link.inputs:
            feed = self._feeds[card.name]
            count = feed.held or sum(len(batch.messages) for batch in feed.held_batches())
            feed.settle(committed)
            for other in self._links:
                if other.ledger and card.name in other.link.marked:
                    other.ledger.source_settled(card, committed, feed.caught_up)
            if committed:
                self._record_progress(feed, count if card.drives else 0)
        self._deaths.holding(sum(feed.held for feed in self._feeds.values() if feed.card.consumed))

    def _record_progress(self, feed: Feed, count: int) -> None:
        rejections = self._conduct.report.rejections
        rejections += self._shown[feed.card.name][: SHOWN_REJECTIONS - len(rejections)]
        self._shown[feed.card.name] = []
        try:
            self._judge.input_committed(feed.card)
            self._deaths.progressed(count)
        except AdapterError as error:
            # The commit stands, and these counts only decide how soon a bad message is set aside.
            self._conduct.warn("state", None, str(error), may_fail=False)

    def tidy(self) -> None:
        """Drop the markers that the last commit made needless. If that fails, a later run does it."""
        for live in self._links:
            if live.ledger and live.ledger.needs_tidying and not live.holding:
                try:
                    self._conduct.observer.step(f"before tidying {live.link}")
                    live.commit(self._verify_sources)
                except RunFailure as failure:
                    log.debug("Markers were not dropped: %s", failure)

    def fail(self, failure: RunFailure) -> list[str]:
        """Settle all that is open. Returns what the user should know beyond the failure itself."""
        notes = []
        self._conduct.end(card for live in self._links for card in live.cards)
        try:
            if not self._conduct.dry:
                self._commit_despite(failure)
                self._set_aside(failure)
        except (RunFailure, AdapterError) as second:
            notes.append(f"Then, while settling: {second}")
        finally:
            self.release()
        if self._ahead_of_inputs and any(feed.counts().rolled_back for feed in self._feeds.values()):
            notes.append(
                "Messages that were rolled back had already been committed to "
                f"{', '.join(self._ahead_of_inputs)}, so the next run repeats them there."
            )
        return notes

    def _commit_despite(self, failure: RunFailure) -> None:
        by_choice = [
            live for live in self._links if failure.blame == "work" and live.link.on_failure == "commit"
        ]
        rescues = []
        for feed in self._feeds.values():
            for batch in feed.batches:
                # An input that is consumed whatever happens must not take its rejects with it.
                gone = feed.link in by_choice or (batch.state == "committed" and feed.card.scope == "card")
                if gone and feed.card.error_queue and any(not r.staged for r in batch.rejected.values()):
                    self._stage_errors(batch, [n for n, r in batch.rejected.items() if not r.staged])
                    rescues.append(self.writer[feed.card.error_queue])
                batch.rejected = {n: rejection for n, rejection in batch.rejected.items() if rejection.staged}
        links = [live for live in self._links if live in by_choice or live in rescues]
        for live in links:
            live.accept()
        if links:
            self._commit_in_order(links)

    def _set_aside(self, failure: RunFailure) -> None:
        """Move the messages that have used their last try, and only those. Where the source cannot consume
        just some of what it holds, they go back, and are rejected when they next arrive."""
        exhausted = self._judge.use_tries(failure)
        for source in {self._feeds[batch.card.name].link for batch in exhausted}:
            feeds = [self._feeds[card.name] for card in source.link.inputs]
            moving = {batch: exhausted.get(batch, []) for feed in feeds for batch in feed.held_batches()}
            is_all = all(len(numbers) == len(batch.messages) for batch, numbers in moving.items())
            is_all = is_all and not any(feed.has_fetched_ahead for feed in feeds)
            writers = {self.writer[b.card.error_queue] for b in moving if moving[b] and b.card.error_queue}
            if not source.holding or not (is_all or source.link.connector.capabilities.partial_commit):
                continue
            if any(live.holding for live in writers - {source}):
                continue
            if all(live.discard_writes() for live in {source, *writers}):
                self._move(source, [live for live in self._links if live in writers], moving, is_all)

    def _move(
        self, source: LiveLink, writers: Sequence[LiveLink], moving: Mapping[Batch, list[int]], is_all: bool
    ) -> None:
        for card in source.link.inputs:
            self._shown[card.name] = []
        for batch, numbers in moving.items():
            if numbers:
                self._stage_errors(batch, numbers)
        for card in () if is_all else source.link.inputs:
            chosen = [b.message(n) for b, numbers in moving.items() if b.card is card for n in numbers]
            source.sources[card.name].narrow(chosen)
        for live in dict.fromkeys([*(writer for writer in writers if writer is not source), source]):
            live.accept()
            live.prepare()
            self._commit_link(live)
        for batch, numbers in moving.items():
            batch.set_aside = len(numbers)
            if numbers and batch.card.error_queue:
                self._ahead_of_inputs.pop(str(batch.card.error_queue), None)
        self._settle_inputs(source, committed=False)
        for card in {batch.card for batch, numbers in moving.items() if numbers}:
            self._record_progress(self._feeds[card.name], 1)

    def release(self) -> None:
        """Roll back whatever is still open, as a kept queue is after every run."""
        for live in self._links:
            for end, count in live.outbox.delivered_counts().items():
                self._ahead_of_inputs[str(end)] = None
                if not end.is_error_queue:
                    self._conduct.report.outputs[end.owner].written += count
            live.rollback()
            live.pass_on_warnings(may_fail=False)
            self._settle_inputs(live, committed=False)
