"""The commit record: what is decided is finished from the recorded bytes, whenever the process dies."""

import json

import pytest

from tests.calls.rig import doubts, rows
from tests.transaction.rig import csv_of, edit, kill_at, lose_state
from tests.workspace import counts, numbered, warnings

TABLE_AND_QUEUE = """
    inputs:
      orders: {from: "local:in", listen: 0, error_queue: "local:errors"}
    outputs:
      stamped: {for: o in orders, body: {n: =o.n, ticket: =uuid4()}}
      stored: {to: "db:orders", for: s in stamped}
      sent: {to: "other:out", for: s in stamped}
"""
SEEN = """
    inputs:
      rows: {from: "db:source"}
      seen: {from: "db:seen", index_by: n}
    outputs:
      remember: {to: "db:seen", for: r in rows, where: r.n not in seen, upsert: n}
      sent: {to: "other:out", for: r in rows, where: r.n not in seen}
"""
TOTAL = """
    inputs:
      orders: {from: "local:in", listen: 0}
    outputs:
      total:
        to: ADDRESS
        body: {n: =sum(o.n for o in orders), id: =uuid4()}
"""
STEPS = [
    "before the decision",
    "after the decision",
    "after commit of db",
    "before commit of other",
    "after commit of other",
]


@pytest.fixture
def orders(space, db):
    db.execute("CREATE TABLE orders (n INTEGER PRIMARY KEY, ticket TEXT)")
    space.map(TABLE_AND_QUEUE)
    space.put("local:in", numbered(3))


def stored(db):
    return [{"n": n, "ticket": ticket} for n, ticket in db.execute("SELECT * FROM orders ORDER BY n")]


@pytest.mark.parametrize("queue", ["other:out", "local:out"])
@pytest.mark.parametrize("step", [*STEPS[:3], "before commit of local", "after commit of local"])
def test_our_own_repeat_in_a_keyed_table_is_not_the_messages_fault(space, db, orders, step, queue):
    edit(space, "other:out", queue)
    kill_at(space, step)
    assert space.run().error is None
    assert [row["n"] for row in stored(db)] == [1, 2, 3]
    assert space.values(queue) == stored(db)
    assert (space.ns("local:in"), space.ns("local:errors"), doubts(space, "map")) == ([], [], [])


def test_keyed_table_alone_does_not_blame_our_own_repeat_either(space, db, orders):
    edit(space, '  sent: {to: "other:out", for: s in stamped}', "")
    kill_at(space, "after commit of db")
    assert counts(space.run(), "orders") == (3, 3, 0, 0, 0)
    assert (len(stored(db)), space.ns("local:errors")) == (3, [])


def test_recorded_share_of_the_inputs_own_session_is_written_once_through_several_kills(space, db, orders):
    edit(space, "other:out", "local:out")
    kill_at(space, "after commit of db")
    for start in (4, 6):
        space.put("local:in", numbered(2, start))
        kill_at(space, "before commit of local")
    space.run(
        inputs__orders__card_mode="burst", inputs__orders__fetch_unit=2, inputs__orders__adapter_scope="burst"
    )
    assert (space.values("local:out"), len(stored(db))) == (stored(db), 7)
    space.run()
    assert (rows(space, "parts"), rows(space, "staged"), rows(space, "state_markers")) == (0, 0, 0)


def test_true_duplicate_still_goes_to_the_error_queue(space, db, orders):
    kill_at(space, "after commit of db")
    space.put("local:in", numbered(1))
    space.run()
    assert (space.ns("other:out"), space.ns("local:errors")) == ([1, 2, 3], [1])


def test_source_that_cannot_name_its_messages_repeats_them_without_blame(space, db, orders, rabbitmq):
    space.project({"db": db.settings, "mq": rabbitmq.url})
    rabbitmq.declare("unnamed")
    rabbitmq.publish("unnamed", [json.dumps(order).encode() for order in numbered(3)])
    edit(space, '"local:in", listen: 0', '"mq:unnamed", listen: 30s, quantity: 3')
    kill_at(space, "after commit of db")
    assert counts(space.run(), "orders") == (3, 3, 0, 0, 0)
    assert (len(stored(db)), set(space.ns("other:out")), space.ns("local:errors")) == (3, {1, 2, 3}, [])


@pytest.mark.parametrize("way", ["--commit", "--rollback"])
def test_row_that_is_refused_after_the_decision_is_parked_for_an_operator(space, db, orders, way):
    kill_at(space, "after the decision")
    db.execute("INSERT INTO orders VALUES (2, 'another program')")
    assert "parked" in warnings(space.run())
    assert (space.ns("other:out"), [row["n"] for row in stored(db)]) == ([1, 2, 3], [1, 2, 3])
    [parked] = json.loads(space.cli("status", "--json").stdout)["maps"]["map"]["in_doubt"]
    assert (parked["state"], parked["messages"], "UNIQUE" in parked["reason"]) == ("parked", 1, True)
    assert "parked again" in space.cli("resolve", parked["transaction"], "--commit", expect=1).stderr
    db.execute("DELETE FROM orders WHERE n = 2")
    space.cli("resolve", doubts(space, "map")[0]["transaction"], way)
    expected = [value for value in space.values("other:out") if value["n"] != 2 or way == "--commit"]
    assert (stored(db), doubts(space, "map")) == (expected, [])


def test_recorded_output_is_written_although_its_card_has_been_removed(space, db, orders):
    kill_at(space, "after commit of db")
    edit(space, '  sent: {to: "other:out", for: s in stamped}', "")
    space.run()
    assert space.values("other:out") == stored(db)


@pytest.mark.parametrize("loses_state", [False, True])
@pytest.mark.parametrize("step", STEPS)
def test_table_that_the_map_reads_back_never_keeps_rows_from_the_queue(space, db, step, loses_state):
    db.execute("CREATE TABLE source (n INTEGER PRIMARY KEY)")
    db.execute("CREATE TABLE seen (n INTEGER PRIMARY KEY)")
    db.execute("INSERT INTO source VALUES (1), (2), (3)")
    space.map(SEEN)
    kill_at(space, step)
    if loses_state:
        lose_state(space)
    space.run()
    sent = space.ns("other:out")
    assert (set(sent), db.execute("SELECT count(*) FROM seen")) == ({1, 2, 3}, [(3,)])
    assert loses_state or step == "after commit of other" or len(sent) == 3


def test_table_that_is_read_back_commits_after_a_queue_that_shares_the_inputs_session(space, db):
    space.map(SEEN.replace('"db:source"', '"local:in"').replace("other:out", "local:out"))
    job = space.load()
    assert [str(link) for link in job.plan.links] == ["local:out", "db:seen", "local:in", "db:seen"]
    assert {(p["input"], p["output"]): p["guarantee"] for p in job.explain()["delivery"]}[
        "rows", "sent"
    ] == "exactly_once"


@pytest.mark.parametrize("address", ["other:out", '=f"file:out/{uuid4()}.json"', "file:out/total.json"])
@pytest.mark.parametrize("step", ["after the decision", "after commit of", "before commit of local:in"])
def test_total_is_written_once_under_one_name(space, step, address):
    space.map(TOTAL.replace("ADDRESS", address))
    space.put("local:in", numbered(4))
    assert [pair["guarantee"] for pair in space.load().explain()["delivery"]] == ["exactly_once"]
    kill_at(space, step)
    report = space.run()
    files = [json.loads(path.read_text()) for path in (space.folder / "out").glob("*.json")]
    assert ([total["n"] for total in files + space.values("other:out")], report.error) == ([10], None)
    assert (counts(report, "orders"), space.ns("local:in")) == ((4, 4, 0, 0, 0), [])


def test_batch_file_of_a_hot_folder_is_written_once_under_one_name(space):
    space.write("in/a.csv", csv_of(3))
    space.map("""
        inputs:
          rows: {from: "file:in/*.csv", settle: 0}
        outputs:
          batch: {to: '=f"file:out/{uuid4()}.json"', body: "=[row.n for row in rows]"}
    """)
    kill_at(space, "after commit of file:out")
    assert space.run().error is None
    assert [json.loads(path.read_text()) for path in (space.folder / "out").glob("*.json")] == [
        ["1", "2", "3"]
    ]
    assert (space.folder / "in/done/a.csv").exists()


@pytest.mark.parametrize("output", ['{to: "other:out"}', '{to: "db:keyed", upsert: n}', '{to: "db:plain"}'])
def test_map_that_needs_no_record_writes_none(space, db, output):
    db.execute("CREATE TABLE keyed (n INTEGER PRIMARY KEY)")
    db.execute("CREATE TABLE plain (n INTEGER)")
    space.map(f'inputs: {{a: {{from: "local:in", listen: 0}}}}\noutputs: {{b: {output}}}')
    space.put("local:in", numbered(2))
    kill_at(space, "before commit of local:in")
    assert (rows(space, "parts"), rows(space, "state_markers")) == (0, 0)
