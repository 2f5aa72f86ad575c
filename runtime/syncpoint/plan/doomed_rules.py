"""Rules that compile, and would fail on every message."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from syncpoint.dates.patterns import BadPattern
from syncpoint.plan.templates import is_rule
from syncpoint.problems import MapError, Problem, did_you_mean
from syncpoint.rules import Rule
from syncpoint.rules.rendering import date_pattern, is_date_format
from syncpoint.rules.syntax import Parsed
from syncpoint.settings.binding import fold
from syncpoint.settings.document import Node

RUN_FIELDS = ("id", "map", "started", "burst", "files")
META_FIELDS = (
    *("id", "key", "headers", "correlation_id", "properties", "attempt", "redelivered", "position"),
    *("file", "zip_entry", "query", "source", "item", "vars", "status"),
)
_ALWAYS_RULES = ("for", "where", "deletewhen")


def doomed_rules(card: Node, functions: Collection[str], takes: Collection[str] = ()) -> Iterator[Problem]:
    """Of an output card or a block. `functions` are the map's own."""
    rules = [(node, part) for node in _rules_in(card, True) for part in _parts(node)]
    is_hidden = "run" in takes or _hides_run(card, rules)
    for node, part in rules:
        match part:
            case ast.Attribute(value=ast.Name(id="run"), attr=name) if (
                not is_hidden and name not in RUN_FIELDS
            ):
                hint = did_you_mean(name, RUN_FIELDS) or f" It has: {', '.join(RUN_FIELDS)}."
                yield Problem(node.place, f'run has no field "{name}".{hint}')
            case (
                ast.Attribute(value=ast.Call(func=ast.Name(id="meta")), attr=name)
                | ast.Subscript(value=ast.Call(func=ast.Name(id="meta")), slice=ast.Constant(value=str(name)))
            ) if "meta" not in functions and name not in META_FIELDS:
                hint = did_you_mean(name, META_FIELDS) or f" It has: {', '.join(META_FIELDS)}."
                yield Problem(node.place, f'meta() has no field "{name}".{hint}')
            case ast.FormattedValue(format_spec=ast.JoinedStr(values=[ast.Constant(value=str(spec))])):
                try:
                    if is_date_format(spec):
                        date_pattern(spec)
                except BadPattern as error:
                    yield Problem(node.place, str(error))


def unknown_files(card: Node, file_inputs: Collection[str]) -> Iterator[Problem]:
    """`run.files` has only the inputs that read files."""
    rules = [(node, part) for node in _rules_in(card, True) for part in _parts(node)]
    for node, part in () if _hides_run(card, rules) else rules:
        match part:
            case ast.Attribute(value=ast.Attribute(value=ast.Name(id="run"), attr="files"), attr=name) if (
                # The parser gives a field that is named like a keyword another name.
                name not in file_inputs and re.search(rf"\.{name}\b", str(node.value))
            ):
                hint = did_you_mean(name, file_inputs) or f" It has: {', '.join(file_inputs) or 'nothing'}."
                yield Problem(
                    node.place, f'run.files has no "{name}". It has only inputs that read files.{hint}'
                )


def _hides_run(card: Node, rules: Iterable[tuple[Node, ast.AST]]) -> bool:
    return _has_let(card, "run") or any(_binds(part, "run") for _, part in rules)


def _rules_in(node: Node, is_card: bool = False) -> Iterator[Node]:
    if isinstance(node.value, list):
        yield from (rule for item in node.value for rule in _rules_in(item))
    elif isinstance(node.value, dict):
        has_clauses = is_card or {"for", "body"} <= set(map(fold, node.value))
        for name, item in node.value.items():
            is_bare = has_clauses and fold(name) in _ALWAYS_RULES and isinstance(item.value, str)
            yield from [item] if is_bare else _rules_in(item)
    elif is_rule(node):
        yield node


def _parts(node: Node) -> Iterator[ast.AST]:
    text = str(node.value).removeprefix("=")
    # The second form is for the clauses of a `for`.
    for source in (text, f"[0 for {text}\n]") if any(s in text for s in ("run", "%", "meta")) else ():
        try:
            tree = Parsed(Rule(source, node.place)).tree
        except MapError:
            continue
        yield from ast.walk(tree)


def _binds(part: ast.AST, name: str) -> bool:
    if isinstance(part, ast.Name):
        return part.id == name and isinstance(part.ctx, ast.Store)
    return isinstance(part, ast.arg) and part.arg == name


def _has_let(node: Node, name: str) -> bool:
    if isinstance(node.value, dict):
        lets = (item.value for key, item in node.value.items() if fold(key) == "let")
        return any(name in each for each in lets) or any(_has_let(item, name) for item in node.value.values())
    return isinstance(node.value, list) and any(_has_let(item, name) for item in node.value)
