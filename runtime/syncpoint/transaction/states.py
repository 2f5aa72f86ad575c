"""The states of a participant and of a commit, as tables with no I/O.

A participant is one session, and the output that is staged for it. The session can be lost or rolled back
at any time, and is then given that output again. Its state says how far the session matches it.

A commit prepares every participant, which shows nothing. Then it writes its record, if it has one, and
commits the participants one by one. It can be withdrawn until anything has shown. After that it stands, and
whoever finds the record finishes it.
"""

from enum import Enum, StrEnum, auto
from typing import Final


class Session(Enum):
    CLOSED = auto()
    CLEAN = auto()
    """Open, with no writes since its last commit."""
    WRITING = auto()
    """It has been given the staged output, or its start. It may hold locks."""
    STALE = auto()
    """It has been given output that must not commit. That is undone before any more is given."""


class Commit(Enum):
    OPEN = auto()
    """A crash rolls everything back."""
    DECIDING = auto()
    """The record may or may not be stored."""
    DECIDED = auto()
    """A crash rolls forward from the record. A failure still withdraws it."""
    STANDING = auto()
    """Some of it has shown, or may have."""
    DONE = auto()
    WITHDRAWN = auto()
    UNFINISHED = auto()
    """With a record, recovery finishes it. Without one, its inputs return and are run again."""


class Event(Enum):
    OPENED = auto()
    GIVEN = auto()
    LEFT_OUT = auto()
    """Some of what the session was given has been refused, here or elsewhere."""
    UNDONE = auto()
    COMMITTED = auto()
    LOST = auto()
    RECORDING = auto()
    RECORDED = auto()
    SHOWN = auto()
    FAILED = auto()
    FINISHED = auto()


class Verdict(StrEnum):
    """What became of one staged message."""

    DELIVERED = "delivered"
    REFUSED = "refused"
    NOT_SENT = "not sent"
    UNKNOWN = "unknown"


_OPEN = (Session.CLEAN, Session.WRITING, Session.STALE)

SESSION: Final[dict[tuple[Session, Event], Session]] = {
    (Session.CLOSED, Event.OPENED): Session.CLEAN,
    (Session.CLEAN, Event.GIVEN): Session.WRITING,
    (Session.WRITING, Event.GIVEN): Session.WRITING,
    (Session.WRITING, Event.LEFT_OUT): Session.STALE,
    (Session.STALE, Event.LEFT_OUT): Session.STALE,
    # A stale session has no way to commit.
    (Session.CLEAN, Event.COMMITTED): Session.CLEAN,
    (Session.WRITING, Event.COMMITTED): Session.CLEAN,
    **{(state, Event.UNDONE): Session.CLEAN for state in _OPEN},
    **{(state, Event.LOST): Session.CLOSED for state in Session},
}

COMMIT: Final[dict[tuple[Commit, Event], Commit]] = {
    (Commit.OPEN, Event.RECORDING): Commit.DECIDING,
    (Commit.OPEN, Event.SHOWN): Commit.STANDING,
    (Commit.OPEN, Event.FAILED): Commit.WITHDRAWN,
    (Commit.DECIDING, Event.RECORDED): Commit.DECIDED,
    (Commit.DECIDING, Event.SHOWN): Commit.STANDING,
    (Commit.DECIDING, Event.FAILED): Commit.WITHDRAWN,
    (Commit.DECIDED, Event.SHOWN): Commit.STANDING,
    (Commit.DECIDED, Event.FAILED): Commit.WITHDRAWN,
    (Commit.STANDING, Event.SHOWN): Commit.STANDING,
    (Commit.STANDING, Event.FAILED): Commit.UNFINISHED,
    (Commit.STANDING, Event.FINISHED): Commit.DONE,
}
"""In both tables, an event that is not listed for a state is a fault in the caller, and raises KeyError."""
