"""A list that moves to a temporary file as it grows."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import IO, Generic, TypeVar

_IN_MEMORY = 2**20
T = TypeVar("T")


class Spool(Generic[T]):
    def __init__(self) -> None:
        self._held: list[T] = []
        self._size = self._count = 0
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []

    def add(self, item: T, size: int) -> None:
        self.add_all([item], size)

    def add_all(self, items: list[T], size: int) -> None:
        """`size` is about how much memory they take."""
        self._held += items
        self._size += size
        self._count += len(items)
        if self._size > _IN_MEMORY:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._starts.append(self._file.seek(0, 2))
            pickle.dump(self._held, self._file)
            self._held, self._size = [], 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[T]:
        if self._file:
            for start in self._starts:
                self._file.seek(start)
                yield from pickle.load(self._file)
        yield from self._held

    def close(self) -> None:
        self._held = []
        if self._file:
            self._file.close()
