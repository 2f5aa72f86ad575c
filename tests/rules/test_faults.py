from datetime import date

import pytest

from syncpoint.problems import Place
from tests.rules.cards import Lookup, build, fault

ORDER = {"total": 5, "note": None, "qty": "3", "lines": [{"sku": "a"}], "ship-to": 1, "on": date(2026, 1, 31)}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("x.totl", 'x has no field "totl". Did you mean "total"?'),
        ("[line.price for line in x.lines]", 'line has no field "price". It has "sku".'),
        ("x.lines[0].skus", 'x.lines[0] has no field "skus". Did you mean "sku"?'),
        ("x.ship", 'x has no field "ship". For a name with a dash, write x["ship-to"].'),
        ("x.note.text", 'x.note is null, so it has no field "text".'),
        ("x.lines.sku", 'x.lines is a list, so it has no field "sku". Go through its items'),
        ("x.on.year", 'x.on is the date 2026-01-31, so it has no field "year". The parts of a date'),
        ("x.lines[3]", "x.lines has no item 3: its length is 1. Positions start at 0."),
        ("prices[x.qty]", 'prices has no key "3".'),
        ("prices[x.total]", "prices has no key 5. Its keys are text, and this one is a number: use str()."),
        ("prices[x.lines]", "a key of prices cannot be a list."),
        ("stock[x.qty]", 'stock has no key "3".'),
        ("stock[x.lines]", "stock[x.lines] needs a single value as a key, but x.lines is a list."),
        ("x.total * x.note", "x.total * x.note needs a number, but x.note is null."),
        ("x.qty * 2", 'x.qty * 2 needs a number, but x.qty is the text "3". Turn text into a number'),
        ('"n" + x.total', '"n" + x.total needs two texts or two numbers, but x.total is the number 5.'),
        ('x.note + "!"', 'x.note + "!" needs text, but x.note is null.'),
        ("1 / (x.total - 5)", "1 / (x.total - 5): division by zero."),
        ("x.total % 0", "x.total % 0: division by zero."),
        ("x.qty > 1", 'cannot compare x.qty (the text "3") with the number 1. Turn text into a number'),
        ('"a" in x.note', 'cannot look for the text "a" in x.note (null).'),
        ("upper(x.note)", "upper() needs text, but x.note is null."),
        ("date(x.qty)", 'date() needs a date, but x.qty is the text "3". Dates are written like'),
        ("sum(n for n in x.qty)", 'for needs a list, but x.qty is the text "3".'),
        ("[a for a, b in x.lines]", "for a, b needs a list of 2 values, not a mapping."),
        ('sorted(x.lines, "sk")', 'sorted(x.lines, "sk"): an item has no field "sk". Did you mean "sku"?'),
        ("max(x.total, x.note)", "max(x.total, x.note): cannot compare the number 5 with null."),
        ("meta(x.lines)", "meta(x.lines) needs a whole item of a card, but x.lines is a list."),
        ('f"{x.qty:.2f}"', 'the f-string needs a number, but x.qty is the text "3".'),
        ('f"{x.totl}"', 'x has no field "totl".'),
        ("{x.lines: 1}", "{x.lines: 1} needs a single value as a key, but x.lines is a list."),
    ],
)
def test_a_fault_says_what_went_wrong_in_plain_words(rule, message):
    assert fault(rule, ORDER, prices={"a": 1}, stock=Lookup({})).startswith(message)


def test_every_failing_row_is_found_in_one_pass_at_its_own_rule():
    rows = [{"a": 1, "b": 1, "c": 1}, {}, {"a": 1}, {"a": 1, "b": 1}, {"a": 0}]
    built = build({"xs": rows}, each="x in xs", let={"b": "=x.b"}, where="x.a", body=["=b", "=x.c"])
    assert [(found.row, found.place.line) for found in built.faults] == [(1, 4), (2, 3), (3, 6)]


def test_fail_ends_the_pass_and_reject_does_not():
    built = build({"xs": [1, 2, 3]}, each="x in xs", body='=fail("stop") if x == 2 else reject(f"not {x}")')
    assert [(f.row, f.what, f.fails_run) for f in built.faults] == [(0, "not 1", False), (1, "stop", True)]


@pytest.mark.parametrize("value", ["text", None, 5])
def test_for_over_what_is_no_list_blames_no_row(value):
    built = build({"xs": [value]}, each="x in xs[0]")
    [found] = built.faults
    assert (built.items, found.row, found.place) == ([], None, Place("map.yaml", 2, 10))
    assert found.what.startswith("for needs a list, but xs[0] is ")


def test_set_needs_a_mapping():
    [found] = build({"xs": [5]}, each="x in xs", set={"a": 1}).faults
    assert found.what == "set needs a mapping, but x is the number 5"


@pytest.mark.parametrize("rule", ["x * 2", "prices[x]", "{'a': 1}[x]", "{x: 1}.a", "date(x)", "x.a", "x < 1"])
def test_quoted_data_is_short_and_on_one_line(rule):
    message = fault(rule, "line\n" * 10_000, prices={})
    assert len(message) < 300
    assert "\n" not in message


def test_a_fault_does_not_go_through_a_large_mapping():
    class Counted(dict):
        seen = 0

        def __iter__(self):
            for key in super().__iter__():
                self.seen += 1
                yield key

    table = Counted.fromkeys(map(str, range(10_000)))
    assert fault('x["nope"]', table).startswith('x has no field "nope"')
    assert table.seen <= 400


@pytest.mark.parametrize(
    "rule",
    [
        "9 ** 9 ** 9",
        "x ** 999",
        "1.5 ** 999999",
        "1 << x",
        "range(x)",
        "range(0, -x * x * x, -1)",
        "sum(len(range(1000000)) for n in range(1000))",
        "round(1.5, x)",
        "round(1.5, -x)",
        'ljust("", x)',
        "zfill(1, x)",
        'f"{1:{x}}"',
        'f"{1.5:.{x}f}"',
        'format(1, str("٩٩٩٩٩٩٩٩٩٩٩"))',
        'replace(zfill(0, 99999), "0", zfill(0, 99999))',
        'replace(zfill(0, 99999), "", zfill(0, 99999))',
        "join(range(99999), zfill(0, 99999))",
        'sub("", zfill(0, 99999), zfill(0, 99999))',
        r'sub("(?=(.*))", r"\1", zfill(0, 99999))',
        'decimal(f"1e{x}{x}")',
        'int(f"1e{x // 1001}")',
    ],
)
def test_a_huge_result_is_refused_before_it_is_made(rule):
    message = fault(rule, 10**12)
    assert any(words in message for words in ("at most", "more than", "longer than", "a shift from"))


@pytest.mark.parametrize(("start", "step"), [(3, "a * a"), ("ab", "a + a"), ("ab", 'f"{a}{a}"')])
def test_doubling_through_lets_is_stopped(start, step):
    let = {"a0": start} | {f"a{n + 1}": "=" + step.replace("a", f"a{n}") for n in range(60)}
    [found] = build({}, let=let, body=1).faults
    assert " would " in found.what
