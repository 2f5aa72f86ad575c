"""Writing fixed-width records to a file, and padding its last block."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from syncpoint.adapter import AdapterError, Message, RecordWriter
from syncpoint.formats.fixed.layout import Layout
from syncpoint.formats.fixed.nesting import Nesting, Open
from syncpoint.formats.fixed.settings import FixedOptions
from syncpoint.formats.kit import (
    Charset,
    Overlong,
    blocks,
    chunks,
    column,
    each_or_refuse,
    given_line,
    line_lead,
    size_of,
)

_LINE_ENDS = {None: "\n", "lf": "\n", "crlf": "\r\n", "none": ""}
_AT_ONCE = 250
"""Rows are gone through several times, so they must fit in the processor's cache."""


class FixedWriter(RecordWriter):
    def __init__(self, layout: Layout, options: FixedOptions, charset: Charset, existing: BinaryIO | None):
        self._layout, self._options, self._charset = layout, options, charset
        self._nesting = Nesting(layout, options)
        self._codec = "latin-1" if options.widths_in == "bytes" else charset.working
        self._line_end, self._lead = _LINE_ENDS[options.line_end], charset.mark
        self._count = 0
        self._headers: Open = ()
        if existing is not None and size_of(existing, charset):
            self._go_on_from(existing)

    def _go_on_from(self, existing: BinaryIO) -> None:
        options = self._options
        if self._line_end and not options.line_end:
            existing.seek(0)
            start = next(chunks(existing, "its start", self._charset, options.message_size)[1])
            self._line_end = "\r\n" if b"\r\n" in start else self._line_end
        if not self._line_end or options.block or options.element:
            existing.seek(0)
            data: Iterator[bytes] = iter(partial(existing.read, 2**16), b"")
            if self._charset.wide or not self._layout.is_raw:
                data = chunks(existing, "the file", self._charset, options.message_size)[1]
            for text in self._texts_in(data):
                self._count, self._headers = self._count + 1, self._after(text, self._headers)
        self._lead = line_lead(existing, self._charset, self._line_end.encode())
        end = existing.seek(0, 2)
        if self._layout.fill and self._count % (options.block or 1) == 0:
            # Later records take the place of the padding.
            fill = self._encoded(self._layout.fill + self._line_end)
            last = fill.removesuffix(self._lead)
            while end >= len(last) and _holds(existing, end - len(last), last):
                end, last, self._lead, self._count = end - len(last), fill, b"", self._count - 1
        existing.seek(end)

    def _texts_in(self, data: Iterator[bytes]) -> Iterator[str]:
        if self._line_end:
            for block in blocks(data, self._options.message_size):
                for line in [block.start] if isinstance(block, Overlong) else block.splitlines():
                    if line.strip(b" \t\x1a"):
                        yield line.decode(self._codec, "replace")
            return
        held, length = "", self._layout.longest
        for text in codecs.iterdecode(data, self._codec, "surrogateescape"):
            held += text
            end = len(held) - len(held) % length
            yield from (held[at : at + length] for at in range(0, end, length))
            held = held[end:]
        if held:
            raise AdapterError(f"it does not end with a whole record of {length}.")

    def _after(self, text: str, headers: Open) -> Open:
        if self._options.element and text != self._layout.fill:
            with suppress(ValueError):
                return self._nesting.after(self._layout.shape_of(text), text, headers)
        return headers

    def _encoded(self, text: str) -> bytes:
        if self._options.widths_in == "bytes":
            return text.encode("latin-1")
        return self._charset.encode(text).removeprefix(self._charset.mark)

    def body(self, value: Any) -> bytes:
        """A queue message. A single record has no line end, and only a whole document is padded."""
        return self._body(*self._nesting.texts(value, ()), is_list=isinstance(value, list))

    def bodies(self, values: Sequence[Any]) -> list[bytes] | None:
        """As `body` for each. None if any is unusual."""
        try:
            return list(map(self._body, trees)) if (trees := self._nesting.trees(values)) else None
        except ValueError:
            return None

    def _body(self, texts: list[str], headers: Open = (), is_list: bool = False) -> bytes:
        if len(texts) == 1 and not is_list:
            return self._lead + self._encoded(texts[0])
        padding = b"" if headers else self._padding(len(texts))
        return self._lead + self._encoded(self._line_end.join([*texts, ""])) + padding

    def write(self, messages: Sequence[Message]) -> bytes:
        count, headers = self._count, self._headers

        def records(message: Message) -> bytes:
            nonlocal count, headers
            if (data := self._given(message)) is None:
                texts, after = self._nesting.texts(message.value, headers)
                data = self._encoded(self._line_end.join([*texts, ""]))
                count, headers = count + len(texts), after
            elif self._options.block or self._options.element:
                try:
                    texts = list(self._texts_in(iter([self._charset.to_working(self._charset.mark + data)])))
                except AdapterError as error:
                    raise ValueError(str(error)) from None
                for text in texts:
                    count, headers = count + 1, self._after(text, headers)
            return data

        try:
            data, count, headers = self._rows(list(column(messages, "value")))
        except ValueError:
            data = b"".join(each_or_refuse(records, messages))
        self._count, self._headers = count, headers
        if data:
            data, self._lead = self._lead + data, b""
        return data

    def _rows(self, values: list[Any]) -> tuple[bytes, int, Open]:
        """Raises ValueError unless all are objects that fit."""
        if set(map(type, values)) - {dict}:
            raise ValueError("not only rows")
        texts, headers = list[str](), self._headers
        for at in range(0, len(values), _AT_ONCE):
            if trees := self._nesting.trees(part := values[at : at + _AT_ONCE]):
                texts += chain.from_iterable(trees)
                continue
            for value in part:
                more, headers = self._nesting.texts(value, headers)
                texts += more
        return self._encoded(self._line_end.join([*texts, ""])), self._count + len(texts), headers

    def _given(self, message: Message) -> bytes | None:
        return None if type(message.value) is dict else given_line(message, self._charset, self._line_end)

    def _padding(self, count: int) -> bytes:
        if not self._options.block:
            return b""
        return self._encoded(self._layout.fill + self._line_end) * (-count % self._options.block)

    def ending(self) -> bytes:
        padding = self._padding(self._count)
        return padding and self._lead + padding


def _holds(stream: BinaryIO, at: int, data: bytes) -> bool:
    stream.seek(at)
    return stream.read(len(data)) == data
