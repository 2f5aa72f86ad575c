"""Excel. In a file, each row is a message; on a queue, a message is a whole workbook.

A row has no bytes of its own, so its body is its cells as JSON. That reads as a workbook of one row, so
a rejected row can be corrected and redriven.
"""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any, BinaryIO

from syncpoint.adapter import UNPARSED, AdapterError, Format, Message, RecordWriter
from syncpoint.formats.csv.header import Header, HeaderFault, header_among
from syncpoint.formats.kit import (
    BodyFormat,
    Fields,
    MessageColumns,
    RecordBatch,
    Trail,
    from_json,
    named,
    to_json_each,
    too_large,
)
from syncpoint.formats.kit import column as field_of
from syncpoint.formats.xlsx.archive import BadBook
from syncpoint.formats.xlsx.book import Book, Sheet
from syncpoint.formats.xlsx.cells import Cells
from syncpoint.formats.xlsx.samples import SampleWriter
from syncpoint.formats.xlsx.settings import XlsxOptions
from syncpoint.formats.xlsx.sheet import RawRow, letters_of, merges, raw_rows

_SAMPLE_ROWS = 100
_BATCH_CELLS = 4000
_LOCK_FILE = re.compile(r"""(?:^|[/\\:"' ])~\$[^/\\]*$""")
_READ_ONLY = 'xlsx can only be read. State another "format".'


class Xlsx(BodyFormat):
    options: XlsxOptions
    content_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    untyped = True
    tabular = True
    types_fields = True
    open_fields = True

    def carries(self, other: Format) -> bool:
        return isinstance(other, Xlsx) or other.name == "bytes"

    def locate(self, message: Message) -> str:
        return f"row {message.position}"

    def parse(self, body: bytes) -> list[Any]:
        if body.startswith(b"{"):
            return [self._redriven(body)]
        rows, size = [], 0
        try:
            for message in chain.from_iterable(self.read(io.BytesIO(body), "the workbook")):
                if message.unreadable:
                    raise ValueError(f"the workbook, row {message.position}: {message.unreadable}")
                if (size := size + len(message.body or b"")) > self.options.message_size:
                    raise ValueError(f"the workbook, unpacked: {too_large(self.options.message_size)}")
                rows.append(message.value)
        except AdapterError as error:
            raise ValueError(str(error)) from None
        return rows

    def _redriven(self, body: bytes) -> Any:
        try:
            rows = [from_json(body, self.options.nesting)]
        except ValueError:
            raise ValueError("it is neither a workbook nor a rejected row of one.") from None
        for name, cell in rows[0].items():
            if isinstance(cell, dict | list):
                why = cell.get("error") if isinstance(cell, dict) else None
                raise ValueError(str(why or f'"{name}" is not one cell.'))
        faults: dict[int, str] = {}
        Fields(self.options, doubt_point=True).apply(rows, faults)
        if faults:
            raise ValueError(faults[0])
        return rows[0]

    def render(self, value: Any) -> bytes:
        try:
            writer = self.writer(None, single=True)
            writer.write([Message(b"", value=row) for row in (value if isinstance(value, list) else [value])])
        except AdapterError as error:
            raise ValueError(str(error)) from None
        return writer.ending()

    def writer(self, existing: BinaryIO | None, single: bool) -> RecordWriter:
        # Only `test` turns this off on an input, to write its data as it was given.
        if self.options.escape_formulas or existing is not None:
            raise AdapterError(_READ_ONLY)
        return SampleWriter(self.options)

    def records(self, stream: BinaryIO, name: str, trail: Trail) -> Iterator[RecordBatch]:
        try:
            if _LOCK_FILE.search(name):
                raise BadBook(
                    "it is the lock file that Excel keeps beside an open workbook, and has no data."
                )
            book = Book(stream, self.options.message_size)
            sheet = book.sheet(self.options.sheet)
            if trail.learned not in (None, sheet.name):
                raise BadBook(
                    f'it was partly read from the sheet "{trail.learned}". '
                    "Change the card back, or read the file again from the top."
                )
            name = f'{name}, sheet "{sheet.name}"'
            yield from self._batches(book, sheet, trail)
        except BadBook as error:
            raise AdapterError(f"{name}: {error}") from None
        except HeaderFault as fault:
            raise AdapterError(f"{name}, {re.sub(r'(?<![_a-z])line(?= [0-9])', 'row', str(fault))}") from None

    def _batches(self, book: Book, sheet: Sheet, trail: Trail) -> Iterator[RecordBatch]:
        options, merged = self.options, merges(book.archive, sheet.part)
        cells, rows = Cells(book), raw_rows(book.archive, sheet.part, options.message_size)
        rows = cells.unmerged(rows, merged) if merged else rows
        first: list[RawRow] = []
        table: dict[int, list[Any]] = {}
        for number, raw in rows:
            if number > (options.skip_lines or 0) and (row := cells.row(number, raw, 0)[0]):
                first.append((number, raw))
                table[number] = row
                if len(table) == _SAMPLE_ROWS:
                    break
        if not table:
            return
        header = self._header(table)
        if deeper := [m.bottom for m in merged if m.top <= header.last_line < m.bottom and options.header]:
            why = f"the header is merged down to row {max(deeper)}. Set `skip_lines: {max(deeper) - 1}`."
            raise HeaderFault(header.last_line, why)
        kinds = enumerate(map(options.fields.get, header.names))
        cells.kinds = {column: kind for column, kind in kinds if kind in ("integer", "decimal")}
        start = max(trail.line, header.last_line + 1)
        rest = dropwhile(lambda row: row[0] < start, chain(first, rows))
        while some := list(islice(rest, _BATCH_CELLS // len(header.names) + 1)):
            yield self._marked(self._messages(some, cells, header), trail, book.archive.size, sheet.name)

    def _marked(self, messages: Sequence[Message], trail: Trail, size: int, sheet: str) -> RecordBatch:
        # An offset in the compressed file is useless, so a resumed run counts rows.
        rows = field_of(messages, "position")
        return RecordBatch(messages, lambda index: trail.bookmark(size, rows[index] + 1, sheet))

    def _header(self, table: dict[int, list[Any]]) -> Header:
        width = max(map(len, table.values())) if self.options.header else len(self.options.fields)
        texts = {
            number: [cell if type(cell) is str else "0" for cell in row] + [""] * (width - len(row))
            for number, row in table.items()
        }
        header = header_among(texts, self.options)
        for cell in table.get(header.last_line, ()):
            if type(cell) is dict:
                raise HeaderFault(header.last_line, cell["error"])
        return header

    def _messages(self, some: list[RawRow], cells: Cells, header: Header) -> Sequence[Message]:
        names, width = header.names, len(header.names)
        table: list[list[Any]] = []
        faults: dict[int, str] = {}
        numbers, extras = [], {}
        for number, raw in some:
            row, fault = cells.row(number, raw, width)
            if len(row) > width:
                extras[len(table)] = {
                    f"column_{n + 1}": c for n, c in enumerate(row) if n >= width and c != ""
                }
                where = f"the header on row {header.last_line}" if self.options.header else "`fields`"
                fault = (
                    fault or f"cell {letters_of(len(row) - 1)}{number} has a value, but no column in {where}."
                )
            for cell in row:
                if type(cell) is not str or cell.strip():
                    if fault:
                        faults[len(table)] = fault
                    numbers.append(number)
                    table.append(row[:width] if fault else row)
                    break
        rows = named(names, table)
        for index, extra in extras.items():
            rows[index] |= extra
        for name in (names[column] for column in header.unused):
            for each in rows:
                if type(each[name]) is str and not each[name].strip():
                    del each[name]
        bodies = to_json_each(rows)
        fields = Fields(self.options, header.decimal_commas)
        for name, kind in self.options.fields.items():
            if kind != "text" and rows:
                column = [each[name] for each in rows]
                if (typed := fields.column(name, column, faults)) is not column:
                    for each, cell in zip(rows, typed, strict=True):
                        each[name] = cell
        batch = MessageColumns(len(rows), body=bodies, position=numbers, value=rows)
        for index, reason in faults.items():
            batch[index].value, batch[index].unreadable = UNPARSED, reason
        return batch
