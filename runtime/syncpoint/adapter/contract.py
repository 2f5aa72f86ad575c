"""The contract between the engine and an adapter.

A session is one unit of commit. The engine opens sources and targets in it, fetches and puts, and then
commits or rolls back, any number of times. It calls a session from one thread. Only the engine retries and
orders commits. An adapter keeps its connection alive while the engine is busy, gives every call to a server
the resource's `deadline`, and raises nothing but the errors in `errors.py`. After `Unavailable` or
`OutcomeUnknown`, the engine closes the session.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal

from syncpoint.adapter.cards import OptionsT, Resource, SourceCard, TargetCard
from syncpoint.adapter.errors import AdapterError
from syncpoint.adapter.message import Message


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a resource can do. The plan, `explain` and the conformance suite all rest on this being true."""

    kind: Literal["queue", "table", "file"] = "queue"
    """A queue carries bytes with an id, key, headers and properties, and is consumed by default. A table
    holds rows, and a commit consumes the fetched ones unless the card keeps them. A file holds records, and
    is consumed whole or not at all."""
    remote: bool = True
    """It is a server: markers there need `delivery: exactly_once`, and a lost session is worth reopening."""
    atomic: bool = False
    """One commit covers all sources and targets of a session, or none, even if the server crashes.
    Otherwise the engine opens only one card in each session."""
    transactional: bool = False
    """What is put stays invisible until the commit. Otherwise the engine puts only as it commits."""
    savepoints: bool = False
    """The session can stay open for a whole run and undo puts, so the engine puts at each burst.
    Otherwise it stages the messages itself, and calls only `vet` until the scope ends."""
    single_writer: bool = False
    """An open transaction that has written blocks every other session's writes."""
    partial_commit: bool = False
    """`Source.narrow` works."""
    identity: Literal["none", "some", "all"] = "none"
    """Which consumed messages `Source.identify` can name."""
    confirms_acks: bool = True
    """Once a commit returns, the consumed messages never come back."""
    markers: Literal["none", "exclusive", "shared"] = "none"
    """Whether `Session.markers` works, and whether several sessions can write one log."""
    most_held: int | None = None
    """The server's own limit on the messages that one transaction can hold."""
    creates_on_use: bool = False
    """A queue exists once it is named, so none is ever missing."""
    needs_map_name: bool = False
    """An input stores progress on the server under the map's name, so the map must state one."""
    card_settings: frozenset[str] = frozenset()
    """Which of correlation_id, message_id, query, lookup_by and upsert a card may state."""
    assumption: str | None = None
    """Set while these capabilities depend on a server that `Adapter.discover` has not yet seen. It ends
    the sentence "Exactly once only if ...", and names the option that settles it."""


class Source(ABC):
    @abstractmethod
    def fetch(self, limit: int, wait: float, room: int) -> list[Message]:
        """Hold and return the next messages, in order: at most `limit`, and no more once their bodies
        reach `room` bytes.

        Return as soon as there are any; the engine calls again for more. If there are none, wait up to
        `wait` seconds for one. An empty list says that the source really is empty now, even with no wait.
        """

    def identify(self, messages: Sequence[Message]) -> Sequence[str | None]:
        """For each held message, a name that is the same on every delivery and that no other message of
        this source has; None where there is none."""
        return [None] * len(messages)

    def verify(self) -> None:
        """Ask the server whether the held messages are still this session's; raise Unavailable if not.

        This keeps a stale worker from committing over its successor. The default suits a source whose
        messages cannot be taken from a living process.
        """
        return

    def narrow(self, messages: Sequence[Message]) -> None:
        """Make the next commit consume only these held messages, and give the others back in order."""
        raise AdapterError("this resource cannot consume only some of the messages that it holds.")

    def backlog(self) -> int | None:
        """How many messages wait unfetched, if that is cheap to know. It may be an estimate."""
        return None

    def lookup(self, keys: Sequence[Any]) -> Mapping[Any, Sequence[Message]]:
        """For a card with `lookup_by`: the rows that have each key. Keys with no row may be left out."""
        raise AdapterError("this resource cannot look rows up by key.")


class Target(ABC):
    """An output card. `name` is the card's own, unless the card is routed."""

    takes_values: bool = False
    """Read `Message.value`, not `Message.body`."""

    def vet(self, name: str, messages: Sequence[Message]) -> None:
        """Raise Refused for the messages that `put` could never deliver, and for all of them if a routed
        name is not valid or does not exist. Write nothing."""
        return

    @abstractmethod
    def put(self, name: str, messages: Sequence[Message]) -> None:
        """Add vetted messages to the session's next commit, in order.

        With savepoints, the engine calls `Session.restore` after a Refused.
        """


class MarkerLog(ABC):
    """Small records that commit in the same native transaction as a session's puts.

    The engine chooses their ids (32 hex digits) and data (under 100 kB), and versions the data.
    """

    @abstractmethod
    def read(self, *, everything: bool) -> Mapping[str, bytes]:
        """The committed markers by id: all of them, or at least those added since the last read.

        On an exclusive log the engine reads once, straight after opening it.
        """

    def lock(self) -> None:
        """On a shared log: keep other sessions from locking it until this one commits or rolls back."""
        return

    @abstractmethod
    def write(self, add: Mapping[str, bytes], drop: Sequence[str]) -> None:
        """Make the next commit add and drop these. A dropped id may already be gone.

        Called at most once a commit, straight before it, with the log locked. There may be no puts.
        """


class Session(ABC):
    @abstractmethod
    def source(self, card: SourceCard) -> Source:
        """Open an input and take nothing yet. A missing one raises Unavailable with the cause "missing"."""

    @abstractmethod
    def target(self, card: TargetCard) -> Target:
        """Open an output. Unless the card is routed, fail now if it is missing or must not be written."""

    def markers(self, name: str) -> MarkerLog:
        """Open the log of this name, creating it if need be. Called after `target` and before any put.

        An exclusive log has one writer: opening it either stops the earlier writer from ever committing
        again, or raises Unavailable while that writer lives.
        """
        raise AdapterError("this resource keeps no commit markers.")

    def savepoint(self) -> None:
        """Note the puts made so far, in place of any earlier savepoint."""
        raise AdapterError("this resource has no savepoints.")

    def restore(self) -> None:
        """Undo the puts made since the savepoint, which stays. Fetched messages stay held."""
        raise AdapterError("this resource has no savepoints.")

    def prepare(self) -> None:
        """Do all that can fail short of committing. Called after the last put of every commit."""
        return

    @abstractmethod
    def commit(self) -> None:
        """Make the puts durable and visible, and consume the held messages. Return only when that is done."""

    @abstractmethod
    def rollback(self) -> None:
        """Drop the puts, and give the held messages back in their order. The session stays usable."""

    @abstractmethod
    def close(self) -> None:
        """Roll back what is open and let go of everything. Never raises, and may be called twice."""

    def take_warnings(self) -> list[tuple[str, str]]:
        """The (code, message) of each warning since the last call."""
        return []


class Adapter(ABC, Generic[OptionsT]):
    """Registered under its URL schemes in the entry point group `syncpoint.adapters`.

    `check` loads this class, so its module must import its client only inside `discover` and `open`.
    """

    options: type[OptionsT]

    @abstractmethod
    def capabilities(self, resource: Resource[OptionsT]) -> Capabilities:
        """Opens no connection."""

    def review(self, resource: Resource[OptionsT], card: SourceCard | TargetCard) -> str | None:
        """What is wrong with this card's name or settings, if anything. Opens no connection."""
        return None

    def discover(self, resource: Resource[OptionsT]) -> Resource[OptionsT]:
        """Ask the server what `Capabilities.assumption` left open, and return the resource with it stated."""
        return resource

    def advice(self, resource: Resource[OptionsT]) -> list[str]:
        """What `doctor` should tell the operator about dangers that no client can see."""
        return []

    @abstractmethod
    def open(self, resource: Resource[OptionsT]) -> Session:
        """Connect, trying once. Raise Unavailable with the cause that `doctor` should show."""
