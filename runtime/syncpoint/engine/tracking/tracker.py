"""One run's entries. They follow the commits, and take no part in them.

Before a commit begins, all that it would make true is written in doubt. Each participant's facts are
confirmed once it has committed, and deleted if it is known not to have. So a kill loses no entry, and leaves
none confirmed that is untrue. It can only leave some in doubt.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

import msgspec

from syncpoint.adapter import AdapterError, Message
from syncpoint.engine import rejects
from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.batch import Batch, Fate, Rejection
from syncpoint.engine.outcomes import Outcomes
from syncpoint.engine.sessions import Sessions
from syncpoint.engine.tracking.pages import LONGEST_REASON, PageReader, bounded, ids_and_sums
from syncpoint.state.tracking.model import CONFIRMED, STAGED, UNKNOWN, Fact, encode, new_id, part_doubt
from syncpoint.state.tracking.store import Changes, TrackStore
from syncpoint.transaction.model import NOBODY
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.record import CommitRecord
from syncpoint.transaction.staging import OutputBatch
from syncpoint.transaction.states import Verdict

_WORDS = {Fate.FILTERED: "filtered", Fate.DUPLICATE: "duplicate", Fate.GROUPED: "collected"}


class _Page(msgspec.Struct, eq=False):
    """What is needed of a batch until its input settles, which may be long after its messages are gone."""

    id: str
    first: int
    fates: bytearray
    rejected: Mapping[int, Rejection]
    decided: Collection[int]
    turns: int = 0
    shown: set[int] = set()
    """The turns of the facts that `find` shows."""
    refused: dict[int, str] = {}


class Note(msgspec.Struct, eq=False):
    """A fact, and what this run knows of it."""

    page: _Page
    turn: int
    data: bytes | None
    """None once it is on its way to the state."""
    places: Sequence[int] | None = None
    """Where each of its messages is in an output batch. None if it is about the batch as a whole."""
    time: float = 0
    """When its commit began, which is before any other map can have seen the result."""


class Tracker:
    """It does nothing for a map that tracks nothing, and never fails a run."""

    def __init__(
        self, context: RunContext, sessions: Sessions, outcomes: Outcomes, store: TrackStore
    ) -> None:
        self._context, self._plan, self._sessions = context, context.plan, sessions
        self._outcomes, self._store = outcomes, store
        self._readers = {
            name: PageReader(self._plan, card)
            for name, card in self._plan.inputs.items()
            if card.settings.track is not None and not context.dry
        }
        self._changes = Changes()
        self._pages: WeakKeyDictionary[Batch, _Page] = WeakKeyDictionary()
        self._unsettled: dict[str, dict[_Page, None]] = {name: {} for name in self._readers}
        self._notes: WeakKeyDictionary[OutputBatch, list[Note]] = WeakKeyDictionary()
        self._staged: set[Note] = set()
        """Those that are stored, and of which no commit has begun."""
        self._due: dict[Participant, list[tuple[OutputBatch, list[Note]]]] = {}
        self._fates: dict[Participant, list[Note]] = {}
        self._unsure: WeakKeyDictionary[OutputBatch, set[int]] = WeakKeyDictionary()
        """The messages that a failed commit may have written."""
        self._given_back: list[_Page] = []
        self._record: CommitRecord | None = None
        self._participants: Sequence[Participant] = ()
        self._is_stale = False
        self.is_decided = False
        """The record of the commit in hand may be in the state."""

    def __bool__(self) -> bool:
        return bool(self._readers)

    # While building

    def _page(self, batch: Batch) -> _Page:
        if (page := self._pages.get(batch)) is None:
            page = self._pages[batch] = _Page(
                new_id(), batch.first, batch.fates, batch.rejected, batch.decided
            )
            content = self._readers[batch.card.name].page(batch, self._context.report.run, self._warn)
            self._changes.add_page(page.id, content, time.time() + batch.card.settings.track_for)
            if batch.is_held:
                self._unsettled[batch.card.name][page] = None
        return page

    def _by_page(self, numbers: Sequence[int]) -> Iterator[tuple[_Page, Sequence[int], list[int]]]:
        """For each tracked batch: the places in `numbers` of its messages, and their indexes in it."""
        batches = self._outcomes.batches
        low, high = (min(numbers), max(numbers)) if numbers else (NOBODY, NOBODY)
        found: Mapping[Batch, Sequence[int]]
        if low in batches and high in batches[low].numbers:
            found = {batches[low]: range(len(numbers))}
        else:
            found = listed = dict[Batch, list[int]]()
            for place, number in enumerate(numbers):
                if number in batches:
                    listed.setdefault(batches[number], []).append(place)
        for batch, places in found.items():
            if batch.card.name in self._readers:
                first = batch.first
                yield self._page(batch), places, [numbers[place] - first for place in places]

    def _note(self, page: _Page, fact: Fact, places: Sequence[int] | None = None) -> Note:
        page.turns += 1
        return Note(page, page.turns, encode(fact), places)

    def _reason(self, text: str) -> str:
        return self._plan.source.project.redact(text)[:LONGEST_REASON].encode(errors="replace").decode()

    def staged(self, batch: OutputBatch, covers: Sequence[Sequence[int]] = ()) -> None:
        """`covers` are the messages that went into it as a whole. A session may forget its messages soon."""
        if self._readers:
            self._notes[batch] = self._notes_of(batch, batch.messages, covers)

    def _notes_of(
        self, batch: OutputBatch, messages: Sequence[Message], covers: Sequence[Sequence[int]]
    ) -> list[Note]:
        end, notes = batch.destination, list[Note]()
        fate, output = ("rejected", None) if end.is_error_queue else ("delivered", end.owner)
        for page, places, indexes in self._by_page(batch.numbers):
            own = messages if len(places) == len(messages) else [messages[place] for place in places]
            fact = Fact(fate, indexes, output, bounded(batch.address), *ids_and_sums(own))
            if end.is_error_queue:
                fact.reasons = [self._reason(str((m.headers or {}).get(rejects.ERROR, ""))) for m in own]
            notes.append(self._note(page, fact, places))
        # Of several messages, nobody knows which has what.
        link = ids_and_sums(messages if len(messages) == 1 else ())
        for page, _, indexes in self._by_page(_others(covers, batch.numbers) if messages else ()):
            fact = Fact(fate, indexes, output, bounded(batch.address), *link, is_combined=True)
            notes.append(self._note(page, fact))
        return notes

    def called(
        self, output: str, calls: Iterable[tuple[str, int, Message]], covers: Sequence[Sequence[int]]
    ) -> list[Note]:
        """Each call is an address, an input message's number and a request. `judge` makes them count."""
        by_address: dict[str, list[tuple[int, Message]]] = {}
        for address, number, request in calls if self._readers else ():
            by_address.setdefault(bounded(address), []).append((number, request))
        notes = []
        for address, own in by_address.items():
            numbers = [number for number, _ in own]
            for page, places, indexes in self._by_page(numbers):
                link = ids_and_sums([own[place][1] for place in places])
                notes.append(self._note(page, Fact("called", indexes, output, address, *link)))
            for page, _, indexes in self._by_page(_others(covers, numbers)):
                notes.append(self._note(page, Fact("called", indexes, output, address, is_combined=True)))
        return notes

    def refused(self, batch: Batch, number: int, reason: str) -> None:
        """A service has answered a request with an error."""
        if batch.card.name in self._readers:
            self._page(batch).refused[number] = self._reason(reason)

    def burst_ended(self, batches: Iterable[Batch]) -> None:
        """Store what a longer scope has staged, so that memory does not grow with it."""
        if not self._readers:
            return
        for batch in (batch for batch in batches if batch.card.name in self._readers and batch.is_held):
            self._page(batch)
        for participant in self._sessions:
            for staged in reversed(participant.buffer.batches):
                notes = self._notes_for(participant, staged)
                if notes and notes[0].data is None:
                    break
                for note in notes:
                    self._set(note, STAGED)
        self._write()
        self.tidy()

    def _notes_for(self, participant: Participant, batch: OutputBatch) -> list[Note]:
        if batch not in self._notes:
            # What a record holds for a redelivered message is staged as it is.
            everything = range(len(batch.numbers))
            messages = participant.buffer.messages(batch, everything) if participant.buffer.keeps_copy else ()
            self._notes[batch] = self._notes_of(batch, messages, ()) if messages else []
        return self._notes[batch]

    # Around a commit

    def _set(
        self, note: Note, doubt: str, skipped: Collection[int] = (), unsure: Collection[int] = ()
    ) -> None:
        key = note.page.id, note.turn
        if note.data is not None:
            self._changes.facts[key], note.data = note.data, None
        self._changes.set_status(key, note.time, doubt, skipped, unsure)
        (self._staged.add if doubt == STAGED else self._staged.discard)(note)
        (note.page.shown.discard if doubt == STAGED else note.page.shown.add)(note.turn)

    def _drop(self, notes: Iterable[Note]) -> None:
        for note in list(notes):
            if note.data is None:
                self._changes.statuses[note.page.id, note.turn] = None
            self._staged.discard(note)
            note.page.shown.discard(note.turn)

    def judge(self, notes: Collection[Note], doubt: str | None) -> None:
        """For calls. None if they did not happen after all."""
        now = time.time()
        for note in notes:
            note.time = note.time or now
            if doubt is None:
                self._drop([note])
            else:
                self._set(note, doubt)
        if notes:
            self._write()

    def intend(self, participants: Sequence[Participant], record: CommitRecord | None) -> None:
        """They are about to commit."""
        if not self._readers:
            return
        self._participants, self._record, self._is_stale = participants, record, False
        now = time.time()
        for turn, participant in enumerate(participants):
            doubt = part_doubt(record.id, turn) if record else UNKNOWN
            due = self._due[participant] = [
                (batch, self._notes_for(participant, batch)) for batch in participant.buffer.batches
            ]
            for batch, notes in due:
                for note in notes:
                    note.time = now
                self._set_all(batch, notes, doubt, _withheld(batch) - self._unsure.get(batch, set()))
            self._drop(self._fates.pop(participant, ()))
            self._fates[participant] = fates = list(self._fate_notes(participant))
            for note in fates:
                note.time = now
                self._set(note, UNKNOWN)
        self._write()

    def _set_all(
        self,
        batch: OutputBatch,
        notes: Iterable[Note],
        doubt: str,
        skipped: Collection[int],
        unsure: Collection[int] = (),
    ) -> None:
        for note in notes:
            if note.places is None:
                is_skipped = len(skipped) == len(batch.numbers)
                is_unsure = len(skipped) + len(unsure) == len(batch.numbers)
                self._set(note, STAGED if is_skipped else UNKNOWN if is_unsure else doubt)
                continue
            own = [
                [at for at, place in enumerate(note.places) if place in some] if some else []
                for some in (skipped, unsure)
            ]
            self._set(note, STAGED if len(own[0]) == len(note.places) else doubt, *own)

    def _fate_notes(self, participant: Participant) -> Iterator[Note]:
        """The fates that only the input's own commit makes true."""
        for card in (c for c in self._sessions.link[participant].inputs if c.name in self._readers):
            for batch in self._outcomes.held(card):
                self._page(batch)
            words = _WORDS | {
                Fate.HELD: "collected" if card.settings.collect else "waiting",
                Fate.TAKEN: "answered" if card.is_served else "taken",
                Fate.OPEN: "taken",
            }
            for page in self._unsettled[card.name]:
                for fact in self._facts_of_fates(page, words, repeats=() if card.is_served else page.decided):
                    yield self._note(page, fact)

    def _facts_of_fates(
        self, page: _Page, words: Mapping[Fate, str], repeats: Collection[int]
    ) -> Iterator[Fact]:
        fates, first = page.fates, page.first
        for fate, word in words.items():
            if fates.count(fate) == len(fates):
                indexes = list(range(len(fates)))
            else:
                indexes = [at for at, own in enumerate(fates) if own == fate] if fate in fates else []
            indexes = [at for at in indexes if at + first not in repeats] if repeats else indexes
            if indexes:
                why = (page.rejected[at + first].reason for at in indexes if word == "waiting")
                yield Fact(word, indexes, reasons=list(map(self._reason, why)))
        if again := [n - first for n in sorted(repeats) if fates[n - first] != Fate.RETURNED]:
            yield Fact("repeat", again)
        if refused := {n - first: why for n, why in page.refused.items() if n not in page.rejected}:
            yield Fact("refused", list(refused), reasons=list(refused.values()))

    def will_change(self) -> None:
        """A target has refused something, so the record and the facts are about to differ."""
        self._is_stale = bool(self._due)
        if self._record and self.is_decided:
            self.catch_up()
            self._is_stale = True

    def catch_up(self) -> None:
        """After a refusal, before anything else is recorded or committed."""
        if self._is_stale:
            # An error queue that has committed may have a new rejection.
            everyone = self._participants
            self.intend([each for each in everyone if each in self._due or each.buffer], None)
            self._participants = everyone

    def committed(self, participant: Participant) -> None:
        """Call `settled` next."""
        for batch, notes in self._due.pop(participant, ()):
            withheld = _withheld(batch)
            unsure = withheld & self._unsure.get(batch, set())
            self._set_all(batch, notes, CONFIRMED, withheld - unsure, unsure)

    def settled(self, participant: Participant, committed: bool) -> None:
        if not self._readers:
            return
        self._due.pop(participant, None)
        fates = self._fates.pop(participant, ())
        for note in fates if committed else ():
            self._set(note, CONFIRMED)
        self._drop(() if committed else fates)
        for card in (c for c in self._sessions.link[participant].inputs if c.name in self._readers):
            pages, self._unsettled[card.name] = self._unsettled[card.name], {}
            self._given_back += () if committed else pages
        self._write()

    def interrupted(self, is_recorded: bool) -> None:
        """A commit may have failed halfway. With a record, what it has left to do stays in doubt."""
        due, fates, self._due, self._fates, self._is_stale = self._due, self._fates, {}, {}, False
        for participant, batches in () if is_recorded or self.is_decided else due.items():
            # A host that has rolled it back has taken the evidence away.
            if [batch for batch, _ in batches] != participant.buffer.batches[: len(batches)]:
                continue
            verdicts = participant.verdicts()
            for batch, notes in batches:
                own = [verdict for _, verdict in islice(verdicts, len(batch.numbers))]
                unsure = {at for at, verdict in enumerate(own) if verdict is Verdict.UNKNOWN}
                skipped = {at for at, verdict in enumerate(own) if verdict is not Verdict.DELIVERED} - unsure
                self._set_all(batch, notes, CONFIRMED, skipped, unsure)
                self._unsure[batch] = unsure
            if not participant.may_have_shown:
                self._drop(fates.get(participant, ()))
        self.is_decided = False
        self._write()

    def release(self) -> None:
        """All that was still open has been rolled back."""
        self._drop(self._staged)
        for page in (page for page in self._given_back if not page.shown):
            self._changes.dropped_pages.append(page.id)
        self._given_back = []
        self._write()
        self.tidy()

    def _write(self) -> None:
        """What cannot be written now is tried again with the next changes."""
        try:
            if self._changes:
                self._store.write(self._changes)
                self._changes = Changes()
        except AdapterError as error:
            self._warn(f"Some messages may be missing from `syncpoint find`: {error}")

    def tidy(self) -> None:
        try:
            if self._readers:
                self._store.tidy()
        except AdapterError as error:
            self._warn(f"Old tracking entries were not pruned: {error}")

    def _warn(self, message: str) -> None:
        self._context.warn("tracking", None, message, may_fail=False)


def _withheld(batch: OutputBatch) -> set[int]:
    return batch.left_out.difference(batch.delivered, batch.repeats) if batch.left_out else set()


def _others(covers: Sequence[Sequence[int]], numbers: Sequence[int]) -> list[int]:
    return sorted(set[int]().union(*covers).difference(numbers, [NOBODY])) if covers else []
