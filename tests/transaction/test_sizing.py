"""A map that states no size works through any backlog."""

import resource
import subprocess
import sys

import pytest

from syncpoint.engine import sizing
from tests.calls.rig import wait_settled, write_checkout, write_reserve
from tests.transaction.rig import csv_of
from tests.workspace import counts, numbered, warnings

FORWARD = (
    'inputs: {a: {from: "local:in", listen: 0}}\noutputs: {b: {to: "other:out"}}\nlimits: {held_messages: 10}'
)
SLOW = "import time\n\ndef slowly(n):\n    time.sleep(0.02)\n    return n\n"


def test_one_run_goes_through_more_than_a_transaction_holds(space):
    space.map(FORWARD)
    space.put("local:in", numbered(25))
    report = space.run()
    assert (warnings(report), report.bursts, space.ns("other:out")) == ([], 3, list(range(1, 26)))


@pytest.mark.parametrize(
    "setting",
    [{"inputs__a__adapter_scope": "map"}, {"inputs__a__quantity": "all"}, {"outputs__b__to": "local:in"}],
)
def test_run_is_one_transaction_where_the_map_says_so_or_would_never_end(space, setting):
    space.map(FORWARD)
    space.put("local:in", numbered(25))
    report = space.run(**setting)
    assert (warnings(report), counts(report, "a")) == (["left-on-queue"], (10, 10, 0, 0, 0))


@pytest.mark.parametrize(
    "scope", [{}, {"inputs__orders__adapter_scope": "map"}], ids=["default", "one transaction"]
)
def test_backlog_gets_through_a_service_that_could_not_answer_it_all_in_time(space, serve, scope):
    space.write("slow.py", SLOW)
    write_reserve(space)
    write_checkout(space)
    serve(functions="slow.py", outputs__holds__where="slowly(request.n) > 0")
    space.put("local:orders", numbered(160))
    for _ in range(10):
        if space.run(outputs__held__timeout="2s", **scope).error is None:
            break
    wait_settled(space)
    assert space.ns("other:done") == space.ns("local:reserve.holds") == list(range(1, 161))


def test_size_is_halved_after_a_timeout_until_a_transaction_fits(space):
    space.write("slow.py", SLOW)
    space.map(FORWARD.replace("limits: {held_messages: 10}", "functions: slow.py"))
    space.put("local:in", numbered(60))
    settings = {"inputs__a__transaction_timeout": "1s", "outputs__b__where": "slowly(1) > 0"}
    errors = [space.run(**settings).error for _ in range(6)]
    assert ("timed out" in errors[0], space.ns("other:out")) == (True, list(range(1, 61)))


def test_streamed_file_is_still_one_transaction_and_one_burst_to_its_rules(space, monkeypatch):
    monkeypatch.setattr(sizing, "_RECORDS", 3)
    space.write("in.csv", csv_of(10))
    space.map(
        'inputs: {a: {from: "file:in.csv"}}\noutputs: {b: {to: "local:out", for: m in a, body: {n: =run.burst}}}'
    )
    assert counts(space.run(outputs__b__where='m.n != "9" or fail("no")'), "a") == (9, 0, 0, 0, 9)
    assert (space.run().bursts, space.ns("local:out")) == (4, [1] * 10)


def run_within(space, megabytes):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 2**20,) * 2)

    command = [sys.executable, "-m", "syncpoint", "run", "map.yaml"]
    return subprocess.run(command, cwd=space.folder, capture_output=True, text=True, preexec_fn=cap)


def test_plainest_map_streams(space):
    (space.folder / "in.csv").write_text(csv_of(1_000_000))
    space.map('inputs: {a: {from: "file:in.csv"}}\noutputs: {b: {to: "file:out.jsonl"}}')
    assert run_within(space, 250).returncode == 0
    assert (space.folder / "out.jsonl").read_bytes().count(b"\n") == 1_000_000


@pytest.mark.parametrize("megabytes", [233, 242, 250])
def test_total_that_does_not_fit_in_memory_fails_with_a_reason(space, megabytes):
    (space.folder / "in.csv").write_text(csv_of(1_000_000))
    space.map(
        'inputs: {a: {from: "file:in.csv"}}\noutputs: {b: {to: "local:out", body: "=max(m.n for m in a)"}}'
    )
    result = run_within(space, megabytes)
    assert (result.returncode, "out of memory" in result.stderr, "Traceback" in result.stderr) == (
        1,
        True,
        False,
    )
