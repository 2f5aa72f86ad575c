"""The name of a file that has a rule in its name, for a run that has no rows to put in it."""

import ast
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from syncpoint.plan.daily_names import NEW_FOR_EACH_ROW
from syncpoint.rules import CardRules, Repeat, Rule, Template, bound_names
from syncpoint.rules.syntax import Parsed, parse_clauses


def naming_rules(rules: CardRules) -> CardRules | None:
    """A card whose one value is the address. None if that is no rule, or needs a row."""
    if not isinstance(address := rules.extras.get("to"), Rule):
        return None
    needed, lets = set(names_used(address)), dict[str, Template]()
    # A let reads only earlier ones, and hides a variable of its name from later ones.
    for name, template in reversed(list(rules.let.items())):
        if name in needed:
            needed = (needed - {name}).union(names_used(template))
            lets = {name: template, **lets}
    of_row = [*(bound_names(rules.each) if rules.each else ()), *(f"{n}()" for n in NEW_FOR_EACH_ROW)]
    if needed.intersection(of_row):
        return None
    return replace(rules, each=None, where=None, let=lets, body=address, set=None, extras={})


def names_used(template: Template) -> Iterator[str]:
    """Those that it reads, and with "()" those that it calls."""
    match template:
        case Rule():
            yield from _names_in(Parsed(template).tree)
        case Repeat():
            inner = [template.body, template.where, template.let]
            yield from (name for clause in parse_clauses(template.each)[1] for name in _names_in(clause))
            yield from names_used(inner)
        case Mapping():
            yield from names_used(list(template.values()))
        case list():
            yield from (name for part in template for name in names_used(part))


def _names_in(tree: ast.AST) -> Iterator[str]:
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield f"{node.id}()" if node in called else node.id
