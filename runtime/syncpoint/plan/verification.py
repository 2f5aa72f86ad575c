"""Planning a file's `verify` rules."""

import ast
import re
from collections.abc import Iterator

from syncpoint.plan.model import Check
from syncpoint.plan.review import CardReview
from syncpoint.plan.templates import Templates
from syncpoint.problems import MapError
from syncpoint.rules import CardRules, CompiledCard, Rule, Template, compile_card
from syncpoint.settings.document import Node

_TO_JSON = re.compile(r"\bto_json\s*\(")


def plan_checks(review: CardReview, node: Node | None) -> Iterator[Check]:
    def compiled(body: Template) -> CompiledCard:
        rules = CardRules("verify", review.place("verify"), body=body)
        return compile_card(rules, {review.name: "list"}, review.source.functions)

    for entry in () if node is None else node.value if isinstance(node.value, list) else [node]:
        rule = Templates(review.problems).rule(entry)
        if _TO_JSON.search(rule.text):
            # The JSON library would not go through the streamed records, and would see an empty list.
            review.refuse("verify", "to_json() cannot be used in verify. Compare the values themselves.")
        try:
            whole, sides = compiled(rule), _sides(rule)
            yield Check(rule, whole, compiled(sides) if sides else None)
        except MapError as error:
            review.problems.extend(error.problems)


def _sides(rule: Rule) -> list[Rule]:
    """The two sides of a comparison, whose values tell a person what is off."""
    try:
        tree = ast.parse(text := f"({rule.text}\n)", mode="eval").body
    except SyntaxError:
        return []
    if not isinstance(tree, ast.Compare) or len(tree.ops) > 1 or isinstance(tree.ops[0], ast.In | ast.NotIn):
        return []
    return [
        Rule(ast.get_source_segment(text, side) or "", rule.place) for side in (tree.left, *tree.comparators)
    ]
