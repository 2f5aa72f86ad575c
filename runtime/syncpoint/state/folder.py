"""The state of one machine: SQLite and file locks in the state folder."""

import fcntl
import hashlib
import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from syncpoint.adapter import AdapterError, Lock, Unavailable
from syncpoint.state.database import Database, ensure_folder

_BUSY_SECONDS = 30


class FolderState(Database):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._path = folder / "state.db"
        self._inode = 0

    def _exists(self) -> bool:
        return self._path.exists()

    def _connect(self) -> sqlite3.Connection:
        ensure_folder(self._path.parent)
        connection = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("PRAGMA synchronous = FULL")
                self._inode = self._current_inode()
                return connection
            except sqlite3.Error as error:
                # SQLite does not wait for this one lock, which two processes may want at creation.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    connection.close()
                    raise
                time.sleep(0.01)

    def _current_inode(self) -> int:
        try:
            return os.stat(self._path).st_ino
        except OSError:
            return 0

    def _require_same(self) -> None:
        # SQLite would go on with the deleted file, where no command could reach this process.
        if self._current_inode() != self._inode:
            raise Unavailable(f"the state in {self._path} was deleted or replaced while it was in use.")

    def check(self) -> None:
        for (found,) in self.rows("PRAGMA quick_check(1)"):
            if found != "ok":
                raise AdapterError(f"the state in {self._path} is damaged ({' '.join(found.split())}).")

    def _failures(self) -> type[Exception]:
        return sqlite3.Error

    def _explain(self, error: Exception) -> Unavailable:
        return Unavailable(f"the state in {self._path} cannot be used: {error}.")

    def _begin(self, connection: Any, exclusive: bool) -> None:
        connection.execute("BEGIN IMMEDIATE")

    def _syncing(self, is_on: bool) -> str:
        return f"PRAGMA synchronous = {'FULL' if is_on else 'NORMAL'}"

    def lock(self, key: str) -> Lock | None:
        ensure_folder(self._path.parent)
        name = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:32]
        path = self._path.parent / "locks" / name
        try:
            path.parent.mkdir(exist_ok=True)
            while True:
                file = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    os.close(file)
                    return None
                if os.fstat(file).st_nlink:
                    return _FileLock(path, file)
                # Its last holder removed it between the open and the lock.
                os.close(file)
        except OSError as error:
            raise Unavailable(
                f"the state folder {self._path.parent} cannot be written: {error.strerror}."
            ) from None


class _FileLock(Lock):
    def __init__(self, path: Path, file: int) -> None:
        self._path, self._file = path, file

    def verify(self) -> None:
        # Another thread may release it meanwhile.
        with suppress(OSError):
            if os.fstat(self._file).st_nlink:
                return
        raise Unavailable("a lock in the state folder was removed while it was in use.")

    def release(self) -> None:
        if self._file >= 0:
            if os.fstat(self._file).st_nlink:
                self._path.unlink(missing_ok=True)
            os.close(self._file)
        self._file = -1
