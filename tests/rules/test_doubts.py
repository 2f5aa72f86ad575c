"""Values with two readings get an error, not a guess."""

import pytest

from tests.rules.cards import evaluate, fault


@pytest.mark.parametrize("sign", ["==", "!="])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ('"5"', "5"),
        ("0", 'str("0.00")'),
        ('date("2026-01-31")', '"2026-01-31"'),
        ('"2026-01-31T09:30Z"', 'datetime("2026-01-31T10:30+01:00")'),
        ('date("2026-01-31")', 'datetime("2026-01-31T09:30")'),
        ('datetime("2026-01-31T09:30")', 'datetime("2026-01-31T10:30Z")'),
    ],
)
def test_values_that_differ_only_in_type_are_not_called_unequal(left, sign, right):
    assert "cannot compare" in fault(f"{left} {sign} {right}")


@pytest.mark.parametrize(
    "pair", ['"", 0', '"6", 5', "null, 5", '"05", "5"', 'date("2026-01-31"), "infinity"', "1, 2.0", "[5], 5"]
)
def test_other_values_are_unequal(pair):
    assert evaluate(f"[[a == b, a != b, a == a] for a, b in [[{pair}]]]") == [[False, True, True]]


@pytest.mark.parametrize(
    ("clock", "earlier", "later"),
    [
        ("2026-10-25T02:30", "2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00"),
        ("2026-03-29T02:30", "2026-03-29T01:30:00+01:00", "2026-03-29T03:30:00+02:00"),
    ],
)
def test_a_time_that_the_clocks_repeat_or_skip_needs_a_choice(clock, earlier, later):
    assert f"could be {earlier} or {later}" in fault('datetime(x, "Europe/Berlin")', clock)
    for prefer, moment in (("earlier", earlier), ("later", later)):
        assert evaluate(f'str(datetime("{clock}", "Europe/Berlin", prefer="{prefer}"))') == moment


def test_a_day_whose_midnight_is_skipped_still_has_a_start():
    assert evaluate('str(datetime("2026-09-06", "America/Santiago"))') == "2026-09-06T01:00:00-03:00"


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("str(0.00 * -1)", "0.00"),
        ('f"{-0.001:.2f}"', "0.00"),
        ('f"{-0.001:*>+7,.2f}"', "**+0.00"),
        ('f"{-0.001:z06.2f}"', "000.00"),
        ('f"{-0.01:.2f}"', "-0.01"),
        ("to_json(0.00 * -1)", "0.00"),
        ('to_json([decimal("0") * -1, "-0,"])', '[0,"-0,"]'),
    ],
)
def test_zero_is_written_without_a_sign(rule, text):
    assert evaluate(rule) == text
