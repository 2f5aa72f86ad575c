"""What must hold on every broker."""

import json
import uuid

from tests.serving.maps import BURSTS, Gate, write_map
from tests.serving.rig import Served


def bodies(numbers):
    return [b'{"n": %d}' % n for n in numbers]


def queues(space, server, count, resource=None, **project):
    """New queues on the resource "mq"."""
    names = [f"serving_{uuid.uuid4().hex[:12]}" for _ in range(count)]
    for name in names:
        server.declare(name)
    space.project({"mq": {"url": server.url, **(resource or {})}}, **project)
    return names


def drained(server, name):
    return [json.loads(body)["n"] for body in server.drain(name)]


def check_restart(space, server, **resource):
    """One map is in the middle of a backlog as the broker dies, and another is idle."""
    source, target, quiet = queues(space, server, 3, resource)
    busy, idle = f"busy-{source}", f"idle-{source}"
    write_map(space, busy, card=BURSTS | {"from": f"mq:{source}", "fetch_unit": 20}, to=f"mq:{target}")
    write_map(space, idle, card={"from": f"mq:{quiet}"})
    server.publish(source, bodies(range(1, 201)))
    gate = Gate(space, 90)
    served = Served(space, ".")
    gate.wait_reached(served)
    served.wait_ready()
    server.kill()
    try:
        gate.open()
        for name in (busy, idle):
            assert served.wait_status("retrying", name)["reason"]
        assert (served.is_ready(), served.get("/healthz").status_code) == (False, 200)
    finally:
        server.start()
    server.publish(quiet, bodies([1]))
    served.wait_ns("local:out", [1])
    last = Gate(space, 201)
    server.publish(source, bodies([201]))
    last.wait_reached(served)
    last.open()
    served.wait_ready()
    for name in (busy, idle):
        served.wait_status("running", name)
    assert served.metric("worker_deaths_total") == 0
    served.stop()
    assert list(dict.fromkeys(drained(server, target))) == list(range(1, 202))
    assert len(served.logs()) == len(served.output().splitlines())


def check_deleted_source(space, server, **resource):
    [source] = queues(space, server, 1, resource)
    write_map(space, source, card={"from": f"mq:{source}"})
    served = Served(space, source).wait_ready()
    server.delete(source)
    served.wait_for(lambda: source in (served.status(source)["reason"] or ""), "the loss to be reported")
    assert (served.status(source)["status"], served.is_ready()) == ("retrying", False)
    server.declare(source)
    server.publish(source, bodies([1]))
    served.wait_ns("local:out", [1])
    served.wait_ready()
