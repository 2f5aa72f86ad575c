"""Hot folders and the deferred queue under `syncpoint serve`."""

import json
import os
from contextlib import closing

from tests.batches.files import drop, names, progress, queue, span, submit, write_map, written
from tests.serving.rig import Served
from tests.workspace import Workspace


def test_gap_shows_in_status_and_a_failed_file_stops_the_map_until_resume(space):
    write_map(space, "file:inbox/*.csv", order_by="sequence")
    for number in (1, 3):
        drop(space, f"inbox/{number}.csv", [number])
    served = Served(space)
    served.wait_for(
        lambda: "number 2 is missing" in json.dumps(served.status("batch"), default=str), "the gap"
    )
    assert "number 2 is missing" in space.cli("status").stdout
    drop(space, "inbox/2.csv", ["two"])
    served.wait_status("failed", "batch")
    assert (written(space), names(space, "inbox")) == ([1], ["3.csv"])
    drop(space, "inbox/failed/2.csv", [2])
    served.resume("batch")
    served.wait_ns("local:out", [1, 2, 3])
    served.stop()


def test_two_servers_never_take_the_same_file(space):
    """They do not even share a state."""
    (space.folder / "inbox").mkdir()
    with closing(Workspace(space.folder / "a")) as a, closing(Workspace(space.folder / "b")) as b:
        for own in (a, b):
            card = {"output": {"on_success": "append"}, "whole": {"ordering": "none", "workers": 2}}
            write_map(own, "file:../inbox/*.csv", "file:../out.jsonl", **card)
        servers = [Served(a), Served(b)]
        for served in servers:
            served.wait_ready()
        for number in range(30):
            drop(space, f"inbox/{number}.csv", span(20 * number + 1, 20 * number + 20))
        servers[0].wait_for(lambda: not names(space, "inbox"), "an empty inbox")
        for served in servers:
            served.stop()
    assert sorted(written(space, "file:out.jsonl")) == span(1, 600)
    assert len(os.listdir("inbox/done")) == 30


def test_server_that_is_killed_in_a_deferred_file_goes_on_with_it_and_heeds_a_pause(space):
    space.write(
        "gate.py",
        """
        import os, time

        def gate(n):
            while n == 71 and os.path.exists("closed"):
                time.sleep(0.01)
            return n
        """,
    )
    space.write("closed", "")
    write_map(
        space, "deferred:payments", output={"body": {"n": "=gate(row.n)"}}, whole={"functions": "gate.py"}
    )
    for number in range(3):
        submit(space, f"{number}.csv", span(40 * number + 1, 40 * number + 40))
    served = Served(space)
    served.wait_for(lambda: progress(space)[1] == ("in_progress", 30), "record 71")
    served.kill()
    served = Served(space)
    queue(space).pause("payments")
    os.remove("closed")
    served.wait_for(lambda: progress(space)[1] == ("processed", 40), "the second file")
    served.wait_for(lambda: "It is paused" in json.dumps(served.status("batch"), default=str), "the pause")
    assert written(space) == span(1, 80)
    queue(space).resume("payments")
    served.wait_ns("local:out", span(1, 120))
    served.stop()
