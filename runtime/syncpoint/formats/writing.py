"""The code that all record writers share.

A writer's state is a few immutable values. So `copy.copy` makes a savepoint, and a refusal changes nothing. A
writer for existing content leaves that stream at the position where its first bytes go.
"""

import re
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from types import NoneType
from typing import Any, BinaryIO, TypeVar

from syncpoint.adapter import UNPARSED, AdapterError, Message, RecordWriter, Refused
from syncpoint.adapter.columns import column
from syncpoint.adapter.lines import Lines
from syncpoint.formats.charset import Charset
from syncpoint.formats.fields import text_of
from syncpoint.formats.options import Verbatim

T = TypeVar("T")

_MINUS_ZERO = re.compile(r"-0[.0]* ")


def each_or_refuse(fit: Callable[[Message], T], messages: Sequence[Message]) -> list[T]:
    fitted, reasons = [], {}
    for index, message in enumerate(messages):
        try:
            fitted.append(fit(message))
        except ValueError as error:
            reasons[index] = str(error)
    if reasons:
        raise Refused(reasons)
    return fitted


def written(value: Any) -> str:
    """A single value as text. Arithmetic can give zero a sign, which banks refuse."""
    return text_of(abs(value) if not value and isinstance(value, (Decimal, float)) else value)


def written_each(column: Sequence[Any], types: set[type]) -> Sequence[str]:
    """As `written`, for a column with values of these types. A null is empty."""
    if types == {str}:
        return column
    if types <= {int, Decimal, date, NoneType}:
        texts = ["" if c is None else str(c) for c in column] if NoneType in types else list(map(str, column))
        if Decimal not in types or _are_plain(texts):
            return texts
    return [cell if type(cell) is str else "" if cell is None else written(cell) for cell in column]


def _are_plain(numbers: list[str]) -> bool:
    joined = " ".join(numbers) + " "
    is_odd = "E" in joined or "e" in joined or "N" in joined or "I" in joined
    return not (is_odd or _MINUS_ZERO.search(joined))


def body_of(message: Message) -> bytes:
    if message.body is None:
        raise ValueError("a file cannot hold a null body. Leave such messages out with `where`.")
    return message.body


def is_verbatim(message: Message) -> bool:
    return isinstance(message.value, Verbatim | bytes)


def size_of(existing: BinaryIO | None, charset: Charset) -> int:
    """The length of the existing text to append to. It must have the byte order that will be written."""
    if existing is None or not (size := existing.seek(0, 2)):
        return 0
    existing.seek(0)
    if charset.wide and existing.read(len(charset.mark)) != charset.mark:
        raise AdapterError(
            f"it does not start with the byte-order mark of {charset.name}. "
            "Set `encoding` to the one that it was saved in, such as utf-8 or utf-16-be."
        )
    return existing.seek(size)


def line_lead(existing: BinaryIO | None, charset: Charset, line_end: bytes = b"\n") -> bytes:
    """What must come before the first new line: a byte-order mark, or the end of an unfinished line."""
    size = size_of(existing, charset)
    if existing is None or not size:
        return charset.mark
    existing.seek(max(size - 4, 0))
    last = existing.read()
    if last.endswith((charset.from_working(b"\n"), charset.from_working(b"\r"))):
        return b""
    return b"" if size == len(charset.mark) and last == charset.mark else charset.from_working(line_end)


class OnlyBodyWriter(RecordWriter):
    """A file that is one message's body."""

    def __init__(self, why_no_more: str) -> None:
        self._why_no_more = why_no_more
        self._written = False

    def write(self, messages: Sequence[Message]) -> bytes:
        bodies = each_or_refuse(body_of, messages)
        if extra := range(0 if self._written else 1, len(bodies)):
            raise Refused(dict.fromkeys(extra, self._why_no_more))
        self._written |= bool(bodies)
        return b"".join(bodies)

    def ending(self) -> bytes:
        return b""


def given_line(message: Message, charset: Charset, line_end: str) -> bytes | None:
    """The line of a message that is already text, not a row."""
    value = message.value
    if value is not UNPARSED and not is_verbatim(message):
        return None
    if isinstance(value, Verbatim):
        value = charset.encode(value)
    raw = charset.to_working(body_of(message) if value is UNPARSED else value)
    return charset.from_working(raw if raw.endswith((b"\n", b"\r")) else raw + line_end.encode())


class LineWriter(RecordWriter):
    """A line for each message. `fit` gives the line of one whose body may not be exactly that."""

    def __init__(self, existing: BinaryIO | None, charset: Charset, fit: Callable[[Message], bytes]) -> None:
        self._charset = charset
        self._fit = fit
        self._lead = line_lead(existing, charset)

    def write(self, messages: Sequence[Message]) -> bytes:
        if not messages:
            return b""
        data = self._as_they_are(messages)
        if data is None:
            data = self._charset.from_working(b"\n".join([*each_or_refuse(self._fit, messages), b""]))
        lead, self._lead = self._lead, b""
        return lead + data

    def _as_they_are(self, messages: Sequence[Message]) -> bytes | None:
        bodies = column(messages, "body")
        if self._charset.wide or self._charset.mark:
            return None
        if isinstance(bodies, Lines):
            return bodies.text
        if not all(bodies) or any(map(bytes.isspace, bodies)):
            return None
        data = b"\n".join([*bodies, b""])
        return data if data.count(b"\n") == len(messages) and b"\r" not in data else None

    def ending(self) -> bytes:
        return b""
