import decimal
import math
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

import pytest

from tests.rules.cards import evaluate, fault, values


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("19.90", "19.90"),
        ("-1_000.50", "-1000.50"),
        ("1e3", "1000"),
        ("0.12345678901234567890123456789012345678901", "0.12345678901234567890123456789012345678901"),
        ("19.99 * 5", "99.95"),
        ("0.1 + 0.2", "0.3"),
        ("9007199254740993 + 0.0", "9007199254740993.0"),
        ("10 / 2", "5"),
        ("100 / 0.1", "1000"),
        ("2 / 3", "0." + "6" * 33 + "7"),
        ("-7.0 // 2", "-4"),
        ("-7.5 % 2", "0.5"),
        ("-4.0 % 2", "0.0"),
        ("2 ** 200", str(2**200)),
        ("2 ** -2", "0.25"),
        ("round(100000 * (1 + 0.05 / 12) ** 360, 2)", "446774.43"),
        ("round(2.5)", "3"),
        ("round(-2.5)", "-3"),
        ("round(1.005, 2)", "1.01"),
        ("round(5, 2)", "5.00"),
        ("round(-0.001, 2)", "0.00"),
        ("round(1250, -2)", "1300"),
        ('round(2.5, 0, "half_even")', "2"),
        ("sum([10 ** 40, 0.01])", f"{10**40}.01"),
        ("sum(n for n in [10 ** 40, 0.01])", f"{10**40}.01"),
        ("sum(n > 1 for n in [1, 2, 3])", "2"),
        ("(5 & 3) + (1 << 4) + (8 >> 1) + (1 | 2) + (1 ^ 3) + ~0", "25"),
    ],
)
def test_numbers_keep_their_digits(rule, expected):
    result = evaluate(rule)
    assert type(result) in (int, Decimal)
    assert str(result) == expected


def test_operators_agree_with_fractions():
    generator = random.Random(1)

    def number():
        digits = generator.randrange(1, 10 ** generator.randrange(1, 45)) * generator.choice([1, -1])
        return generator.choice([digits, Decimal(f"{digits}e-{generator.randrange(12)}")])

    pairs = [[number(), number()] for _ in range(1000)]
    results = values({"xs": pairs}, each="a, b in xs", body="=[a + b, a - b, a * b, a // b, a % b]")
    for pair, result in zip(pairs, results, strict=True):
        a, b = map(Fraction, pair)
        assert list(map(Fraction, result)) == [a + b, a - b, a * b, math.floor(a / b), a % b]


def test_the_callers_decimal_context_is_neither_used_nor_changed():
    def meddle():
        decimal.getcontext().prec = 1
        return Decimal(1) / 3

    with decimal.localcontext(prec=2, rounding=decimal.ROUND_DOWN, flags=[]) as context:
        rule = '[meddle(), -123.45 * 3, f"{2.345:.2f}", 1 / 8]'
        result = evaluate(rule, functions={"meddle": meddle})
        assert result == [Decimal("0.3"), Decimal("-370.35"), "2.35", Decimal("0.125")]
        assert decimal.getcontext() is context
        assert (context.prec, any(context.flags.values())) == (2, False)


@pytest.mark.parametrize("rule", ["x * 3", "3 * x", "x * 1.5", "x % 3", "x - 1", "-x", "sum(n for n in [x])"])
@pytest.mark.parametrize("value", ["3", [1], None, True, b"3"])
def test_only_numbers_take_part_in_arithmetic(rule, value):
    assert "needs a number, but " in fault(rule, value)


@pytest.mark.parametrize(
    "rule",
    [
        "x + 1",
        "x * 2",
        "x / 3",
        "3 / x",
        "x // 3",
        "x % 3",
        "x ** 2",
        "2 ** x",
        "-x",
        "int(x)",
        "round(x, 2)",
        "floor(x)",
        "sum([x, 1])",
        "str(x)",
        'f"{x:.2f}"',
        'f"{x:>9}"',
        "range(x)",
        "[1][:x]",
        "1 << x",
    ],
)
@pytest.mark.parametrize("value", ["1e999999999", "1e-999999999"])
def test_data_with_a_huge_exponent_is_refused(rule, value):
    assert "more than 1,000 digits" in fault(rule, Decimal(value))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('f"{true} {false} {null} {1.50} {1 / 10000000} {-3}"', "true false null 1.50 0.0000001 -3"),
        ('f"{x[0]} {x[1]} {x[0]:%d/%m}"', "2026-01-31 2026-01-31T09:30:00+00:00 31/01"),
        ("f'{[n * 1.0 for n in [1]]} {(n for n in [true])}'", "[1.0] [true]"),
        ('f"{9007199254740993:,.2f}"', "9,007,199,254,740,993.00"),
        ('f"{0.125:.2f} {0.125:.0%} {10 / 2:03d} {255:x}"', "0.13 13% 005 ff"),
        ('f"{true:>5}|{null!s:<5}|{1.50:{2 + 4}}|{{}}\'"', " true|null |  1.50|{}'"),
        ('f"""a\n{1.10}\n{\n2.200}"""', "a\n1.10\n2.200"),
    ],
)
def test_f_strings_write_values_as_people_expect(rule, expected):
    assert evaluate(rule, [date(2026, 1, 31), datetime(2026, 1, 31, 9, 30, tzinfo=UTC)]) == expected
