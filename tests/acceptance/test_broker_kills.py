"""Every pair of resources, with the servers killed under running maps."""

import itertools
import time

import pytest

from tests.acceptance.kills import IDENTIFIED, MARKED, TARGETS

KINDS_ON = {
    "rabbitmq": ["rabbitmq", "quorum", "rabbitstomp"],
    "kafka": ["kafka"],
    "activemq": ["activemq"],
    "artemis": ["artemis"],
    "postgres": ["postgres"],
}


def routes_through(route, kinds):
    """From the server to every target, and into it from a source of each sort."""
    routes = [route(source, TARGETS, 60) for source in kinds]
    routes += [route(source, MARKED, 60, delivery="exactly_once") for source in kinds if source in IDENTIFIED]
    targets = [kind for kind in kinds if kind in TARGETS]
    demand = {"delivery": "exactly_once"} if set(targets) <= set(MARKED) else {}
    sources = [kind for kind in IDENTIFIED if kind not in kinds and kind != "quorum"]
    return routes + [route(source, targets, 60, **demand) for source in sources]


@pytest.mark.parametrize("name", KINDS_ON)
def test_killed_server_loses_nothing_and_doubles_nothing_that_was_promised(
    request, route, every_server, name
):
    server, kinds = request.getfixturevalue(name), KINDS_ON[name]
    routes = routes_through(route, kinds)
    workers = [each.start(listen="30s", quantity=40) for each in routes]
    committing = []
    for each, worker, in_flight in zip(routes, workers, itertools.cycle([True, False])):
        kind = each.source if each.source in kinds else each.targets[0]
        worker.run_to(f"before commit of {kind}", 2)
        committing += [worker] if in_flight else []
    # Half of the commits are under way as the server dies, and the others find it gone.
    for worker in committing:
        worker.release()
    time.sleep(0.003)
    server.kill()
    try:
        for worker in workers:
            worker.release()
    finally:
        server.start()
    for each, worker in zip(routes, workers, strict=True):
        report = worker.finish()
        if each.source == "local":
            assert report.status == "ok", f"{each} did not wait for its target: {report.error}"
    for each in routes:
        each.drain()
    assert [breach for each in routes for breach in each.breaches()] == []
