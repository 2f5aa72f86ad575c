"""Reading a file."""

import difflib
import hashlib
import os
import stat
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from syncpoint.adapter import AdapterError, Message, Source, SourceCard, Unavailable
from syncpoint_adapters.file.disk import Stamp, explained, stamp, sync

_TRUNCATED = "syncpoint-truncated"


class FileSource(Source):
    def __init__(self, folder: Path, name: str, card: SourceCard) -> None:
        self.warnings: list[tuple[str, str]] = []
        self._name = name
        self._path = folder / name
        self._card = card
        with explained(name, "read"):
            try:
                mode = self._path.stat().st_mode
            except (FileNotFoundError, NotADirectoryError):
                raise self._missing() from None
            if not stat.S_ISREG(mode):
                raise AdapterError(f'"{name}" is not an ordinary file, so it cannot be an input.')
            self._stream = self._path.open("rb")
            self._stamp = Stamp.of(os.fstat(self._stream.fileno()))
        self._fingerprint = ""
        self._committed = 0
        self._finished = self._has_cut_record = False
        self._rewind()

    def _missing(self) -> Unavailable:
        near = []
        with suppress(OSError):
            names = {name.casefold(): name for name in os.listdir(self._path.parent)}
            near = [names[name] for name in difflib.get_close_matches(self._path.name.casefold(), names, 1)]
        hint = f' Did you mean "{Path(self._name).with_name(near[0])}"?' if near else ""
        return Unavailable(f'the file "{self._name}" does not exist in {self._path.parent}.{hint}', "missing")

    def _rewind(self) -> None:
        self._batches: Iterator[list[Message]] | None = None
        self._batch: list[Message] = []
        self._next = 0
        """The index in the batch of the next record."""
        self._read = 0
        """How many records the batches so far held."""
        self._fetched = self._committed

    def _fill(self) -> bool:
        """Whether there is another record."""
        with explained(self._name, "read"):
            if self._batches is None:
                if self._committed:
                    self._require_only_grown()
                self._stream.seek(0)
                self._batches = self._card.format.read(self._stream, self._name)
            while self._next >= len(self._batch):
                try:
                    batch = next(self._batches, None)
                except BaseException:
                    # A reader that has raised would go on to look like the end of the file.
                    self._batches, self._batch, self._next, self._read = None, [], 0, 0
                    raise
                if batch is None:
                    self._require_only_grown()
                    return False
                self._batch, self._next = batch, self._fetched - self._read
                self._read += len(batch)
        return True

    def _require_only_grown(self) -> None:
        now = Stamp.of(os.fstat(self._stream.fileno()))
        if now != self._stamp and now.size <= self._stamp.size:
            raise AdapterError(
                f'"{self._name}" was rewritten while it was being read. Run again, and have its producer '
                "write under another name and then rename."
            )

    def fetch(self, limit: int, wait: float, room: int) -> list[Message]:
        if not self._fill():
            return []
        taken = self._batch[self._next : self._next + limit]
        if room <= self._stamp.size:
            sizes = list(accumulate([len(message.body or b"") for message in taken]))
            del taken[bisect_left(sizes, room) + 1 :]
        for message in taken:
            # Nothing records whether an earlier run read this file.
            message.redelivered = True
        if not self._card.keep and any(m.headers and _TRUNCATED in m.headers for m in taken):
            self._has_cut_record = True
        self._next += len(taken)
        self._fetched += len(taken)
        return taken

    def identify(self, messages: Sequence[Message]) -> Sequence[str | None]:
        if not self._fingerprint:
            # With the time, because next month's file may hold the very same payments, and they are new.
            facts = f"{self._path.name}\0{self._stamp.size}\0{self._stamp.changed}\0"
            with explained(self._name, "read"):
                start = os.pread(self._stream.fileno(), min(2**16, self._stamp.size), 0)
            self._fingerprint = hashlib.sha256(os.fsencode(facts) + start).hexdigest()[:32]
        return [f"{self._fingerprint}:{message.position}" for message in messages]

    def backlog(self) -> int | None:
        if not self._fill():
            return 0
        offset = self._stream.tell()
        unread = max(self._stamp.size - offset, 0) * self._read // max(offset, 1)
        return self._read - self._fetched + unread

    def prepare(self) -> None:
        if not self._card.keep and not self._finished and not self._fill():
            folder = self._path.parent
            if not os.access(folder, os.W_OK):
                raise AdapterError(
                    f'"{self._name}" cannot be deleted, because {folder} may not be written. '
                    "Change its permissions, or set `on_success: keep`."
                )

    def commit(self) -> None:
        if not self._card.keep and not self._finished and not self._fill():
            with explained(self._name, "deleted"):
                self._delete()
            self._finished = True
        self._committed = self._fetched

    def _delete(self) -> None:
        now = stamp(self._path)
        if now == self._stamp and not self._has_cut_record:
            self._path.unlink(missing_ok=True)
            sync(self._path.parent.resolve())
        elif now:
            why = "it changed while it was read"
            if self._has_cut_record:
                why = "it has the only copy of a record that is too large"
            self.warnings.append(("file-kept", f'"{self._name}" was not deleted, because {why}.'))

    def rollback(self) -> None:
        if self._fetched != self._committed:
            self._rewind()

    def close(self) -> None:
        with suppress(OSError):
            self._stream.close()
