"""From a map's `define`, `include` and `params` to what its rules can use."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from syncpoint.plan.doomed_rules import doomed_rules
from syncpoint.plan.request_paths import PATH_FUNCTIONS
from syncpoint.plan.templates import Templates
from syncpoint.problems import Problem
from syncpoint.rules import Block, is_built_in, is_name
from syncpoint.settings.binding import entries_of, setting_of
from syncpoint.settings.document import Node
from syncpoint.settings.maps import MapSource

_NAMES = 'Use letters, digits and "_", and no keyword.'


def with_blocks(source: MapSource) -> MapSource:
    """Its blocks as the rule compiler takes them. Their faults join the source's own."""
    settings, problems, blocks = source.bound.settings, list(source.problems), {}
    cards = {*settings.inputs, *settings.outputs}
    if "params" in cards and settings.params:
        message = 'a card is named "params", so rules could not read these. Rename the card.'
        problems.append(Problem(source.bound.place("params"), message))
    for name, (stated, node) in source.defined.items():
        if clash := _clash(source, name):
            problems.append(Problem(node.name_place, clash))
            continue
        problems += _wrong_takes(stated.takes, node)
        problems += doomed_rules(node, source.functions, stated.takes)
        # A stand-in for a wrong name, so that the calls still have the right number of arguments.
        takes = tuple(
            taken if is_name(taken) and taken not in stated.takes[:index] else f"_wrong_{index}"
            for index, taken in enumerate(stated.takes)
        )
        # Not the map's cards: text in a shared block must not look like a rule to only some maps.
        names, templates = {*takes, *entries_of(stated.let), "run", "params"}, Templates(problems)
        let = templates.mapping(stated.let, "let", names)
        blocks[name] = Block(name, node.name_place, takes, let, templates.template(stated.body, names))
    return replace(
        source, definitions=dataclasses.replace(source.definitions, blocks=blocks), problems=tuple(problems)
    )


def _clash(source: MapSource, name: str) -> str | None:
    settings = source.bound.settings
    if not is_name(name):
        return f'"{name}" cannot name a block. {_NAMES}'
    if name in source.functions:
        return f'"{name}" is a function in {settings.functions} too. Rename one of them.'
    if is_built_in(name) or name in (*PATH_FUNCTIONS, "run", "params"):
        return f'"{name}" is built in. Give the block another name.'
    for group in ("inputs", "outputs"):
        if name in getattr(settings, group):
            return f'"{name}" is the card at {source.bound.place(group, name)} too. Rename one of them.'
    return None


def _wrong_takes(takes: list[str], block: Node) -> Iterator[Problem]:
    place = (setting_of(block, "takes") or block).name_place
    for index, name in enumerate(takes):
        if not is_name(name):
            yield Problem(place, f'"{name}" cannot name an argument. {_NAMES}')
        elif name in takes[:index]:
            yield Problem(place, f'the block takes "{name}" twice. Rename one of them.')
    for name, node in entries_of(setting_of(block, "let")).items():
        if name in takes:
            yield Problem(node.name_place, f'"{name}" is in "takes" too. Give the let another name.')
