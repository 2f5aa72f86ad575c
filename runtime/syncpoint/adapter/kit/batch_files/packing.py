"""Writing a file inside wrappers.

Records wait in a file with no name, and are packed when their commit is prepared. So a part file never holds
plain text, and many small puts compress as well as one large one.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec.structs import replace

from syncpoint.adapter import AdapterError
from syncpoint.adapter.kit.batch_files.disk import write_all
from syncpoint.adapter.wrapping import PIECE, Layer, Packer, content_names, packed


class Stretch(NamedTuple):
    start: int
    end: int
    before: "Stretch | None"


class Backlog:
    """The content that is still to be packed, of all of a card's files."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._held = folder, ExitStack()
        self._file: int | None = None
        self._size = 0

    def add(self, data: bytes, before: Stretch | None) -> Stretch:
        if self._file is None:
            self._file = self._held.enter_context(tempfile.TemporaryFile(dir=self._folder)).fileno()  # noqa: SIM115
        start = os.lseek(self._file, self._size, os.SEEK_SET)
        write_all(self._file, data)
        self._size += len(data)
        if before and before.end == start:
            return Stretch(before.start, self._size, before.before)
        return Stretch(start, self._size, before)

    def pieces(self, last: Stretch | None) -> Iterator[bytes]:
        spans = []
        while last:
            spans.append((last.start, last.end))
            last = last.before
        for start, end in reversed(spans):
            assert self._file is not None
            for offset in range(start, end, PIECE):
                yield os.pread(self._file, min(PIECE, end - offset), offset)

    def clear(self) -> None:
        self._file, self._size = None, 0
        with suppress(OSError):
            self._held.close()


class Packing(msgspec.Struct, frozen=True):
    """How far one file is packed."""

    layers: Sequence[Layer]
    backlog: Backlog
    packers: Sequence[Packer] | None
    """None if the file cannot grow. Then all its content waits, and each commit packs it anew."""
    waiting: Stretch | None = None

    @classmethod
    def new(cls, layers: Sequence[Layer], backlog: Backlog, name: str) -> "Packing":
        names = content_names(layers, name)
        packers = [
            packer for layer, inner in zip(layers, names, strict=True) if (packer := layer.packer(inner))
        ]
        return cls(layers, backlog, packers if len(packers) == len(layers) else None)

    def plus(self, data: bytes) -> "Packing":
        return replace(self, waiting=self.backlog.add(data, self.waiting))

    def pack(self, part: int, name: str, ending: bytes) -> "Packing":
        """Write what waits, and give the packing that the next commit starts from."""
        pieces: Iterable[bytes] = self.backlog.pieces(self.waiting)
        if self.packers is None:
            for piece in packed(self.layers, chain(pieces, [ending]), name):
                write_all(part, piece)
            return self
        packers = [copy(packer) for packer in self.packers]
        for packer in packers:
            pieces = packer.add(pieces)
        for piece in pieces:
            write_all(part, piece)
        after = replace(self, packers=packers, waiting=None)
        write_all(part, after.ending(ending))
        return after

    def ending(self, ending: bytes) -> bytes:
        for packer in self.packers or ():
            ending = packer.ending(ending)
        return ending

    def resumed(self, streams: Sequence[BinaryIO], kept: int, name: str) -> "tuple[Packing, int | None]":
        """Go on after `kept` bytes of a file's content. The offset is None if it must be written anew."""
        packers, offset = [], kept
        for depth, inner in enumerate(content_names(self.layers, name)):
            try:
                found = self.layers[depth].resume(streams[depth + 1], streams[depth], offset, inner)
            except ValueError as error:
                raise AdapterError(str(error)) from None
            if found:
                packers.append(found[0])
            offset = found[1] if found else streams[depth + 1].seek(0, os.SEEK_END)
        if len(packers) == len(self.layers):
            return replace(self, packers=packers), offset
        packing, content = self, streams[0]
        content.seek(0)
        while piece := content.read(min(PIECE, kept - content.tell())):
            packing = packing.plus(piece)
        return packing, None
