"""Looking through an error queue, and sending its messages back or dropping them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from syncpoint.adapter import AdapterError, Message, Refused
from syncpoint.admin.access import endpoint_for, log, reading, writing
from syncpoint.engine import rejects
from syncpoint.plan.addresses import BadAddress
from syncpoint.plan.model import Endpoint
from syncpoint.settings.project import Project


def header(message: Message, name: str) -> str:
    return str((message.headers or {}).get(name, ""))


def failed_at(message: Message) -> datetime | None:
    try:
        return datetime.fromisoformat(header(message, rejects.FAILED_AT)).astimezone(UTC)
    except ValueError:
        return None


@dataclass(frozen=True)
class Filter:
    reason: str | None = None
    map: str | None = None
    id: str | None = None
    older_than: float | None = None
    newer_than: float | None = None

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def matches(self, message: Message, now: datetime) -> bool:
        failed = failed_at(message)
        age = None if failed is None else (now - failed) / timedelta(seconds=1)
        return (
            (self.reason is None or self.reason.casefold() in header(message, rejects.ERROR).casefold())
            and self.map in (None, header(message, rejects.MAP))
            and self.id in (None, message.id)
            and (self.older_than is None or (age is not None and age >= self.older_than))
            and (self.newer_than is None or (age is not None and age <= self.newer_than))
        )


def look(queue: Endpoint, project: Project, wanted: Filter, count: int | None) -> list[Message]:
    quantity = None if wanted else count
    with reading(queue, project, keep=True, quantity=quantity) as reader:
        now = datetime.now(UTC)
        found = [message for message in reader.take(quantity) if wanted.matches(message, now)]
        if reader.is_full:
            log.warning("Only as many messages as one transaction can hold were looked at.")
        return found[:count]


def drop(queue: Endpoint, project: Project, wanted: Filter) -> int:
    return _consume(queue, project, wanted, lambda messages: None)


def redrive(queue: Endpoint, project: Project, wanted: Filter, to: Endpoint | None) -> int:
    """Each message is committed to its origin before it leaves the error queue."""

    def send(messages: Sequence[Message]) -> None:
        by_origin: dict[str, list[Message]] = {}
        for message in messages:
            by_origin.setdefault("" if to else header(message, rejects.ORIGIN), []).append(message)
        targets = {address: to or _origin(address, project) for address in by_origin}
        for address, group in by_origin.items():
            with writing(targets[address]) as writer:
                try:
                    writer.write([rejects.redriven_message(message) for message in group])
                except Refused as refused:
                    which = group[next(iter(refused.reasons))].id or "a message"
                    raise AdapterError(f"{targets[address]} refuses {which}: {refused}") from None

    if to and str(to) == str(queue):
        raise BadAddress("--to names the error queue itself.")
    return _consume(queue, project, wanted, send)


def _origin(address: str, project: Project) -> Endpoint:
    if not address:
        raise BadAddress(f"a message has no {rejects.ORIGIN} header. Say where to send it with --to.")
    origin = endpoint_for(address, project)
    if origin.capabilities.kind == "file":
        raise BadAddress(f"a message came from the file {origin}. Say where to send it with --to.")
    if origin.connector.adapter.broadcasts(origin.connector.resource, origin.name):
        raise BadAddress(
            f"a message came from {origin}, where every other reader would get it again. "
            "Say where to send it with --to."
        )
    return origin


def _consume(
    queue: Endpoint, project: Project, wanted: Filter, first: Callable[[Sequence[Message]], None]
) -> int:
    can_choose = queue.capabilities.partial_commit
    if wanted and not can_choose:
        raise BadAddress(f"{queue} can be consumed only in order, so it cannot be filtered.")
    started, total = datetime.now(UTC), 0
    with reading(queue, project, keep=False, quantity=None) as reader:
        while True:
            # All are taken before any is sent, so a map that rejects them again cannot keep this going.
            held = reader.take(None)
            chosen = [message for message in held if wanted.matches(message, started)]
            if total:
                chosen = [message for message in chosen if (failed_at(message) or started) <= started]
            is_all = len(chosen) == len(held)
            if chosen and (is_all or can_choose):
                first(chosen)
                if not is_all:
                    reader.source.narrow(chosen)
                reader.session.commit()
                total += len(chosen)
            elif reader.is_full:
                log.warning("Messages beyond what one transaction can hold were not reached.")
                return total
            if not reader.is_full:
                return total
