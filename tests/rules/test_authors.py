from collections import defaultdict
from decimal import Decimal

import pytest

from syncpoint.problems import MapError, Place
from syncpoint.rules import load_functions
from tests.rules.cards import evaluate, fault, problems

PLACE = Place("map.yaml", 3, 12)
MODULE = """\
from dataclasses import dataclass
from functools import cache
from os.path import join

@dataclass
class Rate:
    value: "float"

def _private(): ...

@cache
def vat(net, rate=0.2):
    return float(net) * Rate(rate).value

def broken(value):
    return 1 / value
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    return tmp_path / "mine.py"


def test_only_the_modules_own_public_functions_are_loaded_and_nothing_is_written(path):
    assert list(load_functions(path, PLACE)) == ["vat", "broken"]
    assert list(path.parent.iterdir()) == [path]


def test_an_exception_is_a_fault_that_names_the_function_and_its_line(path):
    assert fault("broken(x)", 0, load_functions(path, PLACE)) == (
        f"broken(x): the function broken raised ZeroDivisionError: division by zero."
        f" It was raised at {path}:16."
    )


def test_arguments_are_checked_when_the_card_is_compiled(path):
    [found] = problems({}, body="=vat()", functions=load_functions(path, PLACE))
    assert "wrong arguments for vat(net, rate=0.2)" in found


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ("x = 1\ndef f(:\n", 2, "syntax"),
        ("\n\nimport not_there\n", 3, "not_there"),
        ("exit(1)", 1, "SystemExit"),
    ],
)
def test_a_broken_module_is_reported_at_its_own_line(path, source, line, words):
    path.write_text(source)
    with pytest.raises(MapError, match=rf"mine\.py:{line}:\d+: .*{words}"):
        load_functions(path, PLACE)


def test_a_missing_module_is_reported_where_the_map_names_it(tmp_path):
    with pytest.raises(MapError, match=r"map\.yaml:3:12: .*none\.py cannot be read"):
        load_functions(tmp_path / "none.py", PLACE)


@pytest.mark.parametrize("name", ["upper", "len", "sum", "get", "meta", "concat", "reject"])
def test_the_authors_function_wins(name):
    assert evaluate(f"{name}(xs)", functions={name: lambda value: "mine"}) == "mine"


def test_results_become_rule_values():
    result = evaluate("f()", functions={"f": lambda: defaultdict(int, a=(0.1, 1e22), b=(n / 2 for n in [1]))})
    assert repr(result) == repr({"a": [Decimal("0.1"), Decimal(10**22)], "b": [Decimal("0.5")]})


@pytest.mark.parametrize("result", [float("nan"), object(), len, {1}, [{"a": type}]])
def test_a_result_that_rules_cannot_use_is_a_fault(result):
    assert fault("f()", functions={"f": lambda: result}).startswith("f(): it returned ")


def test_explaining_a_fault_does_not_call_the_function_again():
    calls = []
    message = fault("f().totl", functions={"f": lambda: calls.append(1) or {"total": 1}})
    assert (message, calls) == ('f() has no field "totl". Did you mean "total"?', [1])
