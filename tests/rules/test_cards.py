import copy
from decimal import Decimal

import pytest

from syncpoint.rules import Interrupt
from tests.rules.cards import Engine, Joined, Lookup, build, compiled, evaluate, values

ORDERS = [
    {"id": 1, "status": "paid", "lines": [{"sku": "a", "qty": 2}, {"sku": "b", "qty": 1}]},
    {"id": 2, "status": "new", "lines": [{"sku": "z", "qty": 1}]},
    {"id": 3, "status": "paid", "lines": [{"sku": "b", "qty": 3}]},
]
PRICES = {"a": {"price": Decimal("19.90")}, "b": {"price": Decimal("0.10")}}
DATA = {"orders": ORDERS, "prices": PRICES}
EACH = "order in orders"
TOTAL = "=sum(line.qty * prices[line.sku].price for line in order.lines)"


@pytest.mark.parametrize("prices", [PRICES, Lookup(PRICES)])
def test_orders_are_priced(prices):
    built = build(
        {"orders": ORDERS, "prices": prices},
        each=EACH,
        where='order.status == "paid"',
        let={"total": TOTAL},
        body={"currency": "EUR", "total": "=total"},
        key="=order.id",
        headers={"source": "web"},
    )
    assert built.values == [{"currency": "EUR", "total": Decimal(total)} for total in ("39.90", "0.30")]
    assert (built.items, built.rows, built.faults) == (ORDERS, [0, 2], [])
    assert built.extras == {"key": [1, 3], "headers": [{"source": "web"}] * 2}


def test_chained_clauses_forward_the_innermost_item():
    each = "order in orders if order.id != 2\n  for line in order.lines"
    built = build(DATA, each=each)
    assert built.rows == [0, 0, 2]
    assert built.values[2] is ORDERS[2]["lines"][0]
    assert (compiled(DATA, each=each).driver, compiled(DATA, each=each).one_per_row) == ("orders", False)


def test_a_card_over_an_expression_has_no_driver():
    each = 'status, same in group_by(orders, "status")'
    assert (compiled(DATA, each=each).driver, compiled(DATA, each=each).one_per_row) == (None, True)
    assert values(DATA, each=each, body="=[status, len(same)]") == [["paid", 2], ["new", 1]]


def test_without_for_a_card_builds_one_message_or_none():
    built = build(DATA, body={"count": "=len(orders)", "burst": "=run.burst"})
    assert (built.items, built.rows, built.values) == ([], [], [{"count": 3, "burst": 1}])
    assert values(DATA, where="len(orders) > 3", body=1) == []
    assert values(DATA, body=None) == [None]


def test_for_inside_a_body_builds_a_list():
    lines = {"for": "line in order.lines", "let": {"n": "=line.qty * 2"}, "where": "n > 2", "body": ["=n", 0]}
    assert values(DATA, each=EACH, body=lines) == [[[4, 0]], [], [[6, 0]]]


def test_set_copies_the_item():
    before = copy.deepcopy(ORDERS)
    assert values(DATA, each=EACH, set={"id": "=order.id * 10", "x": 1})[1] == {**ORDERS[1], "id": 20, "x": 1}
    assert before == ORDERS


def test_only_the_lets_that_where_needs_come_before_it():
    calls = []

    def note(name, value):
        calls.append(name)
        return value

    let = {"a": '=note("a", order.id)', "b": '=note("b", a)', "c": '=note("c", a + 1)', "d": '=note("d", b)'}
    assert values(DATA, each=EACH, let=let, where="c == 3", body="=d", functions={"note": note}) == [2]
    assert "".join(calls) == "ac" + "acbd" + "ac"


def test_cards_variables_and_lets_may_share_a_functions_name():
    let = {"sum": "=sum([len, 1])", "meta": "=meta(len).id"}
    assert values({"items": [4]}, each="len in items", let=let, body="=[sum, len(items), meta]") == [
        [5, 1, "items-0"]
    ]


def test_an_inner_name_hides_an_outer_one_only_inside():
    assert evaluate("[[x for x in x], x]", [1]) == [[1], [1]]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("x.from + x.class.if", 3),
        ("f\"{x.from} x.from {{x.from}} {'x.in'}\"", "1 x.from {x.from} x.in"),
        ('"x.from"', "x.from"),
        ("x.µg", 4),
        ("x.from  # one\n  + 1.50", Decimal("2.50")),
        ("[null, true, false, None, True, False]", [None, True, False] * 2),
        ("0 < x.from < 2 <= x.µg", True),
        ("5 < x.from < x.missing", False),
        ("x.from or x.missing", 1),
        ('x.from in {1, 2} and "a" not in x and x.from is not null', True),
        ('{**x.class, "b": (1, 2)} | {"c": "abc"[1:]}', {"if": 2, "b": [1, 2], "c": "bc"}),
        ("(n for n in [1])", [1]),
    ],
)
def test_expressions(rule, expected):
    assert evaluate(rule, {"from": 1, "class": {"if": 2}, "µg": 4}) == expected


def test_an_indexed_card_is_iterated_by_key():
    assert values(DATA, each="sku in prices", body="=sku") == ["a", "b"]


def test_meta_tells_equal_items_apart():
    data = {"xs": [5, 5]}
    assert values(data, each="x in xs", body="=meta(x).id") == ["xs-0", "xs-1"]
    assert values(data, body="=[meta(x).id for x in xs]") == [["xs-0", "xs-1"]]
    assert values(data, each="a in [0] for x in xs", body="=meta(x).id") == ["xs-0", "xs-1"]


def test_meta_finds_an_item_that_came_through_a_function():
    assert values(
        DATA, each="o in same(reversed(orders))", body="=meta(o).id", functions={"same": lambda x: x}
    ) == [
        "orders-2",
        "orders-1",
        "orders-0",
    ]


def test_concat_reaches_the_values_unchanged():
    [body] = values({"xs": [1, 2]}, body='=concat(xs, ",")')
    assert (type(body), body) == (Joined, "1,2")
    assert values({"xs": [1, 2]}, body="=to_json([concat(xs)])") == ['["12"]']


@pytest.mark.parametrize(
    ("rules", "parses"),
    [
        ({"each": EACH}, False),
        ({"each": EACH, "where": 'meta(order).headers.kind == "new"', "key": "=meta(order).id"}, False),
        ({"body": "=len(orders)"}, False),
        ({"body": "=concat(orders)", "where": "orders"}, False),
        ({"body": "=[meta(o).id for o in orders]"}, False),
        ({"each": EACH, "body": "=[order for order in [1]]"}, False),
        ({"each": EACH, "where": "order.id"}, True),
        ({"each": EACH, "body": "=order"}, True),
        ({"each": EACH, "set": {"a": 1}}, True),
        ({"each": "a, b in orders"}, True),
        ({"each": "order in reversed(orders)"}, True),
        ({"body": "=orders"}, True),
        ({"body": "=len(orders)", "functions": {"len": lambda items: 0}}, True),
    ],
)
def test_a_card_is_parsed_only_if_a_rule_needs_its_content(rules, parses):
    card = compiled(DATA, **rules)
    assert (card.reads, card.parses) == ({"orders"}, {"orders"} if parses else set())


@pytest.mark.parametrize(
    ("rule", "uses"),
    [
        ("meta(order).id", False),
        ("order.source", False),
        ("meta(order).source.id", True),
        ("meta(order)", True),
    ],
)
def test_a_card_says_whether_it_may_read_a_source(rule, uses):
    assert compiled(DATA, each=EACH, body=f"={rule}").uses_source is uses


@pytest.mark.parametrize(
    ("to", "prefix"),
    [
        ('=f"kafka:orders.{order.id}"', "kafka:orders."),
        ('="kafka:" + order.status + "x"', "kafka:"),
        ('="local:big" if order.id else "local:bad" if order.id > 1 else reject("no")', "local:b"),
        ('=f"{order.status}:x"', ""),
        ("=order.status", ""),
        ("local:x", None),
    ],
)
def test_the_literal_start_of_to_is_known(to, prefix):
    assert compiled(DATA, each=EACH, to=to).to_prefix == prefix


def test_a_lookup_card_is_read_by_key():
    rule = '[t["a"], get(t, "a"), get(t, "z"), get(t, "z", 0), has(t, "a"), "z" in t, "z" not in t]'
    assert evaluate(rule, t=Lookup({"a": 1})) == [1, 1, None, 0, True, False, True]


@pytest.mark.parametrize(
    ("rules", "keys"),
    [
        ({"body": TOTAL}, ["a", "b", "z"]),
        ({"where": 'order.status == "paid"', "let": {"total": TOTAL}}, ["a", "b"]),
        (
            {"where": "all(line.sku in prices for line in order.lines)", "body": "=prices[order.id]"},
            [*"ab", 1, "z", 2, 3],
        ),
        (
            {"body": '=prices[order.id] if has(prices, order.status) else reject("no")'},
            ["paid", 1, "new", 2, 3],
        ),
        ({"where": "mine(order)", "body": "=[prices[mine(order)], prices[order.id]]"}, [1, 2, 3]),
        ({"body": "=prices[order.lines[1].sku]"}, ["b"]),
        ({"body": "=prices[prices[order.id].other]"}, [1, 2, 3]),
        ({"body": "=prices[order.lines]"}, []),
    ],
)
def test_lookup_keys_are_guessed_without_the_table_or_the_authors_functions(rules, keys):
    table, calls = Lookup(PRICES), []
    data = {"orders": ORDERS, "prices": table}
    card = compiled(data, each=EACH, functions={"mine": lambda order: calls.append(order)}, **rules)
    assert card.lookups["prices"](data, Engine(data)) == keys
    assert table.asked == calls == []


def test_an_interrupt_passes_through_a_rule():
    class Down(Lookup):
        def get(self, key, default):
            raise Interrupt

    with pytest.raises(Interrupt):
        evaluate('get(t, "a")', t=Down({}))
