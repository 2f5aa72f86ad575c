"""A map's outbound queue, as an operator sees it."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from syncpoint.adapter.outbound import EntryStatus, OutboundAdmin, OutboundQueue
from syncpoint.plan.model import Input, Plan
from syncpoint.plan.planner import make_plan


def outbound_card(plan: Plan) -> Input | None:
    """A map has at most one."""
    return next((card for card in plan.inputs.values() if card.settings.outbound), None)


def for_company(plan: Plan, company: str) -> Plan | None:
    """The map with `only_company` set, if it names a company column.

    Not by an override, which is read as YAML: an empty value or `null` would select every company.
    """
    card, bound = outbound_card(plan), plan.source.bound
    if not (card and card.settings.outbound and card.settings.outbound.company):
        return None
    outbound = card.settings.outbound.model_copy(update={"only_company": company})
    inputs = bound.settings.inputs | {card.name: card.settings.model_copy(update={"outbound": outbound})}
    settings = bound.settings.model_copy(update={"inputs": inputs})
    return make_plan(replace(plan.source, bound=replace(bound, settings=settings)))


@contextmanager
def open_queue(plan: Plan) -> Iterator[OutboundQueue]:
    """For a map with an outbound card. Raises the adapter API's errors."""
    card = outbound_card(plan)
    assert card is not None
    connector = card.endpoint.connector
    assert isinstance(connector.adapter, OutboundAdmin)
    with closing(connector.adapter.outbound_queue(connector.resource, card.source_card)) as queue:
        yield queue


def list_entries(plan: Plan, status: EntryStatus | None = None) -> Generator[dict[str, Any], None, None]:
    """The lines of `syncpoint outbound list --json`: the unsent in order, then the processed, latest first.

    It holds a connection until it is exhausted or closed.
    """
    with open_queue(plan) as queue:
        for entry in queue.entries(status):
            yield {"map": plan.name} | {
                name: value.isoformat(timespec="milliseconds") if isinstance(value, datetime) else value
                for name, value in vars(entry).items()
            }
