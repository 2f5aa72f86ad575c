"""Commit markers: which input messages a destination already has, and when a marker can be deleted.

A marker is written in the target's own transaction, or in the state if the target has no transactions. It
lists queue messages by digest, or a file's records by position. It is needed for as long as the source could
redeliver those messages:

- If the source confirms acknowledgements, until the confirmation.
- If it does not (RabbitMQ), until the session has survived for `marker_window` after the acknowledgement.
- If the session was lost or the process crashed, until the source is seen empty. A new message is no proof,
  because it may have a higher priority. An empty source says nothing about messages that another live worker
  has fetched, so other workers' markers are kept much longer.
- For a file, until it is finished, because the file is read again if the state is lost. Its newest marker has
  a `floor`: the position up to which everything is committed.
"""

import hashlib
import time
import uuid
import zlib
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import sub
from typing import Any

import msgspec

from syncpoint.adapter import AdapterError, MarkerLog
from syncpoint.transaction.model import Endpoint

VERSION = 2
DIGEST = 12
_PER_MARKER = 4096
_DAY = 86_400
_LONGEST_HOLD = 3600
"""Twice the time after which RabbitMQ requeues the messages of a live consumer."""
_REREAD_AFTER = 60


class Origins(msgspec.Struct):
    """The input messages that some output was built from, as identities or as positions in a file."""

    source: Endpoint
    identities: Sequence[str | None] = ()
    redelivered: Sequence[int] = ()
    """The indexes of the messages that an earlier commit may already have written."""
    work: str | None = None
    positions: Sequence[int] = ()


class Marks(msgspec.Struct):
    """Origins, in the form that one destination's markers store."""

    source: Endpoint
    destination: str
    names: Sequence[Any]
    """Digests, or positions in a file if `work` is set."""
    redelivered: Sequence[int] = ()
    work: str | None = None
    floor: int | None = None

    @classmethod
    def of(cls, origins: Origins, destination: str) -> "Marks":
        if origins.work:
            return cls(origins.source, destination, array("q", origins.positions), work=origins.work)
        names = digests(str(origins.source), origins.identities)
        return cls(origins.source, destination, names, origins.redelivered)

    def only(self, indexes: Iterable[int]) -> "Marks":
        return Marks(self.source, self.destination, [self.names[i] for i in indexes], work=self.work)


def digests(address: str, identities: Iterable[str | None]) -> list[bytes | None]:
    prefix, digest = f"{address}\0", hashlib.blake2b
    return [
        None if name is None else digest((prefix + name).encode(), digest_size=DIGEST).digest()
        for name in identities
    ]


class Marker(msgspec.Struct, array_like=True):
    version: int
    source: str
    """The input's address when the marker was written. The digests were computed with it."""
    written: float
    packed: bytes = b""
    """The concatenated digests. For a file, the compressed differences between its positions."""
    work: str | None = None
    destination: str | None = None
    place: str = ""
    """Finds the input if its resource has been renamed since."""
    floor: int | None = None
    """All positions up to this one were already committed."""
    record: str | None = None
    """The commit record that wrote the marker. If there is no `source`, the marker has the id of a part."""

    def digests(self) -> list[bytes]:
        size = 0 if self.work else len(self.packed)
        return [self.packed[at : at + DIGEST] for at in range(0, size, DIGEST)]

    def positions(self) -> list[int]:
        return list(accumulate(msgspec.msgpack.decode(zlib.decompress(self.packed)))) if self.packed else []

    def is_from(self, source: Endpoint) -> bool:
        return self.source == str(source) or self.place == source.place


class MarkerLedger:
    """The in-memory copy of one marker log. It outlives the sessions that read and write the log."""

    def __init__(self, is_concurrent: bool = False, outlives_state: bool = True) -> None:
        self._is_concurrent, self._outlives_state = is_concurrent, outlives_state
        self.markers: dict[str, Marker] = {}
        self._read_whole_at = 0.0
        self._index: dict[str, dict[bytes, str]] = {}
        """Marker names by destination and digest. Built only while messages are redelivered: it can be
        huge."""
        self._asked = False
        self._positions: dict[tuple[str, str], set[int]] = {}
        self._floors: dict[str, int] = {}
        self._held: set[str] = set()
        """The markers that this process wrote for messages that it has not yet acknowledged."""
        self._met: dict[str, set[bytes]] = {}
        """For each marker, the digests of the unacknowledged messages that were found in it."""
        self._unmet: dict[str, set[bytes]] = {}
        self._acknowledged: dict[str, dict[str, float]] = {}
        """By source and marker: when the source's current session acknowledged the marker's messages."""
        self._sessions: dict[str, object] = {}
        self._swept: dict[str, float] = {}
        self._done: set[str] = set()
        self._writing: dict[str, Marker] = {}
        self._dropping: set[str] = set()

    @property
    def needs_tidying(self) -> bool:
        return bool(self._done)

    def read(self, log: MarkerLog, everything: bool = False) -> None:
        # Only a full read shows which markers other workers deleted. With no window, the log is tiny.
        is_old = self._is_concurrent and time.monotonic() - self._read_whole_at > _REREAD_AFTER
        everything = everything or is_old or not any(self._acknowledged.values())
        found = log.read(everything=everything)
        if everything:
            self._read_whole_at = time.monotonic()
            for name in [name for name in self.markers if name not in found]:
                self._forget(name)
        for name, data in found.items():
            if name not in self.markers and name not in self._done:
                self._remember(name, decode(data))

    # What is known

    def known(self, origins: Origins, destination: str) -> dict[int, Marker]:
        """The messages that the destination already has, by index, each with the marker that proves it."""
        found: dict[int, Marker] = {}
        if origins.work:
            of_file = self.of_work(origins.work, destination).values()
            if highest := max(of_file, key=lambda marker: marker.floor or 0, default=None):
                earlier = self.positions(origins.work, destination)
                floor = -1 if highest.floor is None else highest.floor
                positions = origins.positions if earlier or min(origins.positions, default=0) <= floor else ()
                found = {i: highest for i, at in enumerate(positions) if at <= floor or at in earlier}
            return found
        back = origins.redelivered
        theirs = (m for m in self.markers.values() if m.destination == destination) if back else ()
        for address in {marker.source for marker in theirs if marker.is_from(origins.source)}:
            names = digests(address, [origins.identities[index] for index in back])
            found |= self._look_up(destination, zip(back, names, strict=True))
        return found

    def overtaken(self, marks: Marks) -> Collection[int]:
        """The indexes of the messages that another worker has written."""
        if not (marks.redelivered and self.markers):
            return ()
        return self._look_up(marks.destination, ((i, marks.names[i]) for i in marks.redelivered))

    def _look_up(self, destination: str, names: Iterable[tuple[int, bytes | None]]) -> dict[int, Marker]:
        self._asked = True
        if destination not in self._index:
            theirs = ((name, m) for name, m in self.markers.items() if m.destination == destination)
            self._index[destination] = {
                digest: name for name, marker in theirs for digest in marker.digests()
            }
        index, found = self._index[destination], {}
        for at, digest in names:
            if digest in index:
                self._met.setdefault(index[digest], set()).add(digest)
                found[at] = self.markers[index[digest]]
        return found

    def positions(self, work: str, destination: str) -> set[int]:
        """The positions that interrupted runs wrote. They cannot change while this run locks the file."""
        if (work, destination) not in self._positions:
            theirs = self.of_work(work, destination).values()
            self._positions[work, destination] = {at for marker in theirs for at in marker.positions()}
        return self._positions[work, destination]

    def of_work(self, work: str, destination: str | None) -> dict[str, Marker]:
        return {n: m for n, m in self.markers.items() if m.work == work and m.destination == destination}

    def _floor(self, work: str, destination: str) -> int | None:
        floors = (marker.floor for marker in self.of_work(work, destination).values())
        return max((floor for floor in floors if floor is not None), default=None)

    # Writing

    def make(self, all_marks: Iterable[Marks], record: str | None = None) -> dict[str, Marker]:
        groups: dict[tuple[str, str, str | None], list[Marks]] = {}
        for marks in all_marks:
            groups.setdefault((str(marks.source), marks.destination, marks.work), []).append(marks)
        made, now = {}, time.time()
        for (source, destination, work), group in groups.items():
            floors = [marks.floor for marks in group]
            floors += [self._floors.get(work), self._floor(work, destination)] if work else []
            floor = max((floor for floor in floors if floor is not None), default=None)
            place = group[0].source.place
            for packed in _packed_positions(group) if work else _packed_digests(group):
                marker = Marker(VERSION, source, now, packed, work, destination, place, floor, record)
                made[uuid.uuid4().hex] = marker
        return made

    def write(self, log: MarkerLog, markers: Mapping[str, Marker]) -> None:
        self._writing, self._dropping = dict(markers), set(self._done)
        for work, destination, floor in {(m.work, m.destination, m.floor) for m in markers.values()}:
            for name, old in self.of_work(work, destination).items() if work and floor is not None else ():
                if floor is not None and max([old.floor or 0, *old.positions()]) <= floor:
                    self._dropping.add(name)
        if self._writing or self._dropping:
            log.write(encode(self._writing), sorted(self._dropping))

    def last_write_landed(self) -> bool | None:
        """Whether a commit with an unknown outcome succeeded. Call `read` first. None if it had no marker."""
        return any(name in self.markers for name in self._writing) if self._writing else None

    def committed(self) -> None:
        self._done -= self._dropping
        for name in self._dropping & self.markers.keys():
            self._forget(name)
        if not self._asked:
            self._index = {}
        for name, marker in self._writing.items():
            self._remember(name, marker)
        self._held.update(name for name, marker in self._writing.items() if marker.source)
        self._writing, self._dropping, self._asked = {}, set(), False

    # Forgetting

    def source_settled(
        self,
        source: Endpoint,
        consumed: bool,
        session: object,
        empty_at: float | None,
        floor: int | None = None,
    ) -> None:
        """Called after a source commits or rolls back.

        `consumed` is true if all fetched messages were consumed. `session` changes when the source
        reconnects. `empty_at` is when the source was last empty. `floor` is the committed position in its
        file.
        """
        now, address = time.time(), str(source)
        if self._sessions.get(address) != session:
            self._sessions[address], self._acknowledged[address] = session, {}
        acknowledged = self._acknowledged.setdefault(address, {})
        for name in [name for name in {*self._held, *self._met} if self.markers[name].is_from(source)]:
            marker, is_whole = self.markers[name], name in self._held
            self._held.discard(name)
            met, marker.written = self._met.pop(name, set()), now
            if consumed and not is_whole:
                self._unmet[name] = (self._unmet.get(name) or set(marker.digests())) - met
            if not consumed or not (is_whole or not self._unmet[name]):
                acknowledged.pop(name, None)
            elif marker.work and self._outlives_state:
                self._floors |= {} if floor is None else {marker.work: floor}
            elif source.capabilities.confirms_acks:
                self.retire([name])
            else:
                acknowledged.pop(name, None)
                acknowledged[name] = now
        if consumed:
            self._sweep(source, acknowledged, empty_at)

    def _sweep(self, source: Endpoint, acknowledged: dict[str, float], empty_at: float | None) -> None:
        capabilities, window = source.capabilities, source.connector.resource.options.marker_window
        while acknowledged and time.time() - acknowledged[oldest := next(iter(acknowledged))] > window:
            self.retire([oldest])
            acknowledged.pop(oldest, None)
        if not empty_at or empty_at - self._swept.get(str(source), 0) < min(1.0, window):
            return
        self._swept[str(source)] = empty_at
        if capabilities.joins_records:
            # It can take a long time until someone fixes a failed file.
            window = 90 * _DAY
        elif capabilities.confirms_acks and capabilities.keeps_messages:
            # Such a source can be slow to redeliver after a crash, and it leaves few markers behind.
            window = max(window, _DAY)
        elif self._is_concurrent:
            window = max(window, _LONGEST_HOLD)
        self.retire(
            [n for n, m in self.markers.items() if empty_at - m.written > window and m.is_from(source)]
        )

    def work_finished(self, work: str) -> None:
        self.retire([name for name, marker in self.markers.items() if marker.work == work])
        self._floors.pop(work, None)
        self.begin_work()

    def begin_work(self) -> None:
        self._positions = {}

    def parts_finished(self, parts: Collection[str]) -> None:
        """Retire the markers of these finished parts, and old ones that a crashed process left behind."""
        old = time.time() - _DAY
        self.retire([n for n, m in self.markers.items() if not m.source and (n in parts or m.written < old)])

    def retire(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.markers:
                self._forget(name)
                self._done.add(name)

    def _remember(self, name: str, marker: Marker) -> None:
        self.markers[name] = marker
        if marker.destination in self._index:
            self._index[marker.destination].update(dict.fromkeys(marker.digests(), name))

    def _forget(self, name: str) -> None:
        marker = self.markers.pop(name)
        self._held.discard(name)
        self._met.pop(name, None)
        self._unmet.pop(name, None)
        if index := self._index.get(marker.destination or ""):
            for digest in marker.digests():
                if index.get(digest) == name:
                    del index[digest]


def _packed_digests(group: Sequence[Marks]) -> Iterator[bytes]:
    packed = b"".join({name for marks in group for name in marks.names if name})
    return (packed[at : at + _PER_MARKER * DIGEST] for at in range(0, len(packed), _PER_MARKER * DIGEST))


def _packed_positions(group: Sequence[Marks]) -> Iterator[bytes]:
    positions = array("q")
    for marks in group:
        positions.extend(marks.names)
    for at in range(0, max(len(positions), 1), _PER_MARKER):
        part = positions[at : at + _PER_MARKER]
        yield zlib.compress(msgspec.msgpack.encode(list(map(sub, part, [0, *part]))), 1)


def part_marker(record: str) -> Marker:
    return Marker(VERSION, "", time.time(), record=record)


def encode(markers: Mapping[str, Marker]) -> dict[str, bytes]:
    return {name: msgspec.msgpack.encode(marker) for name, marker in markers.items()}


def decode(data: bytes) -> Marker:
    if data == b"1":
        # How version 1 marked the puts of a program's transaction.
        return part_marker("")
    try:
        marker = msgspec.msgpack.decode(data, type=Marker)
    except msgspec.DecodeError:
        marker = None
    if marker is None or marker.version > VERSION:
        raise AdapterError("a commit marker is damaged, or is from a newer Syncpoint. Upgrade this one.")
    return marker
