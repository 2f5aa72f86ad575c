"""version-1/ is a project in which two maps were killed.

`copy` had committed its outputs and not its input. `checkout` had recorded its decision to commit its calls.
"""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.calls.rig import doubts, wait_settled
from tests.transaction.rig import edit
from tests.workspace import counts

SAMPLE = Path(__file__).with_name("version-1")
DATABASES = {"state": "state.db", "queues": "local/queues.db", "queues-other": "local/queues-other.db"}


@pytest.fixture(autouse=True)
def half_done(space):
    space.write(".syncpoint/local/.keep", "")
    for name, path in DATABASES.items():
        with closing(sqlite3.connect(space.folder / ".syncpoint" / path)) as database, database:
            database.executescript((SAMPLE / f"{name}.sql").read_text())
            if name == "state":
                # The sample must not age.
                database.execute("UPDATE syncpoint_covered SET expires = ?", [time.time() + 86_400])
    for path in (*SAMPLE.glob("*.yaml"), SAMPLE / "lines.jsonl"):
        shutil.copy(path, space.folder)
    for path in SAMPLE.glob("*.markers"):
        space.write(f".syncpoint-files/{path.name}", path.read_text())


@pytest.mark.parametrize("renamed_later", [False, True])
def test_markers_still_keep_messages_from_being_written_twice(space, renamed_later):
    space.put("local:items", [{"n": 4}])
    if renamed_later:
        assert space.run("copy.yaml", inputs__items__quantity=1).error is None
        edit(space, "  copies:", "  duplicates:", "copy.yaml")
    assert space.run("copy.yaml").error is None
    lines = [json.loads(line)["n"] for line in (space.folder / "lines.jsonl").read_text().splitlines()]
    assert (space.ns("other:copies"), lines) == ([1, 3, 4], [1, 3, 4])
    assert (space.ns("other:items.errors"), space.ns("local:items")) == ([2], [])


def test_decided_calls_are_finished_with_their_recorded_replies(space, serve):
    assert [work["messages"] for work in doubts(space)] == [3]
    service = serve()
    report = space.run("checkout.yaml")
    wait_settled(space)
    assert (counts(report, "orders"), space.ns("other:done")) == ((3, 3, 0, 0, 0), [1, 2, 3])
    service.stop()
    assert space.values("other:done") == space.values("local:holds")
