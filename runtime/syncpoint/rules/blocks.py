"""Code for a call of a block. Its rules are written where it is called, so a call costs nothing to run."""

import ast
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from syncpoint.problems import Problem
from syncpoint.rules.definitions import Block, circle
from syncpoint.rules.program import Call, Value, called_at
from syncpoint.rules.scope import Variable

if TYPE_CHECKING:
    from syncpoint.rules.expressions import Translator

MOST_NESTED = 20
MOST_SIZE = 300_000
"""Of all the blocks written into one card. Blocks that each call the next twice double at every step."""
_SHORT_TEXT = 200


def call_block(rule: "Translator", node: ast.Call, block: Block, arguments: Mapping[str, ast.expr]) -> Value:
    shared, program = rule.shared, rule.program
    if refusal := _refusal(rule, block):
        return rule.problem(node, refusal)
    if shared.written_size > MOST_SIZE:
        return Value("None")
    shared.written_size += block.size
    if shared.written_size > MOST_SIZE:
        return rule.problem(
            node,
            "the card grows too large with all its blocks written out. "
            'Call a block once under "let" and use that name, or split the card.',
        )
    # In the order in which they are written, which next_number() would show.
    written = [*node.args, *(named.value for named in node.keywords)]
    variables = {argument: _argument(rule, argument) for argument in written}
    scope = {name: variables[argument] for name, argument in arguments.items()}
    call, known = Call(block.name, rule.parsed.place(node)), len(program.problems)
    callers, unset_lets = program.callers, shared.unset_lets
    program.callers, shared.unset_lets = (*callers, call), set()
    value = shared.write_block(block, scope)
    program.callers, shared.unset_lets = callers, unset_lets
    found, program.problems[known:] = program.problems[known:], []
    for problem in found:
        # One mistake in a block is reported once, however often the card calls the block.
        if (block.name, problem) not in shared.reported:
            shared.reported.add((block.name, problem))
            program.problems.append(Problem(problem.place, problem.message + called_at([call])))
    return value


def _refusal(rule: "Translator", block: Block) -> str | None:
    path = [call.block for call in rule.program.callers]
    if block.name in rule.scope:
        return f'"{block.name}" is a variable here, and also the block at {block.place}. Rename one of them.'
    if block.name in path:
        return circle(path, block.name)
    if len(path) >= MOST_NESTED:
        return f"blocks can call each other at most {MOST_NESTED} deep."
    return None


def _argument(rule: "Translator", node: ast.expr) -> Variable:
    """A name stays what it is, so that `meta` and lookups work in the block as they do outside."""
    if isinstance(node, ast.Name) and node.id in rule.scope:
        return rule.scope[node.id]
    for kind in ("list", "index", "lookup"):
        if card := rule.card_named(node, kind):
            return Variable(Value("None"), stands_for=card)
    if rule.names_params(node):
        return Variable(Value("None"), is_params=True)
    value = rule.value(node)
    if value.is_literal and isinstance(value.literal, str) and len(value.literal) > _SHORT_TEXT:
        # Each use copies a literal into the source, where f-strings could double it.
        value = replace(rule.program.assign(value.code, types=value.types), text=value.text)
    return Variable(value)
