"""Staged output, which moves to disk when it outgrows a little memory."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from syncpoint.adapter import Message
from syncpoint.plan.model import Destination

IN_MEMORY = 8 * 2**20
_OVERHEAD = 300


@dataclass
class Parcel:
    """Messages for one name of one destination."""

    destination: Destination
    name: str
    messages: Sequence[Message]
    numbers: Sequence[int]
    """The input message that each descends from, or NOBODY."""
    size: int
    marks: Sequence[bytes | None] = ()
    """With commit markers: the digest of each one's input message."""
    redelivered: frozenset[bytes] = field(default_factory=frozenset)
    """Those marks that an earlier commit may already cover."""
    positions: Sequence[int] = ()
    """In place of marks, for a file: each one's place in it."""
    source: str = ""
    """The input that the marks name."""


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parcels: list[Parcel] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._destinations: list[Destination] = []

    def add(self, parcel: Parcel) -> None:
        # Spilling before adding keeps a single burst, however large, off the disk.
        if self._size > IN_MEMORY:
            self._spill()
        self._parcels.append(parcel)
        self._size += parcel.size + _OVERHEAD * len(parcel.messages)

    def _spill(self) -> None:
        if self._file is None:
            # Nameless, so a kill leaves nothing; beside the state, since /tmp may be memory.
            self._file = tempfile.TemporaryFile(dir=self._folder if self._folder.is_dir() else None)  # noqa: SIM115
        self._file.seek(0, 2)
        for parcel in self._parcels:
            parts = [(m.body, None, m.value, m.id, m.key, m.headers, m.properties) for m in parcel.messages]
            if parcel.destination not in self._destinations:
                self._destinations.append(parcel.destination)
            place = self._destinations.index(parcel.destination)
            pickle.dump(vars(parcel) | {"destination": place, "messages": parts}, self._file)
        self._parcels, self._size = [], 0

    def __iter__(self) -> Iterator[Parcel]:
        if self._file is not None:
            end = self._file.seek(0, 2)
            self._file.seek(0)
            while self._file.tell() < end:
                stored = pickle.load(self._file)
                stored["destination"] = self._destinations[stored["destination"]]
                stored["messages"] = [Message(*parts) for parts in stored["messages"]]
                yield Parcel(**stored)
        yield from self._parcels

    def clear(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self._parcels, self._size = None, [], 0
