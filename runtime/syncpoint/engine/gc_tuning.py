"""Keeping Python's cycle collector out of a burst.

A burst's messages form no cycles and are freed together. At its usual threshold the collector would walk
them again and again while they are built, which costs more than the rules do.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 100_000
_turn = threading.Lock()
_before: list[tuple[int, ...]] = []
"""One entry for each run in this process. The first holds the host program's own setting."""


@contextmanager
def collecting_rarely() -> Iterator[None]:
    with _turn:
        _before.append(gc.get_threshold())
        if 0 < _before[-1][0] < _ALLOCATIONS:
            gc.set_threshold(_ALLOCATIONS)
    try:
        yield
    finally:
        with _turn:
            own = _before.pop()
            if not _before:
                gc.set_threshold(*own)
