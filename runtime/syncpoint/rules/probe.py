"""Watching a card's function as it runs, for `syncpoint trace`.

The card is compiled a second time, with a line after each step that hands its value to the probe. Every
other line is the same as in a real run.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec

from syncpoint.problems import Place
from syncpoint.rules.definitions import Block
from syncpoint.rules.model import Template
from syncpoint.rules.program import Program, Value
from syncpoint.rules.syntax import Parsed

MOST_STEPS = 2000
"""For one row. The last of them is always the latest, so that a failure is never left out."""
_READS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


class Watched(msgspec.Struct, frozen=True):
    """A template whose value is shown under a name, such as "let total" or "body.id"."""

    template: Template
    name: str
    place: Place


class Step(msgspec.Struct):
    name: str
    place: Place
    depth: int
    value: Any = None
    is_done: bool = False
    """False for the step that failed."""
    is_test: bool = False
    reads: dict[int, tuple[str, Any]] = {}
    """The latest value of each name, field and call in its rule, by its position in the function."""


class Row(msgspec.Struct):
    steps: list[Step] = []
    left_out: int = 0


class Probe:
    def __init__(self) -> None:
        self.rows: dict[int | None, Row] = {}
        """By index in `Built.items`. What belongs to no item is under None."""
        self.wants: Callable[[int | None], bool] = lambda row: True
        self._open: list[Step] = []
        self._row: int | None = None
        self._is_wanted = True
        self._depth = 0

    def start(self, wants: Callable[[int | None], bool]) -> None:
        """Before each build."""
        self.rows, self.wants, self._open = {}, wants, []
        self._row, self._is_wanted = None, wants(None)

    # While the card is compiled

    @contextmanager
    def inside(self) -> Iterator[None]:
        """The steps in here belong to a list's item or to a block."""
        self._depth += 1
        yield
        self._depth -= 1

    @contextmanager
    def in_block(self, program: Program, block: Block, taken: Mapping[str, Value]) -> Iterator[None]:
        with self.inside():
            for name, value in taken.items():
                if not name.startswith("_"):
                    self._given(program, f"{block.name} takes {name}", block.place, value)
            yield

    def _given(self, program: Program, name: str, place: Place, value: Value) -> None:
        self.step(program, name, place, lambda: value)

    def step(
        self, program: Program, name: str, place: Place, write: Callable[[], Value], is_test: bool = False
    ) -> Value:
        program.emit(f"{program.refer(partial(self._begin, name, place, self._depth, is_test))}()")
        value = write()
        program.emit(f"{program.refer(self._end)}({value})")
        return value

    def item(self, program: Program, parsed: Parsed, clause: ast.comprehension, value: Value) -> bool:
        """Whether the clause is one of a `for` setting, and not of a list inside a rule."""
        if not parsed.is_clauses or clause not in getattr(parsed.tree, "generators", ()):
            return False
        program.emit(f"{program.refer(self._turn_to)}(row)")
        self._given(program, f"for {parsed.source(clause.target)}", parsed.rule.place, value)
        return True

    def read(self, program: Program, node: ast.expr, value: Value) -> None:
        if isinstance(node, _READS) and value.text not in ("null", "true", "false"):
            note = partial(self._read, len(program.globals), value.text)
            program.emit(f"{program.refer(note)}({value})")

    # While it runs

    def _turn_to(self, row: int | None) -> None:
        if row != self._row:
            self._row, self._is_wanted, self._open = row, self.wants(row), []

    def _begin(self, name: str, place: Place, depth: int, is_test: bool) -> None:
        if self._is_wanted:
            row, step = self.rows.setdefault(self._row, Row()), Step(name, place, depth, is_test=is_test)
            if len(row.steps) >= MOST_STEPS:
                row.steps.pop()
                row.left_out += 1
            row.steps.append(step)
            self._open.append(step)

    def _end(self, value: Any) -> None:
        if self._is_wanted:
            step = self._open.pop()
            step.value, step.is_done = value, True

    def _read(self, position: int, text: str, value: Any) -> None:
        if self._is_wanted and self._open:
            reads = self._open[-1].reads
            # A loop has come round, so what was read further on is from the item before.
            while reads and next(reversed(reads)) >= position:
                reads.popitem()
            reads[position] = (text, value)
