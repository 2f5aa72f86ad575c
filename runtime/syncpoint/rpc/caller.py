"""The calling side: sends requests, decides, and repeats each decision until the service confirms it."""

import itertools
import math
import os
import socket
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import msgspec

from syncpoint.adapter import AdapterError, Message, OutcomeUnknown, Refused, Unavailable
from syncpoint.adapter.errors import is_misconfigured
from syncpoint.plan.addresses import BadAddress, renamed, resolve
from syncpoint.problems import MapError
from syncpoint.rpc import wire
from syncpoint.rpc.journal import Journal, RpcTransaction
from syncpoint.rpc.lines import Line
from syncpoint.rpc.protocol import ROLLBACK_TOLD_FOR, Calling, Event, Outcome, at_caller, confirms
from syncpoint.rpc.wire import Answer
from syncpoint.settings.project import Project
from syncpoint.state.presence import Presence
from syncpoint.transaction.model import Endpoint

_SLICE = 0.25
_MOST_LINES = 32
_TELL_AGAIN = 3.0
_PATIENCE = 10.0
_PATIENCE_WITH_THE_UNSEEN = 2.0
_RECOVERY_SECONDS = 2.0


class Request(msgspec.Struct):
    message: Message
    transaction: RpcTransaction | None
    deadline: float
    """As `time.time()` counts."""


class Hooks(msgspec.Struct, frozen=True):
    pause: Callable[[float], None]
    """Sleeps, and may raise to end a wait."""
    warn: Callable[[str, str], None]
    step: Callable[[str], None]


class Caller:
    """All the transactions of one owner in this process. Methods raise AdapterError."""

    def __init__(self, project: Project, owner: str, hooks: Hooks) -> None:
        self._project, self._hooks = project, hooks
        self.presence = Presence(project.database)
        self.journal = Journal(project.database, owner, self.presence)
        self._signature = f"{owner} on {socket.gethostname()}"
        self._ids = (f"{prefix}.{n}" for prefix in [os.urandom(12).hex()] for n in itertools.count())
        self._lines: dict[str, Line] = {}
        self._mine: dict[str, RpcTransaction] = {}
        self._told: dict[str, float] = {}
        """For each transaction, the time until which to wait for its confirmation."""
        self._recovered = 0.0

    def connect(self, address: str) -> Line:
        if address not in self._lines:
            if len(self._lines) == _MOST_LINES:
                self._hang_up(next(iter(self._lines)))
            try:
                service = resolve(address, self._project, self._project.folder)
            except (BadAddress, MapError) as error:
                raise AdapterError(str(error)) from None
            self._lines[address] = Line(service)
        return self._lines[address]

    def _hang_up(self, address: str) -> None:
        if line := self._lines.pop(address, None):
            line.close()

    # Calling

    def call(self, service: Endpoint, requests: Sequence[Request]) -> list[Answer]:
        """Send all requests at once. After an error, the transaction of that request can only roll back."""
        address, answers = str(service), dict[str, Answer]()
        ids = list(itertools.islice(self._ids, len(requests)))
        self.connect(address)
        transactions = self._enlist(service, requests)
        try:
            self._exchange(address, dict(zip(ids, requests, strict=True)), answers)
        finally:
            for name, request in zip(ids, requests, strict=True):
                if name in answers and request.transaction:
                    request.transaction.patience = _PATIENCE
                answer = answers.setdefault(name, Answer(None, "no reply came in time.", "nobody"))
                if answer.reply is None and request.transaction:
                    request.transaction.state = at_caller(request.transaction.state, Event.FAILED)
        if transactions:
            self._hooks.step(f"after replies from {address}")
        return [answers[name] for name in ids]

    def _enlist(self, service: Endpoint, requests: Sequence[Request]) -> Collection[RpcTransaction]:
        """Record the service before any request is sent, so that recovery knows where to send the
        decision."""
        address, transactions = str(service), {}
        for request in requests:
            if transaction := request.transaction:
                transaction.deadline = max(transaction.deadline, request.deadline)
                transactions[transaction.id] = transaction
        for transaction in transactions.values():
            if address not in transaction.services:
                transaction.services.append(address)
                transaction.servers[address] = service.server
        if transactions:
            self.keep(transactions.values())
            self._hooks.step(f"before calling {address}")
        return transactions.values()

    def keep(self, transactions: Collection[RpcTransaction]) -> None:
        self._mine |= {transaction.id: transaction for transaction in transactions}
        self.journal.save(transactions)

    def _exchange(self, address: str, waiting: dict[str, Request], answers: dict[str, Answer]) -> None:
        deadline, sent_on = max(request.deadline for request in waiting.values()), None
        while waiting and (left := deadline - time.time()) > 0:
            try:
                line = self.connect(address)
                if line is not sent_on:
                    # Replies are lost with their connection. The service answers again from its record.
                    self._send_requests(address, line, waiting, answers)
                    sent_on = line
                for message in self._receive(address, min(left, _SLICE)) if waiting else ():
                    name = (message.properties or {}).get("correlation_id", "")
                    if request := waiting.pop(name, None):
                        answers[name] = wire.read_answer(message, request.transaction is not None)
                        joined = request.transaction.services if request.transaction else []
                        # A plain server would treat a decision as another request.
                        if address in joined and wire.PROTOCOL not in (message.headers or {}):
                            joined.remove(address)
            except AdapterError as error:
                self._hang_up(address)
                if not _may_pass(error) or deadline - time.time() < _SLICE:
                    raise
                self._hooks.pause(_SLICE)
            if waiting:
                self._hooks.pause(0)

    def _send_requests(
        self, address: str, line: Line, waiting: dict[str, Request], answers: dict[str, Answer]
    ) -> None:
        names, inbox, caller = list(waiting), line.inbox.address, self._signature
        messages = [
            wire.request(
                r.message, name, inbox, r.transaction.id if r.transaction else None, r.deadline, caller
            )
            for name, r in waiting.items()
        ]
        try:
            refused = line.send(messages)
        except Refused as refusal:
            refused = refusal.reasons
            self._hang_up(address)
        for index, reason in refused.items():
            answers[names[index]] = Answer(None, reason)
            del waiting[names[index]]
        self._hooks.step(f"after requests to {address}")

    def _receive(self, address: str, wait: float) -> list[Message]:
        """Return the replies, and record any confirmations that arrive with them."""
        replies = []
        for message in self.connect(address).inbox.receive(wait):
            transaction = self._mine.get((message.properties or {}).get("correlation_id", ""))
            if transaction is None:
                replies.append(message)
            elif (outcome := wire.read_outcome(message)) and transaction.id in self._told:
                self._confirmed(transaction, address, outcome)
        return replies

    # Deciding

    def decide(self, transactions: Collection[RpcTransaction], event: Event) -> None:
        """Record the decision. `tell` sends it to the services."""
        try:
            self.journal.step(transactions, event)
        except AdapterError:
            # The decision may or may not be stored. Recovery acts on what it finds in the journal.
            self.let_go(transactions)
            raise

    def let_go(self, transactions: Collection[RpcTransaction]) -> None:
        for transaction in transactions:
            self._mine.pop(transaction.id, None)

    def tell(self) -> None:
        """Announce the decisions that are due. A service that cannot be reached is told later."""
        now = time.time()
        for transaction in self._decided():
            if transaction.state is Calling.ROLLING_BACK and now - transaction.deadline > ROLLBACK_TOLD_FOR:
                transaction.services = []
        due = [t for t in self._decided() if t.due <= now and t.services]
        for address in dict.fromkeys(address for transaction in due for address in transaction.services):
            theirs = [transaction for transaction in due if address in transaction.services]
            self._hooks.step(f"before telling {address}")
            # A connection that has been idle may turn out to be dead.
            for is_last_try in (address not in self._lines, True):
                try:
                    line = self.connect(address)
                    inbox = line.inbox.address
                    line.send(
                        [
                            wire.decision(t.state is Calling.COMMITTING, t.id, inbox, t.deadline)
                            for t in theirs
                        ]
                    )
                    break
                except AdapterError as error:
                    self._hang_up(address)
                    if is_last_try:
                        self._hooks.warn(
                            "decision-pending", f"{address} will be told of a decision later: {error}"
                        )
                        break
            self._hooks.step(f"after telling {address}")
        for transaction in due:
            self._told[transaction.id] = now + transaction.patience
            # Back off, because every repeat piles up on the queue of a service that is down.
            transaction.due = now + max(_TELL_AGAIN, (now - transaction.began) / 2)
            transaction.patience = 0

    def _decided(self) -> list[RpcTransaction]:
        return [t for t in self._mine.values() if t.state in (Calling.COMMITTING, Calling.ROLLING_BACK)]

    def _confirmed(self, transaction: RpcTransaction, address: str, outcome: Outcome) -> None:
        if address not in transaction.services:
            return
        if not confirms(outcome, time.time() - transaction.deadline):
            message = (
                f"{address} does not know transaction {transaction.id}. Do all its servers share one state?"
            )
            self._hooks.warn("decision-pending", message)
            self._told[transaction.id] = 0
            return
        transaction.services.remove(address)
        meant = Outcome.COMMITTED if transaction.state is Calling.COMMITTING else Outcome.ROLLED_BACK
        if outcome not in (meant, Outcome.UNKNOWN):
            message = f"Transaction {transaction.id} is {meant} here, but is {outcome} at {address}."
            self._hooks.warn("decided-otherwise", message)

    def collect(self, longest: float = 0) -> list[RpcTransaction]:
        """Read confirmations, and wait a while for the expected ones. Returns the transactions whose decision
        was sent but is not yet confirmed."""
        give_up = time.time() + longest
        for transaction in [t for t in self._decided() if t.id in self._told]:
            for address in [address for address in transaction.services if address in self._lines]:
                try:
                    while address in transaction.services:
                        left = min(give_up, self._told[transaction.id]) - time.time()
                        self._receive(address, max(0, min(_SLICE, left)))
                        if left <= 0:
                            break
                except AdapterError:
                    self._hang_up(address)
        if ended := [t for t in self._decided() if not t.services and not t.work]:
            self._hooks.step("before forgetting a decision")
            self.decide(ended, Event.ALL_CONFIRMED)
            self.let_go(ended)
            for transaction in ended:
                self._told.pop(transaction.id, None)
        return [t for t in self._decided() if t.id in self._told and t.services]

    def see_through(self) -> None:
        """Wait for the services to confirm, so that their outputs exist when the caller continues."""
        for transaction in self.collect(math.inf):
            if transaction.state is Calling.COMMITTING:
                late = ", ".join(transaction.services)
                message = f"{late} has not yet confirmed a commit, which completes when the service runs."
                self._hooks.warn("decision-pending", message)

    def recover(self, at_once: bool = False) -> list[RpcTransaction]:
        """Take over the transactions of crashed processes, and send all decisions that are due. Call it only
        when every decision may be sent. Returns the transactions that have `work`."""
        if at_once or time.monotonic() - self._recovered > _RECOVERY_SECONDS:
            self.presence.renew()
            for transaction in self.journal.adopt(self._mine.keys()):
                transaction.patience, project = _PATIENCE_WITH_THE_UNSEEN, self._project
                transaction.services = [
                    renamed(address, transaction.servers.get(address, ""), project, project.folder)
                    for address in transaction.services
                ]
                if transaction.state is Calling.COMMITTING:
                    transaction.due = 0
                else:
                    transaction.work = b""
                self._mine[transaction.id] = transaction
            self._recovered = time.monotonic()
        if self._mine:
            self.collect()
            self.tell()
        return [transaction for transaction in self._decided() if transaction.work]

    def disconnect(self) -> None:
        for address in list(self._lines):
            self._hang_up(address)

    def close(self) -> None:
        self.disconnect()
        # While a service is down, each timeout leaves a rollback. Later processes need not resend them all.
        stale = [t for t in self._decided() if t.state is Calling.ROLLING_BACK and time.time() - t.began > 60]
        if stale:
            with suppress(AdapterError):
                self.journal.save(stale)
        self.presence.leave()
        self._mine, self._told, self._recovered = {}, {}, 0.0


def _may_pass(error: AdapterError) -> bool:
    return isinstance(error, Unavailable | OutcomeUnknown) and not is_misconfigured(error)
