"""The files that a map was loaded from, as they were then.

A server keeps one for each map, to notice changes and to start a worker on the last good version.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

Snapshot = dict[Path, bytes | None]
"""None stands for a file that could not be read."""

MAX_BYTES = 2**20
_current: ContextVar[Snapshot | None] = ContextVar("snapshot", default=None)


@contextmanager
def using(snapshot: Snapshot) -> Iterator[None]:
    """Within the block, files in the snapshot are read from it, and others are added to it."""
    token = _current.set(snapshot)
    try:
        yield
    finally:
        _current.reset(token)


def read_file(path: Path) -> bytes:
    """At most one byte more than MAX_BYTES. Raises OSError."""
    snapshot, path = _current.get(), path.absolute()
    if snapshot is None:
        return _from_disk(path)
    if (known := snapshot.setdefault(path, None)) is None:
        known = snapshot[path] = _from_disk(path)
    return known


def _from_disk(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def retaken(snapshot: Snapshot) -> Snapshot:
    """The same files, as they are now."""
    now: Snapshot = dict.fromkeys(snapshot)
    for path in snapshot:
        with suppress(OSError):
            now[path] = _from_disk(path)
    return now
