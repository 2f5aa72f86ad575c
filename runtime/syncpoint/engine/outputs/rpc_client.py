"""A call card's round trip: from the items that it built to the replies that take their place."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from syncpoint.adapter import AdapterError, Message, Unavailable
from syncpoint.engine.control import RunContext
from syncpoint.engine.outputs.burst import Blamed, Burst
from syncpoint.engine.outputs.items import Items
from syncpoint.engine.outputs.messages import named_messages
from syncpoint.engine.reconnect import keep_trying
from syncpoint.engine.session import LiveLink
from syncpoint.failure import resource_failure
from syncpoint.plan.model import Destination, Endpoint, Link, Output
from syncpoint.rpc.caller import Caller, Hooks, Request
from syncpoint.rpc.journal import RpcTransaction
from syncpoint.rpc.protocol import DEFAULT_TIMEOUT
from syncpoint.rpc.wire import Answer

_IN_FLIGHT = 5000
"""Requests go in rounds of so many, each with a timeout of its own, so that any burst can finish."""


@dataclass(slots=True)
class Call:
    name: str
    message: Message
    transaction: RpcTransaction | None = None
    deadline: float | None = None
    """Of the request that is being served."""


class RpcClient:
    """It outlives a run, with its connections."""

    def __init__(self, context: RunContext) -> None:
        self._context, plan = context, context.plan
        hooks = Hooks(context.pause, self._warn, lambda name: context.observer.step(name))
        self.caller = Caller(plan.source.project, plan.name, hooks)
        self._cards = [output for output in plan.outputs.values() if output.service]
        self._web = {
            output.name: LiveLink(Link(end.endpoint.connector, output.scope, "rollback", (), (end,)), context)
            for output in self._cards
            if (end := output.service) and not end.endpoint.capabilities.carries_calls
        }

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

    def dial(self, output: Output, calls: Sequence[Call]) -> list[Answer]:
        end, answers = output.service, dict[int, Answer]()
        assert end is not None
        by_name: dict[str, list[int]] = {}
        for index, call in enumerate(calls):
            by_name.setdefault(call.name, []).append(index)
        for name, indexes in by_name.items():
            service = Endpoint(end.endpoint.connector, name)
            for start in range(0, len(indexes), _IN_FLIGHT):
                part = indexes[start : start + _IN_FLIGHT]
                theirs = [calls[index] for index in part]
                if output.name in self._web:
                    heard = [self._ask_web(output, end, call) for call in theirs]
                else:
                    heard = self._ask_queue(output, service, theirs)
                for index, answer in zip(part, heard, strict=True):
                    said = "refused it" if answer.blame == "request" else "could not be called"
                    answers[index] = (
                        answer
                        if answer.reply
                        else Answer(None, f"{service} {said}: {answer.error}", answer.blame)
                    )
                stuck = next((answers[i] for i in part if answers[i].blame == "nobody"), None)
                # A client's run fails with it, but a service has other callers to answer.
                if stuck and not self._context.plan.requests:
                    return [answers.get(index, stuck) for index in range(len(calls))]
        return [answers[index] for index in range(len(calls))]

    def _ask_web(self, output: Output, end: Destination, call: Call) -> Answer:
        self._context.check()
        heard = self._web[output.name].call(end, call.name, call.message)
        return Answer(None, heard) if isinstance(heard, str) else Answer(heard)

    def _ask_queue(self, output: Output, service: Endpoint, calls: Sequence[Call]) -> list[Answer]:
        assert output.service is not None
        limits = [output.settings.timeout, self._context.time_left(output.name)]
        deadline = time.time() + min((s for s in limits if s is not None), default=DEFAULT_TIMEOUT)
        requests = [Request(c.message, c.transaction, min(deadline, c.deadline or deadline)) for c in calls]
        try:
            answers = self.caller.call(service, requests)
        except AdapterError as error:
            is_missing = isinstance(error, Unavailable) and error.cause == "missing"
            if output.service.card.routed and (is_missing or type(error) is AdapterError):
                return [Answer(None, str(error))] * len(calls)
            raise resource_failure(service, error) from error
        self._context.check()
        return answers

    def disconnect(self) -> None:
        self.caller.disconnect()
        for live in self._web.values():
            live.close()

    def close(self) -> None:
        self.disconnect()
        self.caller.close()


def calls_of(burst: Burst, output: Output) -> list[Call]:
    """One for each item that the card built."""
    assert output.service is not None
    calls = {
        index: Call(name, message)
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
    values, faults = output.format.decode(replies) if _is_read(burst, output) else ([None] * len(replies), {})
    if faults:
        del burst.lists[output.name]
        reasons = {
            index: f"the reply from {output.service} cannot be read: {why}" for index, why in faults.items()
        }
        raise Blamed.at(output.place, reasons, requests.numbers)
    envelopes = list(map(_following, replies, requests.envelopes))
    burst.lists[output.name] = Items(
        values, requests.numbers, envelopes, requests.parents, covers=requests.covers
    )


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
