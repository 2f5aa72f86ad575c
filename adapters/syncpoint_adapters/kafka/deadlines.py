"""A deadline for the client's calls that take none."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException

T = TypeVar("T")


def timed_out() -> KafkaException:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT, "no answer came in time"))


def within(seconds: float, call: Callable[[], T]) -> T:
    """The call's result. Past the deadline it is left to end by itself, and cannot hold up an exit."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as failure:
            outcome.set_exception(failure)

    threading.Thread(target=run, name="syncpoint-kafka", daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise timed_out() from None


def let_go(close: Callable[[], object], seconds: float) -> None:
    """Close a client, which would wait long for a broker that is gone."""
    with contextlib.suppress(Exception):
        within(seconds, close)
