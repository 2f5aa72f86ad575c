"""Holding a message that comes again to what an interrupted run did with it.

If a commit record covers it, its work is done and it is only acknowledged. Otherwise the map, or a table
that it reads, may have changed since. Judged afresh, the message could then end both in the error queue and
in an output, and its redrive would double it.
"""

from collections.abc import Collection, Iterator, Sequence

from syncpoint.adapter import size_of
from syncpoint.adapter.columns import has_any
from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.batch import Batch, Fate, Rejection
from syncpoint.engine.inputs.returned import Returned
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.outputs.messages import request_origins
from syncpoint.engine.recovery import MapRecoverer, keeps_work
from syncpoint.engine.sessions import Sessions
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Input
from syncpoint.transaction.markers import Marks
from syncpoint.transaction.model import Destination, MessagesRefused
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.record import Anchors, StoredBatch
from syncpoint.transaction.staging import OutputBatch

_COVERS = {
    Fate.TAKEN: "*",
    Fate.FILTERED: "*filtered",
    Fate.REJECTED: "*rejected",
    Fate.DUPLICATE: "*duplicate",
    Fate.HELD: "*held",
}
"""In place of a destination, for a message that needs nothing more."""
_COLLECTED = "?collected"
"""For a part of a group that cannot be told from an equal one."""
_REJECTED = "?rejected"
"""For the records of a file that no table has, although they are below the floor of its doubted ones."""
_DOUBTFUL_PART = (
    "it came again after a crash, and an equal message had just been collected. If it is no repeat, redrive "
    'it. "unique_by" would tell'
)


def _doubted(end: Destination) -> str:
    return f"?{end.full_key}"


class Redeliveries:
    def __init__(
        self, context: RunContext, sessions: Sessions, outcomes: Outcomes, recoverer: MapRecoverer
    ) -> None:
        self._context, self._plan, self._sessions = context, context.plan, sessions
        self._outcomes, self._recoverer, self._log = outcomes, recoverer, recoverer.log
        self._waiting: dict[str, list[StoredBatch]] = {}
        self._returned = {
            name: Returned(self._plan, card)
            for name, card in self._plan.inputs.items()
            if self._plan.state and not self._plan.covering_scope and card.is_queue and card.consumed
            if name not in self._plan.covered_alone
        }
        self._passed_over: set[int] = set()
        self._rejected: dict[str, list[Marks]] = {}

    def note_rejected(self, batch: Batch, numbers: Sequence[int]) -> None:
        if batch.reading and "insert" in self._plan.recorded.values() and not self._plan.covering_scope:
            self._rejected.setdefault(batch.card.name, []).append(Marks.of(batch.origins(numbers), _REJECTED))

    # As a commit is recorded

    def covers(self, card: Input, reached: tuple[str, int] | None, is_done: bool) -> Iterator[Marks]:
        """`reached` is a file's work and the last position read. Unless the messages' work `is_done`, they
        are run again, and the markers only say where a refusal would be of our own repeat."""
        keys = [
            _doubted(end)
            for end, writer in self._sessions.writer.items()
            if not end.is_error_queue and writer.buffer and writer.refuses_repeats(end)
            if self._plan.outputs[end.owner].root == card.name
        ]
        if reached:
            for key in [_COVERS[Fate.TAKEN]] if is_done else keys:
                yield Marks(card.endpoint, key, (), work=reached[0], floor=reached[1])
            yield from self._rejected.pop(card.name, ()) if keys and not is_done else ()
        pairs = [*_COVERS.items(), (Fate.GROUPED, "*")] if is_done else [(Fate.TAKEN, key) for key in keys]
        if not is_done and _has_doubtful_parts(card):
            pairs += [(Fate.HELD, _COLLECTED), (Fate.GROUPED, _COLLECTED)]
        for batch in () if reached else self._outcomes.fetched(card):
            for fate, key in pairs:
                numbers = batch.numbers if batch.fates.count(fate) == len(batch) else batch.having(fate)
                # Those that an earlier record covers go on belonging to that one.
                numbers = [n for n in numbers if n not in batch.decided] if batch.decided else numbers
                if numbers:
                    yield Marks.of(batch.origins(numbers, by_content=not is_done), key)

    def anchors(self, participant: Participant) -> Anchors:
        """What descends from none of the participant's own messages waits for the first of them."""
        own = [b for card in self._sessions.link[participant].inputs for b in self._outcomes.fetched(card)]
        names: dict[int, str] = {}

        def anchors(numbers: Sequence[int]) -> list[str]:
            for batch in () if names else own:
                names.update(_names(batch))
                for number in batch.having(Fate.RETURNED):
                    del names[number]
            first = next(iter(names.values()))
            return [names.get(number, first) for number in numbers]

        return anchors

    def rule_out_rivals(self, card: Input) -> None:
        """A worker that has lost its messages must not record them beside the one that has them now."""
        for batch in self._outcomes.fetched(card) if self._plan.ordering == "none" else ():
            origins = batch.origins([n for n in batch.numbers if n not in batch.decided])
            if origins.redelivered and any(
                self._log.refresh().known(origins, key) for key in _COVERS.values()
            ):
                raise RunFailure("another worker has committed some of these messages.", transient=True)

    def note_returning(self, are_done: bool) -> bool:
        """A run has failed. `are_done` if a record holds all the work of the messages in hand. Returns
        whether they will all be known for that when they come again."""
        noted = set()
        for name, returned in self._returned.items():
            # If its own commit has failed, they may have been consumed.
            if not self._sessions.reader[name].has_failed:
                held = ((b, n) for b in self._outcomes.fetched(self._plan.inputs[name]) for n in b.numbers)
                returned.note(
                    (batch, n)
                    for batch, n in held
                    if n in self._passed_over or (are_done and batch.fate(n) is not Fate.RETURNED)
                )
                noted.add(name)
        return are_done and all(
            name in noted | self._plan.covered_alone
            for name, card in self._plan.inputs.items()
            if card.commits
        )

    # As messages are fetched

    def recall(self, batch: Batch) -> None:
        card, mode = batch.card, self._context.mode
        if mode.dry or card.is_table or not keeps_work(self._plan):
            return
        if card.consumed and not card.marks_positions and not has_any(batch.messages, "redelivered"):
            return
        if self._recoverer.is_new and card.commits:
            batch.perhaps_written = [n for n in batch.numbers if card.claims or batch.message(n).redelivered]
        if card.name in self._returned and (fates := self._returned[card.name].take(batch)):
            for number, fate in fates.items():
                self._outcomes.decide(batch, [number], fate)
            self._passed_over.update(fates)
            self._warn_of_repeats(card)
        if self._log.refresh().markers:
            self._recall_records(batch)
        if card.error_queue:
            self._recall_markers(batch)
            self._recall_requests(batch)

    def table_took_rows(self) -> None:
        self._recoverer.is_past_repeats()

    def _recall_requests(self, batch: Batch) -> None:
        """Note which web services have taken them."""
        for output in (self._plan.outputs[name] for name in self._plan.resumable if self._log.ledger.markers):
            if output.destination and output.root == batch.card.name:
                origins = request_origins(batch.origins(batch.numbers, by_position=False), batch.numbers)
                known = self._log.ledger.known(origins, output.destination.full_key)
                self._outcomes.note_written([batch.first + index for index in known], output.name)

    def _recall_records(self, batch: Batch) -> None:
        ledger, card = self._log.ledger, batch.card
        if self._context.mode.restart and not card.consumed:
            ledger.retire([name for name, marker in ledger.markers.items() if marker.is_from(card.endpoint)])
            self._log.mark()
        origins, by_record = batch.origins(batch.numbers), dict[str, set[int]]()
        for fate, key in _COVERS.items():
            known = ledger.known(origins, key)
            self._outcomes.decide(batch, [batch.first + index for index in known], fate)
            for index, marker in known.items():
                by_record.setdefault(marker.record or "", set()).add(batch.first + index)
        for record, numbers in sorted(by_record.items(), key=lambda each: min(each[1])):
            self._finish(record, batch, numbers)
        doubted = {marker.destination for marker in ledger.markers.values()}
        if _COLLECTED in doubted and card.error_queue:
            known = ledger.known(batch.origins(batch.numbers, by_content=True), _COLLECTED)
            for index in (index for index in known if batch.first + index not in batch.decided):
                reason = f"{card.place}: {_DOUBTFUL_PART} ({batch.describe(batch.first + index)})."
                self._outcomes.reject(batch, batch.first + index, Rejection(reason, 1, commanded=True))
        for end in (end for end in self._sessions.writer if _doubted(end) in doubted):
            known = ledger.known(batch.origins(batch.numbers, by_content=True), _doubted(end))
            rejected = ledger.positions(origins.work, _REJECTED) if origins.work else ()
            own = (index for index in known if not rejected or origins.positions[index] not in rejected)
            batch.written_before[end] = {batch.first + index for index in own}

    def _finish(self, record: str, batch: Batch, covered: Collection[int]) -> None:
        if self._log.is_under_way(record):
            raise RunFailure("another worker was committing some of these messages.", transient=True)
        self._warn_of_repeats(batch.card)
        if record not in self._waiting:
            self._waiting[record] = [
                stored.only(progress)
                for part in self._log.waiting(record)
                for stored, progress in zip(self._log.batches(part), part.header.batches, strict=True)
            ]
        numbers = {name: number for number, name in _names(batch) if number in covered}
        for stored in self._waiting[record]:
            if mine := [index for index, name in enumerate(stored.anchors) if name in numbers]:
                self._stage(stored.picked(mine), [numbers[stored.anchors[index]] for index in mine])

    def _warn_of_repeats(self, card: Input) -> None:
        message = "Some redelivered messages had been committed already, and were only acknowledged."
        self._context.warn("repeats-skipped", card.name, message, may_fail=False)

    def _stage(self, stored: StoredBatch, numbers: Sequence[int]) -> None:
        """They commit with the acknowledgement, as they would have."""
        end = self._recoverer.current(stored.address)
        if end is None:
            return self._recoverer.hand_over(stored)
        writer = self._sessions.writer[end]
        try:
            writer.stage(OutputBatch(end, stored.name, stored.messages, numbers, size_of(stored.messages)))
        except MessagesRefused as refusal:
            bad = [index for index, number in enumerate(numbers) if number in refusal.reasons]
            rest = [index for index, number in enumerate(numbers) if number not in refusal.reasons]
            self._recoverer.park([stored.picked(bad)], str(refusal))
            self._stage(stored.picked(rest), [numbers[index] for index in rest])
        return writer.accept()

    def _recall_markers(self, batch: Batch) -> None:
        """Reject again what the error queue has, and note which outputs have the rest."""
        card, sessions = batch.card, self._sessions
        marking = {writer for writer in sessions if card.name in sessions.link[writer].marked}
        ledgers = {writer: writer.current_ledger() for writer in marking}
        for end, writer in sessions.writer.items():
            if not (ledger := ledgers.get(writer)) or not ledger.markers:
                continue
            origins = batch.origins(batch.numbers)
            if origins.work:
                # Not by the floor, which says that a record had settled, and not how.
                earlier = ledger.positions(origins.work, end.key)
                known = [index for index, at in enumerate(origins.positions) if at in earlier]
            else:
                known = list(ledger.known(origins, end.key))
            numbers = [batch.first + index for index in known if batch.first + index not in batch.decided]
            if not end.is_error_queue:
                self._outcomes.note_written(numbers, end.owner)
            for number in numbers if end is card.error_queue else ():
                reason = f"{card.place}: an interrupted run had rejected it ({batch.describe(number)})."
                self._outcomes.reject(batch, number, Rejection(reason, 1, commanded=True))


def _has_doubtful_parts(card: Input) -> bool:
    return bool(card.settings.collect and card.consumed and not card.settings.unique_by)


def _names(batch: Batch) -> Iterator[tuple[int, str]]:
    queue = batch.card.endpoint.name
    return zip(batch.numbers, [f"{queue}\0{name}" for name in batch.identities], strict=True)
