"""The name of a file that has a rule in its name, for a run that has no rows to put in it."""

import ast
import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from syncpoint.rules import Block, CardRules, Repeat, Rule, Template, bound_names
from syncpoint.rules.syntax import Parsed, parse_clauses

_NEW_FOR_EACH_ROW = ("uuid4", "next_number")
_RUN_ID = re.compile(r"""\brun\s*(\.\s*id\b|\[\s*["']id)""")
_MOMENT = re.compile(r"\bnow\s*\(|\bstarted\b")
_DAY = re.compile(r"%-?[dmYyFjV]|\bYY|\b(date|year|month|day)\s*\(")
_TIME = re.compile(r"%[-\d]?[HIMSfTp]|HH|\b(hour|minute|second|time|timestamp)\s*\(")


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
    of_row = [*(bound_names(rules.each) if rules.each else ()), *(f"{n}()" for n in _NEW_FOR_EACH_ROW)]
    if needed.intersection(of_row):
        return None
    return replace(rules, each=None, where=None, let=lets, body=address, set=None, extras={})


def is_same_all_day(naming: CardRules) -> bool:
    """Whether a second run on the same day gets the same name, and so can see that the file is there."""
    own = Block(naming.name, naming.place, (), naming.let, naming.body)
    texts, waiting = [own.text], dict(naming.definitions.blocks if naming.definitions else {})
    for text in texts:
        texts += [waiting.pop(name).text for name in re.findall(r"(\w+)\s*\(", text) if name in waiting]
    whole = "\n".join(texts)
    has_time = _MOMENT.search(whole) and (_TIME.search(whole) or not _DAY.search(whole))
    return not (has_time or _RUN_ID.search(whole))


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
