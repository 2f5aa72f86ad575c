"""The orderings again, where each run is a file of a hot folder."""

import pytest

from tests.serving.maps import break_message, write_map
from tests.serving.rig import Served

FOLDER = {"from": "file:in/*.jsonl", "settle": 0}


def drop(space, *numbers):
    for n in numbers:
        space.write(f"{n}.part", f'{{"n": {n}}}\n').rename(space.folder / f"in/{n}.jsonl")


@pytest.fixture
def fault(space):
    (space.folder / "in").mkdir()
    drop(space, 1, 2, 3)
    return break_message(space, 2)


def test_strict_resumes_with_the_failed_file_or_skips_it(space, fault):
    write_map(space, card=FOLDER)
    break_message(space, 4)
    served = Served(space)
    assert "2.jsonl" in served.wait_status("failed")["stuck_on"]
    assert space.ns("local:out") == [1]
    drop(space, 4, 5)
    fault.unlink()
    served.resume()
    served.wait_for(lambda: "4.jsonl" in (served.status()["stuck_on"] or ""), "the next failure")
    assert space.ns("local:out") == [1, 2, 3]
    served.resume(skip=True)
    served.wait_ns("local:out", [1, 2, 3, 5])
    assert [path.parent.name for path in space.folder.rglob("4.jsonl")] == ["failed"]


def test_chain_sets_the_rest_of_its_files_aside(space, fault):
    write_map(space, card=FOLDER, ordering="chain")
    served = Served(space)
    served.wait_for(lambda: len(list(space.folder.rglob("failed/*.jsonl"))) == 2, "two failed files")
    drop(space, 4)
    served.wait_ns("local:out", [1, 4])


def test_one_scheduled_start_takes_every_waiting_file_and_no_later_one(space, fault):
    write_map(space, card=FOLDER, ordering="none", schedule="1h")
    served = Served(space)
    served.wait_for(lambda: served.status()["next_run"], "the end of the start")
    assert sorted(space.ns("local:out")) == [1, 3]
    drop(space, 4)
    served.wait_for(lambda: served.status()["backlog"] == 1, "the later file to be counted")
    assert len(space.ns("local:out")) == 2
