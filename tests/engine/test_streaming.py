"""The first output may get its items one at a time, and only the parts that it reads. Nobody can tell."""

import json
import random

import pytest

from syncpoint.engine.outputs.burst import Burst
from syncpoint.plan import planner
from syncpoint_adapters.local.session import LocalTarget
from tests.workspace import counts

MAP = """
    inputs:
      orders: {{from: local:orders, listen: 0, error_queue: local:errors}}
    outputs:
      out:
        to: local:out
        for: {each}
        where: {where}
        let:
          place: =order.ship_to
        body: |-
          ={rule}
"""
RULES = [
    "order.id",
    "order.ship_to.city",
    "place.city",
    "[order.ship_to, order.ship_to.city]",
    "order.ship_to.city if order.id > 2 else order.ship_to",
    "(order.ship_to if order.id > 2 else order).id",
    "(order.ship_to or order.lines[0]).qty",
    "sum(line.qty * line.price for line in order.lines)",
    "[line for line in order.lines if line.qty > 1]",
    "[len(order.lines), [line.qty for line in order.lines]]",
    "[1 for line in order.lines]",
    "[name for name in order.ship_to]",
    "[tag.a for line in order.lines for tag in line.tags]",
    "order.lines[0].price",
    "max(order.lines, 'qty')",
    "get(order.ship_to, 'zip', 0)",
    "'zip' in order.ship_to",
    "order['it\\'s']",
    "order['a\"b']",
    "order.totl",
    "f'{order.id} {order.ship_to}'",
    "meta(order).id != '' and order.id",
    "[meta(same).attempt for same in [order]]",
    "len(orders) + order.id",
    "[has(order, 'total'), has(order, 'none'), get(order, 'none', order.id), len(order)]",
    "[get(order, 'total'), get(order, 'ship_to.zip'), len(order.ship_to)]",
    "[line.price for line in sorted(order.lines, 'qty', reverse=true)]",
    "max(order.lines, key=lambda line: line.qty).x",
]
TOTALS = [
    "[len(orders), sum(order.id for order in orders if order.total)]",
    "[[key, sum(o.id for o in same), len(same)] for key, same in group_by(orders, 'total')]",
    "[[key, same] for key, same in group_by(orders, lambda o: o.id % 3)]",
    "[[key, same[0].total] for key, same in group_by(orders, lambda o: o.id % 3)]",
    "[pair for pair in group_by(orders, 'total')]",
    "[pair[1] for pair in group_by(orders, 'total')]",
    "[len(pair) for pair in sorted(group_by(orders, 'id'), key=lambda pair: pair[0])]",
    "[[o.id for o in same] for place, same in group_by(orders, 'ship_to')]",
    "[[len(b) for _, b in group_by(a, lambda o: o.id % 2)] for _, a in group_by(orders, 'total')]",
    "[o.total for o in unique(orders, 'ship_to')]",
    "[o.total for o in unique(orders)]",
    "[o.id for o in sorted(orders, key=lambda o: -o.id)]",
    "[max(orders, 'id').total, min(orders, 'id')]",
    "[meta(o).attempt + o.id for o in sorted(orders, 'id')]",
    "[o.ship_to.city for o in orders]",
    "sum(o.totl for o in orders)",
    "[len(same) for _, same in group_by(orders, 'totl')]",
    "[next_number(f'n{run.id}') + o.ship_to.zip for o in orders]",
]
TWO_OUTPUTS = """
    inputs:
      orders: {{from: file:orders.jsonl}}
    outputs:
      passed:
        to: file:passed.jsonl
        on_success: replace
        for: order in orders
        where: order.id > 3
      total:
        to: file:total.jsonl
        on_success: replace
        body: |-
          ={rule}
"""


def bodies():
    chance = random.Random(7)
    for n in range(12):
        lines = [
            {"qty": q, "price": 1.5, "tags": [{"a": q, "b": 0}], "x": "é"} for q in range(chance.randrange(4))
        ]
        place = chance.choice([{"city": "Ulm", "zip": 1, "id": 9, "qty": 3}] * 3 + [None, ["a"], {}])
        order = {
            "id": n,
            "total": 1,
            "ship_to": place,
            "lines": lines if n != 5 else {"k": 1},
            "it's": n,
            'a"b': n,
        }
        yield json.dumps(order, ensure_ascii=False).encode()


def outcome(space, rule, messages, each="order in orders", where="order.id != 1"):
    space.map(MAP.format(each=each, where=where, rule=rule))
    space.put("local:orders", messages)
    seen = len(space.messages("local:out")), len(space.messages("local:errors"))
    report = space.run()
    reasons = [
        m.headers["syncpoint-error"].rpartition(", id ") for m in space.messages("local:errors")[seen[1] :]
    ]
    written = [message.body for message in space.messages("local:out")[seen[0] :]]
    return counts(report, "orders"), written, [(before, after[32:]) for before, _, after in reasons]


@pytest.mark.parametrize("rule", RULES)
def test_results_and_reasons_are_those_of_whole_values(space, monkeypatch, rule):
    plain = [body for body in bodies() if b"Ulm" in body and b'"tags"' in body]
    streamed = [outcome(space, rule, messages) for messages in (list(bodies()), plain)]
    monkeypatch.setattr(planner, "streamed_input", lambda *_: None)
    monkeypatch.setattr(planner, "input_shapes", lambda *_: {})
    assert streamed == [outcome(space, rule, messages) for messages in (list(bodies()), plain)]


@pytest.mark.parametrize("rule", TOTALS)
def test_totals_and_their_errors_are_those_of_whole_values(space, monkeypatch, rule):
    def result(messages):
        space.map(TWO_OUTPUTS.format(rule=rule))
        (space.folder / "orders.jsonl").write_bytes(b"\n".join(messages))
        error = space.run().error
        return error or [(space.folder / name).read_bytes() for name in ("passed.jsonl", "total.jsonl")]

    plain = [body for body in bodies() if b"Ulm" in body]
    in_part = [result(messages) for messages in (list(bodies()), plain)]
    monkeypatch.setattr(planner, "input_shapes", lambda *_: {})
    assert in_part == [result(messages) for messages in (list(bodies()), plain)]


def test_outputs_that_forward_and_group_need_only_the_fields_that_they_name(space):
    space.map(TWO_OUTPUTS.format(rule="[sum(o.qty for o in same) for _, same in group_by(orders, 'sku')]"))
    assert space.load().plan.shapes == {"orders": {"id": None, "qty": None, "sku": None}}


def test_only_the_parts_that_rules_read_are_decoded(space):
    space.map(MAP.format(each="order in orders", where="order.id", rule=f"[place.city, {RULES[7]}]"))
    plan = space.load().plan
    wanted = {"id": None, "ship_to": {"city": None}, "lines": [{"qty": None, "price": None}]}
    assert (plan.streamed, plan.shapes["orders"]) == ("orders", wanted)


@pytest.mark.parametrize(
    "bad",
    [b'{"id": 2, "x": "\xff"}', b'{"id": 2, "x": [1,]}', b'{"id": 2} x', b'{"id": 1e99999999999999999999}'],
)
def test_message_that_is_unreadable_even_in_a_part_that_no_rule_reads_is_rejected(space, bad):
    good = b'{"id": 3, "ship_to": 0}'
    tally, written, [(reason, _)] = outcome(space, "order.id", [good, bad, good])
    assert (tally, written, "message 2 of local:orders" in reason) == ((3, 2, 0, 1, 0), [b"3", b"3"], True)
    assert "no field" not in reason


@pytest.mark.parametrize("where", ["order.id > 0", "true"])
def test_a_queue_that_takes_values_gets_whole_ones_from_a_card_that_forwards(space, monkeypatch, where):
    space.map(f"""
        inputs:
          orders: {{from: file:in.jsonl}}
        outputs:
          out: {{to: local:out, for: order in orders, where: "{where}"}}
    """)
    (space.folder / "in.jsonl").write_text('{"id": 1, "note": "kept"}')
    given = []
    monkeypatch.setattr(LocalTarget, "takes_values", True)
    monkeypatch.setattr(LocalTarget, "put", lambda _, name, messages: given.extend(messages))
    assert space.run().status == "ok"
    assert [message.value for message in given] == [{"id": 1, "note": "kept"}]


def test_messy_data_is_not_built_twice_in_every_burst(space, monkeypatch):
    runs, run_rules = [], Burst._run_rules
    monkeypatch.setattr(Burst, "_run_rules", lambda *given: runs.append(1) or run_rules(*given))
    space.map(MAP.format(each="order in orders", where="order.id", rule="place.city"))
    space.put("local:orders", [b'{"id": 1, "ship_to": {"city": "Ulm"}}', b'{"id": 2, "ship_to": {}}'] * 10)
    report = space.run(inputs__orders__card_mode="burst", inputs__orders__fetch_unit=2)
    assert (counts(report, "orders"), len(runs)) == ((20, 10, 0, 10, 0), 11)


def test_unreadable_message_is_rejected_as_such_after_its_retries(space):
    space.map(
        """
        inputs:
          orders: {from: local:orders, retries: 2, error_queue: local:errors}
        outputs:
          out: {to: local:out, for: order in orders, body: [=order]}
        """
    )
    space.put("local:orders", [b"1", b"{", b"3"])
    assert counts(space.run(), "orders") == (3, 2, 0, 1, 0)
    [rejected] = space.messages("local:errors")
    assert (space.values("local:out"), rejected.headers["syncpoint-attempts"]) == ([[1], [3]], "3")
    assert "not valid JSON" in rejected.headers["syncpoint-error"]


def test_rebuild_after_a_later_cards_rejection_meets_no_undecodable_value(space):
    space.map(
        """
        inputs:
          orders: {from: local:orders, error_queue: local:errors}
        outputs:
          ids: {for: order in orders, body: [=order.id]}
          out: {to: local:out, for: id in ids, where: "id[0] != 2 or reject('no')"}
        """
    )
    space.put("local:orders", [b'{"id": 1, "x": 1e99999999999999999999}', b'{"id": 2}', b'{"id": 3}'])
    assert counts(space.run(), "orders") == (3, 1, 0, 2, 0)
