"""A call card's round trip: from the items that it built to the replies that take their place."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest

import msgspec
from msgspec.structs import replace

from syncpoint.adapter import AdapterError, Message, Unavailable
from syncpoint.engine.backoff import keep_trying
from syncpoint.engine.control import RunContext
from syncpoint.engine.outputs.burst import Blamed, Burst, status_of
from syncpoint.engine.outputs.items import Items
from syncpoint.engine.outputs.messages import named_messages
from syncpoint.engine.outputs.metadata import inherited
from syncpoint.engine.outputs.reply_cache import ReplyCache
from syncpoint.engine.sessions import LinkHost
from syncpoint.failure import resource_failure
from syncpoint.plan.model import Link, Output
from syncpoint.rpc.caller import Caller, Hooks, Request
from syncpoint.rpc.journal import RpcTransaction
from syncpoint.rpc.protocol import DEFAULT_TIMEOUT
from syncpoint.rpc.wire import Answer
from syncpoint.transaction.dispatch import CallDispatch, Errand
from syncpoint.transaction.model import NOBODY, Destination, Endpoint, MessagesRefused, SessionPlan
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import OutputBatch

_FIRST_ROUND, _LARGEST_ROUND = 16, 5000
"""Requests go in rounds, each with a timeout of its own and sized by how long the last one took."""

Note = Callable[[Mapping[int, Message]], None]
"""Takes the latest replies to calls that are made side by side, before any other call starts."""


class Call(msgspec.Struct):
    name: str
    message: Message
    transaction: RpcTransaction | None = None
    deadline: float | None = None
    """Of the request that is being served."""
    number: int = NOBODY
    """The input message that it descends from."""


class RpcClient:
    """It outlives a run, with its connections."""

    def __init__(self, context: RunContext) -> None:
        self._context, plan = context, context.plan
        hooks = Hooks(context.pause, self._warn, lambda name: context.observer.step(name))
        self.caller = Caller(plan.source.project, plan.source.identity, hooks)
        self._cards = [output for output in plan.outputs.values() if output.service]
        self._rounds = dict.fromkeys(plan.outputs, _FIRST_ROUND)
        self._web = {
            output.name: Participant(
                SessionPlan(end.endpoint.connector, {}, [end]),
                LinkHost(Link(end.endpoint.connector, output.scope, "rollback", (), (end,)), context, {}),
            )
            for output in self._cards
            if (end := output.service) and not end.endpoint.capabilities.carries_calls
        }
        self._caches = {o.name: ReplyCache(o.settings.cache) for o in self._cards if o.settings.cache}

    def _warn(self, code: str, message: str) -> None:
        self._context.warn(code, None, message, may_fail=False)

    def open(self) -> None:
        for output in self._cards:
            assert output.service is not None
            if output.name not in self._web and not output.service.card.routed:
                self._connect(output, output.service.endpoint)

    def _connect(self, output: Output, service: Endpoint) -> None:
        keep_trying(
            lambda: self.caller.connect(str(service)), service, output.settings.reconnect, self._context
        )

    def call(
        self, output: Output, calls: Mapping[int, Call], answers: dict[int, Answer], note: Note | None = None
    ) -> bool:
        """Adds each answer under its call's key, as it comes. Returns whether time ran out while the
        service was answering, so that smaller rounds may do.

        In a client's run, a call that waits behind a refused one with its key is left with no answer.
        """
        if (cache := self._caches.get(output.name)) is None:
            return self._call(output, calls, answers, note)
        equals: dict[bytes, list[int]] = {}
        for index, call in calls.items():
            equals.setdefault(cache.name_of(call.name, call.message), []).append(index)
        known = {equal[0]: Answer(reply) for name, equal in equals.items() if (reply := cache.get(name))}
        answers |= known
        asked_at = time.monotonic()
        try:
            return self._call(output, {i: calls[i] for i, *_ in equals.values() if i not in known}, answers)
        finally:
            for name, (first, *others) in equals.items():
                if first in answers:
                    answers |= dict.fromkeys(others, answers[first])
                    if first not in known and (reply := answers[first].reply) and status_of(reply) < 500:
                        cache.put(name, reply, asked_at)

    def _call(
        self, output: Output, calls: Mapping[int, Call], answers: dict[int, Answer], note: Note | None = None
    ) -> bool:
        end = output.service
        assert end is not None
        if calls and output.name in self._web and self._web[output.name].sends_side_by_side():
            self._ask_side_by_side(output, end, calls, answers, note)
            return False
        by_name: dict[str, list[int]] = {}
        for index, call in calls.items():
            by_name.setdefault(call.name, []).append(index)
        # A refused message may be put off, and the later ones with its key must then wait for it.
        keeps_order, waiting = output.root in self._context.plan.state.deferring, set[object]()
        for name, indexes in by_name.items():
            service, start = Endpoint(end.endpoint.connector, name), 0
            while part := indexes[
                start : start + (1 if output.name in self._web else self._rounds[output.name])
            ]:
                start += len(part)
                if (key := calls[part[0]].message.key) in waiting:
                    continue
                heard = self._ask(output, end, service, [calls[index] for index in part])
                if output.name in self._web and keeps_order and key and not heard[0].reply:
                    waiting.add(key)
                for index, answer in zip(part, heard, strict=True):
                    said = "refused it" if answer.blame == "request" else "could not be called"
                    error = Answer(None, f"{service} {said}: {answer.error}", answer.blame)
                    answers[index] = answer if answer.reply else error
                stuck = [answers[index] for index in part if answers[index].blame == "nobody"]
                # A client's run cannot go on with it, but a service has other callers to answer.
                if stuck and not self._context.plan.requests:
                    answers |= {index: stuck[0] for index in calls if index not in answers}
                    self._rounds[output.name] = max(1, (len(part) - len(stuck) or len(part)) // 2)
                    return len(stuck) < len(part)
        return False

    def _ask(
        self, output: Output, end: Destination, service: Endpoint, calls: Sequence[Call]
    ) -> list[Answer]:
        started, heard = time.time_ns(), list[Answer]()
        if is_web := output.name in self._web:
            self._before_send(output)
        try:
            heard = (
                [self._ask_web(output, end, calls[0])] if is_web else self._ask_queue(output, service, calls)
            )
        finally:
            self._context.spans.called(output, started, zip_longest((call.message for call in calls), heard))
        return heard

    def _ask_side_by_side(
        self,
        output: Output,
        end: Destination,
        calls: Mapping[int, Call],
        answers: dict[int, Answer],
        note: Note | None,
    ) -> None:
        web, is_served = self._web[output.name], self._context.plan.requests is not None
        started = time.time_ns()

        def hear(verdicts: Mapping[int, Message | str]) -> None:
            for index, heard in verdicts.items():
                if isinstance(heard, str):
                    service = Endpoint(end.endpoint.connector, calls[index].name)
                    answers[index] = Answer(None, f"{service} refused it: {heard}")
                else:
                    answers[index] = Answer(heard)
            self._context.spans.called(output, started, ((calls[i].message, answers[i]) for i in verdicts))
            if note:
                note({index: heard for index, heard in verdicts.items() if not isinstance(heard, str)})

        by_name: dict[str, list[int]] = {}
        for index, call in calls.items():
            by_name.setdefault(call.name, []).append(index)
        try:
            for name, indexes in by_name.items():
                web.vet(OutputBatch(end, name, [calls[index].message for index in indexes], indexes, 0))
        except MessagesRefused as refused:
            hear(refused.causes)
            # A service has other callers to answer, and no later try to keep an order for.
            if is_served:
                self._call(output, {i: call for i, call in calls.items() if i not in answers}, answers)
            return
        errands = (Errand(end, c.name, c.message, c.number, index) for index, c in calls.items())
        # If a refusal is sure to reject its message, waiting would only build the burst again for each.
        sources = [self._context.plan.inputs[name] for name in output.needs]
        may_return = any(
            card.settings.retries or not card.error_queue for card in sources if not card.is_table
        )
        before_send, holds_back = partial(self._before_send, output), not is_served
        web.call_all(CallDispatch(errands, before_send, hear, holds_back, holds_back and may_return))

    def _before_send(self, output: Output) -> None:
        plan = self._context.plan
        self._context.before_send(
            (output.name in plan.replies_kept or output.only_fetches) and not plan.requests
        )

    def _ask_web(self, output: Output, end: Destination, call: Call) -> Answer:
        heard = self._web[output.name].call(end, call.name, call.message)
        return Answer(None, heard) if isinstance(heard, str) else Answer(heard)

    def _ask_queue(self, output: Output, service: Endpoint, calls: Sequence[Call]) -> list[Answer]:
        assert output.service is not None
        limits, started = [output.settings.timeout, self._context.time_left(output.name)], time.time()
        deadline = started + min((s for s in limits if s is not None), default=DEFAULT_TIMEOUT)
        requests = [Request(c.message, c.transaction, min(deadline, c.deadline or deadline)) for c in calls]
        try:
            answers = self.caller.call(service, requests)
        except AdapterError as error:
            is_missing = isinstance(error, Unavailable) and error.cause == "missing"
            if output.service.card.routed and (is_missing or type(error) is AdapterError):
                return [Answer(None, str(error))] * len(calls)
            raise resource_failure(service, error) from error
        self._context.check()
        share, size = (time.time() - started) / max(deadline - started, 1e-9), self._rounds[output.name]
        if len(calls) == size and not 1 / 4 < share < 1 / 2:
            self._rounds[output.name] = max(
                1, min(int(size / 3 / max(share, 1e-9)), 16 * size, _LARGEST_ROUND)
            )
        return answers

    def confirm_refusals(self) -> None:
        for participant in self._web.values():
            participant.confirm_refusals()

    def disconnect(self) -> None:
        self.caller.disconnect()
        for participant in self._web.values():
            participant.close()

    def close(self) -> None:
        self.disconnect()
        self.caller.close()


def calls_of(burst: Burst, output: Output) -> list[Call]:
    """One for each item that the card built."""
    assert output.service is not None
    numbers = burst.lists[output.name].numbers
    calls = {
        index: Call(name, message, number=numbers[index])
        for name, indexes, messages in named_messages(burst, output, output.service, as_values=False)
        for index, message in zip(indexes, messages, strict=True)
    }
    return [calls[index] for index in range(len(calls))]


def take_replies(burst: Burst, output: Output, answers: Sequence[Answer]) -> None:
    """From here on, the card's name stands for its replies. Raises Blamed."""
    requests = burst.lists[output.name]
    if errors := {index: answer.error for index, answer in enumerate(answers) if answer.reply is None}:
        del burst.lists[output.name]
        raise Blamed.at(output.place, errors, requests.numbers)
    replies = [answer.reply for answer in answers if answer.reply]
    is_read = _is_read(burst, output)
    values, faults = output.reply_format.decode(replies) if is_read else ([None] * len(replies), {})
    if output.settings.accept_status:
        # Such an answer often comes with a page for people in place of data.
        accepted = {status for status in output.settings.accept_status if status >= 300}
        faults = {index: why for index, why in faults.items() if status_of(replies[index]) not in accepted}
    if faults:
        del burst.lists[output.name]
        reasons = {
            index: f"the reply from {output.service} cannot be read: {why}" for index, why in faults.items()
        }
        raise Blamed.at(output.place, reasons, requests.numbers)
    envelopes = list(map(_following, replies, requests.askers or requests.envelopes))
    items = Items(values, requests.numbers, envelopes, requests.parents, covers=requests.covers)
    items.bindings = requests.bindings
    if requests.askers:
        items.replies = envelopes
        items.envelopes = list(map(_past_web_service, requests.askers, replies, values))
    burst.lists[output.name] = items


def _past_web_service(asker: Message, reply: Message, value: object) -> Message:
    """What follows an item through a web call. Bytes go on as they came, so they keep their type."""
    [envelope] = inherited([asker])
    if isinstance(value, bytes) and reply.properties:
        return replace(envelope, properties={**reply.properties, **(envelope.properties or {})})
    return envelope


def _is_read(burst: Burst, output: Output) -> bool:
    return any(output.name in other.cards.values() for other in burst.plan.outputs.values())


def _following(reply: Message, request: Message) -> Message:
    """Key, headers and correlation id go on from the item through its reply."""
    correlation_id = (request.properties or {}).get("correlation_id")
    if request.key is None and not request.headers and correlation_id is None:
        return reply
    own: Mapping[str, object] = reply.properties or {}
    return replace(
        reply,
        key=request.key if reply.key is None else reply.key,
        headers={**(request.headers or {}), **(reply.headers or {})} or None,
        properties={**own, "correlation_id": correlation_id} if correlation_id else reply.properties,
    )
