import pytest

from tests.rules.cards import evaluate, fault

ORDER = {"a": {"b": 1, "none": None}, "lines": [{"sku": "A"}], "c.d": {"e": 2}, "f.g": 3, "f": {"g": 4}}


@pytest.mark.parametrize(
    ("path", "expected"),
    [("a.b", 1), ("a.none", None), ("lines[0].sku", "A"), ("lines.0.sku", "A"), ("c.d.e", 2), ("f.g", 3)],
)
def test_get_and_has_follow_a_written_path(path, expected):
    assert evaluate(f'[get(x, "{path}", "-"), has(x, "{path}")]', ORDER) == [expected, True]


@pytest.mark.parametrize("path", ["a.z", "z.b", "a.b.c", "a.none.c", "lines[1].sku"])
def test_a_path_that_leads_nowhere_gives_the_default(path):
    assert evaluate(f'[get(x, "{path}", "-"), has(x, "{path}")]', ORDER) == ["-", False]


def test_a_path_through_a_list_needs_a_position():
    assert "by its number" in fault('get(x, "lines.sku")', ORDER)


def test_a_key_from_data_is_one_name():
    assert evaluate("get(prices, x, 0)", "A.price", prices={"A": {"price": 5}}) == 0


@pytest.mark.parametrize("function", ["pick", "omit"])
def test_pick_and_omit_do_not_pass_over_an_inner_field(function):
    assert "is a field inside another" in fault(f'{function}(x, "a.b")', ORDER)
