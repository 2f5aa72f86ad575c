"""Reading and writing one address."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from syncpoint.adapter import (
    AdapterError,
    Format,
    Message,
    Refused,
    SourceCard,
    TargetCard,
    size_of,
)
from syncpoint.admin.previews import Previews
from syncpoint.failure import RunFailure
from syncpoint.formats import FormatOptions, file_format, make_format
from syncpoint.plan.addresses import BadAddress, resolve
from syncpoint.plan.model import Plan
from syncpoint.settings.project import Project
from syncpoint.state.database import ensure_folder
from syncpoint.transaction.coordinator import Client, Coordinator, Share
from syncpoint.transaction.model import Destination, Endpoint, MessagesRefused, SessionPlan
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.record import CommitRecord
from syncpoint.transaction.staging import OutputBatch
from syncpoint.transaction.states import Verdict

log = logging.getLogger("syncpoint")

CONSUMER = "syncpoint-get"
"""The consumer group or durable subscription of commands that name no map."""

_MOST_SCANNED = 10_000_000


def endpoint_for(address: str, project: Project, files: Path | None = None) -> Endpoint:
    endpoint = resolve(address, project, files or Path.cwd())
    if endpoint.capabilities.assumption:
        project.discover(endpoint.resource)
        return resolve(address, project, files or Path.cwd())
    return endpoint


def _format(endpoint: Endpoint) -> Format:
    return file_format(endpoint.name if endpoint.capabilities.joins_records else "")


def peeking_card(endpoint: Endpoint) -> SourceCard:
    return SourceCard(endpoint.name, _format(endpoint), CONSUMER, keep=True, format_for=file_format)


def review(endpoint: Endpoint, card: SourceCard | TargetCard) -> None:
    if fault := endpoint.connector.adapter.review(endpoint.connector.resource, card):
        raise BadAddress(fault)


class Command(Client):
    record: CommitRecord | None = None

    def warn(self, code: str, message: str, may_fail: bool) -> None:
        log.warning("%s", message)

    def refused(self, participant: Participant, refusal: MessagesRefused, share: Share) -> None:
        raise Refused(refusal.causes)


@contextmanager
def in_the_adapters_words() -> Iterator[None]:
    """Commands know the address that they work on, and name it themselves."""
    try:
        yield
    except RunFailure as failure:
        raise failure.__cause__ or AdapterError(str(failure)) from None


@contextmanager
def session_on(endpoint: Endpoint) -> Iterator[Participant]:
    with closing(Participant(SessionPlan(endpoint.connector), Command())) as participant:
        yield participant
        participant.rollback()


def commit(participants: Sequence[Participant], command: Command | None = None) -> None:
    """Those that write come first. Raises the adapter API's errors, whose `delivered` counts them all."""
    command = command or Command()
    try:
        with in_the_adapters_words():
            Coordinator(Share(command, list(participants), command.record)).commit()
    except AdapterError as error:
        verdicts = [verdict for each in participants for _, verdict in each.verdicts()]
        error.delivered = verdicts.count(Verdict.DELIVERED)
        for participant in participants:
            participant.rollback()
        raise


@dataclass
class Reader:
    participant: Participant
    name: str
    most_held: int
    room: int
    previews: Previews | None = None
    is_full: bool = False
    """The last `take` stopped at the limits, so there may be more."""

    def backlog(self) -> int | None:
        return self.participant.sources[self.name].backlog()

    def narrow(self, messages: Sequence[Message]) -> None:
        self.participant.sources[self.name].narrow(messages)

    def take(self, count: int | None, wait: float = 0) -> list[Message]:
        """What is there, up to `count` and to what one transaction can hold. It waits only for the first."""
        messages: list[Message] = []
        limit, room = min(count or self.most_held, self.most_held), self.room
        with in_the_adapters_words():
            while len(messages) < limit and room > 0:
                if not (more := self.participant.fetch(self.name, limit - len(messages), wait, room)):
                    break
                wait = 0
                messages += more
                room -= size_of(more)
        self.is_full = room <= 0 or len(messages) == self.most_held
        if self.previews:
            self.previews.add_to(messages)
        return messages

    def scan(self) -> Iterator[list[Message]]:
        """All that is there, a part at a time, unless the broker cannot lend so many."""
        left = self.participant.plan.sources[self.name].most_held
        while left:
            messages = self.take(min(left, self.most_held))
            left -= len(messages)
            # Before the part is handed over, since the caller may ask for no other.
            self.is_full = self.is_full or left == 0
            yield messages
            if not self.is_full:
                return

    def commit(self) -> None:
        commit([self.participant])

    def give_back(self) -> list[str]:
        """Returns the warnings, which are otherwise logged."""
        self.participant.rollback()
        with in_the_adapters_words():
            return [text for _, text in self.participant.ask_session(lambda session: session.take_warnings())]


@contextmanager
def reading(
    endpoint: Endpoint, project: Project, keep: bool, quantity: int | None, scans: bool = False
) -> Iterator[Reader]:
    limits = project.settings.limits
    most_held = min(limits.held_messages, endpoint.capabilities.most_held or limits.held_messages)
    reach = (endpoint.capabilities.most_held or _MOST_SCANNED) if scans else most_held
    card = replace(peeking_card(endpoint), keep=keep, quantity=quantity, most_held=reach)
    review(endpoint, card)
    with session_on(endpoint) as participant:
        with in_the_adapters_words():
            participant.add_source(card.name, card)
        previews = Previews(endpoint, project) if keep else None
        yield Reader(participant, card.name, most_held, limits.held_size, previews)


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


class Writer:
    def __init__(self, participant: Participant, endpoint: Endpoint) -> None:
        self.participant, self._end = participant, adding_destination(endpoint)
        with in_the_adapters_words():
            participant.add_destination(self._end)

    def stage(self, messages: Sequence[Message], numbers: Sequence[int]) -> None:
        try:
            messages = for_target(self.participant.targets[self._end].takes_values, messages)
        except Refused as refusal:
            raise Refused({numbers[index]: why for index, why in refusal.reasons.items()}) from None
        self.participant.add(
            OutputBatch(self._end, self._end.card.name, messages, numbers, size_of(messages))
        )
        self.participant.accept()

    def write(self, messages: Sequence[Message]) -> None:
        """Commit all of them, or raise Refused or another AdapterError."""
        self.stage(messages, range(len(messages)))
        commit([self.participant])


def for_target(takes_values: bool, messages: Sequence[Message]) -> Sequence[Message]:
    """A table takes JSON bodies as rows. Raises Refused."""
    if not takes_values:
        return messages
    values, faults = make_format(FormatOptions()).decode(messages)
    if faults:
        raise Refused(faults)
    return [
        msgspec.structs.replace(message, value=value) for message, value in zip(messages, values, strict=True)
    ]


def adding_destination(endpoint: Endpoint) -> Destination:
    capabilities = endpoint.capabilities
    if capabilities.keeps_messages and not capabilities.remote:
        ensure_folder(endpoint.connector.resource.state)
    card = TargetCard(
        endpoint.name, _format(endpoint), on_success="append" if capabilities.joins_records else "create"
    )
    review(endpoint, card)
    return Destination(endpoint, card, str(endpoint))


@contextmanager
def writing(endpoint: Endpoint) -> Iterator[Writer]:
    with session_on(endpoint) as participant:
        yield Writer(participant, endpoint)
