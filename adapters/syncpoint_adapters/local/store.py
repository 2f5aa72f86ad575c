"""One session's connection to the SQLite file of a queue space."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from syncpoint.adapter import AdapterError, OutcomeUnknown, Unavailable
from syncpoint_adapters.local import locks
from syncpoint_adapters.local.notifier import Notifier
from syncpoint_adapters.local.schema import migrate

_WAL_BYTES = 16 * 2**20


class Store:
    def __init__(self, path: Path, deadline: float) -> None:
        self.path = path
        self.locks = path.with_suffix(".locks")
        self.notifier = Notifier(self.locks / "bell")
        self.deadline = deadline
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    def existing(self) -> sqlite3.Connection | None:
        """The connection, or None while there is no store."""
        try:
            inode = os.stat(self.path).st_ino
        except FileNotFoundError:
            inode = 0
        if self._db is None and inode:
            self._db, self._inode = self._connect(self.path, "rw"), inode
        if inode != self._inode:
            # SQLite would go on writing to the deleted file.
            raise Unavailable(f"{self.path} was deleted or replaced while it was in use.")
        return self._db

    def created(self) -> sqlite3.Connection:
        while (db := self.existing()) is None:
            self._create()
        return db

    @contextmanager
    def writing(self, *, sync: bool) -> Iterator[sqlite3.Connection]:
        db = self.created()
        db.execute("PRAGMA synchronous = FULL" if sync else "PRAGMA synchronous = NORMAL")
        db.execute("BEGIN IMMEDIATE")
        try:
            yield db
            self._commit(db, sync)
        finally:
            db.rollback()
        self._trim_log(db)

    @contextmanager
    def sorting_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._sorted(error) from error

    def check(self) -> None:
        """Read it all, and raise AdapterError if it is damaged."""
        with self.sorting_errors():
            if (db := self.existing()) and (
                found := db.execute("PRAGMA quick_check(1)").fetchone()[0]
            ) != "ok":
                raise self._damaged(" ".join(found.split()))

    def close(self) -> None:
        self.notifier.close()
        if self._db is not None:
            with suppress(sqlite3.Error):
                self._db.close()

    def _connect(self, path: Path, mode: str) -> sqlite3.Connection:
        db = sqlite3.connect(
            f"{path.as_uri()}?mode={mode}",
            uri=True,
            timeout=self.deadline,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;"
                f"PRAGMA journal_size_limit = {_WAL_BYTES}"
            )
            if mode == "rw" and not db.execute("PRAGMA user_version").fetchone()[0]:
                # A store is whole before it gets its name.
                raise self._damaged("it is empty, or is not a queue store")
            migrate(db, path)
        except BaseException:
            db.close()
            raise
        return db

    def _create(self) -> None:
        """Build the store aside and rename it, so that nobody meets half of one."""
        folders = [self.path.parent, *(up.parent for up in self.path.parents if not up.exists())]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with locks.acquire(self.locks / "create", self.deadline):
            if self.path.exists():
                return
            part = self.path.with_suffix(".part")
            # The log of a deleted store would be replayed into the new one.
            for leftover in (part, f"{part}-journal", f"{self.path}-wal", f"{self.path}-shm"):
                Path(leftover).unlink(missing_ok=True)
            with closing(self._connect(part, "rwc")) as db:
                db.execute("PRAGMA journal_mode = WAL")
            part.rename(self.path)
            for folder in folders:
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def _commit(self, db: sqlite3.Connection, matters: bool) -> None:
        try:
            db.commit()
        except sqlite3.Error as error:
            if matters and _code(error) != sqlite3.SQLITE_FULL:
                raise OutcomeUnknown(f"the commit to {self.path} may not be on the disk: {error}.") from error
            raise

    def _trim_log(self, db: sqlite3.Connection) -> None:
        """SQLite restarts its log only in a pause between writers, and busy ones leave none."""
        with suppress(sqlite3.Error, OSError):
            if os.stat(f"{self.path}-wal").st_size > 2 * _WAL_BYTES:
                db.execute("PRAGMA busy_timeout = 100")
                try:
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                finally:
                    db.execute(f"PRAGMA busy_timeout = {int(self.deadline * 1000)}")

    def _sorted(self, error: sqlite3.Error | OSError) -> AdapterError:
        code = _code(error)
        if code == sqlite3.SQLITE_BUSY or isinstance(error, TimeoutError):
            return Unavailable(
                f"another process kept {self.path} locked for {self.deadline:g} s. Is it suspended?",
                "timeout",
            )
        if code == sqlite3.SQLITE_FULL or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return Unavailable(f"the disk that holds {self.path} is full. Free some space.", "full")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self._damaged(error)
        return Unavailable(f"{self.path} cannot be used ({error}). Check the state folder and its rights.")

    def _damaged(self, why: object) -> AdapterError:
        return AdapterError(f"{self.path} is damaged ({why}). Restore it, or move it away.")


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def next_seqs(db: sqlite3.Connection, count: int) -> int:
    """Reserve `count` numbers and return the first."""
    db.execute("UPDATE store SET seq = seq + ?", (count,))
    return int(db.execute("SELECT seq FROM store").fetchone()[0]) - count + 1
