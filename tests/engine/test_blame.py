import json

import pytest

from syncpoint.adapter import Message
from tests.workspace import counts, numbered, warnings

CHECKED = """
    functions: functions.py
    inputs:
      items:
        from: local:in
        listen: 0
        error_queue: local:errors
    outputs:
      total:
        to: local:totals
        body:
          n: =len(items)
      out:
        to: local:out
        for: item in items
        body:
          n: =reject("bad one") if has(item, "bad") else seen(item.n, meta(item).attempt)
"""
FUNCTIONS = """
    import os

    def seen(n, attempt):
        with open("calls", "a") as calls:
            calls.write(f"{n}\\n")
        if n == "deadly":
            os._exit(9)
        if n == "flaky" and attempt < 3:
            raise ValueError("not yet")
        return n
"""
TOTAL = """
    inputs:
      items: {from: "local:in", card_mode: burst, fetch_unit: 2, listen: 0, error_queue: "other:errors"}
    outputs:
      out:
        to: local:out
        body:
          n: =sum(item.n for item in items)
"""


@pytest.fixture(autouse=True)
def checked(space):
    space.map(CHECKED)
    space.write("functions.py", FUNCTIONS)


def calls(space):
    return (space.folder / "calls").read_text().split()


def test_bad_messages_move_to_the_error_queue_and_leave_no_trace_in_totals(space):
    space.put("local:in", [{"n": 1}, b"{oops", {"bad": True}, {"m": 4}, {"n": 5}])
    report = space.run()
    assert (report.status, counts(report, "items")) == ("ok", (5, 2, 0, 3, 0))
    assert (space.ns("local:out"), space.ns("local:totals"), space.ns("local:in")) == ([1, 5], [2], [])
    reasons = [message.headers["syncpoint-error"] for message in space.messages("local:errors")]
    assert reasons == [rejected.reason for rejected in report.rejections]
    assert "JSON" in reasons[0] and "bad one" in reasons[1]
    assert reasons[2].startswith('map.yaml:16:11: item has no field "n" (message 4 of local:in')


def test_error_message_keeps_its_parts_and_says_where_it_came_from(space):
    properties = {"correlation_id": "c", "expiry": 5}
    space.put("local:in", [Message(b"\xff\x00", id="m1", key="k", headers={"h": 1}, properties=properties)])
    space.run()
    [message] = space.messages("local:errors")
    assert (message.body, message.id, message.key, message.properties) == (
        b"\xff\x00",
        "m1",
        "k",
        {"correlation_id": "c"},
    )
    expected = {"h": 1, "syncpoint-origin": "local:in", "syncpoint-map": "map", "syncpoint-card": "items"}
    assert message.headers.items() >= (expected | {"syncpoint-attempts": "1"}).items()
    assert message.headers["syncpoint-failed-at"].endswith("+00:00")
    assert space.ns("local:totals") == []


def test_without_an_error_queue_a_bad_message_fails_the_run(space):
    space.put("local:in", [{"n": 1}, {"bad": True}])
    report = space.run(inputs__items__error_queue="")
    assert report.exit_code == 1 and "error_queue" in report.error
    assert (len(space.values("local:in")), space.ns("local:out")) == (2, [])


def test_retries_happen_in_place(space):
    space.put("local:in", [{"n": 1}, {"n": "flaky"}, {"bad": True}, {"n": 4}])
    space.run(inputs__items__retries=2, inputs__items__retry_delay="1ms")
    assert space.ns("local:out") == [1, "flaky", 4]
    assert [m.headers["syncpoint-attempts"] for m in space.messages("local:errors")] == ["3"]


def test_isolating_half_of_a_burst_takes_one_pass(space):
    space.put("local:in", [{"n": n} if n % 2 else {"bad": True} for n in range(2000)])
    assert counts(space.run(), "items") == (2000, 1000, 0, 1000, 0)
    assert len(calls(space)) == 1000


@pytest.mark.parametrize("card", ["inputs__items", "outputs__out"])
def test_message_that_fails_a_schema_is_rejected(space, card):
    space.write("n.json", json.dumps({"properties": {"n": {"maximum": 1.5}}}))
    space.put("local:in", numbered(2))
    report = space.run(**{f"{card}__schema": "n.json"})
    assert space.ns("local:out") == [1]
    assert "fails its schema at n: 2 is greater than the maximum of 1.5" in report.rejections[0].reason


def test_message_over_a_limit_is_rejected_alone(space):
    space.put("local:in", [{"n": "x" * 200}, {"n": [[[[[[1]]]]]]}, {"n": 3}])
    report = space.run(limits__message_size=100, limits__nesting=5)
    assert (space.ns("local:out"), counts(report, "items")) == ([3], (3, 1, 0, 2, 0))


def test_rejection_names_the_output_that_was_already_irreversible(space):
    space.put("local:in", [{"n": 1}, {"bad": True}])
    space.run(outputs__total__adapter_scope="card")
    assert (space.ns("local:totals"), space.ns("local:out")) == ([2], [1])
    assert space.messages("local:errors")[0].headers["syncpoint-partial"] == "total"


def test_blame_follows_items_through_scratch_cards_and_sorting(space):
    space.map("""
        inputs:
          orders: {from: "local:in", listen: 0, error_queue: "local:errors"}
        outputs:
          lines:
            for: order in sorted(orders, key="n") for qty in order.lines
            body:
              qty: =qty
          out:
            to: local:out
            for: line in lines
            body:
              n: =meta(line).source.n
              each: =12 / line.qty
    """)
    space.put("local:in", [{"n": 3, "lines": [4]}, {"n": 2, "lines": [1, 0]}, {"n": 1, "lines": [2, 3]}])
    space.run()
    assert (space.ns("local:out"), space.ns("local:errors")) == ([1, 1, 3], [2])


def test_rejection_by_an_integral_output_leaves_no_trace_in_earlier_bursts(space):
    space.put("local:in", [{"n": 1}, {"bad": True}, {"n": 3}, {"n": 4}])
    space.run(
        inputs__items__card_mode="burst", inputs__items__fetch_unit=2, outputs__out__card_mode="integral"
    )
    assert (space.ns("local:totals"), space.ns("local:out")) == ([1, 2], [1, 3, 4])
    assert "syncpoint-partial" not in space.messages("local:errors")[0].headers


def test_error_in_a_total_blames_the_burst_and_sends_it_back(space):
    space.map(TOTAL)
    space.put("local:in", [{"n": 1}, {"n": "two"}])
    for _ in range(3):
        assert counts(space.run(), "items") == (2, 0, 0, 0, 2)
    assert (space.ns("local:in"), space.ns("other:errors")) == ([1, "two"], [])


@pytest.mark.parametrize("errors", ["local:errors", "other:errors"])
def test_failed_burst_uses_durable_tries_and_then_moves_alone(space, errors):
    space.map(TOTAL.replace("other:errors", errors))
    space.put("local:in", [Message(json.dumps({"n": n}).encode()) for n in (1, 2, 3, "four", 5)])
    runs = [space.run(inputs__items__retries=1) for _ in range(3)]
    assert [counts(run, "items") for run in runs] == [(4, 0, 0, 0, 4), (4, 0, 0, 2, 2), (3, 3, 0, 0, 0)]
    assert [run.status for run in runs] == ["failed", "failed", "ok"]
    assert (space.ns(errors), space.ns("local:out")) == ([3, "four"], [3, 5])
    assert space.messages(errors)[0].headers["syncpoint-attempts"] == "2"


def test_failed_burst_of_one_message_uses_a_try_without_retries_stated(space):
    space.map(TOTAL)
    space.put("local:in", [{"n": "one"}])
    report = space.run()
    assert (report.status, counts(report, "items")) == ("failed", (1, 0, 0, 1, 0))
    assert (space.ns("local:in"), space.ns("other:errors")) == ([], ["one"])


def test_error_limit_counts_across_runs_and_stops_a_typo_from_draining_the_queue(space):
    space.put("local:in", [{"bad": True}] * 10)
    settings = {"inputs__items__error_limit": 5, "inputs__items__quantity": 2}
    runs = [space.run(**settings) for _ in range(4)]
    assert [run.status for run in runs] == ["ok", "ok", "failed", "failed"]
    assert "error_limit" in runs[2].error
    assert (len(space.values("local:errors")), len(space.values("local:in"))) == (4, 6)


def test_error_limit_also_stops_failing_bursts_and_spares_them_after_a_fix(space):
    space.map(TOTAL.replace("item.n for", "item.typo for"))
    space.put("local:in", numbered(5))
    settings = {"inputs__items__error_limit": 3, "inputs__items__fetch_unit": 1}
    assert {space.run(**settings).status for _ in range(5)} == {"failed"}
    space.map(TOTAL)
    space.run(**settings)
    assert (space.ns("other:errors"), space.ns("local:out")) == ([1, 2], [3, 4, 5])


def test_good_message_ends_the_streak(space):
    space.put("local:in", [{"bad": True}, {"bad": True}, {"n": 1}] * 3)
    assert space.run(inputs__items__error_limit=3).status == "ok"


def test_filtered_messages_are_counted_or_rejected(space):
    space.map("""
        inputs:
          items: {from: "local:in", listen: 0, error_queue: "local:errors", quantity: 4}
        outputs:
          odd:
            for: item in items
            where: item.n % 2 == 1 and item.n < 9
          out:
            to: local:out
            where: len(odd) > 0
            body:
              n: =sum(item.n for item in odd)
    """)
    space.put("local:in", numbered(12))
    assert counts(space.run(), "items") == (4, 2, 2, 0, 0)
    assert counts(space.run(inputs__items__on_filtered="reject"), "items") == (4, 2, 0, 2, 0)
    assert (space.ns("local:out"), space.ns("local:errors")) == ([4, 12], [6, 8])
    assert counts(space.run(inputs__items__warnings="fail"), "items") == (4, 0, 0, 0, 4)
    assert warnings(space.run()) == ["all-filtered"]


@pytest.mark.parametrize("count", [3, 5000])
def test_a_file_of_which_no_output_takes_anything_is_reported(space, count):
    space.map("""
        inputs:
          items: {from: file:in.jsonl}
        outputs:
          out: {to: local:out, for: item in items, where: item.n < 0}
    """)
    (space.folder / "in.jsonl").write_text('{"n": 1}\n' * count)
    report = space.run()
    assert (counts(report, "items"), warnings(report)) == ((count, 0, count, 0, 0), ["all-filtered"])
    with (space.folder / "in.jsonl").open("a") as file:
        file.write('{"n": -1}\n')
    assert warnings(space.run()) == []


def test_repeated_key_in_a_table_fails_the_run_and_blames_no_order(space):
    space.write("prices.csv", "sku,price\nA,1\nB,2\nA,3\n")
    space.map(
        CHECKED.replace(
            "    outputs:", '      prices: {from: "file:prices.csv", index_by: sku}\n    outputs:'
        )
    )
    space.put("local:in", numbered(1))
    error = space.run().error
    assert '"A"' in error and "line 2 of file:prices.csv and line 4" in error
    assert (space.ns("local:in"), space.ns("local:errors")) == ([1], [])


@pytest.mark.parametrize("mode", ["integral", "burst"])
def test_message_that_kills_the_process_is_rejected_after_six_deaths(space, mode):
    space.put("local:in", [{"n": 1}, {"n": "deadly"}, {"n": 3}])
    settings = ["--set", f"inputs.items.card_mode={mode}", "--set", "inputs.items.adapter_scope=burst"]
    assert [space.cli("run", "map", *settings, expect=None).returncode for _ in range(7)] == [9] * 6 + [0]
    assert (space.ns("local:out"), space.ns("local:errors")) == ([1, 3], ["deadly"])
    assert "process died" in space.messages("local:errors")[0].headers["syncpoint-error"]
