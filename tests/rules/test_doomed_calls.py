"""A call that fails whatever the data is, is refused when it is compiled."""

import pytest

from tests.rules.cards import evaluate, fault, problems


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("wrap(x, 0)", "wrap(x, 0) needs a width of 1 or more, not the number 0."),
        ("wrap(width=-1, text=x)", "a width of 1 or more"),
        ("batched(x, 0)", "a size of 1 or more"),
        ('rjust(x, 5, "00")', "one character to fill with"),
        ("range(0, x, 0)", "the step is zero"),
        ("round(x, 5000)", "digits"),
        ('split(x, "")', "empty separator"),
        ('translate(x, "ab", "c")', "2 old characters and 1 new ones"),
        ('translate(x, "aa", "bc")', "two replacements"),
        ('format(x, "n")', "is not a format"),
        ('uuid5("orders", x)', "as its namespace"),
        ('decimal("1,5")', "a number written like 1234.50"),
        ("make_date(2026, 2, 30)", "there is no date"),
    ],
)
def test_call_that_always_fails_is_a_problem(rule, said):
    [problem] = problems({"xs": []}, each="x in xs", body=f"={rule}")
    assert problem.startswith("3:10") and said in problem


@pytest.mark.parametrize(
    ("rule", "x", "value"),
    [
        ('index(x, "z")', ["z"], 0),
        ("str(make_date(x, 2, 29))", 2028, "2028-02-29"),
        ('year(strptime(x, "%d.%m.%Y"))', "31.01.2026", 2026),
        ('translate("a", x)', {"a": "b"}, "b"),
        ('translate("a", "a", x)', "b", "b"),
        ('format(date(x), "YYYYMMDD")', "2026-01-31", "20260131"),
        ('x or reject("no")', 1, 1),
    ],
)
def test_call_that_some_data_suits_is_none(rule, x, value):
    assert evaluate(rule, x) == value


def test_the_same_value_from_the_data_is_a_fault_of_its_message():
    assert "a width of 1 or more" in fault('wrap("a", x)', 0)
