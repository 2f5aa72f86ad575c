"""What the cases stand on: it calls an adapter in the order that the engine does."""

import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from syncpoint.adapter import (
    Adapter,
    Capabilities,
    Message,
    Resource,
    Session,
    Source,
    SourceCard,
    Target,
    TargetCard,
    Unavailable,
)
from syncpoint.formats import FormatOptions, make_format

ROOM = 2**30
REFUSED_TEXT = "refuse this"


def _unused_name() -> str:
    return f"missing_{secrets.token_hex(6)}"


@dataclass(frozen=True, kw_only=True)
class Harness:
    adapter: Adapter[Any]
    """It and `resource` are pickled for a child process."""
    resource: Resource[Any]
    fresh: Callable[[], str]
    """Make a new, empty destination and return its plain name. A topic has one partition. A table has the
    columns `n` (integer, the primary key) and `text` (text). A file does not exist yet."""
    missing: Callable[[], str] = _unused_name
    """A new, valid name of a destination that does not exist."""
    unreachable: Resource[Any] | None = None
    """Required if the resource is remote: one on a closed port, with a distinctive password if it can."""
    received: Callable[[str], Sequence[bytes]] | None = None
    """Required for a service: the bodies that this destination has taken, in order. It must blame a record
    whose `text` is "refuse this", and answer any other with that same body."""
    patience: float = 60
    """Seconds to wait for a message that is due. Only a failing case waits that long."""


def record(n: int, text: str = "", **parts: Any) -> Message:
    """A message that a queue, a table and a file can all hold."""
    value = {"n": n, "text": text}
    return Message(json.dumps(value).encode(), value=value, **parts)


def records(ns: Iterable[int]) -> list[Message]:
    return [record(n) for n in ns]


def values(messages: Iterable[Message]) -> list[Any]:
    return [json.loads(message.body or b"null") for message in messages]


def numbers(messages: Iterable[Message]) -> list[int]:
    return [value["n"] for value in values(messages)]


def commit(session: Session) -> None:
    session.prepare()
    session.commit()


@dataclass(frozen=True)
class Output:
    session: Session
    target: Target
    name: str

    def put(self, messages: Sequence[Message]) -> None:
        self.target.vet(self.name, messages)
        self.target.put(self.name, messages)

    def send(self, messages: Sequence[Message]) -> None:
        self.put(messages)
        commit(self.session)


class Bench:
    def __init__(self, harness: Harness, can: Capabilities) -> None:
        self.harness = harness
        self.can = can
        self.adapter = harness.adapter
        self.resource = harness.adapter.discover(harness.resource)
        self.fresh = harness.fresh
        self._format = make_format(FormatOptions(name="jsonl" if can.kind == "file" else "json"))
        self._sessions: list[Session] = []
        self._consumers: dict[str, str] = {}

    def close(self) -> None:
        for session in reversed(self._sessions):
            session.close()

    def open(self, **options: Any) -> Session:
        """A session that is closed after the case, on the resource with these options changed."""
        session = self.connect(**options)
        self._sessions.append(session)
        return session

    def connect(self, **options: Any) -> Session:
        """A session that the caller closes."""
        changed = self.resource.options.model_copy(update=options)
        return self.adapter.open(replace(self.resource, options=changed))

    def source_card(self, name: str, **settings: Any) -> SourceCard:
        consumer = self._consumers.setdefault(name, f"conformance-{secrets.token_hex(6)}")
        return SourceCard(name, self._format, consumer, **settings)

    def target_card(self, name: str, **settings: Any) -> TargetCard:
        return TargetCard(name, self._format, **settings)

    def input(self, name: str, **settings: Any) -> tuple[Session, Source]:
        session = self.open()
        return session, session.source(self.source_card(name, **settings))

    def output(self, name: str, session: Session | None = None, *, again: bool = False) -> Output:
        """`again` says that the case opens this destination for writing more than once."""
        session = session or self.open()
        on_success = "append" if again and self.can.kind == "file" else "create"
        return Output(session, session.target(self.target_card(name, on_success=on_success)), name)

    def send(self, name: str, messages: Sequence[Message]) -> None:
        with closing(self.connect()) as session:
            self.output(name, session).send(messages)

    def filled(self, messages: Sequence[Message]) -> str:
        name = self.fresh()
        self.send(name, messages)
        return name

    def take(self, source: Source, count: int) -> list[Message]:
        """Exactly the next `count` messages."""
        taken: list[Message] = []
        while len(taken) < count:
            more = source.fetch(count - len(taken), self.harness.patience, ROOM)
            assert more, f"only {len(taken)} of {count} messages came"
            taken += more
        assert len(taken) == count, "a fetch returned more than its limit"
        return taken

    def take_all(self, source: Source, count: int) -> list[Message]:
        """The next `count` messages, which must be the last."""
        taken = self.take(source, count)
        assert source.fetch(10, 0, ROOM) == [], f"more than {count} messages came"
        return taken

    def contents(self, name: str, count: int) -> list[Message]:
        """The `count` messages that a new session finds. They stay."""
        if self.can.kind == "service":
            assert self.harness.received, "the harness of a service needs `received`"
            bodies = self.harness.received(name)
            assert len(bodies) == count, f"{len(bodies)} requests came, not {count}"
            return list(map(Message, bodies))
        with closing(self.connect()) as session:
            try:
                # Holding rows may need a lock that an open writer has.
                source = session.source(self.source_card(name, keep=self.can.kind != "queue"))
            except Unavailable as error:
                if self.can.kind != "file" or error.cause != "missing":
                    raise
                assert count == 0, "the file is missing"
                return []
            return self.take_all(source, count)

    def expect(self, name: str, ns: Iterable[int]) -> None:
        expected = list(ns)
        assert numbers(self.contents(name, len(expected))) == expected
