"""A run's changes to the state, from a fetch to its commit.

Nothing is written while a burst is built. At the commit, each part works out from the messages' fates what
the state should hold, and writes that in the transaction that writes the commit record. If a target then
refuses a message, they write again. If the commit is withdrawn, they put back what they found.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from syncpoint.engine.control import RunContext
from syncpoint.engine.error_policy import ErrorPolicy
from syncpoint.engine.inputs.batch import Batch, Fate, from_state
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.outputs.burst import Blamed, Burst
from syncpoint.engine.state.groups import Collector
from syncpoint.engine.state.held import HeldChanges
from syncpoint.engine.state.keys import keys_of
from syncpoint.engine.state.numbers import Numbers
from syncpoint.engine.state.reservations import KeptNumbers, Reservations
from syncpoint.engine.state.retries import Retries
from syncpoint.engine.state.stores import Stores
from syncpoint.engine.state.unique import Deduplicator
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Output
from syncpoint.state.claims import COUNTERS

_MOST_RECALLED = 1000


class StateChanges:
    def __init__(
        self,
        context: RunContext,
        stores: Stores,
        readers: Mapping[str, InputReader],
        outcomes: Outcomes,
        policy: ErrorPolicy,
    ) -> None:
        self._context, self._plan, self._stores = context, context.plan, stores
        self._readers, self._outcomes, self._policy = readers, outcomes, policy
        self._has_rivals = self._plan.ordering == "none"
        self._kept = KeptNumbers(self._plan, context.mode.restart)
        self._start()

    def _start(self) -> None:
        plan, stores, readers, outcomes = self._plan, self._stores, self._readers, self._outcomes
        changes = {
            name: HeldChanges(plan.inputs[name], rows, plan.limits) for name, rows in stores.held.items()
        }
        self._unique = {n: Deduplicator(plan.inputs[n], keys, outcomes) for n, keys in stores.keys.items()}
        self._groups = {n: Collector(plan, readers[n], changes[n], outcomes) for n in plan.state.collecting}
        self._retries = {n: Retries(readers[n], changes[n], outcomes) for n in plan.state.deferring}
        self._holders: list[Collector | Retries] = [*self._groups.values(), *self._retries.values()]
        self._policy.put_off = {name: retries.put_off for name, retries in self._retries.items()}
        self.numbers = Numbers(plan.source.project.database, plan.state.numbered)
        self._reservations = Reservations(plan, lambda: stores.claims.presence, self._kept)
        self.is_written = self._has_counters = False

    def _claim_counters(self) -> None:
        if not self._has_counters:
            self._stores.claim({COUNTERS: set(self._plan.state.counters)})
        self._has_counters = True

    def end(self) -> None:
        """Its scope has committed or rolled back. A dry run goes on with what it would have changed."""
        if self._plan.state and not self._context.dry:
            self._stores.claims.release(self._reservations.let_go)
            self._start()

    def finish(self, retire_markers: Callable[[], object]) -> None:
        """The run is whole. The next sends all of a kept input again, and with new numbers."""
        if self._plan.state.reserving and not all(card.commits for card in self._plan.inputs.values()):
            with self._plan.source.project.database.exclusively():
                self._kept.forget()
                retire_markers()
        else:
            retire_markers()

    # Fetching

    def is_due(self) -> bool:
        """Whether there is work although no message has come."""
        return any(self._due(name, 1, is_drained=True) for name in self._plan.state.holding)

    def _due(self, name: str, most: int, is_drained: bool) -> list[str]:
        space, now = self._stores.held[name].space, time.time()
        if name in self._retries:
            keys = self._retries[name].due(most)
        elif is_drained:
            keys = self._groups[name].overdue(now, most)
        else:
            # The missing parts may be in the backlog. They get one more timeout in which to come.
            is_late = now - self._stores.opened > space.keeps
            keys = self._groups[name].overdue(now - space.keeps, most) if is_late else []
        others = self._stores.claims.taken_by_others(space.id) if keys and self._has_rivals else ()
        return [key for key in keys if key not in others]

    def _has_more_files(self, name: str) -> bool:
        reader = self._readers[name]
        return reader.work is not None and reader.card.starts_runs and (reader.waiting() or 0) > 1

    def admit(
        self, fetched: Mapping[str, Batch], run: Mapping[str, Any], examine: Callable[[Batch], None]
    ) -> dict[str, Batch]:
        """Hold a burst's messages to the state, and return what the state adds to the burst."""
        plan, stores, added = self._plan, self._stores, dict[str, Batch]()
        if not plan.state:
            return added
        self.numbers.claim = self._claim_counters
        self.numbers.replay = lambda *whose: self._reservations.replay(*whose) if self._reservations else None
        due = {
            name: self._due_beside(name, fetched.get(name))
            for name in plan.state.holding
            if not self._context.finishing
            and (plan.repeats(plan.inputs[name]) or not self._context.report.bursts)
        }
        for name in (name for name in self._retries if due.get(name)):
            stores.claim({stores.held[name].space.id: set(due[name])} if self._has_rivals else {})
            if recalled := self._retries[name].recall(due[name], self._most(name)):
                added[from_state(name)] = recalled
                for number, held in self._retries[name].helds(recalled):
                    self._reservations.restore(recalled, number, held.numbers)
                examine(recalled)
        batches = [*added.values(), *fetched.values()]
        unique = {
            b: self._keys(b, b.card.settings.unique_by, "unique_by")
            for b in batches
            if b.card.name in self._unique
        }
        parts = {b: self._keys(b, c.by, "collect") for b in batches if (c := b.card.settings.collect)}
        wanted: dict[int, set[str]] = {stores.held[n].space.id: set(due.get(n, ())) for n in self._groups}
        for batch, keys in unique.items() if self._has_rivals else ():
            wanted.setdefault(stores.keys[batch.card.name].space.id, set()).update(filter(None, keys))
        for batch, keys in parts.items():
            wanted[stores.held[batch.card.name].space.id].update(filter(None, keys))
        counters = set() if self._has_counters else set(plan.state.counters)
        stores.claim((wanted if self._has_rivals else {}) | {COUNTERS: counters})
        self._has_counters = True
        for batch, keys in unique.items():
            left_out = batch.left_out
            live = (
                [None if n in left_out else k for n, k in zip(batch.numbers, keys, strict=True)]
                if left_out
                else keys
            )
            for number, held in self._retries[batch.card.name].helds(batch) if batch.is_from_state else ():
                # It has had its key since its first try.
                live[number - batch.first] = None if held.key else live[number - batch.first]
            self._unique[batch.card.name].admit(batch, live)
        for batch in (batch for batch in batches if batch.card.name in self._retries):
            self._retries[batch.card.name].admit(batch)
        for name, collector in self._groups.items():
            new = fetched.get(name)
            if groups := collector.collect(new, parts[new] if new else (), due.get(name, ()), run):
                added[from_state(name)] = groups
                self._policy.receive(groups)
        for batch in [*added.values(), *fetched.values()] if plan.state.reserving else ():
            if not (self._context.dry or batch.card.is_table):
                self._reservations.adopt(batch)
        return added

    def _due_beside(self, name: str, batch: Batch | None) -> list[str]:
        reader, limits, most = self._readers[name], self._plan.limits, self._most(name)
        is_drained = reader.is_drained and not self._has_more_files(name)
        if name in self._retries or batch is None:
            return self._due(name, most, is_drained)
        count, size = self._stores.held[name].totals()
        if count + len(batch) > limits.waiting_messages or size + batch.size > limits.waiting_size:
            # Only timeouts can make room.
            return self._due(name, max(most, len(batch)), is_drained=True)
        return self._due(name, most, is_drained)

    # Building

    def reserve(self, bursts: Sequence[Burst]) -> None:
        """A web service is about to see these bursts' numbers."""
        if not self._plan.state.reserving or self._context.dry:
            return
        if drawn := self.numbers.reservable(draws for burst in bursts for draws in burst.draws):
            self._reservations.reserve(self.numbers, drawn, self._outcomes.batches.__getitem__)
        # Other maps need not wait for the service.
        if self._has_counters and self.numbers.forget_counters():
            self._stores.claims.release_counters()
            self._has_counters = False

    def hold_up(self, burst: Burst, output: Output) -> None:
        """Put off the messages whose requests have the `key` of one that waits. Raises Blamed if any."""
        items, retries = burst.lists[output.name], self._retries.get(output.root or "")
        if retries and retries.note_keys(items.numbers, [envelope.key for envelope in items.envelopes]):
            raise Blamed({})

    def _most(self, name: str) -> int:
        reader = self._readers[name]
        return min(reader.card.settings.fetch_unit or _MOST_RECALLED, reader.bounds[0] or _MOST_RECALLED)

    def _keys(self, batch: Batch, fields: Sequence[str] | None, setting: str) -> list[str | None]:
        keys, faults = keys_of(batch.values, fields or (), setting)
        left_out = batch.left_out if faults else ()
        reasons = {
            batch.first + index: why for index, why in faults.items() if batch.first + index not in left_out
        }
        while reasons and self._policy.hear(Blamed.at(batch.card.place, reasons).complaints, ()):
            reasons = {number: why for number, why in reasons.items() if number not in batch.rejected}
        return keys

    def reconsider(self, bursts: Sequence[Burst]) -> None:
        """Messages have been rejected, and the bursts are to be built again."""
        for name in self._unique.keys() - self._groups.keys():
            batches = [batch for burst in bursts for batch in burst.batches_of(name)]
            # An output that has been sent could not be given the message that takes a rejected one's place.
            if any(burst.irreversible for burst in bursts):
                self._unique[name].freeze(batches)
            self._unique[name].reconsider(batches)

    # Committing

    @property
    def has_changes(self) -> bool:
        parts: list[Deduplicator | Collector | Retries] = [*self._unique.values(), *self._holders]
        return self.numbers.has_changes or bool(self._reservations) or any(part.has_changes for part in parts)

    @property
    def has_released(self) -> bool:
        """The commit takes messages out of the state, so that only its record will have them."""
        return any(holder.has_released for holder in self._holders)

    def write(self) -> None:
        """In the state's transaction that writes or updates the commit record."""
        for batch in (b for name in self._groups for b in self._outcomes.held(self._plan.inputs[name])):
            if batch.is_from_state and (Fate.RETURNED in batch.fates or Fate.OPEN in batch.fates):
                raise RunFailure(f"{batch.card.place}: a group has ended, and no output has decided on it.")
        for name, deduplicator in self._unique.items():
            holder = self._groups.get(name) or self._retries.get(name)
            deduplicator.write(holder.rejected_keys() if holder else set())
        for collector in self._groups.values():
            collector.write()
        for name, retries in self._retries.items():
            retries.write(self._unique.get(name), self._reservations)
        self.numbers.write()
        self._reservations.write()
        self.is_written = True

    def revert(self) -> None:
        """In the one that deletes the record. It does no harm if `write` was rolled back."""
        if self.is_written:
            for deduplicator in self._unique.values():
                deduplicator.revert()
            for holder in self._holders:
                holder.changes.revert()
            self._reservations.revert()
            self.numbers.revert()
        self.is_written = False
