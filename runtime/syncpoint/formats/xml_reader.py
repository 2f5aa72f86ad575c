"""Finding the records of an XML document, and dropping each from memory once it is read."""

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from lxml import etree

from syncpoint.adapter import AdapterError, Message
from syncpoint.adapter.cards import RecordBatch
from syncpoint.formats.blocks import too_large
from syncpoint.formats.bookmarks import Trail
from syncpoint.formats.charset import Charset
from syncpoint.formats.fields import suggestion
from syncpoint.formats.options import FormatOptions
from syncpoint.formats.spellings import shown
from syncpoint.formats.xml_parser import Parser
from syncpoint.formats.xml_values import Converter

_BATCH_BYTES = 2**16


class _Context(NamedTuple):
    depth: int
    """It lasts until the element at this depth ends."""
    value: Any
    fault: str | None


class XmlReader:
    def __init__(
        self, stream: BinaryIO, name: str, options: FormatOptions, charset: Charset, converter: Converter
    ) -> None:
        self._name, self._options, self._converter = name, options, converter
        self._parser = Parser(stream, name, options, charset)
        self._wanted = {name: path.split("/") for name, path in options.xml.context.items()}
        self._path: list[str] = []
        self._open: list[tuple[str, Any, int]] = []
        """Context elements that are still being read, each with its name and depth."""
        self._context: dict[str, _Context] = {}

    def document(self) -> dict[str, Any]:
        """The root as the only record. Raises ValueError too."""
        events = iter(self._parser)
        _, root = next(events)
        self._require_root(self._converter.names[root.tag])
        for _ in events:
            pass
        return self._converter.record(root)

    def batches(self, trail: Trail) -> Iterator[RecordBatch]:
        element = self._options.xml.element
        done, earlier = trail.learned or (0, element)
        if earlier != element:
            raise AdapterError(
                f'{self._name} was partly read by the element "{earlier}". '
                "Change the card back, or read the file again from the top."
            )
        messages: list[Message] = []
        count = position = start = 0

        def batch() -> RecordBatch:
            offset, before = self._parser.offset, count - len(messages)
            return RecordBatch(
                messages, lambda index: trail.bookmark(offset, 1, [before + index + 1, element])
            )

        try:
            for record, line in self._records():
                count, position = count + 1, max(line, position + 1)
                if count > done:
                    messages.append(self._message(record, position))
                    if position != line:
                        messages[-1].receipt = f"record {count} (line {line})"
                    if self._parser.offset - start > _BATCH_BYTES:
                        yield batch()
                        messages, start = [], self._parser.offset
        except AdapterError:
            yield batch()
            raise
        yield batch()

    def _records(self) -> Iterator[tuple[Any, int]]:
        steps = (self._options.xml.element or "").split("/")
        parser, path, names = self._parser, self._path, self._converter.names
        strangers: set[str] = set()
        record, line = None, 0
        for event, element in parser:
            if record is not None:
                if element is not record:
                    continue
                yield record, line
                record = None
            elif event == "start":
                path.append(names[element.tag])
                if len(path) == 1:
                    self._require_root(path[0])
                if path[-len(steps) :] == steps:
                    record, line = element, parser.record_line
                    self._close_around(element)
                    continue
                self._open += [
                    (n, element, len(path)) for n, p in self._wanted.items() if path[-len(p) :] == p
                ]
                is_expected = len(path) == 1 or path[-1] in steps[:-1] or any(d > 1 for _, _, d in self._open)
                if not (line or is_expected) and len(strangers) < 100:
                    strangers.add(path[-1])
                continue
            self._leave(element)
        if strangers and not line:
            raise self._no_records(steps, strangers)

    def _require_root(self, name: str) -> None:
        root = (self._options.xml.root or name).split("/")[0]
        if name != root:
            raise AdapterError(
                f'{self._name} has the root {shown(name)}, but the card\'s `root` is "{root}".'
            )

    def _no_records(self, steps: list[str], strangers: set[str]) -> AdapterError:
        """A misspelt element or a wrong document must not pass for a day with no orders."""
        local = steps[-1].rpartition(":")[2]
        hint = suggestion(steps[-1], strangers - {steps[-1]})
        if foreign := [name for name in strangers if name.endswith((f"}}{local}", f":{local}"))]:
            hint = f' It has "{min(foreign)[:200]}": correct `namespaces`.'
        elif steps[-1] in strangers:
            hint = f' "{steps[-1]}" is under another element.'
        others = ", ".join(map(shown, sorted(strangers)[:10]))
        hint = hint or f" It has {others}. If a document may hold only those, name them in `context`."
        return AdapterError(f'{self._name} has no element "{"/".join(steps)}".{hint}')

    def _close_around(self, record: Any) -> None:
        """An element around a record gives what it holds before its first record."""
        for name, element, depth in self._open:
            branch = next(a for a in (record, *record.iterancestors()) if a.getparent() is element)
            self._keep(name, depth, element, element[: element.index(branch)])
        self._open = []

    def _keep(self, name: str, depth: int, element: Any, children: list[Any] | None = None) -> None:
        try:
            self._context[name] = _Context(depth, self._converter.context(name, element, children), None)
        except ValueError as error:
            self._context[name] = _Context(depth, None, f'its "{name}" could not be read: {error}')

    def _leave(self, element: Any) -> None:
        depth = len(self._path)
        self._path.pop()
        if self._wanted:
            self._context = {name: kept for name, kept in self._context.items() if kept.depth < depth}
            while self._open and self._open[-1][1] is element:
                self._keep(self._open.pop()[0], depth - 1, element)
        if not self._open and depth > 1:
            # The parser may still be adding to the tail, so the element itself goes with the next one.
            element.clear(keep_tail=True)
            parent = element.getparent()
            while element.getprevious() is not None:
                del parent[0]
            self._parser.held = 0

    def _message(self, record: Any, position: int) -> Message:
        body = etree.tostring(record, encoding="utf-8", with_tail=False)
        try:
            if len(body) > self._options.message_size:
                raise ValueError(too_large(self._options.message_size))
            row = self._converter.record(record)
            for name in self._wanted:
                if name in row:
                    raise ValueError(f'it has its own "{name}". Use another name in `context`.')
                row[name] = self._context_for(name)
        except ValueError as error:
            return Message(body, position, unreadable=str(error))
        return Message(body, position, row)

    def _context_for(self, name: str) -> Any:
        if (kept := self._context.get(name)) is None:
            if name in self._options.xml.optional:
                return None
            raise ValueError(
                f'no "{self._options.xml.context[name]}" comes before it or encloses it. '
                f'If it may be absent, add "{name}" to `optional`.'
            )
        if kept.fault:
            raise ValueError(kept.fault)
        return kept.value
