"""What a host program is told."""

from collections.abc import Iterator
from contextlib import contextmanager

from syncpoint.adapter import AdapterError
from syncpoint.engine.report import ExitCode
from syncpoint.failure import resource_failure
from syncpoint.plan.addresses import BadAddress
from syncpoint.settings.project import Project


class TransactionError(Exception):
    """The transaction is rolled back, unless this is an `Unfinished`."""

    def __init__(self, message: str, exit_code: ExitCode = ExitCode.FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class CallError(TransactionError):
    """A service answered with an error."""


class CallTimeout(TransactionError):
    """No reply came in time, or the service could not get one of its own. The request is not to blame."""


class Unfinished(TransactionError):
    """The commit is decided but not all written, or its outcome is not known. Do not repeat the work
    blindly: the project's next transaction writes what is left."""


@contextmanager
def about(address: str, project: Project) -> Iterator[None]:
    try:
        yield
    except BadAddress as error:
        message = str(error) if "://" in address else f"{address}: {error}"
        raise TransactionError(message, ExitCode.USAGE) from None
    except AdapterError as error:
        failure = resource_failure(address, error)
        kind = Unfinished if failure.exit_code == ExitCode.UNKNOWN else TransactionError
        raise kind(project.redact(str(failure)), failure.exit_code) from None
