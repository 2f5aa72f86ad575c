"""The call cards of one run of a client map, and the transactions that they open.

Each attempt at a burst has a transaction of its own, so a rejection rolls back just that attempt. The
decision to commit is written with the commit record, and the services are told once the commit stands.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b

import msgspec

from syncpoint.adapter import AdapterError, Message, size_of
from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.outputs.burst import Blamed, Burst
from syncpoint.engine.outputs.rpc_client import Call, RpcClient, calls_of, take_replies
from syncpoint.engine.tracking.tracker import Note, Tracker
from syncpoint.failure import RunFailure, TooMuch
from syncpoint.plan.model import Output
from syncpoint.rpc.journal import RpcTransaction
from syncpoint.rpc.protocol import Calling, Event
from syncpoint.rpc.replies import KeptReplies
from syncpoint.rpc.wire import Answer
from syncpoint.state.tracking.model import CONFIRMED, UNKNOWN
from syncpoint.transaction.model import NOBODY

_DAY = 86_400


class _Attempt(msgspec.Struct, eq=False):
    """The calls that one burst has made for one scope."""

    burst: Burst | None
    """None once the burst cannot be built again."""
    scope: str
    transaction: RpcTransaction = msgspec.field(default_factory=RpcTransaction)
    replies: dict[str, Message] = {}
    """By item, where no record will cover the input messages, until they are stored."""
    redelivered: list[str] = []
    counts: Counter[str] = msgspec.field(default_factory=Counter)
    notes: list[Note] = []


class Calls:
    def __init__(
        self,
        context: RunContext,
        rpc: RpcClient,
        readers: Mapping[str, InputReader],
        outcomes: Outcomes,
        tracker: Tracker,
    ) -> None:
        self._context, self._plan, self._outcomes = context, context.plan, outcomes
        self._rpc, self._caller, plan = rpc, rpc.caller, context.plan
        self.tracker = tracker
        self.joins = any(output.joins_caller for output in plan.outputs.values())
        self._kept = KeptReplies(plan.source.project.database, plan.source.identity)
        self._roots = [
            readers[root] for root in {plan.outputs[name].root for name in plan.replies_kept} if root
        ]
        self._open: list[_Attempt] = []
        self._decided: list[_Attempt] = []
        """Recorded, but not yet told."""
        self._heard: dict[tuple[object, ...], Answer] = {}
        """The replies of this burst that no rollback undoes, so that no rebuild asks for them again."""
        self._beyond_recall: dict[str, Message] = {}
        """By item, those replies whose input messages have not settled."""
        self.would_repeat = False
        """The run has had replies that the next would ask for again."""
        self._covering: list[str] = []
        self._recalled: list[str] = []

    # Calling

    def make(self, burst: Burst, output: Output) -> None:
        """Send what the card has built, and put the replies in its place. Raises Blamed."""
        try:
            calls = calls_of(burst, output)
            if self._context.dry and not output.joins_caller:
                return self._pretend(burst, output, calls)
            items = self._items(burst, output)
            answers = self._recall(burst, output, items)
            if any(items) and any(_may_be_back(burst, n) for n in burst.lists[output.name].numbers):
                answers |= self._recall(burst, output, self._items(burst, output, as_version_1=True))
            self.tracker.judge(self._notes(burst, output, calls, answers), CONFIRMED)
            ask = self._within_transaction if output.joins_caller else self._at_once
            is_smaller_now = ask(burst, output, calls, items, answers)
            if stuck := next((answer for answer in answers.values() if answer.blame == "nobody"), None):
                # With no complaint, the burst is built again and calls in smaller rounds.
                raise Blamed({}) if is_smaller_now else TooMuch(f"{output.place}: {stuck.error}")
            if len(answers) < len(calls):
                # The others wait behind these, and are made when the burst is built again.
                errors = {index: answer.error for index, answer in answers.items() if answer.reply is None}
                raise Blamed.at(output.place, errors, burst.lists[output.name].numbers)
        except BaseException:
            del burst.lists[output.name]
            raise
        burst.staged[output.name] = (len(calls), size_of(call.message for call in calls))
        return take_replies(burst, output, [answers[index] for index in range(len(calls))])

    def _items(self, burst: Burst, output: Output, as_version_1: bool = False) -> Sequence[str | None]:
        """For each request, a name that is the same whenever its message is delivered. Version 1 went by
        the resource's name."""
        numbers, seen, items = burst.lists[output.name].numbers, Counter[int](), list[str | None]()
        if output.name not in self._plan.replies_kept or output.name in burst.fetching:
            return [None] * len(numbers)
        endpoint = self._plan.inputs[output.root or ""].endpoint
        source = str(endpoint) if as_version_1 else endpoint.place
        for number, identity in zip(
            numbers, burst.everything.column(numbers, lambda b: b.identities), strict=True
        ):
            seen[number] += 1
            name = f"{output.identity}\0{source}\0{identity}\0{seen[number]}".encode(errors="surrogatepass")
            items.append(None if identity is None else blake2b(name, digest_size=16).hexdigest())
        return items

    def _recall(self, burst: Burst, output: Output, items: Sequence[str | None]) -> dict[int, Answer]:
        numbers = burst.lists[output.name].numbers
        back = [item for item, n in zip(items, numbers, strict=True) if item and _may_be_back(burst, n)]
        back = [item for item in back if item not in self._beyond_recall]
        if not (recalled := self._kept.recall(back) if back else {}):
            return {}
        answers = {index: Answer(recalled[item]) for index, item in enumerate(items) if item in recalled}
        self._recalled += recalled
        message = f"Some redelivered messages had their calls to {output.service} committed already."
        self._context.warn("repeats-skipped", output.name, message, may_fail=False)
        self._outcomes.note_written([numbers[index] for index in answers], output.name)
        return answers

    def _within_transaction(
        self,
        burst: Burst,
        output: Output,
        calls: list[Call],
        items: Sequence[str | None],
        answers: dict[int, Answer],
    ) -> bool:
        if not (new := {index: call for index, call in enumerate(calls) if index not in answers}):
            return False
        attempt = next(
            (a for a in reversed(self._open) if a.burst is burst and a.scope == output.scope), None
        )
        if attempt is None:
            self._open.append(attempt := _Attempt(burst, output.scope))
        for call in new.values():
            call.transaction = attempt.transaction
        is_smaller_now = self._rpc.call(output, new, answers)
        attempt.counts[output.name] += len(new)
        attempt.notes += self._notes(burst, output, calls, new)
        for index in () if output.scope == self._plan.covering_scope else new:
            if (item := items[index]) and (reply := answers[index].reply):
                attempt.replies[item] = reply
                attempt.redelivered += [item] * (self._plan.ordering == "none")
        return is_smaller_now

    def _at_once(
        self,
        burst: Burst,
        output: Output,
        calls: list[Call],
        items: Sequence[str | None],
        answers: dict[int, Answer],
    ) -> bool:
        numbers, seen, keys = burst.lists[output.name].numbers, Counter[int](), list[tuple[object, ...]]()
        for number, call in zip(numbers, calls, strict=True):
            seen[number] += 1
            # A total that has changed is another request.
            content = call.message.body if number == NOBODY else None
            keys.append((output.name, burst.number, number, seen[number], content))
        answers |= {index: self._heard[key] for index, key in enumerate(keys) if key in self._heard}
        new = {index: call for index, call in enumerate(calls) if index not in answers}
        transaction = RpcTransaction()

        def note(replies: Mapping[int, Message]) -> None:
            self._note(transaction, {item: reply for i, reply in replies.items() if (item := items[i])})

        try:
            return self._rpc.call(output, new, answers, note if any(items) else None)
        finally:
            done = {index: reply for index in new if index in answers and (reply := answers[index].reply)}
            self._heard |= {keys[index]: answers[index] for index in done}
            self._beyond_recall |= {item: reply for index, reply in done.items() if (item := items[index])}
            self.would_repeat = self.would_repeat or any(items[index] is None for index in done)
            self._context.report.outputs[output.name].written += len(done)
            self.tracker.judge(self._notes(burst, output, calls, done), CONFIRMED)
            if output.name not in burst.fetching:
                self._outcomes.note_written([numbers[index] for index in done], output.name)

    def _notes(
        self, burst: Burst, output: Output, calls: Sequence[Call], made: Collection[int]
    ) -> list[Note]:
        if not (self.tracker and made and output.service) or output.name in burst.fetching:
            return []
        resource = output.service.endpoint.resource
        listed = ((f"{resource}:{calls[at].name}", calls[at].number, calls[at].message) for at in made)
        return self.tracker.called(output.name, listed, burst.lists[output.name].covers)

    def _note(self, transaction: RpcTransaction, replies: dict[str, Message]) -> None:
        """Keep replies as they come, so that a kill repeats only the calls in flight."""
        if transaction.id not in self._covering[-1:]:
            self._covering.append(transaction.id)
        try:
            with self._plan.source.project.database.unsynced():
                self._keep_replies(_Attempt(None, "", transaction, replies), at_once=True)
        except AdapterError as error:
            message = f"Replies are not noted, so their calls may repeat: {error}"
            self._context.warn("state", None, message, may_fail=False)

    def _pretend(self, burst: Burst, output: Output, calls: list[Call]) -> None:
        assert output.service is not None
        for call in calls:
            address = f"{output.service.endpoint.resource}:{call.name}"
            self._context.observer.would_write(output.name, address, [call.message])
        items = burst.lists[output.name]
        burst.uncalled.append(items.numbers)
        burst.lists[output.name] = items.without(set(items.numbers))
        message = f"A dry run does not call {output.service}, so later cards see no replies."
        self._context.warn("not-called", output.name, message, may_fail=False)

    def confirm_refusals(self) -> None:
        self._rpc.confirm_refusals()

    # What becomes of an attempt

    def abandon(self, burst: Burst) -> None:
        """The burst is to be built again."""
        self._roll_back([attempt for attempt in self._open if attempt.burst is burst])

    def accept(self, burst: Burst) -> None:
        """The burst will not be built again. If its scope goes on, its replies need not stay in memory."""
        self._heard = {}
        for attempt in [attempt for attempt in self._open if attempt.burst is burst]:
            attempt.burst = None
            if attempt.scope == "map" and self._plan.bursts:
                self._keep_replies(attempt)

    def _keep_replies(self, attempt: _Attempt, at_once: bool = False) -> None:
        if attempt.replies and not self._context.dry:
            # A failed file may wait long for its repair.
            days = 1 if all(reader.card.is_queue for reader in self._roots) else 90
            self._kept.keep(attempt.transaction.id, attempt.replies, days * _DAY, at_once)
        attempt.replies = {}

    def are_open(self, scopes: Collection[str]) -> bool:
        return any(attempt.scope in scopes for attempt in self._open)

    def roll_back(self, scopes: Collection[str]) -> None:
        self._roll_back([attempt for attempt in self._open if attempt.scope in scopes])

    def intend(self, scopes: Collection[str]) -> None:
        """Their commit is about to begin."""
        self.tracker.judge([note for a in self._open if a.scope in scopes for note in a.notes], UNKNOWN)

    def decide(self, scopes: Collection[str]) -> None:
        """In the state's transaction that writes the commit record. Until `tell`, it can be withdrawn."""
        if not (chosen := [attempt for attempt in self._open if attempt.scope in scopes]):
            return
        self._open = [attempt for attempt in self._open if attempt not in chosen]
        self._decided += chosen
        if self._kept.recall([item for attempt in chosen for item in attempt.redelivered]):
            raise RunFailure("another worker has committed calls for some of these messages.", transient=True)
        for attempt in chosen:
            self._keep_replies(attempt)
        self._caller.decide([attempt.transaction for attempt in chosen], Event.COMMIT)
        if any(attempt.transaction.state is not Calling.COMMITTING for attempt in chosen):
            raise RunFailure(
                "another process took this one for dead, and rolled its calls back.", transient=True
            )

    def withdraw(self) -> None:
        """`fail` tells the services."""
        self._caller.decide([attempt.transaction for attempt in self._decided], Event.WITHDRAWN)
        self._open, self._decided = self._open + self._decided, []

    def tell(self) -> None:
        decided, self._decided = self._decided, []
        for attempt in decided:
            self._covering += [] if attempt.scope == self._plan.covering_scope else [attempt.transaction.id]
            for card, count in attempt.counts.items():
                self._context.report.outputs[card].written += count
        self.tracker.judge([note for attempt in decided for note in attempt.notes], CONFIRMED)
        if decided:
            self._caller.tell()

    def fail(self) -> None:
        """What is decided and not told is left to recovery, which goes by what the state holds."""
        self._caller.let_go([attempt.transaction for attempt in self._decided])
        unsure = [attempt.transaction for attempt in self._open]
        try:
            self._keep_replies(_Attempt(None, "", replies=self._beyond_recall), at_once=True)
            self._roll_back(self._open)
        except AdapterError:
            self._caller.let_go(unsure)

    def _roll_back(self, attempts: list[_Attempt]) -> None:
        if attempts:
            self._open = [attempt for attempt in self._open if attempt not in attempts]
            self._caller.decide([attempt.transaction for attempt in attempts], Event.ROLLBACK)
            self.tracker.judge([note for attempt in attempts for note in attempt.notes], None)
            self._caller.tell()

    def input_settled(self, reader: InputReader, consumed: bool) -> None:
        roots = self._roots
        self.would_repeat = self.would_repeat and not (consumed and reader.card.drives)
        if reader not in roots or (consumed and any(self._outcomes.is_open(other.card) for other in roots)):
            return
        covering, recalled, self._covering, self._recalled = self._covering, self._recalled, [], []
        self._beyond_recall = {}
        if consumed and (covering or recalled):
            ends = [each.card.endpoint for each in roots]
            windows = [
                e.connector.resource.options.marker_window for e in ends if not e.capabilities.confirms_acks
            ]
            empty_at = min(each.empty_at or 0 for each in roots)
            # If this fails, they expire.
            with suppress(AdapterError):
                self._kept.forget(covering, recalled, max(windows, default=0), empty_at)

    # Around the run

    def recover(self, at_once: bool = False) -> None:
        if self.joins and not self._context.dry:
            self._caller.recover(at_once)

    def collect(self, is_last: bool) -> None:
        with suppress(AdapterError):
            if self.joins and is_last and not self._context.mode.serving:
                self._caller.see_through()
            elif self.joins:
                self._caller.collect()


def _may_be_back(burst: Burst, number: int) -> bool:
    batch = burst.everything[number]
    return not batch.card.is_queue or batch.message(number).redelivered
