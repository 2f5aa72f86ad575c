"""An input card during a run: fetching within its budgets and limits, and keeping count."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from syncpoint.adapter import AdapterError, Message, OutcomeUnknown, Source, Unavailable, Work, size_of
from syncpoint.engine.control import SLICE, RunContext
from syncpoint.engine.inputs.batch import Batch, Batches
from syncpoint.engine.report import InputCounts
from syncpoint.engine.session import LiveLink
from syncpoint.failure import Blame, RunFailure
from syncpoint.plan.model import Input

T = TypeVar("T")

_CHUNK = 20_000
"""The most asked for in one call, so that a long read still heeds a stop."""
_REQUEUE_SECONDS = 3.0


class InputReader:
    def __init__(self, card: Input, link: LiveLink, context: RunContext, batches: Batches) -> None:
        self.card, self.link, self._context, self._all_batches = card, link, context, batches
        self.siblings: list[InputReader] = [self]
        """The readers of its transaction, which share the limits."""
        self.batches: list[Batch] = []
        self.read = self.held = self.held_size = 0
        self.ended = self.was_cut_short = False
        self.work: Work | None = None
        self._due_back = 0
        self.caught_up: float | None = None
        """When the source last showed that it had nothing more to redeliver."""
        self._ahead: list[Message] = []
        self._settled = InputCounts()
        self._passed = InputCounts()
        """Records of a file or query that the run is done with, but whose transaction is still open."""

    @property
    def awaits_first(self) -> bool:
        """The run blocks for this card's first message."""
        settings, context = self.card.settings, self._context
        if context.mode.serving:
            return self.card.starts_runs and not context.plan.schedule
        if settings.listen is None:
            return self.card.drives and self.card.endpoint.capabilities.kind == "queue"
        return (
            self.card.starts_runs
            and settings.listen == math.inf
            and (settings.quantity is None or self.card.claims)
        )

    @property
    def peeked(self) -> int:
        """How many messages a poll or a peek holds, ahead of the next fetch."""
        return len(self._ahead)

    @property
    def is_open(self) -> bool:
        """It has read messages that have not settled."""
        return bool(self._passed.read) or any(batch.state == "held" for batch in self.batches[-1:])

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
            self._ahead = self._read(int(min(self._wanted(most), count_room, _CHUNK)), wait, size_room)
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
            self._ahead += more
            missing -= len(more)
        return None if missing else Batch(self.card, self.link.sources[self.card.name], self._ahead, 0, 0, 0)

    def give_back(self) -> None:
        """Roll back a peek. The broker may need a moment to offer the messages again."""
        self._due_back, self._ahead = len(self._ahead), []
        self.link.rollback()

    def _read(self, limit: int, wait: float, room: int) -> list[Message]:
        if self.work is None:
            messages = self.link.fetch(self.card.name, limit, wait, room)
        else:
            messages = self.read_work(lambda source: source.fetch(limit, wait, room))
            self.link.holding = self.link.holding or bool(messages)
        if not messages or not messages[-1].redelivered:
            self.caught_up = time.time()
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
        return min(left, settings.fetch_unit or math.inf, most or math.inf)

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

    def fetch(self, most: int | None = None, waits: bool = True) -> Batch | None:
        """The next batch, if the card has any more. `most` overrides a larger fetch_unit."""
        if self.ended or (self.card.claims and self.work is None) or (not self._ahead and self._finishing()):
            self.was_cut_short, self.ended = not self.ended and self.work is not None, True
            return None
        wanted, (count_room, size_room) = self._wanted(most), self._room()
        messages, self._ahead = self._ahead, []
        size, until = size_of(messages), time.monotonic() + (self._budget() if waits else 0)
        back_by = time.monotonic() + _REQUEUE_SECONDS
        batch = None
        try:
            while len(messages) < min(wanted, count_room) and size < size_room:
                if self.card.is_queue and self._finishing():
                    break
                asked = int(min(min(wanted, count_room) - len(messages), _CHUNK))
                deadline = max(until, back_by) if self.read + len(messages) < self._due_back else until
                more = self._read(asked, min(SLICE, max(0.0, deadline - time.monotonic())), size_room - size)
                messages += more
                size += size_of(more)
                self._context.check()
                if not more and time.monotonic() >= deadline:
                    break
        finally:
            # Also on failure, so that the report accounts for what was fetched.
            if messages:
                batch = self._hold(messages, size, self.link.sources[self.card.name])
        at_limit = len(messages) < wanted and (len(messages) >= count_room or size >= size_room)
        self.ended = not self.card.bursts or not messages or self.read == self.card.settings.quantity
        if at_limit:
            self._meet_limit()
        elif not self.card.bursts and len(messages) == self.card.settings.fetch_unit:
            self._note_leftovers()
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
        batch.values = cached.values
        return batch

    def _hold(self, messages: list[Message], size: int, source: Source) -> Batch:
        batch = Batch(self.card, source, messages, size, self._all_batches.next_number, self.read, self.work)
        self.batches.append(batch)
        self._all_batches.add(batch)
        self.read += len(messages)
        self.held += len(messages) if self.card.is_queue else 0
        self.held_size += size
        return batch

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

    def _meet_limit(self) -> None:
        card, plan = self.card, self._context.plan
        retained = any(output.integral for output in plan.outputs.values())
        freed_by_burst = card.scope != "map" and card.consumed and not self._context.dry
        if card.bursts and not retained and (freed_by_burst or not card.is_queue):
            # An empty fetch here says only that the card's siblings took all the room.
            self.ended = self.read == card.settings.quantity
            return
        self.ended = True
        limit = f"{plan.limits.held_size:,} bytes" if self._room()[1] <= 0 else f"{self.held:,} messages"
        way_out = 'Use "card_mode: burst" with "adapter_scope: burst", or raise "limits".'
        if not card.is_queue or card.is_table:
            if self.link.fetch(card.name, 1, 0, 1):
                raise RunFailure(
                    f"{card.endpoint} is larger than one transaction can hold ({limit}). {way_out}"
                )
        elif self._left() != 0:
            if card.settings.quantity:
                raise RunFailure(f'the quantity of "{card.name}" cannot be held in {limit}. {way_out}')
            message = f"The transaction is full at {limit}; the rest stays on {card.endpoint}. {way_out}"
            self._context.warn("left-on-queue", card.name, message)

    def _note_leftovers(self) -> None:
        if self.read != self.card.settings.quantity and self._left() != 0:
            message = (
                f"An integral card fetches once, so all after the first {self.read:,} stay on "
                f'{self.card.endpoint}. "card_mode: burst" reads them too.'
            )
            self._context.warn("left-on-queue", self.card.name, message)

    def held_batches(self) -> list[Batch]:
        return [batch for batch in self.batches if batch.state == "held"]

    def settle(self, committed: bool) -> None:
        for batch in self.held_batches():
            batch.state = "committed" if committed else "rolled_back"
        passed = self._passed
        self._settled.add(passed if committed else InputCounts(passed.read, rolled_back=passed.read))
        self._passed = InputCounts()
        if committed and not (self.card.is_queue and not self.card.consumed):
            self.held = 0
            if not any(output.integral for output in self._context.plan.outputs.values()):
                self.held_size = 0

    def let_go(self, batch: Batch) -> None:
        """No output needs the batch any more. Keep only its counts, unless it may yet be blamed."""
        if batch.state == "held" and self.card.is_queue:
            batch.values = []
            return
        if batch.state == "held":
            self.held_size -= batch.size
        elif not self.card.is_queue:
            self.held_size = 0
        (self._passed if batch.state == "held" else self._settled).add(batch.counts())
        self.batches.remove(batch)
        self._all_batches.remove(batch)

    def forget(self) -> None:
        """The run has no burst, so reference data that was read counts for nothing."""
        self.batches, self.read = [], 0

    def settled_counts(self) -> InputCounts:
        return replace(self._settled, read=self.read)

    def counts(self) -> InputCounts:
        total = InputCounts()
        for part in (self._settled, *(batch.counts() for batch in self.batches)):
            total.add(part)
        return total
