"""The other end of a call over queues: a canned service for a client map, and a caller for a service."""

import time
from collections.abc import Sequence

from syncpoint.adapter import Inbox, Message, Target
from syncpoint.rpc import wire
from syncpoint.rpc.protocol import Outcome
from syncpoint.testing.stand_ins.journal import Journal
from syncpoint.testing.stand_ins.services import Request, Service


class CannedLine(Inbox):
    """It speaks the protocol, so the engine opens, decides and recovers its transactions as ever."""

    address = "test-inbox"

    def __init__(self, service: Service, name: str) -> None:
        self._service, self._name = service, name
        self._answers: list[Message] = []

    def take(self, messages: Sequence[Message]) -> None:
        for arrival in map(wire.read_arrival, messages):
            answer: wire.Answer | Outcome
            if arrival.verb == "call":
                request = Request(self._service.card_for(self._name), self._name, arrival.message)
                canned = self._service.answer(request._replace(transaction=arrival.transaction))
                if canned is None:
                    answer = wire.Answer(None, request.why_unanswered, "nobody")
                else:
                    answer = wire.Answer(None, canned) if isinstance(canned, str) else wire.Answer(canned)
            elif arrival.verb == "commit":
                self._service.commits.add((self._name, arrival.transaction))
                answer = Outcome.COMMITTED
            else:
                answer = Outcome.ROLLED_BACK
            self._answers.append(wire.answering(arrival, answer))

    def receive(self, wait: float) -> list[Message]:
        answers, self._answers = self._answers, []
        time.sleep(0 if answers else wait)
        return answers


class Caller(Target):
    """Keeps what a service map answers."""

    def __init__(self, answers: Journal[Message]) -> None:
        self._answers = answers

    def put(self, name: str, messages: Sequence[Message]) -> None:
        for message in messages:
            self._answers.add(message)
