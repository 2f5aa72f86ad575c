"""What the simulated servers hold, and the points at which a process can be killed."""

import pickle
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import wraps

from msgspec.structs import replace

from syncpoint.adapter import UNPARSED


@dataclass
class Servers:
    """The durable part: it outlives every process."""

    queues: dict = field(default_factory=lambda: defaultdict(list))
    """By (URL, name). A web service's requests are kept in the same way."""
    logs: dict = field(default_factory=dict)
    delivered: set = field(default_factory=set)
    serial: int = 0

    def add(self, queue, messages):
        for message in messages:
            self.serial += 1
            self.queues[queue].append(replace(message, receipt=self.serial, value=UNPARSED))

    def remove(self, queue, receipts):
        self.queues[queue] = [message for message in self.queues[queue] if message.receipt not in receipts]

    def save(self, root):
        (root / "servers").write_bytes(pickle.dumps(self))

    @staticmethod
    def load(root):
        return pickle.loads((root / "servers").read_bytes())


class World:
    """One process's view of the servers."""

    current = None

    def __init__(self, servers, scenario, kill_at, die):
        self.servers, self.quota = servers, scenario.quota
        self.changed = threading.Condition()
        """Held during every adapter call, since a called service runs in a second thread."""
        self.takes_turns = bool(scenario.call) and not scenario.calls_locally
        """A service runs only while its caller waits, so that every replay takes the same course. Real
        local queues offer no place to arrange that."""
        self.service_turn = self.closing = False
        self.writers = {}
        """The latest session to open each exclusive marker log."""
        self.points = []
        self._counts, self._kill_at, self._die = Counter(), kill_at, die

    def pass_point(self, name):
        """A point is its name and how often that name has come."""
        with self.changed:
            if in_service():
                if not self.takes_turns:
                    return
                self._await_service_turn()
                name = f"service {name}"
            self._counts[name] += 1
            self.points.append(f"{name} #{self._counts[name]}")
            if self._kill_at in (self.points[-1], len(self.points)):
                self._die()

    def _await_service_turn(self):
        self.changed.wait_for(lambda: self.service_turn or self.closing)

    def let_service_run(self):
        self.service_turn = True
        self.changed.notify_all()
        # A service that has failed never hands back.
        self.changed.wait_for(lambda: not self.service_turn, 10)

    def let_caller_run(self):
        self.service_turn = False
        self.changed.notify_all()
        self._await_service_turn()

    def release_service(self):
        with self.changed:
            self.closing = True
            self.changed.notify_all()


def in_service():
    return threading.current_thread() is not threading.main_thread()


def killable(method):
    """For a method of something that has a `url`."""

    @wraps(method)
    def call(self, *arguments, **keywords):
        world, name = World.current, f"{self.url.partition('://')[2]}.{method.__name__}"
        with world.changed:
            world.pass_point(f"before {name}")
            try:
                return method(self, *arguments, **keywords)
            finally:
                world.pass_point(f"after {name}")

    return call
