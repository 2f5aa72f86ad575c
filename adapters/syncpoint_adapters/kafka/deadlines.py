"""A deadline for the client's calls that take none, or can overrun their own."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

T = TypeVar("T")


def timed_out() -> KafkaException:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT, "no answer came in time"))


class Runner:
    """A thread that makes calls in turn. Unlike an executor's, it cannot hold up an exit."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._serve, name="syncpoint-kafka", daemon=True).start()

    def start(self, call: Callable[[], T]) -> Future[T]:
        outcome: Future[T] = Future()
        self._calls.put((call, outcome))
        return outcome

    def close(self) -> None:
        """The thread ends after the calls that it has."""
        self._calls.put(None)

    def _serve(self) -> None:
        for call, outcome in iter(self._calls.get, None):
            try:
                outcome.set_result(call())
            except Exception as failure:
                outcome.set_exception(failure)
            # A client lives as long as a call that names it.
            del call, outcome


def within(seconds: float, call: Callable[[], T]) -> T:
    """The call's result. Past the deadline it is left to end by itself."""
    with contextlib.closing(Runner()) as runner:
        try:
            return runner.start(call).result(seconds)
        except TimeoutError:
            raise timed_out() from None


def let_go(close: Callable[[], object], seconds: float) -> None:
    """Close a client, which would wait long for a broker that is gone."""
    with contextlib.suppress(Exception):
        within(seconds, close)
