"""JSON and JSON Lines."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

import msgspec

from syncpoint.adapter import UNPARSED, AdapterError, Format, Message, RecordWriter
from syncpoint.formats.kit import (
    FAULTS,
    BodyFormat,
    Charset,
    JsonValues,
    Lines,
    LineWriter,
    MessageColumns,
    OnlyBodyWriter,
    Overlong,
    RecordBatch,
    Shape,
    Trail,
    Verbatim,
    body_of,
    column,
    decoder_for,
    each_or_refuse,
    from_json,
    is_verbatim,
    require_json,
    require_json_each,
    require_shallow,
    size_of,
    to_json,
    to_json_each,
)


def _as_utf8(body: bytes, charset: Charset) -> bytes:
    return body if body.isascii() and not charset.wide else charset.decode(body).encode()


class _JsonBodies(BodyFormat):
    content_type = "application/json"
    json_bodies = True
    open_fields = True
    _decoder: tuple[Shape, Callable[[bytes], Any]] | None = None

    def carries(self, other: Format) -> bool:
        return other.name == "bytes" or (isinstance(other, _JsonBodies) and self.same_encoding(other))

    def parse(self, body: bytes) -> Any:
        return from_json(_as_utf8(body, self.charset), self.options.nesting)

    def parse_all(self, messages: Sequence[Message]) -> list[Any] | None:
        try:
            rest = iter(JsonValues(self._plain_bodies(messages)))
        except FAULTS:
            return None
        values: list[Any] = []
        while len(values) < len(messages):
            try:
                values.extend(rest)
            except FAULTS:
                values.append(UNPARSED)
        return values

    def decode_on_demand(self, messages: Sequence[Message], shape: Shape) -> Sequence[Any] | None:
        if self.options.fields:
            return None
        try:
            bodies = self._plain_bodies(messages)
            if shape is None:
                return JsonValues(bodies)
            if not all(map(bytes.isascii, bodies)):
                b"\n".join(bodies).decode()
        except ValueError:
            return None
        if self._decoder is None or self._decoder[0] is not shape:
            self._decoder = shape, decoder_for(shape)
        return JsonValues(bodies, self._decoder[1])

    def _plain_bodies(self, messages: Sequence[Message]) -> Sequence[bytes]:
        """Raises ValueError if any needs a closer look."""
        if not self.charset.utf8 or (bodies := self._unparsed_bodies(messages)) is None:
            raise ValueError("not plain")
        require_shallow(bodies, self.options.nesting)
        return bodies

    def render(self, value: Any) -> bytes:
        body = to_json(value)
        return body if self.charset.codec == "utf-8" else self.charset.encode(body.decode())

    def render_all(self, values: Sequence[Any]) -> Sequence[bytes] | None:
        types = set(map(type, values))
        if self.charset.codec != "utf-8" or any(issubclass(kind, bytes | Verbatim) for kind in types):
            return None
        try:
            return to_json_each(values)
        except FAULTS:
            return None


class Json(_JsonBodies):
    whole_file = True
    gathers = True

    def records(self, stream: BinaryIO, name: str, trail: Trail) -> Iterator[RecordBatch]:
        for batch in trail.whole(stream):
            if self.charset.utf8 and batch[0].body:
                batch[0].body = batch[0].body.removeprefix(codecs.BOM_UTF8)
            yield batch

    def writer(self, existing: BinaryIO | None, single: bool) -> RecordWriter:
        if single and not size_of(existing, self.charset):
            return OnlyBodyWriter("the file already holds its one JSON value.")
        return _ArrayWriter(existing, self.charset)


class JsonLines(_JsonBodies):
    def records(self, stream: BinaryIO, name: str, trail: Trail) -> Iterator[RecordBatch]:
        for block in trail.blocks(stream):
            if isinstance(block, Overlong):
                yield trail.passed(block, 1, [block.message(trail.line, self.options.message_size)])
                continue
            # Both give the same lines, and `split` is several times quicker.
            lines = block.splitlines() if b"\r" in block else block.removesuffix(b"\n").split(b"\n")
            if not self.charset.wide and all(lines) and not any(map(bytes.isspace, lines)):
                numbers = range(trail.line, trail.line + len(lines))
                batch: Sequence[Message] = MessageColumns(len(lines), body=Lines.of(lines), position=numbers)
            else:
                numbered = enumerate(lines, trail.line)
                batch = [Message(self.charset.to_body(line), n) for n, line in numbered if line.strip()]
            yield trail.passed(block, len(lines), batch)

    def writer(self, existing: BinaryIO | None, single: bool) -> RecordWriter:
        return LineWriter(existing, self.charset, self._line)

    def _line(self, message: Message) -> bytes:
        line = self.charset.to_working(body_of(message)).rstrip(b"\r\n")
        if not line.strip():
            raise ValueError("its body is empty, and readers of JSON Lines skip an empty line.")
        if (b"\n" not in line and b"\r" not in line) or is_verbatim(message):
            return line
        body = _as_utf8(body_of(message), self.charset)
        try:
            require_json(body)
        except ValueError:
            raise ValueError(
                "its body has several lines and is not one JSON value, so it cannot be one line of JSON "
                "Lines. To write bodies as they are, set `format: bytes`."
            ) from None
        return msgspec.json.format(body, indent=-1).decode().encode(self.charset.working)


class _ArrayWriter(RecordWriter):
    def __init__(self, existing: BinaryIO | None, charset: Charset) -> None:
        self._charset = charset
        self._lead = charset.mark + charset.from_working(b"[")
        self._has_items = False
        if existing is not None and (size := size_of(existing, charset)):
            self._lead = b""
            self._go_on(existing, size)

    def _go_on(self, existing: BinaryIO, size: int) -> None:
        charset = self._charset
        existing.seek(0)
        head = existing.read(4096).decode(charset.codec, "replace").lstrip("\ufeff \t\r\n")
        start = existing.seek(max(size - 4096, 0))
        tail = existing.read()
        blanks = tuple(charset.from_working(blank) for blank in (b" ", b"\t", b"\r", b"\n"))

        def trimmed(data: bytes) -> bytes:
            while data.endswith(blanks):
                data = data[: -len(blanks[0])]
            return data

        tail, closer = trimmed(tail), charset.from_working(b"]")
        if not head.startswith("[") or not tail.endswith(closer):
            raise AdapterError(
                "it does not hold a JSON array, so nothing can be added to it. "
                "Use `format: jsonl` for a file that grows, or `on_success: replace`."
            )
        tail = trimmed(tail.removesuffix(closer))
        self._has_items = not tail.endswith(charset.from_working(b"["))
        existing.seek(start + len(tail))

    def write(self, messages: Sequence[Message]) -> bytes:
        items = self._as_they_are(messages) or each_or_refuse(self._item, messages)
        data = (b",\n" if self._has_items else b"\n") + b",\n".join(items) if items else b""
        lead, self._lead = self._lead, b""
        self._has_items |= bool(items)
        return lead + self._charset.from_working(data)

    def _as_they_are(self, messages: Sequence[Message]) -> list[bytes] | None:
        bodies = column(messages, "body")
        if not (self._charset.utf8 and all(bodies)):
            return None
        try:
            b"\n".join(bodies).decode()
            require_json_each(bodies)
        except FAULTS:
            return None
        return list(map(bytes.strip, bodies))

    def _item(self, message: Message) -> bytes:
        body = body_of(message)
        try:
            require_json(_as_utf8(body, self._charset))
        except ValueError as error:
            raise ValueError(
                f"a JSON array cannot hold its body, because {error} "
                "To write bodies as they are, set `format: bytes`."
            ) from None
        item = self._charset.to_working(body).strip()
        return item.removeprefix(codecs.BOM_UTF8) if self._charset.utf8 else item

    def ending(self) -> bytes:
        return self._lead + self._charset.from_working(b"\n]\n" if self._has_items else b"]\n")
