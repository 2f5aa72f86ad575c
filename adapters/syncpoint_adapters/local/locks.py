"""Locks that die with their holder. `flock` belongs to the open file, so it also parts threads."""

import fcntl
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def acquire(path: Path, seconds: float) -> BinaryIO:
    """Lock this file until the result is closed. Raises TimeoutError."""
    path.parent.mkdir(exist_ok=True)
    file = path.open("ab", buffering=0)
    deadline = time.monotonic() + seconds
    try:
        while not _take(file, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(0.001)
    except BaseException:
        file.close()
        raise
    return file


def _take(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Holder:
    """The owner of claims. They count only while it lives, so ending it gives them all back at once.

    Make one only under the store's write lock: until its file is locked, it looks dead.
    """

    def __init__(self, folder: Path) -> None:
        for earlier in folder.glob("holder-*"):
            if not lives(folder, int(earlier.name.removeprefix("holder-"))):
                earlier.unlink(missing_ok=True)
        self.id = 1 + secrets.randbits(47)
        self._file = acquire(folder / f"holder-{self.id}", 0)

    def end(self) -> None:
        # Unlocked, the file means nothing, and the next holder removes it.
        with self._file, suppress(OSError):
            os.unlink(self._file.name)


def lives(folder: Path, holder: int) -> bool:
    try:
        with open(f"{folder}/holder-{holder}", "rb", buffering=0) as file:
            return not _take(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
