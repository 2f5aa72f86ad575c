"""Turning an output's values into bodies while its rules still run.

A value is several times the size of its body. Dropped early, it never leaves the processor's cache.
"""

from collections.abc import Sequence
from typing import Any

from syncpoint.adapter import Format
from syncpoint.adapter.columns import joined


class EarlyEncoder:
    def __init__(self, card_format: Format) -> None:
        self._format = card_format
        self._parts: list[Sequence[bytes]] = []
        self._count = 0
        self.faults: dict[int, str] = {}
        """Why, by index, for the values that have no body."""

    def drain(self, values: list[Any]) -> None:
        bodies, faults = self._format.encode(values)
        self.faults |= {self._count + index: why for index, why in faults.items()}
        self._parts.append(bodies)
        self._count += len(values)
        values.clear()

    def bodies(self) -> Sequence[bytes]:
        return joined(self._parts)
