"""A real kill at every step of the protocol. After a restart, caller and services agree."""

import itertools
import os
import signal
import threading

import pytest

import syncpoint
from tests.acceptance.workers import FORKS
from tests.calls.rig import broker_queue, doubts, rows, wait_settled, write_checkout, write_reserve
from tests.servers.process import wait_until
from tests.workspace import numbered

FRONT = """
    map: front
    inputs:
      requests: {from: local:front, caller_mode: server}
    outputs:
      held: {call: local:reserve, for: request in requests, timeout: 120s}
      holds: {to: local:front.holds, for: hold in held}
      answer: {reply: true, for: hold in held}
"""


class Dying(syncpoint.Observer):
    def __init__(self, steps):
        self._left = steps

    def step(self, name):
        self._left -= 1
        if not self._left:
            os.kill(os.getpid(), signal.SIGKILL)


def run_map(path, steps):
    assert syncpoint.load_map(path).run(observer=Dying(steps)).error is None


def run_service(path, steps):
    syncpoint.load_map(path, overrides={"inputs.requests.listen": "forever"}).run(observer=Dying(steps))


def run_program(folder, steps):
    with syncpoint.connect(folder, observer=Dying(steps)) as client, client.transaction(120) as transaction:
        while order := transaction.get("local:orders"):
            transaction.put("other:done", transaction.call("local:reserve", order))


def start(target, *arguments):
    process = FORKS.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def assert_agreed(space, count, names=("reserve",)):
    """Each order has one hold at each service, and the caller has that very hold's ticket."""
    wait_settled(space, *names)
    done = space.values("other:done")
    assert [value["n"] for value in done] == list(range(1, count + 1))
    for address in (f"local:{name}.holds" for name in names):
        wait_until(lambda: len(space.ns(address)) >= count, "the holds")  # noqa: B023
        assert sorted(space.values(address), key=lambda value: value["n"]) == done
    assert space.ns("local:orders") == []


@pytest.mark.parametrize(
    ("client", "kind"), [("map", "local"), ("map", "rabbitmq"), ("map", "activemq"), ("program", "local")]
)
def test_client_is_killed_at_every_step(request, space, serve, client, kind):
    queue = broker_queue(request, space, kind)
    write_reserve(space, queue)
    target, where = (
        (run_map, write_checkout(space, queue)) if client == "map" else (run_program, space.folder)
    )
    serve()
    for steps in itertools.count(1):
        space.put("local:orders", numbered(2, start=2 * steps - 1))
        victim = start(target, where, steps)
        victim.join()
        target(where, 0)
        assert_agreed(space, 2 * steps)
        if victim.exitcode != -signal.SIGKILL:
            break
    assert (victim.exitcode, steps > 10, rows(space, "calls")) == (0, True, 0)


@pytest.mark.parametrize(
    ("name", "kind"), [("reserve", "local"), ("reserve", "rabbitmq"), ("front", "local")]
)
def test_service_is_killed_at_every_step(request, space, serve, name, kind):
    queue = broker_queue(request, space, kind)
    path = write_reserve(space, queue)
    if name == "front":
        path, queue = space.map(FRONT, "front.yaml"), "local:front"
        serve("reserve")
    write_checkout(space, queue)
    for steps in itertools.count(1):
        space.put("local:orders", numbered(1, start=steps))
        victim, reports = start(run_service, path, steps), []
        client = threading.Thread(target=lambda: reports.append(space.run()))  # noqa: B023
        client.start()
        wait_until(lambda: not (victim.is_alive() and client.is_alive()), "the kill")  # noqa: B023
        has_died = not victim.is_alive()
        victim.kill()
        victim.join()
        successor = serve(name)
        client.join()
        assert reports[0].error is None
        assert_agreed(space, steps, {"reserve", name})
        successor.stop()
        if not has_died:
            break
    assert (steps > 12, doubts(space, name)) == (True, [])
