"""Planning an input card."""

from syncpoint.adapter import SourceCard, TargetCard
from syncpoint.formats import FormatOptions, make_format
from syncpoint.plan.model import Destination, Endpoint, Input
from syncpoint.plan.review import CardReview
from syncpoint.settings.models import InputCard


def plan_input(review: CardReview, settings: InputCard) -> Input | None:
    _check_alone(review, settings)
    endpoint = review.endpoint("from", settings.address)
    if endpoint is None:
        return None
    capabilities = endpoint.capabilities
    usual = "delete" if capabilities.kind == "queue" else "keep"
    limit = review.source.limits.held_messages
    card = SourceCard(
        name=endpoint.name,
        format=review.format(
            endpoint.name if capabilities.kind == "file" else None, key_field=settings.index_by
        ),
        consumer=review.source.name,
        keep=(settings.on_success or usual) == "keep",
        fetch_unit=settings.fetch_unit,
        quantity=_most_fetched(settings),
        most_held=min(limit, capabilities.most_held or limit),
        settings=review.adapter_settings(endpoint),
    )
    error_queue = _plan_error_queue(review, settings, endpoint)
    planned = Input(review.name, review.place(), settings, endpoint, card, review.schema(), error_queue)
    review.ask_adapter("from", endpoint, card)
    _check_against_resource(review, planned)
    return planned


def _most_fetched(settings: InputCard) -> int | None:
    bounds = [settings.quantity, settings.fetch_unit if settings.card_mode == "integral" else None]
    return min(filter(None, bounds), default=None)


def _check_alone(review: CardReview, settings: InputCard) -> None:
    if settings.fetch_unit and not review.states("card_mode"):
        review.refuse(
            "fetch_unit",
            f'a "fetch_unit" needs a "card_mode". Add "card_mode: burst" to read {settings.fetch_unit} at a '
            'time, or "card_mode: integral" to read only that many.',
        )
    if settings.index_by and settings.lookup_by:
        review.refuse("lookup_by", 'a card takes "index_by" or "lookup_by", not both.')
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
    if card.consumed and not card.is_queue and card.card.quantity:
        review.refuse("on_success", "a file is deleted only when it is read whole. Remove the limit on it.")
    by_burst = card.bursts and card.consumed and card.scope != "map"
    held = card.card.quantity
    if by_burst:
        held = settings.fetch_unit and min(settings.fetch_unit, held or settings.fetch_unit)
    if card.is_queue and held and held > card.card.most_held:
        setting = "quantity" if held == settings.quantity else "fetch_unit"
        review.refuse(
            setting,
            f"one transaction can hold {card.card.most_held:,} messages of {card.endpoint}, not {held:,}. "
            'Use "card_mode: burst" with "adapter_scope: burst" and a smaller "fetch_unit".',
        )


def _plan_error_queue(review: CardReview, settings: InputCard, origin: Endpoint) -> Destination | None:
    endpoint = review.endpoint("error_queue", settings.error_queue) if settings.error_queue else None
    if endpoint is None:
        return None
    if endpoint.capabilities.kind != "queue":
        review.refuse(
            "error_queue",
            f"an error queue keeps headers and is read back, which a {endpoint.capabilities.kind} cannot do. "
            f'Use a queue, such as "local:{review.name}.errors".',
        )
    if str(endpoint) == str(origin):
        review.refuse("error_queue", f'a queue cannot be its own error queue. Use "{origin}.errors".')
    card = TargetCard(endpoint.name, make_format(FormatOptions("bytes")))
    review.ask_adapter("error_queue", endpoint, card)
    return Destination(endpoint, card, review.name, is_error_queue=True)
