"""Spacing out the tries of a message that an exchange refused.

One full queue fails the publish, but the exchange's other queues keep the message, so each try gives them a
copy. Holds belong to the process, since a retry may come on a new connection.
"""

from time import monotonic
from typing import Final, NamedTuple

# The first retry is free, as a queue is often full for only a moment.
_PAUSES: Final = (0, 2, 10, 30, 120, 300)


class Hold(NamedTuple):
    refusals: int
    until: float

    @property
    def seconds_left(self) -> float:
        return self.until - monotonic()

    def longer(self) -> "Hold":
        return Hold(self.refusals + 1, monotonic() + _PAUSES[min(self.refusals, len(_PAUSES) - 1)])


NO_HOLD: Final = Hold(0, 0.0)
_HOLDS: Final[dict[str, dict[tuple[bytes, bytes], Hold]]] = {}


def holds_of(url: str) -> dict[tuple[bytes, bytes], Hold]:
    """By exchange and routing key."""
    return _HOLDS.setdefault(url, {})
