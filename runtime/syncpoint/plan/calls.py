"""Plans and checks maps that call a service, and maps that are a service."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from syncpoint.plan.addresses import BadAddress, resolve
from syncpoint.plan.model import Input, Output
from syncpoint.plan.review import CardReview
from syncpoint.problems import MapError, Problem
from syncpoint.settings.maps import MapSource
from syncpoint.settings.models import InputCard, MapFile, OutputCard
from syncpoint.transaction.model import Destination

_FETCH_UNIT = 1000
_NO_LIMIT = 2**62


def _is_service(whole: MapFile) -> bool:
    return any(card.caller_mode == "server" for card in whole.inputs.values())


def as_service(source: MapSource) -> MapSource:
    """Override a service's scopes, because it starts no transaction. Return any other map unchanged."""
    whole = source.bound.settings
    if not _is_service(whole):
        return source
    inputs = {
        name: card.model_copy(
            update={
                "card_mode": "burst",
                "fetch_unit": card.fetch_unit or _FETCH_UNIT,
                "adapter_scope": "burst",
                "on_failure": "rollback",
                "transaction_timeout": None,
                # For a failed request that has no sender to answer.
                "error_queue": card.error_queue or f"local:{source.name}.errors",
            }
        )
        if card.caller_mode == "server"
        else card
        for name, card in whole.inputs.items()
    }
    own = {"card_mode": None, "adapter_scope": "burst", "on_failure": "rollback", "transaction_timeout": None}
    outputs = {name: card.model_copy(update=own) for name, card in whole.outputs.items()}
    settings = whole.model_copy(update={"inputs": inputs, "outputs": outputs})
    return replace(source, bound=replace(source.bound, settings=settings))


def with_waiting_senders(source: MapSource) -> MapSource:
    """If senders get an error for their own bad messages, a bad message must not stop the map."""
    whole = source.bound.settings
    changed = {
        name: card.model_copy(
            update={
                "error_queue": card.error_queue or f"local:{source.name}.errors",
                "error_limit": card.error_limit if "error_limit" in card.model_fields_set else _NO_LIMIT,
            }
        )
        for name, card in whole.inputs.items()
        if _answers_senders(source, card)
    }
    if not changed:
        return source
    settings = whole.model_copy(update={"inputs": {**whole.inputs, **changed}})
    return replace(source, bound=replace(source.bound, settings=settings))


def _answers_senders(source: MapSource, card: InputCard) -> bool:
    try:
        return resolve(card.address, source.project, source.path.parent).capabilities.answers_senders
    except (BadAddress, MapError):
        # Planning the card reports it.
        return False


def sender_faults(
    source: MapSource, inputs: Mapping[str, Input], early: Collection[str]
) -> Iterator[Problem]:
    """`early` has the inputs that commit before their outputs."""
    whole, place = source.bound.settings, source.bound.place
    for card in (card for card in inputs.values() if card.endpoint.capabilities.answers_senders):
        waiting = f"the senders of {card.endpoint} wait for their answers"
        if not card.consumed:
            yield Problem(
                place("inputs", card.name, "on_success"), f"{waiting}, so the input cannot be kept."
            )
        elif card.name in early:
            message = (
                f"{waiting}, and a success must mean that the outputs have committed. Give it the "
                '"adapter_scope" of its outputs, "map" or "burst", and no "on_failure: commit".'
            )
            yield Problem(card.place, message)
        way_out = "Write them to a queue, and read that in a second map."
        if card.settings.trigger:
            message = f'{waiting}, so they cannot wait for a "trigger". {way_out}'
            yield Problem(place("inputs", card.name, "trigger"), message)
        if whole.schedule or whole.ordering == "chain":
            message = f"{waiting}, so the map cannot use a schedule or a chain. {way_out}"
            yield Problem(place("schedule" if whole.schedule else "ordering"), message)
        if whole.delivery == "exactly_once" and (doubt := card.endpoint.capabilities.assumption):
            yield Problem(place("delivery"), f"{card.endpoint} is exactly once only if {doubt}.")


def check_role(review: CardReview, settings: OutputCard) -> None:
    roles = [name for name in ("to", "call", "reply") if getattr(settings, name)]
    if len(roles) > 1:
        review.refuse(roles[1], f'a card takes "{roles[0]}" or "{roles[1]}", not both. Use two cards.')
    for name in ("transactional", "timeout", "reply_format", "cache"):
        if review.states(name) and not settings.call:
            review.refuse(name, f'"{name}" applies only to a card with "call".')
    for name in ("concurrency", "rate", "accept_status"):
        if review.states(name) and not (settings.to or settings.call):
            review.refuse(name, f'"{name}" applies only to a card that sends to a web service.')
    if settings.reply and not _is_service(review.source.bound.settings):
        review.refuse("reply", 'only a service replies. Give the first input "caller_mode: server".')


def check_call(review: CardReview, service: Destination) -> None:
    endpoint, capabilities = service.endpoint, service.endpoint.capabilities
    if not capabilities.takes_requests:
        if not capabilities.carries_calls:
            review.refuse("call", f'{endpoint} cannot be called: it carries no replies. Use "to".')
        if review.states("cache"):
            review.refuse(
                "cache", f'"cache" is for GETs to a web service, and {endpoint} is not one. Remove it.'
            )
        return
    method = getattr(review.settings, "method", None)
    if review.states("cache") and not (method and str(method.value).upper() == "GET"):
        review.refuse("cache", 'only a GET can share its reply. State "method: GET", or remove "cache".')
    if review.states("timeout"):
        review.refuse(
            "timeout", f'a web service has its own timeout. Set "deadline" on "{endpoint.resource}".'
        )
    if review.states("transactional") and getattr(review.settings, "transactional", False):
        review.refuse("transactional", "a web service commits at once, and cannot join a transaction.")


def request_facts(settings: OutputCard) -> list[str]:
    """What `explain` says of how a card sends its requests."""
    facts = [f"{settings.concurrency} at a time, each key in order"] * (settings.concurrency > 1)
    if settings.rate:
        facts.append(f"at most {settings.rate:g} a second in each process")
    if settings.accept_status:
        facts.append(f"accepts {' and '.join(map(str, settings.accept_status))}")
    if settings.reply_format:
        facts.append(f"replies in {settings.reply_format}")
    if settings.cache:
        facts.append(f"replies shared for {settings.cache:g}s")
    return facts


def service_faults(
    source: MapSource, inputs: Mapping[str, Input], outputs: Mapping[str, Output]
) -> Iterator[Problem]:
    whole, place = source.bound.settings, source.bound.place
    if not _is_service(whole):
        return
    first, *others = inputs.values()
    for card in others:
        if card.is_served:
            message = '"caller_mode: server" belongs on the first input, and only there.'
            yield Problem(place("inputs", card.name, "caller_mode"), message)
        elif first.is_served and (card.commits or card.drives or card.error_queue):
            message = (
                "a service consumes nothing but its requests. Its other inputs are reference data: "
                'integral, kept, and with no "error_queue".'
            )
            yield Problem(card.place, message)
    if not first.is_served:
        return
    capabilities = first.endpoint.capabilities
    if not ((capabilities.carries_calls or capabilities.answers_senders) and first.consumed):
        message = f"a service consumes its requests from a queue that carries replies, not {first.endpoint}."
        yield Problem(place("inputs", first.name, "from"), message)
    for setting in ("trigger", "correlation_id", "message_id", "index_by"):
        if getattr(first.settings, setting):
            message = f'a service must take every request as it comes, so "{setting}" does not apply.'
            yield Problem(place("inputs", first.name, setting), message)
    if whole.schedule or whole.ordering == "chain":
        message = "a service answers each request as it comes, so it cannot use a schedule or a chain."
        yield Problem(place("schedule" if whole.schedule else "ordering"), message)
    for output in outputs.values():
        end = output.end
        if end and str(end) == str(first.endpoint) and output.service:
            yield Problem(output.place, "a service that calls itself would wait for itself.")
        is_file = end and end.endpoint.capabilities.joins_records and not end.card.routed
        if is_file and output.settings.on_success in ("create", "create_on_content"):
            yield Problem(output.place, 'a service writes to this file many times. Add "on_success: append".')
