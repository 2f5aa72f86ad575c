import gc
import json
import threading

import pytest

import syncpoint
from syncpoint.transaction import staging
from tests.servers.process import wait_until
from tests.workspace import counts, numbered, warnings

SIZES = """
    inputs:
      items: {from: "local:in", card_mode: burst, listen: 0}
    outputs:
      sizes:
        to: local:out
        body:
          n: =len(items)
"""
FORWARD = """
    inputs:
      in: {from: "local:in", listen: 0}
    outputs:
      out: {to: "local:out"}
"""


@pytest.mark.parametrize(
    ("quantity", "unit", "sizes"), [(50, 5, [5] * 10), (7, 3, [3, 3, 1]), ("S", 25, [25, 25, 10])]
)
def test_quantity_is_fetched_in_fetch_units(space, quantity, unit, sizes):
    space.map(SIZES)
    space.put("local:in", numbered(60))
    report = space.run(inputs__items__quantity=quantity, inputs__items__fetch_unit=unit)
    assert (report.bursts, space.ns("local:out")) == (len(sizes), sizes)
    assert space.ns("local:in") == list(range(sum(sizes) + 1, 61))


def test_105_records_in_tens_are_eleven_bursts(space):
    space.map(SIZES)
    space.write("in.jsonl", "".join(f"{json.dumps(value)}\n" for value in numbered(105)))
    report = space.run(inputs__items__from="file:in.jsonl", inputs__items__fetch_unit=10)
    assert (report.bursts, space.ns("local:out")) == (11, [10] * 10 + [5])
    assert counts(report, "items") == (105, 105, 0, 0, 0)


def test_five_messages_with_quantity_three_take_two_runs(space):
    space.map(FORWARD)
    space.put("local:in", numbered(5))
    runs = [space.run(inputs__in__quantity=3, inputs__in__listen="1s") for _ in range(2)]
    assert [run.outputs["out"].written for run in runs] == [3, 2]
    assert space.ns("local:out") == [1, 2, 3, 4, 5]


def test_second_run_does_not_replace_the_first_runs_file(space):
    space.map(FORWARD.replace("local:out", "file:out.jsonl"))
    space.put("local:in", numbered(2))
    assert space.run().status == "ok"
    space.put("local:in", numbered(1, start=3))
    second = space.run()
    assert second.exit_code == 1 and "append" in second.error and "replace" in second.error
    assert counts(second, "in")[0] == 0
    assert (space.ns("file:out.jsonl"), space.ns("local:in")) == ([1, 2], [3])
    space.run(outputs__out__on_success="append")
    assert space.ns("file:out.jsonl") == [1, 2, 3]


def test_run_with_no_burst_writes_nothing_and_warns(space):
    space.map(FORWARD.replace("local:out", "file:out.jsonl"))
    report = space.run()
    assert (report.status, report.bursts) == ("ok", 0)
    assert [(w.code, w.message) for w in report.warnings] == [("no-messages", "No messages were found")]
    assert not (space.folder / "out.jsonl").exists()
    assert space.run(inputs__in__warnings="fail").exit_code == 1


def test_map_with_no_inputs_has_one_burst(space):
    space.map("outputs:\n  out:\n    to: local:out\n    for: n in range(3)\n    body:\n      n: =n")
    assert (space.run().bursts, space.ns("local:out")) == (1, [0, 1, 2])


def test_exhausted_card_reads_as_empty_while_another_has_data(space):
    space.map("""
        inputs:
          a: {from: "local:a", card_mode: burst, fetch_unit: 2, listen: 0}
          b: {from: "local:b", card_mode: burst, fetch_unit: 2, listen: 0}
        outputs:
          out:
            to: local:out
            body: =[len(a), len(b)]
    """)
    space.put("local:a", numbered(1))
    space.put("local:b", numbered(5))
    space.run()
    assert space.values("local:out") == [[1, 2], [0, 2], [0, 1]]


def test_integral_card_leaves_what_its_fetch_unit_did_not_read(space):
    space.map(FORWARD)
    space.put("local:in", numbered(5))
    report = space.run(inputs__in__card_mode="integral", inputs__in__fetch_unit=2)
    assert warnings(report) == ["left-on-queue"]
    assert (space.ns("local:out"), space.ns("local:in")) == ([1, 2], [3, 4, 5])


def run_in_background(loaded, **options):
    reports = []
    thread = threading.Thread(target=lambda: reports.append(loaded.run(**options)), daemon=True)
    thread.start()
    return lambda: wait_until(lambda: reports, "the run")[0]


def test_unset_listen_blocks_until_a_first_message_and_says_so(space, caplog):
    caplog.set_level("INFO", "syncpoint")
    space.map(FORWARD.replace(", listen: 0", ""))
    finished = run_in_background(space.load())
    wait_until(lambda: "Waiting for a message on local:in" in caplog.text, "the notice")
    space.put("local:in", numbered(2))
    assert counts(finished(), "in") == (2, 2, 0, 0, 0)


def test_listen_forever_with_a_quantity_waits_for_a_full_fetch(space):
    space.map(FORWARD)
    space.put("local:in", numbered(2))
    finished = run_in_background(space.load(inputs__in__listen="forever", inputs__in__quantity=3))
    wait_until(lambda: not space.messages("local:in"), "the run to hold both")
    space.put("local:in", numbered(1, start=3))
    assert counts(finished(), "in") == (3, 3, 0, 0, 0)


def test_stop_rolls_back_a_waiting_run(space):
    space.map(FORWARD)
    space.put("local:in", numbered(2))
    control = syncpoint.Control()
    finished = run_in_background(space.load(inputs__in__listen="1h"), control=control)
    control.stop = True
    assert "stopped" in finished().error
    assert (space.ns("local:in"), space.ns("local:out")) == ([1, 2], [])


def test_timeout_fails_the_run_in_the_middle_of_a_listen(space):
    space.map(FORWARD)
    space.put("local:in", numbered(2))
    report = space.run(inputs__in__listen="1h", inputs__in__transaction_timeout="300ms")
    assert report.exit_code == 1 and "timed out" in report.error
    assert (counts(report, "in"), space.ns("local:in")) == ((2, 0, 0, 0, 2), [1, 2])


def test_held_limit_ends_the_run_and_commits(space):
    space.map(SIZES + "    limits: {held_messages: 10}")
    space.put("local:in", numbered(25))
    report = space.run(inputs__items__fetch_unit=4)
    assert warnings(report) == ["left-on-queue"] and "adapter_scope: burst" in report.warnings[0].message
    assert (space.ns("local:out"), len(space.ns("local:in"))) == ([4, 4], 17)


def test_burst_scope_goes_past_the_held_limit(space):
    space.map(SIZES + "    limits: {held_messages: 10}")
    space.put("local:in", numbered(25))
    assert warnings(space.run(inputs__items__adapter_scope="burst")) == []
    assert space.ns("local:out") == [10, 10, 5]


def test_integral_file_is_refused_rather_than_cut_short(space):
    space.map(FORWARD.replace("local:in", "file:in.jsonl") + "    limits: {held_size: 100}")
    space.write("in.jsonl", '{"n": 1}\n' * 100)
    report = space.run(inputs__in__quantity="all")
    assert report.exit_code == 1 and "card_mode: burst" in report.error
    assert space.ns("local:out") == []
    assert space.run().outputs["out"].written == 100


def test_staged_output_that_spills_to_disk_arrives_whole_and_in_order(space, monkeypatch):
    monkeypatch.setattr(staging, "IN_MEMORY", 1000)
    space.map(FORWARD)
    space.put("local:in", numbered(200), key="k", headers={"h": [1, b"\xff"]})
    before = space.messages("local:in")
    space.run(inputs__in__card_mode="burst", inputs__in__fetch_unit=7)
    parts = lambda messages: [(m.body, m.id, m.key, m.headers) for m in messages]  # noqa: E731
    assert parts(space.messages("local:out")) == parts(before)


def test_kept_queue_is_read_and_left_as_it_was(space):
    space.map(FORWARD)
    space.put("local:in", numbered(5))
    space.run(inputs__in__on_success="keep", inputs__in__card_mode="burst", inputs__in__fetch_unit=2)
    assert space.ns("local:in") == space.ns("local:out") == [1, 2, 3, 4, 5]


def test_correlation_id_takes_only_matching_messages(space):
    space.map(FORWARD)
    for n, correlation_id in enumerate("aba"):
        space.put("local:in", [{"n": n}], properties={"correlation_id": correlation_id})
    space.run(inputs__in__correlation_id="a")
    assert (space.ns("local:out"), space.ns("local:in")) == ([0, 2], [1])


def test_run_leaves_the_hosts_garbage_collector_as_it_was(space):
    space.map("inputs: {a: {from: local:a}}\noutputs: {b: {to: local:b}}")
    space.put("local:a", numbered(1))
    before = gc.get_threshold()
    assert space.run().status == "ok"
    assert gc.get_threshold() == before
