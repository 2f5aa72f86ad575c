"""Planning an input card."""

import dataclasses
from functools import partial

from msgspec.structs import replace

from syncpoint.adapter import SourceCard, TargetCard
from syncpoint.formats import FormatOptions, format_of, make_format
from syncpoint.plan.model import Input
from syncpoint.plan.review import CardReview
from syncpoint.plan.state import plan_until
from syncpoint.plan.tables import plan_parameters
from syncpoint.plan.verification import plan_checks
from syncpoint.settings.models import InputCard, MapFile
from syncpoint.transaction.model import Destination, Endpoint


def plan_input(review: CardReview, settings: InputCard) -> Input | None:
    _check_alone(review, settings)
    endpoint = review.endpoint("from", settings.address)
    if endpoint is None:
        return None
    connector = endpoint.connector
    capabilities = connector.adapter.source_capabilities(
        connector.resource, endpoint.name, review.stated_for_adapter()
    )
    if settings.caller_mode == "server":
        # A service writes its outputs from its record, not in the request's transaction. The record
        # identifies each message, and knows when the message is finished.
        doubt = capabilities.assumption if capabilities.answers_senders else None
        capabilities = dataclasses.replace(
            capabilities, atomic=False, identity="all", confirms_acks=True, assumption=doubt
        )
    endpoint = replace(endpoint, connector=replace(connector, capabilities=capabilities))
    is_file, is_claimed = capabilities.joins_records, capabilities.work == "claimed"
    keep = settings.on_success == "keep" or not (settings.on_success or capabilities.consumes_by_default)
    varies = is_file and is_claimed and not settings.format and not format_of(endpoint.name)
    limit = review.source.limits.held_messages
    stated = review.adapter_settings(endpoint)
    if stated.get("parameters"):
        stated["parameters"] = plan_parameters(review, settings.parameters)
    card = SourceCard(
        name=endpoint.name,
        format=review.format(endpoint.name if is_file else None, settings.index_by, quietly=varies),
        format_for=partial(review.format, quietly=True) if varies else None,
        # A name that is stored on a server must be the name that the map sets.
        consumer=review.source.name
        if capabilities.remote or capabilities.needs_map_name
        else review.source.identity,
        keep=keep,
        resume=capabilities.work != "none"
        and (not keep or (not is_claimed and _can_resume(review, settings))),
        retries=settings.retries,
        fetch_unit=settings.fetch_unit,
        quantity=_most_fetched(settings),
        most_held=min(limit, capabilities.most_held or limit),
        settings=stated,
        commits_each_burst=settings.adapter_scope == "burst" and not keep,
    )
    error_queue = _plan_error_queue(review, settings, endpoint)
    checks = tuple(plan_checks(review, settings.verify))
    parts = (review.schema(), error_queue, checks, plan_until(review, settings))
    planned = Input(review.name, review.place(), settings, endpoint, card, *parts)
    review.ask_adapter("from", endpoint, card)
    _check_against_resource(review, planned)
    return planned


def _can_resume(review: CardReview, settings: InputCard) -> bool:
    """Whether a kept file can resume at its last commit. All output from the earlier records must be durable,
    and no other input may be read in bursts alongside it."""
    whole = review.source.bound.settings
    if settings.index_by or settings.on_failure == "commit" or settings.adapter_scope == "card":
        return False
    if any(card.card_mode == "burst" for card in whole.inputs.values() if card is not settings):
        return False
    if settings.adapter_scope == "map":
        return whole.delivery == "exactly_once" and len(whole.inputs) - _tables(whole) == 1
    return settings.card_mode == "burst" and not whole.has_late_output


def _tables(whole: MapFile) -> int:
    return sum(bool(card.index_by or card.lookup_by) for card in whole.inputs.values())


def _most_fetched(settings: InputCard) -> int | None:
    bounds = [settings.quantity, settings.fetch_unit if settings.card_mode == "integral" else None]
    return min(filter(None, bounds), default=None)


def _check_alone(review: CardReview, settings: InputCard) -> None:
    if settings.fetch_unit and "card_mode" not in settings.model_fields_set:
        review.refuse(
            "fetch_unit",
            f'a "fetch_unit" needs a "card_mode". Add "card_mode: burst" to read {settings.fetch_unit} at a '
            'time, or "card_mode: integral" to read only that many.',
        )
    if settings.index_by and settings.lookup_by:
        review.refuse("lookup_by", 'a card takes "index_by" or "lookup_by", not both.')
    key = settings.index_by or settings.lookup_by
    if settings.many and not key:
        review.refuse("many", '"many" gives a list for each key. Add "index_by" or "lookup_by".')
    if isinstance(key, list) and len(set(key)) < len(key):
        review.refuse("index_by" if settings.index_by else "lookup_by", "name each column of the key once.")
    if review.states("cache") and not settings.lookup_by:
        review.refuse("cache", '"cache" works only with "lookup_by".')
    if settings.lookup_by:
        for name in ("card_mode", "fetch_unit", "quantity", "listen", "error_queue"):
            if review.states(name) and getattr(settings, name) != "integral":
                review.refuse(name, f'"lookup_by" fetches rows on demand, so "{name}" does not apply.')
    if settings.on_filtered == "reject" and (settings.index_by or settings.lookup_by):
        review.refuse("on_filtered", 'no output takes the rows of a table, so "on_filtered" does not apply.')


def _check_against_resource(review: CardReview, card: Input) -> None:
    settings = card.settings
    if card.is_table and card.consumed:
        setting = "index_by" if settings.index_by else "lookup_by"
        review.refuse(setting, f'"{setting}" would delete the table as it is read. Add "on_success: keep".')
    if card.endpoint.capabilities.needs_map_name and not review.source.bound.settings.map:
        review.refuse(
            "from",
            f'"{card.endpoint.resource}" remembers progress under the name of the map, so renaming the file '
            f'would start it over. Add "map: {review.source.name}" at the top.',
        )
    if settings.verify and not card.endpoint.capabilities.joins_records:
        review.refuse("verify", '"verify" reads a whole file. For single messages, use "schema" or reject().')
    if card.consumed and not (card.is_queue or card.starts_runs) and card.source_card.quantity:
        review.refuse("on_success", "a file is deleted only when it is read whole. Remove the limit on it.")
    by_burst = card.bursts and card.consumed and card.scope != "map"
    held = card.source_card.quantity
    if by_burst:
        held = settings.fetch_unit and min(settings.fetch_unit, held or settings.fetch_unit)
    if card.is_queue and held and held > (most := card.source_card.most_held):
        setting = "quantity" if held == settings.quantity else "fetch_unit"
        review.refuse(
            setting,
            f"one transaction can hold {most:,} messages of {card.endpoint}, not {held:,}. "
            'Use "card_mode: burst" with "adapter_scope: burst" and a smaller "fetch_unit".',
        )


def _plan_error_queue(review: CardReview, settings: InputCard, origin: Endpoint) -> Destination | None:
    endpoint = review.endpoint("error_queue", settings.error_queue) if settings.error_queue else None
    if endpoint is None:
        return None
    if not endpoint.capabilities.keeps_messages:
        review.refuse(
            "error_queue",
            f"a {endpoint.capabilities.kind} cannot be an error queue, which must keep headers and be read. "
            f'Use a queue, such as "local:{review.name}.errors".',
        )
    if str(endpoint) == str(origin):
        review.refuse("error_queue", f'a queue cannot be its own error queue. Use "{origin}.errors".')
    card = TargetCard(endpoint.name, make_format(FormatOptions("bytes")))
    review.ask_adapter("error_queue", endpoint, card)
    return Destination(endpoint, card, review.name, is_error_queue=True)
