"""One link of the plan, live: its adapter session, and everything about making one commit happen.

A session that holds no input messages can be lost and opened again without the run noticing: what it was
to write is still in the outbox. One that holds messages cannot, since they have gone back to their source.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from syncpoint.adapter import (
    AdapterError,
    MarkerLog,
    Message,
    OutcomeUnknown,
    Refused,
    Session,
    Source,
    SourceCard,
    Target,
    Unavailable,
)
from syncpoint.adapter.errors import is_misconfigured
from syncpoint.engine.control import RunContext
from syncpoint.engine.markers import Ledger
from syncpoint.engine.outbox import Outbox, Sent
from syncpoint.engine.reconnect import Patience
from syncpoint.engine.spool import Parcel
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.plan.model import Destination, Input, Link

T = TypeVar("T")


class MessagesRefused(Exception):
    def __init__(self, where: object, reasons: Mapping[int, str]) -> None:
        self.reasons = {number: f"{where} refused it: {why.rstrip('.')}" for number, why in reasons.items()}
        """By the number of the input message."""


class LiveLink:
    def __init__(self, link: Link, context: RunContext) -> None:
        self.link, self._context = link, context
        plan, self._capabilities = context.plan, link.connector.capabilities
        owners = [*link.inputs, *(plan.card(end.owner) for end in link.destinations)]
        self.reconnect = next((card.settings.reconnect for card in owners if card.settings.reconnect), None)
        self.cards = [card.name for card in owners]
        marked = [plan.inputs[name] for name in link.marked]
        self.ledger = Ledger(marked, concurrent=plan.ordering == "none") if link.markers else None
        self._eager = self._capabilities.savepoints and not context.dry
        keeps_copy = not context.dry and (self._capabilities.remote or not self._eager)
        self.outbox = Outbox(link.connector.resource.state, self.ledger, keeps_copy)
        self.sources: dict[str, Source] = {}
        self.targets: dict[Destination, Target] = {}
        self.holding = self.claimed = False
        self._session: Session | None = None
        self._log: MarkerLog | None = None
        self._in_step = self._eager
        """The session has been given all that the outbox has accepted."""
        self._has_savepoint = self._reopened = False
        self._touched = False
        """The session has been given anything since its last commit."""
        self._doubt: OutcomeUnknown | None = None

    # Reaching the resource

    def open(self) -> None:
        if self.link.inputs or not self._context.dry:
            self._persist(lambda _: None)

    def _connect(self) -> Session:
        link, dry = self.link, self._context.dry
        session = self._session = link.connector.adapter.open(link.connector.resource)
        self.sources = {card.name: session.source(self._source_card(card)) for card in link.inputs}
        self.targets = {
            end: session.target(replace(end.card, work=self._context.work))
            for end in link.destinations
            if not dry
        }
        if link.markers and self.ledger and not dry:
            self._log = session.markers(link.markers)
            self.ledger.read(self._log, everything=True)
        return session

    def _source_card(self, card: Input) -> SourceCard:
        mode = self._context.mode
        if mode.dry:
            return replace(card.source_card, keep=True, resume=False)
        # A served session outlives the run, so the run's quantity does not bound it.
        outlives = mode.serving and card.is_queue and card.consumed and not card.claims
        return replace(
            card.source_card, restart=mode.restart, quantity=None if outlives else card.source_card.quantity
        )

    def _persist(self, action: Callable[[Session], T]) -> T:
        """Do something on the session, opening another and trying again while that is safe."""
        patience = Patience(self.reconnect, self._context)
        while True:
            connected = self._session is not None
            try:
                session = self._session or self._connect()
                connected = True
                result = action(session)
            except Refused:
                raise
            except AdapterError as error:
                self._recover(error, connected, patience)
            else:
                patience.rewarded()
                return result

    def _recover(self, error: AdapterError, connected: bool, patience: Patience) -> None:
        """Wait for the next try, or raise RunFailure."""
        self.outbox.note_delivered(error.delivered)
        if isinstance(error, OutcomeUnknown):
            self._doubt = error
        needs_person = is_misconfigured(error) and not connected and not self.outbox
        may_pass = isinstance(error, Unavailable | OutcomeUnknown) and not needs_person
        can_retry = may_pass and self._capabilities.remote and not (self.holding or self.claimed)
        self._disconnect()
        failure = resource_failure(self.link, self._doubt or error)
        if self._context.control.finish and self.link.inputs:
            can_retry = False
        try:
            if can_retry and patience.wait_or_give_up(failure, getattr(error, "retry_after", 0)):
                return
        except RunFailure:
            # A stop or a timeout must not hide that a commit's outcome is unknown.
            if not self._doubt:
                raise
        raise failure from error

    def _disconnect(self) -> None:
        if self._session is not None:
            self._session.close()
            self._touched = False
            self.pass_on_warnings(may_fail=False)
        self._session, self._has_savepoint, self._reopened = None, False, True
        self._in_step = self._eager and not self.outbox

    def pass_on_warnings(self, may_fail: bool = True) -> None:
        for code, message in self._session.take_warnings() if self._session else ():
            self._context.warn(code, self.cards[0], message, may_fail)

    # Reading

    def fetch(self, card: str, limit: int, wait: float, room: int) -> list[Message]:
        messages = self._persist(lambda _: self.sources[card].fetch(limit, wait, room))
        self.holding = self.holding or bool(messages)
        return messages

    def ask(self, card: str, question: Callable[[Source], T]) -> T:
        return self._persist(lambda _: question(self.sources[card]))

    def current_ledger(self) -> Ledger | None:
        """With the markers that other workers have added."""
        if (ledger := self.ledger) and self._log and self._capabilities.markers == "shared":
            self._persist(lambda _: ledger.read(self._log) if self._log else None)
        return ledger

    def work_finished(self, work: str) -> None:
        if self.ledger:
            self.ledger.work_finished(work)
        if self._session and self.targets:
            self._persist(lambda session: session.work_finished())

    # Writing

    def takes_values(self, end: Destination) -> bool:
        return self._persist(lambda _: self.targets[end].takes_values)

    def call(self, end: Destination, name: str, request: Message) -> Message | str:
        """A web service's reply, or why the request is to blame."""
        try:
            self._persist(lambda _: self.targets[end].vet(name, [request]))
            return self._persist(lambda _: self.targets[end].call(name, [request]))[0]
        except Refused as refusal:
            return str(refusal)
        finally:
            self._doubt = None
            self.pass_on_warnings(may_fail=False)

    def stage(self, parcel: Parcel) -> None:
        """Raises MessagesRefused, after which the burst's parcels must be taken back."""
        if not self._context.dry:
            self._persist(lambda session: self._stage(session, parcel))
        self.outbox.fresh.append(parcel)

    def _stage(self, session: Session, parcel: Parcel) -> None:
        where = f"{parcel.destination.endpoint.resource}:{parcel.name}"
        try:
            if parcel.messages:
                self.targets[parcel.destination].vet(parcel.name, parcel.messages)
        except Refused as error:
            raise MessagesRefused(
                where, {parcel.numbers[i]: why for i, why in error.reasons.items()}
            ) from None
        if not self._eager:
            if self._in_step:
                # A rejection that comes while the boundary is being committed.
                self.outbox.put_fresh(parcel, self.targets, alone=False)
            return
        if self.ledger and self._log and parcel.redelivered and self._capabilities.markers == "shared":
            self.ledger.read(self._log)
        again = [] if self._in_step else self.outbox.fresh
        self._catch_up()
        if not self._has_savepoint:
            session.savepoint()
            self._has_savepoint = True
        try:
            for each in (*again, parcel):
                self.outbox.put_fresh(each, self.targets, alone=True)
        except Refused as error:
            reasons = self.outbox.refused(error)
            session.restore()
            self.outbox.take_back()
            raise MessagesRefused(where, reasons) from None

    def _catch_up(self) -> None:
        self._touched = True
        if not self._in_step:
            try:
                self.outbox.put_accepted(self.targets)
            except Refused as error:
                if self._eager:
                    raise AdapterError(
                        f"it now refuses a message that it had taken before: {error}"
                    ) from error
                raise
            self._in_step = True

    def accept(self) -> None:
        """The burst stands: what it staged can no longer be taken back."""
        for parcel in self.outbox.fresh if self._context.dry else ():
            if parcel.messages and not parcel.destination.is_error_queue:
                address = f"{parcel.destination.endpoint.resource}:{parcel.name}"
                self._context.observer.would_write(parcel.destination.owner, address, parcel.messages)
        self.outbox.accept()
        self._has_savepoint = False

    def take_back(self) -> None:
        if self._has_savepoint and self.outbox.fresh:
            self._persist(lambda session: session.restore() if self._has_savepoint else None)
        self.outbox.take_back()

    def leave_out(self, numbers: Collection[int]) -> bool:
        """Start the commit over without these messages' outputs, if that can be done."""
        if self._touched and (self.holding or not self.outbox.keeps_copy):
            return False
        self.outbox.excluded.update(numbers)
        if self._touched:
            self._persist(lambda session: session.rollback())
            self._in_step = self._has_savepoint = self._touched = False
        return True

    def discard_writes(self) -> bool:
        """Drop all that is staged and go on holding the inputs, if that can be done."""
        if not self.holding:
            self.rollback()
            return True
        if self._session is None or (self._eager and self.outbox.has_accepted):
            return False
        if not self._eager and self._touched:
            return False
        self.take_back()
        self.outbox.clear()
        return True

    # Settling

    @property
    def is_due(self) -> bool:
        return bool(self.outbox) or (self.holding and any(card.commits for card in self.link.inputs))

    def prepare(self) -> None:
        """Do what can fail, where that shows nothing and blocks nobody."""
        if self._eager or (self._capabilities.transactional and self._capabilities.remote):
            self._refusable(self._prepare)

    def _prepare(self, session: Session) -> None:
        self._catch_up()
        session.prepare()

    def commit(self, verify_sources: Callable[[Link], None]) -> Sent:
        sent = self._refusable(lambda session: self._commit(session, verify_sources))
        if self.ledger:
            self.ledger.committed(sent.marks)
        self._reset()
        self._reopened = False
        return sent

    def _commit(self, session: Session, verify_sources: Callable[[Link], None]) -> Sent:
        landed = None
        if self.ledger and self._log:
            shared = self._capabilities.markers == "shared"
            if shared:
                self._log.lock()
                self.ledger.read(self._log)
            landed = self.ledger.last_write_landed() if self._doubt else None
            if landed:
                session.rollback()
                return self.outbox.sent
            if self.outbox and (shared or self._reopened):
                # With the log locked, whoever gets these messages later must see this commit's marker.
                verify_sources(self.link)
            marks = self.outbox.sent.marks
            if self._in_step and self.ledger.known(marks.redelivered - marks.skipped):
                raise Unavailable("another worker has written some of these messages.")
        if self._doubt and landed is None:
            message = (
                f"A commit on {self.link} had an unknown outcome and was repeated: it may hold duplicates."
            )
            self._context.warn("possible-duplicates", self.cards[0], message, may_fail=False)
        elif self._doubt:
            self._doubt = None
        if not self._in_step:
            self._prepare(session)
        if self.ledger and self._log:
            self.ledger.write(self._log, self.outbox.sent.marks)
        session.commit()
        return self.outbox.sent

    def _refusable(self, action: Callable[[Session], T]) -> T:
        try:
            return self._persist(action)
        except Refused as error:
            reasons = self.outbox.refused(error)
            self.outbox.note_delivered(error.delivered)
            raise MessagesRefused(", ".join(map(str, self.link.destinations)), reasons) from None

    def rollback(self) -> None:
        """Never fails: closing the session rolls back too."""
        try:
            if self._session and (self.holding or self.outbox or self._has_savepoint):
                self._session.rollback()
        except AdapterError:
            self._disconnect()
        self._reset()

    def _reset(self) -> None:
        self.outbox.clear()
        self._touched = False
        self.holding, self._has_savepoint, self._doubt, self._in_step = False, False, None, self._eager

    @property
    def is_open(self) -> bool:
        return self._session is not None

    def close(self) -> None:
        self.claimed = False
        self._disconnect()
        self._reset()
