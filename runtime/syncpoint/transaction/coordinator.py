"""Commits participants in order, handles refused messages, and recovers interrupted commits.

A client lists its participants in this order: those that only write, the one that both writes and consumes,
and those that only consume. So no input is acknowledged before every output is durable. The comments in
`Coordinator.commit` say what a crash does at each point.
"""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import msgspec

from syncpoint.adapter import AdapterError, TargetCard, size_of
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.transaction import markers
from syncpoint.transaction.markers import Marks
from syncpoint.transaction.model import Destination, Host, MessagesRefused, SessionPlan
from syncpoint.transaction.participant import Participant, Receipt
from syncpoint.transaction.record import Address, CommitLog, CommitRecord, Part, PartState, StoredBatch
from syncpoint.transaction.staging import OutputBatch
from syncpoint.transaction.states import COMMIT, Commit, Event


class Client(Host):
    """The owner of a commit: a map, a service, a program or a command."""

    def refused(self, participant: Participant, refusal: MessagesRefused, share: "Share") -> None:
        """Handle refused messages: stage them elsewhere, let them be retried, or raise RunFailure."""
        raise RunFailure(f"{refusal}.", "work", culprits=list(refusal.reasons)) from refusal

    def check(self) -> None:
        """The last chance to raise RunFailure before any output becomes visible."""

    def decide(self) -> None:
        """Make the client's own changes to the state, in the transaction that writes the commit record."""

    def may_withdraw(self, failure: BaseException) -> bool:
        return True

    def withdraw(self) -> None:
        """Undo `decide`, in the transaction that deletes the record."""

    def announce(self) -> None:
        """The commit can no longer be undone, so the client may announce it to others."""

    def before_commit(self, participant: Participant) -> None: ...

    def committed(self, participant: Participant, receipt: Receipt, seconds: float) -> None: ...


class Share(msgspec.Struct, eq=False):
    """One client's participants in a commit."""

    client: Client
    participants: list[Participant]
    record: CommitRecord | None = None
    log: CommitLog | None = None
    """Where to record which requests a web service has accepted."""


class Coordinator:
    """One commit. If a method raises RunFailure, the clients roll back whatever has not committed."""

    def __init__(self, *shares: Share) -> None:
        self._shares = shares
        self.state = Commit.OPEN

    def commit(self) -> None:
        try:
            # A crash during these steps changes nothing: the inputs are redelivered and processed again.
            self._for_each(lambda share, participant: participant.prepare())
            for share in self._shares:
                share.client.check()
            self._decide()
            # After a crash here, recovery finishes the commit from its record. With no record, the inputs are
            # redelivered. An output that has committed then skips them by its markers, or gets duplicates.
            self._for_each(self._commit)
            self._show()
            self._move(Event.FINISHED)
        except Exception as failure:
            self._fail(failure)
            raise
        for _, participant in self._in_order():
            # A participant that had nothing left to write must release its locks.
            if not participant.holding:
                participant.rollback()

    def commit_ahead(self, first: Collection[Participant]) -> None:
        """Prepare all participants, but commit only `first`. Another coordinator commits the rest."""
        self._for_each(lambda share, participant: participant.prepare())
        for share in self._shares:
            share.client.check()
        self._for_each(lambda share, each: self._commit(share, each) if each in first else None)

    def try_out(self) -> None:
        """Find out which messages the targets would refuse, and commit nothing."""
        try:
            self._for_each(lambda share, participant: participant.try_out())
        finally:
            for _, participant in self._in_order():
                participant.take_back()

    def _move(self, event: Event) -> None:
        self.state = COMMIT[self.state, event]

    def _in_order(self) -> list[tuple[Share, Participant]]:
        listed = [(share, participant) for share in self._shares for participant in share.participants]
        if len(self._shares) > 1:
            listed.sort(key=lambda pair: (pair[1].consumes, pair[1].consumes and not pair[1].buffer))
        return listed

    def _for_each(self, action: Callable[[Share, Participant], None]) -> None:
        """Run the action on each participant. Start over after a refusal, which can change any output."""
        done: set[Participant] = set()
        while due := next(
            (pair for pair in self._in_order() if pair[1].is_due and pair[1] not in done), None
        ):
            share, participant = due
            try:
                action(share, participant)
                done.add(participant)
            except MessagesRefused as refusal:
                share.client.refused(participant, refusal, share)
                self._note(share)
                done.clear()

    def _records(self) -> list[CommitRecord]:
        return [share.record for share in self._shares if share.record]

    def _decide(self) -> None:
        if self.state is not Commit.OPEN or not (records := self._records()):
            return
        step = self._shares[0].client.step
        step("before the decision")
        self._move(Event.RECORDING)
        with _in_the_state(), records[0].log.database.exclusively():
            for share in self._shares:
                share.client.decide()
                if share.record:
                    share.record.write(share.participants)
        self._move(Event.RECORDED)
        step("after the decision")
        if not self._has_output():
            self._show()

    def _has_output(self) -> bool:
        return any(participant.buffer for _, participant in self._in_order())

    def _commit(self, share: Share, participant: Participant) -> None:
        client = share.client
        only_rejects = not participant.consumes and all(
            batch.destination.is_error_queue for batch in participant.buffer.batches
        )
        client.step(f"before commit of {participant}")
        client.before_commit(participant)
        started = time.monotonic()
        receipt = participant.commit(lambda marks: self._note(share, marks))
        seconds = time.monotonic() - started
        shows = not (only_rejects and self._records() and self._has_output())
        if shows:
            self._move(Event.SHOWN)
        client.step(f"after commit of {participant}")
        if share.record:
            with self._noting(share):
                share.record.committed(participant)
        if shows:
            self._show()
        client.committed(participant, receipt, seconds)

    def _show(self) -> None:
        self._move(Event.SHOWN)
        for share in self._shares:
            share.client.announce()

    def _note(self, share: Share, taken: Sequence[Marks] = ()) -> None:
        """Save the commit's progress in the state, so that less is repeated after a crash."""
        record = share.record if self.state is not Commit.OPEN else None
        if log := record.log if record else share.log if taken else None:
            with self._noting(share), log.database.unsynced():
                log.mark(taken)
                if record:
                    record.update(share.participants)

    @contextmanager
    def _noting(self, share: Share) -> Iterator[None]:
        try:
            yield
        except AdapterError as error:
            share.client.warn("state", f"A commit's progress was not saved, so it may repeat: {error}", False)

    def _fail(self, failure: Exception) -> None:
        has_shown = self.state is Commit.STANDING or any(p.may_have_shown for _, p in self._in_order())
        if self.state is Commit.DECIDED and not all(s.client.may_withdraw(failure) for s in self._shares):
            has_shown = True
        if has_shown:
            with suppress(AdapterError, RunFailure):
                self._show()
            for share in self._shares:
                if share.record:
                    self._note(share)
                    with suppress(AdapterError):
                        share.record.abandon()
        elif self.state is not Commit.OPEN and not self._withdraw():
            # Announce nothing. The record may still be stored, and recovery acts on what it finds.
            self._move(Event.SHOWN)
        self._move(Event.FAILED)

    def _withdraw(self) -> bool:
        records = self._records()
        try:
            with records[0].log.database.exclusively():
                for share in self._shares:
                    share.client.withdraw()
                for record in records:
                    record.withdraw()
        except AdapterError:
            return False
        return True


@contextmanager
def _in_the_state() -> Iterator[None]:
    try:
        yield
    except AdapterError as error:
        raise resource_failure("the state", error) from error
    except ValueError as error:
        raise RunFailure(f"the output cannot be recorded in the state: {error}.") from None


def _adding(end: Destination) -> TargetCard:
    """Parked records must be appended, because their file already has the other records."""
    return replace(end.card, on_success="append") if end.endpoint.capabilities.joins_records else end.card


class Recoverer(Client):
    """Finishes the commits that its owner's processes left unfinished, by writing the recorded messages."""

    def __init__(self, log: CommitLog) -> None:
        self.log = log

    def locate(self, address: Address) -> Destination | None:
        """The current destination for a stored address, with the card from `Address.card`, or None."""

    def refused(self, participant: Participant, refusal: MessagesRefused, share: Share) -> None:
        parked = [
            StoredBatch(
                Address.of(batch.destination, _adding(batch.destination)),
                batch.name,
                list(participant.buffer.messages(batch, indexes)),
            )
            for batch in participant.buffer.batches
            if (indexes := batch.indexes_of(refusal.reasons))
        ]
        participant.leave_out(refusal.reasons)
        with _in_the_state(), self.log.database.exclusively():
            self.park(parked, str(refusal))
            if share.record:
                share.record.update(share.participants)

    def park(self, batches: Sequence[StoredBatch], reason: str) -> None:
        self.log.add(batches, PartState.PARKED, reason)
        self._tell_parked(reason)

    def _tell_parked(self, reason: str) -> None:
        self.warn(
            "parked", f"Output of an interrupted commit is parked: {reason}. See: syncpoint status", False
        )

    def finish(self, part: Part) -> None:
        """Write the part, unless a marker shows that the target has already committed it."""
        with _in_the_state():
            participant = self._restore(part)
        if participant is None:
            return
        record = CommitRecord(self.log)
        record.parts[participant] = part
        share = Share(self, [participant], record)
        coordinator = Coordinator(share)
        coordinator.state = Commit.STANDING
        try:
            coordinator.commit()
            with suppress(RunFailure):
                self.finished(participant)
                for each in share.participants:
                    each.tidy()
        finally:
            for each in share.participants:
                each.close()

    def finished(self, participant: Participant) -> None:
        """Called after the participant's part is removed from the record, while its session is open."""

    def _restore(self, part: Part) -> Participant | None:
        header = part.header
        found = [self.locate(address) for address in header.addresses]
        ends = [end for end in found if end]
        if len(ends) < len(found):
            gone = header.addresses[found.index(None)]
            part.state, part.reason = PartState.PARKED, f"no card writes to {gone} any more"
            self.log.store(part, ())
            self._tell_parked(part.reason)
            return None
        plan = SessionPlan(ends[0].endpoint.connector, {}, ends, header.log, is_concurrent=True)
        participant, first = Participant(plan, self), 0
        participant.part, participant.may_have_committed = header.marker, True
        participant.verify_part = self.log.require_presence
        participant.extra_markers = {name: markers.decode(data) for name, data in header.markers.items()}
        for stored, (count, start, skipped) in zip(self.log.batches(part), header.batches, strict=True):
            end, numbers = ends[header.addresses.index(stored.address)], range(first, first := first + count)
            batch = OutputBatch(end, stored.name, stored.messages, numbers, size_of(stored.messages))
            batch.left_out = {*range(start), *skipped}
            participant.add(batch)
            participant.accept()
        return participant
