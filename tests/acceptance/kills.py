"""Killing a route's process at each step of the commit and at random.

One map writes to all the targets, so each kill also falls between the commits of different brokers.
"""

import itertools
import random

IDENTIFIED = ["local", "rabbitmq", "quorum", "kafka", "activemq", "postgres", "sqlite"]
MARKED = ["local", "file", "kafka", "activemq", "postgres", "sqlite"]
SOURCES = [*IDENTIFIED, "artemis", "rabbitstomp"]
TARGETS = [*MARKED, "rabbitmq", "artemis", "rabbitstomp"]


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
