"""Maps that need a commit record keep their promises at every step."""

import pytest

from tests.testing.crash_maps import KEYED, READINGS, TABLE_AND_QUEUE, prepare, total, trials, unseen


def unharmed(space):
    output = space.cli("crash-test", "map.yaml").stdout
    table = trials(output)
    assert {cells[-1] for cells in table.values()} == {"ok"}, output
    assert {"before the decision", "after the decision"} <= table.keys()
    assert "Every promise held" in output
    return output


@pytest.mark.parametrize("reading", READINGS)
def test_rows_that_are_noted_as_seen_always_reach_their_queue(space, reading):
    prepare(space, unseen(reading))
    table = trials(space.cli("crash-test", "map.yaml").stdout)
    assert {"before the decision", "after the decision"} <= table.keys()
    assert table["after commit of db:seen"] == ["-", "-", "ok"]


def test_primary_key_sends_no_good_order_to_the_error_queue(space):
    prepare(space, TABLE_AND_QUEUE, more=KEYED)
    unharmed(space)


@pytest.mark.parametrize("target", ["local:out", "file:total.jsonl", '=f"file:out/{uuid4()}.csv"'])
def test_total_is_written_exactly_once(space, target):
    prepare(space, total(target))
    assert "exactly_once" in unharmed(space)
