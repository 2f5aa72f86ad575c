"""Work done in a process of its own, which may be killed.

Forking spares each of many short processes the imports. It is safe since the parent opens no connection
and starts no thread.
"""

import multiprocessing
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from syncpoint.adapter import AdapterError
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.problems import MapError

T = TypeVar("T")


class Killed(Exception):
    """The process ended by SIGKILL."""


class Child(Generic[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        context = multiprocessing.get_context("fork")
        self._answers, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_report, args=(work, sender, self._answers))
        self._process.start()
        sender.close()

    def result(self) -> T:
        """Raises Killed, or the MapError or RunFailure that the work raised."""
        try:
            with self._answers:
                kind, value = self._answers.recv()
        except EOFError:
            kind = value = None
        self._process.join()
        if kind == "done":
            result: T = value
            return result
        if kind == "wrong":
            raise MapError(value)
        if kind == "failed":
            raise RunFailure(value[0], exit_code=value[1])
        if self._process.exitcode == -signal.SIGKILL:
            raise Killed
        raise RunFailure(value or f"a process of the test ended with status {self._process.exitcode}.")


def apart(work: Callable[[], T]) -> T:
    return Child(work).result()


def _report(work: Callable[[], Any], sender: Connection, parents_end: Connection) -> None:
    # On Ctrl-C the parent waits for its trials, so that they remove their scratch queues.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parents_end.close()
    outcome = _outcome(work)
    with suppress(BrokenPipeError):
        sender.send(outcome)


def _outcome(work: Callable[[], Any]) -> tuple[str, Any]:
    try:
        return "done", work()
    except MapError as error:
        return "wrong", error.problems
    except (AdapterError, RunFailure) as error:
        failure = error if isinstance(error, RunFailure) else resource_failure("a scratch queue", error)
        return "failed", (str(failure), failure.exit_code)
    except Exception:
        return "crashed", traceback.format_exc()
