"""What version 1 stored, each time after a kill at record 10 of 25, with another file finished before."""

import json
from pathlib import Path

import pytest

from syncpoint.settings.project import Project
from tests.batches.files import drop, held_back, progress, queue, run_all, span, submit, write_map, written

SAMPLES = json.loads((Path(__file__).parent / "samples/progress-1.json").read_text())
CARDS = {
    "named": {"source": "file:inbox/1.csv"},
    "sequence": {"source": "file:inbox/*.csv", "order_by": "sequence"},
    "manifest": {"source": "file:inbox/*.csv", "order_by": "manifest", "manifest": "list.txt"},
    "deferred": {"source": "deferred:payments"},
}


def restore(space, kind, **changes):
    write_map(space, **CARDS[kind])
    records = {key: json.dumps(value | changes).encode() for key, value in SAMPLES[kind].items()}
    Project.find(space.folder).database.write(records)
    drop(space, "inbox/list.txt", "0.csv\n1.csv\n")
    drop(space, "inbox/1.csv", span(1, 25))
    for value in SAMPLES[kind].values():
        if value.get("status") == "in_progress":
            drop(space, f".syncpoint/deferred/{value['folder']}/1.csv", span(1, 25))


@pytest.mark.parametrize("kind", CARDS)
def test_version_1_is_gone_on_with(space, kind):
    restore(space, kind)
    assert space.run().error is None
    assert written(space) == span(11, 25)


def test_version_1_keeps_the_place_in_a_sequence(space):
    restore(space, "sequence")
    drop(space, "inbox/3.csv", [3])
    assert run_all(space) == ["1.csv"]
    assert "number 2 is missing" in held_back(space.run())


def test_version_1_keeps_the_deferred_list(space):
    restore(space, "deferred")
    assert (progress(space), queue(space).paused()) == ([("processed", 1), ("in_progress", 10)], ["refunds"])
    assert submit(space, "2.csv", [2]).id == 3


@pytest.mark.parametrize("kind", CARDS)
def test_newer_version_is_refused_and_nothing_is_sent(space, kind):
    restore(space, kind, version=2)
    assert "Upgrade Syncpoint" in space.run().error
    assert written(space) == []
