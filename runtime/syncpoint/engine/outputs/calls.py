"""The call cards of one run of a client map, and the transactions that they open.

Each attempt at a burst has a transaction of its own, so a rejection rolls back just that attempt. The
decision is recorded before any output commits, with each message's replies. A message that returns after
a crash finds them there, and its outputs are built from them without another call.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b

from syncpoint.adapter import AdapterError, size_of
from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.batch import NOBODY
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.outputs.burst import Burst
from syncpoint.engine.outputs.rpc_client import Call, RpcClient, calls_of, take_replies
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.plan.model import Output
from syncpoint.rpc.journal import RpcTransaction
from syncpoint.rpc.packing import pack_message, unpack_message
from syncpoint.rpc.protocol import Calling, Event
from syncpoint.rpc.wire import Answer

_DAY = 86_400


@dataclass(eq=False)
class _Attempt:
    """The calls that one burst has made for one scope."""

    burst: Burst | None
    """None once the burst cannot be built again."""
    scope: str
    transaction: RpcTransaction = field(default_factory=RpcTransaction)
    replies: dict[str, bytes] = field(default_factory=dict)
    """By item, until they are stored."""
    redelivered: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


class Calls:
    def __init__(self, context: RunContext, rpc: RpcClient, readers: Mapping[str, InputReader]) -> None:
        self._context, self._rpc, self._caller = context, rpc, rpc.caller
        plan = context.plan
        self.joins = any(output.joins_caller for output in plan.outputs.values())
        self._covered_readers = [
            readers[root] for root in {plan.outputs[name].root for name in plan.covered} if root
        ]
        self._open: list[_Attempt] = []
        self._decided: list[_Attempt] = []
        """Recorded, but not yet told."""
        self._heard: dict[tuple[object, ...], Answer] = {}
        """The replies of this burst that no rollback undoes, so that no rebuild asks for them again."""
        self._covering: list[str] = []
        self._recalled: list[str] = []

    # Calling

    def make(self, burst: Burst, output: Output) -> None:
        """Send what the card has built, and put the replies in its place. Raises Blamed."""
        try:
            calls = calls_of(burst, output)
            if output.joins_caller:
                answers = self._within_transaction(burst, output, calls)
            elif self._context.dry:
                return self._pretend(burst, output, calls)
            else:
                answers = self._at_once(burst, output, calls)
        except BaseException:
            del burst.lists[output.name]
            raise
        if stuck := next((answer for answer in answers if answer.blame == "nobody"), None):
            raise RunFailure(f"{output.place}: {stuck.error}", transient=True)
        burst.staged[output.name] = (len(calls), size_of(call.message for call in calls))
        return take_replies(burst, output, answers)

    def _within_transaction(self, burst: Burst, output: Output, calls: list[Call]) -> list[Answer]:
        items = (
            self._items(burst, output) if output.name in self._context.plan.covered else [None] * len(calls)
        )
        numbers = burst.lists[output.name].numbers
        back = [item for item, n in zip(items, numbers, strict=True) if item and _may_be_back(burst, n)]
        recalled = self._caller.journal.recall(back) if back else {}
        answers = {
            i: Answer(unpack_message(recalled[item])) for i, item in enumerate(items) if item in recalled
        }
        if recalled:
            self._recalled += recalled
            message = f"Some redelivered messages had their calls to {output.service} committed already."
            self._context.warn("repeats-skipped", output.name, message, may_fail=False)
            _note_irreversible(burst, output, [numbers[index] for index in answers])
        if new := [index for index in range(len(calls)) if index not in answers]:
            attempt = self._attempt(burst, output.scope)
            for index in new:
                calls[index].transaction = attempt.transaction
            for index, answer in zip(new, self._rpc.dial(output, [calls[i] for i in new]), strict=True):
                answers[index] = answer
                if answer.reply and (item := items[index]):
                    attempt.replies[item] = pack_message(answer.reply)
            attempt.counts[output.name] += len(new)
            if self._context.plan.ordering == "none":
                attempt.redelivered += [item for item in back if item not in recalled]
        return [answers[index] for index in range(len(calls))]

    def _attempt(self, burst: Burst, scope: str) -> _Attempt:
        found = next((a for a in reversed(self._open) if a.burst is burst and a.scope == scope), None)
        if found is None:
            self._open.append(found := _Attempt(burst, scope))
        return found

    def _items(self, burst: Burst, output: Output) -> list[str | None]:
        """For each request, a name that is the same whenever its message is delivered."""
        numbers, seen, items = burst.lists[output.name].numbers, Counter[int](), list[str | None]()
        source = self._context.plan.inputs[output.root or ""].endpoint
        for number, identity in zip(
            numbers, burst.everything.column(numbers, lambda b: b.identities), strict=True
        ):
            seen[number] += 1
            name = f"{output.name}\0{source}\0{identity}\0{seen[number]}".encode(errors="surrogatepass")
            items.append(None if identity is None else blake2b(name, digest_size=16).hexdigest())
        return items

    def _at_once(self, burst: Burst, output: Output, calls: list[Call]) -> list[Answer]:
        numbers, seen, keys = burst.lists[output.name].numbers, Counter[int](), list[tuple[object, ...]]()
        for number, call in zip(numbers, calls, strict=True):
            seen[number] += 1
            # A total that has changed is another request.
            content = call.message.body if number == NOBODY else None
            keys.append((output.name, burst.run["burst"], number, seen[number], content))
        new = [index for index, key in enumerate(keys) if key not in self._heard]
        answers = dict(zip(new, self._rpc.dial(output, [calls[index] for index in new]), strict=True))
        done = [index for index in new if answers[index].reply]
        self._heard |= {keys[index]: answers[index] for index in done}
        self._context.report.outputs[output.name].written += len(done)
        _note_irreversible(burst, output, [numbers[index] for index in done])
        return [answers.get(index) or self._heard[key] for index, key in enumerate(keys)]

    def _pretend(self, burst: Burst, output: Output, calls: list[Call]) -> None:
        assert output.service is not None
        for call in calls:
            address = f"{output.service.endpoint.resource}:{call.name}"
            self._context.observer.would_write(output.name, address, [call.message])
        items = burst.lists[output.name]
        for batch, numbers in burst.everything.split(n for n in set(items.numbers) if n != NOBODY):
            batch.taken.update(numbers)
        burst.lists[output.name] = items.without(set(items.numbers))
        message = f"A dry run does not call {output.service}, so later cards see no replies."
        self._context.warn("not-called", output.name, message, may_fail=False)

    # What becomes of an attempt

    def abandon(self, burst: Burst) -> None:
        """The burst is to be built again."""
        self._roll_back([attempt for attempt in self._open if attempt.burst is burst])

    def accept(self, burst: Burst) -> None:
        """The burst will not be built again. If its scope goes on, its replies need not stay in memory."""
        self._heard = {}
        for attempt in [attempt for attempt in self._open if attempt.burst is burst]:
            attempt.burst = None
            if attempt.scope == "map" and self._context.plan.bursts:
                self._store_replies(attempt)

    def _store_replies(self, attempt: _Attempt) -> None:
        if attempt.replies and not self._context.dry:
            # A failed file may wait long for its repair.
            days = 1 if all(reader.card.is_queue for reader in self._covered_readers) else 90
            self._caller.journal.cover(attempt.transaction, attempt.replies, days * _DAY)
        attempt.replies = {}

    def decide(self, scopes: Collection[str]) -> None:
        """Record that the calls of these scopes commit. Until `tell`, that can still be withdrawn."""
        chosen = [attempt for attempt in self._open if attempt.scope in scopes]
        if not chosen or self._context.dry:
            return self._roll_back(chosen)
        self._context.observer.step("before the decision")
        transactions = [attempt.transaction for attempt in chosen]
        self._open = [attempt for attempt in self._open if attempt not in chosen]
        self._decided += chosen
        with self._context.plan.source.project.database.exclusively():
            self._rule_out_rivals(chosen)
            for attempt in chosen:
                self._store_replies(attempt)
            self._caller.decide(transactions, Event.COMMIT)
            is_whole = all(transaction.state is Calling.COMMITTING for transaction in transactions)
            if not is_whole:
                self._caller.decide(transactions, Event.WITHDRAWN)
        if not is_whole:
            raise RunFailure(
                "another process took this one for dead, and rolled its calls back.", transient=True
            )
        return self._context.observer.step("after the decision")

    def _rule_out_rivals(self, attempts: Collection[_Attempt]) -> None:
        """A worker that has lost its messages must not commit beside the one that has them now."""
        for reader in self._covered_readers:
            try:
                if reader.link.holding:
                    reader.link.sources[reader.card.name].verify()
            except AdapterError as error:
                raise resource_failure(reader.card.endpoint, error) from error
        if self._caller.journal.recall([item for attempt in attempts for item in attempt.redelivered]):
            raise RunFailure("another worker has committed calls for some of these messages.", transient=True)

    def tell(self) -> None:
        decided, self._decided = self._decided, []
        for attempt in decided:
            self._covering.append(attempt.transaction.id)
            for card, count in attempt.counts.items():
                self._context.report.outputs[card].written += count
        if decided:
            self._caller.tell()

    def fail(self, may_have_written: bool) -> None:
        """The run has failed. Once any output may have been written, a decision must stand."""
        unsure = [attempt.transaction for attempt in (*self._decided, *self._open)]
        try:
            if may_have_written:
                self.tell()
            decided, self._decided = self._decided, []
            self._caller.decide([attempt.transaction for attempt in decided], Event.WITHDRAWN)
            self._roll_back([*decided, *self._open])
        except AdapterError:
            self._caller.let_go(unsure)

    def _roll_back(self, attempts: list[_Attempt]) -> None:
        if attempts:
            self._open = [attempt for attempt in self._open if attempt not in attempts]
            self._caller.decide([attempt.transaction for attempt in attempts], Event.ROLLBACK)
            self._caller.tell()

    def input_settled(self, reader: InputReader, committed: bool) -> None:
        readers = self._covered_readers
        if reader not in readers or (committed and any(other.is_open for other in readers)):
            return
        covering, recalled, self._covering, self._recalled = self._covering, self._recalled, [], []
        if committed and (covering or recalled):
            ends = [reader.card.endpoint for reader in readers]
            windows = [
                e.connector.resource.options.marker_window for e in ends if not e.capabilities.confirms_acks
            ]
            caught_up = min(reader.caught_up or 0 for reader in readers)
            # If this fails, they expire.
            with suppress(AdapterError):
                self._caller.journal.uncover(covering, recalled, max(windows, default=0), caught_up)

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


def _note_irreversible(burst: Burst, output: Output, numbers: Collection[int]) -> None:
    for batch, own in burst.everything.split(number for number in numbers if number != NOBODY):
        for number in own:
            if output.name not in batch.written_to.setdefault(number, []):
                batch.written_to[number].append(output.name)
