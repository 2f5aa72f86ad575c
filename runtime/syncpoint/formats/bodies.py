"""The code that all formats share to turn bodies into values and back."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import compress, count, repeat
from operator import is_
from typing import Any, BinaryIO

from msgspec.structs import replace

from syncpoint.adapter import UNPARSED, AdapterError, Format, Message, RecordWriter
from syncpoint.adapter.cards import RecordBatch
from syncpoint.adapter.columns import column, lacks, stated
from syncpoint.adapter.lines import Lines, any_longer
from syncpoint.adapter.wrapping import Wrappable
from syncpoint.formats.blocks import too_large
from syncpoint.formats.bookmarks import Trail
from syncpoint.formats.charset import Charset
from syncpoint.formats.compressed import any_says_gzip, inflated, says_gzip
from syncpoint.formats.fields import Fields
from syncpoint.formats.options import FormatOptions, Verbatim


class BodyFormat(Wrappable):
    whole_file = False
    tabular = False
    types_fields = False
    """It applies `fields` itself, as it reads."""

    def __init__(self, options: FormatOptions) -> None:
        self.name = options.name
        self.options = options
        self.charset = Charset(options.encoding)

    @abstractmethod
    def parse(self, body: bytes) -> Any:
        """Raises ValueError with the reason."""

    @abstractmethod
    def render(self, value: Any) -> bytes:
        """Raises ValueError with the reason."""

    def records(self, stream: BinaryIO, name: str, trail: Trail) -> Iterator[RecordBatch]:
        """Yield records from the trail's position. A batch may be empty."""
        yield from ()
        raise AdapterError(f'{name}: {self.name} is for messages, not files. State another "format".')

    def writer(self, existing: BinaryIO | None, single: bool) -> RecordWriter:
        raise AdapterError(f'a file cannot be written as {self.name}. State another "format".')

    def read(
        self, stream: BinaryIO, name: str, after: Mapping[str, Any] | None = None
    ) -> Iterator[RecordBatch]:
        return filter(None, self.records(stream, name, Trail(self.options, name, after)))

    def parse_all(self, messages: Sequence[Message]) -> list[Any] | None:
        """A quicker way, if the format has one. `parse` then gets each body whose value is UNPARSED."""
        return None

    def _unparsed_bodies(self, messages: Sequence[Message]) -> Sequence[bytes] | None:
        """For `parse_all`. None unless each message has a body to parse, within the limit."""
        if lacks(messages, "value", "unreadable"):
            bodies = column(messages, "body")
            bodies = bodies if isinstance(bodies, Lines) or all(bodies) else ()
        elif not lacks(messages, "value") and lacks(messages, "unreadable"):
            return None
        else:
            bodies = [m.body for m in messages if m.value is UNPARSED and m.body and m.unreadable is None]
        if not bodies or len(bodies) < len(messages) or any_longer(bodies, self.options.message_size):
            return None
        return bodies

    def render_all(self, values: Sequence[Any]) -> Sequence[bytes] | None:
        """A quicker way for a batch without a fault, if the format has one."""
        return None

    def locate(self, message: Message) -> str:
        return f"line {message.position}"

    def same_encoding(self, other: Format) -> bool:
        return isinstance(other, BodyFormat) and other.charset.codec == self.charset.codec

    def decode(self, messages: Sequence[Message]) -> tuple[list[Any], dict[int, str]]:
        reasons: dict[int, str] = {}
        is_packed = self.name != "bytes" and any_says_gzip(messages)
        values = None if is_packed else self._given_values(messages) or self.parse_all(messages)
        if values is None:
            values = [m.value for m in messages if m.value is not UNPARSED and m.unreadable is None]
        if len(values) != len(messages):
            values = [UNPARSED] * len(messages)
        for index in list(compress(count(), map(is_, values, repeat(UNPARSED)))):
            try:
                message = messages[index]
                values[index] = self._value(self._unpacked(message) if is_packed else message)
            except ValueError as error:
                values[index], reasons[index] = None, str(error)
        if self.options.fields and not self.types_fields:
            Fields(self.options).apply(values, reasons)
        return values, reasons

    def _given_values(self, messages: Sequence[Message]) -> list[Any] | None:
        """Those that their reader has given by field."""
        values = stated(messages, "value") if lacks(messages, "unreadable") else None
        return None if values is None else list(values)

    def glimpse(self, message: Message, bookmark: Mapping[str, Any] | None) -> Any:
        untyped = copy(self)
        untyped.options = dataclasses.replace(self.options, fields={})
        try:
            return untyped._value(self._unpacked(replace(message, unreadable=None)))
        except ValueError:
            return None

    def _unpacked(self, message: Message) -> Message:
        if not (message.body and says_gzip(message)) or message.value is not UNPARSED or message.unreadable:
            return message
        return replace(message, body=inflated(message.body, self.options.message_size))

    def _value(self, message: Message) -> Any:
        if message.unreadable is not None:
            raise ValueError(message.unreadable)
        if message.value is not UNPARSED:
            return message.value
        if message.body is None:
            return None
        if len(message.body) > self.options.message_size:
            raise ValueError(too_large(self.options.message_size))
        return self.parse(message.body)

    def encode(self, values: Sequence[Any]) -> tuple[Sequence[bytes], dict[int, str]]:
        reasons: dict[int, str] = {}
        bodies = self.render_all(values)
        if bodies is None:
            bodies = each = []
            for index, value in enumerate(values):
                try:
                    each.append(self._body(value))
                except ValueError as error:
                    each.append(b"")
                    reasons[index] = str(error)
        limit = self.options.message_size
        if any_longer(bodies, limit):
            reasons |= {index: too_large(limit) for index, body in enumerate(bodies) if len(body) > limit}
            bodies = [b"" if len(body) > limit else body for body in bodies]
        return bodies, reasons

    def _body(self, value: Any) -> bytes:
        if isinstance(value, bytes):
            return value
        return self.charset.encode(value) if isinstance(value, Verbatim) else self.render(value)
