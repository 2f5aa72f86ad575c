"""What a map remembers between messages, and what that asks of the rest of the map.

The state changes in the same write as the commit record. So there must be one commit that covers the
remembering inputs and all the outputs, and no number may be shown before it.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from syncpoint.plan.flow import Flow
from syncpoint.plan.model import Input, Link, Output, StateUse
from syncpoint.plan.review import CardReview
from syncpoint.plan.templates import Templates
from syncpoint.problems import MapError, Problem
from syncpoint.rules import CardRules, CompiledCard, Rule, compile_card, rejected_card
from syncpoint.settings.maps import MapSource
from syncpoint.settings.models import InputCard

_UNCOUNTED = ' Or state the control numbers in the map, with "counters: false".'
GROUPS = "groups"
"""What an `until` rule goes through."""


def plan_until(review: CardReview, settings: InputCard) -> CompiledCard | None:
    if not (settings.collect and settings.collect.until):
        return None
    rule = Templates(review.problems).rule(settings.collect.until)
    rules = CardRules("until", rule.place, Rule(f"group in {GROUPS}", rule.place), where=rule, body=True)
    rules = replace(rules, definitions=review.source.definitions)
    try:
        compiled = compile_card(rules, {GROUPS: "list"}, review.source.functions)
    except MapError as error:
        review.problems.extend(error.problems)
        return None
    if compiled.counters or compiled.reads != {GROUPS} or not compiled.only_loops:
        review.problems.append(Problem(rule.place, '"until" can look only at "group".'))
    return compiled


def plan_state(source: MapSource, flow: Flow, links: Sequence[Link], problems: list[Problem]) -> StateUse:
    inputs, outputs = flow.inputs, flow.outputs
    for card in inputs.values():
        for route, message in _input_faults(card, flow):
            problems.append(Problem(source.bound.place("inputs", card.name, *route), message))
    problems.extend(_reporting_faults(flow))
    numbered: set[str] = set()
    for output in outputs.values():
        if output.counters or not numbered.isdisjoint(output.cards.values()):
            numbered.add(output.name)
    reserving = _reserving([output for output in outputs.values() if output.name in numbered])
    unique = frozenset(name for name, card in inputs.items() if card.settings.unique_by)
    collecting = frozenset(name for name, card in inputs.items() if card.settings.collect)
    settling: list[Input | Output] = [
        *(card for card in inputs.values() if card.commits or card.name in unique | collecting),
        *(output for output in outputs.values() if output.destination or output.joins_caller),
    ]
    scope = settling[0].scope if settling else "map"
    odd = [c for c in settling if c.scope not in {scope} - {"card"} or c.settings.on_failure != "rollback"]
    is_service = any(card.is_served for card in inputs.values())
    users: list[Input | Output] = [inputs[name] for name in sorted(unique | collecting)]
    users += [output for output in outputs.values() if output.name in numbered]
    if users:
        problems.extend(
            _commit_faults(users[0], odd, is_service, [outputs[name] for name in numbered - reserving])
        )
    may_defer = not (odd or is_service or _would_lose_workers(source, links))
    deferring = frozenset(name for name, card in inputs.items() if may_defer and _can_defer(card, flow))
    if not (users or deferring):
        return StateUse()
    counters = frozenset[str]().union(*(output.counters for output in outputs.values()))
    return StateUse(scope, unique, collecting, deferring, frozenset(numbered), counters, reserving)


def _reserving(numbered: Sequence[Output]) -> frozenset[str]:
    """A number can be reserved only if it is drawn for one specific input message."""
    others: set[str] = set()
    for output in numbered:
        is_plain = output.driver and output.root and not (output.reports or output.exchange)
        if (output.counters and not is_plain) or not others.isdisjoint(output.cards.values()):
            others.add(output.name)
    found = [output for output in numbered if output.name not in others]
    is_shown = any(output.end and output.end.endpoint.capabilities.takes_requests for output in found)
    is_shown = is_shown or any(output.service and not output.joins_caller for output in found)
    return frozenset(output.name for output in found if is_shown)


def _input_faults(card: Input, flow: Flow) -> Iterator[tuple[tuple[str, ...], str]]:
    settings = card.settings
    if "unique_for" in settings.model_fields_set and not settings.unique_by:
        yield ("unique_for",), '"unique_for" needs "unique_by".'
    yield from _tracking_faults(card)
    for name in (name for name in ("unique_by", "collect") if getattr(settings, name)):
        if card.is_table:
            yield (name,), f'this card is a lookup table, so "{name}" does not apply.'
        elif not card.bursts and any(other.bursts for other in flow.inputs.values()):
            yield (name,), f'every burst rereads this card. With "{name}" it needs "card_mode: burst" too.'
    if not (collect := settings.collect):
        return
    if not (collect.until or collect.timeout):
        yield ("collect",), 'no group would ever end. Add "until", or a "timeout" with "on_timeout: release".'
    elif not collect.until and collect.on_timeout == "reject":
        yield ("collect",), 'with no "until", every group would be rejected. Add "on_timeout: release".'
    elif "on_timeout" in collect.model_fields_set and not collect.timeout:
        yield ("collect", "on_timeout"), '"on_timeout" needs a "timeout".'
    if card.endpoint.capabilities.counts_tries or settings.trigger:
        way = '"trigger"' if settings.trigger else "the outbound queue, which makes its own bundles"
        yield ("collect",), f'"collect" cannot be used with {way}.'
    elif not settings.error_queue and collect.timeout and collect.on_timeout == "reject":
        yield ("collect",), 'a group that times out is rejected, so the card needs an "error_queue".'
    for output in flow.outputs.values():
        others = [name for name in output.takes - {card.name} if flow.inputs[name].consumed]
        if output.sends and card.name in output.takes and output.root != card.name and others:
            message = (
                f'"{output.name}" could leave a complete group unused. Give it "for: group in {card.name}".'
            )
            yield ("collect",), message


def _tracking_faults(card: Input) -> Iterator[tuple[tuple[str, ...], str]]:
    paths, name = card.settings.track, card.source_card.format.name
    if paths is None:
        if "track_for" in card.settings.model_fields_set:
            yield ("track_for",), '"track_for" needs "track".'
    elif card.is_table:
        yield ("track",), 'this card is a table that rules look into, so "track" does not apply.'
    elif paths and name in ("bytes", "text") and not card.source_card.format_for:
        yield ("track",), f'the format {name} has no fields. To track by message id alone, use "track: []".'
    for path in paths or ():
        if path.startswith("=") or "" in path.strip().split("."):
            yield (
                ("track",),
                f'"{path}" is no field. Name a field, or a path such as customer.id, and no rule.',
            )


def _reporting_faults(flow: Flow) -> Iterator[Problem]:
    for output in flow.outputs.values():
        for name in filter(None, map(rejected_card, output.cards.values())):
            if (card := flow.inputs.get(name)) is None:
                yield Problem(
                    output.place, f'rejected() takes the name of an input, and "{name}" is not one.'
                )
            elif card.is_served:
                yield Problem(output.place, "a service already answers a failed request with an error.")
            elif card.error_queue is None:
                message = f'"{name}" has no "error_queue", so a rejection fails the run. Add one.'
                yield Problem(output.place, message)
            elif "card" in (card.scope, output.scope) or card.settings.on_failure == "commit":
                message = (
                    f'"{output.name}" commits with the rejections of "{name}", so neither can have '
                    '"adapter_scope: card", and the input cannot have "on_failure: commit".'
                )
                yield Problem(output.place, message)
        if output.reports and output.service:
            yield Problem(output.place, 'a rejection cannot be the cause of a "call". Use "to".')


def _drawing(output: Output) -> str:
    if output.acknowledges:
        return '"acknowledge"'
    return f"the numbering of {output.format.name}" if output.exchange else "next_number()"


def _commit_faults(
    user: Input | Output, odd: Sequence[Input | Output], is_service: bool, numbered: Sequence[Output]
) -> Iterator[Problem]:
    what = (
        _drawing(user)
        if isinstance(user, Output)
        else '"unique_by"'
        if user.settings.unique_by
        else '"collect"'
    )
    way_out = _UNCOUNTED if isinstance(user, Output) and user.exchange and not user.acknowledges else ""
    if is_service:
        yield Problem(user.place, f"a service's work waits for its caller, so it cannot use {what}.{way_out}")
        return
    for card in odd[:1]:
        message = (
            f"{what} changes the state in the commit of the inputs and outputs, so they must all have "
            'the same "adapter_scope", "map" or "burst", and none can have "on_failure: commit".'
        )
        yield Problem(card.place, message + way_out)
    for output in numbered:
        if output.service and not output.joins_caller:
            message = (
                "this call is made before its number is committed, and the number belongs to no single "
                'input message. Draw it in a card with "for: item in CARD", or use "to".'
            )
            yield Problem(output.place, message)


def _would_lose_workers(source: MapSource, links: Sequence[Link]) -> bool:
    """For exactly once, a retry from the state would need markers that only one worker can write."""
    return source.bound.settings.delivery == "exactly_once" and any(
        link.inputs and link.connector.capabilities.markers != "shared" and not end.is_error_queue
        for link in links
        for end in link.destinations
    )


def _can_defer(card: Input, flow: Flow) -> bool:
    """Whether the card's messages are processed independently, and in any order."""
    settings = card.settings
    waits = flow.ordering == "none" and settings.retries > 0 and any(settings.retry_delay)
    is_plain_queue = (
        card.is_queue and card.consumed and not (card.claims or settings.trigger or settings.collect)
    )
    is_seen_once = card.bursts or not any(other.bursts for other in flow.inputs.values())
    is_alone = card.name not in flow.totalled and card.name not in flow.joined
    # An acknowledgement reports its message's last try, and commits with the source.
    waits = waits and not settings.acknowledge
    return waits and is_plain_queue and is_seen_once and is_alone and card.error_queue is not None
