"""Patterns take a bounded time, and mean the same on short and on long text."""

import random
import re
import subprocess
import sys
import warnings

import pytest

from syncpoint.plan.schemas import Schema
from syncpoint.rules import regexes
from syncpoint.rules.errors import RuleError
from tests.rules.cards import build, evaluate, fault
from tests.workspace import counts

SPACES = " " * 1_000_000 + "x"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(regexes, "seconds_for", lambda text: 0.1)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (r'search(r"\s+$", x)', SPACES),
        (r'findall(r"\s+$", x)', SPACES),
        (r'resplit(r"\s+$", x)', SPACES),
        (r'sub(r"\s+$", "", x)', SPACES),
        (r'sub(r"(\s+)$", r"\1", x)', SPACES),
        ('matches("(a|aa)+", x)', "a" * 60 + "!"),
        ('fullmatch("(a|aa)+", x)', "a" * 60 + "!"),
    ],
    ids=lambda value: value[:30],
)
def test_a_slow_match_fails_only_its_own_row(impatient, rule, text):
    [found] = build({"xs": ["a ", text, "a"]}, each="x in xs", body=f"={rule}").faults
    assert found.row == 1
    assert f"took over 0.1 seconds on a text of {len(text):,} characters" in found.what


def test_many_slow_matches_in_one_text_share_the_time(impatient):
    assert "took over" in fault(r'findall(r"\s+y|x", x)', (" " * 500 + "x") * 20_000)


def test_the_message_that_holds_up_a_pattern_is_rejected(space):
    space.map(r"""
        inputs:
          orders: {from: local:in, listen: 0, error_queue: local:errors}
        outputs:
          out:
            to: local:out
            for: o in orders
            body:
              n: =o.n
              note: =sub(r"\s+$", "", o.note)
    """)
    space.put("local:in", [{"n": 1, "note": "a "}, {"n": 2, "note": SPACES}, {"n": 3, "note": "b"}])
    assert counts(space.run(), "orders") == (3, 2, 0, 1, 0)
    assert space.values("local:out") == [{"n": 1, "note": "a"}, {"n": 3, "note": "b"}]
    [rejected] = space.messages("local:errors")
    assert "took over 2.0 seconds" in rejected.headers["syncpoint-error"]


def test_a_quick_pattern_goes_through_long_text():
    text = "ab 12 " * 20_000
    assert evaluate(r'findall(r"\d+", x)', text) == ["12"] * 20_000
    assert evaluate(r'sub(r"(?P<n>\d)(\d)", r"\2\g<n>\n", x)', text) == "ab 21\n " * 20_000
    assert evaluate(r'search(r"(?P<n>\d+) $", x)', text) == {"text": "12 ", "groups": ["12"], "n": "12"}
    assert "the replacement is wrong" in fault(r'sub("a", r"\x41", x)', text)


def test_a_pattern_that_would_fill_memory_is_refused():
    assert "at most 100,000" in fault('search(x, "a")', "(?:a{60000}){60000}")


ATOMS = [
    *"abİısSßé²_ .^$",
    *[
        r"\w",
        r"\W",
        r"\s",
        r"\S",
        r"\d",
        r"\D",
        r"\b",
        r"\A",
        r"\Z",
        r"\n",
        r"\1",
        r"[^a]",
        r"[a-z]",
        r"[^\W\d]",
        r"[\s\S]",
        r"[^\w\s]",
    ],
]
ATOMS += ["[[:alpha:]]", "a{e}", "[a||b]", "[a&&b]", "(?<=a)", r"(?<!\w)", "(?(1)a|b)"]
GROUPS = ["({})", "(?:{})", "(?i:{})", "(?a:{})", "(?s:{})", "(?m:{})", "(?={})", "(?!{})", "(?>{})"]
LETTERS = "aabbAiIİısSſßé\u0301²٣1_ \n\x1c\xa0:]|&{e}"


def random_pattern(chance, depth=2):
    parts = []
    for _ in range(chance.randint(1, 3)):
        if depth and chance.random() < 0.3:
            inner = "|".join(random_pattern(chance, depth - 1) for _ in range(chance.randint(1, 2)))
            parts.append(chance.choice(GROUPS).format(inner) + chance.choice(["", "", "?"]))
        else:
            parts.append(
                chance.choice(ATOMS) + chance.choice(["", "", "", "*", "+", "?", "+?", "*+", "{,2}"])
            )
    return "".join(parts)


def test_the_timed_library_finds_what_re_finds(monkeypatch):
    monkeypatch.setattr(regexes, "_MOST_STEPS", 0)
    chance, compared = random.Random(1), 0
    for _ in range(1500):
        source = chance.choice(["", "", "(?i)", "(?ai)"]) + random_pattern(chance)
        try:
            pattern = regexes.Pattern(source)
        except RuleError:
            continue
        with warnings.catch_warnings(action="ignore"):
            usual = re.compile(source)
        for _ in range(10):
            text = "".join(chance.choices(LETTERS, k=chance.randint(1, 8)))
            found = [[(m.span(), m.groups()) for m in each.finditer(text)] for each in (pattern, usual)]
            assert found[0] == found[1], (source, text)
            compared += bool(found[0])
    assert compared > 1000


def test_ordinary_matches_do_not_load_the_timed_library():
    code = (
        "import sys; from tests.rules.cards import evaluate;"
        "assert evaluate('matches(r\"[A-Z]-[0-9]+\", x)', 'A-12'); assert 'regex' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=__file__.rpartition("/tests/")[0])


@pytest.mark.parametrize("schema", [{"pattern": r"(?=\s+$)\s"}, {"not": {"pattern": r"(?=\s+$)\s"}}])
def test_a_slow_pattern_in_a_schema_fails_only_its_own_value(impatient, schema):
    good = "a" if "not" in schema else "a "
    faults = Schema({"properties": {"a": schema}}).faults([{"a": good}, {"a": SPACES}, {"a": good}])
    assert list(faults) == [1]
    assert "took over" in faults[1]


@pytest.mark.parametrize("length", [1, 5000])
def test_a_schema_pattern_means_the_same_on_long_text(length):
    schema = Schema({"items": [{"pattern": r"^(?!0)[\d-]+\w$"}, {"pattern": "^a"}], "$schema": DRAFT_7})
    digits = "1" * length
    values = [[digits + "a", "a"], [5], ["0" + digits], [digits + "é"], [digits + "a\n"], ["1a", "b"]]
    faults = schema.faults(values)
    assert list(faults) == [2, 3, 4, 5]
    assert all("does not match" in why for why in faults.values())


DRAFT_7 = "http://json-schema.org/draft-07/schema#"
