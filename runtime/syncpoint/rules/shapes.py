"""Which parts of its cards a function can see, so that a reader may skip the others.

It follows each card through the generated lines that take a named field, loop over a list, or say what they
look at. Any other mention of a value needs all of that value.
"""

import ast
import re
from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from syncpoint.adapter.cards import Shape
from syncpoint.rules.program import Line, Look

_VARIABLE = re.compile(r"\bv\d+\b")
_ASSIGNED = re.compile(r"(?:for (?:row, )?)?(v\d+) (?:\+?=|in) ")
_FIELD = re.compile(r"""(v\d+) = (v\d+)\[\(?('[^'\\]*')\)?\]""")
_AS_LIST = re.compile(r"(v\d+) = (v\d+) if \(?g\d+\(\2\) is g\d+\)? else g\d+\(\2\)")
_LOOP = re.compile(r"for (v\d+) in (v\d+):")
_ITEMS = re.compile(r"(items) = (v\d+)")
_ROWS = re.compile(r"for row, (v\d+) in g\d+\((items)\):")
_PAIR = re.compile(r"v\d+, (v\d+), = (v\d+) if .*")


class _Part(msgspec.Struct):
    is_whole: bool = False
    is_counted: bool = False
    fields: dict[str, "_Part"] = {}
    element: "_Part | None" = None
    grouped: "_Part | None" = None
    """For what `group_by` gives, and for each of its pairs: the list that it was made from."""

    def each(self) -> "_Part":
        self.element = self.element or _Part(grouped=self.grouped)
        return self.element

    def need(self, *names: str) -> None:
        """These fields, or with no names, all of it."""
        for name in names:
            self.fields.setdefault(name, _Part()).need()
        self.is_whole |= not names
        if self.grouped:
            self.grouped.need()

    def shape(self) -> Shape:
        if self.is_whole or (self.fields and self.element) or (self.is_counted and not self.element):
            return None
        if self.element:
            return [self.element.shape()]
        return {name: part.shape() for name, part in self.fields.items()}


def shapes_of(cards: Mapping[str, str], lines: Sequence[Line], passes_bodies: bool) -> dict[str, Shape]:
    """The shape of an item of each card. `cards` has their variables. With `passes_bodies`, an item that
    the card forwards is written from its body, and so needs no value."""
    assignments = Counter(found[1] for line in lines if (found := _ASSIGNED.match(line.code)))
    parts = {variable: _Part(element=_Part()) for variable in cards.values()}
    for line in lines:
        code = line.code
        if line.look and line.look.source in parts:
            _look(line.look, parts, passes_bodies)
            mentioned = set(_VARIABLE.findall(code)) - {line.look.source, line.look.result}
        elif _follows(code, parts, assignments):
            continue
        else:
            mentioned = set(_VARIABLE.findall(code))
        for name in parts.keys() & mentioned:
            parts[name].need()
    shapes = {name: parts[variable].shape() for name, variable in cards.items()}
    return {name: shape[0] if isinstance(shape, list) else None for name, shape in shapes.items()}


def _follows(code: str, parts: dict[str, _Part], assignments: Mapping[str, int]) -> bool:
    patterns = (_FIELD, _AS_LIST, _LOOP, _ITEMS, _ROWS, _PAIR)
    step = next(filter(None, (pattern.fullmatch(code) for pattern in patterns)), None)
    if not step or step[2] not in parts or assignments[step[1]] > 1:
        return False
    whole = parts[step[2]]
    if step.re in (_FIELD, _PAIR):
        if bool(whole.grouped) != (step.re is _PAIR):
            return False
        part = whole.grouped or whole.fields.setdefault(ast.literal_eval(step[3]), _Part())
    else:
        part = whole.each() if step.re in (_LOOP, _ROWS) else whole
    parts[step[1]] = part
    return True


def _look(look: Look, parts: dict[str, _Part], passes_bodies: bool) -> None:
    source = parts[look.source]
    if look.gives == "length":
        source.is_counted = True
    elif look.gives == "field":
        source.need(*look.fields)
    elif look.gives == "message":
        if not passes_bodies:
            source.need()
    elif source.grouped:
        source.need()
    else:
        item = source.each()
        if look.fields:
            item.need(*look.fields)
        parts[look.result] = {"items": source, "item": item, "groups": _Part(grouped=source)}[look.gives]


def merged(one: Shape, other: Shape) -> Shape:
    """All that either needs."""
    if one == {} or other == {}:
        return other if one == {} else one
    if isinstance(one, dict) and isinstance(other, dict):
        return {name: merged(one.get(name, {}), other.get(name, {})) for name in one | other}
    if isinstance(one, list) and isinstance(other, list):
        return [merged(one[0], other[0])]
    return None
