"""A participant's connection: it opens a session, reads through it, and reconnects.

If a lost session had fetched no input, it can be reopened unnoticed, because its output is still staged. If
it had fetched input, it cannot: those messages have returned to their source.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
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
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.transaction import states
from syncpoint.transaction.markers import MarkerLedger
from syncpoint.transaction.model import Backoff, Destination, Host, MessagesRefused, SessionPlan
from syncpoint.transaction.states import Event

T = TypeVar("T")


class Connection(ABC):
    """Methods raise RunFailure."""

    def __init__(self, plan: SessionPlan, host: Host) -> None:
        self.plan, self.host, self.capabilities = plan, host, plan.connector.capabilities
        self.ledger = MarkerLedger(plan.is_concurrent) if plan.markers else None
        self.sources: dict[str, Source] = {}
        self.targets: dict[Destination, Target] = {}
        self.state, self.sessions_opened = states.Session.CLOSED, 0
        self.claimed = self.holding = self._is_new = False
        self._session: Session | None = None
        self._log: MarkerLog | None = None
        self._doubt: OutcomeUnknown | None = None

    @abstractmethod
    def _has_output(self) -> bool: ...

    @abstractmethod
    def _refusal(self, refusal: Refused) -> MessagesRefused: ...

    @abstractmethod
    def _interrupted(self, error: AdapterError) -> None:
        """The session is about to be closed."""

    def _move(self, event: Event) -> None:
        self.state = states.SESSION[self.state, event]

    def __str__(self) -> str:
        return str(self.plan)

    @property
    def is_open(self) -> bool:
        return self._session is not None

    @property
    def has_suspects(self) -> bool:
        return self.is_open and any(target.has_suspects for target in self.targets.values())

    def confirm_refusals(self) -> None:
        """Fail as in an outage if the service's latest refusals may be the start of an outage."""

        def confirm(_: Session) -> None:
            for target in self.targets.values():
                target.confirm_refusals(self.host.trust())

        if self.is_open and self.capabilities.takes_requests:
            self._attempt(confirm)

    def open(self) -> None:
        self._attempt(lambda _: None)

    def _connect(self) -> Session:
        plan = self.plan
        session = self._session = plan.connector.adapter.open(plan.connector.resource)
        self.targets = {}
        self.sessions_opened, self._is_new = self.sessions_opened + 1, True
        self._move(Event.OPENED)
        self.sources = {name: session.source(card) for name, card in plan.sources.items()}
        self.targets = {end: session.target(self.host.target_card(end)) for end in plan.destinations}
        if plan.markers and self.ledger:
            self._log = session.markers(plan.markers)
            self.ledger.read(self._log, everything=True)
        return session

    def add_source(self, name: str, card: SourceCard) -> None:
        self.sources[name] = self._attempt(lambda session: session.source(card))
        self.plan.sources[name] = card

    def add_destination(self, end: Destination) -> None:
        self.targets[end] = self._attempt(lambda session: session.target(self.host.target_card(end)))
        self.plan.destinations.append(end)

    def _attempt(self, action: Callable[[Session], T]) -> T:
        """Run the action on the session. After an error, reconnect and retry while that is safe."""
        started, backoff = time.monotonic(), None
        while True:
            connected = self._session is not None
            try:
                session = self._session or self._connect()
                connected = True
                result = action(session)
            except Refused as refusal:
                raise self._refusal(refusal) from None
            except AdapterError as error:
                backoff = backoff or self.host.backoff(started)
                self._wait_or_fail(error, connected, backoff)
            else:
                if backoff:
                    backoff.rewarded()
                return result

    def _wait_or_fail(self, error: AdapterError, connected: bool, backoff: Backoff | None) -> None:
        self._interrupted(error)
        if isinstance(error, OutcomeUnknown):
            self._doubt = error
        needs_person = is_misconfigured(error) and not connected and not self._has_output()
        may_pass = isinstance(error, Unavailable | OutcomeUnknown) and not needs_person
        can_retry = may_pass and self.capabilities.remote and not (self.holding or self.claimed)
        # Continuing from here would leave messages rejected that failed only because of the outage.
        starts_over, at_least = self.has_suspects, getattr(error, "retry_after", 0)
        self._disconnect()
        failure = resource_failure(self, self._doubt or error)
        try:
            waits = can_retry and (at_least or not starts_over)
            is_service = self.capabilities.takes_requests
            if (
                waits
                and backoff
                and backoff.wait_or_give_up(failure, at_least, is_service)
                and not starts_over
            ):
                return
        except RunFailure:
            # A stop or a timeout must not hide that a commit's outcome is unknown.
            if not self._doubt:
                raise
        raise failure from error

    def _disconnect(self) -> None:
        if self._session is not None:
            self._session.close()
            self.pass_on_warnings(may_fail=False)
        self._session = self._log = None
        self._move(Event.LOST)

    def pass_on_warnings(self, may_fail: bool = True) -> None:
        for code, message in self._session.take_warnings() if self._session else ():
            self.host.warn(code, message, may_fail)

    def fetch(self, source: str, limit: int, wait: float, room: int) -> Sequence[Message]:
        messages = self._attempt(lambda _: self.sources[source].fetch(limit, wait, room))
        self.holding = self.holding or bool(messages)
        return messages

    def ask(self, source: str, question: Callable[[Source], T]) -> T:
        return self._attempt(lambda _: question(self.sources[source]))

    def narrow(self, source: str, messages: Sequence[Message]) -> None:
        """Make the commit consume only these messages from the source."""
        self.ask(source, lambda each: each.narrow(messages))

    def release_inputs(self) -> None:
        """Return all fetched messages to their sources. Keep the staged output."""
        self.holding = False
        self._attempt(lambda session: session.rollback())
        self._move(Event.UNDONE)

    def work_finished(self, work: str | None) -> None:
        if self.ledger and work:
            self.ledger.work_finished(work)
        if self._session and any(self.host.target_card(end).work for end in self.targets):
            self._attempt(lambda session: session.work_finished())

    def ask_session(self, question: Callable[[Session], T]) -> T:
        return self._attempt(question)

    def current_ledger(self) -> MarkerLedger | None:
        """The ledger, including the markers that other workers have added."""
        if (ledger := self.ledger) and self._log and self.capabilities.markers == "shared":
            self._attempt(lambda _: ledger.read(self._log) if self._log else None)
        return ledger

    def takes_values(self, end: Destination) -> bool:
        return self._attempt(lambda _: self.targets[end].takes_values)

    def refuses_repeats(self, end: Destination) -> bool:
        return self._attempt(lambda _: self.targets[end].refuses_repeats)
