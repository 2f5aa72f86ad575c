"""Building the output cards of one burst, and tracing what they built, or broke on, to its message."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field
from itertools import chain, compress, count, repeat
from typing import TYPE_CHECKING, Any, ClassVar, cast

import msgspec
from msgspec.structs import replace

from syncpoint.adapter import Message
from syncpoint.adapter.columns import lacks, picked
from syncpoint.engine.inputs.batch import Batch, Batches, from_state
from syncpoint.engine.inputs.tables import LookupTable
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.outputs.encoding import EarlyEncoder
from syncpoint.engine.outputs.items import NO_ENVELOPE, Items
from syncpoint.engine.outputs.metadata import (
    OWN_PARTS,
    describe,
    each_overridden,
    for_service,
    inherited,
    trace_of,
)
from syncpoint.engine.outputs.rejections import listed_rejections, rejection_items
from syncpoint.engine.outputs.salvage import Salvage, can_salvage, salvaged
from syncpoint.engine.outputs.several import spread
from syncpoint.formats import Verbatim
from syncpoint.formats.compressed import any_says_gzip, inflated, says_gzip
from syncpoint.plan.model import READING_METHODS, Output, Plan
from syncpoint.problems import Place
from syncpoint.rules import Built, rejected_card, rejections_of
from syncpoint.transaction.model import NOBODY

if TYPE_CHECKING:
    from syncpoint.engine.outputs.envelopes import EnvelopeNumbers
    from syncpoint.engine.state.numbers import Draws, Numbers


class Complaint(msgspec.Struct, frozen=True):
    place: Place
    what: str
    hint: str = ""
    raised_by: int = NOBODY
    """If it fails the whole burst: the message whose rule said so."""

    def about(self, subject: str) -> str:
        return f"{self.place}: {self.what.rstrip('.')} ({subject}).{self.hint}"


class Blamed(Exception):
    """Why, by the number of each message that is to blame; under NOBODY if the burst as a whole is."""

    def __init__(self, complaints: Mapping[int, Complaint]) -> None:
        self.complaints = complaints
        self.card: str | None = None
        """The output that was being built."""

    @classmethod
    def at(cls, place: Place, reasons: Mapping[int, str], numbers: Sequence[int] | None = None) -> "Blamed":
        """`reasons` is keyed by index in `numbers`, or without those by number."""
        return cls(
            {key if numbers is None else numbers[key]: Complaint(place, why) for key, why in reasons.items()}
        )


@dataclass(eq=False)
class Burst:
    """Also the context in which its rules run."""

    plan: Plan
    run: Mapping[str, Any]
    batches: Mapping[str, Batch]
    """By input. One that is exhausted has none."""
    tables: Mapping[str, Any]
    everything: Batches
    number: int
    counters: "Numbers | None" = None
    lists: dict[str, Items] = field(default_factory=dict)
    irreversible: set[str] = field(default_factory=set)
    """The outputs whose messages can no longer be taken back."""
    routes: dict[str, list[Any]] = field(default_factory=dict)
    """For each output whose `to` is a rule, each item's address."""
    staged: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each output, how many messages and bytes it staged."""
    escaped: dict[str, int] = field(default_factory=dict)
    """For each output, how many of its staged cells were kept from being formulas."""
    fetching: set[str] = field(default_factory=set)
    """The call cards that only fetch data, and so are no outputs."""
    uncalled: list[Sequence[int]] = field(default_factory=list)
    """The messages for which a dry run would have called."""

    salvages: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._lineage: dict[str, set[str]] = {}
        """For each output, the cards whose items its `for` went through."""
        self._places: dict[int, tuple[str, int]] = {}
        self._placed: set[str] = set()
        self.draws: list[Draws] = []
        self._salvage: dict[str, Salvage | None] = {}

    def items(self, card: str) -> Items:
        if card in self.lists:
            return self.lists[card]
        name = rejected_card(card) or card
        batches = self.batches_of(name)
        if name != card:
            self.lists[card] = rejection_items(self.plan, listed_rejections(batches, self.number))
        else:
            source = self.plan.inputs[card]
            items = Items.joined([Items.of(b.card, b) for b in batches] or [Items.of(source, None)])
            self.lists[card] = spread(items) if source.may_hold_several else items
        return self.lists[card]

    def batches_of(self, card: str) -> list[Batch]:
        """In the order in which rules see them."""
        return [batch for key in (from_state(card), card) if (batch := self.batches.get(key))]

    def has_rejections(self) -> bool:
        """Whether an output has any to be built from."""
        names = {name for output in self.plan.outputs.values() for name in output.reports}
        return any(self.items(rejections_of(name)).values for name in names)

    def has_work(self) -> bool:
        """False if every message that the burst was for has been rejected, or needs nothing more."""
        work = [batch for batch in self.batches.values() if batch.card.drives]
        work = work or [b for b in self.batches.values() if b.decided or b.screened or b.is_from_state]
        return not work or any(len(batch.left_out) < len(batch) for batch in work)

    def account(self, outcomes: Outcomes, everything: Iterable[Batch]) -> None:
        """Say which messages the outputs have taken, and which inputs they have gone through."""
        sending = [
            o
            for o in self.plan.outputs.values()
            if o.sends and o.name in self._lineage and o.name in self.lists
        ]
        taken = [self.lists[o.name].behind() for o in sending if o.end and o.name not in self.fetching]
        for numbers in chain(*taken, self.uncalled):
            outcomes.take(numbers)
        inputs = {name for output in sending for name in self._gone_through(output.name)}
        for batch in self.batches.values() or everything:
            if batch.card.name in inputs:
                outcomes.note_gone_through(batch)

    def _gone_through(self, card: str) -> AbstractSet[str]:
        """The inputs of which the rules have decided every message, for a card's part."""
        if card in self.plan.inputs:
            return {card}
        if rejected_card(card):
            return set()
        output = self.plan.outputs[card]
        if card in self.lists and self.lists[card].values:
            return output.takes
        if not (lineage := self._lineage.get(card)):
            # A total decides nothing while one of the inputs that it joins has nothing.
            if all(self.items(name).values for name in output.takes if self.plan.inputs[name].consumed):
                return output.takes
            lineage = {
                read
                for read in output.cards.values()
                if self._lineage.get(read) and not self.lists[read].values
            }
        return {name for read in lineage for name in self._gone_through(read)}

    def note_written(self, outcomes: Outcomes, numbers: AbstractSet[int]) -> None:
        """Of these messages, say which outputs have them beyond recall."""
        for name in sorted(self.irreversible - self.fetching) if numbers else ():
            outcomes.note_written(numbers & set(chain(*self.lists[name].behind())), name)

    def leave_out(self, rejected: Collection[int]) -> None:
        """Forget all that can be built again."""
        self.uncalled = []
        self.give_back_numbers()
        self.lists = {name: self.lists[name].without(rejected) for name in self.irreversible}
        self.staged = {name: staged for name, staged in self.staged.items() if name in self.irreversible}
        self._places, self._placed = {}, set()

    def give_back_numbers(self) -> None:
        if self.counters:
            self.counters.give_back(self.draws)
        self.draws = []

    def is_touched_by(self, numbers: AbstractSet[int]) -> bool:
        """Whether it was built from any of these messages. With no batches, it joins all the others."""
        return not self.batches or any(not numbers.isdisjoint(b.numbers) for b in self.batches.values())

    def join(self, bursts: Sequence["Burst"]) -> None:
        """Stand for all that these bursts read and built, as an integral output sees it."""
        for name, card in self.plan.inputs.items():
            self.lists[name] = Items.joined(
                [burst.items(name) for burst in (bursts if card.bursts else bursts[:1])]
            )
        for name in {rejections_of(name) for output in self.plan.outputs.values() for name in output.reports}:
            self.lists[name] = Items.joined([burst.items(name) for burst in bursts])
        for name, output in self.plan.outputs.items():
            if not output.integral:
                self._lineage[name] = {card for burst in bursts for card in burst._lineage.get(name, ())}
                self.fetching |= {name for burst in bursts if name in burst.fetching}
                self.lists[name] = Items.joined([b.lists.get(name) or Items([], [], []) for b in bursts])

    def build(self, output: Output, as_bodies: bool = False) -> Items:
        """`as_bodies` if nothing will need the values once they are encoded."""
        self._output = output
        salvage = self._salvage.pop(output.name, None)
        if salvage and salvage.numbers == self.items(output.driver or "").numbers:
            origins = self._trace(output, built := salvage.built)
            encoding_faults: dict[int, str] | None = {} if as_bodies else None
        else:
            built, origins, encoding_faults = self._run_rules(output, as_bodies)
        items = self.lists[output.name] = self._assemble(output, built, origins)
        if output.service and "method" in built.extras:
            methods = (str((envelope.request or {}).get("method")).upper() for envelope in items.envelopes)
            if READING_METHODS.issuperset(methods):
                self.fetching.add(output.name)
        items.encoding_faults = encoding_faults
        if output.schema and (faults := output.schema.faults(items.values)):
            reasons = {
                index: f'the message for "{output.name}" is wrong: {why}' for index, why in faults.items()
            }
            raise Blamed.at(output.place, reasons, items.numbers)
        if output.exchange and self.counters:
            self._number(output, items)
        return items

    def _run_rules(self, output: Output, as_bodies: bool) -> tuple[Built, Items, dict[int, str] | None]:
        """What they built, the rows that they went through and, for bodies, why any value has none."""
        encoder = EarlyEncoder(output.format) if as_bodies else None
        streamed = self.batches.get(output.driver or "") if output.driver == self.plan.streamed else None
        read = [batch for card in output.cards.values() for batch in self.batches_of(card)]
        for batch in read:
            if batch.unreadable or (batch.left_out and not isinstance(batch.values, list)):
                self._decode_in_full(batch)
        names = self._names(output)
        for name, guess in output.rules.lookups.items():
            if isinstance(table := names[name], LookupTable):
                table.prefetch(guess(names, self))
        if self.counters and output.rules.counters:
            is_reserving = output.name in self.plan.state.reserving
            origin = (output.identity, self.items(output.driver or "").numbers) if is_reserving else ()
            self.draws.append(self.counters.begin(*origin))
        readers = (other for other in self.plan.outputs.values() if other.rules.uses_bindings)
        binds = any(output.name in other.cards.values() for other in readers)
        build = output.rules.binding_build() if binds else output.rules.build
        try:
            built = build(names, self, encoder.drain if encoder else None)
        except (ValueError, ArithmeticError):
            if streamed and streamed.is_partial:
                return self._run_on_whole_values(output, as_bodies, read)
            if streamed:
                self._decode_in_full(streamed)
            raise
        if any(batch.is_partial for batch in read) and not all(fault.is_verdict for fault in built.faults):
            return self._run_on_whole_values(output, as_bodies, read)
        origins = self._trace(output, built)
        if output.rules.counters and not output.reports:
            self.draws[-1].belong_to(origins.numbers, self.batches.values() or self.everything)
        complaints: dict[int, Complaint] = {}
        for fault in built.faults:
            number = NOBODY if fault.row is None else origins.numbers[fault.row]
            if fault.fails_run:
                raise Blamed({NOBODY: Complaint(fault.place, fault.what, fault.hint, number)})
            complaints.setdefault(number, Complaint(fault.place, fault.what, fault.hint))
        if encoder:
            encoder.drain(built.values)
            built.values = encoder.bodies()
        if not complaints:
            return built, origins, encoder.faults if encoder else None
        if self.salvages and can_salvage(self.plan, output) and not (encoder and encoder.faults):
            self._salvage[output.name] = salvaged(built, origins.numbers)
        raise Blamed(complaints)

    def _run_on_whole_values(
        self, output: Output, as_bodies: bool, read: Sequence[Batch]
    ) -> tuple[Built, Items, dict[int, str] | None]:
        for batch in (batch for batch in read if batch.is_partial):
            self._decode_in_full(batch)
        if self.counters and output.rules.counters:
            self.counters.give_back([self.draws.pop()])
        return self._run_rules(output, as_bodies)

    def _names(self, output: Output, only: Collection[str] | None = None) -> dict[str, Any]:
        return {
            name: self.tables[card] if card in self.tables else self.items(card).values
            for name, card in output.cards.items()
            if only is None or name in only
        }

    def address_without_rows(self, output: Output) -> str | None:
        """Where a card with a rule in `to` writes its empty file, if it writes one."""
        if not output.naming:
            return None
        self._output = output
        built = output.naming.build(self._names(output, output.naming.reads), self, None)
        for fault in built.faults:
            # Such as `rows[0].day`: the name comes from rows, and there are none.
            if output.naming.reads and not fault.fails_run:
                return None
            raise Blamed({NOBODY: Complaint(fault.place, fault.what, fault.hint)})
        return str(built.values[0])

    def _number(self, output: Output, items: Items) -> None:
        counters = cast("EnvelopeNumbers", self.counters)
        self.draws.append(stamps := counters.stamps())
        items.values, faults = counters.stamp(stamps, output, items.values, self.routes.get(output.name))
        if faults:
            reasons = {
                index: f'"{output.name}" cannot write its message: {why}' for index, why in faults.items()
            }
            raise Blamed.at(output.place, reasons, items.numbers)
        if not output.reports:
            stamps.belong_to(items.numbers, self.batches.values() or self.everything)
        is_read = any(output.name in other.cards.values() for other in self.plan.outputs.values())
        if output.destination and not output.destination.endpoint.capabilities.holds_rows and not is_read:
            # Staged messages would keep the values, which are many times larger than the bodies.
            items.values, items.encoding_faults = output.format.encode(items.values)

    def _decode_in_full(self, batch: Batch) -> None:
        """A streamed input shows its unreadable messages only as the rules go through it, and its values
        may lack the fields that would explain a fault. Raises Blamed until those messages are rejected."""
        if batch.is_partial or not isinstance(batch.values, list):
            batch.is_partial, batch.was_decoded_again, self._places, self._placed = False, True, {}, set()
            batch.values, faults = batch.format.decode(batch.messages)
            batch.unreadable = {batch.first + index: why for index, why in faults.items()}
            self.lists.pop(batch.card.name, None)
        left_out = batch.left_out
        if standing := {n: why for n, why in batch.unreadable.items() if n not in left_out}:
            raise Blamed.at(batch.card.place, standing)

    def _trace(self, output: Output, built: Built) -> Items:
        """The rows that `for` went through, as items with their lineage."""
        if output.driver:
            origins, lineage = self.items(output.driver), {output.driver}
        else:
            # `sorted(orders, ...)` and the like give the very objects that the card holds.
            places = self._places_of(built.items)
            lineage = {place[0] for place in places if place} if all(places) else set()
            lists = [self.items(card) for card in lineage]
            origins = Items(
                built.items,
                [self.items(place[0]).numbers[place[1]] if place else NOBODY for place in places],
                [self.items(place[0]).envelopes[place[1]] if place else NO_ENVELOPE for place in places],
                intact=lists[0].intact if len(lists) == 1 else None,
                covers=[cover for items in lists for cover in items.covers],
                whole_envelopes=all(items.whole_envelopes for items in lists),
            )
        self._lineage[output.name] = lineage
        others = [card for card in output.cards.values() if card not in lineage and card not in self.tables]
        covers = [*origins.covers, *(numbers for card in others for numbers in self.items(card).behind())]
        whole = origins.whole_envelopes
        return Items(origins.values, origins.numbers, origins.envelopes, None, origins.intact, covers, whole)

    def _assemble(self, output: Output, built: Built, origins: Items) -> Items:
        values, rows = built.values, built.rows
        is_streamed = output.driver is not None and output.driver == self.plan.streamed
        if not rows:
            if output.settings.on_success == "create_on_content" and values and _is_empty(values[0]):
                values = []
            items = Items(values, [NOBODY] * len(values), [NO_ENVELOPE] * len(values), [None] * len(values))
        elif output.rules.one_per_row and len(rows) == len(origins.values):
            items = Items(values, origins.numbers, origins.envelopes, None if is_streamed else origins.values)
        else:
            numbers, envelopes, parents = origins.numbers, origins.envelopes, origins.values
            items = Items(values, picked(numbers, rows), picked(envelopes, rows))
            items.parents = None if is_streamed else picked(parents, rows)
        items.covers, items.bindings = origins.covers, built.bindings if values else None
        items.whole_envelopes = output.forwards and output.rules.one_per_row and origins.whole_envelopes
        items.intact = origins.intact if items.whole_envelopes else None
        if values and not output.driver and NOBODY in items.numbers:
            self._join_trace(output, items)
        if output.end and output.end.endpoint.capabilities.takes_requests:
            items.askers = items.envelopes if output.service else None
            # The key is not sent. It says which requests must not overtake each other.
            keeps_order = output.settings.concurrency > 1 or output.root in self.plan.state.deferring
            shown = _with_key if keeps_order else for_service
            items.envelopes = list(map(shown, items.envelopes))
        extras = dict(built.extras)
        if "to" in extras:
            self.routes[output.name] = extras.pop("to")
        if extras:
            self._override(output, items, extras)
        return items

    def _join_trace(self, output: Output, items: Items) -> None:
        """A total descends from no one message, so it goes on with the first trace of those that it read."""
        lists = [self.items(card) for card in output.cards.values() if card not in self.tables]
        with_headers = (read.envelopes for read in lists if not lacks(read.envelopes, "headers"))
        if trace := trace_of(chain.from_iterable(with_headers)):
            traced = Message(b"", headers=trace)
            items.envelopes = [
                traced if envelope is NO_ENVELOPE else envelope for envelope in items.envelopes
            ]

    def _override(self, output: Output, items: Items, extras: Mapping[str, list[Any]]) -> None:
        own = items.envelopes if items.whole_envelopes else inherited(items.envelopes)
        envelopes, faults = each_overridden(own, {name: given[: len(own)] for name, given in extras.items()})
        if faults:
            raise Blamed.at(output.place, faults, items.numbers)
        items.envelopes, items.whole_envelopes = envelopes, True

    def _places_of(self, found: Sequence[Any]) -> list[tuple[str, int] | None]:
        listed = (self.items(card).values for card in self._output.cards.values() if card not in self.tables)
        # Pairs from `group_by` are no card's items, and to place all of those would cost more than grouping.
        if set(map(type, found)).isdisjoint(map(type, chain.from_iterable(listed))):
            return [None] * len(found)
        return [self._find(item, in_tables=False) for item in found]

    def _find(self, item: Any, in_tables: bool) -> tuple[str, int] | None:
        for card in self._output.cards.values():
            is_listed = card not in self.tables or (in_tables and isinstance(self.tables[card], dict))
            if is_listed and card not in self._placed:
                self._placed.add(card)
                values = self.items(card).values
                places: Iterable[Any] = zip(map(id, values), zip(repeat(card), count()), strict=False)
                if set(map(type, values)) != {dict}:
                    places = compress(places, map(_has_identity, values))
                self._places.update(places)
        return self._places.get(id(item))

    def meta_at(self, card: str, index: int, only: str | None = None) -> Mapping[str, Any]:
        items = self.items(self._output.cards.get(card, card))
        if only and only in OWN_PARTS:
            return {only: OWN_PARTS[only]((items.replies or items.envelopes)[index])}
        number = items.numbers[index]
        batch = None if number == NOBODY else self.everything[number]
        attempt, file = (1, None) if batch is None else (1 + batch.tries[number], batch.file_of(number))
        meta = describe((items.replies or items.envelopes)[index], attempt, file)
        if items.parents is not None:
            meta["source"] = items.parents[index]
        if items.bindings:
            meta["item"], meta["vars"] = items.bindings[index]
        if items.replies:
            meta["status"] = status_of(items.replies[index])
        return meta

    def number_at(self, card: str, index: int) -> int:
        return self.items(self._output.cards.get(card, card)).numbers[index]

    def meta_of(self, item: Any) -> Mapping[str, Any] | None:
        place = self._find(item, in_tables=False) or self._find(item, in_tables=True)
        if place:
            return self.meta_at(*place)
        parts = ((batch, batch.part_with(item)) for batch in self.batches.values() or self.everything)
        return next((describe(part, 1, batch.file_of(NOBODY, part)) for batch, part in parts if part), None)

    def next_number(self, name: str, start: int, row: int | None) -> int:
        assert self.counters is not None
        return self.counters.draw(self.draws[-1], name, start, row)

    def concat(self, card: str, separator: str) -> str | bytes:
        items = self.items(card)
        if items.intact:
            bodies: Sequence[bytes] = [envelope.body or b"" for envelope in items.envelopes]
            if items.intact.source_card.format.name != "bytes" and any_says_gzip(items.envelopes):
                limit, pairs = self.plan.limits.message_size, zip(bodies, items.envelopes, strict=True)
                bodies = [inflated(body, limit) if body and says_gzip(each) else body for body, each in pairs]
        else:
            bodies, faults = self.plan.outputs.get(card, self._output).format.encode(items.values)
            if faults:
                raise ValueError(next(iter(faults.values())))
        joined = separator.encode().join(bodies)
        try:
            return Verbatim(joined, "utf-8")
        except UnicodeDecodeError:
            return joined


def status_of(reply: Message) -> int:
    """Of a web service's reply. A test's canned one may state none."""
    return int((reply.position or {}).get("status", 200))


def _has_identity(value: Any) -> bool:
    """Python shares equal small values, so identity says nothing about those."""
    return isinstance(value, dict | list | Message) or (isinstance(value, str | bytes) and len(value) > 1)


def _with_key(message: Message) -> Message:
    return replace(for_service(message), key=message.key)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | bytes | list | dict) and not value)
