"""The contract between the engine and an adapter.

A session is one unit of commit. The engine opens sources and targets in it, fetches and puts, and then
commits or rolls back, any number of times. It calls a session from one thread. Only the engine retries and
orders commits. An adapter keeps its connection alive while the engine is busy, gives every call to a server
the resource's `deadline`, and raises nothing but the errors in `errors.py`. After `Unavailable` or
`OutcomeUnknown`, the engine closes the session.

An adapter must write the nine abstract methods here. The parent classes are optional: see `protocols/`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from syncpoint.adapter.capabilities import Capabilities
from syncpoint.adapter.cards import OptionsT, Resource, SourceCard, TargetCard
from syncpoint.adapter.message import Message
from syncpoint.adapter.protocols.administration import Administration, Backlog
from syncpoint.adapter.protocols.claims import Claims, Failure, FollowsWork, Work
from syncpoint.adapter.protocols.lookups import Lookups, Stamps
from syncpoint.adapter.protocols.markers import Identities, MarkerLog, Markers
from syncpoint.adapter.protocols.partial_commits import PartialCommits
from syncpoint.adapter.protocols.planning import Planning
from syncpoint.adapter.protocols.repeats import RefusesRepeats
from syncpoint.adapter.protocols.replies import Inbox, Replies
from syncpoint.adapter.protocols.savepoints import Savepoints
from syncpoint.adapter.protocols.services import Requests, Sender, Trust

__all__ = ["Adapter", "Capabilities", "Session", "Source", "Target"]
__all__ += ["Failure", "Inbox", "MarkerLog", "Sender", "Trust", "Work"]


class Source(Backlog, Claims, Identities, Lookups, PartialCommits, ABC):
    @abstractmethod
    def fetch(self, limit: int, wait: float, room: int) -> Sequence[Message]:
        """Hold and return the next messages, in order: at most `limit`, and no more once their bodies
        reach `room` bytes.

        Return as soon as there are any; the engine calls again for more. If there are none, wait up to
        `wait` seconds for one. An empty list says that the source really is empty now, even with no wait.
        """

    def bookmark(self) -> dict[str, Any] | None:
        """For a file: any bookmark of the one that was last fetched from, for the header that it holds."""
        return None

    def entry(self) -> str | None:
        """For an archive: the name of the file inside it that was last fetched from."""
        return None


class Target(RefusesRepeats, Requests, ABC):
    """An output card. `name` is the card's own, unless the card is routed."""

    takes_values: bool = False
    """Read `Message.value`, not `Message.body`."""

    def vet(self, name: str, messages: Sequence[Message]) -> None:
        """Raise Refused for the messages that `put` could never deliver, and for all of them if a routed
        name is not valid or does not exist. Write nothing."""
        return

    def lacks(self, name: str) -> bool:
        """Whether it writes files, and surely has none of this name. A run with no rows then writes one."""
        return False

    @abstractmethod
    def put(self, name: str, messages: Sequence[Message]) -> None:
        """Add vetted messages to the session's next commit, in order.

        With savepoints, the engine calls `Session.restore` after a Refused. Without a transaction, stop at
        the first refusal, and tell `kit.results` what the server confirmed: the engine goes on from there.
        """


class Session(FollowsWork, Markers, Replies, Savepoints, ABC):
    @abstractmethod
    def source(self, card: SourceCard) -> Source:
        """Open an input and take nothing yet. A missing one raises Unavailable with the cause "missing"."""

    @abstractmethod
    def target(self, card: TargetCard) -> Target:
        """Open an output. Unless the card is routed, fail now if it is missing or must not be written."""

    def prepare(self) -> None:
        """Do all that can fail short of committing. Called after a commit's last put, and before
        `MarkerLog.write`."""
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


class Adapter(Administration[OptionsT], Planning[OptionsT], Stamps[OptionsT]):
    """Registered under its URL schemes in the entry point group `syncpoint.adapters`.

    `check` loads this class, so its module must import its client only inside `discover` and `open`.
    """

    options: type[OptionsT]

    @abstractmethod
    def capabilities(self, resource: Resource[OptionsT]) -> Capabilities:
        """Opens no connection."""

    @abstractmethod
    def open(self, resource: Resource[OptionsT]) -> Session:
        """Connect, trying once. Raise Unavailable with the cause that `doctor` should show."""
