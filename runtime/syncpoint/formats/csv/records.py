"""Splits CSV into records of cells, and continues after a broken record."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from syncpoint.adapter import Message
from syncpoint.formats.csv.header import Header
from syncpoint.formats.csv.settings import CsvOptions
from syncpoint.formats.csv.syntax import syntax_of
from syncpoint.formats.kit import Charset, Overlong

_NO_QUOTES = "If the file's quotes are only text, set `quote: none`."
_UNCLOSED = (
    'a quote opens and is never properly closed. Close it, and write a quote inside a cell as "". '
    + _NO_QUOTES
)
_STRAY = (
    'text follows a closing quote. Quote the whole cell, and write a quote inside it as "". '
    f'For \\", set `escape`. {_NO_QUOTES}'
)

_CUT, _QUOTED = b"\0", b"\1"


class Records(NamedTuple):
    lines: Sequence[int]
    bodies: list[bytes]
    cells: list[list[str]]
    broken: list[Message]
    columns: Sequence[Sequence[Any]] | None = None
    """In place of `cells`, when no row is ragged or empty."""


def _without_quotes(text: bytes, mark: bytes, quote: bytes) -> bytes:
    """With `_CUT` between the cells. Empty if a quoted cell is not plain."""
    parts = (mark + text + mark).split(quote)
    outside = _QUOTED.join(parts[::2]).replace(mark, _CUT)
    count = len(parts) // 2
    is_whole = outside.count(_CUT + _QUOTED) == outside.count(_QUOTED + _CUT) == count
    if not (len(parts) % 2 and is_whole and outside.count(b"\n") == text.count(b"\n")):
        return b""
    parts[::2] = outside.split(_QUOTED)
    return b"".join(parts)[1:-1]


class Splitter:
    def __init__(
        self,
        blocks: Iterator[bytes | Overlong],
        line: int,
        header: Header,
        charset: Charset,
        options: CsvOptions,
    ) -> None:
        self._blocks = blocks
        self._ahead: deque[bytes | Overlong] = deque()
        self._syntax = syntax_of(*header.dialect, options)
        self._quote = self._syntax.quote.encode()
        self._width = len(header.names)
        self._charset = charset
        self._limit = options.message_size
        self.line = line
        self._unclosed_until = 0
        self._spans = False
        """The last block had a cell of several lines, so the next one is likely to."""

    def __iter__(self) -> Iterator[tuple[bytes | Overlong, Records]]:
        """Each stretch of the file, and its records. `line` is then the first line after it."""
        while (block := self._take()) is not None:
            if isinstance(block, Overlong):
                self.line += 1
                yield block, Records([], [], [], [block.message(self.line - 1, self._limit)])
            elif not self._spans and (records := self._even(block) or self._line_each(block)):
                yield block, records
            else:
                start, records = self._usual_start(block)
                if start:
                    yield start, records
                if len(start) < len(block):
                    yield self._one_by_one(block[len(start) :])

    def columns(self, block: bytes) -> Sequence[Sequence[str]] | None:
        """None unless each line is a full row that is not blank."""
        if records := self._even(block):
            return records.columns
        rows = records.cells if (records := self._line_each(block)) else []
        if set(map(len, rows)) != {self._width} or not all(map(str.strip, map("".join, rows))):
            return None
        return list(zip(*rows, strict=True))

    def _take(self) -> bytes | Overlong | None:
        return self._ahead.popleft() if self._ahead else next(self._blocks, None)

    def _even(self, block: bytes) -> Records | None:
        """Split the whole block at once, with no list for each row.

        This works if each line is a full row, and each quoted cell is simple: fully quoted, on one line, and
        with no quote inside.
        """
        syntax = self._syntax
        if syntax.spaced or self._charset.working != "utf-8" or _CUT in block or _QUOTED in block:
            return None
        if syntax.escape and syntax.escape.encode() in block:
            return None
        mark, lines = syntax.delimiter.encode(), block.splitlines()
        # Each line end becomes its own cell. A row with the wrong cell count then shifts those cells, and is
        # detected.
        text = (mark + b"\n" + mark).join(lines)
        if self._quote and self._quote in text:
            text, mark = _without_quotes(text, mark, self._quote), _CUT
        try:
            cells = text.decode().split(mark.decode())
        except UnicodeError:
            return None
        step = self._width + 1
        if len(cells) + 1 != step * len(lines) or cells[self._width :: step].count("\n") != len(lines) - 1:
            return None
        columns = [cells[index::step] for index in range(self._width)]
        if not all(map(str.strip, columns[0])):
            return None
        self.line += len(lines)
        return Records(range(self.line - len(lines), self.line), lines, [], [], columns)

    def _line_each(self, block: bytes) -> Records | None:
        lines, syntax = block.splitlines(), self._syntax
        try:
            texts = [line.decode(self._charset.working) for line in lines]
            if syntax.is_usual("\n".join(texts)):
                cells = list(syntax.reader(texts, strict=True, spaced=syntax.spaced))
            else:
                cells = list(map(syntax.cells, texts))
        except (csv.Error, UnicodeError):
            return None
        if len(cells) < len(lines):
            return None
        self.line += len(lines)
        return Records(range(self.line - len(lines), self.line), lines, cells, [])

    def _usual_start(self, block: bytes) -> tuple[bytes, Records]:
        """The records before the first that is broken, in doubt, or not ended in this block."""
        syntax, lines = self._syntax, block.splitlines(keepends=True)
        numbers: list[int] = []
        found, at, self._spans = Records(numbers, [], [], []), 0, False
        with suppress(csv.Error, UnicodeError):
            texts = [line.decode(self._charset.working) for line in lines]
            if syntax.spaced or self.line < self._unclosed_until or not syntax.is_usual("".join(texts)):
                return b"", found
            reader: Any = syntax.reader(texts, strict=True, spaced=False)
            for cells in reader:
                body, end = lines[at], reader.line_num
                if end > at + 1:
                    body, text = b"".join(lines[at:end]), "".join(texts[at:end]).rstrip("\r\n")
                    if len(body) > self._limit or syntax.may_be_rows(text, cells):
                        break
                    self._spans = True
                numbers.append(self.line + at)
                found.bodies.append(body.rstrip(b"\r\n"))
                found.cells.append(cells)
                at = end
        self.line += at
        return b"".join(lines[:at]), found

    def _one_by_one(self, block: bytes) -> tuple[bytes, Records]:
        taken = []
        numbers: list[int] = []
        found = Records(numbers, [], [], [])
        lines = deque(block.splitlines(keepends=True))
        while lines:
            body, reason = lines.popleft(), None
            if self._is_open(body):
                rest = self._rest_of_record(len(body), lines)
                body, reason = (body, _UNCLOSED) if rest is None else (body + rest, None)
            taken.append(body)
            number = self.line
            self.line += len(body.splitlines())
            body = body.rstrip(b"\r\n")
            if not reason:
                try:
                    text = body.decode(self._charset.working)
                    cells = self._syntax.cells(text)
                    if self.line > number + 1 and self._syntax.may_be_rows(text, cells):
                        reason = (
                            f"lines {number} to {self.line - 1} could be rows, or one row with a "
                            f"quoted cell. {_NO_QUOTES} If they enclose cells, set `quote: '\"'`."
                        )
                    else:
                        found.cells.append(cells)
                except csv.Error:
                    reason = _STRAY
                except UnicodeError as error:
                    reason = self._charset.misfit(error)
            if reason:
                found.broken.append(Message(self._charset.to_body(body), number, unreadable=reason))
            else:
                numbers.append(number)
                found.bodies.append(body)
        return b"".join(taken), found

    def _is_open(self, line: bytes) -> bool:
        if not self._quote or self._quote not in line:
            return False
        return bool(self._syntax.ends_in_quotes(line.decode(self._charset.working, "replace")))

    def _rest_of_record(self, size: int, lines: deque[bytes]) -> bytes | None:
        """Consume the lines up to the closing quote. If there is no closing quote, consume nothing."""
        # A search that starts inside a failed one would fail at the same place, in quadratic time.
        if self.line < self._unclosed_until:
            return None
        near: list[bytes] = []
        far: list[bytes] = []
        spare: deque[bytes] = deque()
        passed, closed = 0, False
        while lines or spare or self._refill(spare):
            source, taken = (lines, near) if lines else (spare, far)
            piece = source.popleft()
            taken.append(piece)
            size += len(piece)
            passed += len(piece.splitlines())
            if size > self._limit:
                break
            if self._quote in piece:
                text = self._syntax.quote + piece.decode(self._charset.working, "replace")
                if not self._syntax.ends_in_quotes(text):
                    closed = bool(self._syntax.ends_well(text))
                    break
        if spare:
            self._ahead.appendleft(b"".join(spare))
        if closed:
            return b"".join(near + far)
        self._unclosed_until = self.line + passed
        lines.extendleft(reversed(near))
        self._ahead.extendleft(reversed(far))
        return None

    def _refill(self, spare: deque[bytes]) -> bool:
        block = self._take()
        if isinstance(block, bytes):
            spare.extend(block.splitlines(keepends=True) if self._quote in block else [block])
        elif block is not None:
            self._ahead.appendleft(block)
        return bool(spare)
