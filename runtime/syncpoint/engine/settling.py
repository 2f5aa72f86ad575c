"""The commit order, and what is left to do when a run fails.

The plan lists links in commit order: everything that only writes, then the one that both writes and reads,
then everything that only reads. So no input is acknowledged before every output is durable.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

from syncpoint.adapter import AdapterError
from syncpoint.engine.control import RunContext, log
from syncpoint.engine.error_policy import ErrorPolicy
from syncpoint.engine.inputs.batch import NOBODY, Batch, Batches
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.outputs.burst import Blamed
from syncpoint.engine.outputs.calls import Calls
from syncpoint.engine.outputs.messages import error_parcel
from syncpoint.engine.poison import PoisonDetector
from syncpoint.engine.report import SHOWN_REJECTIONS, ExitCode, Rejected
from syncpoint.engine.session import LiveLink, MessagesRefused
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.plan.model import Link


class Settler:
    def __init__(
        self,
        context: RunContext,
        links: Sequence[LiveLink],
        readers: Mapping[str, InputReader],
        batches: Batches,
        judge: ErrorPolicy,
        poison: PoisonDetector,
        calls: Calls,
    ) -> None:
        self._context, self._links, self._readers, self._calls = context, links, readers, calls
        self._batches, self._judge, self._poison = batches, judge, poison
        self.writer = {end: live for live in links for end in live.link.destinations}
        self._shown: dict[str, list[Rejected]] = {name: [] for name in readers}
        """Rejections for the report, once their input commits."""
        self._committed_through: dict[str, int] = {}
        """The last burst that each card has committed."""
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
            live.stage(error_parcel(batch, numbers, live.link, self._context.plan.name, self._batches))
        except MessagesRefused as refused:
            number, why = next(iter(refused.reasons.items()))
            reason = batch.rejected[number].reason
            raise RunFailure(f"{reason}\n    It stays on its source, since the error queue {why}.") from None
        shown = self._context.report.rejections if self._context.dry else self._shown[batch.card.name]
        for number in numbers:
            batch.rejected[number].staged = True
            if len(shown) < SHOWN_REJECTIONS:
                shown.append(Rejected(batch.card.name, batch.rejected[number].reason, str(end)))

    def commit(self, chosen: Callable[[LiveLink], bool], scopes: Collection[str] = ()) -> None:
        """Commit the chosen links, whose parcels must have been accepted, and the calls of these scopes."""
        links = [live for live in self._links if chosen(live)]
        for live in links:
            live.pass_on_warnings()
        self._context.check()
        if self._context.dry:
            self._calls.decide(scopes)
        else:
            self._commit_in_order(links, scopes)
        calling = [o.name for o in self._context.plan.outputs.values() if o.service and o.scope in scopes]
        self._committed_through |= dict.fromkeys(calling, self._context.report.bursts)
        self._context.end([*calling, *(card for live in links for card in live.cards)])

    def prepare(self) -> None:
        """For a commit that others have a say in: do all that can fail, short of deciding."""
        while due := [live for live in self._links if live.is_due]:
            live = due[0]
            try:
                for live in due:
                    live.prepare()
                return self._context.check()
            except MessagesRefused as refused:
                self._reject_late(self._hear_refusal(live, refused), live, self._links)
        return None

    def commit_card(self, name: str) -> None:
        """For a card whose scope is `card`."""
        own = [live for live in self._links if live.link.scope == "card" and name in live.cards]
        for live in own:
            live.accept()
        self.commit(own.__contains__)

    def _commit_in_order(self, links: Sequence[LiveLink], scopes: Collection[str] = ()) -> None:
        unsettled = list(links)
        while due := [live for live in unsettled if live.is_due]:
            live = due[0]
            try:
                for live in due:
                    live.prepare()
                self._context.check()
                self._calls.decide(scopes)
                for live in due:
                    self.commit_link(live)
                    if live.link.inputs or not all(end.is_error_queue for end in live.link.destinations):
                        self._calls.tell()
                    self._settle_inputs(live, committed=True)
                    unsettled.remove(live)
            except MessagesRefused as refused:
                self._reject_late(self._hear_refusal(live, refused), live, unsettled)
                # Its error queue may have been committed already.
                unsettled = [other for other in links if other in unsettled or other.outbox]
        self._calls.decide(scopes)
        self._calls.tell()
        for live in unsettled:
            self._settle_inputs(live, committed=True)
        self._committed_through |= dict.fromkeys(
            (c for live in links for c in live.cards), self._context.report.bursts
        )
        if not any(reader.is_open for reader in self._readers.values() if reader.card.drives):
            self._ahead_of_inputs.clear()

    def deliver(self, live: LiveLink) -> set[int]:
        """Commit one link ahead of its boundary, while the other outputs can still be built again.
        Returns the messages that it refused, which are now rejected."""
        rejected: set[int] = set()
        live.accept()
        while live.is_due and not self._context.dry:
            try:
                self.commit_link(live)
            except MessagesRefused as refused:
                rejected |= self._hear_refusal(live, refused)
        return rejected

    def _hear_refusal(self, live: LiveLink, refused: MessagesRefused) -> set[int]:
        """A target refused messages only as it committed. Make it ready to try again, without those that
        have no try left, and return them."""
        batches, place = self._batches, self._context.plan.card(live.cards[-1]).place
        known = [number for number in refused.reasons if number != NOBODY and number in batches]
        in_hand = [number for number in known if number not in batches[number].rejected]
        if len(in_hand) < len(refused.reasons) or not live.leave_out(()):
            # They use a try, and are rejected as the run fails or when they return.
            reason = refused.reasons[known[0]] if known else next(iter(refused.reasons.values()))
            subject = f" ({batches[known[0]].describe(known[0])})" if known else ""
            raise RunFailure(f"{place}: {reason}{subject}.", "work", tried=in_hand, culprits=known)
        self._judge.hear(Blamed.at(place, refused.reasons).complaints, ())
        rejected = {number for number in known if number in batches[number].rejected}
        live.leave_out(rejected)
        for number in rejected.intersection(live.outbox.delivered):
            batches[number].rejected[number].partial += (live.cards[-1],)
        return rejected

    def _reject_late(self, rejected: set[int], refuser: LiveLink, unsettled: Sequence[LiveLink]) -> None:
        for batch, numbers in self._batches.split(rejected):
            for output in self._context.plan.outputs.values():
                live = self.writer[output.destination] if output.destination else None
                if output.end and batch.card.name in output.needs:
                    is_open = live and (live in unsettled or live.link.scope == "map" != refuser.link.scope)
                    if not (live and output.root == batch.card.name and is_open and live.leave_out(numbers)):
                        for number in numbers:
                            batch.rejected[number].partial += (output.name,)
            self.stage_rejections(batch)
        for live in self._links:
            live.accept()

    def outcome(self, card: str, burst: int) -> str:
        return "committed" if self._committed_through.get(card, 0) >= burst else "rolled_back"

    def commit_link(self, live: LiveLink) -> None:
        context = self._context
        context.observer.step(f"before commit of {live.link}")
        started = time.monotonic()
        sent = live.commit(self._verify_sources)
        context.observer.committed(str(live.link), time.monotonic() - started)
        context.observer.step(f"after commit of {live.link}")
        for end, count in sent.messages.items():
            if count and live.ledger is None and not context.plan.requests:
                self._ahead_of_inputs[str(end)] = None
            if not end.is_error_queue:
                context.report.outputs[end.owner].written += count
                context.report.outputs[end.owner].bytes += sent.size[end]
        if sent.repeats:
            message = f"{live.link} already had some redelivered messages, which were not written again."
            context.warn("repeats-skipped", live.cards[0], message, may_fail=False)
        live.pass_on_warnings(may_fail=False)

    def _verify_sources(self, link: Link) -> None:
        for name in link.marked:
            reader = self._readers[name]
            try:
                if reader.link.holding:
                    reader.link.sources[name].verify()
            except AdapterError as error:
                raise resource_failure(reader.card.endpoint, error) from error

    def _settle_inputs(self, live: LiveLink, committed: bool) -> None:
        for card in live.link.inputs:
            reader = self._readers[card.name]
            count = sum(len(batch.messages) for batch in reader.held_batches())
            reader.settle(committed)
            self._calls.input_settled(reader, committed)
            for other in self._links:
                if other.ledger and card.name in other.link.marked and not card.is_served:
                    other.ledger.source_settled(card, committed, reader.caught_up)
            if committed:
                self._record_progress(reader, count if card.drives else 0)
        self._poison.holding(
            sum(reader.held for reader in self._readers.values() if reader.card.drives and reader.is_open)
        )

    def _record_progress(self, reader: InputReader, count: int) -> None:
        rejections = self._context.report.rejections
        rejections += self._shown[reader.card.name][: SHOWN_REJECTIONS - len(rejections)]
        self._shown[reader.card.name] = []
        try:
            self._judge.input_committed(reader.card)
            self._poison.progressed(count)
        except AdapterError as error:
            # The commit stands, and these counts only decide how soon a bad message is set aside.
            self._context.warn("state", None, str(error), may_fail=False)

    def tidy(self) -> None:
        """Drop the markers that the last commit made needless. If that fails, a later run does it."""
        for live in self._links:
            if live.ledger and live.ledger.needs_tidying and not live.holding:
                try:
                    self._context.observer.step(f"before tidying {live.link}")
                    live.commit(self._verify_sources)
                except RunFailure as failure:
                    log.debug("Markers were not dropped: %s", failure)

    def fail(self, failure: RunFailure) -> list[str]:
        """Settle all that is open. Returns what the user should know beyond the failure itself."""
        notes = []
        self._context.end([*self._context.plan.inputs, *self._context.plan.outputs])
        self._calls.fail(
            failure.exit_code == ExitCode.UNKNOWN or any(s.outbox.delivered for s in self._links)
        )
        try:
            if not self._context.dry:
                self._commit_despite(failure)
                self._set_aside(failure)
        except (RunFailure, AdapterError) as second:
            notes.append(f"Then, while settling: {second}")
        finally:
            self.release()
        if self._ahead_of_inputs and any(reader.counts().rolled_back for reader in self._readers.values()):
            notes.append(
                "Messages that were rolled back had already been committed to "
                f"{', '.join(self._ahead_of_inputs)}, so the next run repeats them there."
            )
        if self._judge.at_error_limit:
            notes.append(
                "The input has reached its error_limit, so the map may be at fault and nothing was moved."
            )
        return notes

    def _commit_despite(self, failure: RunFailure) -> None:
        by_choice = [
            live for live in self._links if failure.blame == "work" and live.link.on_failure == "commit"
        ]
        rescues = []
        for reader in self._readers.values():
            for batch in reader.batches:
                # An input that is consumed whatever happens must not take its rejects with it.
                gone = reader.link in by_choice or (
                    batch.state == "committed" and reader.card.scope == "card"
                )
                if gone and reader.card.error_queue and any(not r.staged for r in batch.rejected.values()):
                    self._stage_errors(batch, [n for n, r in batch.rejected.items() if not r.staged])
                    rescues.append(self.writer[reader.card.error_queue])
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
        for source in {self._readers[batch.card.name].link for batch in exhausted}:
            readers = [self._readers[card.name] for card in source.link.inputs]
            moving = {
                batch: exhausted.get(batch, []) for reader in readers for batch in reader.held_batches()
            }
            is_all = all(len(numbers) == len(batch.messages) for batch, numbers in moving.items())
            is_all = is_all and not any(reader.peeked for reader in readers)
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
            self.commit_link(live)
        for batch, numbers in moving.items():
            batch.set_aside = len(numbers)
            if numbers and batch.card.error_queue:
                self._ahead_of_inputs.pop(str(batch.card.error_queue), None)
        self._settle_inputs(source, committed=False)
        for card in {batch.card for batch, numbers in moving.items() if numbers}:
            self._record_progress(self._readers[card.name], 1)

    def release(self) -> None:
        """Roll back whatever is still open, as a kept queue is after every run."""
        for live in self._links:
            # Only a link without a transaction delivers a part, and such a link has one destination.
            for end in live.link.destinations if live.outbox.delivered else ():
                self._ahead_of_inputs[str(end)] = None
                if not end.is_error_queue:
                    self._context.report.outputs[end.owner].written += len(live.outbox.delivered)
            live.rollback()
            live.pass_on_warnings(may_fail=False)
            self._settle_inputs(live, committed=False)
