"""Files that change under a running server."""

import os
import signal

from tests.servers.process import free_port
from tests.serving.maps import Gate, write_map
from tests.serving.rig import Served
from tests.workspace import numbered


def versions(space):
    return [value["v"] for value in space.values("local:out")]


def test_changed_map_is_picked_up_between_runs(space):
    write_map(space, card={"quantity": 1}, body={"v": 1})
    gate = Gate(space, 1)
    space.put("local:in", numbered(2))
    served = Served(space)
    gate.wait_reached(served)
    write_map(space, card={"quantity": 1}, body={"v": 2})
    served.wait_said("The map has changed")
    gate.open()
    served.wait_ns("local:out", [1, 2])
    assert versions(space) == [1, 2]
    assert served.metric("worker_deaths_total") == 0


def test_broken_map_is_reported_while_the_last_good_one_runs_even_in_a_new_worker(space):
    path = write_map(space, body={"v": 1})
    served = Served(space).wait_ready()
    path.write_text(path.read_text().replace('"from"', '"form"'))
    assert "map.yaml:6:" in served.wait_said("The last good version")["message"]
    served.wait_for(
        lambda: 'unknown setting "form"' in (served.status()["broken_file"] or ""), "the status to tell"
    )
    assert served.metric("map_file_broken") == 1
    os.kill(served.workers()[0], signal.SIGKILL)
    space.put("local:in", numbered(1))
    served.wait_ns("local:out", [1])
    write_map(space, body={"v": 2})
    served.wait_said("The map has changed")
    served.wait_for(lambda: (s := served.status())["workers"] and not s["broken_file"], "the fault to clear")
    space.put("local:in", numbered(1, 2))
    served.wait_ns("local:out", [1, 2])
    assert (versions(space)[0], served.metric("map_file_broken")) == (1, 0)
    assert len(served.said("The last good version")) == 1


def test_maps_come_and_go_with_their_files_in_a_served_folder(space):
    first = write_map(space)
    space.map("inputs: {a: {from: 'file:a.csv'}}\noutputs: {b: {to: 'local:b'}}", "once.yaml")
    space.map("inputs: {a: {from: 'local:in'}}\noutputs: {b: {to: 'local:stolen'}}", "inbox/dropped.yaml")
    served = Served(space, ".").wait_ready()
    assert "once.yaml" in served.wait_said("This map is not served")["message"]
    write_map(space, "second", card={"from": "local:out"}, to="local:end")
    space.put("local:in", numbered(1))
    served.wait_ns("local:end", [1])
    first.unlink()
    served.wait_for(lambda: served.get("/readyz").text == "second: running\n", "the first map to go")
    assert served.status()["status"] == "stopped"
    served.wait_for(lambda: served.metric("map_file_broken", map="map") is None, "its gauges to go")
    assert len(served.said("This map is not served")) == 1


def test_corrected_url_is_picked_up_while_the_wrong_one_is_being_retried(space):
    space.project({"mq": f"amqp://guest:hunter2-secret@127.0.0.1:{free_port()}"})
    write_map(space, to="mq:out")
    space.put("local:in", numbered(1))
    served = Served(space, "map.yaml", "--grace", "1h")
    assert "refused the connection" in served.wait_status("retrying")["reason"]
    served.wait_for(lambda: served.metric("backlog") == 1, "the backlog during an outage")
    assert not served.is_ready()
    space.project({"mq": "local://mq"})
    served.wait_ns("mq:out", [1])
    assert "hunter2" not in served.output()
