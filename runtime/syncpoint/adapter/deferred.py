"""The deferred queue as its operators see it: the command line and the console work through this."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from syncpoint.adapter.cards import Resource
from syncpoint.adapter.errors import AdapterError


class Declined(AdapterError):
    """The request was mistaken, and nothing changed."""


@dataclass(frozen=True, kw_only=True)
class Submission:
    id: int
    """Rises in the order of submission, over all types."""
    type: str
    name: str
    status: Literal["new", "in_progress", "processed", "error"]
    size: int
    records: int
    """How many are committed."""
    percent: int
    """An estimate, and 100 only once the file is processed."""
    submitted: datetime
    held_until: datetime | None
    """Set only while the hold lasts."""
    finished: datetime | None
    paused: bool
    """Its type is paused."""
    error: str | None
    copy: str
    """The path of the stored copy."""


class DeferredQueue(ABC):
    """Calls raise Declined, or another AdapterError if the queue cannot be reached."""

    @abstractmethod
    def submit(
        self, type: str, file: Path, *, held_until: datetime | None = None, again: bool = False
    ) -> Submission:
        """Store a copy durably. Content that this type has had before is declined, unless `again`."""

    @abstractmethod
    def submissions(self, type: str | None = None) -> list[Submission]:
        """In the order of submission."""

    @abstractmethod
    def cancel(self, id: int) -> Submission:
        """Remove a file that is neither processed nor being read, and return it as it was."""

    @abstractmethod
    def retry(self, id: int) -> Submission:
        """Put a failed file back in its place, to go on after its committed records."""

    @abstractmethod
    def pause(self, type: str) -> None:
        """Start no more files of this type. One that is in progress still finishes."""

    @abstractmethod
    def resume(self, type: str) -> None: ...

    @abstractmethod
    def paused(self) -> list[str]:
        """The paused types."""


class DeferredAdmin(ABC):
    """An adapter that keeps submitted files is also this."""

    @abstractmethod
    def queue(self, resource: Resource[Any]) -> DeferredQueue:
        """It holds nothing open."""
