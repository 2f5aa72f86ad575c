"""Planning for formats that number their envelopes, and acknowledge what they read."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from syncpoint.formats.exchange import exchange_of
from syncpoint.plan.model import Input, Link, Output
from syncpoint.plan.outputs import plan_output
from syncpoint.plan.review import CardReview
from syncpoint.problems import Problem
from syncpoint.settings.maps import MapSource
from syncpoint.settings.models import OutputCard


def plan_acknowledgements(
    source: MapSource, name: str, card: Input, earlier: Mapping[str, Output], problems: list[Problem]
) -> Output | None:
    settings: OutputCard = source.bound.settings.outputs[name]
    if fault := _obstacle(card):
        problems.append(Problem(source.bound.place("inputs", card.name, "acknowledge"), fault))
        return None
    own = {"format": card.source_card.format.name}
    if "encoding" in card.settings.model_fields_set:
        own["encoding"] = card.settings.encoding
    trial = CardReview(source, "outputs", name, settings, [])
    endpoint = trial.endpoint("to", card.settings.acknowledge or "")
    if endpoint and endpoint.capabilities.joins_records:
        own["on_success"] = "append"
    settings = settings.model_copy(update=own)
    review = CardReview(source, "outputs", name, settings, problems)
    output = plan_output(review, settings, {card.name: card}, earlier)
    if not (output and (end := output.destination)):
        return None
    if end.endpoint.capabilities.holds_rows or str(end) == str(card.endpoint):
        review.refuse("to", f"acknowledgements cannot go to {end}. Use a queue or a file of their own.")
    return replace(
        output,
        destination=replace(end, card=dataclasses.replace(end.card, single=False)),
        needs=frozenset([card.name]),
        reports=frozenset([card.name]),
        acknowledges=card.name,
    )


def _obstacle(card: Input) -> str | None:
    settings, name = card.settings, card.source_card.format.name
    if not exchange_of(card.source_card.format):
        return f'{name} has no acknowledgements. Use a "format" that has them, or remove "acknowledge".'
    if card.is_table or card.is_served or settings.collect:
        return '"acknowledge" cannot be used with "index_by", "collect" or "caller_mode: server".'
    if card.scope == "card" or settings.on_failure == "commit":
        return (
            '"acknowledge" commits with the work, so the card cannot have "adapter_scope: card" or '
            '"on_failure: commit".'
        )
    if not card.error_queue:
        return 'a rejection would fail the run, and the partner would never hear of it. Add an "error_queue".'
    return None


def exchange_faults(source: MapSource, inputs: Mapping[str, Input]) -> Iterator[Problem]:
    for card in inputs.values():
        exchange, fields = exchange_of(card.source_card.format), card.settings.unique_by
        if exchange and fields and card.marks_positions and (fault := exchange.unique_by_fault(fields)):
            yield Problem(source.bound.place("inputs", card.name, "unique_by"), fault)
        if card.settings.acknowledge and not card.bursts and any(other.bursts for other in inputs.values()):
            message = 'every burst rereads this card. With "acknowledge" it needs "card_mode: burst" too.'
            yield Problem(source.bound.place("inputs", card.name, "acknowledge"), message)


def acknowledgements_last(links: Sequence[Link], outputs: Mapping[str, Output]) -> list[Link]:
    """Order them last among the sessions that only write, because the others may still refuse a document."""

    def is_own(link: Link) -> bool:
        return all(not end.is_error_queue and outputs[end.owner].acknowledges for end in link.destinations)

    writers = iter(sorted((link for link in links if not link.inputs), key=is_own))
    return [link if link.inputs else next(writers) for link in links]
