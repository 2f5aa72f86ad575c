"""Gathering records into one message for each `element`, with the records under it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, repeat
from operator import attrgetter
from typing import Any

import msgspec

from syncpoint.adapter import Message
from syncpoint.formats.fixed.layout import TYPE, Layout, Shape
from syncpoint.formats.fixed.reader import FixedReader
from syncpoint.formats.fixed.runs import GATHERED
from syncpoint.formats.fixed.settings import FixedOptions
from syncpoint.formats.kit import Charset, MessageColumns, Overlong, RecordBatch, joined

_Bookmark = Callable[[int], dict[str, Any]]
_Mark = tuple[_Bookmark, int]


class _Gathered(msgspec.Struct, gc=False):
    position: int
    lines: list[bytes]
    """Its headers come first, so that the body can be read with no file around it."""
    value: dict[str, Any]
    mark: _Mark
    """Of the last record that it has taken."""
    is_open: bool
    """More records may join it."""
    size: int
    latest: dict[str, dict[str, Any]]
    """The last record of each type in it."""
    fault: str | None = None
    whole: Message | None = None


class Elements:
    def __init__(self, layout: Layout, options: FixedOptions, charset: Charset, reader: FixedReader) -> None:
        self._layout, self._charset, self._reader = layout, charset, reader
        self._element, self._limit = options.element or "", options.message_size
        self._outer = layout.above(self._element)
        self._inner = {name for name in layout.shapes if self._element in layout.above(name)}
        self._closing = dict.fromkeys(layout.outer_trailers(self._element))
        self._above = {name: layout.above(name)[::-1] for name in layout.shapes}
        self._headers = {name: (0, raw) for name, raw in reader.open_headers().items() if name in self._outer}
        self._last: _Gathered | None = None
        self._done: list[_Gathered] = []
        self._parts: list[Sequence[Message]] = []
        """The next batch so far. Those that are done come after these."""
        self._marks: list[_Mark] = []

    def batches(self, records: Iterable[RecordBatch]) -> Iterator[RecordBatch]:
        for batch in records:
            start = 0
            for receipt, group in groupby(batch, attrgetter("receipt")):
                messages = list(group)
                (self._take_run if receipt is GATHERED else self._take_all)(messages, batch.bookmark, start)
                start += len(messages)
            yield self._batch()
        self._done += [self._last] if self._last else []
        yield self._batch()

    def _header_lines(self) -> list[bytes]:
        return [self._headers[name][1] for name in self._above[self._element] if name in self._headers]

    def _take_run(self, messages: list[Message], bookmark: _Bookmark, start: int) -> None:
        """Of elements that are whole already."""
        self._done += [self._last] if self._last else []
        self._last = None
        self._flush()
        head = b"\n".join([*self._header_lines(), b""])
        bodies = [head + (message.body or b"") for message in messages]
        positions, values = [m.position for m in messages], [m.value for m in messages]
        self._parts.append(MessageColumns(len(messages), body=bodies, position=positions, value=values))
        self._marks += zip(repeat(bookmark), range(start, start + len(messages)))

    def _take_all(self, messages: list[Message], bookmark: _Bookmark, start: int) -> None:
        """Most records are valid elements, which use a fast path."""
        element, done = self._element, self._done
        lists = [child.name for child in self._layout.shapes[element].children if not child.ends_header]
        blank = _empty(self._layout.shapes[element]) | self._closing
        lines: list[bytes] | None = None
        for index, message in enumerate(messages, start):
            if message.unreadable is not None or message.value[TYPE] != element or self._charset.wide:
                self._take(message, (bookmark, index))
                if not (self._last and self._last.is_open and message.unreadable is None):
                    lines = None
                continue
            if lines is None:
                lines = self._header_lines()
            if self._last:
                done.append(self._last)
            value, line = message.value, message.body or b""
            value |= blank
            for name in lists:
                value[name] = []
            self._last = _Gathered(
                message.position, [*lines, line], value, (bookmark, index), True, len(line), {element: value}
            )

    def _take(self, message: Message, mark: _Mark) -> None:
        last, is_read, line = self._last, message.unreadable is None, message.body or b""
        if self._charset.wide and not message.headers:
            line = self._charset.to_working(line)
        shape = self._layout.shapes[message.value[TYPE]] if is_read else self._reader.shape_in(line)
        name = shape.name if shape else ""
        # A line of no known type may belong to the element, so the element may be incomplete.
        if last and last.is_open and (name in self._inner or (not shape and self._inner)):
            self._add(last, shape, message, line, mark)
            return
        if last:
            last.is_open = False
        if name in self._outer:
            self._close(name)
            self._headers[name] = (message.position, line)
        if shape and is_read and name in self._closing:
            if last and self._headers[shape.header or ""][0] < last.position:
                last.value[name], last.mark = _without_header(message.value, shape), mark
        elif not (is_read and name in self._outer):
            self._start(shape, message, line, mark)
        if shape and name in self._closing:
            self._close(shape.header or "")

    def _close(self, header: str) -> None:
        for name in self._outer[: self._outer.index(header) + 1]:
            self._headers.pop(name, None)

    def _start(self, shape: Shape | None, message: Message, line: bytes, mark: _Mark) -> None:
        if self._last:
            self._done.append(self._last)
        name = shape.name if shape else ""
        lines = [self._headers[h][1] for h in self._above.get(name, ()) if h in self._headers]
        is_open = name == self._element or (name in self._inner and message.unreadable is not None)
        self._last = new = _Gathered(message.position, [*lines, line], {}, mark, is_open, len(line), {})
        if message.headers:
            new.whole = message
        elif message.unreadable is not None or shape is None:
            new.fault = message.unreadable
        elif name in self._inner:
            new.fault = f'another record stands between {shape.title} and its "{self._element}" record.'
        else:
            nested = _empty(shape) if is_open else {}
            new.value = new.latest[name] = {**message.value, **nested, **self._closing}

    def _add(self, last: _Gathered, shape: Shape | None, message: Message, line: bytes, mark: _Mark) -> None:
        last.mark, last.size = mark, last.size + len(line) + 1
        if last.whole:
            return
        last.lines.append(line)
        if last.size > self._limit or message.headers:
            last.whole = Overlong(self._body(last.lines[:20])).message(last.position, self._limit)
            last.lines, last.value, last.latest = [], {}, {}
        elif message.unreadable is not None or shape is None:
            last.fault = last.fault or f"its {self._reader.unit} {message.position}: {message.unreadable}"
        elif not last.fault:
            row = last.latest[shape.name] = _without_header(message.value, shape)
            if shape.children:
                row |= _empty(shape)
            parent = last.latest[shape.header or ""]
            if shape.ends_header:
                parent[shape.name] = row
            else:
                parent[shape.name].append(row)

    def _body(self, lines: list[bytes]) -> bytes:
        body = (b"\n" if self._reader.has_lines else b"").join(lines)
        return self._charset.to_body(body) if self._charset.wide else body

    def _flush(self) -> None:
        done, self._done = self._done, []
        self._marks += [each.mark for each in done]
        if any(each.whole or each.fault for each in done):
            self._parts.append(list(map(self._message, done)))
            return
        bodies = [self._body(each.lines) for each in done]
        positions, values = [each.position for each in done], [each.value for each in done]
        self._parts.append(MessageColumns(len(done), body=bodies, position=positions, value=values))

    def _batch(self) -> RecordBatch:
        self._flush()
        batch = RecordBatch(joined(self._parts), partial(_bookmark, self._marks))
        self._parts, self._marks = [], []
        return batch

    def _message(self, gathered: _Gathered) -> Message:
        if gathered.whole:
            return gathered.whole
        if gathered.fault:
            return Message(self._body(gathered.lines), gathered.position, unreadable=gathered.fault)
        return Message(self._body(gathered.lines), gathered.position, gathered.value)


def _empty(shape: Shape) -> dict[str, Any]:
    return {child.name: None if child.ends_header else [] for child in shape.children}


def _without_header(row: dict[str, Any], shape: Shape) -> dict[str, Any]:
    del row[shape.header or ""]
    return row


def _bookmark(marks: list[_Mark], index: int) -> dict[str, Any]:
    bookmark, record = marks[index]
    return bookmark(record)
