"""How much of each input must be decoded, and when."""

from collections.abc import Collection, Mapping

from syncpoint.adapter.cards import Shape
from syncpoint.plan.model import Input, Output
from syncpoint.rules.shapes import merged


def parsed_inputs(inputs: Mapping[str, Input], outputs: Mapping[str, Output]) -> frozenset[str]:
    needed = {name for name, card in inputs.items() if card.schema or card.is_table or card.settings.fields}
    needed |= {name for name, card in inputs.items() if card.source_card.format.validates}
    for output in reversed(list(outputs.values())):
        needed.update(output.cards[name] for name in output.rules.parses if name in output.cards)
        if output.forwards:
            root = inputs.get(output.root or "")
            as_it_came = not output.sends or (root is not None and output.passes_unchanged(root))
            if not (output.driver and output.rules.one_per_row):
                needed.update(output.cards.values())
            elif (output.name in needed and not output.service) or output.schema or not as_it_came:
                needed.add(output.driver)
        if output.rules.uses_source:
            needed.update(output.needs)
    return frozenset(needed & inputs.keys())


def streamed_input(
    inputs: Mapping[str, Input], outputs: Mapping[str, Output], sized: Collection[str]
) -> str | None:
    first, *later = outputs.values()
    card = inputs.get(first.driver or "")
    if not (card and first.rules.streams) or card.schema or card.is_served or card.scope == "card":
        return None
    # The guess at a lookup's keys goes through the values too. Those of a small burst are decoded once.
    is_small = card.name in sized and not card.is_queue
    if is_small and any(inputs[first.cards[name]].settings.lookup_by for name in first.rules.lookups):
        return None
    if first.integral or any(
        o.integral or o.rules.uses_source or card.name in o.cards.values() for o in later
    ):
        return None
    is_read_once = card.bursts or not any(other.bursts for other in inputs.values())
    return card.name if is_read_once else None


def input_shapes(
    inputs: Mapping[str, Input], outputs: Mapping[str, Output], whole: Collection[str]
) -> dict[str, Shape]:
    """For the inputs of which rules see only some fields. The state needs all of those in `whole`."""
    if any(output.integral or output.rules.uses_source for output in outputs.values()):
        return {}
    shapes: dict[str, Shape] = {
        name: {}
        for name, card in inputs.items()
        if not (name in whole or card.schema or card.is_table or card.is_served or card.scope == "card")
    }
    read = {card for output in outputs.values() for card in output.cards.values()}
    for output in outputs.values():
        driver = inputs.get(output.driver or "")
        passes_bodies = bool(driver and output.passes_unchanged(driver) and output.rules.one_per_row)
        passes_bodies &= not (output.name in read or output.schema or output.service or output.exchange)
        for name, shape in output.rules.shapes(passes_bodies).items():
            if (card := output.cards.get(name, "")) in shapes:
                shapes[card] = merged(shapes[card], shape)
    return {name: shape for name, shape in shapes.items() if shape}
