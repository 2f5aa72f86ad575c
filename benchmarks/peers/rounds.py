"""One side through its rounds: the same steps and the same clock, whichever side it is."""

import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import orders
from benchmarks.measuring import verify
from benchmarks.peers.processes import cpu_seconds
from tests.servers.process import wait_until

_PATIENCE = 90
_SLOWEST_RATE = 200


@dataclass(frozen=True)
class Job:
    name: str
    """Also the Kafka group."""
    source: str
    target: str
    batch: int
    folder: Path


class Contestant:
    def __init__(self, side, broker, count, folder):
        self.side, self.count, self._broker = side, count, broker
        source, target = orders.unique_names()
        # Whole batches only, so that no side waits out a timer for its last one.
        batches = range(min(side.batch, count), 0, -1)
        batch = next(size for size in batches if count % size == 0)
        self.job = Job(f"price-{source[3:]}", source, target, batch, folder)
        broker.server.declare(source)
        broker.server.declare(target)
        self.consumer = side.start(broker, self.job)
        self.client_microseconds, self.broker_microseconds = [], []
        """CPU time a message, for each round."""

    def run_round(self):
        """Returns messages a second."""
        try:
            seconds = self._move_backlog()
        except TimeoutError as error:
            raise SystemExit(f"{self.side.title} stalled: {error}.\n{self.consumer.output()}") from None
        inputs = orders.bodies(self.count)
        expected = list(map(orders.transform, inputs) if self.side.transforms else inputs)
        found = self._broker.take_outputs(self.job)
        verify(found == expected, f"{self.side.title} must write each order once, in order")
        return self.count / seconds

    def _move_backlog(self):
        broker, consumer = self._broker, self.consumer

        def is_done():
            if consumer.has_ended():
                raise SystemExit(f"{self.side.title} ended early.\n{consumer.output()}")
            return broker.is_consumed(self.job)

        broker.store_backlog(self.job, self.count)
        client_before, broker_before = consumer.cpu_seconds(), cpu_seconds(broker.pid)
        broker.release_backlog()
        started = time.perf_counter()
        wait_until(is_done, "the backlog to be consumed", _PATIENCE + self.count / _SLOWEST_RATE)
        seconds = time.perf_counter() - started
        self.client_microseconds.append((consumer.cpu_seconds() - client_before) / self.count * 1e6)
        self.broker_microseconds.append((cpu_seconds(broker.pid) - broker_before) / self.count * 1e6)
        return seconds

    def close(self):
        self.consumer.close()
