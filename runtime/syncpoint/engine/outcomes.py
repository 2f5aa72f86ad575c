"""The fate of each input message. Nothing else writes one, and no input commits until all of its have one."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from syncpoint.engine.inputs.batch import Batch, Batches, Fate, Rejection
from syncpoint.engine.report import InputCounts
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Input, Plan

_ROLLED_BACK = bytes(fate if fate in (Fate.PROTOCOL, Fate.GROUPED) else Fate.RETURNED for fate in range(256))


class Outcomes:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.batches = Batches()
        self._held: dict[str, list[Batch]] = {name: [] for name in plan.inputs}
        self._kept: dict[str, dict[Batch, None]] = {name: {} for name in plan.inputs}
        """Settled or held, the batches whose messages are still in hand."""
        self._settled = {name: InputCounts() for name in plan.inputs}
        self._passed = {name: InputCounts() for name in plan.inputs}
        """Records that are no longer in hand, but whose transaction is still open."""
        self._read_somewhere = {name for o in plan.outputs.values() if o.sends for name in o.takes}

    def hold(self, batch: Batch) -> None:
        self.batches.add(batch)
        self._held[batch.card.name].append(batch)
        self._kept[batch.card.name][batch] = None

    def held(self, card: Input) -> Sequence[Batch]:
        return self._held[card.name]

    def fetched(self, card: Input) -> list[Batch]:
        """Those of the held that its source has given."""
        return [batch for batch in self._held[card.name] if not batch.is_from_state]

    def is_open(self, card: Input) -> bool:
        """It has read messages that have not settled."""
        return bool(self._held[card.name] or self._passed[card.name].read)

    # Giving fates

    def take(self, numbers: Sequence[int]) -> None:
        """These went into an output."""
        for batch, own in self.batches.runs(numbers):
            self._set(batch, own, Fate.TAKEN)
            # A total that is beyond recall may include messages that have been rejected since.
            self._keep_rejected(batch)

    @staticmethod
    def reject(batch: Batch, number: int, rejection: Rejection) -> None:
        batch.rejected[number] = rejection
        batch.screened.pop(number, None)
        batch.fates[number - batch.first] = rejection.fate

    def screen(self, batch: Batch, numbers: Collection[int], fate: Fate) -> None:
        """For messages that the state keeps from the rules."""
        batch.screened.update(dict.fromkeys(numbers, fate))
        self._set(batch, numbers, fate)

    def unscreen(self, batch: Batch, numbers: Collection[int]) -> None:
        for number in numbers:
            del batch.screened[number]
        self._set(batch, numbers, Fate.OPEN)

    def pardon(self, batch: Batch, numbers: Collection[int], fate: Fate) -> None:
        """Their rejections will not be written after all."""
        for number in numbers:
            del batch.rejected[number]
        fate = fate if batch.is_held else Fate.TAKEN
        self._set(batch, numbers, fate)

    def decide(self, batch: Batch, numbers: Collection[int], fate: Fate) -> None:
        """For messages that no rule is to see: a record covers them, or a service has answered them."""
        batch.decided.update(numbers)
        self._set(batch, numbers, fate)

    def give_back(self, batch: Batch, numbers: Iterable[int]) -> None:
        self._set(batch, numbers, Fate.RETURNED)

    def note_written(self, numbers: Iterable[int], output: str) -> None:
        """The output has these beyond recall, which a rejection must say."""
        for batch, own in self.batches.split(number for number in numbers if number in self.batches):
            for number in own:
                if output not in batch.written_to.setdefault(number, []):
                    batch.written_to[number].append(output)

    def note_gone_through(self, batch: Batch) -> None:
        batch.was_gone_through = True

    def would_filter(self, batch: Batch) -> bool:
        """Whether what no output has taken counts as filtered. Otherwise it stays on its source."""
        card = batch.card
        if batch.was_gone_through or card.name not in self._read_somewhere or not card.consumed:
            return True
        can_stay = card.name in self._plan.joined or card.endpoint.capabilities.partial_commit
        return card.name in self._plan.settle_early or not can_stay

    def close(self, batch: Batch) -> None:
        """Every output has seen the batch."""
        fate = (
            Fate.TAKEN
            if batch.card.is_table
            else Fate.FILTERED
            if self.would_filter(batch)
            else Fate.RETURNED
        )
        batch.fates[:] = batch.fates.replace(bytes([Fate.OPEN]), bytes([fate]))
        batch.is_closed = True

    def snapshot(self, batches: Iterable[Batch]) -> dict[Batch, tuple[bytes, bool]]:
        return {batch: (bytes(batch.fates), batch.was_gone_through) for batch in batches}

    def restore(self, snapshot: Mapping[Batch, tuple[bytes, bool]]) -> None:
        """Forget what a pass took. Its rejections stand."""
        for batch, (fates, was_gone_through) in snapshot.items():
            batch.fates[:] = fates.replace(bytes([Fate.DUPLICATE]), bytes([Fate.OPEN]))
            batch.was_gone_through = was_gone_through
            for number, fate in batch.screened.items():
                batch.fates[number - batch.first] = fate
            self._keep_rejected(batch)

    def _keep_rejected(self, batch: Batch) -> None:
        for number, rejection in batch.rejected.items():
            batch.fates[number - batch.first] = rejection.fate

    def _set(self, batch: Batch, numbers: Iterable[int], fate: Fate) -> None:
        fates, first, code = batch.fates, batch.first, int(fate)
        if isinstance(numbers, range):
            fates[numbers.start - first : numbers.stop - first] = bytes([code]) * len(numbers)
            return
        for number in numbers:
            fates[number - first] = code

    # Settling

    def require_fates(self, card: Input) -> None:
        """Unless the map has asked for the risk, raise RunFailure if a commit would lose a message."""
        for batch in (
            () if card.name in self._plan.settle_early or not card.consumed else self._held[card.name]
        ):
            unwritten = (n for n, rejection in batch.rejected.items() if not rejection.staged)
            for number in (
                *batch.having(Fate.OPEN),
                *(n for n in unwritten if batch.fate(n) is Fate.REJECTED),
            ):
                raise RunFailure(
                    f"{batch.describe(number)} would be consumed with nothing to account for it, so nothing "
                    "was. This is a fault in Syncpoint."
                )

    def settle(self, card: Input, committed: bool) -> None:
        name = card.name
        for batch in self._held[name]:
            batch.is_held = False
            if not committed:
                batch.fates[:] = batch.fates.translate(_ROLLED_BACK)
        passed = self._passed[name]
        self._settled[name].add(passed if committed else InputCounts(passed.read, rolled_back=passed.read))
        self._held[name], self._passed[name] = [], InputCounts()

    def let_go(self, batch: Batch) -> None:
        """Nothing can change its fates any more, so only their counts are kept."""
        name = batch.card.name
        (self._passed if batch.is_held else self._settled)[name].add(batch.counts())
        if batch.is_held:
            self._held[name].remove(batch)
        del self._kept[name][batch]
        self.batches.remove(batch)

    def in_hand(self, card: Input) -> Iterator[Batch]:
        return iter(list(self._kept[card.name]))

    def forget(self) -> None:
        """The run has no burst, so what it has read counts for nothing."""
        for kept in self._kept.values():
            kept.clear()

    def settled_counts(self, card: Input) -> InputCounts:
        return self._settled[card.name]

    def counts(self, card: Input) -> InputCounts:
        """Each is a tally of fates. Held messages count as they will if they commit."""
        total = InputCounts()
        total.add(self._settled[card.name])
        total.add(self._passed[card.name])
        for batch in self._kept[card.name]:
            total.add(batch.counts())
        return total
