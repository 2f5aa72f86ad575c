"""An input card during a run: fetching within its budgets and limits."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from syncpoint.adapter import AdapterError, Message, OutcomeUnknown, Source, Unavailable, Work, size_of
from syncpoint.adapter.columns import joined
from syncpoint.engine.control import SLICE, RunContext
from syncpoint.engine.gc_tuning import collect_if_due
from syncpoint.engine.inputs.batch import Batch, Fate
from syncpoint.engine.inputs.salts import Salts, needs_salts
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.report import InputCounts
from syncpoint.failure import Blame, CutShort, RunFailure
from syncpoint.plan.model import Input
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import SpillFile

T = TypeVar("T")

_CHUNK = 20_000
"""The most asked for in one call, so that a long read still heeds a stop."""
_REQUEUE_SECONDS = 3.0


class InputReader:
    def __init__(self, card: Input, link: Participant, context: RunContext, outcomes: Outcomes) -> None:
        self.card, self.link, self._context, self._outcomes = card, link, context, outcomes
        plan, capabilities = context.plan, card.endpoint.capabilities
        self.siblings: list[InputReader] = [self]
        """The readers of its transaction, which share the limits."""
        self.bounds: tuple[int | None, float] = (None, math.inf)
        """The most messages and bytes in one fetch, where the engine chooses."""
        self.read = self.held = self.held_size = 0
        self.ended = self.was_cut_short = False
        self.is_drained = True
        """Its last fetch left nothing that this run will read."""
        self._recalled = 0
        self.work: Work | None = None
        self.reached: tuple[str, int] | None = None
        """For a file: what markers call this reading of it, and the last position read."""
        self.empty_at: float | None = None
        self._due_back = 0
        self._ahead: Sequence[Message] = []
        self._listens_until: float | None = None
        # A source that counts tries makes bundles of whatever waits, and one that is too large becomes two.
        self._is_totalled = card.name in plan.totalled and not (card.is_served or capabilities.counts_tries)
        self._is_retained = any(output.integral for output in plan.outputs.values())
        self.salts = Salts(plan, card) if needs_salts(plan, card) and not context.dry else None
        is_refused_late = any(
            end.endpoint.capabilities.remote for link in plan.links for end in link.destinations
        )
        self._spill = SpillFile(plan.source.project.state) if card.error_queue and is_refused_late else None

    @property
    def awaits_first(self) -> bool:
        """The run blocks for this card's first message."""
        settings, context = self.card.settings, self._context
        if context.mode.serving:
            return self.card.starts_runs and not context.plan.schedule
        if settings.listen is None:
            return self.card.drives and self.card.endpoint.capabilities.keeps_messages
        return (
            self.card.starts_runs
            and settings.listen == math.inf
            and (settings.quantity is None or self.card.claims)
        )

    @property
    def peeked(self) -> int:
        """How many messages a poll or a peek holds, ahead of the next fetch."""
        return len(self._ahead)

    def claim(self, wait: float) -> bool:
        if self.work is None:
            self.work = self.link.ask(self.card.name, lambda source: source.claim(wait))
            self.link.claimed = self.work is not None
        return self.work is not None

    def poll(self, wait: float, most: int | None = None) -> bool:
        """Whether there is work. What is fetched to find out is kept for the next `fetch`."""
        if self.card.claims:
            return self.claim(wait)
        if not self._ahead:
            count_room, size_room = self._room()
            wanted = int(min(self._wanted(most), count_room, _CHUNK))
            self._ahead = self._read(wanted, wait, int(min(size_room, self.bounds[1])))
        return bool(self._ahead)

    def peek(self, wait: float) -> Batch | None:
        """Hold messages until they make the card's trigger event, and return them then."""
        missing = (self.card.settings.trigger or 0) - len(self._ahead)
        if missing:
            try:
                more = self._read(missing, wait, self._context.plan.limits.held_size)
            except RunFailure:
                self._ahead = []
                raise
            self._ahead = [*self._ahead, *more]
            missing -= len(more)
        return None if missing else Batch(self.card, self.link.sources[self.card.name], self._ahead, 0, 0, 0)

    def give_back(self) -> None:
        """Roll back a peek."""
        self.expect_back(len(self._ahead))
        self._ahead = []
        self.link.rollback()

    def expect_back(self, count: int) -> None:
        """The broker may need a moment to offer returned messages again."""
        self._due_back = self.read + count

    def _read(self, limit: int, wait: float, room: int) -> Sequence[Message]:
        if self.work is None:
            messages = self.link.fetch(self.card.name, limit, wait, room)
        else:
            messages = self.read_work(lambda source: source.fetch(limit, wait, room))
            self.link.holding = self.link.holding or bool(messages)
        if not messages:
            self.empty_at = time.time()
        return messages

    def read_work(self, reading: Callable[[Source], T]) -> T:
        """Claimed work that cannot be read is to blame, and must not block what is behind it. Its session
        stays open, to set it aside."""

        def attempt(source: Source) -> T:
            try:
                return reading(source)
            except (Unavailable, OutcomeUnknown):
                raise
            except AdapterError as error:
                blame: Blame = "work" if self.card.starts_runs else "nobody"
                raise RunFailure(f"{self.card.endpoint}: {error}", blame) from error

        return self.link.ask(self.card.name, attempt)

    def _wanted(self, most: int | None) -> float:
        settings = self.card.settings
        left = settings.quantity - self.read if settings.quantity else math.inf
        return min(left, settings.fetch_unit or math.inf, most or math.inf, self.bounds[0] or math.inf)

    def _room(self) -> tuple[float, int]:
        """How many more messages, and how many more bytes, the limits allow."""
        limits = self._context.plan.limits
        size = limits.held_size - sum(reader.held_size for reader in self.siblings)
        if not self.card.is_queue:
            return math.inf, size
        in_transaction = limits.held_messages - sum(reader.held for reader in self.siblings)
        return min(in_transaction, self.card.source_card.most_held - self.held), size

    def _budget(self) -> float:
        settings = self.card.settings
        if not settings.listen or not self.card.is_queue or self.card.claims or self._context.winding_down:
            return 0
        return 0 if settings.listen == math.inf and settings.quantity is None else settings.listen

    def fetch(self, most: int | None = None, waits: bool = True, may_stop: bool = True) -> Batch | None:
        """The next batch, if the card has any more. `most` overrides a larger fetch_unit. Unless it
        `may_stop`, the burst has begun, and a total must get all that belongs to it."""
        card, plan = self.card, self._context.plan
        is_bound = self._is_totalled and (not may_stop or (self._is_retained and self.read > 0))
        if (
            self.ended
            or (card.claims and self.work is None)
            or (not (self._ahead or is_bound) and self._finishing())
        ):
            self.was_cut_short, self.ended = not self.ended and self.work is not None, True
            self.is_drained = True
            return None
        wanted, (count_room, size_room) = self._wanted(most), self._room()
        size_room = int(min(size_room, self.bounds[1]))
        if self._is_totalled and card.bursts and self.held and count_room < wanted:
            count_room = 0
        if card.bursts or self._listens_until is None:
            self._listens_until = time.monotonic() + (self._budget() if waits else 0)
        parts, self._ahead = [self._ahead], []
        count, size = len(parts[0]), size_of(parts[0])
        back_by, batch = time.monotonic() + _REQUEUE_SECONDS, None
        try:
            while count < min(wanted, count_room) and size < size_room:
                until = self._listens_until
                if card.is_queue and self._finishing():
                    if not self._is_totalled:
                        break
                    until = 0
                asked = int(min(min(wanted, count_room) - count, _CHUNK))
                deadline = max(until, back_by) if self.read + count < self._due_back else until
                more = self._read(asked, min(SLICE, max(0.0, deadline - time.monotonic())), size_room - size)
                parts += [more] if more else []
                count += len(more)
                size += size_of(more)
                self._context.check()
                if not more and time.monotonic() >= deadline:
                    if self._listens_until == math.inf and (count or is_bound):
                        raise CutShort
                    break
                if not more:
                    collect_if_due()
        finally:
            # Also on failure, so that the report accounts for what was fetched.
            if count:
                batch = self._hold(joined(parts), size, self.link.sources[card.name])
        at_limit = count < wanted and (count >= count_room or size >= size_room)
        self.ended = not card.bursts or not count or self.read == card.settings.quantity
        keeps_markers = plan.demands_once and not card.endpoint.capabilities.confirms_acks
        # Earlier runs' markers wait for this, and a run that ends at its quantity has no empty fetch.
        if keeps_markers and self.read == card.settings.quantity and self._left() == 0:
            self.empty_at = time.time()
        if card.name in plan.sized:
            self.ended = not (at_limit or count == wanted or (card.bursts and count))
        elif at_limit:
            self._meet_limit(bool(count))
        elif not card.bursts and count == card.settings.fetch_unit:
            self._note_leftovers()
        self.is_drained = self.ended or not (at_limit or count == wanted)
        return batch

    def _finishing(self) -> bool:
        """A file or a query can be left only where the next run will go on."""
        card = self.card
        can_stop = (card.is_queue and not card.claims) or (
            card.source_card.resume and card.bursts and self.read > 0
        )
        return self._context.finishing and card.drives and can_stop

    def reuse(self, cached: Batch) -> Batch:
        """Take a kept file as an earlier run read it."""
        self.ended = True
        batch = self._hold(cached.messages, cached.size, cached.source)
        batch.values, batch.bookmark, batch.entry = cached.values, cached.bookmark, cached.entry
        batch.is_partial = cached.is_partial
        return batch

    def _hold(self, messages: Sequence[Message], size: int, source: Source) -> Batch:
        first = self._outcomes.batches.next_number
        batch = Batch(self.card, source, messages, size, first, self.read, self.work, salts=self.salts)
        if self.card.marks_positions:
            batch.bookmark, batch.entry = source.bookmark(), source.entry()
        if self.card.marks_positions and not self.card.is_table:
            # A file that is read with no claim is known by its first record.
            named = self.reached[0] if self.reached else self.work.id if self.work else None
            batch.reading = named or source.identify(messages[:1])[0]
            self.reached = (batch.reading, messages[-1:][0].position) if batch.reading else None
        self._outcomes.hold(batch)
        self.read += len(messages)
        self.held += len(messages) if self.card.is_queue else 0
        self.held_size += size
        return batch

    def hold_from_state(self, batch: Batch, count: int) -> None:
        """`count` of its messages are read anew."""
        self._outcomes.hold(batch)
        self._recalled += count

    def _left(self) -> int | None:
        return self.link.ask(self.card.name, lambda source: source.backlog())

    def waiting(self) -> int | None:
        """How many messages or pieces of work there are, counting what a poll has found."""
        if self.card.claims:
            return self.link.ask(self.card.name, lambda source: source.waiting())[0] + bool(self.work)
        left = self._left()
        return None if left is None else left + len(self._ahead)

    def backlog(self) -> int | None:
        if self.ended:
            return 0
        waiting = self._left()
        quantity = self.card.settings.quantity
        return min(quantity - self.read, waiting) if quantity and waiting is not None else waiting

    def _meet_limit(self, has_fetched: bool) -> None:
        card, plan = self.card, self._context.plan
        is_freed = (card.scope != "map" and card.consumed and not self._context.dry) or not card.is_queue
        goes_on = card.bursts and not self._is_retained and is_freed
        if goes_on and not (self._is_totalled and (card.settings.fetch_unit or card.settings.quantity)):
            # An empty fetch here says only that the card's siblings took all the room.
            self.ended = self.read == card.settings.quantity
            return
        self.ended, room = True, self._room()
        limit = f"held_size, {plan.limits.held_size:,} bytes"
        if room[1] > 0:
            limit = f"held_messages, {min(plan.limits.held_messages, card.source_card.most_held):,} messages"
        way_out = 'Use "card_mode: burst", "adapter_scope: burst" and a "fetch_unit", or raise "limits".'
        too_much = f"than one transaction can hold ({limit})."
        if not card.is_queue or card.is_table:
            if self.link.fetch(card.name, 1, 0, 1):
                raise RunFailure(f"{card.endpoint} is larger {too_much} {way_out}")
        elif self._left() != 0:
            if card.settings.quantity:
                raise RunFailure(f'the quantity of "{card.name}" is more {too_much} {way_out}')
            if self._is_totalled and (has_fetched or self._is_retained or is_freed or not card.bursts):
                raise RunFailure(
                    f'{card.place}: an output needs all of "{card.name}" at once, and {card.endpoint} has '
                    f"more {too_much} A part would give a wrong total, so none was consumed. {way_out}"
                )
            message = f"The transaction is full ({limit}); the rest stays on {card.endpoint}. {way_out}"
            self._context.warn("left-on-queue", card.name, message)

    def _note_leftovers(self) -> None:
        if self.read != self.card.settings.quantity and self._left() != 0:
            message = (
                f"An integral card fetches once, so all after the first {self.read:,} stay on "
                f'{self.card.endpoint}. "card_mode: burst" reads them too.'
            )
            self._context.warn("left-on-queue", self.card.name, message)

    def forget_salts(self) -> None:
        if self.salts:
            for batch in self._outcomes.held(self.card):
                self.salts.forget(batch.first, [fate == Fate.RETURNED for fate in batch.fates])

    def settled(self, committed: bool) -> None:
        if self.salts:
            self.salts.settled()
        if not committed or self.card.consumed:
            self._ahead = []
        if self.card.consumed or not self.card.is_queue:
            self.held = 0
            self.held_size = self.held_size if self._is_retained else 0

    def let_go(self, batch: Batch) -> None:
        """No output needs the batch any more. It stays in hand only while a target may yet refuse it."""
        if batch.is_held and self.card.is_queue:
            batch.values = []
            return
        self.held_size = max(0, self.held_size - batch.size) if batch.is_held else self.held_size
        if batch.is_held and self._spill:
            batch.spill(self._spill)
        else:
            self._outcomes.let_go(batch)

    def settled_counts(self) -> InputCounts:
        return replace(self._outcomes.settled_counts(self.card), read=self.read + self._recalled)

    def close(self) -> None:
        if self._spill:
            self._spill.close()
