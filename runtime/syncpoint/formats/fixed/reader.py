"""Reading fixed-width records, each under the headers that came before it."""

import codecs
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from typing import Any, BinaryIO

import msgspec

from syncpoint.adapter import AdapterError, Message
from syncpoint.formats.fixed.layout import Layout, Shape
from syncpoint.formats.fixed.runs import Runs
from syncpoint.formats.fixed.settings import FixedOptions
from syncpoint.formats.kit import Charset, MessageColumns, Overlong, RecordBatch, Trail, blocks

# DOS ends a file with Ctrl-Z.
_BLANK = b" \t\r\n\x1a"
# Among the headers in a bookmark, this says that the file was found to have no line ends.
_UNBROKEN = ["", 0, None]


class _Header(msgspec.Struct, gc=False):
    position: int
    raw: bytes
    row: dict[str, Any] | None
    """None if it could not be read."""


_Headers = dict[str, _Header]


class FixedReader:
    def __init__(
        self,
        layout: Layout,
        options: FixedOptions,
        charset: Charset,
        trail: Trail,
        file: str,
        runs: Runs | None = None,
    ) -> None:
        self._file, self._runs = file, runs
        self._layout, self._charset, self._trail = layout, charset, trail
        self._limit = options.message_size
        self.has_lines = options.line_end != "none" and _UNBROKEN not in (trail.learned or ())
        self._may_lack_lines = not options.line_end and not trail.offset and layout.shows_its_records
        self._found = [_UNBROKEN] if options.line_end != "none" and not self.has_lines else []
        self._fill = layout.fill.encode()
        self._widths_in = options.widths_in
        self._codec = "latin-1" if self._widths_in == "bytes" else charset.working
        self._innermost = {
            name
            for name in layout.headers - layout.trailers.keys()
            if layout.within[name] & layout.headers == {name} and not layout.shapes[name].ends_header
        }
        """The header types that only replace the previous header."""
        self._headers: _Headers = {}
        """By type, in the order read. It is replaced and never changed, so bookmarks can share it."""
        for name, position, raw in trail.learned or ():
            if raw is not None:
                self._message(raw.encode("latin-1"), position)
            elif name and name in layout.shapes:
                self._enter(layout.shapes[name], _Header(position, b"", None))

    @property
    def unit(self) -> str:
        return "line" if self.has_lines else "record"

    def open_headers(self) -> dict[str, bytes]:
        return {name: header.raw for name, header in self._headers.items()}

    def shape_in(self, raw: bytes) -> Shape | None:
        with suppress(ValueError):
            return self._layout.shape_of(raw.decode(self._codec, "replace"))
        return None

    def batches(self, stream: BinaryIO, may_stay_open: Collection[str] = ()) -> Iterator[RecordBatch]:
        """Yield records a little late, so that a short file with no last trailer sends nothing."""
        if not self._layout.trailers:
            yield from self._batches(stream)
            return
        held: list[RecordBatch] = []
        for batch in filter(None, self._batches(stream)):
            held.append(batch)
            # A last line with no line end is a batch of its own.
            if len(held) > 2:
                yield held.pop(0)
        self._require_ended([n for n in reversed(self._headers) if n not in may_stay_open], "the file ends")
        yield from held

    def _require_ended(self, names: Iterable[str], event: str) -> None:
        for name in names:
            if trailer := self._layout.trailers.get(name):
                raise AdapterError(
                    f'{self._file}, {self.unit} {self._headers[name].position}: this "{name}" record has no '
                    f'"{trailer}" record before {event}. Records may be missing.'
                )

    def _batches(self, stream: BinaryIO) -> Iterator[RecordBatch]:
        trail = self._trail
        data = self._chunks(stream)
        if not self.has_lines:
            for records in self._cut(data):
                messages, learned = self._messages(records)
                yield trail.passed_lines(
                    sum(map(len, records)), len(records), partial(iter, records), messages, learned
                )
            return
        for block in blocks(data, self._limit):
            if isinstance(block, Overlong):
                self._lose(block.start, trail.line, is_whole=False)
                message = block.message(trail.line, self._limit)
                yield trail.passed(block, 1, [message], partial(_learned, [], [self._headers]))
            else:
                lines = block.splitlines()
                yield trail.passed(block, len(lines), *self._messages(lines))

    def _chunks(self, stream: BinaryIO) -> Iterator[bytes]:
        if self._layout.is_raw and not self._charset.wide:
            # What looks like a byte-order mark is part of a number here.
            if self._trail.offset:
                stream.seek(self._trail.offset)
            return iter(partial(stream.read, 2**16), b"")
        data = self._trail.chunks(stream)
        if not self._may_lack_lines:
            return data
        start = next(data, b"")
        text, length = start.decode(self._codec, "replace").rstrip("\r\n\x1a"), self._layout.longest
        if len(text) >= 2 * length and "\n" not in text and "\r" not in text:
            pieces = (text[at : at + length].encode(self._codec, "replace") for at in (0, length))
            if all(map(self.shape_in, pieces)):
                self.has_lines, self._found = False, [_UNBROKEN]
        return chain([start], data)

    def _cut(self, chunks: Iterator[bytes]) -> Iterator[list[bytes]]:
        length, codec, held = self._layout.longest, self._codec, ""
        decode = codecs.getincrementaldecoder(codec)("surrogateescape").decode
        for chunk in chain(filter(None, chunks), [b""]):
            held += decode(chunk, not chunk)
            end = len(held) - len(held) % length if chunk else len(held)
            yield [held[at : at + length].encode(codec, "surrogateescape") for at in range(0, end, length)]
            held = held[end:]

    def _messages(self, records: list[bytes]) -> tuple[Sequence[Message], Callable[[int], Any]]:
        spans = list(self._runs.spans(records)) if self._runs and self.has_lines else []
        if not spans and (alike := self.of_one_shape(records)):
            return alike, partial(_learned, self._found, [self._headers] * len(alike))
        messages, headers, fill, done = [], [], self._fill, 0
        for start, end in [*spans, (len(records), len(records))]:
            for position, raw in enumerate(records[done:start], self._trail.line + done):
                if (raw.strip(_BLANK) or self._layout.is_raw) and not (fill and raw.rstrip(_BLANK) == fill):
                    messages.append(self._message(raw, position))
                    headers.append(self._headers)
            gathered = self._gathered(records[start:end], self._trail.line + start)
            messages += gathered
            headers += [self._headers] * len(gathered)
            done = end if gathered else start
        return messages, partial(_learned, self._found, headers)

    def _gathered(self, records: list[bytes], position: int) -> list[Message]:
        """Empty unless all are sound."""
        if not (records and self._runs) or sum(map(len, records)) + len(records) > self._limit:
            return []
        element = self._runs.element
        try:
            header = {name: self._header_of(element, name)} if (name := element.header) else {}
            messages = self._runs.messages(records, position, header)
        except ValueError:
            return []
        self._headers = {name: header for name, header in self._headers.items() if name != element.name}
        return messages

    def of_one_shape(self, records: list[bytes]) -> Sequence[Message]:
        """Empty unless all are sound and of one type, which changes no header: most of a long file."""
        layout, count = self._layout, len(records)
        if not records or self._charset.wide:
            return []
        if not (self.has_lines or layout.is_raw) and any(map(b"".join(records).count, b"\r\n")):
            return []
        if not (layout.is_raw or all(map(bytes.strip, records, repeat(_BLANK)))):
            return []
        try:
            shape = layout.shape_of(records[0].decode(self._codec))
            if shape.ends_header or shape.name in layout.headers:
                return []
            texts = list(map(bytes.decode, records, repeat(self._codec)))
            if set(map(len, texts)) != {shape.length}:
                return []
            if self._fill and any(map(bytes.startswith, records, repeat(self._fill))):
                return []
            if (len(layout.shapes) > 1 or shape.literals) and set(map(layout.shape_of, texts)) != {shape}:
                return []
            rows = list(map(shape.quick_read, texts))
            if name := shape.header:
                header = self._header_of(shape, name)
                for row in rows:
                    row[name] = header
        except ValueError:
            return []
        numbers = range(self._trail.line, self._trail.line + count)
        return MessageColumns(count, body=records, position=numbers, value=rows)

    def _message(self, raw: bytes, position: int) -> Message:
        body = self._charset.to_body(raw) if self._charset.wide else raw
        try:
            text = raw.decode(self._codec)
            shape = self._layout.by_start.get(text[:1]) or self._layout.shape_of(text)
            if len(text) != shape.length or not self.has_lines:
                text = self._fitted(text, raw, shape)
            try:
                row = shape.quick_read(text)
            except ValueError:
                row = shape.read(text)
            if name := shape.header:
                header = self._headers.get(name)
                row[name] = (header and header.row) or self._header_of(shape, name)
        except ValueError as error:
            self._lose(raw, position)
            reason = self._charset.misfit(error) if isinstance(error, UnicodeError) else str(error)
            return Message(body, position, unreadable=reason)
        if shape.name in self._innermost:
            self._headers = {**self._headers, shape.name: _Header(position, raw, row)}
        elif shape.ends_header or shape.name in self._layout.headers:
            self._enter(shape, _Header(position, raw, row))
        return Message(body, position, row)

    def _fitted(self, text: str, raw: bytes, shape: Shape) -> str:
        size, length = len(text), shape.length
        if not (self.has_lines or self._layout.is_raw) and (b"\n" in raw or b"\r" in raw):
            raise ValueError("it holds a line end. If the file has lines, remove `line_end: none`.")
        if size == length:
            return text
        reason = f"it has {size} {self._widths_in or 'characters'}, but {shape.title} has {length}."
        if not self._widths_in and size < len(raw) == length and not self._charset.wide:
            raise ValueError(f"{reason} It has {length} bytes: set `widths_in` to bytes or characters.")
        if size > length and text[length:].strip(" \x1a"):
            if size >= 2 * length and size % length == 0:
                raise ValueError(f"{reason} If the file has no line ends, set `line_end: none`.")
            raise ValueError(f"{reason} If the rest is unused, end the layout with a filler.")
        if size < length and not (self.has_lines and shape.may_end_at(size)):
            raise ValueError(f"{reason} More is missing than trailing spaces.")
        return text.ljust(length)

    def _header_of(self, shape: Shape, name: str) -> dict[str, Any]:
        header = self._headers.get(name)
        if header is None:
            raise ValueError(f'{shape.title} must be under a "{name}" record, and none is open here.')
        if header.row is None:
            raise ValueError(f'its "{name}" record ({self.unit} {header.position}) could not be read.')
        return header.row

    def _lose(self, raw: bytes, position: int, is_whole: bool = True) -> None:
        """The records under an unreadable header must not be assigned to the previous header."""
        if shape := self.shape_in(raw):
            self._enter(
                shape, _Header(position, raw if is_whole and len(raw) <= 4 * shape.length else b"", None)
            )

    def _enter(self, shape: Shape, record: _Header) -> None:
        layout = self._layout
        over = layout.within[shape.header if shape.header and shape.ends_header else shape.name]
        kept = {n: header for n, header in self._headers.items() if n not in over}
        ended = shape.header if shape.ends_header else None
        left = [name for name in reversed(self._headers) if name not in kept and name != ended]
        self._require_ended(left, f"{self.unit} {record.position}")
        if shape.name in layout.headers:
            kept[shape.name] = record
        self._headers = kept


def _learned(found: list[Any], headers: list[_Headers], index: int) -> list[list[Any]]:
    return found + [
        [name, header.position, header.raw.decode("latin-1") or None]
        for name, header in headers[index].items()
    ]
