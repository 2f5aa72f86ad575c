"""A map as a client of the coordinator: what goes into a commit, and what comes of it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from syncpoint.adapter import AdapterError
from syncpoint.engine.control import RunContext
from syncpoint.engine.error_policy import ErrorPolicy
from syncpoint.engine.inputs.batch import Batch, Fate
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.inputs.redeliveries import Redeliveries
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.outputs.acknowledgements import Acknowledger
from syncpoint.engine.outputs.burst import Blamed, Complaint
from syncpoint.engine.outputs.calls import Calls
from syncpoint.engine.outputs.messages import error_batch
from syncpoint.engine.poison import PoisonDetector
from syncpoint.engine.report import SHOWN_REJECTIONS, Rejected
from syncpoint.engine.service.verdicts import tell_rejections
from syncpoint.engine.sessions import Sessions, verify_held
from syncpoint.engine.state.changes import StateChanges
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Input
from syncpoint.transaction.coordinator import Client, Coordinator, Share
from syncpoint.transaction.model import MessagesRefused
from syncpoint.transaction.participant import Participant, Receipt
from syncpoint.transaction.record import CommitLog, CommitRecord
from syncpoint.transaction.staging import OutputBatch
from syncpoint.transaction.states import Commit


class Committer(Client):
    def __init__(
        self,
        context: RunContext,
        sessions: Sessions,
        readers: Mapping[str, InputReader],
        outcomes: Outcomes,
        policy: ErrorPolicy,
        poison: PoisonDetector,
        calls: Calls,
        redeliveries: Redeliveries,
        commit_log: CommitLog,
        state: StateChanges,
    ) -> None:
        self._context, self._plan, self._sessions, self._readers = context, context.plan, sessions, readers
        self._outcomes, self._policy, self._poison, self._calls = outcomes, policy, poison, calls
        self._redeliveries, self._log, self._state = redeliveries, commit_log, state
        self.report: Callable[[Batch, Sequence[int]], None] = lambda batch, numbers: None
        """Builds what the outputs make of these rejections, which no burst has seen."""
        self.acknowledger = Acknowledger(context, sessions, state)
        self._tracker, self._committing = calls.tracker, Share(self, [])
        self._scopes: Collection[str] = ()
        self._is_early = self._is_ahead = self._is_decided = False
        self._unsettled: list[Participant] = []
        self._requests: list[OutputBatch] = []
        self._shown: dict[str, list[Rejected]] = {name: [] for name in readers}
        """Rejections for the report, once their input commits."""
        self.committed_through: dict[str, int] = {}
        """The last burst that each card has committed."""
        self.ahead_of_inputs: dict[str, None] = {}
        """Where messages were written that would be written again if their inputs returned."""
        self.is_recorded = False
        """A commit has failed, and its record stands."""

    @property
    def covers(self) -> bool:
        """Whether a record of this commit stands for all of its input messages' work."""
        return self._plan.covering_scope in self._scopes

    @property
    def _changes_state(self) -> bool:
        return self._plan.state.scope in self._scopes and self._state.has_changes

    # Committing

    def commit(self, scopes: Collection[str], participants: Sequence[Participant] | None = None) -> None:
        """Commit these scopes' calls and participants, whose staged output must have been accepted."""
        due = [each for each in self._sessions if self._sessions.link[each].scope in scopes and each.is_due]
        if due or participants:
            # A call is refused long before the commit.
            self._calls.confirm_refusals()
        may_run_again = self._plan.recorded and not self._plan.covering_scope
        if participants is None and (self._plan.state.scope in scopes or may_run_again):
            self._send_ahead(scopes, due)
        share = self.share(scopes, participants)
        coordinator = Coordinator(share)
        try:
            coordinator.commit()
        finally:
            is_whole = share.record is not None and (
                self.covers or bool(share.record.parts) or self._state.is_written
            )
            self.is_recorded = is_whole and coordinator.state is Commit.UNFINISHED
        self.end(share)

    def _send_ahead(self, scopes: Collection[str], due: list[Participant]) -> None:
        """Web requests go before the record. Recovery could only park what a service refuses."""
        services = [
            each
            for each in due
            if each.is_service and self._sessions.cards[each][-1] not in self._plan.recorded
        ]
        if not services or self._context.dry or self._calls.are_open(scopes):
            return
        participants = [each for each in self._sessions if self._sessions.link[each].scope in scopes]
        self._scopes, self._unsettled, self._is_decided, self._is_ahead = (
            scopes,
            list(participants),
            False,
            True,
        )
        try:
            Coordinator(self._share(participants)).commit_ahead(services)
        finally:
            self._is_ahead = False
        self._context.is_ahead = True

    def commit_card(self, name: str) -> None:
        """For a card whose scope is `card`."""
        sessions = self._sessions
        own = [
            each for each in sessions if sessions.link[each].scope == "card" and name in sessions.cards[each]
        ]
        for participant in own:
            participant.accept()
        with self._while_building():
            self.commit((), own)

    def deliver(self, service: Participant) -> None:
        """Send a web output ahead of its scope's end, while the other outputs can still be built again."""
        service.accept()
        with self._while_building():
            Coordinator(self._share([service])).commit()
        self._context.is_ahead = True

    @contextmanager
    def _while_building(self) -> Iterator[None]:
        """What is rejected then need not be left out of the other outputs, which are built again."""
        self._is_early = True
        try:
            yield
        finally:
            self._is_early = False

    def share(
        self,
        scopes: Collection[str],
        participants: Sequence[Participant] | None = None,
        recorded: bool = False,
    ) -> Share:
        if participants is None:
            participants = [each for each in self._sessions if self._sessions.link[each].scope in scopes]
        self._scopes, self._unsettled, self._is_decided = scopes, list(participants), False
        self._acknowledge()
        for participant in participants:
            participant.pass_on_warnings()
        if self._context.dry:
            self._calls.roll_back(scopes)
            return self._share([])
        for participant in participants:
            if participant.consumes:
                self._keep_back(participant)
        needs_record = recorded or self._calls.are_open(scopes) or self._needs_record(participants)
        return self._share(participants, self._record(participants) if needs_record else None)

    def _share(self, participants: Sequence[Participant], record: CommitRecord | None = None) -> Share:
        self._committing, self._tracker.is_decided = Share(self, list(participants), record, self._log), False
        return self._committing

    def _acknowledge(self) -> None:
        """Again after each refusal, so that it tells of the fates that commit."""
        outputs = self.acknowledger.outputs
        if not outputs or self._plan.state.scope not in self._scopes:
            return
        writers = [self._sessions.writer[o.destination] for o in outputs.values() if o.destination]
        if not (all(writer in self._unsettled for writer in writers) and self.acknowledger.stage()):
            message = "A target refused a message after its acknowledgement was sent, which says accepted."
            self._context.warn("acknowledged-early", None, message, may_fail=False)

    def end(self, share: Share) -> None:
        """After the coordinator's commit."""
        for participant in [] if self._context.dry else list(self._unsettled):
            self.settle(participant, committed=True)
        cards = [o.name for o in self._plan.outputs.values() if o.service and o.scope in self._scopes]
        cards += [
            card for each in (*share.participants, *self._unsettled) for card in self._sessions.cards[each]
        ]
        self.committed_through |= dict.fromkeys(
            () if self._context.dry else cards, self._context.report.bursts
        )
        self._context.end(cards)
        if self._plan.state.scope in self._scopes:
            self._state.end()
            self.acknowledger.end()
        if not any(self._outcomes.is_open(card) for card in self._plan.inputs.values() if card.drives):
            self.ahead_of_inputs.clear()

    def _keep_back(self, participant: Participant) -> None:
        """Make sure that its commit consumes only messages whose fate is that."""
        cards = self._sessions.link[participant].inputs
        for card in cards:
            self._outcomes.require_fates(card)
        held = [batch for card in cards for batch in self._outcomes.fetched(card)]
        if not any(Fate.RETURNED in b.fates for b in held) and not any(
            self._readers[c.name].peeked for c in cards
        ):
            return
        chosen = {card.name: [m for b in held if b.card is card for m in b.consumed()] for card in cards}
        if participant.capabilities.partial_commit and (participant.buffer or any(chosen.values())):
            for name, messages in chosen.items():
                participant.narrow(name, messages)
        else:
            participant.release_inputs()
            self.settle(participant, committed=False)

    def _needs_record(self, participants: Sequence[Participant]) -> bool:
        reasons, state = self._plan.recorded, self._plan.state
        # A refusal in the middle of the commit may put a message off, or have a number drawn for it.
        may_change = (
            each.buffer and (state.counters or (state.deferring and each.is_service)) for each in participants
        )
        if self._changes_state or (state.scope in self._scopes and any(may_change)):
            return True
        for participant in participants if reasons else ():
            ends = {batch.destination for batch in participant.buffer.batches if batch.numbers}
            is_last = not any(other.is_due for other in self._sessions if other is not participant)
            for end in () if is_last else (end for end in ends if end.owner in reasons):
                if reasons[end.owner] != "insert" or participant.refuses_repeats(end):
                    return True
        return False

    def _record(self, participants: Sequence[Participant]) -> CommitRecord:
        self._log.presence.renew()
        alone = self._plan.covered_alone if self._plan.state.scope in self._scopes else ()
        covers = [
            marks
            for reader in self._readers.values()
            if self._outcomes.is_open(reader.card) and not reader.card.is_table
            for marks in self._redeliveries.covers(
                reader.card,
                reader.reached,
                (self.covers and reader.card.commits) or reader.card.name in alone,
            )
        ]
        if self._plan.state.scope in self._scopes and (self._state.has_released or not self.covers):
            # With the state changed, neither a rerun nor a returning message would bring all of the output.
            return CommitRecord(self._log, covers)
        joint = {
            each: self._redeliveries.anchors(each) if self.covers else None
            for each in participants
            # Also with nothing to write yet, since a refusal may give it rejections.
            if each.consumes and not (self.covers and each.ledger)
        }
        rebuilt = [each for each in participants if not self.covers and self._is_rebuilt(each)]
        return CommitRecord(self._log, covers, joint | dict.fromkeys(rebuilt))

    def _is_rebuilt(self, participant: Participant) -> bool:
        """Whether its output is left to the inputs' next run, which would write it beside any record."""
        ends = {batch.destination for batch in participant.buffer.batches}
        is_plain = not any(end.is_error_queue or end.owner in self._plan.recorded for end in ends)
        only_inserts = set(self._plan.recorded.values()) == {"insert"}
        return not self._context.mode.hosted and (self._plan.reruns or (only_inserts and is_plain))

    # What the coordinator asks

    def step(self, name: str) -> None:
        self._context.observer.step(name)

    def warn(self, code: str, message: str, may_fail: bool) -> None:
        self._context.warn(code, None, message, may_fail)

    def check(self) -> None:
        self._context.check()
        self._is_decided = not (self._is_early or self._is_ahead)
        self._tracker.intend(self._committing.participants, self._committing.record)
        self._calls.intend(self._scopes if self._is_decided else ())

    def decide(self) -> None:
        self._tracker.is_decided = True
        committing = [card for card in self._plan.inputs.values() if card.commits]
        verify_held({card.name: self._sessions.reader[card.name] for card in committing})
        for card in committing:
            self._redeliveries.rule_out_rivals(card)
        self._calls.decide(self._scopes)
        if self._plan.state.scope in self._scopes:
            self._state.write()

    def withdraw(self) -> None:
        self._state.revert()
        self._calls.withdraw()
        self._tracker.is_decided = False

    def announce(self) -> None:
        self._calls.tell()

    def before_commit(self, participant: Participant) -> None:
        self._tracker.catch_up()
        self._requests = list(participant.buffer.batches) if participant.is_service else []
        for card in self._sessions.link[participant].inputs if participant.consumes else ():
            self._readers[card.name].forget_salts()
            tell_rejections(participant.sources[card.name], card, self._outcomes, self._plan)

    def committed(self, participant: Participant, receipt: Receipt, seconds: float) -> None:
        self._tracker.committed(participant)
        # They go ahead of the other outputs, any of which may yet refuse their messages.
        for batch in self._requests:
            self._outcomes.note_written(batch.taken_numbers(), batch.destination.owner)
        self._requests = []
        self._context.count_written(participant, receipt, seconds)
        for end, count in receipt.messages.items():
            if count and self.may_repeat(participant, end.owner):
                self.ahead_of_inputs[str(end)] = None
            if count and self._plan.recorded.get(end.owner) == "insert":
                self._redeliveries.table_took_rows()
        if receipt.repeats:
            message = f"{participant} already had some redelivered messages, which were not written again."
            participant.host.warn("repeats-skipped", message, False)
        participant.pass_on_warnings(may_fail=False)
        self.settle(participant, committed=True)

    def may_repeat(self, participant: Participant, output: str) -> bool:
        return participant.ledger is None and output not in self._plan.resumable and not self._plan.requests

    def refused(self, participant: Participant, refusal: MessagesRefused, share: Share) -> None:
        """A target refused messages only as it was given them. Those with no try left are rejected."""
        self._tracker.will_change()
        batches, card = self._outcomes.batches, self._sessions.cards[participant][-1]
        place, known = (
            self._plan.card(card).place,
            [number for number in refusal.reasons if number in batches],
        )
        in_hand = [number for number in known if number not in batches[number].rejected]
        if self._refuses_only_reports(participant, refusal, known):
            return
        if len(in_hand) < len(refusal.reasons) or not participant.leave_out(()):
            # They use a try, and are rejected as the run fails or when they return.
            reason = refusal.reasons[known[0]] if known else str(refusal)
            subject = f" ({batches[known[0]].describe(known[0])})" if known else ""
            raise RunFailure(f"{place}: {reason}{subject}.", "work", tried=in_hand, culprits=known)
        may_put_off = self._is_early or not self._is_decided or self._state.is_written
        self._policy.hear(Blamed.at(place, refusal.reasons).complaints, (), card, may_put_off)
        rejected = {number for number in known if number in batches[number].rejected}
        rejected.update(self._policy.followers)
        participant.leave_out(rejected)
        self._outcomes.note_written(participant.buffer.delivered_among(rejected), card)
        for batch, numbers in () if self._is_early else batches.split(rejected):
            self._leave_out_elsewhere(batch, numbers, participant, share)
            self._policy.count_late(batch, numbers)
            self.report(batch, numbers)
            self.stage_errors(batch, numbers)
            self._sessions.accept()
        if not self._is_early:
            self._acknowledge()
            self._keep_state_up(share)

    def _refuses_only_reports(
        self, participant: Participant, refusal: MessagesRefused, known: Sequence[int]
    ) -> bool:
        """If it has refused what was built from rejections, leave that out."""
        ends, batches = participant.plan.destinations, self._outcomes.batches
        if len(known) < len(refusal.reasons) or any(
            number not in batches[number].rejected for number in known
        ):
            return False
        if any(end.is_error_queue for end in ends) or not participant.leave_out(known):
            return False
        card = next((end.owner for end in ends if self._plan.outputs[end.owner].reports), None)
        for number in known if card else ():
            complaint = Complaint(self._plan.outputs[card or ""].place, refusal.reasons[number])
            self._policy.cannot_report(batches[number].rejected[number], complaint, card)
        return card is not None

    def _keep_state_up(self, share: Share) -> None:
        """After a refusal. What the record will write and what the state holds must change as one."""
        if share.record:
            self._tracker.catch_up()
        if share.record and self._state.is_written:
            with self._log.database.exclusively():
                self._state.write()
                share.record.update(share.participants)
        elif not (self._is_decided or self._is_ahead) and self._changes_state:
            share.record = self._record(share.participants)

    def _leave_out_elsewhere(
        self, batch: Batch, numbers: Sequence[int], refuser: Participant, share: Share
    ) -> None:
        for output in self._plan.outputs.values():
            writer = self._sessions.writer[output.destination] if output.destination else None
            if (
                output.end
                and batch.card.name in output.takes
                and writer is not refuser
                and not output.only_fetches
            ):
                is_open = (
                    writer and (writer.buffer or writer in self._unsettled) and output.root == batch.card.name
                )
                is_open = is_open and not (writer and writer.buffer.delivered_among(set(numbers)))
                # Later messages may have built on its rows, as in a running balance.
                if len(batch) > 1 or (output.scope == "map" and self._context.report.bursts > 1):
                    is_open = is_open and not any(
                        output.name in own for own in self._plan.own_lookups.values()
                    )
                if not (writer and is_open and writer.leave_out(numbers)):
                    self._outcomes.note_written(numbers, output.name)

    # Rejections

    def stage_rejections(self, batch: Batch) -> None:
        new = {number for number, rejection in batch.rejected.items() if not rejection.staged}
        self._policy.count_streak(batch, new)
        if new:
            self.stage_errors(batch, sorted(new))

    def stage_errors(self, batch: Batch, numbers: Sequence[int]) -> None:
        end = batch.card.error_queue
        assert end is not None
        for number in (number for number in numbers if batch.rejected[number].due is not None):
            batch.rejected[number].staged = True
        if not (numbers := [number for number in numbers if batch.rejected[number].due is None]):
            return
        writer = self._sessions.writer[end]
        try:
            writer.stage(errors := error_batch(batch, numbers, self._sessions.link[writer], self._plan.name))
            self._tracker.staged(errors)
        except MessagesRefused as refused:
            number, why = next(iter(refused.reasons.items()))
            reason = batch.rejected[number].reason
            raise RunFailure(f"{reason}\n    It stays on its source, since the error queue {why}.") from None
        self._redeliveries.note_rejected(batch, numbers)
        shown = self._context.report.rejections if self._context.dry else self._shown[batch.card.name]
        for number in numbers:
            batch.rejected[number].staged = True
            if len(shown) < SHOWN_REJECTIONS:
                shown.append(Rejected(batch.card.name, batch.rejected[number].reason, str(end)))

    def unshow(self, card: Input) -> None:
        self._shown[card.name] = []

    # Inputs

    def settle(self, participant: Participant, committed: bool) -> None:
        """Its inputs have been consumed, as far as their fates say so, or have gone back."""
        if participant in self._unsettled:
            self._unsettled.remove(participant)
        self._tracker.settled(participant, committed)
        for card in self._sessions.link[participant].inputs:
            reader, held = self._readers[card.name], list(self._outcomes.held(card))
            is_whole = committed and not any(Fate.RETURNED in b.fates for b in self._outcomes.fetched(card))
            self._outcomes.settle(card, committed)
            reader.settled(committed)
            self._calls.input_settled(reader, is_whole)
            if card.commits and not card.is_served:
                self._tell_ledgers(reader, is_whole)
            if committed:
                self._record_progress(card, held)
        self._poison.holding(
            sum(r.held for r in self._readers.values() if r.card.drives and self._outcomes.is_open(r.card))
        )

    def _tell_ledgers(self, reader: InputReader, is_consumed: bool) -> None:
        card, sessions = reader.card, self._sessions
        ledgers = [
            each.ledger for each in sessions if each.ledger and card.name in sessions.link[each].marked
        ]
        floor = reader.reached[1] if reader.reached else None
        for ledger in [*ledgers, self._log.ledger]:
            if ledger.markers:
                ledger.source_settled(
                    card.endpoint, is_consumed, reader.link.sessions_opened, reader.empty_at, floor
                )

    def _record_progress(self, card: Input, batches: Sequence[Batch]) -> None:
        rejections = self._context.report.rejections
        rejections += self._shown[card.name][: SHOWN_REJECTIONS - len(rejections)]
        self.unshow(card)
        try:
            self._log.mark()
            self._policy.input_committed(card, batches)
            self._poison.progressed(
                sum(len(b) - b.fates.count(Fate.RETURNED) for b in batches if card.drives)
            )
        except AdapterError as error:
            # The commit stands, and these only decide how soon something is forgotten or set aside.
            self._context.warn("state", None, str(error), may_fail=False)

    def release(self) -> None:
        """Roll back whatever is still open, as a kept queue is after every run."""
        self._tracker.interrupted(self.is_recorded)
        for participant in self._sessions:
            for batch in (batch for batch in participant.buffer.batches if batch.delivered):
                end = batch.destination
                if self.may_repeat(participant, end.owner):
                    self.ahead_of_inputs[str(end)] = None
                if not end.is_error_queue:
                    self._context.report.outputs[end.owner].written += len(batch.delivered)
            participant.rollback()
            participant.pass_on_warnings(may_fail=False)
            self.settle(participant, committed=False)
        self._tracker.release()
        self._state.end()
        self.acknowledger.end()

    def tidy(self) -> None:
        self._sessions.tidy()
