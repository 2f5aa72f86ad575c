"""What a run did."""

from dataclasses import asdict, dataclass, field
from enum import IntEnum
from typing import Any, Literal

SHOWN_REJECTIONS = 10


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    UNREACHABLE = 3
    UNKNOWN = 4


@dataclass
class InputCounts:
    """read = committed + filtered + rejected + rolled_back"""

    read: int = 0
    committed: int = 0
    filtered: int = 0
    rejected: int = 0
    rolled_back: int = 0
    bytes: int = 0

    def add(self, other: "InputCounts") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass
class OutputCounts:
    """Only what committed."""

    written: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class RunWarning:
    code: str
    card: str | None
    message: str


@dataclass(frozen=True)
class Rejected:
    card: str
    reason: str
    error_queue: str


@dataclass
class Report:
    map: str
    run: str
    inputs: dict[str, InputCounts]
    outputs: dict[str, OutputCounts]
    bursts: int = 0
    warnings: list[RunWarning] = field(default_factory=list)
    rejections: list[Rejected] = field(default_factory=list)
    """The first few. The error queue has them all."""
    error: str | None = None
    exit_code: ExitCode = ExitCode.OK
    seconds: float = 0.0

    @property
    def status(self) -> Literal["ok", "failed"]:
        return "failed" if self.exit_code else "ok"

    def to_dict(self) -> dict[str, Any]:
        """As `syncpoint run --json` prints it."""
        whole: dict[str, Any] = {"map": self.map, "status": self.status} | asdict(self)
        for counts in (*whole["inputs"].values(), *whole["outputs"].values()):
            del counts["bytes"]
        return whole
