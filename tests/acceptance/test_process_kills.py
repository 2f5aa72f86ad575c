"""Every pair of resources, through a process that is killed at each step of the commit and at random.

One map writes to all the targets, so each kill also falls between the commits of different brokers.
"""

import itertools
import random

import pytest

IDENTIFIED = ["local", "rabbitmq", "quorum", "kafka", "activemq", "postgres", "sqlite"]
MARKED = ["local", "file", "kafka", "activemq", "postgres", "sqlite"]
SOURCES = [*IDENTIFIED, "artemis", "rabbitstomp"]
TARGETS = [*MARKED, "rabbitmq", "artemis", "rabbitstomp"]

ONCE_BY_DEFAULT = {
    "local": {"local", "file"},
    "kafka": {"local", "file", "kafka"},
    "activemq": {"local", "file", "activemq"},
    "postgres": {"local", "file", "postgres"},
    "sqlite": {"sqlite"},
}


def steps_of_a_run(route):
    worker = route.start(quantity=10)
    steps = list(worker.steps())
    assert worker.report.status == "ok", worker.report.error
    return steps


def kill_at(route, steps):
    # Bursts of changing size, so that a redelivered one is part old and part new. Every other kill falls
    # on messages that the last one fell on too.
    sizes, bursts = itertools.cycle([8, 11, 9]), itertools.cycle([2, 1])
    for step in steps:
        size, burst = next(sizes), 1 if "tidying" in step else next(bursts)
        route.start(fetch_unit=size, quantity=size * burst, listen="30s").run_to(step, burst).kill()


def kill_at_random(route, steps, kills):
    chance = random.Random(route.source)
    commits = [step for step in steps if step.startswith("before commit")]
    for _ in range(kills):
        worker = route.start(fetch_unit=chance.randint(8, 20), listen="30s")
        worker.run_to(chance.choice(commits), 2).kill_within(chance.uniform(0, 0.004))


@pytest.mark.parametrize("source", IDENTIFIED)
def test_demand_for_exactly_once_holds_through_kills(route, every_server, source):
    copying = route(source, MARKED, 400, errors="local", delivery="exactly_once")
    assert set(copying.guarantees().values()) == {"exactly_once"}
    steps = steps_of_a_run(copying)
    assert sum(step.startswith("after commit") for step in steps) >= len(MARKED)
    # Nothing happens between one commit's end and the next one's start, so one kill stands for both.
    kill_at(copying, [steps[0], *(step for step in steps if step.startswith("after commit"))])
    kill_at(copying, [step for step in steps if "tidying" in step][1:2])
    kill_at_random(copying, steps, 3)
    copying.drain()
    assert copying.breaches() == []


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
