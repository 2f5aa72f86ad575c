"""Short ways to compile and build a card. As in a map, text that starts with "=" is a rule."""

from itertools import count

import pytest

from syncpoint.problems import MapError, Place
from syncpoint.rules import ABSENT, CardRules, Repeat, Rule, SizeLimits, compile_card

LIMITS = SizeLimits()


class Joined(str):
    pass


class Engine:
    """Answers a card's questions from the data that it was given."""

    def __init__(self, data):
        self.data = data
        self.run = {"id": "r1", "burst": 1}

    def meta_at(self, card, index, only=None):
        return {"id": f"{card}-{index}", "headers": {"kind": "new"}, "source": {"id": 7}}

    def number_at(self, card, index):
        return index

    def meta_of(self, item):
        for card, items in self.data.items():
            for index, other in enumerate(items if isinstance(items, list) else []):
                if other is item:
                    return self.meta_at(card, index)
        return None

    def concat(self, card, separator):
        return Joined(separator.join(map(str, self.data[card])))


class Lookup:
    def __init__(self, rows):
        self.rows = rows
        self.asked = []

    def get(self, key, default):
        self.asked.append(key)
        return self.rows.get(key, default)


def compiled(
    data, *, each=None, where=None, let=None, body=ABSENT, set=None, functions=None, limits=LIMITS, **extras
):
    """Each rule stands at column 10 of a line of its own, from line 2: for, let, where, body, set, extras."""
    lines = count(2)

    def rule(text):
        return None if text is None else Rule(text, Place("map.yaml", next(lines), 10))

    def template(value):
        if isinstance(value, dict) and "for" in value:
            clauses, lets, test = rule(value["for"]), template(value.get("let", {})), rule(value.get("where"))
            return Repeat(clauses, template(value["body"]), test, lets)
        if isinstance(value, dict):
            return {key: template(part) for key, part in value.items()}
        if isinstance(value, list):
            return [template(part) for part in value]
        return rule(value[1:]) if isinstance(value, str) and value.startswith("=") else value

    rules = CardRules(
        "out",
        Place("map.yaml"),
        each=rule(each),
        let=template(let or {}),
        where=rule(where),
        body=template(body),
        set=template(set),
        extras=template(extras),
        limits=limits,
    )
    kinds = {name: {list: "list", dict: "index"}.get(type(value), "lookup") for name, value in data.items()}
    return compile_card(rules, kinds, functions or {}, later=["out", "summary"])


def build(data, **rules):
    return compiled(data, **rules).build(data, Engine(data))


def values(data, **rules):
    built = build(data, **rules)
    assert built.faults == []
    return built.values


def evaluate(text, x=None, functions=None, **data):
    [value] = values({"xs": [x], **data}, each="x in xs", body=f"={text}", functions=functions)
    return value


def fault(text, x=None, functions=None, **data):
    """The fault of a rule, as "what.hint"."""
    [found] = build({"xs": [x], **data}, each="x in xs", body=f"={text}", functions=functions).faults
    return f"{found.what}.{found.hint}"


def problems(data, **rules):
    with pytest.raises(MapError) as raised:
        compiled(data, **rules)
    return [str(problem).removeprefix("map.yaml:") for problem in raised.value.problems]
