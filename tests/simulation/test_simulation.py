"""The short range of seeds. `python -m tests.simulation FIRST LAST` runs a long one."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from tests.simulation.trials import play

SEEDS = 60
KILLS = 14


@pytest.fixture(scope="module")
def player():
    """A fresh process, since forking pytest's would copy other tests' threads and list of adapters."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_kill_edit_or_loss_of_state_breaks_the_promise(player, seed):
    result = player.submit(play, seed, KILLS).result()
    if result.failures:
        pytest.fail(str(result), pytrace=False)
