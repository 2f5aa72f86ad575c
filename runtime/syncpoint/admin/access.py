"""Reading and writing one address."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from syncpoint.adapter import (
    AdapterError,
    Format,
    Message,
    Refused,
    Session,
    Source,
    SourceCard,
    Target,
    TargetCard,
    size_of,
)
from syncpoint.formats import FormatOptions, format_of, make_format
from syncpoint.plan.addresses import BadAddress, resolve
from syncpoint.plan.model import Endpoint, Plan
from syncpoint.settings.project import Project
from syncpoint.state.database import ensure_folder

log = logging.getLogger("syncpoint")

CONSUMER = "syncpoint-get"
"""The consumer group or durable subscription of commands that name no map."""


def endpoint_for(address: str, project: Project) -> Endpoint:
    endpoint = resolve(address, project, Path.cwd())
    if endpoint.capabilities.assumption:
        project.discover(endpoint.resource)
        return resolve(address, project, Path.cwd())
    return endpoint


def _format(endpoint: Endpoint) -> Format:
    by_extension = format_of(endpoint.name) if endpoint.capabilities.kind == "file" else None
    return make_format(FormatOptions(by_extension or "json"))


def peeking_card(endpoint: Endpoint) -> SourceCard:
    def by_name(file_name: str) -> Format:
        return make_format(FormatOptions(format_of(file_name) or "json"))

    return SourceCard(endpoint.name, _format(endpoint), CONSUMER, keep=True, format_for=by_name)


def review(endpoint: Endpoint, card: SourceCard | TargetCard) -> None:
    if fault := endpoint.connector.adapter.review(endpoint.connector.resource, card):
        raise BadAddress(fault)


@contextmanager
def _session(endpoint: Endpoint, card: SourceCard | TargetCard) -> Iterator[Session]:
    review(endpoint, card)
    with closing(endpoint.connector.adapter.open(endpoint.connector.resource)) as session:
        yield session
        session.rollback()
        for _, warning in session.take_warnings():
            log.warning("%s", warning)


@dataclass
class Reader:
    session: Session
    source: Source
    most_held: int
    room: int
    is_full: bool = False
    """The last `take` stopped at the limits, so there may be more."""

    def take(self, count: int | None) -> list[Message]:
        """What is there now, up to `count` and to what one transaction can hold."""
        messages: list[Message] = []
        limit, room = min(count or self.most_held, self.most_held), self.room
        while len(messages) < limit and room > 0:
            if not (more := self.source.fetch(limit - len(messages), 0, room)):
                break
            messages += more
            room -= size_of(more)
        self.is_full = room <= 0 or len(messages) == self.most_held
        return messages


@contextmanager
def reading(endpoint: Endpoint, project: Project, keep: bool, quantity: int | None) -> Iterator[Reader]:
    limits = project.settings.limits
    most_held = min(limits.held_messages, endpoint.capabilities.most_held or limits.held_messages)
    card = replace(peeking_card(endpoint), keep=keep, quantity=quantity, most_held=most_held)
    with _session(endpoint, card) as session:
        yield Reader(session, session.source(card), most_held, limits.held_size)


def backlog_of(plan: Plan) -> tuple[int | None, str | None]:
    """How much waits on the inputs that start runs, and why any is held back. It fetches nothing."""
    total, held_back = 0, None
    try:
        for card in (card for card in plan.inputs.values() if card.starts_runs):
            looking = replace(card.source_card, keep=True, resume=False, quantity=1)
            connector = card.endpoint.connector
            if connector.capabilities.assumption:
                return None, None
            with closing(connector.adapter.open(connector.resource)) as session:
                source = session.source(looking)
                count, held_back = source.waiting() if card.claims else (source.backlog(), held_back)
            if count is None:
                return None, held_back
            total += count
    except AdapterError:
        return None, held_back
    return total, held_back


@dataclass
class Writer:
    session: Session
    target: Target
    card: TargetCard

    def write(self, messages: Sequence[Message]) -> None:
        """Commit all of them, or raise Refused or another AdapterError."""
        messages = for_target(self.target, messages)
        self.target.vet(self.card.name, messages)
        self.target.put(self.card.name, messages)
        self.session.prepare()
        self.session.commit()


def for_target(target: Target, messages: Sequence[Message]) -> Sequence[Message]:
    """A table takes JSON bodies as rows. Raises Refused."""
    if not target.takes_values:
        return messages
    values, faults = make_format(FormatOptions()).decode(messages)
    if faults:
        raise Refused(faults)
    return [Message(None, value=value) for value in values]


def adding_card(endpoint: Endpoint) -> TargetCard:
    capabilities = endpoint.capabilities
    if capabilities.kind == "queue" and not capabilities.remote:
        ensure_folder(endpoint.connector.resource.state)
    return TargetCard(
        endpoint.name, _format(endpoint), on_success="append" if capabilities.kind == "file" else "create"
    )


@contextmanager
def writing(endpoint: Endpoint) -> Iterator[Writer]:
    card = adding_card(endpoint)
    with _session(endpoint, card) as session:
        writer = Writer(session, session.target(card), card)
        if endpoint.capabilities.savepoints:
            session.savepoint()
        yield writer
