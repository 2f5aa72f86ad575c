"""What all the rules of a map share: its blocks and its params."""

import ast
import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from syncpoint.problems import MapError, Place, Problem
from syncpoint.rules.model import Repeat, Rule, Template
from syncpoint.rules.syntax import Parsed

_CALLED = re.compile(r"(\w+)\s*\(")


class Block(msgspec.Struct, frozen=True, dict=True):
    """Named rules, which a rule calls as it calls a function."""

    name: str
    place: Place
    takes: tuple[str, ...]
    let: Mapping[str, Template]
    body: Template

    @property
    def signature(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self.takes])

    def parts(self) -> Iterator[Template]:
        """Every template in it, at any depth."""
        return _parts([self.let, self.body])

    @cached_property
    def text(self) -> str:
        """All its rules."""
        return "\n".join(part.text for part in self.parts() if isinstance(part, Rule))

    @cached_property
    def size(self) -> int:
        """A measure of the work of compiling it once."""
        return len(self.text) + 5 * sum(1 for _ in self.parts())


def _parts(template: Template) -> Iterator[Template]:
    yield template
    if isinstance(template, Repeat):
        yield from _parts([template.each, template.let, template.where, template.body])
    elif isinstance(template, Mapping | list):
        for part in template.values() if isinstance(template, Mapping) else template:
            yield from _parts(part)


class Unset(msgspec.Struct, frozen=True):
    """A param whose variable or file is missing. That is a fault only of the maps that read it."""

    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Definitions:
    blocks: Mapping[str, Block] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Literals, lists and dicts, with an Unset in place of each value that is missing."""

    def called_by(self, rule: Rule) -> Block | None:
        """The block, if the rule is nothing but a call of one. Raises MapError if it does not parse."""
        start = _CALLED.match(rule.text.lstrip())
        match Parsed(rule).tree:
            case ast.Call(func=ast.Name(id=name)) if start and start[1] == name:
                return self.blocks.get(name)
        return None

    def blocks_with(self, pattern: re.Pattern[str]) -> set[str]:
        """The blocks whose rules have this text, and those that call them."""
        found = {name for name, block in self.blocks.items() if pattern.search(block.text)}
        others = {name: set(_CALLED.findall(block.text)) for name, block in self.blocks.items()}
        while more := {name for name, called in others.items() if called & found} - found:
            found |= more
        return found

    def faults(self) -> list[Problem]:
        """Those that show without a caller, so that a block that nothing calls yet is checked too."""
        problems: list[Problem] = []
        calls = {name: dict(self._calls_in(block, problems)) for name, block in self.blocks.items()}
        sound: set[str] = set()
        for start in calls:
            path, waiting = [start], [iter(calls[start])]
            while path:
                called = next(waiting[-1], None)
                if called is None:
                    sound.add(path.pop())
                    waiting.pop()
                elif called in path:
                    problems.append(Problem(calls[path[-1]][called], circle(path, called)))
                elif called not in sound:
                    path.append(called)
                    waiting.append(iter(calls[called]))
        return problems

    def _calls_in(self, block: Block, problems: list[Problem]) -> Iterator[tuple[str, Place]]:
        clauses = {part.each for part in block.parts() if isinstance(part, Repeat)}
        for rule in (part for part in block.parts() if isinstance(part, Rule)):
            try:
                parsed = Parsed(rule, clauses=rule in clauses, marked=rule not in clauses)
            except MapError as error:
                problems += error.problems
                continue
            for node in ast.walk(parsed.tree):
                match node:
                    case ast.Call(func=ast.Name(id=name)) if name in self.blocks:
                        yield name, parsed.place(node)


def circle(path: list[str], again: str) -> str:
    steps = " -> ".join([*path[path.index(again) :], again])
    return f'the block "{again}" calls itself: {steps}. To go through a list, use "for".'
