"""Why a run or a commit stops, and who is to blame."""

from collections.abc import Collection
from typing import Literal

from syncpoint.adapter import AdapterError, OutcomeUnknown, Unavailable
from syncpoint.exit_codes import ExitCode

Blame = Literal["work", "nobody"]


class RunFailure(Exception):
    """With the work to blame, open scopes settle by `on_failure`. With nobody, all roll back."""

    def __init__(
        self,
        message: str,
        blame: Blame = "nobody",
        exit_code: ExitCode = ExitCode.FAILED,
        tried: Collection[int] = (),
        culprits: Collection[int] = (),
        transient: bool = False,
    ) -> None:
        super().__init__(message)
        self.blame, self.exit_code = blame, exit_code
        self.transient = transient or exit_code != ExitCode.FAILED
        """It may well not happen again: an outage, a timeout, a stop."""
        self.tried = tried
        """The numbers of the messages that have each used a try."""
        self.culprits = culprits
        """The numbers of the messages that the failed work consists of."""
        self.reasons: dict[int, str] = {}
        """By number, where each culprit has its own."""
        self.waiver: dict[str, int] = {}
        """The values of the map's counters that would let the failed work pass, should an operator say so."""


class Stopped(RunFailure):
    def __init__(self, message: str = "the run was stopped.") -> None:
        super().__init__(message, transient=True)


class CutShort(Stopped):
    """The run was told to finish, and what it has in hand cannot be finished soon. That is no error."""


class TooMuch(RunFailure):
    """Time or memory ran out, so fewer messages at a time may pass."""

    def __init__(self, message: str, transient: bool = True) -> None:
        super().__init__(message, transient=transient)


def resource_failure(where: object, error: AdapterError) -> RunFailure:
    if isinstance(error, OutcomeUnknown):
        message = f"{where}: it is not known whether the commit happened: {error}"
        return RunFailure(message, exit_code=ExitCode.UNKNOWN)
    exit_code = ExitCode.UNREACHABLE if isinstance(error, Unavailable) else ExitCode.FAILED
    return RunFailure(f"{where}: {error}", exit_code=exit_code)
