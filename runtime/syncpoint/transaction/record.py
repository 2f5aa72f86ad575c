"""The commit record: one durable write to the state, from which any process can finish the commit.

The record has a part for each participant that writes. A part contains the messages, their destinations, and
markers for the input messages. A part is deleted when it has committed. Until then, its state is:

- due: recovery writes it.
- waiting: its session also consumes inputs, and has no markers. If those inputs are redelivered, the part did
  not commit. Each redelivered input then triggers the write of its own messages in the part.
- parked: its target refused it, or is no longer in the map. An operator decides.
"""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from enum import StrEnum, auto
from typing import Any, Literal

import msgspec

from syncpoint.adapter import AdapterError, Format, MarkerLog, Message, TargetCard, Unavailable
from syncpoint.failure import RunFailure
from syncpoint.state.database import Database
from syncpoint.state.presence import NOBODY, Presence
from syncpoint.transaction import markers
from syncpoint.transaction.codec import pack, seal, unpack, unseal
from syncpoint.transaction.markers import MarkerLedger, Marks
from syncpoint.transaction.model import Destination
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import GrowingMarks

_COLUMNS = "id, record, owner, holder, state, began, turn, reason, header"


class PartState(StrEnum):
    DUE = auto()
    WAITING = auto()
    PARKED = auto()


class Address(msgspec.Struct, frozen=True):
    """The parts of a destination that can be stored."""

    resource: str
    server: str
    name: str
    owner: str = ""
    is_error_queue: bool = False
    twin: str = ""
    routed: bool = False
    on_success: Literal["create", "create_on_content", "append", "replace"] = "create"
    single: bool = False
    work: str | None = None
    settings: dict[str, Any] = {}
    format: str = "json"

    @classmethod
    def of(cls, end: Destination, card: TargetCard) -> "Address":
        where = (
            end.endpoint.resource,
            end.endpoint.server,
            card.name,
            end.owner,
            end.is_error_queue,
            end.twin,
        )
        how = (card.routed, card.on_success, card.single, card.work, dict(card.settings), card.format.name)
        return cls(*where, *how)

    def card(self, format: Format) -> TargetCard:
        return TargetCard(
            self.name, format, self.routed, self.on_success, self.single, self.work, self.settings
        )

    def __str__(self) -> str:
        return f"{self.resource}:{self.name}"


class Header(msgspec.Struct):
    addresses: list[Address]
    batches: list[tuple[int, int, list[int]]]
    """For each batch: its number of messages, the first unsent index, and the indexes to skip."""
    log: str | None = None
    marker: str | None = None
    markers: dict[str, bytes] = {}


class StoredBatch(msgspec.Struct):
    address: Address
    name: str
    messages: list[Message]
    anchors: list[str] = []
    """In a waiting part: for each message, the input message whose redelivery triggers its write."""

    def picked(self, indexes: Sequence[int]) -> "StoredBatch":
        anchors = [self.anchors[index] for index in indexes] if self.anchors else []
        return StoredBatch(self.address, self.name, [self.messages[index] for index in indexes], anchors)

    def only(self, progress: tuple[int, int, list[int]]) -> "StoredBatch":
        """What is left to write."""
        count, start, skipped = progress
        return self.picked(sorted(set(range(start, count)).difference(skipped)))


class Part(msgspec.Struct):
    id: str
    record: str
    owner: str
    holder: str
    state: PartState
    began: float
    turn: int
    reason: str
    header: Header

    @property
    def messages(self) -> int:
        batches = self.header.batches
        return sum(count - start - sum(i >= start for i in skipped) for count, start, skipped in batches)


def parts_where(database: Database, condition: str, *values: object) -> list[Part]:
    """In the order in which they are to commit."""
    sql = f"SELECT {_COLUMNS} FROM syncpoint_parts WHERE {condition} ORDER BY began, turn"
    return [
        Part(name, record, owner, holder, PartState(state), began, turn, reason, _header(header))
        for name, record, owner, holder, state, began, turn, reason, header in database.rows(sql, values)
    ]


def _header(data: bytes) -> Header:
    return msgspec.convert(unseal(data)[1], Header, builtin_types=[bytes])


class CommitLog(MarkerLog):
    """The commit records of one owner, and the markers that it keeps in the state. An owner is a map, or all
    programs of the project. Methods raise AdapterError."""

    def __init__(self, database: Database, owner: str, presence: Presence) -> None:
        self.database, self.owner, self.presence = database, owner, presence
        self.ledger = MarkerLedger(is_concurrent=True, outlives_state=False)

    def read(self, *, everything: bool) -> Mapping[str, bytes]:
        return dict(
            self.database.rows("SELECT id, data FROM syncpoint_state_markers WHERE log = ?", [self.owner])
        )

    def write(self, add: Mapping[str, bytes], drop: Sequence[str]) -> None:
        self.database.change(
            (
                "INSERT INTO syncpoint_state_markers VALUES (?, ?, ?)",
                [(self.owner, *pair) for pair in add.items()],
            ),
            (
                "DELETE FROM syncpoint_state_markers WHERE log = ? AND id = ?",
                [(self.owner, name) for name in drop],
            ),
        )

    def refresh(self) -> MarkerLedger:
        self.ledger.read(self, everything=True)
        return self.ledger

    def mark(self, marks: Sequence[Marks] = (), record: str | None = None) -> list[str]:
        """Add markers, and drop those that are no longer needed."""
        made = self.ledger.make(marks, record)
        for growing in (each for each in marks if isinstance(each, GrowingMarks)):
            self.ledger.retire(growing.stored_as)
            growing.stored_as = list(made)
        if made or self.ledger.needs_tidying:
            self.ledger.write(self, made)
            self.ledger.committed()
        return list(made)

    def adopt(self) -> list[Part]:
        """Take over the due parts that no other live process is committing. Call it between commits."""
        parts = parts_where(self.database, "owner = ? AND state <> ?", self.owner, PartState.PARKED.value)
        if parts:
            self.presence.renew()
        free = {part.holder for part in parts}
        free = {holder for holder in free if self.presence.is_mine(holder) or self.presence.is_gone(holder)}
        if not free:
            return []
        me, covered = self.presence.name(), {marker.record for marker in self.refresh().markers.values()}
        left = [part for part in parts if part.holder in free]
        self.delete([p.id for p in left if p.state is PartState.WAITING and p.record not in covered])
        sql = "UPDATE syncpoint_parts SET holder = ? WHERE id = ? AND holder = ?"
        self.database.change((sql, [(me, p.id, p.holder) for p in left if p.state is PartState.DUE]))
        return parts_where(self.database, "holder = ? AND state = ?", me, PartState.DUE.value)

    def is_in_other_hands(self, record: str) -> bool:
        """Whether another live process is committing the record, and so may still withdraw it."""
        holders = {part.holder for part in parts_where(self.database, "record = ?", record)}
        return not all(self.presence.is_mine(holder) or self.presence.is_gone(holder) for holder in holders)

    def is_under_way(self, record: str) -> bool:
        """Whether the record's inputs must wait until it is finished."""
        due = parts_where(self.database, "record = ? AND state = ?", record, PartState.DUE.value)
        return bool(due) or self.is_in_other_hands(record)

    def require_presence(self) -> None:
        """Raise RunFailure if another process may have adopted this one's parts."""
        try:
            self.presence.verify()
        except AdapterError as error:
            raise RunFailure(f"the commit is left to recovery: {error}", transient=True) from None

    def waiting(self, record: str) -> list[Part]:
        return parts_where(self.database, "record = ? AND state = ?", record, PartState.WAITING.value)

    def batches(self, part: Part) -> Iterator[StoredBatch]:
        """Yield each complete batch. The part's header says which messages are still unsent."""
        for number in range(len(part.header.batches)):
            sql = "SELECT data FROM syncpoint_staged WHERE part = ? AND number = ?"
            if not (rows := self.database.rows(sql, (part.id, number))):
                raise Unavailable("another process has finished this commit meanwhile.")
            address, name, packed, anchors = unseal(rows[0][0])[1]
            yield StoredBatch(part.header.addresses[address], name, unpack(packed), anchors)

    def store(self, part: Part, batches: Iterable[tuple[int, Sequence[Any]]]) -> None:
        """Add or update a part, with those of its batches that are new."""
        reason = part.reason.replace("\0", " ").encode(errors="replace").decode()
        row = (part.id, part.record, self.owner, part.holder, part.state.value, part.began, part.turn, reason)
        sql = f"""INSERT INTO syncpoint_parts ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (id) DO UPDATE
            SET header = excluded.header, state = excluded.state, reason = excluded.reason"""
        with self.database.atomically():
            self.database.change((sql, [(*row, seal(part.header))]))
            for number, content in batches:
                staged = (part.id, number, seal(content))
                self.database.change(("INSERT INTO syncpoint_staged VALUES (?, ?, ?)", [staged]))

    def add(self, batches: Sequence[StoredBatch], state: PartState, reason: str = "", **header: Any) -> None:
        """Add a part that belongs to no current commit of this process."""
        addresses, name = [batch.address for batch in batches], uuid.uuid4().hex
        head = Header(addresses, [(len(batch.messages), 0, []) for batch in batches], **header)
        part = Part(name, name, self.owner, NOBODY, state, time.time(), 0, reason, head)
        self.store(part, enumerate((at, b.name, pack(b.messages), []) for at, b in enumerate(batches)))

    def delete(self, parts: Sequence[str]) -> None:
        if names := [(name,) for name in parts]:
            self.database.change(
                ("DELETE FROM syncpoint_staged WHERE part = ?", names),
                ("DELETE FROM syncpoint_parts WHERE id = ?", names),
            )

    def resolve(self, part: str, commit: bool) -> None:
        """For an operator: have recovery try it again, or drop it."""
        sql = "UPDATE syncpoint_parts SET state = ?, holder = ? WHERE id = ? AND state = ?"
        if commit:
            self.database.change((sql, [(PartState.DUE.value, NOBODY, part, PartState.PARKED.value)]))
        else:
            self.delete([part])


Anchors = Callable[[Sequence[int]], list[str]]
"""Given a batch's input numbers, returns the input message that each output message waits for."""


class CommitRecord:
    """The record of one commit. It mirrors the staging buffers of the participants."""

    def __init__(
        self, log: CommitLog, covers: Sequence[Marks] = (), joint: Mapping[Participant, Anchors | None] = {}
    ) -> None:
        """The part of a `joint` participant waits for its inputs. Without anchors, that participant gets no
        part, and its inputs are processed again."""
        self.log, self._covers, self._joint = log, covers, joint
        self.id, self._began = uuid.uuid4().hex, time.time()
        self._markers: list[str] = []
        self.parts: dict[Participant, Part] = {}

    def write(self, participants: Sequence[Participant]) -> None:
        self._markers = self.log.mark(self._covers, self.id)
        self.update(participants)

    def update(self, participants: Sequence[Participant]) -> None:
        """Store what has been added, left out or delivered."""
        if self.parts:
            # A process that adopted a part may have deleted it.
            self.log.presence.verify()
        for turn, participant in enumerate(participants):
            buffer, anchors = participant.buffer, self._joint.get(participant)
            if not buffer or (participant in self._joint and anchors is None):
                continue
            part = self.parts.get(participant) or self._new_part(participant, turn, waits=bool(anchors))
            progress = [batch.progress() for batch in buffer.batches]
            if progress == part.header.batches:
                continue
            # Ask the database, because an earlier update may have been rolled back.
            [(stored,)] = self.log.database.rows(
                "SELECT COUNT(*) FROM syncpoint_staged WHERE part = ?", [part.id]
            )
            ends = list(participant.plan.destinations)
            part.header.addresses = [Address.of(end, participant.host.target_card(end)) for end in ends]
            part.header.batches, part.header.markers = progress, markers.encode(participant.markers())
            new = (
                (ends.index(b.destination), b.name, buffer.packed(b), anchors(b.numbers) if anchors else [])
                for b in buffer.batches[stored:]
            )
            self.log.store(part, enumerate(new, stored))

    def _new_part(self, participant: Participant, turn: int, waits: bool) -> Part:
        name, log = uuid.uuid4().hex, self.log
        participant.part, participant.verify_part = name, log.require_presence
        participant.extra_markers = {name: markers.part_marker(self.id)}
        state, header = (
            PartState.WAITING if waits else PartState.DUE,
            Header([], [], participant.plan.markers, name),
        )
        part = Part(name, self.id, log.owner, log.presence.name(), state, self._began, turn, "", header)
        self.parts[participant] = part
        return part

    def committed(self, participant: Participant) -> None:
        if part := self.parts.pop(participant, None):
            # Without a marker, a power cut may repeat the part anyway. With one, sync: the marker goes next.
            with nullcontext() if participant.ledger else self.log.database.unsynced():
                self.log.delete([part.id])
            if participant.ledger:
                participant.ledger.parts_finished([part.header.marker or ""])

    def withdraw(self) -> None:
        if self.parts:
            self.log.presence.verify()
        self.log.delete([part.id for part in self.parts.values()])
        self.log.ledger.retire(self._markers)
        self.log.mark()

    def abandon(self) -> None:
        """Leave the rest of the commit to the next recovery, although this process is still alive."""
        sql = "UPDATE syncpoint_parts SET holder = ? WHERE id = ? AND holder = ?"
        self.log.database.change((sql, [(NOBODY, part.id, part.holder) for part in self.parts.values()]))
