"""One file that a session writes, and the records that wait for its next commit."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from msgspec.structs import replace

from syncpoint.adapter import AdapterError, Format, Message, RecordWriter, TargetCard, Unavailable
from syncpoint.adapter.kit.batch_files.disk import Stamp, opened, stamp, write_all
from syncpoint.adapter.kit.batch_files.packing import Backlog, Packing
from syncpoint.adapter.wrapping import for_file, layers_of, unpacked


class Written(msgspec.Struct, frozen=True):
    """A file as the last commit of this session, or of the interrupted run before it, left it."""

    writer: RecordWriter | None
    stamp: Stamp | None
    packing: Packing | None = None


class Draft(msgspec.Struct, frozen=True):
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
    packing: Packing | None = None
    """Set if the file has wrappers. The part is then written only when it is sealed."""

    def plus(self, messages: Sequence[Message]) -> "Draft":
        writer = copy(self.writer)
        data = writer.write(messages)
        escaped = self.escaped + writer.escaped - self.writer.escaped
        if self.packing:
            return replace(self, writer=writer, packing=self.packing.plus(data), escaped=escaped)
        with self._opened() as part:
            write_all(part, data)
        return replace(self, writer=writer, size=self.size + len(data), escaped=escaped)

    def seal(self) -> "Draft":
        """Make the part whole. The result has its full size, and is for the commit, not for more puts."""
        with self._opened() as part:
            packing = self.packing and self.packing.pack(part, self.name, self.writer.ending())
            if not packing:
                write_all(part, self.writer.ending())
            size = os.lseek(part, 0, os.SEEK_CUR)
            os.ftruncate(part, size)
            if self.mode is not None and self.kind == "replace":
                os.fchmod(part, self.mode)
            os.fsync(part)
        return replace(self, size=size, packing=packing)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        # Opened each time, because a card may be writing thousands of files.
        with opened(self.part, os.O_WRONLY | os.O_CREAT, 0o666 if self.mode is None else 0o600) as part:
            os.lseek(part, self.size, os.SEEK_SET)
            yield part


def already_exists(name: str) -> AdapterError:
    return AdapterError(
        f'the file "{name}" already exists, and this run did not write it. Move it away, or set '
        "`on_success: append` to add to it or `on_success: replace` to overwrite it."
    )


def start_draft(
    name: str, path: Path, part: Path, card: TargetCard, written: Written | None, backlog: Backlog
) -> Draft:
    appends, format = card.on_success == "append", for_file(card.format, name)
    # Each run adds its one value, so the file as a whole has several.
    single = card.single and not (appends and format.whole_file)
    packing = Packing.new(layers, backlog, name) if (layers := layers_of(format)) else None
    draft, now = partial(Draft, name, path, part, packing=packing), stamp(path)
    if now is None:
        return draft(format.writer(None, single), "replace" if card.on_success == "replace" else "create")
    mode = stat.S_IMODE(path.stat().st_mode) & 0o777
    if not appends and not written:
        if card.on_success != "replace":
            raise already_exists(name)
        return draft(format.writer(None, single), "replace", mode=mode)
    if written and written.writer and written.stamp == now:
        writer, packing = written.writer, written.packing
        if packing and packing.packers is None:
            return draft(writer, "replace", now, mode=mode, packing=packing)
        ending = packing.ending(writer.ending()) if packing else writer.ending()
        return draft(writer, "extend", now, now.size - len(ending), ending, mode, packing=packing)
    if not appends and written and written.stamp != now:
        raise AdapterError(
            f'"{name}" was changed by something else during this run, so the run cannot go on writing it. '
            "Move it away. For a file that others write too, set `on_success: append`."
        )
    if not appends and single:
        # The resumed run builds the file's one message again.
        return draft(format.writer(None, single), "replace", mode=mode)
    if packing and not now.size:
        return draft(format.writer(None, single), "replace", now, mode=mode)
    with path.open("rb") as existing:
        try:
            writer, packing, offset = _go_on(existing, name, format, single, packing)
        except Unavailable:
            raise
        except AdapterError as error:
            why = str(error).removeprefix(f"{name}: ")
            raise AdapterError(f'"{name}" cannot be appended to: {why}') from None
        if offset is None:
            return draft(writer, "replace", now, mode=mode, packing=packing)
        offset = existing.seek(min(offset, now.size))
        return draft(writer, "extend", now, offset, existing.read(now.size - offset), mode, packing=packing)


def _go_on(
    existing: BinaryIO, name: str, format: Format, single: bool, packing: Packing | None
) -> tuple[RecordWriter, Packing | None, int | None]:
    """The offset is where new bytes belong, or None if the file must be written anew."""
    if packing is None:
        return format.writer(existing, single), None, existing.tell()
    for layer in packing.layers:
        if layer.cannot_reopen:
            raise AdapterError(layer.cannot_reopen)
    with ExitStack() as held:
        streams = unpacked(packing.layers, existing, name, held, limited=False)
        writer = format.writer(streams[0], single)
        return writer, *packing.resumed(streams, streams[0].tell(), name)
