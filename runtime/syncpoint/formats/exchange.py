"""For a format whose documents are exchanged with a partner: numbered envelopes, and acknowledgements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from syncpoint.adapter import Format, Message


class Several(list[Any]):
    """The value of a body that holds several documents, or none. Rules see each as an item of its own."""

    def __init__(self, values: Iterable[Any] = (), bodies: Iterable[bytes] = ()) -> None:
        super().__init__(values)
        self.bodies = list(bodies)
        """For each document, a body that holds only that."""


class Numbered(NamedTuple):
    value: Any
    envelope: Any
    """The next value in the same file gets this as `before`. It must be JSON-serializable."""
    shows: Sequence[tuple[str, int]]
    """Each counter and number in its envelope, including those that an earlier value drew."""


class Ticket(NamedTuple):
    """What an acknowledgement needs to know of one document."""

    unit: int
    """The same for all the documents of a file or a message that share an acknowledgement."""
    place: int
    """Rises within the unit."""
    fact: Any
    """It must be JSON-serializable."""
    is_listed: bool
    """If not, the acknowledgement needs the fact only if the document is rejected."""
    closing: Any = None
    """Set for the unit's last document: what the acknowledgement needs to know of the unit.
    It must survive JSON."""


class Exchange(ABC):
    """A `Format` may also implement this."""

    counters: frozenset[str] = frozenset()
    """The counters that `numbered` uses. A name that ends in "*" is a prefix."""
    expansion: int = 1
    """About how many times more memory its values take than those of as many bytes of JSON."""

    @abstractmethod
    def numbered(self, value: Any, draw: Callable[[str], int], before: Any) -> Numbered:
        """An output's value with its numbers, ready to encode. Raises ValueError with the reason."""

    def numbered_alike(self, values: Sequence[Any], first: Numbered) -> Numbered | None:
        """A short way for the values of one file, of which the `first` has been numbered.

        Its value is the list of them all. None unless they all join the envelope of the first.
        """
        return None

    @abstractmethod
    def tickets(self, message: Message) -> Iterable[Ticket]:
        """For a message as it was fetched, readable or not."""

    @abstractmethod
    def acknowledgement(self, closing: Any, facts: Sequence[tuple[Any, bool]]) -> Any:
        """A value for an output of the same format. Each fact comes with whether it was rejected."""

    def unique_by_fault(self, fields: Sequence[str]) -> str | None:
        """Why these fields cannot distinguish a file's documents."""
        return None


def exchange_of(card_format: Format) -> Exchange | None:
    return card_format if isinstance(card_format, Exchange) else None
