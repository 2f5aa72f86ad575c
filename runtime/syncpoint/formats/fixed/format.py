"""Fixed-width records. In a file, each is a message, or each `element` with the records under it."""

import codecs
import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from typing import Any, BinaryIO

from syncpoint.adapter import AdapterError, Format, Message, RecordWriter
from syncpoint.formats.fixed.elements import Elements
from syncpoint.formats.fixed.layout import Layout
from syncpoint.formats.fixed.reader import FixedReader
from syncpoint.formats.fixed.runs import Runs
from syncpoint.formats.fixed.settings import FixedOptions
from syncpoint.formats.fixed.writer import FixedWriter
from syncpoint.formats.kit import BodyFormat, RecordBatch, Trail


class Fixed(BodyFormat):
    options: FixedOptions
    untyped = True
    content_type = "text/plain"
    tabular = True

    def __init__(self, options: FixedOptions) -> None:
        super().__init__(options)
        self._compiled = Layout(options) if options.record_types else None

    @property
    def _layout(self) -> Layout:
        if self._compiled is None:
            raise AdapterError("a fixed-width file can be read or written only by a card with a `layout`.")
        return self._compiled

    def carries(self, other: Format) -> bool:
        if isinstance(other, Fixed):
            return self.options == other.options
        return other.name == "bytes"

    def name_fault(self, path: Sequence[str], appends: bool) -> str | None:
        return self._compiled.name_fault(path) if self._compiled else None

    def locate(self, message: Message) -> str:
        return super().locate(message) if self.options.line_end != "none" else f"record {message.position}"

    def parse(self, body: bytes) -> Any:
        messages = self._messages_in(body)
        is_one = "" in self._layout.shapes
        if is_one and len(messages) != 1:
            raise ValueError(
                f"it holds {len(messages)} records, and a card with `layout` reads one from each message. "
                "To read a list, put the layout under `record_types`."
            )
        for message in messages:
            if message.unreadable:
                raise ValueError(("" if is_one else f"its {self.locate(message)}: ") + message.unreadable)
        return messages[0].value if is_one else [message.value for message in messages]

    def parse_all(self, messages: Sequence[Message]) -> list[Any] | None:
        bodies = self._unparsed_bodies(messages)
        if bodies and self._compiled and self._runs and self.options.line_end != "none":
            return self._runs.one_in_each(list(bodies))
        if not bodies or not self._compiled or "" not in self._compiled.shapes:
            return None
        if self.options.line_end != "none" and not self._compiled.is_raw:
            bodies = list(map(bytes.rstrip, bodies, repeat(b"\r\n")))
        joined = b"".join(bodies)
        if b"\n" in joined or b"\r" in joined or codecs.BOM_UTF8 in joined:
            return None
        trail = Trail(self.options, "the body", None)
        reader = FixedReader(self._layout, self.options, self.charset, trail, "the body")
        return [message.value for message in reader.of_one_shape(list(bodies))] or None

    def _messages_in(self, body: bytes) -> list[Message]:
        try:
            return self._gathered(body, ())
        except AdapterError as error:
            reason = str(error)
        if element := self.options.element:
            # One element that was taken from its file has its headers, but not their trailers.
            with suppress(AdapterError):
                messages = self._gathered(body, self._layout.above(element))
                value = messages[0].value if len(messages) == 1 and not messages[0].unreadable else {}
                if len(messages) == 1 and not any(map(value.get, self._layout.outer_trailers(element))):
                    return messages
        raise ValueError(reason)

    def _gathered(self, body: bytes, may_stay_open: Collection[str]) -> list[Message]:
        trail = Trail(self.options, "the body", None)
        return [
            m for batch in self._batches(io.BytesIO(body), "the body", trail, may_stay_open) for m in batch
        ]

    def render(self, value: Any) -> bytes:
        return self._body_writer.body(value)

    def render_all(self, values: Sequence[Any]) -> list[bytes] | None:
        return self._body_writer.bodies(values) if self._compiled else None

    @cached_property
    def _body_writer(self) -> FixedWriter:
        return FixedWriter(self._layout, self.options, self.charset, None)

    def records(self, stream: BinaryIO, name: str, trail: Trail) -> Iterator[RecordBatch]:
        return self._batches(stream, name, trail, ())

    @cached_property
    def _runs(self) -> Runs | None:
        element = self.options.element
        codec = "latin-1" if self.options.widths_in == "bytes" else self.charset.working
        return Runs.of(self._layout, element, codec) if element and not self.charset.wide else None

    def _batches(
        self, stream: BinaryIO, name: str, trail: Trail, may_stay_open: Collection[str]
    ) -> Iterator[RecordBatch]:
        reader = FixedReader(self._layout, self.options, self.charset, trail, name, self._runs)
        batches = reader.batches(stream, may_stay_open)
        if self.options.element:
            return Elements(self._layout, self.options, self.charset, reader).batches(batches)
        return batches

    def writer(self, existing: BinaryIO | None, single: bool) -> RecordWriter:
        return FixedWriter(self._layout, self.options, self.charset, existing)
