"""A restart goes on with the file that the killed run created."""

import json
import shutil

from tests.transaction.rig import kill_at, steps_of
from tests.workspace import numbered

MAP = """
inputs:
  rows: {from: "local:in", listen: 0, card_mode: burst, fetch_unit: 2, adapter_scope: burst}
outputs:
  out: {to: "file:out/all.jsonl", on_success: create, for: row in rows, adapter_scope: burst}
"""


def test_restart_succeeds_after_a_kill_at_any_step(space):
    space.map(MAP)
    space.put("local:in", numbered(3))
    steps = steps_of(space)
    assert any("tidying" in step for step in steps)
    for at, step in enumerate(steps):
        shutil.rmtree(space.folder / "out")
        space.put("local:in", numbered(3))
        kill_at(space, step, steps[: at + 1].count(step))
        assert space.run().error is None, step
        written = (space.folder / "out/all.jsonl").read_text().splitlines()
        assert [json.loads(line)["n"] for line in written] == [1, 2, 3], step
