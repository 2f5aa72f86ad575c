"""Cutting CSV into records of cells, and going on after one that is broken."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from syncpoint.adapter import Message
from syncpoint.formats.blocks import Overlong
from syncpoint.formats.charset import Charset
from syncpoint.formats.csv_header import Header

_UNCLOSED = 'a quote opens and is never properly closed. Close it, and write a quote inside a cell as "".'
_STRAY = 'text follows a closing quote. Quote the whole cell, and write a quote inside it as "".'


class Records(NamedTuple):
    lines: Sequence[int]
    bodies: list[bytes]
    cells: list[list[str]]
    broken: list[Message]
    columns: Sequence[Sequence[Any]] | None = None
    """In place of `cells`, when no row is ragged or empty."""


class Splitter:
    def __init__(
        self,
        blocks: Iterator[bytes | Overlong],
        line: int,
        header: Header,
        charset: Charset,
        limit: int,
    ) -> None:
        self._blocks = blocks
        self._ahead: deque[bytes | Overlong] = deque()
        self._dialect = dialect = header.dialect
        self._width = len(header.names)
        self._charset = charset
        self._limit = limit
        self.line = line
        self._unclosed_until = 0
        mark, pad = re.escape(dialect.delimiter), " *+" if dialect.spaced else ""
        quoted = r'"(?:[^"]++|"")*+'
        cell = rf'{pad}(?:{quoted}"|[^"{mark}][^{mark}]*+|)'
        self._ends_in_quotes = re.compile(rf"(?:{cell}{mark})*+{pad}{quoted}").fullmatch
        self._ends_well = re.compile(rf"(?:{cell}{mark})*+{cell}[\r\n]*").fullmatch

    def __iter__(self) -> Iterator[tuple[bytes | Overlong, Records]]:
        """Each stretch of the file, and its records. `line` is then the first line after it."""
        while (block := self._take()) is not None:
            if isinstance(block, Overlong):
                self.line += 1
                yield block, Records([], [], [], [block.message(self.line - 1, self._limit)])
            elif records := self._unquoted(block) or self._line_each(block):
                yield block, records
            else:
                yield self._one_by_one(block)

    def _take(self) -> bytes | Overlong | None:
        return self._ahead.popleft() if self._ahead else next(self._blocks, None)

    def _parse(self, lines: Sequence[bytes]) -> list[list[str]]:
        delimiter, spaced = self._dialect
        texts = map(bytes.decode, lines, repeat(self._charset.working))
        return list(csv.reader(texts, delimiter=delimiter, skipinitialspace=spaced, strict=True))

    def _unquoted(self, block: bytes) -> Records | None:
        """One split for the whole block, which makes no list for each row."""
        if b'"' in block or self._dialect.spaced or self._charset.working != "utf-8":
            return None
        lines, mark = block.splitlines(), self._dialect.delimiter.encode()
        if set(map(bytes.count, lines, repeat(mark))) != {self._width - 1}:
            return None
        try:
            cells = mark.join(lines).decode().split(self._dialect.delimiter)
        except UnicodeError:
            return None
        columns = [cells[index :: self._width] for index in range(self._width)]
        if not all(map(str.strip, columns[0])):
            return None
        self.line += len(lines)
        return Records(range(self.line - len(lines), self.line), lines, [], [], columns)

    def _line_each(self, block: bytes) -> Records | None:
        lines = block.splitlines()
        try:
            cells = self._parse(lines)
        except (csv.Error, UnicodeError):
            return None
        if len(cells) < len(lines):
            return None
        self.line += len(lines)
        return Records(range(self.line - len(lines), self.line), lines, cells, [])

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
                    found.cells.extend(self._parse([body]))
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
        return b'"' in line and bool(self._ends_in_quotes(line.decode(self._charset.working, "replace")))

    def _rest_of_record(self, size: int, lines: deque[bytes]) -> bytes | None:
        """Take the lines up to the quote that closes the open one. If none does, take nothing."""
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
            if b'"' in piece:
                text = '"' + piece.decode(self._charset.working, "replace")
                if not self._ends_in_quotes(text):
                    closed = bool(self._ends_well(text))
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
            spare.extend(block.splitlines(keepends=True) if b'"' in block else [block])
        elif block is not None:
            self._ahead.appendleft(block)
        return bool(spare)
