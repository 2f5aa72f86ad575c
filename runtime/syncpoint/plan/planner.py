"""Builds a plan from checked settings."""

import re
from collections.abc import Iterator, Mapping, Sequence

from syncpoint.plan.calls import as_service, sender_faults, service_faults, with_waiting_senders
from syncpoint.plan.decoding import input_shapes, parsed_inputs, streamed_input
from syncpoint.plan.definitions import with_blocks
from syncpoint.plan.delivery import Guarantees
from syncpoint.plan.doomed_rules import unknown_files
from syncpoint.plan.exchanges import acknowledgements_last, exchange_faults, plan_acknowledgements
from syncpoint.plan.expectations import plan_expectations
from syncpoint.plan.flow import Flow
from syncpoint.plan.inputs import plan_input
from syncpoint.plan.model import CardGroup, Delivery, Input, Output, Plan
from syncpoint.plan.ordering import contradictions
from syncpoint.plan.outputs import plan_output
from syncpoint.plan.review import CardReview
from syncpoint.plan.schedule import plan_schedule
from syncpoint.plan.state import plan_state
from syncpoint.plan.tables import table_faults
from syncpoint.plan.telemetry import span_cautions
from syncpoint.plan.transactions import blocked_writers, group, link, tell_twins_apart
from syncpoint.problems import MapError, Problem
from syncpoint.settings.acknowledging import acknowledging_card
from syncpoint.settings.maps import MapSource


def make_plan(source: MapSource) -> Plan:
    """Raises MapError with every problem of the map."""
    source = with_blocks(source)
    inputs, outputs = _plan_cards(with_waiting_senders(as_service(source)))
    outputs = tell_twins_apart(outputs)
    cards: dict[str, Input | Output] = {**inputs, **outputs}
    flow = Flow(inputs, outputs, source.bound.settings.ordering)
    unmarked, problems = acknowledgements_last(link(flow), outputs), list(exchange_faults(source, inputs))
    state = plan_state(source, flow, unmarked, problems)
    if problems:
        raise MapError(problems)
    guarantees = Guarantees(source.name, source.identity, source.bound.settings.delivery, flow, state)
    links = guarantees.with_markers(unmarked)
    delivery = guarantees.pairs(links)
    problems = [
        *blocked_writers(links, cards),
        *contradictions(source, inputs),
        *table_faults(flow),
        *service_faults(source, inputs, outputs),
        *sender_faults(source, inputs, guarantees.settle_early),
        *guarantees.doubtful_parts(),
        *guarantees.overwritten_joins(),
    ]
    files = [name for name, card in inputs.items() if card.endpoint.capabilities.joins_records]
    for name in outputs:
        if node := source.bound.nodes.get(("outputs", name)):
            problems += unknown_files(node, files)
    schedule = plan_schedule(source, problems)
    expected = plan_expectations(source, [name for name, card in inputs.items() if card.consumed], problems)
    demand = source.bound.place("delivery")
    for pair in delivery:
        if guarantees.is_demanded(pair) and pair.guarantee != "exactly_once":
            message = f'"{pair.input}" to "{pair.output}" cannot be exactly once. {pair.reason}'
            problems.append(Problem(demand, message))
    if not source.bound.settings.map and any(s.markers and s.connector.capabilities.remote for s in links):
        message = f'commit markers are kept under the name of the map. Add "map: {source.name}" at the top.'
        problems.append(Problem(demand, message))
    for marked in (s for s in links if s.markers and source.bound.settings.workers > 1):
        if marked.connector.capabilities.remote and marked.connector.capabilities.markers == "exclusive":
            message = (
                f'only one worker can write commit markers for {marked}. Remove "workers", or "delivery".'
            )
            problems.append(Problem(source.bound.place("workers"), message))
    if problems:
        raise MapError(problems)
    transactions, streamed = group(list(cards.values())), streamed_input(inputs, outputs, flow.sized)
    # After an error a card runs again on whole values. An author's function could notice that.
    whole = inputs.keys() if flow.own_lookups or source.functions else state.unique | state.holding
    return Plan(
        source=source,
        name=source.name,
        limits=source.limits,
        inputs=inputs,
        outputs=outputs,
        parsed=parsed_inputs(inputs, outputs) | state.unique | state.collecting,
        streamed=None if flow.own_lookups or streamed in state.unique | state.holding else streamed,
        shapes=input_shapes(inputs, outputs, whole),
        encoded_early=_encoded_early(outputs),
        transactions=transactions,
        links=links,
        recorded=guarantees.recorded(links),
        covering_scope=guarantees.covering_scope,
        covered_alone=guarantees.covered_alone(),
        replies_kept=guarantees.replies_kept(),
        resumable=guarantees.resumable(),
        continued=guarantees.continued,
        settle_early=guarantees.settle_early,
        totalled=flow.totalled,
        joined=flow.joined,
        reruns=guarantees.reruns,
        divisible=flow.divisible,
        sized=flow.sized,
        own_lookups={name: tuple(o.name for o in writers) for name, writers in flow.own_lookups.items()},
        state=state,
        delivery=tuple(map(guarantees.as_promised, delivery)),
        schedule=schedule,
        expected=expected,
        cautions=tuple(sorted({*_cautions(flow, transactions, delivery), *span_cautions(source)})),
    )


def _plan_cards(source: MapSource) -> tuple[dict[str, Input], dict[str, Output]]:
    settings, problems = source.bound.settings, list(source.problems)
    for section, names in (("inputs", settings.inputs), ("outputs", settings.outputs)):
        for name in names:
            place = source.bound.place(section, name)
            if section == "outputs" and name in settings.inputs:
                problems.append(Problem(place, f'an input is named "{name}" too. Rename one of them.'))
            elif name == "run" or not re.fullmatch(r"[\w-]{1,64}", name):
                message = (
                    'the name of a card takes up to 64 letters, digits, "_" or "-", and cannot be "run".'
                )
                problems.append(Problem(place, message))
    inputs: dict[str, Input] = {}
    outputs: dict[str, Output] = {}
    for name, reading in settings.inputs.items():
        review = CardReview(source, "inputs", name, reading, problems)
        if planned_input := plan_input(review, reading):
            inputs[name] = planned_input
        review.refuse_misplaced_rules()
    answered = {acknowledging_card(name): name for name, card in settings.inputs.items() if card.acknowledge}
    for name, writing in settings.outputs.items():
        if name in answered:
            card = inputs.get(answered[name])
            if card and (answers := plan_acknowledgements(source, name, card, outputs, problems)):
                outputs[name] = answers
            continue
        review = CardReview(source, "outputs", name, writing, problems)
        if planned_output := plan_output(review, writing, inputs, outputs):
            outputs[name] = planned_output
        review.refuse_misplaced_rules()
    if not problems and not any(output.sends and not output.acknowledges for output in outputs.values()):
        message = 'no output has a "to", so the map would consume its input and write nothing.'
        problems.append(Problem(source.bound.place("outputs"), message))
    if problems := problems or source.definitions.faults():
        raise MapError(problems)
    return inputs, outputs


def _encoded_early(outputs: Mapping[str, Output]) -> frozenset[str]:
    read = {card for output in outputs.values() for card in output.cards.values()}
    return frozenset(
        name
        for name, output in outputs.items()
        if output.driver and output.destination and not output.schema and name not in read
        if not (output.settings.returning or output.settings.delete_when)
        if output.rules.can_drain and output.format.json_bodies
    )


def _cautions(
    flow: Flow,
    transactions: Sequence[CardGroup],
    delivery: Sequence[Delivery],
) -> Iterator[Problem]:
    inputs, outputs = flow.inputs, flow.outputs
    cards: dict[str, Input | Output] = {**inputs, **outputs}
    for pair in delivery:
        if pair.guarantee == "may_lose":
            yield Problem(inputs[pair.input].place, f"messages can be lost: {pair.reason}")
    for source in inputs.values():
        is_read = source.is_served or any(o.sends and source.name in o.needs for o in outputs.values())
        if source.consumed and not is_read:
            yield Problem(source.place, f'no output reads "{source.name}", so all its messages are filtered.')
        if source.settings.collect and not (source.consumed or source.settings.unique_by):
            message = (
                f"{source.endpoint} is kept, so each run adds its records to the waiting groups again. "
                'If its content can repeat, add "unique_by".'
            )
            yield Problem(source.place, message)
    for output in outputs.values():
        for card in flow.looked_up_and_written(output):
            message = (
                f'lookups in "{card.name}" do not see what "{output.name}" writes until it commits, so two '
                'messages with one key can both get the old row. To avoid that, use "lookup_by" in a map '
                'that loops over one input, with no totals, "adapter_scope: card" or "on_failure: commit".'
            )
            yield Problem(card.place, message)
    for transaction in transactions:
        first, *rest = transaction.cards
        for name in rest:
            if cards[name].settings.transaction_timeout not in (None, transaction.timeout):
                message = f'this transaction_timeout has no effect: "{first}" begins the transaction.'
                yield Problem(cards[name].place, message)
