"""A short way to read many small CSV documents, such as queue messages, as one table."""

import codecs
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate, chain, pairwise
from typing import Any

from syncpoint.formats.csv.header import Header, evident_header, folded, has_decimal_commas
from syncpoint.formats.csv.records import Splitter
from syncpoint.formats.csv.settings import CsvOptions
from syncpoint.formats.csv.syntax import DELIMITERS
from syncpoint.formats.kit import Charset, Fields, named

_LONGEST_HEADER = 2**14
_AT_ONCE = 500
"""Rows are gone through once for each column, so they must fit in the processor's cache."""


class PlainDocuments:
    def __init__(self, options: CsvOptions, charset: Charset) -> None:
        self._options, self._charset = options, charset
        self._header_in = lru_cache(32)(partial(evident_header, options=options, charset=charset))
        self._numeric = [name for name, kind in options.fields.items() if kind in ("decimal", "integer")]
        self._folded = set(map(folded, options.fields))

    def read(self, bodies: Sequence[bytes]) -> list[list[Any]] | None:
        """The rows of each. None if any has a fault, or a header that only its rows can show."""
        if self._charset.wide or self._options.skip_lines or self._options.escape:
            return None
        values = []
        for at in range(0, len(bodies), _AT_ONCE):
            if not (more := self._alike(bodies[at : at + _AT_ONCE])):
                return None
            values += more
        return values

    def _alike(self, bodies: Sequence[bytes]) -> list[list[Any]] | None:
        options, documents = self._options, list(map(bytes.splitlines, bodies))
        if not all(documents) or max(map(len, bodies)) > options.message_size:
            return None
        tops = {lines.pop(0) for lines in documents} if options.header else set()
        block = b"\n".join([*chain.from_iterable(documents), b""])
        if len(tops) > 1 or not all(documents):
            return None
        if options.header:
            header = self._header_in(top) if len(top := tops.pop()) < _LONGEST_HEADER else None
        else:
            header = self._unwritten_header(block)
        columns = header and Splitter(iter(()), 1, header, self._charset, options).columns(block)
        if not (header and columns):
            return None
        if not options.header and not self._folded.isdisjoint(map(folded, columns[0])):
            return None
        by_name, faults = dict(zip(header.names, columns, strict=True)), dict[int, str]()
        # A doubt that comes from another document can only cause a fault, never another value.
        doubts = header.decimal_commas or any(has_decimal_commas(by_name[name]) for name in self._numeric)
        fields = Fields(options, doubts)
        for name, kind in options.fields.items():
            if kind != "text":
                by_name[name] = fields.texts(name, by_name[name], faults)
        if faults:
            return None
        rows = named(by_name, zip(*by_name.values(), strict=True))
        return [rows[start:end] for start, end in pairwise(accumulate(map(len, documents), initial=0))]

    def _unwritten_header(self, block: bytes) -> Header | None:
        """For `header: false`, where only one delimiter can be meant."""
        options = self._options
        marks = options.delimiter or "".join(mark for mark in DELIMITERS if ord(mark) in block)
        if len(marks) != 1:
            return None
        if codecs.BOM_UTF8 in block or "sep=" in block.decode(self._charset.working, "replace").casefold():
            return None
        return self._header_in(marks.join("x" * len(options.fields)).encode(self._charset.working, "replace"))
