"""One file that a session writes, and the records that wait for its next commit."""

import os
import stat
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from syncpoint.adapter import AdapterError, Message, RecordWriter, TargetCard
from syncpoint_adapters.file.disk import Stamp, opened, stamp, write_all


@dataclass(frozen=True, slots=True)
class Written:
    """A file as the last commit of this session, or of the interrupted run before it, left it."""

    writer: RecordWriter | None
    stamp: Stamp | None


@dataclass(frozen=True, slots=True)
class Draft:
    """A part file. Each put makes a new draft, so an old one is a savepoint."""

    name: str
    path: Path
    part: Path
    writer: RecordWriter
    kind: Literal["create", "replace", "extend"]
    basis: Stamp | None = None
    """The file that the writer goes on from."""
    offset: int = 0
    ending: bytes = b""
    mode: int | None = None
    size: int = 0
    escaped: int = 0

    def plus(self, messages: Sequence[Message]) -> "Draft":
        writer = copy(self.writer)
        data = writer.write(messages)
        self._write(data)
        escaped = self.escaped + writer.escaped - self.writer.escaped
        return replace(self, writer=writer, size=self.size + len(data), escaped=escaped)

    def seal(self) -> None:
        self._write(self.writer.ending(), last=True)

    def _write(self, data: bytes, last: bool = False) -> None:
        # Opened each time, because a card may be writing thousands of files.
        with opened(self.part, os.O_WRONLY | os.O_CREAT, 0o666 if self.mode is None else 0o600) as part:
            os.lseek(part, self.size, os.SEEK_SET)
            write_all(part, data)
            if last:
                os.ftruncate(part, self.size + len(data))
                if self.mode is not None and self.kind == "replace":
                    os.fchmod(part, self.mode)
                os.fsync(part)


def already_exists(name: str) -> AdapterError:
    return AdapterError(
        f'the file "{name}" already exists, and this run did not write it. Move it away, or set '
        "`on_success: append` to add to it or `on_success: replace` to overwrite it."
    )


def start_draft(name: str, path: Path, part: Path, card: TargetCard, written: Written | None) -> Draft:
    appends = card.on_success == "append"
    # Each run adds its one value, so the file as a whole has several.
    single = card.single and not (appends and card.format.whole_file)
    now = stamp(path)
    if now is None:
        kind: Literal["create", "replace"] = "replace" if card.on_success == "replace" else "create"
        return Draft(name, path, part, card.format.writer(None, single), kind)
    mode = stat.S_IMODE(path.stat().st_mode) & 0o777
    if not appends and not written:
        if card.on_success != "replace":
            raise already_exists(name)
        return Draft(name, path, part, card.format.writer(None, single), "replace", mode=mode)
    if written and written.writer and written.stamp == now:
        ending = written.writer.ending()
        return Draft(name, path, part, written.writer, "extend", now, now.size - len(ending), ending, mode)
    if not appends and written and written.stamp != now:
        raise AdapterError(
            f'"{name}" was changed by something else during this run, so the run cannot go on writing it. '
            "Move it away. For a file that others write too, set `on_success: append`."
        )
    if not appends and single:
        # The resumed run builds the file's one message again.
        return Draft(name, path, part, card.format.writer(None, single), "replace", mode=mode)
    with path.open("rb") as existing:
        try:
            writer = card.format.writer(existing, single)
        except AdapterError as error:
            raise AdapterError(f'"{name}" cannot be appended to: {error}') from None
        offset = min(existing.tell(), now.size)
        existing.seek(offset)
        return Draft(name, path, part, writer, "extend", now, offset, existing.read(now.size - offset), mode)
