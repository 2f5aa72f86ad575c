"""The plan: everything about a map that can be decided without touching a resource."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec

from syncpoint.adapter import Capabilities, Format, SourceCard
from syncpoint.adapter.cards import Shape
from syncpoint.formats.exchange import Exchange, exchange_of
from syncpoint.plan.expectations import Expectation
from syncpoint.plan.schedule import Schedule
from syncpoint.plan.schemas import Schema
from syncpoint.problems import Place, Problem
from syncpoint.rules import CompiledCard, Rule
from syncpoint.settings.maps import MapSource
from syncpoint.settings.models import InputCard, Limits, OutputCard, Scope
from syncpoint.settings.project import Connector
from syncpoint.transaction.model import Destination, Endpoint

Guarantee = Literal["exactly_once", "at_least_once", "may_lose"]
RecordReason = Literal["call", "total", "read back", "insert", "state", "rejection"]
READING_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
WEAKEST_FIRST: tuple[Guarantee, ...] = ("may_lose", "at_least_once", "exactly_once")


class Check(msgspec.Struct, frozen=True):
    """A `verify` rule."""

    rule: Rule
    whole: CompiledCard
    sides: CompiledCard | None


class Input(msgspec.Struct, frozen=True, eq=False, dict=True):
    name: str
    place: Place
    settings: InputCard
    endpoint: Endpoint
    source_card: SourceCard
    schema: Schema | None
    error_queue: Destination | None
    checks: tuple[Check, ...]
    until: CompiledCard | None = None
    """With `collect`: for each list in `groups`, whether it is complete."""

    @property
    def scope(self) -> Scope:
        return self.settings.adapter_scope

    @property
    def bursts(self) -> bool:
        return self.settings.card_mode == "burst"

    @property
    def consumed(self) -> bool:
        return not self.source_card.keep

    @cached_property
    def may_hold_several(self) -> bool:
        """Whether one of its messages may be several items."""
        return exchange_of(self.source_card.format) is not None and not self.marks_positions

    @property
    def commits(self) -> bool:
        """A commit changes the source: it consumes messages, or stores how far a file has been read."""
        return self.consumed or self.source_card.resume

    @property
    def starts_runs(self) -> bool:
        return self.consumed and (self.is_queue or self.endpoint.capabilities.work == "claimed")

    @property
    def claims(self) -> bool:
        return self.source_card.resume or bool(self.checks) or self.endpoint.capabilities.work == "claimed"

    @property
    def marks_positions(self) -> bool:
        """Whether markers list its records by position in the file, which is cheaper than by digest."""
        return self.endpoint.capabilities.joins_records

    @property
    def is_served(self) -> bool:
        """Its messages are requests, and the map is a service."""
        return self.settings.caller_mode == "server"

    @property
    def retries_in_place(self) -> int:
        return 0 if self.endpoint.capabilities.counts_tries else self.settings.retries

    @property
    def is_queue(self) -> bool:
        """Its messages are held one by one on the resource, and count against the limits."""
        can = self.endpoint.capabilities
        return can.keeps_messages or (can.holds_rows and self.consumed)

    @property
    def is_table(self) -> bool:
        return bool(self.settings.index_by or self.settings.lookup_by)

    @property
    def drives(self) -> bool:
        """Whether its messages are the map's work, so that having some starts a burst."""
        is_claimed = self.endpoint.capabilities.work == "claimed"
        return self.bursts or ((self.is_queue or is_claimed) and not self.is_table)


class Output(msgspec.Struct, frozen=True, eq=False, dict=True):
    name: str
    identity: str
    """The card's original name. The ids of its messages are derived from it."""
    place: Place
    settings: OutputCard
    destination: Destination | None
    service: Destination | None
    """The service that it calls. Such a card has no destination, and is in no link."""
    format: Format
    reply_format: Format
    schema: Schema | None
    scope: Scope
    integral: bool
    """Built once, after the last burst of a map that may have several."""
    rules: CompiledCard
    cards: Mapping[str, str]
    """The card behind each name that the rules read."""
    driver: str | None
    """The list card that `for` goes through."""
    forwards: bool
    keeps_id: bool
    """Whether a forwarded message keeps its id. False if another card may forward it to the same place."""
    root: str | None
    """The input for which each message of this card is built from exactly one input message."""
    needs: frozenset[str]
    """Every input that it reads, directly or through earlier outputs."""
    takes: frozenset[str]
    """The inputs in `needs` whose messages it reads."""
    reports: frozenset[str]
    """The inputs in `needs` whose rejections it reads."""
    acknowledges: str | None = None
    """The input whose `acknowledge` this card implements. The commit builds its messages, without rules."""
    naming: CompiledCard | None = None
    """For a file with a rule in its name: gives the address when there are no rows, if it needs no row."""
    has_daily_name: bool = False
    """`naming` gives the same name all day, and reads no other output."""

    @cached_property
    def exchange(self) -> Exchange | None:
        """Its format, if that numbers what the card sends."""
        exchange = exchange_of(self.format)
        return exchange if exchange and exchange.counters and self.sends else None

    @property
    def counters(self) -> frozenset[str]:
        return self.rules.counters | (self.exchange.counters if self.exchange else frozenset())

    @property
    def end(self) -> Destination | None:
        """Where its messages go, unless it is a reply or a scratch card."""
        return self.destination or self.service

    @property
    def sends(self) -> bool:
        return self.end is not None or self.settings.reply

    @property
    def joins_caller(self) -> bool:
        """It calls a service whose work commits or rolls back with this card's scope."""
        settings = self.settings
        waits = settings.transactional and self.scope != "card" and settings.on_failure == "rollback"
        return waits and self.service is not None and self.service.endpoint.capabilities.carries_calls

    @property
    def only_fetches(self) -> bool:
        """Whether it is a call that changes nothing. If the method is a rule, `Burst` decides instead."""
        method = self.settings.method.value if self.settings.method else None
        return self.service is not None and isinstance(method, str) and method.upper() in READING_METHODS

    def is_fed_by(self, source: Input) -> bool:
        return source.is_served or source.name in self.needs

    def delivers(self, source: Input) -> bool:
        """Whether it is built from this input's work. Reference data is not delivered."""
        return self.is_fed_by(source) and (source.consumed or source.drives or self.root == source.name)

    def passes_unchanged(self, source: Input) -> bool:
        """Whether the input's bodies can be written as they came."""
        theirs = source.source_card.format
        if not self.forwards or not self.sends or source.source_card.format_for:
            return False
        target = self.end.endpoint.capabilities if self.end else Capabilities()
        if target.holds_rows or (theirs.tabular and source.endpoint.capabilities.joins_records):
            return False
        if target.joins_records and self.format.tabular:
            return False
        asks_for_format = target.joins_records or {"format", "encoding"} & self.settings.model_fields_set
        if source.settings.fields or self.settings.fields or self.format.validates:
            return False
        return not asks_for_format or self.format.carries(theirs)


@dataclass(frozen=True, eq=False)
class CardGroup:
    cards: tuple[str, ...]
    scope: Scope
    on_failure: str
    timeout: float | None


class Link(msgspec.Struct, frozen=True, eq=False):
    """One session on one resource: the cards that share one native commit."""

    connector: Connector
    scope: Scope
    on_failure: str
    inputs: tuple[Input, ...]
    destinations: tuple[Destination, ...]
    markers: str | None = None
    """The name of its marker log."""
    marked: frozenset[str] = frozenset()
    """The inputs whose messages its markers name."""

    def __str__(self) -> str:
        return ", ".join(str(end) for end in (*(card.endpoint for card in self.inputs), *self.destinations))


@dataclass(frozen=True)
class Delivery:
    input: str
    output: str
    guarantee: Guarantee
    reason: str
    crash: str
    """What a crash at the worst moment does."""


class StateUse(msgspec.Struct, frozen=True):
    """What a map remembers between messages. The sets have the names of cards."""

    scope: Scope | None = None
    """The scope that commits the changes to the state. None if the map remembers nothing."""
    unique: frozenset[str] = frozenset()
    collecting: frozenset[str] = frozenset()
    deferring: frozenset[str] = frozenset()
    """The inputs whose messages wait in the state for their retries."""
    numbered: frozenset[str] = frozenset()
    """The outputs that may contain a number, which they or a card that they read have drawn."""
    counters: frozenset[str] = frozenset()
    reserving: frozenset[str] = frozenset()
    """The `numbered` outputs that reserve numbers for their messages. Empty unless a web service gets one."""

    def __bool__(self) -> bool:
        return self.scope is not None

    @property
    def holding(self) -> frozenset[str]:
        return self.collecting | self.deferring


class Plan(msgspec.Struct, frozen=True):
    source: MapSource
    name: str
    limits: Limits
    inputs: Mapping[str, Input]
    outputs: Mapping[str, Output]
    parsed: frozenset[str]
    """The inputs whose bodies must be decoded."""
    streamed: str | None
    """The input whose values only the first output needs, so they can be decoded one at a time."""
    shapes: Mapping[str, Shape]
    """The inputs of which only some fields need decoding, each with those fields."""
    encoded_early: frozenset[str]
    """The outputs that build JSON from many rows, and whose values no card or schema looks at."""
    transactions: tuple[CardGroup, ...]
    links: tuple[Link, ...]
    """In commit order."""
    recorded: Mapping[str, RecordReason]
    """The outputs that need a commit record."""
    covering_scope: Scope | None
    """The scope whose commit record covers its input messages, so that they are never processed again."""
    covered_alone: frozenset[str]
    """The inputs that a commit of the state covers in that way, even if other inputs are processed again."""
    replies_kept: frozenset[str]
    """The call cards whose replies can be stored, so that a redelivered message needs no second call."""
    resumable: frozenset[str]
    """The web outputs for which the state records each accepted request."""
    continued: frozenset[str]
    """The file outputs that a run resumes if the previous run was interrupted."""
    settle_early: frozenset[str]
    """The inputs that the map lets commit before all their outputs have."""
    totalled: frozenset[str]
    """The inputs that must be read whole, because a part would give a different result."""
    joined: Mapping[str, frozenset[str]]
    """Each input that cards read only outside their `for`, with the inputs that those cards loop over."""
    reruns: bool
    """Whether recovery rebuilds an interrupted commit from stored replies, instead of writing its record."""
    divisible: bool
    """Whether the outputs are the same however the messages are divided among commits."""
    sized: frozenset[str]
    """The inputs whose fetches the engine sizes."""
    own_lookups: Mapping[str, tuple[str, ...]]
    """The cards with `lookup_by` that see the map's own writes, each with the outputs that make them."""
    state: StateUse
    delivery: tuple[Delivery, ...]
    schedule: Schedule | None
    expected: Mapping[str, Expectation]
    cautions: tuple[Problem, ...]
    """Warnings about settings that are allowed, but risky."""

    @property
    def bursts(self) -> bool:
        return any(card.bursts for card in self.inputs.values())

    @property
    def keeps_records(self) -> bool:
        return bool(self.recorded or self.state)

    @property
    def tracks(self) -> bool:
        return any(card.settings.track is not None for card in self.inputs.values())

    def repeats(self, card: Input) -> bool:
        """Whether it is fetched for every burst."""
        return card.bursts or card.name in self.sized

    @property
    def commits_in_parts(self) -> bool:
        """Whether the engine chooses the size of the bursts, and so commits the map's scope after each."""
        return not self.bursts and any(self.inputs[name].is_queue for name in self.sized)

    @property
    def joins_bursts(self) -> bool:
        """The engine sizes the bursts of a file, and each commit writes all of a file on a server anew."""
        read = [card for card in self.inputs.values() if card.drives]
        sent = [output for output in self.outputs.values() if output.end]
        return (
            all(card.name in self.sized and card.scope == "burst" and card.marks_positions for card in read)
            and bool(read and not self.state and not any(each.timeout for each in self.transactions))
            and all(o.end and o.end.endpoint.capabilities.joins_records and o.scope == "burst" for o in sent)
            and any(o.end and o.end.endpoint.capabilities.remote for o in sent)
        )

    @property
    def requests(self) -> Input | None:
        """The input that makes the map a service."""
        return next((card for card in self.inputs.values() if card.is_served), None)

    def card(self, name: str) -> Input | Output:
        return self.inputs.get(name) or self.outputs[name]

    @property
    def ordering(self) -> str:
        return self.source.bound.settings.ordering

    @property
    def has_one_writer(self) -> bool:
        """A server lets only one process at a time write its commit markers."""
        facts = (link.connector.capabilities for link in self.links if link.markers)
        return any(each.remote and each.markers == "exclusive" for each in facts)

    @property
    def demands_once(self) -> bool:
        return self.source.bound.settings.delivery == "exactly_once"
