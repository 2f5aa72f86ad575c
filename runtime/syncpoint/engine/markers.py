"""What commit markers mean: which input messages a target already has, and when to forget them.

A marker is written in the target's own transaction and lists digests of the input messages that the commit
covers. It matters until the source has durably settled those messages:

- If the source confirms its acknowledgements, the marker is dropped once that has happened.
- Otherwise (RabbitMQ, or a marker left by a process that died) it is dropped once it is old enough and the
  source has since shown that it has nothing more to redeliver, by running empty or giving a new message.
"""

import hashlib
import time
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from syncpoint.adapter import AdapterError, MarkerLog
from syncpoint.plan.model import Input

VERSION = 1
_DIGEST = 16
_PER_MARKER = 4096
# Such a source may take long to hand a dead worker's messages to another, and orphans are few.
_ORPHAN_SECONDS = 86_400


def digests(source: Input, identities: Iterable[str | None]) -> list[bytes | None]:
    prefix, digest = f"{source.endpoint}\0", hashlib.blake2b
    return [
        None if name is None else digest((prefix + name).encode(), digest_size=_DIGEST).digest()
        for name in identities
    ]


class _Stored(msgspec.Struct, array_like=True):
    version: int
    source: str
    written: float
    digests: bytes


@dataclass
class _Marker:
    source: str
    written: float
    packed: bytes
    awaits_source: bool = False
    """This process wrote it, and still holds its messages."""

    def digests(self) -> list[bytes]:
        return [self.packed[at : at + _DIGEST] for at in range(0, len(self.packed), _DIGEST)]


class Ledger:
    """The markers of one log. It outlives the sessions through which the log is reached."""

    def __init__(self, sources: Sequence[Input]) -> None:
        self._sources = {card.name: card for card in sources}
        self._all_confirm = all(card.endpoint.capabilities.confirms_acks for card in sources)
        self._markers: dict[str, _Marker] = {}
        self._index: dict[bytes, str] | None = None
        """Built only while redelivered messages come, since RabbitMQ's window can hold a million."""
        self._asked = False
        self._unsettled: list[str] = []
        self._done: set[str] = set()
        self._writing: dict[str, _Marker] = {}
        self._dropping: set[str] = set()
        self._swept = 0.0

    @property
    def needs_tidying(self) -> bool:
        return bool(self._done)

    def read(self, log: MarkerLog, everything: bool = False) -> None:
        # A log of confirming sources is tiny, and reading it whole shows what other workers dropped.
        everything = everything or self._all_confirm
        found = log.read(everything=everything)
        if everything:
            for name in [name for name in self._markers if name not in found]:
                self._forget(name)
        for name, data in found.items():
            if name not in self._markers and name not in self._done:
                self._remember(name, _decode(data))

    def known(self, marks: Collection[bytes]) -> set[bytes]:
        """Those that a committed marker covers."""
        if not marks:
            return set()
        self._asked = True
        if self._index is None:
            self._index = {mark: name for name, marker in self._markers.items() for mark in marker.digests()}
        return self._index.keys() & marks

    def write(self, log: MarkerLog, marks: Mapping[str, Collection[bytes]]) -> None:
        """`marks` holds each input's digests, skipped repeats included: those are marked afresh."""
        self._writing = {}
        for card, unique in marks.items():
            source, packed = str(self._sources[card].endpoint), b"".join(unique)
            for at in range(0, len(packed), _PER_MARKER * _DIGEST):
                part = packed[at : at + _PER_MARKER * _DIGEST]
                self._writing[uuid.uuid4().hex] = _Marker(source, time.time(), part, awaits_source=True)
        self._dropping = set(self._done)
        if self._writing or self._dropping:
            log.write({name: _encode(m) for name, m in self._writing.items()}, sorted(self._dropping))

    def last_write_landed(self) -> bool | None:
        """After an unknown outcome and a fresh read. None if that commit had no marker to tell by."""
        return any(name in self._markers for name in self._writing) if self._writing else None

    def committed(self, skipped: Collection[bytes]) -> None:
        self._done -= self._dropping
        index = self._index or {}
        for name in {index[mark] for mark in skipped if mark in index} - self._writing.keys():
            old = self._markers[name]
            old.packed = b"".join(mark for mark in old.digests() if mark not in skipped)
            if not old.packed:
                self._retire(name)
        if not self._asked:
            self._index = None
        for name, marker in self._writing.items():
            self._remember(name, marker)
        self._unsettled.extend(self._writing)
        self._writing, self._dropping, self._asked = {}, set(), False

    def source_settled(self, card: Input, committed: bool, caught_up: float | None) -> None:
        """`caught_up` is when the source last showed that it had nothing more to redeliver."""
        source, capabilities = str(card.endpoint), card.endpoint.capabilities
        mine = [n for n in self._unsettled if n in self._markers and self._markers[n].source == source]
        for name in mine:
            self._markers[name].awaits_source, self._markers[name].written = False, time.time()
            if committed and capabilities.confirms_acks:
                self._retire(name)
        self._unsettled = [
            n for n in self._unsettled if n in self._markers and self._markers[n].awaits_source
        ]
        window = card.endpoint.connector.resource.options.marker_window
        if committed and caught_up and caught_up - self._swept >= min(1.0, window):
            self._swept = caught_up
            if capabilities.confirms_acks and capabilities.kind == "queue":
                window = max(window, _ORPHAN_SECONDS)
            for name, marker in list(self._markers.items()):
                if (
                    marker.source == source
                    and not marker.awaits_source
                    and marker.written + window < caught_up
                ):
                    self._retire(name)

    def _remember(self, name: str, marker: _Marker) -> None:
        self._markers[name] = marker
        if self._index is not None:
            self._index.update(dict.fromkeys(marker.digests(), name))

    def _retire(self, name: str) -> None:
        self._forget(name)
        self._done.add(name)

    def _forget(self, name: str) -> None:
        marker = self._markers.pop(name)
        for mark in marker.digests() if self._index else ():
            if self._index and self._index.get(mark) == name:
                del self._index[mark]


def _encode(marker: _Marker) -> bytes:
    return msgspec.msgpack.encode(_Stored(VERSION, marker.source, marker.written, marker.packed))


def _decode(data: bytes) -> _Marker:
    try:
        stored = msgspec.msgpack.decode(data, type=_Stored)
    except msgspec.DecodeError:
        stored = None
    if stored is None or stored.version != VERSION:
        raise AdapterError(
            "a commit marker is damaged, or was written by a newer Syncpoint. Upgrade this one."
        )
    return _Marker(stored.source, stored.written, stored.digests)
