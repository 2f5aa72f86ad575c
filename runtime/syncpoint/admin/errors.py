"""Looking through an error queue, and sending its messages back or dropping them."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec import structs

from syncpoint.adapter import REDRIVEN, TRUNCATED, AdapterError, Format, Message
from syncpoint.admin import records
from syncpoint.admin.access import Reader, log, reading
from syncpoint.admin.noting import Notes
from syncpoint.admin.operating import status_of
from syncpoint.admin.previews import Previews
from syncpoint.admin.rejected import Filter as Filter
from syncpoint.admin.rejected import failed_at, header, ref_of
from syncpoint.admin.routes import Owner, Routes, Sender
from syncpoint.admin.routes import origin_of as origin_of
from syncpoint.admin.writers import Writers
from syncpoint.engine import rejects
from syncpoint.engine.report import Report
from syncpoint.plan.addresses import BadAddress
from syncpoint.settings.project import Project
from syncpoint.transaction.model import Endpoint
from syncpoint.transaction.staging import OutputBatch

if TYPE_CHECKING:
    from syncpoint.admin.replaying import Replay

MARK_LENGTH = 12


def look(queue: Endpoint, project: Project, wanted: Filter, count: int | None) -> list[Message]:
    if count and not wanted:
        with reading(queue, project, keep=True, quantity=count) as reader:
            return reader.take(count)
    found: list[Message] = []
    for messages in matching(queue, project, wanted, count):
        found += messages
    return found


def matching(queue: Endpoint, project: Project, wanted: Filter, count: int | None) -> Iterator[list[Message]]:
    """A part at a time, so that a queue of any length fits in memory."""
    with reading(queue, project, keep=True, quantity=None, scans=True) as reader:
        found = seen = 0
        for messages in reader.scan():
            part = list(filter(wanted.matches, messages))[: count - found if count else None]
            found, seen = found + len(part), seen + len(messages)
            yield part
            if found == count:
                return
        if reader.is_full and not found:
            raise AdapterError(f"nothing matches so far. {out_of_reach(seen)}")
        if reader.is_full:
            log.warning("This list may be incomplete. %s", out_of_reach(seen))


def out_of_reach(seen: int) -> str:
    return (
        f"Only the first {seen:,} messages were looked at, since no more can be held at once. "
        "To reach any behind them, redrive or drop some of these."
    )


def drop(queue: Endpoint, project: Project, wanted: Filter) -> int:
    routes, notes = Routes(project), Notes(queue, project)

    def stage(writers: Writers, messages: Sequence[Message]) -> None:
        for sender, own in _by_sender(messages).items():
            if owner := routes.owner(sender):
                for _, group in records.by_file(owner.card, own):
                    notes.dropped(owner, group)

    return sum(map(len, _consume(queue, project, wanted, stage, notes)))


def _by_sender(messages: Iterable[Message]) -> dict[Sender, list[Message]]:
    by_sender: dict[Sender, list[Message]] = {}
    for message in messages:
        by_sender.setdefault(Sender.of(message), []).append(message)
    return by_sender


@dataclass
class Outcome:
    sent: Counter[tuple[Sender, str | None]] = field(default_factory=Counter)
    """By who had rejected them, and the address that they went to. None if their map was run on them."""
    written: Counter[str] = field(default_factory=Counter)
    """By address: what those runs wrote."""
    rejected_again: list[str] = field(default_factory=list)
    """The reasons that those runs gave."""
    duplicates: int = 0
    """Those that `unique_by` dropped in these runs."""
    done_before: int = 0
    """Those that an interrupted redrive had run the map on."""
    taken: Counter[str] = field(default_factory=Counter)
    """The refs of all that left the queue."""
    mark: str = field(default_factory=lambda: uuid.uuid4().hex[:MARK_LENGTH])
    """Starts the redrive header of each message, and so shows which come back."""

    @property
    def count(self) -> int:
        return self.sent.total()

    def add(self, other: "Outcome") -> None:
        self.sent += other.sent
        self.written += other.written
        self.rejected_again += other.rejected_again
        self.duplicates += other.duplicates
        self.done_before += other.done_before

    def lines(self) -> list[str]:
        lines = []
        for (sender, address), count in self.sent.items():
            if address is None:
                lines.append(f'{sender.map} was run on {count:,} from "{sender.card}".')
            else:
                lines.append(f"{count:,}{sender.map and ' of '}{sender.map} went to {address}.")
        lines += (f"{count:,} written to {address}." for address, count in self.written.items())
        if self.duplicates:
            lines.append(f'{self.duplicates:,} dropped by "unique_by", since the key had come before.')
        if self.done_before:
            lines.append(
                f"{self.done_before:,} had been run by an interrupted redrive, which is now finished."
            )
        if again := self.rejected_again:
            lines.append(f"{len(again):,} rejected again: {again[0]}")
        return lines

    def delays(self, project: Project) -> list[str]:
        """A line for each map that will not read them now."""
        lines = []
        for name in sorted(
            {sender.map for sender, address in self.sent if address == sender.origin and sender.map}
        ):
            with suppress(AdapterError):
                if (status := status_of(project.database, name)["status"]) in ("paused", "failed", "stopped"):
                    lines.append(
                        f"They wait there, since {name} {'has' if status == 'failed' else 'is'} {status}."
                    )
        return lines


class Redrive:
    """Each message is committed to its target before it leaves the error queue, or in the same commit."""

    def __init__(
        self,
        queue: Endpoint,
        routes: Routes,
        to: Endpoint | None,
        check: Callable[[Iterable[Sender]], object] = lambda senders: None,
    ) -> None:
        """`check` may raise BadAddress, before those messages are moved."""
        if to and to.place == queue.place:
            raise BadAddress("--to names the error queue itself.")
        self._queue, self._routes, self._to, self._check = queue, routes, to, check
        self._cards: set[tuple[str, str]] = set()
        self._stumps: set[str] = set()
        self.outcome = Outcome()
        """What has been committed so far."""
        self._staged = Outcome()
        self._done: list[str] = []
        """The names of the messages whose run has committed, while they are still in the error queue."""
        self._notes = Notes(queue, routes.project)
        self._remark = ""
        """What `find` adds to the entry."""

    def run(self, wanted: Filter) -> Outcome:
        try:
            for messages in _consume(
                self._queue, self._routes.project, wanted, self.stage, self._notes, self._is_whole
            ):
                self._forget_done()
                self.outcome.add(self._staged)
                self.outcome.taken.update(map(ref_of, messages))
        except (AdapterError, BadAddress):
            if self.outcome.count:
                log.warning("%s were sent back before this fault.", f"{self.outcome.count:,}")
            if self._done:
                text = (
                    "The map has been run on %s that stay in the queue. The next redrive only removes them."
                )
                log.warning(text, f"{len(self._done):,}")
            raise
        if self._stumps:
            raise AdapterError(
                f"{self.outcome.count:,} sent back. A message that holds only the start of its record stays. "
                f"The record is at its source: {min(self._stumps)}"
            )
        return self.outcome

    def _is_whole(self, message: Message) -> bool:
        if is_cut := TRUNCATED in (message.headers or {}):
            self._stumps.add(header(message, rejects.ERROR))
        return not is_cut

    def outgoing(self, message: Message) -> Message:
        sent = rejects.redriven_message(message)
        mark = self.outcome.mark + header(sent, REDRIVEN)[MARK_LENGTH:]
        return structs.replace(sent, headers={**(sent.headers or {}), REDRIVEN: mark})

    def stage(self, writers: Writers, messages: Sequence[Message]) -> None:
        by_sender = _by_sender(messages)
        self._cards |= {(sender.map, sender.card) for sender in by_sender if sender.map}
        if self._to and len(self._cards) > 1:
            names = ", ".join(f'"{card}" of {name}' for name, card in sorted(self._cards))
            raise BadAddress(
                f"these messages were rejected by {names}, and --to would mix them. "
                "Choose one with --map and --card."
            )
        self._check(by_sender)
        ways = {sender: self._to or self._routes.way_back(sender) for sender in by_sender}
        self._routes.await_lookup_files(ways)
        self._staged = Outcome()
        # A session that has written may hold a lock, which a lookup of the next run would wait for.
        owners = [(way, by_sender[sender]) for sender, way in ways.items() if isinstance(way, Owner)]
        # Those that use the state commit at once, and must not take the others' notes along.
        owners.sort(key=lambda pair: not pair[0].plan.state)
        replayed = [batch for owner, own in owners for batch in self._replay(writers, owner, own)]
        for batch in replayed:
            writers.stage_built(batch)
        for sender, way in ways.items():
            if isinstance(way, Endpoint):
                self._send(writers, way, self._routes.owner(sender), by_sender[sender])
            self._staged.sent[sender, str(way) if isinstance(way, Endpoint) else None] += len(
                by_sender[sender]
            )
        self.before_commit()

    def _send(self, writers: Writers, to: Endpoint, owner: Owner | None, messages: Sequence[Message]) -> None:
        sent = {id(message): self.outgoing(message) for message in messages}
        writers.stage(to, list(sent.values()))
        if owner:
            for _, group in records.by_file(owner.card, messages):
                self._notes.sent(owner, group, [sent[id(message)] for message in group], to, self._remark)

    def read_as(self, owner: Owner, form: Format, messages: Sequence[Message]) -> list[Message]:
        return records.as_read(
            owner.card, form, list(map(self.outgoing, messages)), records.bookmark_of(messages[0], form)
        )

    def _replay(self, writers: Writers, owner: Owner, messages: Sequence[Message]) -> Iterator[OutputBatch]:
        for file, group in records.by_file(owner.card, messages):
            named = dict(zip(_names(group), group, strict=True))
            if owner.plan.state:
                self._replay_with_state(owner, file, named)
            else:
                replay = self._replay_of(writers, owner, file, named)
                self._note_replay(replay, group, replay.run())
                yield from replay.built

    def _replay_of(self, writers: Writers, owner: Owner, file: str, named: Mapping[str, Message]) -> "Replay":
        from syncpoint.admin.replaying import Replay

        group = list(named.values())
        form = records.format_for(owner.card, group[0])
        read = self.read_as(owner, form, group)
        for number, (old, new) in enumerate(zip(group, read, strict=True), 1):
            new.position = records.position_for(owner.card, old, number)
        bookmark = records.bookmark_of(group[0], form)
        return Replay(owner, file, form, bookmark, read, list(named), writers.takes_values)

    def _note_replay(self, replay: "Replay", group: Sequence[Message], report: Report) -> None:
        owner, built = replay.owner, replay.built
        self._notes.replayed(owner, group, replay.messages, built, report.to_dict(in_full=True), self._remark)
        self._staged.duplicates += report.inputs[owner.card.name].duplicates
        for batch in built:
            if batch.destination.is_error_queue:
                self._staged.rejected_again += (header(each, rejects.ERROR) for each in batch.messages)
            else:
                self._staged.written[batch.address] += len(batch.messages)

    def _replay_with_state(self, owner: Owner, file: str, named: Mapping[str, Message]) -> None:
        """It commits at once, since the next run must find the keys and counters as this one leaves them."""
        from syncpoint.admin import replayed_state

        before = replayed_state.done_before(self._routes.project.database)
        if done := before.keys() & named.keys():
            self.meet_done()
            replayed_state.finish(owner.plan, {before[name] for name in done})
            self._staged.done_before += len(done)
            self._done += done
        if not (new := {name: message for name, message in named.items() if name not in done}):
            return
        with ExitStack() as opened:
            writers = Writers(None, opened)
            replay = self._replay_of(writers, owner, file, new)
            report, command = opened.enter_context(replay.running())
            self._note_replay(replay, list(new.values()), report)
            for batch in replay.built:
                writers.stage_built(batch)
            self.before_commit()
            with self._notes.around_commit():
                writers.commit(command)
        self._done += new

    def meet_done(self) -> None:
        """An interrupted redrive has already run the map on a message. May raise BadAddress."""

    def before_commit(self) -> None: ...

    def _forget_done(self) -> None:
        """They have left the error queue."""
        if self._done:
            from syncpoint.admin.replayed_state import forget

            done, self._done = self._done, []
            # A note that stays matches no other message.
            with suppress(AdapterError):
                forget(self._routes.project.database, done)


def _names(messages: Iterable[Message]) -> Iterator[str]:
    seen = Counter[str]()
    for ref in map(ref_of, messages):
        seen[ref] += 1
        yield f"{ref}-{seen[ref]}"


def redrive(queue: Endpoint, project: Project, wanted: Filter, to: Endpoint | None) -> Outcome:
    return Redrive(queue, Routes(project), to).run(wanted)


def _consume(
    queue: Endpoint,
    project: Project,
    wanted: Filter,
    stage: Callable[[Writers, Sequence[Message]], None],
    notes: Notes,
    may_go: Callable[[Message], bool] = lambda message: True,
) -> Iterator[list[Message]]:
    """Takes the wanted messages off the queue, with what `stage` writes. Yields those of each commit."""
    started, total = datetime.now(UTC), 0

    def is_new(message: Message) -> bool:
        return total > 0 and (failed_at(message) or started) > started

    with reading(queue, project, keep=False, quantity=None, scans=True) as reader, ExitStack() as opened:
        # So that a search finds what it finds in a list.
        reader.previews = Previews(queue, project) if wanted.search else None
        writers = Writers(reader.participant, opened)
        while True:
            # All are taken before any is sent, so a map that rejects them again cannot keep this going.
            held, chosen, others, is_behind_new = 0, list[Message](), list[Message](), False
            for messages in reader.scan():
                held += len(messages)
                # A queue is in order, so all that follows a new message is new too.
                is_behind_new = is_behind_new or any(map(is_new, messages[-1:]))
                for message in messages:
                    if not is_new(message) and wanted.matches(message) and may_go(message):
                        chosen.append(message)
                    elif not queue.capabilities.partial_commit:
                        others.append(message)
                if chosen:
                    break
            if chosen:
                stage(writers, chosen)
                if len(chosen) < held:
                    _leave(queue, reader, writers, chosen, others)
                with notes.around_commit():
                    writers.commit()
                total += len(chosen)
                yield chosen
            elif reader.is_full:
                if is_behind_new:
                    return
                raise AdapterError(f"stopped after taking {total:,} off the queue. {out_of_reach(held)}")
            if not reader.is_full:
                return


def _leave(
    queue: Endpoint, reader: Reader, writers: Writers, chosen: Sequence[Message], others: Sequence[Message]
) -> None:
    if queue.capabilities.partial_commit:
        reader.narrow(chosen)
        return
    # A log is consumed only in order, so those that are to stay are written to its end again.
    if damaged := next((message.unreadable for message in others if message.unreadable), None):
        raise AdapterError(f"a message that is to stay cannot be copied, so none can be chosen: {damaged}")
    copies = [Message(m.body, id=m.id, key=m.key, headers=m.headers, properties=m.properties) for m in others]
    writers.stage(queue, copies)
