"""What passes between the supervisor and its workers."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from syncpoint.settings.snapshot import Snapshot
from syncpoint.state.statuses import WorkerStatus


@dataclass(frozen=True)
class Assignment:
    """The first thing that a worker is sent."""

    path: Path
    project: Path | None
    overrides: dict[str, str]
    files: Snapshot


@dataclass(frozen=True)
class Verdict:
    """The supervisor has seen the map's files like this, and the worker's version stays."""

    files: Snapshot
    fault: str | None


Order = Literal["finish", "stop"] | Verdict


@dataclass(frozen=True)
class LogLine:
    level: int
    message: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class StatusChange:
    status: WorkerStatus
    consuming: bool
    """It is connected and would take a message now, or is waiting for its schedule."""


@dataclass
class Tally:
    """What has happened since the last one."""

    messages: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By what became of them ("read", "written", ...) and by card."""
    runs: Counter[str] = field(default_factory=Counter)
    commits: list[float] = field(default_factory=list)
    """How long each took."""
    last_commit: float | None = None


@dataclass(frozen=True)
class Backlog:
    count: int | None


Event = LogLine | StatusChange | Tally | Backlog
