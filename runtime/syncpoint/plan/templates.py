"""From an output card's YAML to its rules and literals."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from syncpoint.adapter import Properties
from syncpoint.problems import Problem, did_you_mean
from syncpoint.rules import Repeat, Rule, Template, bound_names, looks_like_rule
from syncpoint.settings.binding import find_setting, fold
from syncpoint.settings.document import Node

PROPERTY_NAMES = ("message_id", *Properties.__annotations__)
_REPEAT = ("for", "body", "where", "let")


def is_rule(node: Node) -> bool:
    return isinstance(node.value, str) and node.value.startswith("=") and not node.value.startswith("==")


class Templates:
    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems

    def rule(self, node: Node) -> Rule:
        """For a setting that is a rule with or without its `=`."""
        if not isinstance(node.value, str):
            self.problems.append(Problem(node.name_place, "expected a rule, not a list or mapping."))
            return Rule("[]", node.place)
        if is_rule(node):
            return Rule(node.value[1:], replace(node.place, column=node.place.column + 1))
        return Rule(node.value, node.place)

    def template(self, node: Node, names: Collection[str]) -> Template:
        """`names` are those that a rule could use here."""
        value = node.value
        if isinstance(value, list):
            return [self.template(item, names) for item in value]
        if isinstance(value, dict):
            if find_setting(value, "for") and find_setting(value, "body"):
                return self._repeat(value, names)
            return {key: self.template(item, names) for key, item in value.items()}
        if is_rule(node):
            return self.rule(node)
        if value.startswith("=="):
            return value[1:]
        if node.plain and looks_like_rule(value, names):
            message = (
                f'"{value}" looks like a rule without its "=". Write ={value}, or quote it if it is text.'
            )
            self.problems.append(Problem(node.place, message))
        return node.data()

    def mapping(self, node: Node | None, setting: str, names: Collection[str]) -> dict[str, Template]:
        if node is None:
            return {}
        if not isinstance(node.value, dict):
            self.problems.append(
                Problem(node.name_place, f'"{setting}" must be a mapping of names to values.')
            )
            return {}
        return {key: self.template(item, names) for key, item in node.value.items()}

    def properties(self, node: Node, names: Collection[str]) -> Template:
        if not isinstance(node.value, dict):
            return self.rule(node) if is_rule(node) else self.mapping(node, "properties", names)
        known = {fold(name): name for name in PROPERTY_NAMES}
        for key, item in node.value.items():
            if fold(key) not in known:
                hint = did_you_mean(key, PROPERTY_NAMES) or f" There are: {', '.join(PROPERTY_NAMES)}."
                self.problems.append(Problem(item.name_place, f'unknown property "{key}".{hint}'))
        return {known.get(fold(key), key): self.template(item, names) for key, item in node.value.items()}

    def _repeat(self, given: dict[str, Node], names: Collection[str]) -> Repeat:
        parts: dict[str, Any] = {fold(key): node for key, node in given.items()}
        for key, node in given.items():
            if fold(key) not in _REPEAT:
                message = f'"{key}" cannot stand beside "for" and "body". Move it into the "body".'
                self.problems.append(Problem(node.name_place, message))
        each = self.rule(parts["for"])
        names = visible_names(names, each, parts.get("let"))
        where = self.rule(parts["where"]) if "where" in parts else None
        return Repeat(
            each, self.template(parts["body"], names), where, self.mapping(parts.get("let"), "let", names)
        )


def visible_names(outer: Collection[str], each: Rule | None, let: Node | None) -> set[str]:
    lets = let.value if let and isinstance(let.value, dict) else ()
    return {*outer, *(bound_names(each) if each else ()), *lets}
