"""Rows as messages, a page at a time."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec

from syncpoint.adapter import Message, size_of
from syncpoint.adapter.columns import MessageColumns, joined, within
from syncpoint.adapter.lines import Lines
from syncpoint_adapters.sql import bulk
from syncpoint_adapters.sql.database import Row

_ENCODER = msgspec.json.Encoder(decimal_format="number")
_DECODER = msgspec.json.Decoder(float_hook=Decimal)
_PAGE_BYTES = 4 * 2**20
_PAGE_ROWS = 2000


class Unreadable:
    """Replaces a stored value that rules cannot represent, so that only its row fails."""

    def __init__(self, stored: bytes, why: str) -> None:
        self.stored = stored
        self.why = why

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unreadable) and other.stored == self.stored


def read_json(stored: bytes) -> Any:
    try:
        return _DECODER.decode(stored)
    except (ValueError, ArithmeticError, RecursionError) as error:
        return Unreadable(stored, f"JSON that cannot be read ({error})")


def read_number(text: str) -> Decimal | str:
    """NaN and the infinities stay text: JSON has no form for them, and a sum must not swallow one."""
    number = Decimal(text)
    return number if number.is_finite() else str(number)


def to_message(row: Row, position: Any, receipt: Any = None) -> Message:
    try:
        return Message(_ENCODER.encode(row), position, row, redelivered=True, receipt=receipt)
    except TypeError:
        reasons = []

        def as_stored(value: Unreadable) -> bytes:
            reasons.append(value.why)
            return value.stored

        body = msgspec.json.Encoder(decimal_format="number", enc_hook=as_stored).encode(row)
        why = f"the row holds {reasons[0]}"
        return Message(body, position, redelivered=True, unreadable=why, receipt=receipt)


def to_messages(
    rows: Sequence[Row], positions: Sequence[Any], receipts: Sequence[Any] | None = None
) -> Sequence[Message]:
    count = len(rows)
    try:
        # Compact JSON holds no line end.
        bodies = Lines(count, _ENCODER.encode_lines(rows))
    except TypeError:
        return list(map(to_message, rows, positions, receipts or repeat(None)))
    again = [True] * count
    return MessageColumns(
        count, body=bodies, position=positions, value=rows, redelivered=again, receipt=receipts
    )


def positions_of(rows: Sequence[Row], key: Sequence[str]) -> list[Any]:
    columns = bulk.to_columns(rows, key)
    kind = _position_type(*key)
    return list(map(kind, *columns)) if kind else bulk.to_rows(key, columns)


@lru_cache(maxsize=256)
def _position_type(*key: str) -> type[msgspec.Struct] | None:
    """A Struct is far smaller than a dict, but only plain names can be its fields."""
    is_plain = all(name.isidentifier() and not name.startswith("_") for name in key)
    return msgspec.defstruct("Key", key, gc=False) if is_plain else None


class Pages:
    """Reads as many rows at a time as their size allows, and keeps those that a fetch had no room for."""

    def __init__(self) -> None:
        self.spare: Sequence[Message] = ()
        self._rows = 16

    def take(self, read: Callable[[int], Sequence[Message]], limit: int, room: int) -> Sequence[Message]:
        taken: list[Sequence[Message]] = []
        while limit > 0 and (room > 0 or not taken):
            if not (page := self.spare or read(min(self._rows, limit))):
                break
            size, self.spare = size_of(page), ()
            self._rows = max(1, min(_PAGE_ROWS, self._rows * 8, _PAGE_BYTES * len(page) // size))
            if size > room or len(page) > limit:
                first = within(page, limit, room)
                page, self.spare, size = first, page[len(first) :], size_of(first)
            taken.append(page)
            limit, room = limit - len(page), room - size
        return joined(taken)
