"""The Python function being written for a card.

A rule becomes a run of small statements, one operation to a line, each leaving its result in a local
variable. That is as fast as one nested expression, and when a line raises, its number says which operation
failed while the locals still hold the operands. So a good message needs no check beforehand and no second
evaluation afterwards.

Nothing that an author wrote reaches the source except as the repr() of a text or an integer, or as the name
of a keyword argument. Variables are numbered, and the function sees no builtins but those given to `refer`.
"""

import ast
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from typing import Any, Literal

import msgspec

from syncpoint.problems import Place, Problem

NUMBER = (int, Decimal)


class Value(msgspec.Struct, frozen=True):
    """The result of an expression."""

    code: str
    """A variable or a literal, so it is free to repeat."""
    text: str = ""
    """The expression as it was written, for messages."""
    types: tuple[type, ...] = ()
    """The types that it can have, if they are known."""
    is_literal: bool = False
    literal: Any = None
    path: tuple[str, ...] = ()
    """For a part of another value: that value's variable, then ".name" for each field on the way, and the
    variable of each loop."""
    contents: "Contents | None" = None
    """For a list or mapping that the rule builds."""
    is_copy: bool = False
    """It is a new list or mapping, with some of what is at `path`."""
    is_fixed: bool = False
    """It is no literal, but is the same for every row: a list of literals, say."""

    def __str__(self) -> str:
        return self.code

    def path_to(self, step: str) -> tuple[str, ...]:
        return (*(self.path or (self.code,)), step)

    def path_by(self, key: "Value") -> tuple[str, ...]:
        """The path of `self[key]`; empty unless the key is written out."""
        if not (key.is_literal and key.within([str, int])):
            return ()
        # Unlike two names, two positions may be those of one item.
        return self.path_to(f".{key.literal}" if key.within([str]) else "[]")

    @property
    def is_constant(self) -> bool:
        return self.is_literal or self.is_fixed

    def within(self, types: Sequence[type]) -> bool:
        return bool(self.types) and all(kind in types for kind in self.types)


class Contents(msgspec.Struct, frozen=True):
    """What a list or mapping holds, so that it can be weighed without going through it."""

    weight: int
    """As far as it is known beforehand."""
    parts: Sequence[Value]
    """The values in it that have not been weighed."""
    counter: str | None = None
    """If a loop filled it: a variable with the weight of all but `parts`, of which only the paths remain."""


Explain = Callable[["Site", Sequence[Any]], tuple[str, str] | None]
"""Given the operands' values, a fault's `what` and `hint`; None if they are not the cause."""


class Site(msgspec.Struct, frozen=True):
    """What a line of the function does, in the author's terms."""

    place: Place
    text: str
    operands: Sequence[Value] = ()
    explain: Explain | None = None


class Call(msgspec.Struct, frozen=True):
    """Where a rule calls a block."""

    block: str
    place: Place


def called_at(calls: Sequence[Call]) -> str:
    """Sentences to append to an error in a block, each with a leading space. The nearest call is first."""
    return "".join(f' The block "{call.block}" is called at {call.place}.' for call in reversed(calls))


class Look(msgspec.Struct, frozen=True):
    """A line that needs only a part of the variable `source`. See `shapes.py`."""

    source: str
    gives: Literal["length", "field", "items", "item", "groups", "message"]
    fields: Sequence[str] = ()
    """Those that it reads: for "field" of the source itself, otherwise of each of its items."""
    result: str = ""


class Line(msgspec.Struct):
    depth: int
    code: str
    site: Site | None = None
    callers: tuple[Call, ...] = ()
    look: Look | None = None


class Program(msgspec.Struct):
    lines: list[Line] = []
    depth: int = 1
    problems: list[Problem] = []
    globals: dict[str, Any] = {}
    callers: tuple[Call, ...] = ()
    """The calls that lead to the block being written, from the card's own rule on."""
    assignments: dict[str, Line] = {}
    built: dict[str, Any] = {}
    """The constant values that have been worked out beforehand, by variable. Parts come first."""
    _names: dict[int, str] = {}
    _numbers: Iterator[int] = msgspec.field(default_factory=count)

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def refer(self, thing: Any) -> str:
        """The name under which the function sees a Python object."""
        if id(thing) not in self._names:
            self._names[id(thing)] = f"g{len(self._names)}"
            self.globals[self._names[id(thing)]] = thing
        return self._names[id(thing)]

    def literal(self, value: Any, text: str = "") -> Value:
        inline = value is None or type(value) in (bool, int, str)
        return Value(f"({value!r})" if inline else self.refer(value), text, (type(value),), True, value)

    def is_one_of(self, value: Value, *types: type) -> str:
        """A test of a value's exact type, which Python folds away if the answer is known."""
        if value.within(types):
            return "True"
        possible = [kind for kind in types if not value.types or kind in value.types]
        tests = [f"{self.refer(type)}({value}) is {self.refer(kind)}" for kind in possible]
        return f"({' or '.join(tests)})" if tests else "False"

    def length(self, value: Value) -> str:
        is_known = value.is_literal and value.within([str])
        return str(len(value.literal)) if is_known else f"{self.refer(len)}({value})"

    def emit(self, code: str, site: Site | None = None) -> Line:
        self.lines.append(Line(self.depth, code, site, self.callers))
        return self.lines[-1]

    def assign(self, code: str, site: Site | None = None, types: tuple[type, ...] = ()) -> Value:
        name = self.variable()
        self.assignments[name] = self.emit(f"{name} = {code}", site)
        return Value(name, site.text if site else "", types)

    def open(self, header: str, site: Site | None = None) -> Line:
        """Start a block, which lasts until the enclosing `block` or `nesting` ends."""
        line = self.emit(header, site)
        self.depth += 1
        return line

    @contextmanager
    def nesting(self) -> Iterator[None]:
        depth = self.depth
        yield
        self.depth = depth

    @contextmanager
    def block(self, header: str, site: Site | None = None) -> Iterator[None]:
        with self.nesting():
            self.open(header, site)
            yield

    @contextmanager
    def aside(self) -> Iterator[list[Line]]:
        """Collect lines that the caller will place later."""
        lines, self.lines = self.lines, []
        yield self.lines
        self.lines = lines

    def source(self) -> str:
        return "\n".join(" " * line.depth + line.code for line in self.lines)

    def define(self, code: str | ast.Module, **more: Any) -> Callable[..., Any]:
        namespace = {"__builtins__": {}, **self.globals, **more}
        # Python warns of what will surely fail, such as a field of a number. The fault says it better.
        with warnings.catch_warnings(action="ignore"):
            exec(compile(code, "<rules>", "exec"), namespace)
        function: Callable[..., Any] = namespace["build"]
        return function
