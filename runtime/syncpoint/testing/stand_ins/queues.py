"""A broker's stand-in: a local queue space of its own, or scratch queues on the broker itself."""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from hashlib import blake2b

from syncpoint.adapter import (
    REDRIVEN,
    Inbox,
    Message,
    Refused,
    Session,
    Source,
    SourceCard,
    Target,
    TargetCard,
)
from syncpoint.adapter.seeking import START_SETTINGS, Seekable
from syncpoint.settings.project import Connector
from syncpoint.testing.stand_ins.calls import Caller, CannedLine
from syncpoint.testing.stand_ins.journal import Journal
from syncpoint.testing.stand_ins.relay import Relay
from syncpoint.testing.stand_ins.services import Service


def scratch_name(name: str) -> str:
    """A plain queue's name, whatever exchange or topic the real one stands for."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name)[:60]
    return f"{readable}-{blake2b(name.encode(errors='replace'), digest_size=6).hexdigest()}"


@dataclass
class Queues:
    real: Connector
    backing: Connector
    consumer: str
    """In place of the map's name, so that the map's own groups and subscriptions stay as they are."""
    journal: Journal[str]
    service: Service
    """Answers the map's calls to these queues."""
    answers: Journal[Message]
    """What the map replies, if it is a service itself."""
    step: Callable[[str], None]
    _known: set[str] = field(default_factory=set)

    @property
    def is_on_server(self) -> bool:
        return self.backing.capabilities.remote

    def open(self) -> Session:
        return _QueueSession(self)

    def names(self) -> list[str]:
        """Every queue that has been used, as the map names it."""
        return sorted(set(self.journal.read()))

    def use(self, name: str) -> str:
        if name not in self._known:
            self._known.add(name)
            self.journal.add(name)
        return scratch_name(name)

    def create(self, card: TargetCard) -> None:
        """A broker makes no queue for a routed name, and in a test every one exists."""
        if self.is_on_server and card.name not in self._known:
            with closing(self.open()) as session:
                session.target(card)


class _QueueSession(Relay):
    def __init__(self, queues: Queues) -> None:
        super().__init__(queues.backing)
        self._queues = queues
        self.line: CannedLine | None = None

    def source(self, card: SourceCard) -> Source:
        queues = self._queues
        # The real group is not for a test to touch, and the given messages are there before the run starts.
        dropped = START_SETTINGS if isinstance(queues.real.adapter, Seekable) else frozenset()
        settings = {name: value for name, value in card.settings.items() if name not in dropped}
        scratch = replace(card, name=queues.use(card.name), consumer=queues.consumer, settings=settings)
        source = self.inner.source(scratch)
        identity = queues.real.capabilities.identity
        return source if queues.is_on_server or identity == "all" else _Unnamed(source, identity == "some")

    def target(self, card: TargetCard) -> Target:
        name = "" if card.routed else self._queues.use(card.name)
        return _QueueTarget(self._queues, self, self.inner.target(replace(card, name=name)), card)

    def inbox(self, service: str) -> Inbox:
        self.line = CannedLine(self._queues.service, service)
        return self.line

    def replier(self) -> Target:
        return Caller(self._queues.answers)


class _Unnamed(Source):
    """Hides the local queue's own identities, which the broker does not have."""

    def __init__(self, inner: Source, trusts_ids: bool) -> None:
        self._inner, self._trusts_ids = inner, trusts_ids

    def fetch(self, limit: int, wait: float, room: int) -> Sequence[Message]:
        return self._inner.fetch(limit, wait, room)

    def identify(self, messages: Sequence[Message]) -> Sequence[str | None]:
        return [
            blake2b(repr((m.id, m.body, (m.headers or {}).get(REDRIVEN))).encode()).hexdigest()
            if m.id and self._trusts_ids
            else None
            for m in messages
        ]

    def narrow(self, messages: Sequence[Message]) -> None:
        self._inner.narrow(messages)

    def backlog(self) -> int | None:
        return self._inner.backlog()


class _QueueTarget(Target):
    def __init__(self, queues: Queues, session: _QueueSession, inner: Target, card: TargetCard) -> None:
        self._queues, self._session, self._inner, self._card = queues, session, inner, card
        self.refuses_repeats = inner.refuses_repeats

    def holds(self, name: str, messages: Sequence[Message]) -> Sequence[bool]:
        return self._inner.holds(self._queues.use(name), messages)

    def vet(self, name: str, messages: Sequence[Message]) -> None:
        if self._card.routed:
            real, named = self._queues.real, replace(self._card, name=name, routed=False)
            if fault := real.adapter.review(real.resource, named):
                raise Refused.all_of(len(messages), fault)
            self._queues.create(named)
        self._inner.vet(self._queues.use(name), messages)

    def put(self, name: str, messages: Sequence[Message]) -> None:
        if self._session.line:
            return self._session.line.take(messages)
        queues, half = self._queues, len(messages) // 2
        if half and not (queues.is_on_server or queues.real.capabilities.transactional):
            # Such a broker takes messages one by one, so a crash can leave a part of a commit there.
            self._inner.put(queues.use(name), messages[:half])
            self._session.commit()
            queues.step(f"during commit of {queues.real.resource.name}:{name}")
            messages = messages[half:]
        return self._inner.put(queues.use(name), messages)
