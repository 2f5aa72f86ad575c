"""An open file, and how far its records have been read."""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import PurePath
from typing import Any, BinaryIO

import msgspec

from syncpoint.adapter import TRUNCATED, AdapterError, Format, Message, Unavailable
from syncpoint.adapter.cards import RecordBatch
from syncpoint.adapter.columns import column, stated, within
from syncpoint.adapter.kit.batch_files.disk import Stamp, explained
from syncpoint.adapter.kit.batch_files.local import LOCAL
from syncpoint.adapter.kit.batch_files.storage import Storage
from syncpoint.adapter.wrapping import layers_of, unpacked


class Progress(msgspec.Struct, frozen=True):
    """The records from the top of a file to some point."""

    records: int = 0
    sums: tuple[int, int, int] = (0, 0, 1)
    """Their length, CRC-32 and Adler-32. Unlike a hash, these can be gone on with from a stored value."""
    bookmark: dict[str, Any] | None = None
    has_cut_record: bool = False
    """One was too large, so its message held only its start."""


class Reading:
    def __init__(self, path: PurePath, name: str, format: Format, storage: Storage = LOCAL) -> None:
        """Raises OSError."""
        self.path, self.name, self.format = path, name, format
        self.file = storage.open(path)
        self._held = ExitStack()
        self._content: BinaryIO | None = None
        self._entry: str | None = None
        self.first_bookmark: dict[str, Any] | None = None
        status = self.file.status
        if status.kind != "file":
            self.close()
            raise not_ordinary(name)
        self.stamp = status.stamp
        self._size = status.stamp.size
        """Of the content."""
        self.touched = status.touched
        self.keeps_sums = True
        """False if nothing will ask whether the file still starts with these records."""
        self.seek(Progress())

    def current_stamp(self) -> Stamp:
        with explained(self.name, "read"):
            return self.file.current_stamp()

    def seek(self, progress: Progress) -> None:
        self.records, self._sums, self._has_cut_record = (
            progress.records,
            progress.sums,
            progress.has_cut_record,
        )
        self._start = progress.bookmark
        self._last: tuple[RecordBatch, int] | None = None
        self._batches: Iterator[RecordBatch] | None = None
        self._batch: RecordBatch | None = None
        self._next = 0

    def progress(self) -> Progress:
        bookmark = self._last[0].bookmark(self._last[1]) if self._last else self._start
        return Progress(self.records, self._sums, bookmark, self._has_cut_record)

    def _ahead(self) -> RecordBatch | None:
        """The batch that holds the next record."""
        if self._batch and self._next < len(self._batch):
            return self._batch
        with explained(self.name, "read"):
            try:
                if self._batches is None:
                    self._batches = self.format.read(self._top(), self.name, self.progress().bookmark)
                self._batch, self._next = next(self._batches, None), 0
                self.file.raise_outage()
            except BaseException:
                # A reader that has raised would go on to look like the end of the file.
                self._batches = self._batch = None
                self.file.raise_outage()
                raise
        return self._batch

    def _top(self) -> BinaryIO:
        """What is inside any wrappers, at its start. They come off once, however often it is read."""
        if self._content is None:
            with ExitStack() as held:
                layers = layers_of(self.format)
                stream = self.file.on_disk() if layers else self.file.stream
                content, *around = unpacked(layers, stream, self.name, held)
                names = (layer.entry_name(packed) for layer, packed in zip(layers, around, strict=True))
                self._entry = next(filter(None, names), None)
                self._content = content
                self._held = held.pop_all()
            self._size = self._content.seek(0, os.SEEK_END)
        self._content.seek(0)
        return self._content

    def entry(self) -> str | None:
        """The name of the file that is read from inside it, if it is an archive."""
        if self._content is None and layers_of(self.format):
            with explained(self.name, "read"):
                self._top()
        return self._entry

    def is_at_end(self) -> bool:
        try:
            return self._ahead() is None
        except Unavailable:
            raise
        except AdapterError:
            # The records before a fault can still commit. The next fetch meets it, and blames the file.
            return False

    def checksum(self) -> int | None:
        """Of the whole file. It does not move the reader."""
        with explained(self.name, "read"):
            return self.file.checksum()

    def take(self, limit: int, room: float) -> Sequence[Message]:
        if (batch := self._ahead()) is None:
            return []
        self.first_bookmark = self.first_bookmark or batch.bookmark(len(batch) - 1)
        taken = within(batch[self._next : self._next + limit], limit, room)
        if self.keeps_sums:
            self._add_to_sums(batch, taken)
        if any(TRUNCATED in headers for headers in filter(None, stated(taken, "headers") or ())):
            self._has_cut_record = True
        self._next += len(taken)
        self.records += len(taken)
        self._last = (batch, self._next - 1)
        return taken

    def _add_to_sums(self, batch: RecordBatch, taken: Sequence[Message]) -> None:
        bodies = [body or b"" for body in column(taken, "body")]
        if not self.records:
            # A header is no record, yet it gives them their meaning. Bookmarks hold it.
            bodies.insert(0, msgspec.json.encode(batch.bookmark(0) | {"offset": 0}))
        data, (length, crc, adler) = b"\n".join([*bodies, b""]), self._sums
        self._sums = (length + len(data), zlib.crc32(data, crc), zlib.adler32(data, adler))

    def starts_with(self, earlier: Progress) -> bool:
        """Read as many records from the top, and say whether they are the same."""
        self.seek(Progress())
        while self.records < earlier.records and self.take(earlier.records - self.records, float("inf")):
            pass
        return (self.records, self._sums) == (earlier.records, earlier.sums)

    def estimate_rest(self) -> int:
        if self.is_at_end():
            return 0
        in_batch, offset = (
            max(len(self._batch or ()) - self._next, 1),
            (self._content or self.file.stream).tell(),
        )
        return in_batch + max(self._size - offset, 0) * (self.records + in_batch) // max(offset, 1)

    def close(self) -> None:
        with suppress(OSError), self._held:
            self.file.close()


def not_ordinary(name: str) -> AdapterError:
    return AdapterError(f'"{name}" is not an ordinary file, so it cannot be an input.')
