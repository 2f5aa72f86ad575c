"""The way back from an error queue to the map and card that rejected a message."""

import shlex
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from syncpoint.adapter import AdapterError, Message
from syncpoint.admin.access import endpoint_for
from syncpoint.admin.rejected import header
from syncpoint.engine import rejects
from syncpoint.plan.addresses import BadAddress
from syncpoint.plan.model import Input, Plan
from syncpoint.plan.planner import make_plan
from syncpoint.problems import MapError
from syncpoint.settings.finding import map_files
from syncpoint.settings.maps import read_map
from syncpoint.settings.project import Project
from syncpoint.state import statuses
from syncpoint.transaction.model import Endpoint

_SAY_WHERE = "Say where to send it with --to."
_LONGEST_SETTLING = 10.0


class Sender(NamedTuple):
    """Who rejected a message, as its headers say. A message that another program put there has none."""

    map: str
    card: str
    origin: str

    @classmethod
    def of(cls, message: Message) -> "Sender":
        return cls(*(header(message, name) for name in (rejects.MAP, rejects.CARD, rejects.ORIGIN)))


@dataclass(frozen=True)
class Owner:
    plan: Plan
    card: Input

    @property
    def tracks(self) -> bool:
        return self.card.settings.track is not None


def origin_of(address: str, project: Project) -> Endpoint:
    if not address:
        raise BadAddress(f"a message has no {rejects.ORIGIN} header. {_SAY_WHERE}")
    origin = endpoint_for(address, project)
    if why := _why_closed(origin):
        raise BadAddress(f"a message came from {why}. {_SAY_WHERE}")
    return origin


def _why_closed(origin: Endpoint) -> str | None:
    if origin.capabilities.joins_records:
        return f"the file {origin}"
    if origin.connector.adapter.broadcasts(origin.connector.resource, origin.name):
        return f"{origin}, where every other reader would get it again"
    return None


def _why_not_alone(plan: Plan, card: Input) -> str | None:
    """What keeps the map from being run on some of the card's messages, with nothing else affected."""
    others = [other for other in plan.inputs.values() if other is not card]
    if plan.requests:
        return "it is a service"
    if plan.state.collecting:
        return "it collects messages into groups"
    if keyed := min(plan.state.unique - {card.name}, default=None):
        return f'it also remembers the keys of "{keyed}"'
    for output in (output for output in plan.outputs.values() if output.name in plan.state.numbered):
        if output.root != card.name:
            return f'"{output.name}" draws numbers for more than these messages'
    if card.name in plan.totalled or card.is_table or card.settings.acknowledge:
        return f'it needs all of "{card.name}" at once'
    if busy := next((other for other in others if other.consumed or other.drives), None):
        return f'it also works through "{busy.name}"'
    if plan.own_lookups:
        return "it looks up rows that it writes itself"
    if asking := next((o for o in plan.outputs.values() if o.service or o.settings.returning), None):
        return f'"{asking.name}" needs an answer from a service or a table'
    for output in (output for output in plan.outputs.values() if card.name in output.takes):
        end = output.destination
        if end and output.root != card.name:
            return f'"{output.name}" is not built from one message at a time'
        if end and end.endpoint.capabilities.joins_records and end.card.on_success != "append":
            return f'"{output.name}" writes a whole file'
        if output.settings.replace_by:
            return f'"{output.name}" replaces rows that other messages have written'
    return None


class Routes:
    def __init__(self, project: Project, served: Sequence[Plan] = ()) -> None:
        """The `served` plans count in place of their files."""
        self.project, self._served = project, served
        self._plans: dict[str, list[Plan]] = {}
        self._faults: dict[str, MapError] = {}

    @cached_property
    def _files(self) -> dict[Path, str]:
        return map_files(self.project.folder)

    def _named(self, name: str) -> list[Plan]:
        if name not in self._plans:
            plans = self._plans[name] = [plan for plan in self._served if plan.name == name]
            for path in [] if plans or not name else [p for p, its in self._files.items() if its == name]:
                try:
                    plans.append(make_plan(read_map(path, self.project, {})))
                except MapError as error:
                    self._faults[name] = error
        return self._plans[name]

    def owner(self, sender: Sender) -> Owner | None:
        """None if the map or its card is gone, has a fault, or cannot be told from another."""
        owners = [Owner(p, p.inputs[sender.card]) for p in self._named(sender.map) if sender.card in p.inputs]
        if len(owners) > 1:
            owners = [owner for owner in owners if str(owner.card.endpoint) == sender.origin]
        return owners[0] if len(owners) == 1 else None

    def way_back(self, sender: Sender, connects: bool = True) -> Endpoint | Owner:
        """Where to write the message, or else the card to hand it to. Raises BadAddress."""
        owner = self.owner(sender)
        if owner is None:
            fault = self._faults.get(sender.map)
            if fault and sender.origin and _why_closed(endpoint_for(sender.origin, self.project)):
                raise BadAddress(f"{sender.map} has a fault, which must be mended first:\n{fault}")
            return origin_of(sender.origin, self.project)
        plan, card = owner.plan, owner.card
        if str(card.endpoint) != sender.origin:
            raise BadAddress(
                f'a message came from {sender.origin}, but "{card.name}" of {plan.name} now reads '
                f"{card.endpoint}. {_SAY_WHERE}"
            )
        closed = _why_closed(card.endpoint)
        if not closed and (not card.consumed or card.endpoint.capabilities.counts_tries):
            closed = f"{card.endpoint}, which still has it"
        if not closed:
            return endpoint_for(sender.origin, self.project) if connects else card.endpoint
        if why := _why_not_alone(plan, card):
            raise BadAddress(
                f"a message came from {closed}, and {plan.name} cannot run on it alone, since {why}. "
                + _SAY_WHERE
            )
        if statuses.load(self.project.database, statuses.Paused, plan.name):
            raise BadAddress(
                f"{plan.name} is paused, and this redrive would run it. "
                f"Resume it first: syncpoint resume {shlex.quote(plan.name)}"
            )
        return owner

    def await_lookup_files(self, senders: Iterable[Sender]) -> None:
        """A served map goes on with the old lookup file until the new one has stopped changing."""
        owners = filter(None, map(self.owner, senders))
        cards = {card for owner in owners for card in owner.plan.inputs.values() if card is not owner.card}
        until = time.monotonic() + _LONGEST_SETTLING
        for card in (card for card in cards if not card.consumed):
            adapter, resource = card.endpoint.connector.adapter, card.endpoint.connector.resource
            with suppress(AdapterError):
                while (stamp := adapter.stamp(resource, card.source_card)) and not stamp[1]:
                    if time.monotonic() > until:
                        break
                    time.sleep(0.1)
