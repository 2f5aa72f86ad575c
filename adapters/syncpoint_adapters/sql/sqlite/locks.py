"""Locks that leave SQLite's own write lock free. Each is a file beside it, and dies with its process."""

import fcntl
import os
from hashlib import blake2b
from pathlib import Path

from syncpoint.adapter import Unavailable


class FileLock:
    def __init__(self, database: Path, name: str) -> None:
        self._file = Path(f"{database}-syncpoint-{blake2b(name.encode(), digest_size=8).hexdigest()}.lock")
        self._descriptor: int | None = None

    @property
    def held(self) -> bool:
        return self._descriptor is not None

    def acquire(self) -> bool:
        """Take it unless another session has it."""
        if self._descriptor is None:
            try:
                self._descriptor = os.open(self._file, os.O_RDONLY | os.O_CREAT, 0o666)
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.release()
            except OSError as error:
                self.release()
                raise Unavailable(f"cannot lock {self._file}: {error.strerror}.") from None
        return self.held

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
