"""What commit markers mean: which input messages a target already has, and when to forget them.

A marker is written in the target's own transaction. It lists what each output got in that commit: digests
of queue messages, or positions in one reading of a file. It matters until the source has durably settled
those messages:

- If the source confirms its acknowledgements, the marker is dropped once that has happened.
- Otherwise (RabbitMQ, or a marker left by a process that died) it is dropped once it is old enough and the
  source has since shown that it has nothing more to redeliver, by running empty or giving a new message.
  That shows nothing about messages that another living worker holds, so its markers must be far older.
"""

import hashlib
import time
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import sub

import msgspec

from syncpoint.adapter import AdapterError, MarkerLog
from syncpoint.engine.spool import Parcel
from syncpoint.plan.model import Destination, Input

VERSION = 1
_MARK = 16
_PER_MARKER = 4096
_DAY = 86_400
_LONGEST_HOLD = 3600
"""Twice the time after which RabbitMQ takes messages back from a living consumer."""
_REREAD_AFTER = 60


def digests(source: Input, identities: Iterable[str | None]) -> list[bytes | None]:
    prefix, digest, size = f"{source.endpoint}\0", hashlib.blake2b, _MARK - 4
    return [
        None if name is None else digest((prefix + name).encode(), digest_size=size).digest()
        for name in identities
    ]


def marks_for(end: Destination, of_messages: Iterable[bytes | None]) -> list[bytes | None]:
    """A message counts for each destination apart, since a commit may hold one's share and not another's."""
    tag = zlib.crc32(end.owner.encode()).to_bytes(4)
    return [digest and digest + tag for digest in of_messages]


class _Marker(msgspec.Struct, array_like=True):
    version: int
    source: str
    """The input's address."""
    written: float
    packed: bytes
    """Marks end to end; or for a file, the steps from each position to the next, as deflated MessagePack."""
    work: str | None = None
    owner: str | None = None

    def marks(self) -> list[bytes]:
        return [] if self.work else [self.packed[at : at + _MARK] for at in range(0, len(self.packed), _MARK)]

    def positions(self) -> list[int]:
        return list(accumulate(msgspec.msgpack.decode(zlib.decompress(self.packed))))


class _Positions:
    """Packed as they come, so that a million take little memory."""

    def __init__(self) -> None:
        self.packed: list[bytes] = []
        self.loose: list[int] = []

    def extend(self, positions: Iterable[int]) -> None:
        self.loose += positions

    def pack(self, all_of_them: bool) -> list[bytes]:
        whole = len(self.loose) if all_of_them else len(self.loose) - len(self.loose) % _PER_MARKER
        for at in range(0, whole, _PER_MARKER):
            part = self.loose[at : at + _PER_MARKER]
            self.packed.append(zlib.compress(msgspec.msgpack.encode(list(map(sub, part, [0, *part]))), 1))
        del self.loose[:whole]
        return self.packed


@dataclass
class Marks:
    """What one commit covers. Repeats that it skips are in it too, and so are marked afresh."""

    of_messages: dict[str, set[bytes]] = field(default_factory=dict)
    """By input."""
    of_records: dict[tuple[str, str], _Positions] = field(default_factory=dict)
    """By input and by the destination's owner."""
    redelivered: set[bytes] = field(default_factory=set)
    skipped: set[bytes] = field(default_factory=set)

    def add(self, other: "Marks") -> None:
        for source, marks in other.of_messages.items():
            self.of_messages.setdefault(source, set()).update(marks)
        for key, positions in other.of_records.items():
            mine = self.of_records.setdefault(key, _Positions())
            mine.packed += positions.packed
            mine.extend(positions.loose)
            mine.pack(all_of_them=False)
        self.redelivered |= other.redelivered
        self.skipped |= other.skipped


class Ledger:
    """The markers of one log. It outlives the sessions through which the log is reached."""

    def __init__(self, sources: Sequence[Input], concurrent: bool = False) -> None:
        """`concurrent` if other workers of the map may run at the same time."""
        self._concurrent = concurrent
        self._own: set[str] = set()
        """The markers that this process wrote."""
        self._read_whole_at = 0.0
        self._sources = {card.name: card for card in sources}
        self._all_confirm = all(card.endpoint.capabilities.confirms_acks for card in sources)
        self._works: dict[str, str] = {}
        """By input, the id of the file being read."""
        self._markers: dict[str, _Marker] = {}
        self._index: dict[bytes, str] | None = None
        """Built only while redelivered messages come, since RabbitMQ's window can hold a million."""
        self._asked = False
        self._positions: dict[tuple[str, str], set[int]] = {}
        self._awaiting_source: set[str] = set()
        """Markers that this process wrote, for messages that it still holds."""
        self._done: set[str] = set()
        self._writing: dict[str, _Marker] = {}
        self._dropping: set[str] = set()
        self._swept: dict[str, float] = {}

    @property
    def is_empty(self) -> bool:
        return not self._markers

    @property
    def needs_tidying(self) -> bool:
        return bool(self._done)

    def read(self, log: MarkerLog, everything: bool = False) -> None:
        # Only reading it whole shows what other workers dropped. A log of confirming sources is tiny.
        is_old = self._concurrent and time.monotonic() - self._read_whole_at > _REREAD_AFTER
        everything = everything or self._all_confirm or is_old
        found = log.read(everything=everything)
        if everything:
            self._read_whole_at = time.monotonic()
            for name in [name for name in self._markers if name not in found]:
                self._forget(name)
        for name, data in found.items():
            if name not in self._markers and name not in self._done:
                self._remember(name, _decode(data))

    def repeats(self, parcel: Parcel, indexes: Sequence[int], marks: Marks) -> Collection[int]:
        """Add these messages of the parcel to `marks`, and return those that the target already has."""
        if parcel.positions:
            positions = (
                parcel.positions
                if len(indexes) == len(parcel.positions)
                else [parcel.positions[i] for i in indexes]
            )
            owner = parcel.destination.owner
            marks.of_records.setdefault((parcel.source, owner), _Positions()).extend(positions)
            earlier = self.earlier_positions(parcel.source, owner)
            return {index for index in indexes if parcel.positions[index] in earlier} if earlier else ()
        own = parcel.marks if len(indexes) == len(parcel.marks) else [parcel.marks[i] for i in indexes]
        marks.of_messages.setdefault(parcel.source, set()).update(filter(None, own))
        known = self.known(parcel.redelivered)
        marks.redelivered |= parcel.redelivered
        marks.skipped |= known
        return {index for index in indexes if parcel.marks[index] in known} if known else ()

    def begin_work(self, card: str, work: str) -> None:
        self._works[card], self._positions = work, {}

    def earlier_positions(self, card: str, owner: str) -> set[int]:
        """What interrupted runs wrote. Nobody else can add to it while this run holds the file."""
        work = self._works[card]
        if (work, owner) not in self._positions:
            markers = [m for m in self._markers.values() if (m.work, m.owner) == (work, owner)]
            self._positions[work, owner] = {position for marker in markers for position in marker.positions()}
        return self._positions[work, owner]

    def known(self, marks: Collection[bytes]) -> set[bytes]:
        """Those that a committed marker covers."""
        if not marks:
            return set()
        self._asked = True
        if self._index is None:
            self._index = {mark: name for name, marker in self._markers.items() for mark in marker.marks()}
        return self._index.keys() & marks

    def write(self, log: MarkerLog, marks: Marks) -> None:
        self._writing = {uuid.uuid4().hex: marker for marker in self._make(marks)}
        self._dropping = set(self._done)
        if self._writing or self._dropping:
            added = {name: msgspec.msgpack.encode(marker) for name, marker in self._writing.items()}
            log.write(added, sorted(self._dropping))

    def _make(self, marks: Marks) -> Iterator[_Marker]:
        now, size = time.time(), _PER_MARKER * _MARK
        for card, unique in marks.of_messages.items():
            source, packed = str(self._sources[card].endpoint), b"".join(unique)
            yield from (
                _Marker(VERSION, source, now, packed[at : at + size]) for at in range(0, len(packed), size)
            )
        for (card, owner), positions in marks.of_records.items():
            for packed in positions.pack(all_of_them=True):
                yield _Marker(
                    VERSION, str(self._sources[card].endpoint), now, packed, self._works[card], owner
                )

    def last_write_landed(self) -> bool | None:
        """After an unknown outcome and a fresh read. None if that commit had no marker to tell by."""
        return any(name in self._markers for name in self._writing) if self._writing else None

    def committed(self, marks: Marks) -> None:
        self._done -= self._dropping
        index = self._index or {}
        for name in {index[mark] for mark in marks.skipped if mark in index} - self._writing.keys():
            old = self._markers[name]
            old.packed = b"".join(mark for mark in old.marks() if mark not in marks.skipped)
            if not old.packed:
                self._retire(name)
        if not self._asked:
            self._index = None
        for name, marker in self._writing.items():
            self._remember(name, marker)
        self._awaiting_source.update(self._writing)
        self._own.update(self._writing)
        self._writing, self._dropping, self._asked = {}, set(), False

    def source_settled(self, card: Input, committed: bool, caught_up: float | None) -> None:
        """`caught_up` is when the source last showed that it had nothing more to redeliver."""
        source, capabilities = str(card.endpoint), card.endpoint.capabilities
        for name in [name for name in self._awaiting_source if self._markers[name].source == source]:
            self._awaiting_source.remove(name)
            self._markers[name].written = time.time()
            if committed and capabilities.confirms_acks:
                self._retire(name)
        window = card.endpoint.connector.resource.options.marker_window
        if not (committed and caught_up and caught_up - self._swept.get(source, 0) >= min(1.0, window)):
            return
        self._swept[source] = caught_up
        if card.marks_positions:
            # A failed file may wait long for its repair.
            window = 90 * _DAY
        elif capabilities.confirms_acks and capabilities.kind == "queue":
            # Such a source may take long to hand a dead worker's messages on, and its orphans are few.
            window = max(window, _DAY)
        for_others = max(window, _LONGEST_HOLD) if self._concurrent else window
        for name, marker in list(self._markers.items()):
            age = caught_up - marker.written
            if marker.source == source and age > (window if name in self._own else for_others):
                self._retire(name)

    def work_finished(self, work: str) -> None:
        for name in [name for name, marker in self._markers.items() if marker.work == work]:
            self._retire(name)

    def _remember(self, name: str, marker: _Marker) -> None:
        self._markers[name] = marker
        if self._index is not None:
            self._index.update(dict.fromkeys(marker.marks(), name))

    def _retire(self, name: str) -> None:
        self._forget(name)
        self._done.add(name)

    def _forget(self, name: str) -> None:
        marker = self._markers.pop(name)
        self._awaiting_source.discard(name)
        self._own.discard(name)
        if index := self._index:
            for mark in marker.marks():
                if index.get(mark) == name:
                    del index[mark]


def _decode(data: bytes) -> _Marker:
    try:
        marker = msgspec.msgpack.decode(data, type=_Marker)
    except msgspec.DecodeError:
        marker = None
    if marker is None or marker.version != VERSION:
        raise AdapterError("a commit marker is damaged, or is from a newer Syncpoint. Upgrade this one.")
    return marker
