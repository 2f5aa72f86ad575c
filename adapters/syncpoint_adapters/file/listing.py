"""The files that wait in a hot folder, and whether each is complete."""

import fnmatch
import os
import re
import stat
import time
from pathlib import Path
from typing import NamedTuple

from syncpoint_adapters.file.disk import Stamp, stamp

REASON = ".reason"
_TEMPORARY = ("~", ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", REASON)
_AFTER_RENAME = 0.05
_CLOCK_STEP = 2.0
"""The coarsest file time in use. A folder that changed this lately may change again with no new time."""
_RELIST = 10.0
_SHARE = 20
"""Listing takes at most one part in so many of the time, so that a long queue drains at full speed."""


class Arrival(NamedTuple):
    stamp: Stamp
    touched: int
    """Its ctime, which no program can set back."""
    seen: float
    """Since when it has been like this, by our own clock, since a file server's may be ahead."""

    @classmethod
    def of(cls, status: os.stat_result, before: "Arrival | None" = None) -> "Arrival":
        now = cls(Stamp.of(status), status.st_ctime_ns, time.monotonic())
        return before if before and before[:2] == now[:2] else now

    def ready_in(self, settle: float, folder_changed: int) -> float:
        """Seconds until it counts as complete."""
        # A write gives both times one value. A rename moves the ctime alone, and the folder's time with it,
        # which a change of mode or owner does not.
        if self.stamp.size and self.stamp.changed < self.touched <= folder_changed:
            settle = min(settle, _AFTER_RENAME)
        return settle - max(time.time() - self.touched / 1e9, time.monotonic() - self.seen)


class Listing:
    """A lagging view of a folder. It outlives sessions."""

    def __init__(self, folder: Path, pattern: str) -> None:
        self.folder = folder
        self.files: dict[str, Arrival] = {}
        """Oldest first."""
        self.odd: list[str] = []
        """Links, pipes and the like."""
        self.folder_changed = 0
        self.count = 0
        """Rises whenever `files` is made anew."""
        # Windows programs save EXPORT.CSV.
        any_case = re.sub(r"(?<=\.)[a-zA-Z0-9]+$", lambda end: "".join(map(_either_case, end[0])), pattern)
        self._fits = re.compile(fnmatch.translate(any_case)).match
        self._hidden = tuple(start for start in ".~" if not pattern.startswith(start))
        self._temporary = tuple(end for end in _TEMPORARY if not pattern.lower().endswith(end))
        self._listed: Stamp | None = None
        self._cheap_at = self._stale_at = 0.0

    def wants(self, name: str) -> bool:
        is_unfinished = name.startswith(self._hidden) or name.lower().endswith(self._temporary)
        return not is_unfinished and self._fits(name) is not None

    def refresh(self, exactly: bool) -> None:
        """Raises OSError."""
        folder, start = Stamp.of(os.stat(self.folder)), time.monotonic()
        self.folder_changed = folder.changed
        is_cheap, is_changed = start >= self._cheap_at, folder != self._listed
        if not ((is_changed and (exactly or is_cheap)) or (is_cheap and start >= self._stale_at)):
            return
        files, self.odd = {}, []
        with os.scandir(self.folder) as entries:
            for entry in entries:
                if self.wants(entry.name) and not entry.is_dir():
                    try:
                        status = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    if stat.S_ISREG(status.st_mode):
                        files[entry.name] = Arrival.of(status, self.files.get(entry.name))
                    else:
                        self.odd.append(entry.name)
        self._sort(files)
        self._listed, self._cheap_at = folder, start + (time.monotonic() - start) * _SHARE
        self._stale_at = start + (0 if abs(time.time() - folder.changed / 1e9) < _CLOCK_STEP else _RELIST)

    def _sort(self, files: dict[str, Arrival]) -> None:
        self.files = dict(sorted(files.items(), key=lambda file: (file[1].stamp.changed, file[0])))
        self.count += 1

    def look(self, name: str) -> Arrival | None:
        """How a file is now. Raises OSError."""
        try:
            status = os.lstat(self.folder / name)
        except FileNotFoundError:
            status = None
        if status is None or not stat.S_ISREG(status.st_mode):
            self.files.pop(name, None)
            return None
        before = self.files.get(name)
        now = self.files[name] = Arrival.of(status, before)
        if before is None or before.stamp.changed != now.stamp.changed:
            self._sort(self.files)
        return now


def _either_case(letter: str) -> str:
    return f"[{letter.lower()}{letter.upper()}]"


def settled_stamp(path: Path, settle: float) -> tuple[Stamp, bool] | None:
    try:
        arrival, folder = Arrival.of(path.stat()), stamp(path.parent)
    except OSError:
        return None
    # A time in the future would otherwise never settle.
    is_ahead = arrival.touched / 1e9 > time.time() + settle
    return arrival.stamp, is_ahead or arrival.ready_in(settle, folder.changed if folder else 0) <= 0
