"""Planning what is particular to tables: parameters, deletions, replacements and returned columns."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from syncpoint.plan.flow import Flow
from syncpoint.plan.model import Output
from syncpoint.plan.review import CardReview
from syncpoint.plan.templates import Templates
from syncpoint.problems import MapError, Problem
from syncpoint.rules import CardRules, CompiledCard, Definitions, Rule, Template, compile_card
from syncpoint.settings.document import Node
from syncpoint.settings.models import OutputCard

_DELETES = "_row_is_deleted"


class Parameters(dict[str, Any]):
    """A query's parameters, all null. Each run works out their values from `rules`."""

    rules: CompiledCard


def plan_parameters(review: CardReview, node: Node) -> Parameters:
    body = Templates(review.problems).mapping(
        node, "parameters", {"run", *["params"] * bool(review.source.definitions.params)}
    )
    parameters = Parameters.fromkeys(body)
    assert isinstance(parameters, Parameters)
    try:
        rules = CardRules(
            "parameters", review.place("parameters"), body=body, definitions=review.source.definitions
        )
        parameters.rules = compile_card(rules, {}, review.source.functions)
    except MapError as error:
        review.problems.extend(error.problems)
    return parameters


def sparing_deletions(rules: CardRules, settings: OutputCard) -> CardRules:
    """Rewrite the card so that a deletion computes only its key, because a tombstone has no other fields."""
    key = settings.upsert or settings.replace_by or ()

    def spared(template: Template) -> Template:
        if isinstance(template, Rule):
            place = dataclasses.replace(template.place, column=template.place.column - 1)
            return Rule(f"({template.text}\n) if not {_DELETES} else null", place)
        if isinstance(template, Mapping):
            return {name: spared(part) for name, part in template.items()}
        return list(map(spared, template)) if isinstance(template, list) else template

    definitions = rules.definitions or Definitions()
    blocks = dict(definitions.blocks)

    def fields(template: Any) -> Any:
        if isinstance(template, Rule) and (block := definitions.called_by(template)):
            # Only a copy of the block handles the deletion, so that other calls of the block do not change.
            copy = f"_sparing_{block.name}"
            blocks[copy] = replace(block, takes=(_DELETES, *block.takes), body=fields(block.body))
            return Rule(f"{copy}({_DELETES}, {template.text.partition('(')[2]}", template.place)
        if not isinstance(template, Mapping):
            return template
        return {name: part if name in key else spared(part) for name, part in template.items()}

    test = rules.extras["delete_when"]
    body = fields(rules.body)
    return replace(
        rules,
        let={**rules.let, _DELETES: test},
        body=body,
        definitions=dataclasses.replace(definitions, blocks=blocks),
        set=fields(rules.set),
        extras={**rules.extras, "delete_when": Rule(_DELETES, rules.place)},
    )


def table_faults(flow: Flow) -> Iterator[Problem]:
    for output in flow.outputs.values():
        if output.settings.returning and (fault := _why_not_returning(flow, output)):
            yield Problem(output.place, f'"{output.name}" has returning, {fault}')
        if flow.replaces_as_a_whole(output) and flow.inputs[output.root or ""].bursts and not output.integral:
            yield Problem(
                output.place,
                f'the records of "{output.root}" that share a key replace its rows together, and a burst '
                f'could split them. Remove "card_mode: burst" from "{output.root}".',
            )


def _why_not_returning(flow: Flow, output: Output) -> str | None:
    if not output.destination or output.destination.card.routed:
        return 'so its "to" must name one table.'
    if any(card.is_served for card in flow.inputs.values()):
        return "but a service writes only when its caller commits, which is too late to read the columns."
    if output.scope == "card" or output.settings.on_failure == "commit":
        return 'so it must commit with the cards that read it. Remove its "adapter_scope" and "on_failure".'
    late = next((other for other in flow.outputs.values() if other.integral), None)
    if late and output.scope == "map" and not output.integral:
        return f'but is written only at the end, with "{late.name}". Give it "card_mode: integral".'
    for other in (
        flow.carried_apart(output) if output.destination.endpoint.capabilities.reuses_identities else ()
    ):
        ends = [each.destination for each in flow.outputs.values() if each.destination]
        own = [end for end in ends if end.endpoint.resource == output.destination.endpoint.resource]
        if other.destination and any(flow.depends_on(other.destination, end, surely=True) for end in own):
            return (
                f'and "{other.name}" must commit first, since the map reads a table that it writes. This '
                "database could then give the key to another row. Make the key in a rule, as with uuid4()."
            )
    for other in flow.carriers(output):
        if other.service:
            return f'and "{other.name}" would call with a key that may still be rolled back. Use "to" there.'
        if (other.scope, other.settings.on_failure) != (output.scope, "rollback"):
            return (
                f'and "{other.name}" could commit a key that is then rolled back. '
                'Give both the same "adapter_scope" and "on_failure".'
            )
    return None
