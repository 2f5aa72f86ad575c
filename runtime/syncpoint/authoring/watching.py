"""A copy of a plan whose cards tell a probe the value of each let and field."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from syncpoint.plan.model import Output, Plan
from syncpoint.problems import Place
from syncpoint.rules import ABSENT, CardRules, Definitions, Repeat, Rule, Template
from syncpoint.rules.probe import Probe, Watched
from syncpoint.settings.binding import setting_of
from syncpoint.settings.document import Node
from syncpoint.settings.maps import MapSource


def watched_plan(plan: Plan) -> tuple[Plan, dict[str, Probe]]:
    """It has none of the shortcuts that drop values early, and nothing that commits."""
    probes = {name: Probe() for name, output in plan.outputs.items() if not output.acknowledges}
    outputs = {
        name: _watched_output(plan.outputs[name], probe, plan.source) for name, probe in probes.items()
    }
    bare = replace(plan, streamed=None, links=(), replies_kept=frozenset(), covering_scope=None)
    return replace(bare, outputs=outputs), probes


def _watched_output(output: Output, probe: Probe, source: MapSource) -> Output:
    rules = _watched_card(output.rules.rules, output)
    build = output.rules.probed(replace(rules, definitions=watched_blocks(rules.definitions, source)), probe)
    return replace(output, rules=replace(output.rules, build=build, binding_build=lambda: build))


def watched_blocks(definitions: Definitions | None, source: MapSource) -> Definitions | None:
    blocks = {}
    for name, block in definitions.blocks.items() if definitions else ():
        stated, _ = source.defined[block.name]
        body = watched(block.body, block.name, stated.body, block.place)
        blocks[name] = replace(block, let=watched_lets(block.let, stated.let, block.place), body=body)
    return definitions and dataclasses.replace(definitions, blocks=blocks)


def _watched_card(rules: CardRules, output: Output) -> CardRules:
    settings, place = output.settings, rules.place
    extras = {
        name: watched(template, name, getattr(settings, name, None), place)
        for name, template in rules.extras.items()
        if name != "delete_when"
    }
    lets = watched_lets(rules.let, settings.let, place)
    if settings.delete_when:
        # The plan has moved this rule to a last let, which is none of the author's.
        own = list(lets)[-1]
        lets[own] = watched(rules.let[own], "delete_when", settings.delete_when, place)
    return replace(
        rules,
        let=lets,
        body=ABSENT if rules.body is ABSENT else watched(rules.body, "body", settings.body, place),
        set=rules.set and watched(rules.set, "set", settings.set, place),
        extras={**rules.extras, **extras},
    )


def watched_lets(lets: Mapping[str, Template], node: Node | None, place: Place) -> dict[str, Template]:
    return {name: watched(part, f"let {name}", _part(node, name), place) for name, part in lets.items()}


def watched(template: Template, name: str, node: Node | None, place: Place) -> Template:
    """`node` is where the template was read from. Only that knows the place of a literal."""
    place = node.place if isinstance(node, Node) else place
    match template:
        case Rule():
            return Watched(template, name, template.place)
        case Repeat():
            body = watched(template.body, f"{name}[]", node and setting_of(node, "body"), place)
            lets = watched_lets(template.let, node and setting_of(node, "let"), place)
            return Watched(replace(template, body=body, let=lets), name, template.each.place)
        case Mapping() if template:
            return {k: watched(part, f"{name}.{k}", _part(node, k), place) for k, part in template.items()}
        case list() if template:
            return [watched(part, f"{name}[{n}]", _part(node, n), place) for n, part in enumerate(template)]
    return Watched(template, name, place)


def _part(node: Node | None, key: Any) -> Node | None:
    parts = node.value if isinstance(node, Node) else None
    if isinstance(parts, list) and isinstance(key, int):
        return parts[key] if key < len(parts) else None
    return parts.get(key) if isinstance(parts, dict) else None
