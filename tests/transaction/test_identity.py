"""What identifies work: the same through edits and a lost state, and never the same for two things."""

import json
import shutil
import time
import uuid

import pytest

import syncpoint
from syncpoint.adapter import Message
from tests.servers.process import wait_until
from tests.transaction.rig import csv_of, edit, kill_at, lose_state
from tests.workspace import counts, numbered

COPY = """
    inputs:
      orders: {from: "source:in", listen: 0, card_mode: burst, fetch_unit: 100, adapter_scope: burst}
    outputs:
      first: {to: "other:a", body: {n: =o.n}, for: o in orders}
      second: {to: "file:b.jsonl", on_success: append, for: o in orders}
"""
IMPORT = """
    inputs:
      rows: {from: "file:../in.csv", card_mode: burst, fetch_unit: 2, adapter_scope: burst, fields: {n: integer}}
    outputs:
      copy: {to: "local:NAME", for: row in rows, where: WHERE}
"""


def rename_resources(space):
    for name in ("map.yaml", "syncpoint.yaml"):
        edit(space, '"source', '"upstream', name)


def put_a_card_first(space):
    edit(space, "outputs:\n", 'outputs:\n  added: {to: "other:added", for: o in orders}\n')


EDITS = {
    "renamed outputs": lambda space: (edit(space, "first:", "one:"), edit(space, "second:", "two:")),
    "renamed input": lambda space: edit(space, "orders", "sales"),
    "renamed resource": rename_resources,
    "new first card": put_a_card_first,
    "other scope": lambda space: edit(space, ", card_mode: burst, fetch_unit: 100, adapter_scope: burst", ""),
}


@pytest.mark.parametrize("loses_state", [False, True])
@pytest.mark.parametrize("change", EDITS)
def test_burst_is_not_written_again_after_a_crash_and_an_edit(space, change, loses_state):
    space.project({"source": "local://source"})
    space.map(COPY)
    space.put("source:in", numbered(150))
    kill_at(space, "before commit of source:in")
    EDITS[change](space)
    if loses_state:
        lose_state(space)
    assert space.run().error is None
    assert space.ns("other:a") == list(range(1, 151))
    assert len((space.folder / "b.jsonl").read_text().splitlines()) == 150
    assert len(space.ns("other:added")) == 150 * (change == "new first card")


@pytest.mark.parametrize("new", ["renamed.yaml", "moved/map.yaml"])
def test_map_whose_file_is_renamed_or_moved_is_still_the_same_map(space, new):
    space.project({"source": "local://source"})
    space.map(COPY.replace("file:b.jsonl", f"file:{space.folder}/b.jsonl"))
    space.put("source:in", numbered(150))
    kill_at(space, "before commit of source:in")
    shutil.move(space.folder / "map.yaml", space.write(new, ""))
    assert space.run(new).error is None
    assert space.ns("other:a") == list(range(1, 151))


def test_repeat_keeps_its_id_after_its_card_is_renamed(space):
    space.map(
        "delivery: at_least_once\n"
        + 'inputs: {a: {from: "local:in", listen: 0}}\noutputs: {old: {to: "other:out", set: {x: 1}}}'
    )
    space.put("local:in", numbered(1))
    kill_at(space, "before commit of local:in")
    edit(space, "old:", "new:")
    space.run()
    first, second = space.messages("other:out")
    assert first.id == second.id is not None


@pytest.mark.parametrize("top", ["", "map: import\n"])
def test_two_maps_of_one_name_each_have_their_own_checkpoint(space, top):
    space.write("in.csv", csv_of(8))
    for name, where in (("a", "'row.n != 5 or fail(\"no\")'"), ("b", "true")):
        text = IMPORT.replace("NAME", name).replace("WHERE", where).replace("\n    ", "\n")
        space.map(top + text, f"{name}/import.yaml")
    assert counts(space.run("a/import.yaml"), "rows")[1] == 4
    assert counts(space.run("b/import.yaml"), "rows") == (8, 8, 0, 0, 0)
    assert counts(space.run("a/import.yaml", outputs__copy__where="true"), "rows") == (4, 4, 0, 0, 0)
    assert space.ns("local:a") == space.ns("local:b") == list(range(1, 9))


@pytest.mark.parametrize(
    ("step", "times"), [(s, n) for s in ("after commit of db", "after commit of file") for n in (1, 2, 3)]
)
def test_hot_folder_reaches_a_table_once_although_the_state_is_lost(space, db, step, times):
    db.execute("CREATE TABLE rows (n INTEGER)")
    space.write("in/a.csv", csv_of(250))
    space.map("""
        map: load
        delivery: exactly_once
        inputs:
          rows: {from: "file:in/*.csv", settle: 0, card_mode: burst, fetch_unit: 100, adapter_scope: burst, fields: {n: integer}}
        outputs:
          copy: {to: "db:rows"}
    """)
    kill_at(space, step, times)
    shutil.rmtree(space.folder / ".syncpoint")
    assert space.run().error is None
    assert db.execute("SELECT count(*), count(DISTINCT n) FROM rows") == [(250, 250)]
    assert db.execute("SELECT count(*) FROM syncpoint_markers") == [(0,)]


@pytest.mark.parametrize("client", ["map", "program"])
def test_second_payment_with_the_same_id_and_body_is_not_dropped_after_a_peek(space, rabbitmq, client):
    space.project({"mq": rabbitmq.url})
    rabbitmq.declare(queue := f"equal-{client}")
    space.map(
        f'inputs: {{a: {{from: "mq:{queue}", listen: 30s, quantity: 1}}}}\noutputs: {{b: {{to: "local:out"}}}}'
    )
    for _ in range(2):
        space.put(f"mq:{queue}", [Message(b'{"n": 1}', id="payment")])
        assert wait_until(lambda: space.messages(f"mq:{queue}"), "the payment")
        if client == "map":
            space.run()
        else:
            with syncpoint.transaction(120) as transaction:
                transaction.put("local:out", transaction.get(f"mq:{queue}", wait=30))
    assert space.ns("local:out") == [1, 1]


def test_row_that_is_inserted_again_gets_another_idempotency_key_and_a_repeat_keeps_its_own(space, db, web):
    db.execute("CREATE TABLE payments (n INTEGER PRIMARY KEY)")
    space.map('inputs: {a: {from: "db:payments", on_success: delete}}\noutputs: {b: {to: "api:pay"}}')
    db.execute("INSERT INTO payments VALUES (1)")
    kill_at(space, "after commit of api")
    kill_at(space, "after commit of db")
    db.execute("INSERT INTO payments VALUES (1)")
    space.run()
    first, repeat, second = web.header("Idempotency-Key")
    assert first == repeat != second


@pytest.mark.parametrize("body", ["", ", body: {n: =m.n}"])
def test_messages_with_a_reused_id_get_their_own_idempotency_keys_and_repeats_keep_them(
    space, web, rabbitmq, body
):
    space.project({"mq": rabbitmq.url, "api": web.url})
    rabbitmq.declare(queue := f"payments-{uuid.uuid4().hex}")
    space.map(f"""
        inputs:
          a: {{from: "mq:{queue}", listen: 30s, quantity: 2}}
        outputs:
          b: {{to: "api:pay", for: m in a{body}}}
    """)

    def pay_twice():
        rabbitmq.publish(queue, [b'{"n": 1}'] * 2, ["same"] * 2)
        space.cli("peek", f"mq:{queue}")

    pay_twice()
    kill_at(space, "after commit of api")
    assert space.run().error is None
    pay_twice()
    assert space.run().error is None
    keys = web.header("Idempotency-Key")
    assert (keys[:2] == keys[2:4], len(keys), len(set(keys))) == (True, 6, 4)


def test_marker_outlives_its_window_while_higher_priorities_come_first(space, rabbitmq):
    space.project({"mq": {"url": rabbitmq.url, "marker_window": "10ms"}})
    rabbitmq.declare("priorities", False, {"x-max-priority": 9})
    space.map("""
        delivery: exactly_once
        inputs:
          a: {from: "mq:priorities", listen: 30s, card_mode: burst, fetch_unit: 5, adapter_scope: burst}
        outputs:
          b: {to: "local:out"}
    """)
    space.put("mq:priorities", numbered(5))
    kill_at(space, "after commit of local:out", inputs__a__quantity=5)
    killed = time.time()
    space.put("mq:priorities", numbered(40, 6), properties={"priority": 9})
    wait_until(lambda: time.time() > killed + 0.02, "the window to pass")
    space.run(inputs__a__quantity=40)
    space.run(inputs__a__quantity=5)
    assert sorted(json.loads(m.body)["n"] for m in space.messages("local:out")) == list(range(1, 46))
