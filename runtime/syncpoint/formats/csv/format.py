"""CSV. In a file, each row is a message; on a queue, a message is a whole document."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, repeat
from operator import attrgetter
from typing import Any, BinaryIO

import msgspec

from syncpoint.adapter import UNPARSED, AdapterError, Format, Message, RecordWriter
from syncpoint.formats.csv.documents import PlainDocuments
from syncpoint.formats.csv.header import Header, HeaderFault, find_header, recall_header
from syncpoint.formats.csv.records import Records, Splitter
from syncpoint.formats.csv.settings import CsvOptions
from syncpoint.formats.csv.syntax import syntax_of
from syncpoint.formats.csv.writer import CsvWriter, unknown_column
from syncpoint.formats.kit import (
    BodyFormat,
    Fields,
    MessageColumns,
    RecordBatch,
    Trail,
    Verbatim,
    blocks,
    chunks,
    line_lead,
    named,
    size_of,
    too_large,
)


class Csv(BodyFormat):
    options: CsvOptions
    untyped = True
    content_type = "text/csv"
    tabular = True
    types_fields = True
    open_fields = True

    def __init__(self, options: CsvOptions) -> None:
        super().__init__(options)
        self._documents = PlainDocuments(options, self.charset)

    def carries(self, other: Format) -> bool:
        if isinstance(other, Csv):
            mine, theirs = self.options, other.options
            return (
                self.same_encoding(other)
                and mine.delimiter in (None, theirs.delimiter)
                and mine.dialect == theirs.dialect
            )
        return other.name == "bytes"

    def parse(self, body: bytes) -> list[Any]:
        if plain := self._documents.read([body]):
            return plain[0]
        rows = []
        try:
            for batch in self.read(io.BytesIO(body), "the CSV"):
                for message in batch:
                    if message.unreadable:
                        raise ValueError(f"the CSV, line {message.position}: {message.unreadable}")
                    rows.append(message.value)
        except AdapterError as error:
            raise ValueError(str(error)) from None
        return rows

    def parse_all(self, messages: Sequence[Message]) -> list[Any] | None:
        bodies = self._unparsed_bodies(messages)
        return self._documents.read(bodies) if bodies else None

    def glimpse(self, message: Message, bookmark: Mapping[str, Any] | None) -> Any:
        if bookmark is None:
            return None
        header = recall_header(bookmark["learned"], self.options)
        text = (message.body or b"").decode(self.charset.codec, "replace").removeprefix("\ufeff")
        rows = syntax_of(*header.dialect, self.options).reader(
            io.StringIO(text), False, header.dialect.spaced
        )
        try:
            return dict(zip(header.names, next(rows, ()), strict=False))
        except csv.Error:
            return None

    def render(self, value: Any) -> bytes:
        rows, limit = value if isinstance(value, list) else [value], self.options.message_size
        # Every row gets a cell for each column, however few fields it has.
        if rows and type(rows[0]) is dict and len(rows) * len(self.options.fields or rows[0]) > limit:
            raise ValueError(too_large(limit))
        return self.charset.mark + CsvWriter(self.options, self.charset, None, b"").rows(rows)

    def render_all(self, values: Sequence[Any]) -> list[bytes] | None:
        return self._as_one_table(values)[0]

    def _as_one_table(self, values: Sequence[Any]) -> tuple[list[bytes] | None, int]:
        """The bodies, if all their rows are alike and of one line, and how many cells were escaped."""
        options = self.options
        are_lists = set(map(type, values)) == {list} and all(values)
        rows = list(chain.from_iterable(values)) if are_lists else values
        if self.charset.codec != "utf-8" or set(map(type, rows)) != {dict}:
            return None, 0
        names, sizes = list(rows[0]), list(map(len, values)) if are_lists else [1]
        if max(sizes) * len(options.fields or names) > options.message_size:
            return None, 0
        if set(map(type, names)) != {str} or any(list(row) != names for row in rows):
            return None, 0
        writer = CsvWriter(options, self.charset, None, b"")
        try:
            lines = writer.rows(rows).splitlines(keepends=True)
        except ValueError:
            return None, 0
        if len(lines) != len(rows) + options.header:
            return None, 0
        header = lines.pop(0) if options.header else b""
        if are_lists:
            lines = list(map(b"".join, map(islice, repeat(iter(lines)), sizes)))
        return [header + line for line in lines], writer.escaped

    def _body(self, value: Any) -> bytes:
        if isinstance(value, bytes | Verbatim):
            value = CsvWriter(self.options, self.charset, None, b"").guarded(value)
        return super()._body(value)

    def name_fault(self, path: Sequence[str], appends: bool) -> str | None:
        # The header of an existing file wins over `fields`.
        if len(path) > 1 or not self.options.fields or (appends and self.options.header):
            return None
        return unknown_column(path[0], tuple(self.options.fields))

    def escaped_in(self, values: Sequence[Any]) -> int:
        if not self.options.escape_formulas:
            return 0
        bodies, escaped = self._as_one_table(values)
        if bodies and not escaped:
            return 0
        escaped = 0
        for value in values:
            writer = CsvWriter(self.options, self.charset, None, b"")
            if isinstance(value, bytes | Verbatim):
                writer.guarded(value)
            else:
                writer.rows(value if isinstance(value, list) else [value])
            escaped += writer.escaped
        return escaped

    def records(self, stream: BinaryIO, name: str, trail: Trail) -> Iterator[RecordBatch]:
        rest = trail.blocks(stream)
        header: Header | None
        try:
            if trail.learned:
                header = recall_header(trail.learned, self.options)
            else:
                header, rest = find_header(rest, self.options, self.charset)
                if header is None:
                    return
                trail.offset, trail.line = trail.offset + header.size, header.last_line + 1
        except HeaderFault as fault:
            raise AdapterError(f"{name}, {fault}") from None
        fields, learned = Fields(self.options, header.decimal_commas), msgspec.to_builtins(header)
        splitter = Splitter(rest, trail.line, header, self.charset, self.options)
        for block, records in splitter:
            batch = self._messages(records, header, fields)
            yield trail.passed(block, splitter.line - trail.line, batch, lambda index: learned)

    def _messages(self, records: Records, header: Header, fields: Fields) -> Sequence[Message]:
        columns = records.columns
        if columns is None:
            records = self._evened(records, header)
            if not records.cells:
                return sorted(records.broken, key=attrgetter("position"))
            columns = list(zip(*records.cells, strict=True))
        by_name = dict(zip(header.names, columns, strict=True))
        faults: dict[int, str] = {}
        for name, kind in self.options.fields.items():
            if kind != "text":
                by_name[name] = fields.texts(name, by_name[name], faults)
        rows = named(by_name, zip(*by_name.values(), strict=True))
        for index in header.unused:
            for row in rows:
                if not row[header.names[index]].strip():
                    del row[header.names[index]]
        if not (faults or records.broken or self.charset.wide):
            return MessageColumns(len(rows), body=records.bodies, position=records.lines, value=rows)
        bodies = map(self.charset.to_body, records.bodies) if self.charset.wide else records.bodies
        batch = list(map(Message, bodies, records.lines, rows))
        for index, reason in faults.items():
            batch[index].value, batch[index].unreadable = UNPARSED, reason
        return sorted(batch + records.broken, key=attrgetter("position")) if records.broken else batch

    def _evened(self, records: Records, header: Header) -> Records:
        """Drop empty rows, and mark rows with the wrong cell count as broken.

        Trailing empty cells are ignored.
        """
        width = needed = len(header.names)
        if set(map(len, records.cells)) == {width} and all(map(str.strip, map("".join, records.cells))):
            return records
        while needed - 1 in header.unused:
            needed -= 1
        lines: list[int] = []
        even = Records(lines, [], [], records.broken)
        for line, body, cells in zip(records.lines, records.bodies, records.cells, strict=True):
            # DOS and mainframe transfers end a file with Ctrl-Z.
            if not "".join(cells).strip() or cells == ["\x1a"]:
                continue
            if len(cells) < needed or "".join(cells[width:]).strip():
                reason = _ragged(len(cells), needed, body, header, self.options.header)
                even.broken.append(Message(self.charset.to_body(body), line, unreadable=reason))
            else:
                lines.append(line)
                even.bodies.append(body)
                even.cells.append(cells[:width] + [""] * (width - len(cells)))
        return even

    def writer(self, existing: BinaryIO | None, single: bool) -> RecordWriter:
        header = None
        if existing is not None and size_of(existing, self.charset):
            existing.seek(0)
            limit = self.options.message_size
            lines = blocks(chunks(existing, "its header", self.charset, limit)[1], limit)
            try:
                header, _ = find_header(lines, self.options, self.charset, is_input=False)
            except HeaderFault as fault:
                raise AdapterError(str(fault)) from None
        line_end = (header.line_end if header else self.options.line_end or "\n").encode()
        return CsvWriter(self.options, self.charset, header, line_lead(existing, self.charset, line_end))


def _ragged(count: int, needed: int, body: bytes, header: Header, is_in_file: bool) -> str:
    names = f"the header on line {header.last_line}" if is_in_file else "`fields`"
    reason = f"it has {count} {'cell' if count == 1 else 'cells'}, but {names} has {needed}."
    if (lines := len(body.splitlines())) > 1:
        return f"{reason} A quoted cell makes it {lines} lines long; look for a stray quote."
    if count > needed:
        return f"{reason} Quote any cell that holds {header.dialect.delimiter!r}."
    return f"{reason} Give it a cell for every column, even an empty one."
