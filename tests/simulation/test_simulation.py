"""The short range of seeds. `python -m tests.simulation FIRST LAST` runs a long one."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from tests.simulation.faults import first_failure
from tests.simulation.generate import WITH_STATE
from tests.simulation.trials import Trial, play

SEEDS = [*range(60), *range(WITH_STATE, WITH_STATE + 30)]
KILLS = 14


@pytest.fixture(scope="module")
def player():
    """A fresh process, since forking pytest's would copy other tests' threads and list of adapters."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("seed", SEEDS)
def test_no_kill_edit_or_loss_of_state_breaks_the_promise(player, seed):
    result = player.submit(play, seed, KILLS).result()
    if result.failures:
        pytest.fail(str(result), pytrace=False)


@pytest.mark.parametrize(
    ("seed", "trial"),
    [(1027, Trial()), (1111, Trial()), (1116, Trial("after commit of file:out/o2/all.jsonl #2"))],
)
def test_message_that_comes_again_draws_no_number_and_keeps_its_fate(player, seed, trial):
    assert player.submit(play, seed, only=trial).result().failures == []


@pytest.mark.parametrize(
    ("seed", "trial"),
    [
        pytest.param(1300, Trial("after commit of kafka:x.errors #1"), id="a refused row is refused again"),
        pytest.param(
            1347, Trial("after partner.request #3", "rename-resources"), id="a group keeps its number"
        ),
        pytest.param(
            1452, Trial("after commit of file:out/o0/all.jsonl #1"), id="a kept record keeps its number"
        ),
        pytest.param(1420, Trial("before kafka/2.close #2"), id="a created file is known for its own"),
        pytest.param(
            1443, Trial("before rabbitmq.close #1"), id="a file stays open until acknowledgements are sure"
        ),
        pytest.param(1038, Trial("before kafka.commit #1", "lose-state"), id="a total's file is moved away"),
        pytest.param(1479, Trial("after partner.request #2"), id="a refused request leaves no trace"),
    ],
)
def test_repeat_after_a_kill_has_the_same_fate(player, seed, trial):
    result = player.submit(play, seed, only=trial).result()
    assert (result.kills, result.failures) == (1, [])


def test_rejection_after_the_error_queue_has_committed_is_tracked(player):
    assert player.submit(play, 1473, only=Trial()).result().failures == []


def test_a_request_that_was_sent_keeps_its_number_when_a_broker_then_refuses_its_message(player):
    assert player.submit(play, 2160, only=Trial()).result().failures == []


def test_kept_replies_survive_the_renaming_of_a_resource(player):
    result = player.submit(play, 273, only=Trial("before rabbitmq.publish #2", "rename-resources")).result()
    assert (result.kills, result.failures) == (1, [])


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("no commit is recorded", "good message rejected"),
        ("a spill forgets the request", "fields changed (web)"),
        ("a table that is read back may commit first", "lost (queue)"),
        ("markers go by the card's name", "doubled"),
        ("a rejection keeps its numbers", "gap in the numbers"),
        ("the state commits with no record", "lost"),
        ("entries are not written ahead", "entry is missing"),
    ],
)
def test_planted_fault_is_found(player, fault, symptom):
    seeds = SEEDS[60:] if "numbers" in fault or "state" in fault else SEEDS
    failure = player.submit(first_failure, fault, seeds, 0 if "numbers" in fault else KILLS).result()
    assert failure.kind.startswith(symptom)
