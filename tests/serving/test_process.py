"""Starting, stopping, and the deaths of workers."""

import os
import pty
import re
import signal
import socket
from contextlib import closing
from pathlib import Path

import pytest

from syncpoint import MapError
from syncpoint.engine.poison import FATAL
from syncpoint.server.supervisor import Supervisor
from syncpoint.server.web import parse_address
from syncpoint.settings.project import Project
from syncpoint.state import statuses
from syncpoint.state.tries import Record, Tries
from tests.servers.process import wait_until
from tests.serving.maps import BURSTS, Gate, break_message, write_map
from tests.serving.rig import Served
from tests.workspace import numbered


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_sigterm_during_a_slow_rule_commits_that_message_once_and_fetches_no_more(space):
    write_map(space, card=BURSTS)
    gate = Gate(space, 2)
    space.put("local:in", numbered(3))
    served = Served(space)
    gate.wait_reached(served)
    # As systemd does it: to every process of the service.
    [worker] = served.workers()
    served.process.send_signal(signal.SIGTERM)
    os.kill(worker, signal.SIGTERM)
    served.wait_said("Stopping")
    gate.open()
    assert served.process.wait(90) == 0
    assert (space.ns("local:out"), space.ns("local:in")) == ([1, 2], [3])
    assert {entry["level"] for entry in served.logs()} == {"info"}
    assert served.status()["status"] == "stopped"


def test_rule_that_outlasts_the_grace_period_leaves_its_message_on_the_queue(space):
    write_map(space)
    gate = Gate(space, 1)
    space.put("local:in", numbered(1))
    served = Served(space, "map.yaml", "--grace", "100ms")
    gate.wait_reached(served)
    served.stop()
    assert (space.ns("local:out"), space.ns("local:in")) == ([], [1])
    assert served.said("did not settle in time")


def test_second_signal_ends_the_grace_period(space):
    write_map(space)
    gate = Gate(space, 1)
    space.put("local:in", numbered(1))
    served = Served(space, "map.yaml", "--grace", "1h")
    gate.wait_reached(served)
    served.process.send_signal(signal.SIGINT)
    served.wait_said("is committed")
    assert (served.get("/readyz").status_code, served.get("/healthz").status_code) == (503, 200)
    served.stop()
    assert (space.ns("local:out"), space.ns("local:in")) == ([], [1])


def test_dead_worker_is_replaced_and_workers_end_with_their_supervisor(space):
    write_map(space)
    served = Served(space).wait_ready()
    space.put("local:in", numbered(1))
    served.wait_for(lambda: served.metric("messages_written_total") == 1, "the first count")
    [first] = served.workers()
    os.kill(first, signal.SIGKILL)
    space.put("local:in", numbered(1, 2))
    served.wait_ns("local:out", [1, 2])
    served.wait_for(lambda: served.metric("messages_written_total") == 2, "a count that outlives the worker")
    assert served.metric("worker_deaths_total") == 1
    assert served.said(f"Worker {first} ended with signal 9")
    [second] = served.workers()
    served.kill()
    wait_until(lambda: is_gone(second), "the orphan to end")
    wait_until(lambda: served.status()["status"] == "stopped", "the status stopped")


def test_message_that_kills_its_worker_ends_in_the_error_queue_while_other_maps_go_on(space):
    write_map(space, card={"error_queue": "local:errors"})
    write_map(space, "failing", card={"from": "local:failing"}, to="local:never")
    write_map(space, "sound", card={"from": "local:sound"}, to="local:sound.out")
    space.write("deadly-2", "")
    break_message(space, 7)
    space.put("local:in", numbered(3))
    space.put("local:failing", numbered(1, 7))
    served = Served(space, ".")
    served.wait_status("failed", "failing")
    [sound] = served.wait_for(lambda: served.workers("sound"), "the sound map's worker")
    served.wait_ns("local:out", [1, 3])
    [deadly] = space.messages("local:errors")
    assert deadly.body == b'{"n": 2}'
    assert "the process died each time" in deadly.headers["syncpoint-error"]
    assert served.metric("worker_deaths_total", map="map") == 6
    space.put("local:sound", numbered(1))
    served.wait_ns("local:sound.out", [1])
    assert served.workers("sound") == [sound]


def test_deadly_message_with_no_error_queue_stops_the_map_and_passes_after_a_fix(space):
    write_map(space, card={"quantity": 1})
    fault = break_message(space, 1)
    space.put("local:in", numbered(2))
    served = Served(space)
    served.wait_status("failed")
    fault.unlink()
    # In place of six real deaths, which the test above has.
    with closing(Project.find().database) as database:
        [name] = statuses.load(database, statuses.Failed, "map").messages["orders"]
        Tries(database, "map").add("orders", [name], Record(used=0, deaths=FATAL, reason="it kills"))
    served.resume()
    served.wait_for(lambda: "it kills" in (served.status()["reason"] or ""), "the map to stop again")
    served.resume()
    served.wait_ns("local:out", [1, 2])


def test_logs_at_a_terminal_are_plain_lines(space):
    write_map(space)
    ours, theirs = pty.openpty()
    process = space.start("serve", "map.yaml", "--http", "off", stderr=theirs)
    os.close(theirs)
    with open(ours) as terminal:
        assert re.fullmatch(r"\d\d:\d\d:\d\d  map: Serving map\.yaml\.\n", terminal.readline())
    process.kill()


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("9000", ("127.0.0.1", 9000)),
        (":9000", ("127.0.0.1", 9000)),
        ("0.0.0.0:1", ("0.0.0.0", 1)),
        ("[::1]:80", ("::1", 80)),
    ],
)
def test_port_is_on_loopback_unless_a_host_is_named(text, address):
    assert parse_address(text) == address


def test_named_maps_that_cannot_be_served_are_all_reported(space):
    write_map(space)
    space.map("inputs: {a: {from: 'file:a.csv'}}\noutputs: {b: {to: 'local:b'}}", "once.yaml")
    space.map("map: map\ninputs: {a: {from: 'local:a'}}\noutputs: {b: {to: 'local:b'}}", "twin.yaml")
    with pytest.raises(
        MapError, match=r'(?s)once.yaml.*nothing would start a run.*twin.yaml.*is named "map"'
    ):
        Supervisor(["map.yaml", "once.yaml", "twin.yaml"], None, {}, 1)


def test_mistakes_on_the_command_line_are_named(space):
    write_map(space)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            ("map.yaml", "--http", str(taken.getsockname()[1])): "Cannot listen on",
            ("map.yaml", "--http", "localhost"): "--http takes HOST:PORT",
            ("map.yaml", "--grace", "soon"): "--grace:",
        }
        for arguments, message in cases.items():
            assert message in space.cli("serve", *arguments, expect=2).stderr
