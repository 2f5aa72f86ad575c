"""Turning an output's values into bodies while its rules still run.

A value is several times the size of its body. Dropped early, it never leaves the processor's cache.
"""

from typing import Any

from syncpoint.adapter import Format


class EarlyEncoder:
    def __init__(self, card_format: Format) -> None:
        self._format = card_format
        self.bodies: list[bytes] = []
        self.faults: dict[int, str] = {}
        """Why, by index, for the values that have no body."""

    def drain(self, values: list[Any]) -> None:
        bodies, faults = self._format.encode(values)
        self.faults |= {len(self.bodies) + index: why for index, why in faults.items()}
        self.bodies += bodies
        values.clear()
