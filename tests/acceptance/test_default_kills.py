"""Every pair of resources with default settings, through process kills."""

import pytest

from tests.acceptance.kills import SOURCES, TARGETS, kill_at, kill_at_random, steps_of_a_run

ONCE_BY_DEFAULT = {
    "local": {"local", "file"},
    "kafka": {"local", "file", "kafka"},
    "activemq": {"local", "file", "activemq"},
    "postgres": {"local", "file", "postgres"},
    "sqlite": {"sqlite"},
}


@pytest.mark.parametrize("source", SOURCES)
def test_default_delivery_is_as_explained_through_kills(route, every_server, source):
    copying = route(source, TARGETS, 200, errors="local")
    once = {kind for kind, guarantee in copying.guarantees().items() if guarantee == "exactly_once"}
    assert once == ONCE_BY_DEFAULT.get(source, set())
    steps = [step for step in steps_of_a_run(copying) if "commit" in step]
    # A pair knows three states: neither end has committed, only the target has, or both have.
    kill_at(copying, [steps[0], steps[-2], steps[-1]])
    kill_at_random(copying, steps, 2)
    copying.drain()
    assert copying.breaches() == []


def test_kill_after_the_target_commits_doubles_a_burst_without_the_demand(route, kafka, rabbitmq):
    """So the kills above do land where markers are needed. The repeats keep their ids."""
    copying = route("rabbitmq", ["kafka"], 20)
    copying.start().run_to("after commit of kafka").kill()
    copying.drain()
    assert sorted(copying.read("kafka")) == sorted([*range(1, 11), *range(1, 21)])
    records = kafka.records(copying.queue("kafka"))
    ids = {(record.value(), dict(record.headers())["syncpoint-id"]) for record in records}
    assert len(ids) == len({id for _, id in ids}) == 20
