"""A table that is written out in a rule is built once, and not for each row."""

import re
from collections import Counter
from typing import Any

from msgspec.structs import replace

from syncpoint.rules import shortcuts
from syncpoint.rules.program import Program, Value
from syncpoint.rules.scope import Surroundings

_VARIABLE = re.compile(r"\bv\d+\b")


def to_look_in(shared: Surroundings, table: Value) -> Value:
    """The value, for a rule that only reads it or takes a part of it."""
    if not (shortcuts.ENABLED and table.is_fixed and table.contents):
        return table
    # An author's function could change a part that all rows share.
    if shared.functions and any(part.contents for part in table.contents.parts):
        return table
    return replace(table, code=shared.program.refer(_built(shared.program, table)))


def as_set(shared: Surroundings, items: Value) -> str | None:
    """For a constant list of texts."""
    if shortcuts.ENABLED and items.is_constant and items.within([list]):
        texts = _built(shared.program, items)
        if all(type(text) is str for text in texts):
            return shared.program.refer(frozenset(texts))
    return None


def _built(program: Program, value: Value) -> Any:
    if value.is_literal:
        return value.literal
    if value.code not in program.built:
        parts = value.contents.parts if value.contents else ()
        known = {part.code: _built(program, part) for part in parts if not part.is_literal}
        code = program.assignments[value.code].code.partition(" = ")[2]
        program.built[value.code] = eval(code, {"__builtins__": {}, **program.globals}, known)
    return program.built[value.code]


def drop_unused(program: Program) -> None:
    """The lines that build what `to_look_in` has built for good."""
    if not program.built:
        return
    mentions = Counter(name for line in program.lines for name in _VARIABLE.findall(line.code))
    for variable in reversed(program.built):
        if mentions[variable] == 1:
            line = program.assignments[variable]
            mentions.subtract(_VARIABLE.findall(line.code))
            line.code = "pass"
