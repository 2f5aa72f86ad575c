from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from syncpoint.adapter import Message
from tests.formats.files import format_for, read

DAY = date(2026, 4, 30)


def cell(kind, text, delimiter=",", **options):
    rows, reasons = read("csv", f'k{delimiter}v\n1{delimiter}"{text}"\n', fields={"v": kind}, **options)
    return rows[0]["v"] if rows else reasons[2]


@pytest.mark.parametrize(
    ("kind", "expected", "spellings"),
    [
        ("decimal", Decimal("1234.50"), ["1234.50", "1234,50", "1,234.50", "1.234,50", "1\u00a0234,50"]),
        ("decimal", Decimal("1234.50"), ["1'234.50", " +1234.50 ", "1.23450e3", "１２３４．５０"]),
        ("decimal", Decimal("-0.125"), ["-0.125", "-0,125", "(0.125)", "0.125-", "\u2212.125"]),
        ("decimal", Decimal("1.234"), ["1.234"]),
        ("integer", 1234567, ["1234567", "1,234,567", "1.234.567", "12,34,567", "1234567.0"]),
        ("boolean", True, ["true", "TRUE", "Yes", "1"]),
        ("date", DAY, ["2026-04-30", "30/04/2026", "4/30/2026", "30.4.2026", "2026/04/30", "20260430"]),
        (
            "date",
            DAY,
            ["30 April 2026", "Apr 30, 2026", "30-Apr-26", "Thu, 30th Apr 2026", "2026-04-30 0:00"],
        ),
        ("datetime", datetime(2026, 4, 30, 14, 5), ["2026-04-30T14:05", "4/30/2026 2:05 PM"]),
        ("datetime", datetime(2026, 4, 30, tzinfo=UTC), ["2026-04-30T00:00:00Z", "30.04.2026 12:00 am UTC"]),
        ("integer", None, ["", " "]),
        ("text", "", [""]),
    ],
)
def test_usual_spellings_give_the_clean_value(kind, expected, spellings):
    assert [repr(cell(kind, text)) for text in spellings] == [repr(expected)] * len(spellings)


@pytest.mark.parametrize(
    ("kind", "text", "delimiter", "setting", "readings"),
    [
        ("decimal", "1,234", ",", "decimal_mark", {"point": 1234, "comma": Decimal("1.234")}),
        ("decimal", "1.234", ";", "decimal_mark", {"point": Decimal("1.234"), "comma": 1234}),
        ("date", "03/04/2026", ",", "date_order", {"dmy": date(2026, 4, 3), "mdy": date(2026, 3, 4)}),
        ("date", "26-04-30", ",", "date_order", {"ymd": DAY, "dmy": date(2030, 4, 26)}),
    ],
)
def test_ambiguous_value_names_the_setting_that_settles_it(kind, text, delimiter, setting, readings):
    reason = cell(kind, text, delimiter)
    assert text in reason
    assert setting in reason
    assert {choice: cell(kind, text, delimiter, **{setting: choice}) for choice in readings} == readings


def test_decimal_commas_elsewhere_in_the_file_put_a_point_in_doubt():
    rows, reasons = read("csv", "k\tv\na\t1.234\nb\t2,5\n", fields={"v": "decimal"})
    assert rows == [{"k": "b", "v": Decimal("2.5")}]
    assert "decimal_mark" in reasons[2]


@pytest.mark.parametrize(
    ("kind", "spellings"),
    [
        ("decimal", ["NaN", "inf", "1_000", "$5", "5%", "1,2,3", "1 2", "-", ".", "--5", "1\n2"]),
        ("integer", ["1.5", "1.23457E+11", "1e9999", "9" * 5000, "1\n2"]),
        ("boolean", ["maybe"]),
        ("date", ["2026-02-30", "46035", "2026-04-30 14:05", "13/13/2026", "30 Foo 2026"]),
        ("datetime", ["2026-04-30 25:00", "30/04/2026 13:00 pm"]),
    ],
)
def test_value_that_does_not_fit_is_named(kind, spellings):
    for text in spellings:
        assert cell(kind, text).startswith(f'field "v": "{text[:60]}')


def test_setting_is_never_overruled_by_a_value():
    assert "decimal_mark: comma" in cell("decimal", "1.5", decimal_mark="comma")
    assert "date_order: dmy" in cell("date", "04/30/2026", date_order="dmy")


def test_fields_type_json_objects_and_lists_of_them():
    bodies = [b'{"n":"7","p":1.250,"s":5}', b'[{"n":1.0,"p":2,"s":""}]', b'{"N":1,"p":1,"s":""}', b"3", None]
    typed = format_for("json", fields={"n": "integer", "p": "decimal", "s": "text"}, decimal_mark="comma")
    values, reasons = typed.decode([Message(body) for body in bodies])
    assert repr(values[:2]) == repr(
        [{"n": 7, "p": Decimal("1.250"), "s": "5"}, [{"n": 1, "p": Decimal(2), "s": ""}]]
    )
    assert reasons == {
        2: 'it has no field "n", which `fields` declares. Did you mean "N"?',
        3: "`fields` needs an object, but it is a number.",
    }


def test_fields_type_a_sources_own_rows_without_changing_them():
    row = {"day": "2026-04-30", "price": 19.9, "paid": 1}
    typed = format_for("json", fields={"day": "date", "price": "decimal", "paid": "boolean"})
    values, _ = typed.decode([Message(b"", value=row)])
    assert repr(values) == repr([{"day": DAY, "price": Decimal("19.9"), "paid": True}])
    assert row["day"] == "2026-04-30"
