"""Services in threads, the two maps that most tests use, and the queues between them."""

import threading
import uuid
from contextlib import closing

from syncpoint.admin.in_doubt import in_doubt
from syncpoint.engine.control import Control, Mode, Observer
from syncpoint.engine.runner import Runner
from syncpoint.settings.project import Project
from tests.acceptance.resources import resource
from tests.servers.process import wait_until

RESERVE = """
    map: {name}
    inputs:
      requests:
        from: {queue}
        caller_mode: server
    outputs:
      holds:
        to: local:{name}.holds
        for: request in requests
        where: request.n != {refused} or reject("it is out of stock")
        body:
          n: =request.n
          ticket: =uuid4()
      answer:
        reply: true
        for: hold in holds
"""
CHECKOUT = """
    map: checkout
    inputs:
      orders:
        from: {source}
        listen: 0
        error_queue: local:orders.errors
    outputs:
      held:
        call: {queue}
        timeout: 120s
        for: order in orders
        body:
          n: =order.n
      done:
        to: other:done
        for: hold in held
        body:
          n: =meta(hold).source.n
          ticket: =hold.ticket
"""
FIXTURES = {"rabbitstomp": "rabbitmq", "quorum": "rabbitmq", "local": None}


def broker_queue(request, space, kind):
    """The address of a new queue, on the project's resource `mq`."""
    fixture = FIXTURES.get(kind, kind)
    if fixture is None:
        return "local:reserve"
    broker = resource(kind, space, {fixture: request.getfixturevalue(fixture)})
    space.project({"mq": broker.settings})
    broker.make(name := f"reserve-{uuid.uuid4().hex[:10]}")
    return f"mq:{name}"


def write_reserve(space, queue="local:reserve", name="reserve", refused=-1):
    return space.map(RESERVE.format(queue=queue, name=name, refused=refused), f"{name}.yaml")


def write_checkout(space, queue="local:reserve", source="local:orders"):
    return space.map(CHECKOUT.format(queue=queue, source=source))


def state(space):
    return closing(Project.find(space.folder).database)


def doubts(space, name="reserve"):
    with state(space) as database:
        return in_doubt(database, name)


def rows(space, table):
    with state(space) as database:
        return database.rows(f"SELECT count(*) FROM syncpoint_{table}")[0][0]


def wait_settled(space, *names):
    wait_until(lambda: not any(doubts(space, name) for name in names or ["reserve"]), "the decisions")


class Service(Observer):
    """Runs a map again and again, as a worker of `serve` does."""

    def __init__(self, space, name, at_step=None, outlives_failures=False, **overrides):
        self.reports, self._at_step, self._outlives_failures = [], at_step, outlives_failures
        self._control, self._ready = Control(), threading.Event()
        self._runner = Runner(
            space.load(f"{name}.yaml", **overrides).plan, self._control, self, Mode(serving=True)
        )
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        wait_until(lambda: self._ready.is_set() or not self._thread.is_alive(), "the service")

    def _serve(self):
        with closing(self._runner):
            while not self._control.finish:
                self.reports.append(self._runner.run())
                if self.reports[-1].error and not self._outlives_failures:
                    return

    def waiting(self):
        self._ready.set()

    def step(self, name):
        if self._at_step:
            self._at_step(name)

    def stop(self):
        self._control.finish = True
        self._thread.join(120)
        assert self._outlives_failures or [report.error for report in self.reports if report.error] == []
        assert not self._thread.is_alive()
        return self

    def total(self, fate, card="requests"):
        return sum(getattr(report.inputs[card], fate) for report in self.reports)
