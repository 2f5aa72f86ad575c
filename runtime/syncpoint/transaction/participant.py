"""Stages one session's output, and commits it. No other code calls `Session.commit`."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import compress, islice

import msgspec

from syncpoint.adapter import (
    AdapterError,
    MarkerLog,
    Message,
    OutcomeUnknown,
    Refused,
    Session,
    Target,
    Unavailable,
)
from syncpoint.failure import RunFailure
from syncpoint.transaction import states
from syncpoint.transaction.connection import Connection
from syncpoint.transaction.dispatch import Dispatch, StagedDispatch
from syncpoint.transaction.markers import Marker, MarkerLedger, Marks
from syncpoint.transaction.model import Destination, Host, MessagesRefused, SessionPlan
from syncpoint.transaction.staging import OutputBatch, StagingBuffer
from syncpoint.transaction.states import Event, Verdict

_NOTE_EVERY = 0.05
"""Seconds between saves of the accepted requests. A crash repeats only the requests since the last save."""
_PROOF = 100
"""If a table has this many of a commit's rows, the commit succeeded, and the other rows are not tried."""


class Receipt(msgspec.Struct):
    """What one commit wrote."""

    messages: Counter[Destination] = msgspec.field(default_factory=Counter)
    size: Counter[Destination] = msgspec.field(default_factory=Counter)
    repeats: int = 0


class Participant(Connection):
    """Methods raise RunFailure, and those that write also MessagesRefused."""

    def __init__(self, plan: SessionPlan, host: Host, state_markers: MarkerLedger | None = None) -> None:
        """A web service cannot store markers, so `state_markers` is used for it."""
        super().__init__(plan, host)
        self.is_service = self.capabilities.takes_requests
        self._state_markers = state_markers if self.is_service else None
        keeps_copy = plan.keeps_copy or self.capabilities.remote or not self.capabilities.savepoints
        self.buffer = StagingBuffer(plan.connector.resource.state, keeps_copy)
        self._is_prepared = False
        self._reset()

    def _reset(self) -> None:
        self.buffer.clear()
        self.holding = self.has_failed = False
        self.part: str | None = None
        """The id of this participant's part of a commit record."""
        self.verify_part: Callable[[], None] = lambda: None
        """Raises RunFailure if another process may have written the part and then deleted its marker."""
        self.extra_markers: dict[str, Marker] = {}
        self.may_have_committed = False
        """Another process crashed while it was committing this same output."""
        self._given: list[tuple[OutputBatch, Sequence[int]]] = []
        """For each batch, in order, the indexes of the messages that the session has received."""
        self._savepoint: int | None = None
        """How many batches the session had received at its savepoint."""
        self._doubt = None
        self._doubted: dict[OutputBatch, Sequence[int]] = {}

    def _move(self, event: Event) -> None:
        super()._move(event)
        self._is_prepared = False
        if event in (Event.UNDONE, Event.COMMITTED, Event.LOST):
            self._given, self._savepoint = [], None

    def _has_output(self) -> bool:
        return bool(self.buffer)

    def _interrupted(self, error: AdapterError) -> None:
        self._note_delivered(error.delivered)
        if isinstance(error, OutcomeUnknown):
            self._doubted |= dict(self._given)

    def close(self) -> None:
        self.claimed = False
        self._disconnect()
        self._reset()

    # Staging

    def call(self, end: Destination, name: str, request: Message) -> Message | str:
        """Return the web service's reply, or the reason why it refused the request."""
        try:
            self.vet(OutputBatch(end, name, [request], [0], 0))
            return self._attempt(lambda _: self.targets[end].call(name, [request]))[0]
        except MessagesRefused as refused:
            return refused.causes[0]
        finally:
            self._doubt = None
            self.pass_on_warnings(may_fail=False)

    def sends_side_by_side(self) -> bool:
        self.open()
        return any(target.sender for target in self.targets.values())

    def call_all(self, dispatch: Dispatch) -> None:
        # A repeated call must not cause the warning for a repeated commit.
        try:
            while not dispatch.is_over:
                self._attempt(lambda _: dispatch.advance(self.targets))
                self._doubt = self._doubt if dispatch.doubted else None
        finally:
            self._doubt = None
            self.pass_on_warnings(may_fail=False)

    def stage(self, batch: OutputBatch) -> None:
        """Add the batch, and try it at once. After a refusal, all batches not yet accepted are taken back."""
        self.vet(batch)
        self.add(batch)
        try:
            self.try_out(only_puts=True)
        except MessagesRefused as refused:
            if self._savepoint is not None and self._savepoint < self.buffer.accepted:
                raise RunFailure(
                    f"{self} now refuses a message that it accepted before: {refused}."
                ) from None
            self.take_back()
            raise

    def vet(self, batch: OutputBatch) -> None:
        def ask(_: Session) -> None:
            try:
                self.targets[batch.destination].vet(batch.name, self.buffer.messages(batch, unsent))
            except Refused as refusal:
                causes = {batch.numbers[unsent[index]]: why for index, why in refusal.reasons.items()}
                raise MessagesRefused(batch.address, causes) from None

        if unsent := batch.unsent():
            self._attempt(ask)
        batch.is_vetted = True

    def add(self, batch: OutputBatch) -> None:
        """Add the batch, except messages that markers show the target has. `try_out` finds refusals."""
        origins, batch.origins = batch.origins, None
        if origins and (ledger := self.ledger or self._state_markers):
            self.open()
            key = batch.destination.key if self.ledger else batch.destination.full_key
            batch.marks = Marks.of(origins, key)
            if origins.redelivered:
                self.current_ledger()
            batch.repeats.update(ledger.known(origins, key))
        self.buffer.batches.append(batch)

    def try_out(self, only_puts: bool = False) -> None:
        """Find out which messages the target refuses, using only steps that can be undone."""
        if self.may_have_committed and self.plan.markers:
            self.open()
            for batch in self.buffer.batches if self.ledger and self.part in self.ledger.markers else ():
                batch.repeats.update(batch.unsent())
        for batch in () if only_puts else self.buffer.batches:
            if not batch.is_vetted:
                self.vet(batch)
        if self.capabilities.savepoints and self.buffer:
            self._attempt(self._give)

    def _give(self, session: Session) -> None:
        """Give the session all staged output that it does not have yet."""
        if self.state is states.Session.STALE:
            assert self.can_start_over
            # A rollback would return the fetched messages to their source.
            (session.restore if self.holding else session.rollback)()
            self._move(Event.UNDONE)
        batches, has_savepoints = self.buffer.batches, self.capabilities.savepoints
        while (at := len(self._given)) < len(batches):
            if has_savepoints and at in (0, self.buffer.accepted) and self._savepoint != at:
                session.savepoint()
                self._savepoint = at
            batch, unsent = batches[at], batches[at].unsent()
            self._move(Event.GIVEN)
            self._given.append((batch, unsent))
            try:
                if unsent or batch.names_empty_file:
                    self.targets[batch.destination].put(batch.name, self.buffer.messages(batch, unsent))
            except Refused as refusal:
                if not has_savepoints:
                    raise
                session.restore()
                del self._given[self._savepoint :]
                self._forgive(batch, {unsent[index]: why for index, why in refusal.reasons.items()})

    def _forgive(self, batch: OutputBatch, refused: Mapping[int, str]) -> None:
        """Skip refused rows that we wrote ourselves earlier. Raises MessagesRefused for the others."""
        own = {index for index in refused if batch.numbers[index] in batch.written_before}
        if (self._doubt or self.may_have_committed) and not self.ledger:
            held = self._held(batch, refused)
            if self.may_have_committed and len(held) == len(batch.unsent()) >= _PROOF:
                self.buffer.drop_after(batch)
            # A commit is atomic. So the rows that differ are ours too, and were updated later.
            own |= set(refused) if held and len(refused) == len(batch.unsent()) else held
        elif batch.perhaps_written and not any(unsent for _, unsent in self._given):
            suspects = [index for index in batch.unsent() if batch.numbers[index] in batch.perhaps_written]
            # A commit is atomic. So one equal row among new rows is a duplicate from the sender.
            own |= self._held(batch, suspects) if all(index in refused for index in suspects) else set()
        batch.repeats |= own
        if causes := {batch.numbers[index]: why for index, why in refused.items() if index not in own}:
            raise MessagesRefused(batch.address, causes)

    def _held(self, batch: OutputBatch, indexes: Collection[int]) -> set[int]:
        """The indexes of the messages that the target already has, with the same values."""
        asked = sorted(indexes)
        answers = self.targets[batch.destination].holds(batch.name, self.buffer.messages(batch, asked))
        return set(compress(asked, answers))

    def _each_given(self) -> Iterator[tuple[OutputBatch, int]]:
        return ((batch, index) for batch, indexes in self._given for index in indexes)

    def _note_delivered(self, count: int) -> None:
        for batch, index in islice(self._each_given(), count):
            batch.delivered.append(index)

    def _refusal(self, refusal: Refused) -> MessagesRefused:
        """Convert a refusal, whose indexes count all messages that the session has received."""
        given = islice(enumerate(self._each_given()), max(refusal.reasons) + 1)
        causes = {batch.numbers[i]: refusal.reasons[at] for at, (batch, i) in given if at in refusal.reasons}
        self._note_delivered(refusal.delivered)
        if self._given:
            self._move(Event.LEFT_OUT)
            # A commit that was refused may have ended the transaction.
            self._savepoint = None
        return MessagesRefused(", ".join(map(str, self.plan.destinations)), causes or refusal.reasons)

    def accept(self) -> None:
        """Accept the staged batches. From now on, `leave_out` can remove messages, but `take_back` cannot."""
        if not self.buffer.keeps_copy:
            self.try_out(only_puts=True)
        self.buffer.accept()

    def take_back(self) -> None:
        accepted = self.buffer.accepted
        self.buffer.take_back()
        if not (accepted or self.holding):
            # A return to a savepoint would keep the transaction's locks.
            self.rollback()
        elif len(self._given) > accepted and self._savepoint == accepted:
            self._attempt(lambda session: session.restore() if self._given else None)
            del self._given[accepted:]
        elif len(self._given) > accepted:
            self._move(Event.LEFT_OUT)

    @property
    def can_start_over(self) -> bool:
        """Whether the session's writes can be undone, and then repeated."""
        if self.buffer.accepted and not self.buffer.keeps_copy:
            return False
        return not self.holding or self.state is states.Session.CLEAN or self._savepoint == 0

    def leave_out(self, numbers: Collection[int]) -> bool:
        """Commit without the output of these input messages, if that can be done."""
        found = [(batch, batch.indexes_of(numbers)) for batch in self.buffer.batches]
        needs_undoing = any(indexes for _, indexes in found[: len(self._given)]) or not self.buffer.keeps_copy
        if (needs_undoing or self.state is states.Session.STALE) and not self.can_start_over:
            return False
        for batch, indexes in found:
            batch.leave_out(indexes)
        if needs_undoing and self._given:
            self._move(Event.LEFT_OUT)
        return True

    def discard_writes(self) -> bool:
        """Drop all staged output but keep the fetched inputs. Returns false if that is impossible."""
        if not self.holding:
            self.rollback()
            return True
        if self._session is None or (self.state is not states.Session.CLEAN and self._savepoint != 0):
            return False
        if self.state is not states.Session.CLEAN:
            self._move(Event.LEFT_OUT)
        self.buffer.clear()
        return True

    # Committing

    @property
    def consumes(self) -> bool:
        """Its commit changes a source: it consumes messages, or stores how far a file has been read."""
        return self.holding and any(card.resume or not card.keep for card in self.plan.sources.values())

    @property
    def is_due(self) -> bool:
        return bool(self.buffer) or self.consumes

    @property
    def may_have_shown(self) -> bool:
        return self._doubt is not None or self.buffer.has_delivered

    def prepare(self) -> None:
        """Do the steps that can fail, if they make nothing visible and block nobody."""
        self.try_out()
        if self.capabilities.savepoints or (self.capabilities.transactional and self.capabilities.remote):
            self._attempt(self._prepare)

    def _prepare(self, session: Session) -> None:
        self._give(session)
        if not self._is_prepared:
            session.prepare()
        self._is_prepared = True

    def markers(self) -> dict[str, Marker]:
        """The markers that this commit adds to the log. Skipped duplicates get new markers too."""
        marks = [
            batch.marks.only(set(range(len(batch.numbers))) - batch.left_out)
            if batch.left_out
            else batch.marks
            for batch in self.buffer.batches
            if batch.marks
        ]
        return self.ledger.make(marks) | self.extra_markers if self.ledger else {}

    def commit(self, note: Callable[[Sequence[Marks]], None]) -> Receipt:
        """Commit. For a web service, `note` is called regularly with the requests accepted so far."""
        self.has_failed = True
        if self.is_service:
            is_parallel = any(next(b.each_unsent(), None) is not None for b in self.buffer.batches)
            is_parallel = is_parallel and self.sends_side_by_side()
            (self._send_side_by_side if is_parallel else self._send_singly)(note)
            self.confirm_refusals()
        elif self.capabilities.transactional or self.holding or any(b.unsent() for b in self.buffer.batches):
            self._attempt(self._commit)
        receipt = Receipt()
        for batch in self.buffer.batches:
            receipt.messages[batch.destination] += len(batch.delivered) + len(batch.unsent())
            receipt.size[batch.destination] += batch.size
            receipt.repeats += len(batch.repeats)
        if self.ledger:
            self.ledger.committed()
        if self.state is states.Session.STALE:
            self.rollback()
        self._is_new = False
        self._reset()
        return receipt

    def _commit(self, session: Session) -> None:
        ledger, log = self.ledger, self._log
        markers = self.markers()
        if ledger and log and (markers or ledger.needs_tidying):
            if self.state is states.Session.STALE:
                # Do this first, because the rollback releases the log's lock.
                self._prepare(session)
            if self._has_landed(ledger, log):
                session.rollback()
                return self._move(Event.UNDONE)
        else:
            log = None
        self._prepare(session)
        if ledger and log:
            ledger.write(log, markers)
        session.commit()
        self._move(Event.COMMITTED)
        return self._warn_if_repeated()

    def _has_landed(self, ledger: MarkerLedger, log: MarkerLog) -> bool:
        """Whether the target already has this commit. If not, no other worker can now write it."""
        is_shared = self.capabilities.markers == "shared"
        if is_shared:
            log.lock()
            ledger.read(log)
        landed = ledger.last_write_landed() if self._doubt else None
        if landed or self.part in ledger.markers:
            return True
        if landed is not None:
            self._doubt = None
        self.verify_part()
        if self.buffer and (is_shared or self._is_new):
            # The log is locked, so any worker that gets these messages later will see our marker.
            self.host.verify_sources()
        for at, batch in enumerate(self.buffer.batches):
            if batch.marks and (theirs := set(ledger.overtaken(batch.marks)) - batch.repeats):
                batch.repeats |= theirs
                if at < len(self._given):
                    raise Unavailable("another worker has written some of these messages.")
        return False

    def _warn_if_repeated(self) -> None:
        if self._doubt:
            message = f"A commit on {self} had an unknown outcome and was repeated: it may hold duplicates."
            self.host.warn("possible-duplicates", message, False)
        self._doubt, self._doubted = None, {}

    def _send_side_by_side(self, note: Callable[[Sequence[Marks]], None]) -> None:
        dispatch = StagedDispatch(self.buffer, self.host.before_send, note)
        try:
            while not dispatch.is_over:
                self._attempt(lambda _: dispatch.advance(self.targets))
                if not dispatch.doubted:
                    self._warn_if_repeated()
        finally:
            self._doubted = dispatch.doubted_indexes()
        if dispatch.causes:
            raise MessagesRefused(", ".join(map(str, self.plan.destinations)), dispatch.causes)

    def _send_singly(self, note: Callable[[Sequence[Marks]], None]) -> None:
        """A request cannot be undone, so each request is its own commit."""
        taken: dict[OutputBatch, list[int]] = {}
        noted_at = time.monotonic()

        def send(session: Session) -> None:
            if self.state is states.Session.STALE:
                session.rollback()
                self._move(Event.UNDONE)
            self._move(Event.GIVEN)
            self._given = [(batch, [index])]
            self.targets[batch.destination].put(batch.name, self.buffer.messages(batch, [index]))
            session.prepare()
            session.commit()
            self._move(Event.COMMITTED)

        def note_taken() -> None:
            if taken:
                note([each.marks.only(indexes) for each, indexes in taken.items() if each.marks])
                taken.clear()

        try:
            for batch in self.buffer.batches:
                for index in batch.unsent():
                    self.host.before_send()
                    self._attempt(send)
                    self._warn_if_repeated()
                    batch.delivered.append(index)
                    taken.setdefault(batch, []).append(index)
                    if time.monotonic() - noted_at > _NOTE_EVERY:
                        note_taken()
                        noted_at = time.monotonic()
        except (RunFailure, MessagesRefused):
            note_taken()
            raise
        note_taken()

    def verdicts(self) -> Iterator[tuple[int, Verdict]]:
        """For each staged message of an unfinished commit, yield its input's number and its outcome."""
        for batch in self.buffer.batches:
            done, doubted = {*batch.delivered, *batch.repeats}, set(self._doubted.get(batch, ()))
            for index, number in enumerate(batch.numbers):
                if index in done or index in batch.left_out:
                    yield number, Verdict.DELIVERED if index in done else Verdict.REFUSED
                else:
                    yield number, Verdict.UNKNOWN if index in doubted else Verdict.NOT_SENT

    def rollback(self) -> None:
        """Never fails: closing the session rolls back too."""
        try:
            if self._session and (self.holding or self.state is not states.Session.CLEAN):
                self._session.rollback()
                self._move(Event.UNDONE)
        except AdapterError:
            self._disconnect()
        self._reset()

    def tidy(self) -> None:
        """Drop the markers that are no longer needed, in a commit of their own."""
        if self.ledger and self.ledger.needs_tidying and not self.is_due and not self.holding:
            self.host.step(f"before tidying {self}")
            self.commit(lambda marks: None)


def send_at_once(
    session: Session, target: Target, name: str, messages: Sequence[Message]
) -> Mapping[int, str]:
    """Send a protocol's own messages, outside any transaction. Their sender repeats them if needed. Returns
    the reason, by index, for each message that the target refused. Raises AdapterError."""
    try:
        target.vet(name, messages)
    except Refused as refusal:
        if rest := [message for index, message in enumerate(messages) if index not in refusal.reasons]:
            send_at_once(session, target, name, rest)
        return refusal.reasons
    target.put(name, messages)
    session.prepare()
    session.commit()
    return {}
