"""What happens to a message that is to blame: another try, the error queue, or a failed run."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.batch import NOBODY, Batch, Batches, Rejection
from syncpoint.engine.outputs.burst import Burst, Complaint
from syncpoint.engine.poison import FATAL
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Input
from syncpoint.state.tries import Record, Tries


class ErrorPolicy:
    def __init__(self, context: RunContext, tries: Tries, batches: Batches) -> None:
        self._context, self._tries, self._batches = context, tries, batches
        has_error_queue = any(card.error_queue for card in context.plan.inputs.values())
        self._saved = tries.counters() if has_error_queue else {}
        self._streaks = dict(self._saved)
        """Rejections in a row, under "rejected:" and the input's name."""
        self.at_error_limit = False
        """Failed work was sent back, with no try used, because too much has been rejected in a row."""
        self._remembered: dict[str, set[str]] = {}
        """By input, the held messages that have a durable record."""

    def receive(self, batch: Batch) -> None:
        """Recall the tries that its messages used in earlier runs, and reject those that have none left."""
        card = batch.card
        if not (card.consumed or card.error_queue) or not self._tries.exist(card.name):
            return
        back = [n for n in batch.numbers if batch.message(n).redelivered or not card.is_queue]
        names = {number: batch.fingerprint(number) for number in back}
        records = self._tries.find(card.name, set(names.values()))
        self._remembered.setdefault(card.name, set()).update(records)
        for number, name in names.items():
            if record := records.get(name):
                batch.tries[number] = record.used
                if record.condemned and card.error_queue:
                    self._reject(batch, number, Rejection(record.reason, max(1, record.used), commanded=True))
                elif record.deaths >= FATAL:
                    if card.error_queue is None and not self._context.dry:
                        # This run fails and says so. The next may well have a mended map.
                        self._tries.forget(card.name, [name])
                    reason = Complaint(card.place, record.reason).about(batch.describe(number))
                    self._reject(batch, number, Rejection(reason, record.deaths))
                elif record.used > card.settings.retries and card.error_queue:
                    self._reject(batch, number, Rejection(record.reason, record.used))

    def hear(self, complaints: Mapping[int, Complaint], bursts: Sequence[Burst]) -> bool:
        """Give each blamed message another try, or reject it. Returns whether any has another try."""
        own = [number for number in complaints if number != NOBODY]
        if not own:
            raise self._burst_failure(complaints[NOBODY], bursts)
        partial = _irreversible_outputs(bursts, own)
        delays = []
        for batch, numbers in self._batches.split(own):
            settings = batch.card.settings
            for number in numbers:
                if batch.tries[number] < batch.card.retries_in_place:
                    batch.tries[number] += 1
                    delays.append(settings.retry_delay)
                else:
                    reason = complaints[number].about(batch.describe(number))
                    if batch.card.endpoint.capabilities.counts_tries:
                        # Its source counts the try, and keeps the reason beside each entry.
                        failure = RunFailure(reason, "work", culprits=own)
                        failure.reasons = {each: complaints[each].about("this entry") for each in own}
                        raise failure
                    outputs = (*batch.written_to.get(number, ()), *partial.get(number, ()))
                    rejection = Rejection(reason, batch.tries[number] + 1, tuple(dict.fromkeys(outputs)))
                    self._reject(batch, number, rejection, own)
        self._context.pause(max(delays, default=0))
        return bool(delays)

    def _reject(self, batch: Batch, number: int, rejection: Rejection, others: Collection[int] = ()) -> None:
        if batch.card.error_queue is None:
            way_out = f'\n    With an error_queue on "{batch.card.name}", the other messages would go on.'
            has_none = batch.card.endpoint.capabilities.counts_tries
            raise RunFailure(
                rejection.reason + ("" if has_none else way_out), "work", culprits=others or [number]
            )
        batch.rejected[number] = rejection

    def _burst_failure(self, complaint: Complaint, bursts: Sequence[Burst]) -> RunFailure:
        batches = {batch: batch.live() for burst in bursts for batch in burst.batches.values()}
        work = {batch: live for batch, live in batches.items() if batch.card.drives}
        alone = sum(map(len, work.values())) == 1
        subject = f"burst {bursts[0].run['burst']}" if len(bursts) == 1 else "at the end of the run"
        if alone:
            subject = next(batch.describe(live[0]) for batch, live in work.items() if live)
        tried = [
            number
            for batch, live in work.items()
            if alone
            or self._context.plan.ordering != "strict"
            or "retries" in batch.card.settings.model_fields_set
            for number in live
        ]
        culprits = [number for live in work.values() for number in live]
        return RunFailure(complaint.about(subject), "work", tried=tried, culprits=culprits)

    def count_streak(self, batch: Batch, new: Collection[int]) -> None:
        """`new` are the rejections not yet counted. A filtered message neither counts nor ends a streak."""
        card = batch.card
        if card.error_queue is None:
            return
        key = _streak_key(card)
        streak = self._streaks.get(key, 0)
        if not batch.rejected and (batch.taken or card.is_table):
            streak = 0
        for number in batch.numbers if new else ():
            if number in new and not batch.rejected[number].commanded:
                streak += 1
                if streak >= card.settings.error_limit:
                    raise RunFailure(
                        f'"{card.name}" reached its error_limit of {streak:,} rejections in a row, so the '
                        "map may be at fault. Fix it, or raise error_limit. The last was:\n    "
                        f"{batch.rejected[number].reason}"
                    )
            elif number not in batch.rejected and (
                number in batch.taken or not batch.judged or card.is_table
            ):
                streak = 0
        self._streaks[key] = streak

    def use_tries(self, failure: RunFailure) -> dict[Batch, list[int]]:
        """Record a try of each message that the failure names. Returns those with none left."""
        exhausted: dict[Batch, list[int]] = {}
        for batch, numbers in self._batches.split(n for n in failure.tried if n in self._batches):
            card = batch.card
            if batch.state != "held" or not _has_durable_tries(card):
                continue
            spent = [n for n in numbers if card.error_queue and batch.tries[n] >= card.settings.retries]
            key = _streak_key(card)
            streak = self._saved.get(key, 0) + len(spent) + sum(map(len, exhausted.values()))
            if spent and streak >= card.settings.error_limit:
                self.at_error_limit = True
                continue
            names = {batch.fingerprint(number) for number in numbers}
            self._tries.add(card.name, names, Record(used=1, deaths=0, reason=str(failure)))
            if spent:
                exhausted[batch], self._streaks[key] = spent, streak
                batch.rejected = {n: Rejection(str(failure), batch.tries[n] + 1) for n in spent}
        for card in {batch.card for batch in exhausted}:
            self._remembered[card.name] = {
                b.fingerprint(number) for b, spent in exhausted.items() if b.card is card for number in spent
            }
        return exhausted

    def count_peek(self, batch: Batch) -> None:
        reason = f"{batch.card.place}: its tries were used up by the peeks of a trigger, with count_peeks."
        self._tries.add(batch.card.name, set(map(batch.fingerprint, batch.numbers)), Record(1, 0, reason))

    def input_committed(self, card: Input) -> None:
        if names := self._remembered.pop(card.name, None):
            self._tries.forget(card.name, names)
        key = _streak_key(card)
        if self._streaks.get(key, 0) != self._saved.get(key, 0):
            self._saved[key] = self._streaks[key]
            self._tries.set_counters({key: self._saved[key]})


def _has_durable_tries(card: Input) -> bool:
    return card.is_queue and card.consumed and not card.endpoint.capabilities.counts_tries


def _streak_key(card: Input) -> str:
    return f"rejected:{card.name}"


def _irreversible_outputs(bursts: Iterable[Burst], numbers: Collection[int]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    blamed = set(numbers)
    for burst in bursts:
        for name in sorted(burst.irreversible):
            for number in blamed.intersection(n for part in burst.lists[name].behind() for n in part):
                found.setdefault(number, []).append(name)
    return found
