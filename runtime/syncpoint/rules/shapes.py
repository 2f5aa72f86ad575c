"""Which parts of an item a card's function can see, so that a reader may skip the others.

It follows the item through the generated lines that take a named field or loop over a list. Any other
mention of a value needs all of that value.
"""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from syncpoint.adapter.cards import Shape

_VARIABLE = re.compile(r"\bv\d+\b")
_ASSIGNED = re.compile(r"(?:for )?(v\d+) (?:\+?=|in) ")
_FIELD = re.compile(r"""(v\d+) = (v\d+)\[\(?('[^'\\]*')\)?\]""")
_AS_LIST = re.compile(r"(v\d+) = (v\d+) if \(?g\d+\(\2\) is g\d+\)? else g\d+\(\2\)")
_LOOP = re.compile(r"for (v\d+) in (v\d+):")


@dataclass
class _Part:
    is_whole: bool = False
    fields: dict[str, "_Part"] = field(default_factory=dict)
    element: "_Part | None" = None

    def shape(self) -> Shape:
        if self.is_whole or bool(self.fields) == bool(self.element):
            return None
        return (
            [self.element.shape()]
            if self.element
            else {name: part.shape() for name, part in self.fields.items()}
        )


def shape_of(item: str, lines: Sequence[str]) -> Shape:
    """`lines` are those that run with the variable `item` set."""
    assignments = Counter(found[1] for line in lines if (found := _ASSIGNED.match(line)))
    parts = {item: _Part()}
    for line in lines:
        step = _FIELD.fullmatch(line) or _AS_LIST.fullmatch(line) or _LOOP.fullmatch(line)
        if step and step[2] in parts and assignments[step[1]] == 1:
            whole = parts[step[2]]
            if step.re is _FIELD:
                parts[step[1]] = whole.fields.setdefault(ast.literal_eval(step[3]), _Part())
            elif step.re is _LOOP:
                parts[step[1]] = whole.element = whole.element or _Part()
            else:
                parts[step[1]] = whole
        else:
            for name in parts.keys() & _VARIABLE.findall(line):
                parts[name].is_whole = True
    return parts[item].shape()
