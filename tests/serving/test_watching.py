"""Metrics, logs, traces and the history."""

import json
import time

from syncpoint.adapter import Message
from tests.serving.maps import BURSTS, Gate, break_message, write_map
from tests.serving.rig import Served
from tests.workspace import numbered

TRACE = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "tracestate": "shop=1"}


def test_metrics_history_and_logs_tell_the_same_story(space):
    card = BURSTS | {"fetch_unit": 2, "error_queue": "local:errors"}
    write_map(space, card=card, fault="reject")
    break_message(space, 2)
    space.put("local:in", numbered(3))
    started = time.time()
    served = Served(space)
    served.wait_for(lambda: served.metric("runs_total", status="ok") == 1, "the run to be counted")
    fates = ("read", "committed", "rejected", "rolled_back", "filtered")
    assert [served.metric(f"messages_{fate}_total", card="orders") for fate in fates] == [3, 2, 1, 0, 0]
    assert served.metric("messages_written_total", card="copies") == 2
    assert served.metric("commits_total") == served.metric("commit_duration_seconds_count") == 2
    assert served.metric("commit_duration_seconds_sum") > 0
    assert started < served.metric("last_commit_timestamp_seconds") < time.time()
    served.wait_for(lambda: served.metric("backlog") == 0, "an empty backlog")
    assert served.metric("map_status") == served.metric("map_status", status="running") == 1
    served.stop()

    [run] = map(json.loads, space.cli("history", "map", "--json").stdout.splitlines())
    assert (run["status"], run["inputs"]["orders"]["bytes"]) == ("ok", 24)
    assert [burst["cards"]["orders"] for burst in run["last_bursts"]] == [
        {"read": 2, "filtered": 0, "rejected": 1, "bytes": 16, "outcome": "committed"},
        {"read": 1, "filtered": 0, "rejected": 0, "bytes": 8, "outcome": "committed"},
    ]
    assert "burst 2  orders: 1 read, 8 bytes, committed" in space.cli("history", "--bursts").stdout
    [rejection] = served.said("it is broken")
    assert (rejection["level"], rejection["map"], rejection["run"]) == ("warning", "map", run["run"])
    assert len(served.logs()) == len(served.output().splitlines())


def test_failed_run_is_in_the_history_and_counts_as_rolled_back(space):
    write_map(space)
    break_message(space, 2)
    space.put("local:in", numbered(3))
    served = Served(space)
    [run] = served.wait_for(served.history, "the run's record")
    assert "it is broken" in run["error"]
    assert run["last_bursts"][0]["cards"]["orders"]["outcome"] == "rolled_back"
    served.wait_for(lambda: served.metric("messages_rolled_back_total") == 3, "the count")


def test_long_run_shows_its_whole_backlog_and_is_in_the_history_before_it_ends(space):
    write_map(space, card=BURSTS | {"quantity": 3})
    slow, last = Gate(space, 2), Gate(space, 3)
    space.put("local:in", numbered(50))
    served = Served(space)
    slow.wait_reached(served)
    served.wait_for(lambda: served.metric("backlog") in (48, 49), "a backlog beyond the run's quantity")
    time.sleep(5)
    slow.open()
    [run] = served.wait_for(served.history, "the unfinished run")
    assert (run["status"], run["outputs"]["copies"]["written"]) == ("unfinished", 2)
    last.open()
    served.wait_for(lambda: served.history()[-1]["status"] == "ok", "its record to be replaced")
    assert [each["run"] for each in served.history()].count(run["run"]) == 1


def test_history_keeps_only_as_many_runs_as_the_project_says(space):
    space.project(history={"runs": 2})
    write_map(space, card={"listen": 0})
    runs = [space.run().run for _ in range(4)]
    shown = space.cli("history", "-n", "all", "--json").stdout.splitlines()
    assert [json.loads(line)["run"] for line in shown] == runs[2:]
    assert json.loads(shown[0])["warnings"][0]["code"] == "no-messages"


def test_traceparent_follows_forwarded_built_and_totalled_messages(space):
    space.map("""
        inputs:
          orders: {from: "local:in"}
        outputs:
          forwarded: {to: "local:forwarded"}
          built:
            to: other:built
            for: order in orders
            headers: {source: web}
            body:
              n: =order.n
          total:
            to: local:total
            body:
              n: =len(orders)
    """)
    space.put("local:in", [Message(b'{"n": 1}'), Message(b'{"n": 2}', headers=TRACE)])
    Served(space).wait_ns("local:total", [2])
    for address, wanted in {
        "local:forwarded": [{}, TRACE],
        "other:built": [{}, TRACE],
        "local:total": [TRACE],
    }.items():
        headers = [message.headers or {} for message in space.messages(address)]
        assert [{name: each[name] for name in TRACE if name in each} for each in headers] == wanted


def test_commands_say_when_there_is_nothing_to_act_on(space):
    write_map(space, "payments")
    assert "No map has been served" in space.cli("status").stdout
    assert 'Did you mean "payments"' in space.cli("pause", "paymants", expect=2).stderr
    assert "nothing to skip" in space.cli("resume", "payments", "--skip", expect=2).stderr
    assert not (space.folder / ".syncpoint").exists()
