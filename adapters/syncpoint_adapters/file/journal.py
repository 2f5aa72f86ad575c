"""Committing several files and their markers as one.

A commit is a list of steps, each of which moves one synced part file into place, or adds it to a file. The
list goes into the folder's journal first. The commit point is the moment that any one step is wholly done:
from then on a reader may have acted on it. Whoever next locks the folder and finds the journal finishes the
commit if it passed that point, and otherwise cuts back what was torn.

A step is done once its part file is gone, so that it stays done if a reader takes the output away. Nothing
else may therefore remove a part file that the journal names.
"""

import errno
import os
from pathlib import Path
from typing import Literal

import msgspec

from syncpoint.adapter import AdapterError, Unavailable
from syncpoint.adapter.kit.batch_files.disk import CHUNK, lock, make_folders, opened, stamp, sync, write_all
from syncpoint_adapters.file import markers, owners, renaming

_VERSION = 1
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


class Step(msgspec.Struct):
    kind: Literal["create", "replace", "extend"]
    part: str
    """Relative to the work folder."""
    name: str
    """Relative to the output folder."""
    offset: int = 0
    """Where an extension starts."""
    ending: bytes = b""
    """What it overwrites."""
    size: int = 0
    """Of the part."""


class Commit(msgspec.Struct, kw_only=True):
    version: int = _VERSION
    steps: list[Step]
    log: str | None = None
    change: markers.Change | None = None
    owner: str | None = None
    """The log in which the run's work notes its files."""


class Overtaken(Exception):
    """Something that does not take the folder's lock changed a file between the plan and its step."""


class Journal:
    """Exists only while the folder is locked. The lock file is the journal; its last whole line counts."""

    def __init__(self, descriptor: int, work: Path, patience: float, warnings: list[tuple[str, str]]) -> None:
        self._descriptor = descriptor
        self._work = work
        self._folder = work.parent
        self._patience = patience
        self._warnings = warnings

    def begin(self, commit: Commit) -> None:
        write_all(self._descriptor, b"\n" + msgspec.json.encode(commit) + b"\n")
        os.fsync(self._descriptor)

    def carry_out(self, commit: Commit) -> None:
        for step in commit.steps:
            try:
                self._take(step)
            except Overtaken:
                # Nothing was written, so what is in the file must not be mistaken for this commit's.
                if step is commit.steps[0]:
                    self._abandon()
                raise
        self._finish(commit)

    def _abandon(self) -> None:
        # Synced, or the journal could return after a power cut to find its parts gone, which means done.
        os.ftruncate(self._descriptor, 0)
        os.fsync(self._descriptor)

    def recover(self) -> bool:
        """Settle the commit that was cut short, if any. Returns whether there was one and it stands."""
        size = os.fstat(self._descriptor).st_size
        if not size:
            return False
        commit = self._last(os.pread(self._descriptor, size, 0))
        left = [step for step in commit.steps if not self._is_done(step)] if commit else []
        for step in left:
            self._cut_back(step)
        if commit is None or (left and len(left) == len(commit.steps)):
            self._abandon()
            return False
        for step in left:
            self._retake(step, commit)
        for log in filter(None, (commit.log, commit.owner)):
            markers.load(self._work / log)
        self._finish(commit)
        return True

    def _last(self, data: bytes) -> Commit | None:
        for line in reversed(data.split(b"\n")):
            try:
                markers.require_version(line, _VERSION, self._work / "journal")
                commit = msgspec.json.decode(line, type=Commit)
            except msgspec.DecodeError:
                continue
            names = [commit.log or "", commit.owner or ""]
            names += [name for step in commit.steps for name in (step.part, step.name)]
            if any(name.startswith("/") or ".." in name.split("/") for name in names):
                raise AdapterError(
                    f"{self._work / 'journal'} is damaged: it names a file outside its folder."
                )
            return commit
        return None

    def _finish(self, commit: Commit) -> None:
        if commit.log and commit.change:
            markers.record(self._work / commit.log, commit.change)
        if commit.owner and commit.steps:
            sizes = {step.name: step.offset + step.size for step in commit.steps}
            owners.record(self._work / commit.owner, sizes)
        # Not synced: to finish a commit twice changes nothing.
        os.ftruncate(self._descriptor, 0)

    def _take(self, step: Step) -> None:
        part, path = self._work / step.part, self._folder / step.name
        if step.kind == "replace":
            os.replace(part, path)
            sync(path.parent)
        elif step.kind == "create":
            _move_unless_taken(part, path)
        else:
            self._extend(step, part, path)
            part.unlink()

    def _extend(self, step: Step, part: Path, path: Path) -> None:
        if not stamp(path):
            raise Overtaken(step.name)
        # Appending never overwrites what another program adds at the same moment.
        with opened(path, os.O_WRONLY | (0 if step.ending else os.O_APPEND)) as file, part.open("rb") as new:
            self._lock(file, step)
            if os.fstat(file).st_size != step.offset + len(step.ending):
                raise Overtaken(step.name)
            if step.ending:
                os.ftruncate(file, step.offset)
                os.lseek(file, step.offset, os.SEEK_SET)
            while chunk := new.read(CHUNK):
                write_all(file, chunk)
            os.fsync(file)

    def _lock(self, file: int, step: Step) -> None:
        if not lock(file, self._patience):
            raise Unavailable(f'another program keeps "{step.name}" locked.', "timeout")

    def _is_done(self, step: Step) -> bool:
        part, path = self._work / step.part, self._folder / step.name
        staged, present = stamp(part), stamp(path)
        if staged is None:
            if present:
                sync(path.parent)
            return True
        if step.kind == "extend":
            done = present is not None and _common_length(part, path, step.offset) == staged.size
        else:
            done = part.stat().st_nlink > 1
        if done:
            if present:
                sync(path if step.kind == "extend" else path.parent)
            part.unlink()
        return done

    def _cut_back(self, step: Step) -> None:
        """Remove the start of an extension, but only if nothing else follows it."""
        part, path = self._work / step.part, self._folder / step.name
        if step.kind != "extend" or not stamp(path):
            return
        with opened(path, os.O_RDWR) as file:
            self._lock(file, step)
            added = os.fstat(file).st_size - step.offset
            start = os.pread(file, len(step.ending) + 1, step.offset)
            if added < 0 or start == step.ending:
                return
            ours = _common_length(part, path, step.offset)
            if ours == added or step.ending.startswith(start):
                os.ftruncate(file, step.offset)
                os.pwrite(file, step.ending, step.offset)
                os.fsync(file)
            elif ours:
                reason = (
                    f'"{step.name}" was added to by another program after a run died, and was left so. '
                    f"It may hold a part of that run's records, from byte {step.offset:,}."
                )
                self._warnings.append(("torn-append", reason))

    def _retake(self, step: Step, commit: Commit) -> None:
        """Take a step of a commit that stands, whatever has happened to its file since."""
        part, path = self._work / step.part, self._folder / step.name
        make_folders(path.parent)
        present = stamp(path)
        if step.kind == "extend" and present and not step.ending and _both_end_a_line(part, path):
            moved, step.offset = step.offset != present.size, present.size
            if moved:
                self.begin(commit)
        try:
            self._take(step)
        except Overtaken:
            wanted = step.name
            aside = f"{path.stem[:40]}.recovered-{os.urandom(4).hex()}{path.suffix[:20]}"
            step.kind, step.name = "create", str(Path(wanted).with_name(aside))
            self.begin(commit)
            self._take(step)
            reason = f'"{wanted}" changed while a commit was unfinished. Its records are in "{step.name}".'
            self._warnings.append(("recovered-file", reason))


def _move_unless_taken(part: Path, path: Path) -> None:
    try:
        # A link is second best: if the run dies before the unlink and a reader deletes the file, nothing
        # shows that the step was done.
        if not renaming.rename_if_free(part, path):
            os.link(part, path)
    except FileExistsError:
        raise Overtaken(path.name) from None
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        if os.path.lexists(path):
            raise Overtaken(path.name) from None
        os.replace(part, path)
    sync(path.parent)
    part.unlink(missing_ok=True)


def _common_length(part: Path, path: Path, offset: int) -> int:
    length = 0
    with part.open("rb") as ours, path.open("rb") as theirs:
        theirs.seek(offset)
        while wanted := ours.read(CHUNK):
            found = theirs.read(len(wanted))
            if found != wanted:
                pairs = enumerate(zip(wanted, found, strict=False))
                return length + next((at for at, (one, other) in pairs if one != other), len(found))
            length += len(found)
    return length


def _both_end_a_line(*paths: Path) -> bool:
    for path in paths:
        with opened(path, os.O_RDONLY) as file:
            if os.pread(file, 1, max(os.fstat(file).st_size - 1, 0)) != b"\n":
                return False
    return True
