"""The names that a rule can see, and the record of which cards the rules need."""

import ast
import keyword
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from syncpoint.problems import Problem
from syncpoint.rules.definitions import Block, Definitions
from syncpoint.rules.probe import Probe
from syncpoint.rules.program import Line, Program, Value

CardKind = Literal["list", "index", "lookup"]

CONSTANTS = {"null": None, "true": True, "false": False}
DRAW = "next_number"
"""The function's variable for `Context.next_number`."""


def is_name(word: str) -> bool:
    """Whether a variable or a block can be called so."""
    return word.isidentifier() and not keyword.iskeyword(word) and word not in CONSTANTS


class Variable(msgspec.Struct, eq=False):
    """A name that `for`, `let`, `takes` or a lambda binds."""

    value: Value
    card: str | None = None
    """The list card that its loop goes directly through."""
    position: Callable[[], str] | None = None
    """With `card`: gives the variable that counts the loop."""
    stands_for: str | None = None
    """For a block's argument that is a whole card: the card. `value` is then not used."""
    is_params: bool = False
    """The same for an argument that is `params`."""


Scope = Mapping[str, Variable]


@dataclass
class Surroundings:
    """What all the rules of one card share."""

    program: Program
    cards: Mapping[str, CardKind]
    functions: Mapping[str, Callable[..., Any]]
    later: Collection[str]
    definitions: Definitions = field(default_factory=Definitions)
    write_block: Callable[[Block, Scope], Value] = field(init=False)
    """Writes a block's lets and body. The card's writer sets it."""
    written_size: int = 0
    """Of the blocks that have been written in."""
    reported: set[tuple[str, Problem]] = field(default_factory=set)
    """The problems that have been found in each block."""
    reads: dict[str, str] = field(default_factory=dict)
    """The function's variable for each card that a rule names."""
    parses: set[str] = field(default_factory=set)
    used: list[Variable] = field(default_factory=list)
    """Every use of a variable so far, in order."""
    unset_lets: set[str] = field(default_factory=set)
    """For a good error when a let is used too early."""
    effects: set[str] = field(default_factory=lambda: {DRAW})
    """The names of the functions that only the real build may call, and of the lists that it fills."""
    calls_own_functions: bool = False
    uses_source: bool = False
    finds_items: bool = False
    """A rule asks for the `meta` of a value, which is looked for among the cards' items."""
    uses_range: bool = False
    loops: list[str] = field(default_factory=list)
    """The variables of the card's `for` clauses."""
    counter_names: list[ast.expr] = field(default_factory=list)
    """The first argument of each `next_number`."""
    counters: set[str] = field(default_factory=lambda: {"ranged", "unreported"})
    """The variables that count towards a limit."""
    probe: Probe | None = None

    def card(self, name: str) -> Value:
        if name not in self.reads:
            self.reads[name] = self.program.variable()
        return Value(self.reads[name], name, (list,) if self.cards.get(name, "list") == "list" else ())

    def effect(self, function: Callable[..., Any]) -> str:
        self.effects.add(self.program.refer(function))
        return self.program.refer(function)

    def counter(self, loop: Line, item: str, items: Value) -> Callable[[], str]:
        """Count a loop only if `meta` asks for it."""
        name = self.program.variable()

        def position() -> str:
            loop.code = f"for {name}, {item} in {self.program.refer(enumerate)}({items}):"
            return name

        return position
