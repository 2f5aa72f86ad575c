"""Accounts, spelling, business days, embedded XML, and the finer date codes."""

import random
from datetime import date, timedelta
from decimal import Decimal

import pytest

from syncpoint.rules import LIBRARY
from tests.rules.cards import build, evaluate, fault, problems, values

MOMENT = 'datetime("2026-01-31T09:30:15.123956+01:00")'


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('iban(" de89 3704\\xa00044 0532 0130 00")', "DE89370400440532013000"),
        ('[is_iban(v) for v in ["GB82WEST12345698765432", "BE68539007547034"]]', [True] * 2),
        (
            '[is_iban(v) for v in [null, 5, "", "DE89-3704-0044-0532-0130-00", zfill("DE89", 999)]]',
            [False] * 5,
        ),
        ('[is_iban("DE" + d + "120300000000202051") for d in ["02", "99"]]', [True, False]),
        ('to_ascii("Ærø Mu\\u0308ller Иван 5 €")', "Aero Muller Ivan 5 EUR"),
        ('to_ascii(translate("Müller-é", {"ü": "ue", "-": null}))', "Muellere"),
        ('translate("Mu\\u0308ller e\\u0301", {"ü": "ue"})', "Mueller e\u0301"),
        ('translate("a-b c", "- ", "")', "abc"),
        ('wrap("a  bb\\tccc\\n\\ndddddddd e", 4)', ["a bb", "ccc", "", "dddd", "dddd", "e"]),
        ('wrap("", 4)', []),
        ('len(wrap(rjust("", 100000, "x"), 1))', 100_000),
        ('add_business_days("2026-12-24", 1, ["2026-12-25", "2026-12-26"])', date(2026, 12, 28)),
        ('add_business_days("2026-01-29T23:00:00Z", 1, weekend=["Fri", "saturday"])', date(2026, 2, 1)),
        ('add_business_days("2026-01-31", 0, {"2026-02-02": 1})', date(2026, 2, 3)),
        ('add_business_days("2026-01-05", 2000000)', date(2026, 1, 5) + timedelta(weeks=400_000)),
        ('count_business_days("0001-01-01", "9999-12-31", weekend=[])', date.max.toordinal() - 1),
        (f'strftime({MOMENT}, "%T.%3f%:z %9f %z")', "09:30:15.123+01:00 123956000 +0100"),
        (f"f'{{{MOMENT}:%S.%3f%:z}}'", "15.123+01:00"),
        ('strftime("2026-01-31T00:00:00Z", "%:z")', "+00:00"),
        (
            'str(strptime("20260131093015123-05:30", "%Y%m%d%H%M%S%3f%:z"))',
            "2026-01-31T09:30:15.123000-05:30",
        ),
        (
            "from_xml('<a k=\"1\"><b>x</b></a>', lists='b', optional=['c'])",
            {"@k": "1", "b": ["x"], "c": None},
        ),
        ('from_xml(\'<?xml version="1.0" encoding="ISO-8859-1"?><a><b>é</b></a>\').b', "é"),
        ("from_xml(encode('<?xml version=\"1.0\" encoding=\"latin1\"?><a><b>é</b></a>', 'latin1')).b", "é"),
        ("from_xml('<a xmlns:p=\"urn:p\"><p:b>1</p:b></a>', namespaces={'q': 'urn:p'})", {"q:b": "1"}),
        (
            'to_xml({"@k": "<", "b": [1, "&"]}, "a", namespaces={"default": "urn:a"})',
            '<a xmlns="urn:a" k="&lt;"><b>1</b><b>&amp;</b></a>',
        ),
    ],
)
def test_value(rule, expected):
    assert evaluate(rule) == expected


@pytest.mark.parametrize(
    ("rule", "x", "said"),
    [
        ("iban(x)", "DE89370400440532013001", "its check digits do not fit"),
        ("iban(x)", "DE5137040044053201300", "wrong for its country"),
        ("to_ascii(x)", "a\ue000", "U+E000 has no spelling in ASCII"),
        ('translate("", "ab", x)', "c", "2 old characters and 1 new ones"),
        ('translate("", "aa", x)', "bc", "two replacements"),
        ('translate(x, {"ab": "c"})', "", "one character as each key"),
        ('translate(x, {"a": x})', "a" * 9000, "would be longer than"),
        ('wrap("a", int(x))', "0", "a width of 1 or more"),
        ("wrap(x, 1)", "a" * 10_000_001, "more than 10,000,000 items"),
        ("add_business_days(x, 10 ** 900)", "2026-01-01", "outside the years"),
        ("add_business_days(x, -10 ** 9)", "2026-01-01", "outside the years"),
        ('is_business_day(x, ["03/04/2026"])', "2026-01-01", "Say which"),
        ('is_business_day(x, [{"day": x}])', "2026-01-01", "take one field"),
        ("is_business_day(x, weekend=[6, 7])", "2026-01-01", "names of days"),
        ('is_business_day(x, weekend=split("mon tue wed thu fri sat sun"))', "2026-01-01", "no business day"),
        ('strptime(x, "%T.%3f")', "09:30:15.12", "a date in the form"),
        ('strptime(x, "%T%:z")', "09:30:15+0100", "a date in the form"),
        ('strftime(x, "%:z")', "2026-01-31T09:30:00", "needs a time with a zone"),
        ("from_xml(x)", '<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "never expanded"),
        ("from_xml(x)", "<a>" * 500 + "</a>" * 500, "nested"),
        ("from_xml(x)", "<a>", "from_xml(x): "),
        ("from_xml(x, namespaces=5)", "<a/>", '"namespaces" is wrong'),
        ('to_xml({"a b": 1}, x)', "a", "cannot be a name in XML"),
        ('to_xml({"b": [x for _ in range(9000)]}, "a")', "x" * 9000, "limit"),
    ],
    ids=lambda value: value[:40],
)
def test_fault(rule, x, said):
    assert said in fault(rule, x)


@pytest.mark.parametrize(
    "rule",
    [
        'strftime(now(), "%Q")',
        'strptime("2026", "%Y")',
        'round(1, 0, "even")',
        'normalize("a", "NFX")',
        'date_diff(now(), now(), "months")',
        'encode("a", "utf-9")',
        'hmac("k", "a", "sha3")',
        'datetime(now(), prefer="first")',
    ],
)
def test_check_refuses_a_wrong_literal_option(rule):
    assert len(problems({}, body=f"={rule}")) == 1


def test_is_number_agrees_with_the_conversions():
    texts = ["1", " -1.50 ", "+.5", "5.", "1e3", "1e9999", "1e-9999", "1" * 1001, "1e" + "9" * 30, "0e5000"]
    texts += ["", ".", "1,5", "1_000", "NaN", "Infinity", "0x1", "\u0661", "1 2", "\xa01"]
    others = [None, True, 5, 10**2000, Decimal("1.5"), Decimal("NaN"), [1], b"1", date.min]
    for test, convert, xs in (("", "decimal", texts + others), (", whole=true", "int", texts)):
        refused = {found.row for found in build({"xs": xs}, each="x in xs", body=f"={convert}(x)").faults}
        said = values({"xs": xs}, each="x in xs", body=f"=is_number(x{test})")
        assert said == [row not in refused for row in range(len(xs))]


def test_business_days_agree_with_walking_the_calendar():
    chance, first = random.Random(1), date(2026, 1, 1)
    for _ in range(300):
        names = chance.sample(["mon", "tue", "wed", "thu", "fri", "sat", "sun"], chance.randrange(7))
        holidays = [first + timedelta(chance.randrange(60)) for _ in range(15)]
        start = day = first + timedelta(chance.randrange(60))
        count = chance.choice([*range(-20, 0), *range(1, 20)])
        for _ in range(abs(count)):
            day += timedelta(count // abs(count))
            while day in holidays or f"{day:%a}".lower() in names:
                assert not LIBRARY["is_business_day"](day, holidays, names)
                day += timedelta(count // abs(count))
        assert LIBRARY["is_business_day"](day, holidays, names)
        assert LIBRARY["add_business_days"](start, count, holidays, names) == day
        assert LIBRARY["count_business_days"](start, day, holidays, names) == count


def test_names_of_a_map_win_over_new_functions():
    rules = {"each": "iban in wrap", "let": {"translate": "=is_iban(iban)"}, "body": "=[iban, translate]"}
    assert values({"wrap": ["x"]}, **rules) == [["x", False]]
    assert evaluate("wrap(1)", functions={"wrap": lambda n: n + 1}) == 2
