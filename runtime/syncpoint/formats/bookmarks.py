"""Bookmarks: a reader's position after a record, and what the reader needs to resume there."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, BinaryIO

from syncpoint.adapter import AdapterError, Message
from syncpoint.adapter.cards import RecordBatch
from syncpoint.formats.blocks import Overlong, blocks, chunks, whole
from syncpoint.formats.charset import Charset
from syncpoint.formats.options import FormatOptions

VERSION = 1


class Trail:
    """Tracks a reader's position in a file.

    It does a little work for each batch, and none for each record.
    """

    def __init__(self, options: FormatOptions, name: str, after: Mapping[str, Any] | None) -> None:
        self._options, self._name = options, name
        self._charset = charset = Charset(options.encoding)
        # In a wide encoding, an offset counts the text's UTF-8 bytes. So it is not valid for another
        # encoding.
        self._format = f"{options.name} in {charset.codec}" if charset.wide else options.name
        self.offset, self.line = 0, 1
        self.learned: Any = None
        if after is None:
            return
        if after["version"] > VERSION:
            raise AdapterError(
                f"the read position in {name} was stored by a newer Syncpoint (version {after['version']}, "
                f"and this one knows {VERSION}). Upgrade Syncpoint."
            )
        if after["format"] != self._format:
            raise AdapterError(
                f"{name} was partly read as {after['format']}, so it cannot be resumed as {self._format}. "
                "Change the card back, or read the file again from the top."
            )
        self.offset, self.line, self.learned = after["offset"], after["line"], after["learned"]

    def chunks(self, stream: BinaryIO) -> Iterator[bytes]:
        limit = self._options.message_size
        self.offset, rest = chunks(stream, self._name, self._charset, limit, self.offset)
        return rest

    def blocks(self, stream: BinaryIO) -> Iterator[bytes | Overlong]:
        return blocks(self.chunks(stream), self._options.message_size)

    def bookmark(self, offset: int, line: int, learned: Any) -> dict[str, Any]:
        return {
            "version": VERSION,
            "format": self._format,
            "offset": offset,
            "line": line,
            "learned": learned,
        }

    def passed(
        self,
        block: bytes | Overlong,
        lines: int,
        messages: Sequence[Message],
        learned: Callable[[int], Any] = lambda index: None,
    ) -> RecordBatch:
        """Move past a block with this many lines, which contained these records."""
        size, text = (block.size, b"") if isinstance(block, Overlong) else (len(block), block)
        return self.passed_lines(size, lines, partial(text.splitlines, keepends=True), messages, learned)

    def passed_lines(
        self,
        size: int,
        lines: int,
        split: Callable[[], Iterable[bytes]],
        messages: Sequence[Message],
        learned: Callable[[int], Any],
    ) -> RecordBatch:
        """`split` gives the lines with their ends, and is called only if a bookmark needs them."""
        offset, line = self.offset, self.line
        self.offset, self.line = offset + size, line + lines
        starts: list[int] = []

        def bookmark(index: int) -> dict[str, Any]:
            if index + 1 == len(messages):
                return self.bookmark(offset + size, line + lines, learned(index))
            following = messages[index + 1 : index + 2][0].position
            if not starts:
                starts.extend(accumulate(map(len, split()), initial=offset))
            return self.bookmark(starts[following - line], following, learned(index))

        return RecordBatch(messages, bookmark)

    def whole(self, stream: BinaryIO) -> Iterator[RecordBatch]:
        """The file as its only record."""
        if self.line == 1:
            message = whole(stream, self._options.message_size)
            size = len(message.body or b"")
            yield RecordBatch([message], lambda index: self.bookmark(size, 2, None))
