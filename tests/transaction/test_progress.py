"""What cannot be recalled is settled as it goes, and no map is left stuck."""

import json
import signal
import sqlite3
from contextlib import closing

import pytest

import syncpoint
from syncpoint.engine import control
from syncpoint.transaction import staging
from tests.serving.rig import Served
from tests.transaction.rig import csv_of, kill_at, refuse, taken, throttle
from tests.workspace import counts, numbered

TO_WEB = """
    map: push
    inputs:
      a: {from: "SOURCE", error_queue: "local:errors", fields: {n: integer}}
    outputs:
      sent: {to: "api:items", for: m in a}
      copy: {to: "other:copy", for: m in a}
"""
IN_BURSTS = {"inputs__a__card_mode": "burst", "inputs__a__fetch_unit": 7}


def fill(request, space, db, kind, count):
    """Returns the settings that the source needs."""
    address, settings = (
        {"file": "file:in.csv", "table": "db:items"}.get(kind, f"{kind}:progress-{space.folder.name[-24:]}"),
        {},
    )
    if kind in ("rabbitmq", "kafka"):
        resources = json.loads((space.folder / "syncpoint.yaml").read_text())["resources"]
        space.project(resources | {kind: {"url": request.getfixturevalue(kind).url, "create": True}})
    if kind == "file":
        space.write("in.csv", csv_of(count))
    elif kind == "table":
        db.execute("CREATE TABLE items (n INTEGER PRIMARY KEY)")
        space.put(address, numbered(count))
    else:
        space.put(address, numbered(count))
        settings = {"inputs__a__listen": "0"}
    space.map(TO_WEB.replace("SOURCE", address))
    return settings


@pytest.mark.parametrize("bursts", [{}, IN_BURSTS], ids=["at once", "in bursts"])
@pytest.mark.parametrize("kind", ["local", "file", "table", "rabbitmq", "kafka"])
def test_requests_that_were_taken_before_a_429_are_not_sent_again(request, space, db, web, kind, bursts):
    settings = fill(request, space, db, kind, 80) | bursts
    throttle(web, 50)
    assert space.run(**settings).exit_code == 3
    throttle(web, 50)
    assert space.run(**settings).error is None
    assert taken(web) == space.ns("other:copy") == list(range(1, 81))


def test_messages_that_were_taken_before_a_429_have_left_their_queue(request, space, db, web):
    settings = fill(request, space, db, "local", 80)
    throttle(web, 50)
    assert counts(space.run(**settings), "a") == (80, 50, 0, 0, 30)


def test_one_message_with_many_requests_gets_through_a_429(space, web):
    space.map(
        'inputs: {a: {from: "local:in", listen: 0}}\noutputs: {b: {to: "api:items", for: m in a for item in m.items}}'
    )
    space.put("local:in", [{"items": numbered(80)}])
    for _ in range(2):
        throttle(web, 50)
        space.run()
    assert (taken(web), space.messages("local:in")) == (list(range(1, 81)), [])


def test_calls_that_were_answered_before_a_429_are_not_made_again(space, web):
    space.map(
        'inputs: {a: {from: "local:in", listen: 0}}\noutputs: {b: {call: "api:items"}, c: {to: "local:out", for: m in a}}'
    )
    space.put("local:in", numbered(80))
    for _ in range(2):
        throttle(web, 50)
        space.run()
    assert taken(web) == space.ns("local:out") == list(range(1, 81))


@pytest.mark.parametrize("scope", ["map", "burst"])
def test_record_that_a_service_refuses_is_rejected_and_the_rest_go_once(
    request, space, db, web, scope, monkeypatch
):
    monkeypatch.setattr(staging, "IN_MEMORY", 0)
    fill(request, space, db, "file", 30)
    refuse(web, 3, 20)
    report = space.run(inputs__a__adapter_scope=scope, **IN_BURSTS)
    assert (report.error, counts(report, "a")) == (None, (30, 28, 0, 2, 0))
    assert taken(web) == space.ns("other:copy") == [n for n in range(1, 31) if n not in (3, 20)]
    rejected = space.messages("local:errors")
    assert [m.body.strip() for m in rejected] == [b"3", b"20"]
    assert "line 21 of file:in.csv" in rejected[1].headers["syncpoint-error"]


def test_service_that_refuses_everything_meets_the_error_limit_at_the_end_of_a_scope_too(
    request, space, db, web
):
    fill(request, space, db, "file", 30)
    web.script(422)
    assert "error_limit" in space.run(inputs__a__error_limit=10, **IN_BURSTS).error
    assert len(web.requests) == 10


def test_every_field_of_a_request_survives_the_spill(space, web, monkeypatch):
    monkeypatch.setattr(staging, "IN_MEMORY", 0)
    space.map("""
        inputs:
          a: {from: "local:in", listen: 0, card_mode: burst, fetch_unit: 1}
        outputs:
          b: {to: "api:items", for: m in a, method: DELETE, path: =str(m.n), query: {why: =m.n}, headers: {x-n: =m.n}}
    """)
    space.put("local:in", numbered(3))
    space.run()
    assert [(r.method, r.target, r.headers["x-n"]) for r in web.requests] == [
        ("DELETE", f"/items/{n}?why={n}", str(n)) for n in (1, 2, 3)
    ]


def test_sigterm_ends_a_run_between_two_requests_and_none_is_repeated(request, space, db, web):
    settings = fill(request, space, db, "local", 60)
    process = space.start("run", "map.yaml")

    def answer(seen):
        if len(web.requests) == 20:
            process.send_signal(signal.SIGTERM)
        return 200

    web.answer = answer
    assert (process.wait(120), len(web.requests) < 25) == (1, True)
    space.run(**settings)
    assert taken(web) == space.ns("other:copy") == list(range(1, 61))


def test_run_that_is_told_to_finish_leaves_the_rest_of_a_long_delivery(request, space, db, web, monkeypatch):
    monkeypatch.setattr(control, "_FINISH_SECONDS", -1)
    settings, flags = fill(request, space, db, "local", 60), syncpoint.Control()
    web.answer = lambda seen: setattr(flags, "finish", len(web.requests) >= 20) or 200
    report = space.load(**settings).run(control=flags)
    assert (report.error, report.cut_short, counts(report, "a")) == (None, True, (60, 20, 0, 0, 40))


@pytest.mark.parametrize("how", ["create", "replace"])
@pytest.mark.parametrize("step", ["after commit of file", "after commit of local"])
def test_killed_map_goes_on_with_its_own_file_and_a_finished_one_does_not(space, step, how):
    space.map(f"""
        inputs:
          a: {{from: "local:in", listen: 0, card_mode: burst, fetch_unit: 2, adapter_scope: burst}}
        outputs:
          b: {{to: "file:out.csv", on_success: {how}}}
    """)
    space.put("local:in", numbered(7))
    kill_at(space, step, 2)
    assert (space.run().error, (space.folder / "out.csv").read_text()) == (None, csv_of(7))
    space.put("local:in", numbered(1))
    error = space.run().error
    assert (
        "already exists" in error if how == "create" else (space.folder / "out.csv").read_text() == csv_of(1)
    )


@pytest.mark.parametrize("card", ["", ", card_mode: burst, fetch_unit: 4, adapter_scope: burst"])
def test_skip_gets_a_served_map_past_its_error_limit(space, card):
    space.map(f"""
        inputs:
          a: {{from: "local:in", error_queue: "local:errors", error_limit: 10{card}}}
        outputs:
          b: {{to: "local:out", body: {{n: =m.n}}, for: m in a}}
    """)
    space.put("local:in", [{"bad": True}] * 15 + numbered(2))
    served = Served(space)
    assert "syncpoint resume map --skip" in served.wait_status("failed")["commands"]
    space.cli("resume", "map", "--skip")
    served.wait_ns("local:out", [1, 2])
    assert len(space.messages("local:errors")) == 15
    served.stop()


@pytest.mark.parametrize("card", ["", ", card_mode: burst, fetch_unit: 4"])
def test_skip_gets_past_runs_of_bad_messages_between_good_ones(space, card):
    space.map(f"""
        inputs:
          a: {{from: "local:in", error_queue: "local:errors", error_limit: 10{card}}}
        outputs:
          b: {{to: "local:out", body: {{n: =m.n}}, for: m in a}}
    """)
    bad = [{"bad": True}] * 12
    space.put("local:in", [*numbered(1), *bad, *numbered(1, 2), *bad[:5], *numbered(1, 3)])
    served = Served(space)
    served.wait_status("failed")
    space.cli("resume", "map", "--skip")
    served.wait_ns("local:out", [1, 2, 3])
    assert len(space.messages("local:errors")) == 17
    space.put("local:in", bad)
    served.wait_status("failed")
    served.stop()


def test_served_map_lets_go_of_the_database_after_a_refusal(space, db):
    db.execute("CREATE TABLE items (n INTEGER CHECK (n > 1))")
    space.map('inputs: {a: {from: "local:in", error_queue: "local:errors"}}\noutputs: {b: {to: "db:items"}}')
    space.put("local:in", numbered(1))
    served = Served(space)
    served.wait_ns("local:errors", [1])
    with closing(sqlite3.connect(space.folder / "shop.db", timeout=10)) as application, application:
        application.execute("INSERT INTO items VALUES (2)")
    served.stop()
    assert db.execute("SELECT n FROM items") == [(2,)]
