"""The writing half of a run: building and staging outputs until no message is left to blame."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from syncpoint.engine.control import RunContext
from syncpoint.engine.error_policy import ErrorPolicy
from syncpoint.engine.inputs.batch import NOBODY, Batch
from syncpoint.engine.outputs.burst import Blamed, Burst, Complaint
from syncpoint.engine.outputs.calls import Calls
from syncpoint.engine.outputs.messages import output_parcels
from syncpoint.engine.poison import PoisonDetector
from syncpoint.engine.session import LiveLink, MessagesRefused
from syncpoint.engine.settling import Settler
from syncpoint.plan.model import Output


class Builder:
    def __init__(
        self,
        context: RunContext,
        links: Sequence[LiveLink],
        judge: ErrorPolicy,
        settler: Settler,
        poison: PoisonDetector,
        calls: Calls,
    ) -> None:
        self._context, self._plan, self._links = context, context.plan, links
        self._judge, self._settler, self._poison, self._calls = judge, settler, poison, calls
        self._each_burst = [output for output in self._plan.outputs.values() if not output.integral]
        self._at_end = [output for output in self._plan.outputs.values() if output.integral]
        # An integral output may yet reject a message, which must then leave no trace in these.
        self._held_back = [
            output
            for output in self._each_burst
            if self._at_end
            and output.scope == "map"
            and output.settings.on_failure == "rollback"
            and (output.joins_caller or not output.service)
        ]
        self.retained: list[Burst] = []
        """With integral outputs, every burst so far."""
        self._started_files: set[str] = set()
        self._escaped: Counter[str] = Counter()

    def build(self, burst: Burst) -> None:
        if self._poison.going_singly:
            self._rehearse(burst)
        staged = [output for output in self._each_burst if output not in self._held_back]
        final = [
            b for b in burst.batches.values() if not self._at_end and (b.card.bursts or not self._plan.bursts)
        ]

        def attempt() -> None:
            self._build_outputs(burst, self._each_burst if burst.has_work() else (), staged)

        due_now = [output for output in staged if output.scope == "burst" or not self._plan.bursts]
        self._until_it_stands([burst], attempt, final, due_now)
        burst.irreversible.update(o.name for o in staged if o.end and o.name in burst.lists)
        if self._at_end:
            self.retained.append(burst)
        else:
            self._calls.accept(burst)
            self._note_outputs_of_integral_inputs(burst)

    def finish(self, last: Burst) -> None:
        """Build the integral outputs, and judge what no burst could. `last` has the integral inputs."""
        bursts = self.retained or [last]
        whole = Burst(self._plan, last.run, {}, last.tables, last.everything)

        def attempt() -> None:
            for burst in self.retained:
                self._build_outputs(burst, self._each_burst if burst.has_work() else (), self._held_back)
            if any(burst.has_work() for burst in self.retained):
                whole.join(self.retained)
                self._build_outputs(whole, self._at_end, self._at_end)

        unjudged = dict.fromkeys(b for burst in bursts for b in burst.batches.values() if not b.judged)
        if unjudged or self.retained:
            self._until_it_stands([*bursts, whole], attempt, unjudged, [*self._held_back, *self._at_end])

    def _build_outputs(self, burst: Burst, built: Iterable[Output], staged: Sequence[Output]) -> None:
        for output in built:
            if output.name in burst.irreversible:
                continue
            self._context.begin(output.name)
            if output.name not in burst.lists:
                burst.build(output, self._needs_only_bodies(output))
                if output.service:
                    self._calls.make(burst, output)
            self._context.check()
            if output in staged and output.destination:
                self._stage(burst, output)
                if output.scope == "card":
                    self._settler.commit_card(output.name)
                    burst.irreversible.add(output.name)
            elif output.scope == "card":
                self._context.end([output.name])

    def _needs_only_bodies(self, output: Output) -> bool:
        return output.name in self._plan.encoded_early and not self._takes_values(output)

    def _takes_values(self, output: Output) -> bool:
        end = output.destination
        return end is not None and not self._context.dry and self._settler.writer[end].takes_values(end)

    def _stage(self, burst: Burst, output: Output) -> None:
        end = output.destination
        assert end is not None
        live = self._settler.writer[end]
        as_values = self._takes_values(output)
        # A file is created even when there is nothing to put in it.
        starts_file = end.endpoint.capabilities.kind == "file" and output.name not in self._started_files
        reasons: dict[int, str] = {}
        count = size = 0
        for parcel in output_parcels(burst, output, end, live.link, as_values):
            count, size = count + len(parcel.messages), size + parcel.size
            try:
                if parcel.messages or starts_file:
                    live.stage(parcel)
            except MessagesRefused as refused:
                reasons |= refused.reasons
        if reasons:
            # Half a card must not be there for `on_failure: commit` to find.
            live.take_back()
            raise Blamed.at(output.place, reasons)
        burst.staged[output.name] = (count, size)
        items = burst.lists[output.name]
        # A file counts its own.
        if end.endpoint.capabilities.kind in ("queue", "service") and not (
            items.intact and output.passes_unchanged(items.intact)
        ):
            burst.escaped[output.name] = output.format.escaped_in(items.values)

    def _until_it_stands(
        self,
        bursts: Sequence[Burst],
        attempt: Callable[[], None],
        final: Collection[Batch],
        due_now: Sequence[Output],
    ) -> None:
        """Build and stage again without the messages that were blamed, until none is. Each pass finds all
        of a card's bad messages, so the passes number with the cards and retries, not with the messages."""
        batches = list(dict.fromkeys(batch for burst in bursts for batch in burst.batches.values()))
        while True:
            known = sum(len(batch.rejected) for batch in batches)
            blamed: Collection[int] = ()
            try:
                attempt()
                taken = self._taken(bursts)
                self._refuse_filtered(final, taken)
                self._deliver_to_services(bursts, due_now)
                if known == sum(len(batch.rejected) for batch in batches):
                    break
            except Blamed as error:
                self._judge.hear(error.complaints, bursts)
                blamed = error.complaints.keys()
            rejected = {number for batch in batches for number in batch.rejected}
            for live in self._links:
                live.take_back()
            for burst in bursts:
                if len(bursts) == 1 or burst.is_touched_by(rejected.union(blamed)):
                    burst.leave_out(rejected)
                    self._calls.abandon(burst)
        for burst in bursts:
            self._count_escaped(burst)
        for batch in batches:
            if not batch.card.is_table:
                batch.taken |= taken.intersection(batch.numbers)
            batch.judged = batch.judged or batch in final
            if batch.rejected or batch in final:
                self._settler.stage_rejections(batch)
        for live in self._links:
            live.accept()
        self._started_files.update(name for burst in bursts for name in burst.lists)

    def _count_escaped(self, burst: Burst) -> None:
        while burst.escaped:
            name, count = burst.escaped.popitem()
            if count:
                self._escaped[name] += count
                message = (
                    f"Cells that a spreadsheet would run as formulas got a leading apostrophe: "
                    f'{self._escaped[name]:,} in "{name}". `escape_formulas: false` turns that off.'
                )
                self._context.warn("formulas-escaped", name, message)

    def _deliver_to_services(self, bursts: Sequence[Burst], outputs: Sequence[Output]) -> None:
        """A service shows what it refuses only when it is sent. So when its scope ends here, it is sent to
        last of all that is built, but while the other outputs can still leave those messages out."""
        for output in () if self._context.mode.hosted else outputs:
            end = output.destination
            is_service = end and end.endpoint.capabilities.kind == "service"
            # What it builds from replies is true only once their calls have committed.
            if (
                end
                and is_service
                and not self._reads_calls(output)
                and self._settler.writer[end].outbox.fresh
            ):
                refused = self._settler.deliver(self._settler.writer[end])
                for burst in bursts:
                    if output.name in burst.lists and (output.integral or burst.batches or len(bursts) == 1):
                        burst.irreversible.add(output.name)
                if refused:
                    return

    def _reads_calls(self, output: Output) -> bool:
        read = [self._plan.outputs[card] for card in output.cards.values() if card in self._plan.outputs]
        return any(other.joins_caller or self._reads_calls(other) for other in read)

    def _taken(self, bursts: Iterable[Burst]) -> set[int]:
        taken: set[int] = set()
        for burst in bursts:
            for name, items in burst.lists.items():
                if name in self._plan.outputs and self._plan.outputs[name].end:
                    taken.update(*items.behind())
        taken.discard(NOBODY)
        return taken

    def _refuse_filtered(self, batches: Iterable[Batch], taken: set[int]) -> None:
        complaints = {
            number: Complaint(batch.card.place, "no output took it, and the card has on_filtered: reject")
            for batch in batches
            if batch.card.settings.on_filtered == "reject"
            for number in batch.live()
            if number not in taken and number not in batch.taken
        }
        if complaints:
            raise Blamed(complaints)

    def _note_outputs_of_integral_inputs(self, burst: Burst) -> None:
        """A later burst may reject such a message, when this burst's outputs can no longer forget it."""
        for batch in burst.batches.values():
            if (
                self._plan.bursts
                and batch.card.error_queue
                and not (batch.card.bursts or batch.card.is_table)
            ):
                for output in sorted(burst.irreversible):
                    for number in set(batch.numbers).intersection(
                        n for p in burst.lists[output].behind() for n in p
                    ):
                        if output not in batch.written_to.setdefault(number, []):
                            batch.written_to[number].append(output)

    def _rehearse(self, burst: Burst) -> None:
        """Build each message alone and throw the result away, so that a death points at one message."""
        message = "The process died three times with no progress, so messages are tried one at a time."
        self._context.warn("going-singly", None, message)
        reference = {name: batch for name, batch in burst.batches.items() if not batch.card.drives}
        for name, batch in burst.batches.items():
            for number in batch.live() if batch.card.drives else ():
                at = slice(number - batch.first, number - batch.first + 1)
                one = replace(
                    batch, messages=batch.messages[at], values=batch.values[at], first=number, rejected={}
                )
                alone = Burst(self._plan, burst.run, reference | {name: one}, burst.tables, burst.everything)
                with self._poison.suspecting(name, batch.fingerprint(number)):
                    for output in self._plan.outputs.values():
                        with suppress(Blamed):
                            if all(
                                card in alone.lists or card in self._plan.inputs
                                for card in output.cards.values()
                            ):
                                alone.build(output)
                                if output.service:
                                    del alone.lists[output.name]
