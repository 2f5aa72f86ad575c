"""Drafting a card's files on this host's disk. A subclass commits the drafts."""

import errno
import os
import pickle
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import count, repeat
from pathlib import Path
from typing import IO

from syncpoint.adapter import (
    AdapterError,
    MarkerLog,
    Message,
    Refused,
    Target,
    TargetCard,
    Unavailable,
)
from syncpoint.adapter.columns import column, lacks, stated
from syncpoint.adapter.kit.batch_files.disk import explained, stamp, sync
from syncpoint.adapter.kit.batch_files.names import routed_path
from syncpoint.adapter.kit.batch_files.output import Draft, Written, already_exists, start_draft
from syncpoint.adapter.kit.batch_files.packing import Backlog
from syncpoint.adapter.wrapping import unusable_for


class DraftingTarget(Target):
    _path: Path
    """The card's file, or for a routed card its folder."""
    _folder: Path
    _run: Path
    """Where the part files are."""
    _backlog: Backlog

    def __init__(self, prefix: str, card: TargetCard) -> None:
        self.takes_values = card.format.tabular
        self.warnings: list[tuple[str, str]] = []
        self._card = card
        self._prefix = prefix
        self._name = prefix + card.name
        self._drafts: dict[str, Draft] = {}
        self._saved: dict[str, Draft | None] = {}
        """What each draft that changed since the savepoint was before."""
        self._sealed: dict[str, Draft] = {}
        self._written: dict[str, Written] = {}
        self._subfolders: set[Path] = set()
        self._parts = count(1)
        self._has_failed = False
        self._is_sealed = self._is_closed = self._drops_parts = self._has_warned = False
        self._keeps_backlog = False
        """It holds the content of a committed file, which the next commit packs anew."""
        self._spool: IO[bytes] | None = None
        """An appending card's puts, to be written again if another writer changes the file first."""
        self._spooled: dict[str, list[int]] = {}
        self._spool_mark = 0
        self._empty_name: str | None = None
        """What a routed card calls its file if the run gives it no records."""
        self._literal = self._name[: self._name.rfind("/") + 1] if card.routed else self._name

    @abstractmethod
    def markers(self, name: str) -> MarkerLog: ...

    @abstractmethod
    def has_markers(self, name: str) -> bool: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def disown(self) -> None:
        """Forget which files the card's work wrote."""

    @abstractmethod
    def _locked(self) -> AbstractContextManager[object]:
        """Keep other sessions from committing in this folder, and settle a commit that was cut short."""

    @abstractmethod
    def _has_file(self, name: str) -> bool:
        """Raises Refused if no file can have this name."""

    def lacks(self, name: str) -> bool:
        name = self._prefix + name if self._card.routed else self._name
        # Taking the lock finishes a commit that was cut short, which may have this very file.
        with explained(name, "written"), self._locked():
            try:
                return not self._has_file(name)
            except Refused as refused:
                raise AdapterError(str(refused)) from None

    def _open_spool(self) -> None:
        self._spool = tempfile.TemporaryFile(dir=self._run)  # noqa: SIM115

    def vet(self, name: str, messages: Sequence[Message]) -> None:
        name = self._prefix + name
        if self._card.routed and name not in self._drafts:
            with explained(name, "written"):
                self._route(name, len(messages))

    def _route(self, name: str, messages: int) -> Path:
        try:
            path = routed_path(self._folder, self._name, name)
            literal = self._name.rfind("/") + 1
            parents = [name[:at] for at in range(literal, len(name)) if name[at] == "/"]
            if path in self._subfolders or any(parent in self._drafts for parent in parents):
                raise ValueError(
                    f"{name!r} cannot be a file's name: this run uses it as both file and folder."
                )
            if fault := unusable_for(self._card.format, name):
                raise ValueError(f"{name!r} cannot be written: {fault}")
        except ValueError as error:
            raise Refused.all_of(max(messages, 1), str(error)) from None
        return path

    def _start(self, name: str, messages: int = 0) -> Draft:
        path = self._route(name, messages) if self._card.routed else self._path
        part = self._run / f"{next(self._parts)}.part"
        if self._card.routed:
            self._subfolders.update(path.parents[: len(path.parts) - len(self._folder.parts) - 1])
        return start_draft(name, path, part, self._card, self._written.get(name), self._backlog)

    def put(self, name: str, messages: Sequence[Message]) -> None:
        name = self._prefix + name if self._card.routed else self._name
        if not messages:
            self._empty_name = name
            return
        with explained(name, "written"):
            before = self._drafts.get(name)
            draft = before or self._start_steadily(name, len(messages))
            self._is_sealed = False
            self._drafts[name] = draft.plus(messages)
            self._saved.setdefault(name, before)
            if self._spool:
                self._spooled.setdefault(name, []).append(self._spool.seek(0, os.SEEK_END))
                values = list(column(messages, "value")) if self._needs_values(messages) else None
                pickle.dump((column(messages, "body"), values), self._spool)
        if not (self._has_warned or self._drops_parts or lacks(messages, "headers", "key")):
            self._drops_parts = bool([m for m in messages if m.headers or m.key is not None])

    def _needs_values(self, messages: Sequence[Message]) -> bool:
        values = () if self.takes_values else stated(messages, "value") or ()
        return self.takes_values or any(issubclass(kind, str | bytes) for kind in set(map(type, values)))

    def _start_steadily(self, name: str, messages: int) -> Draft:
        try:
            return self._start(name, messages)
        except Refused:
            raise
        except AdapterError:
            if not self._spool:
                raise
        # It may have been read in the middle of another session's commit.
        with self._locked():
            return self._start(name, messages)

    def savepoint(self) -> None:
        self._saved.clear()
        if self._spool:
            with explained(self._name, "written"):
                self._spool_mark = self._spool.seek(0, os.SEEK_END)

    def restore(self) -> None:
        self._is_sealed = False
        for name, draft in self._saved.items():
            if draft:
                self._drafts[name] = draft
            else:
                with suppress(OSError):
                    self._drafts.pop(name).part.unlink()
            offsets = self._spooled.get(name, [])
            while offsets and offsets[-1] >= self._spool_mark:
                offsets.pop()
        self._saved.clear()

    def prepare(self) -> None:
        if self._is_sealed:
            return
        with explained(self._name, "written"):
            name = self._empty_name if self._card.routed else self._name
            if (
                name
                and self._card.on_success in ("create", "replace")
                and not (self._drafts or self._written)
            ):
                self._start_empty(name)
            for draft in self._drafts.values():
                if draft.kind == "create" and not self._spool and stamp(draft.path):
                    raise already_exists(draft.name)
                self._require_writable(draft)
                self._sealed[draft.name] = draft.seal()
            if self._drafts:
                sync(self._run)
        self._is_sealed = True

    def _start_empty(self, name: str) -> None:
        try:
            self._drafts[name], self._saved[name] = self._start(name).plus([]), None
        except Refused as refused:
            # There is no message to blame.
            raise AdapterError(str(refused)) from None

    def _require_writable(self, draft: Draft) -> None:
        place = draft.path if draft.kind == "extend" else draft.path.parent
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(place))

    def _redraft(self, draft: Draft) -> Draft:
        """Write its puts again, since another writer changed the file first. The result is sealed."""
        if not self._spool:
            if draft.kind == "create":
                raise already_exists(draft.name)
            raise changed_while_written(draft.name)
        fresh = self._start(draft.name)
        try:
            for messages in self._replay(self._spool, draft.name):
                fresh = fresh.plus(messages)
        except Refused as refused:
            raise Unavailable(f'another writer changed "{draft.name}" first, and now {refused}') from None
        sealed = fresh.seal()
        sync(self._run)
        draft.part.unlink()
        self._drafts[draft.name] = fresh
        return sealed

    def _replay(self, spool: IO[bytes], name: str) -> Iterator[list[Message]]:
        for offset in self._spooled[name]:
            spool.seek(offset)
            bodies, values = pickle.load(spool)
            yield list(map(Message, bodies, repeat(None), values) if values else map(Message, bodies))

    def _note(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            # An appending card reads the file again instead, so its memory does not grow with its names.
            if self._spool and draft.packing and draft.packing.waiting:
                self._written.pop(draft.name, None)
            elif not self._spool or not self._card.routed:
                left = None
                with suppress(OSError):
                    left = stamp(draft.path)
                self._written[draft.name] = Written(draft.writer, left, draft.packing)
                self._keeps_backlog |= bool(draft.packing and draft.packing.waiting)
        if escaped := sum(draft.escaped for draft in drafts):
            cells = "1 cell" if escaped == 1 else f"{escaped:,} cells"
            reason = (
                f"{cells} that a spreadsheet would run as a formula got a leading apostrophe in "
                f'"{self._name}". Set `escape_formulas: false` to write such text as it is.'
            )
            self.warnings.append(("formulas-escaped", reason))
        if self._drops_parts and not self._has_warned:
            self._has_warned = True
            reason = f'"{self._name}" holds only bodies. To keep a key or a header, copy it into `body`.'
            self.warnings.append(("headers-dropped", reason))

    def rollback(self) -> None:
        for draft in self._drafts.values():
            with suppress(OSError):
                draft.part.unlink()
        for pending in (self._drafts, self._sealed, self._saved, self._spooled, self._subfolders):
            pending.clear()
        if not self._keeps_backlog:
            self._backlog.clear()
        self._is_sealed = self._drops_parts = self._has_failed = False
        self._empty_name = None
        self._spool_mark = 0
        if self._spool:
            with suppress(OSError):
                self._spool.truncate(0)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._backlog.clear()
            if self._spool:
                with suppress(OSError):
                    self._spool.close()


def changed_while_written(name: str) -> AdapterError:
    return Unavailable(f'another program changed or moved "{name}" just as it was being written.')
