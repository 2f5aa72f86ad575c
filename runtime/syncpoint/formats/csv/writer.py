"""Writing rows as CSV, a column at a time."""

import re
from collections.abc import Sequence
from copy import copy
from decimal import Decimal
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

from syncpoint.adapter import Message, RecordWriter
from syncpoint.formats.csv.header import Header, folded
from syncpoint.formats.csv.settings import CsvOptions
from syncpoint.formats.csv.syntax import DELIMITERS, syntax_of
from syncpoint.formats.kit import (
    Charset,
    Verbatim,
    each_or_refuse,
    given_line,
    kind_of,
    shown,
    suggestion,
    written_each,
)
from syncpoint.formats.kit import column as field_of

_AS_IS = "surrogateescape"
_AT_ONCE = 250
"""Rows are gone through once for each column, so they must fit in the processor's cache."""
_STARTS_FORMULA = r"(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
_ANY_FORMULA = re.compile("\0" + _STARTS_FORMULA)
_PLAIN_VALUE = r"[+-]? ?[\d.,' ]*(?:\d[eE][+-]?\d+|%)?|\+[\d ()./-]+|-+"
_FORMULA = re.compile(rf"(?={_STARTS_FORMULA})(?! *+(?:{_PLAIN_VALUE})\Z)")

# Alone on a line, such a cell would read as an empty row, or as several cells.
_UNCLEAR_ALONE = re.compile(r'|[^",;\t|]*+[,;\t|][^"]*')


class CsvWriter(RecordWriter):
    def __init__(self, options: CsvOptions, charset: Charset, header: Header | None, lead: bytes) -> None:
        self._options = options
        self._charset = charset
        self._lead = lead
        self._columns = header.names if header else tuple(options.fields)
        self._has_header = header is not None or not options.header
        self._is_delimiter_known = bool(header or options.delimiter)
        self._delimiter = header.dialect.delimiter if header else options.delimiter or ","
        self._line_end = header.line_end if header else options.line_end or "\n"
        self._quote, self._escape = quote, escape = options.quote_mark, options.escape or ""
        self._special = f"\r\n{self._delimiter}{quote}{escape}"
        self._needs_quotes = re.compile(f"[{re.escape(self._special)}]").search

    def write(self, messages: Sequence[Message]) -> bytes:
        trial = copy(self)
        values = field_of(messages, "value")
        try:
            if set(map(type, values)) <= {dict}:
                # With no rows, the header is still written.
                parts = (values[at : at + _AT_ONCE] for at in range(0, len(values) or 1, _AT_ONCE))
                data = b"".join(map(trial.rows, parts))
            else:
                data = b"".join(map(trial._record, messages))
        except ValueError:
            trial = copy(self)
            data = b"".join(each_or_refuse(trial._record, messages))
        if data:
            data, trial._lead = trial._lead + data, b""
        vars(self).update(vars(trial))
        return data

    def ending(self) -> bytes:
        return b""

    def _record(self, message: Message) -> bytes:
        if isinstance(message.value, bytes | Verbatim):
            message = Message(message.body, value=self.guarded(message.value))
        if (line := given_line(message, self._charset, self._line_end)) is not None:
            return line
        return self.rows(message.value if isinstance(message.value, list) else [message.value])

    def guarded(self, given: bytes | Verbatim) -> bytes | Verbatim:
        """Text that is already CSV, changed only where a cell is a formula."""
        if not self._options.escape_formulas:
            return given
        charset = self._charset
        text = given if isinstance(given, str) else charset.to_working(given).decode(charset.working, _AS_IS)
        # It keeps the delimiter that it came with.
        marks = self._delimiter + ("" if self._is_delimiter_known else DELIMITERS)
        first = re.sub(r'"[^"]*"', "", text[:4096]).lstrip().partition("\n")[0]
        syntax = syntax_of(max(marks, key=first.count), False, self._options)
        ends, cuts = re.compile(rf"[\r\n{re.escape(syntax.delimiter)}]|\Z"), [0]
        at = int(text.startswith("\ufeff"))
        while at < len(text):
            if cell := syntax.cell.match(text, at):
                if _FORMULA.match(cell[part := cell.lastindex or 0]):
                    cuts.append(cell.start(part))
            elif _FORMULA.match(text[(inside := text.index(syntax.quote, at) + 1) : inside + 100]):
                cuts.append(inside)
            at = next(ends.finditer(text, cell.end() if cell else at)).end()
        if len(cuts) == 1:
            return given
        self.escaped += len(cuts) - 1
        text = "'".join(text[start:end] for start, end in pairwise([*cuts, len(text)]))
        return (
            Verbatim(text)
            if isinstance(given, str)
            else charset.from_working(text.encode(charset.working, _AS_IS))
        )

    def rows(self, rows: Sequence[Any]) -> bytes:
        """Raises ValueError, and then has changed nothing."""
        if set(map(type, rows)) - {dict}:
            wrong = next(row for row in rows if type(row) is not dict)
            raise ValueError(f"a row of CSV must be an object, but this is {kind_of(wrong)}.")
        if not all(rows):
            raise ValueError("the row has no fields.")
        columns = self._columns or (tuple(rows[0]) if rows else ())
        if not columns:
            return b""
        escaped, cells = 0, []
        for name, column in zip(columns, _by_column(rows, columns), strict=True):
            try:
                heading, in_heading = ((), 0) if self._has_header else self._texts([str(name)])
                texts, count = self._texts(column)
            except ValueError as error:
                raise ValueError(f"column {shown(name)} cannot be written as CSV: {error}") from None
            cells.append([*heading, *texts] if heading else texts)
            escaped += in_heading + count
        if len(columns) == 1 and (quote := self._quote):
            is_unclear = _UNCLEAR_ALONE.fullmatch
            cells = [[quote + t + quote if is_unclear(t) and t[:1] != quote else t for t in cells[0]]]
        text = self._line_end.join([*map(self._delimiter.join, zip(*cells, strict=True)), ""])
        data = self._charset.encode(text).removeprefix(self._charset.mark)
        self._columns, self._has_header = columns, True
        self.escaped += escaped
        return data

    def _texts(self, column: Sequence[Any]) -> tuple[Sequence[str], int]:
        """The cells as they go into the file, and how many were escaped."""
        types = set(map(type, column))
        texts = written_each(column, types)
        if self._options.decimal_mark == "comma" and types - {str, int}:
            pairs = zip(column, texts, strict=True)
            texts = [t.replace(".", ",") if isinstance(c, (Decimal, float)) else t for c, t in pairs]
        joined = "\0" + "\0".join(texts)
        escaped = 0
        if self._options.escape_formulas and types - {int, Decimal} and _ANY_FORMULA.search(joined):
            runs = [bool(_FORMULA.match(text)) for text in texts]
            texts = ["'" + text if run else text for text, run in zip(texts, runs, strict=True)]
            escaped = sum(runs)
        quote, found = self._quote, [mark for mark in self._special if mark in joined]
        is_bare = quote and quote not in found and self._escape not in found
        if self._options.quote_all:
            texts = [f"{quote}{text}{quote}" for text in texts] if is_bare else list(map(self._quoted, texts))
        elif is_bare and found == [mark := self._delimiter]:
            texts = [f"{quote}{text}{quote}" if mark in text else text for text in texts]
        elif found:
            texts = [self._quoted(text) if self._needs_quotes(text) else text for text in texts]
        return texts, escaped

    def _quoted(self, text: str) -> str:
        quote, escape = self._quote, self._escape
        if not quote and ("\n" in text or "\r" in text or not escape):
            raise ValueError(f"{text[:60]!r} holds a delimiter or a line break, and `quote` is none.")
        if escape:
            text = text.replace(escape, escape * 2)
        special = quote or self._delimiter
        return quote + text.replace(special, (escape or quote) + special) + quote


def _by_column(rows: Sequence[dict[Any, Any]], columns: tuple[str, ...]) -> list[list[Any]]:
    if set(map(len, rows)) <= {len(columns)}:
        try:
            return [list(map(itemgetter(name), rows)) for name in columns]
        except KeyError:
            pass
    table: list[list[Any]] = [[] for _ in columns]
    for keys, group in groupby(rows, tuple):
        alike, places = list(group), _places(keys, columns)
        for name, cells in zip(columns, table, strict=True):
            cells += map(itemgetter(places[name]), alike) if name in places else [None] * len(alike)
    return table


def _loose(name: Any) -> str:
    """An earlier run may have escaped the name in the header."""
    return folded(str(name).removeprefix("'"))


def _places(keys: tuple[Any, ...], columns: tuple[str, ...]) -> dict[str, Any]:
    """The key of a row that fills each column."""
    known = set(columns)
    places = {key: key for key in keys if key in known}
    if len(places) < len(keys):
        free = {_loose(name): name for name in columns if name not in places}
        for key in keys:
            if key not in known:
                if _loose(key) not in free:
                    raise ValueError(
                        f"the file has no column {shown(key)}.{suggestion(str(key), free.values())} Columns "
                        "come from the file's header, else from `fields`, else from the first row."
                    )
                places[free.pop(_loose(key))] = key
    return places


def unknown_column(key: str, fields: tuple[str, ...]) -> str | None:
    if _loose(key) in map(_loose, fields):
        return None
    hint = suggestion(key, fields) or " Add it there, or remove it here."
    return f'"fields" has no column {shown(key)}.{hint}'
