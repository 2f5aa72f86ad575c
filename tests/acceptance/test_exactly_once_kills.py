"""Every pair that can be exactly once, through process kills."""

import pytest

from tests.acceptance.kills import IDENTIFIED, MARKED, kill_at, kill_at_random, steps_of_a_run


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
