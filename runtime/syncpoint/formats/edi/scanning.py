"""Cutting a stream into interchanges, and those at their envelope segments."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from syncpoint.formats.edi.envelopes import BREAKS, Standard
from syncpoint.formats.edi.plain_sets import PlainSets, plain_sets
from syncpoint.formats.edi.segments import Marks, Syntax

LONGEST_SEGMENT = 4 * 2**20
_HEADER = 1000
_FILLER = re.compile(r"(?:[ \t\r\n\0\x1a]|\xef\xbb\xbf)*+")


class Hopeless(ValueError):
    """Nothing that follows can be read."""


class Piece(msgspec.Struct, gc=False):
    """An envelope segment, with the segments that follow it up to the next."""

    wire: str
    segments: int
    is_cut: bool = False
    """It is over the size limit, and this is only its start."""


class _Patterns(NamedTuple):
    end: Callable[[str, int], re.Match[str] | None]
    split: Callable[[str], list[str]]
    blanks: re.Pattern[str]


@lru_cache(maxsize=64)
def _patterns(standard: Standard, marks: Marks) -> _Patterns:
    end, between = re.escape(marks.segment), re.escape(marks.element)
    blank = r"[ \t\r\n]"
    data = f"(?:[^{end}{re.escape(marks.release)}]|{re.escape(marks.release)}{BREAKS}.)"
    trailer = (
        BREAKS.join([*standard.trailer, between]) + f"{data if marks.release else f'[^{end}]'}*+(?={end})"
    )
    starts = "|".join(BREAKS.join(tag) for tag in standard.starts)
    tags = [standard.set_header, standard.set_trailer, standard.group_header, standard.group_trailer]
    return _Patterns(
        re.compile(f"{end}{blank}{{0,200}}+(?:({trailer})|(?={starts}))", re.DOTALL).search,
        re.compile(f"{end}(?=(?:{'|'.join(tags)}|{standard.trailer}|TA1){between})").split,
        re.compile(f"{end}{blank}+"),
    )


class Scanner:
    def __init__(self, chunks: Iterator[bytes], standard: Standard, limit: int, offset: int = 0) -> None:
        self._chunks, self.standard, self._limit = chunks, standard, limit
        self._text, self._at, self._base = "", 0, offset

    @property
    def offset(self) -> int:
        return self._base + self._at

    def _more(self) -> bool:
        for chunk in filter(None, self._chunks):
            self._text, self._base = self._text[self._at :] + chunk.decode("latin-1"), self.offset
            self._at = 0
            return True
        return False

    def ahead(self) -> str:
        """The start of what follows, past any filler. It is empty at the end."""
        while True:
            self._at = filler.end() if (filler := _FILLER.match(self._text, self._at)) else self._at
            if len(self._text) - self._at >= _HEADER or not self._more():
                return self._text[self._at : self._at + _HEADER]

    def skip(self, count: int) -> None:
        self._at += count

    def other_text(self) -> Piece:
        """All up to the next interchange."""
        kept, size, first = list[str](), 0, 1
        while True:
            found = self.standard.next_start.search(self._text, self._at + first)
            # The start of an interchange may be split between two chunks.
            stop = found.start() if found else max(self._at + first, len(self._text) - 20)
            if size <= self._limit:
                kept.append(self._text[self._at : stop])
            size, self._at, first = size + stop - self._at, stop, 0
            if found or not self._more():
                break
        if not found:
            kept.append(self._text[self._at :])
            self._at = len(self._text)
        wire = "".join(kept)
        return Piece(wire, 1) if len(wire) <= self._limit else Piece(wire[:_HEADER], 1, True)

    def pieces(self, syntax: Syntax) -> Iterator[Piece | PlainSets]:
        """Of the interchange whose header starts here. Released characters are hidden."""
        end = syntax.marks.segment
        held, size, ends = list[str](), 0, 0
        for block in self._blocks(syntax):
            rest, *wires = self._split(block, syntax.marks)
            if size <= self._limit:
                held.append(rest)
            size, ends = size + len(rest), ends + rest.count(end)
            if wires:
                yield self._piece("".join(held), ends + 1)
                last = wires.pop()
                piece = self._piece if len(block) > self._limit else Piece
                yield from [piece(w, w.count(end) + 1) if type(w) is str else w for w in wires]
                held, size, ends = [last], len(last), last.count(end)
        yield self._piece("".join(held), ends + 1)

    def _split(self, block: str, marks: Marks) -> list[Any]:
        """Before each envelope segment. PlainSets may stand for some parts, but not the first or the last."""
        split = _patterns(self.standard, marks).split
        start = marks.segment + self.standard.set_header + marks.element
        first, last = block.find(start), block.rfind(start)
        may_be_plain = first < last and len(block) <= self._limit
        if may_be_plain and (sets := plain_sets(self.standard, marks, block[first:last])):
            return [*split(block[:first]), sets, *split(block[last:])[1:]]
        return split(block)

    def _piece(self, wire: str, segments: int) -> Piece:
        return Piece(wire, segments) if len(wire) <= self._limit else Piece(wire[:_HEADER], segments, True)

    def _blocks(self, syntax: Syntax) -> Iterator[str]:
        """Whole segments. Each block but the first starts with a terminator, and none ends with one."""
        marks, find_end = syntax.marks, _patterns(self.standard, syntax.marks).end
        while True:
            text, at = self._text, self._at
            found = find_end(text, at)
            while found and self._is_released(found.start(), marks):
                found = find_end(text, found.start() + 1)
            if found:
                stop = found.end() if found[1] else found.start()
                self._at = stop + 1
                yield self._tidy(text[at:stop], syntax)
                return
            stop = text.rfind(marks.segment, at)
            while stop > at and self._is_released(stop, marks):
                stop = text.rfind(marks.segment, at, stop)
            if stop > at:
                self._at = stop
                yield self._tidy(text[at:stop], syntax)
            if len(text) - self._at > LONGEST_SEGMENT:
                raise Hopeless(
                    f"the segment at byte {self.offset:,} is longer than {LONGEST_SEGMENT:,} bytes."
                )
            if not self._more():
                rest, self._at = self._text[self._at :].rstrip(" \t\r\n\0\x1a"), len(self._text)
                yield self._tidy(rest, syntax).removesuffix(marks.segment)
                return

    def _is_released(self, at: int, marks: Marks) -> bool:
        count = 0
        while marks.release and at > self._at and self._text[at - 1] in (marks.release, "\r", "\n"):
            if self._text[at - 1] == marks.segment:
                break
            at -= 1
            count += self._text[at] == marks.release
        return count % 2 == 1

    def _tidy(self, block: str, syntax: Syntax) -> str:
        end = syntax.marks.segment
        for line_end in "\r\n":
            if line_end != end:
                block = block.replace(line_end, "")
        block = syntax.hide_released(block)
        if end in "\r\n" or f"{end} " in block or f"{end}\t" in block:
            block = _patterns(self.standard, syntax.marks).blanks.sub(lambda _: end, block)
            # A blank line may be split between two blocks.
            block = block.removesuffix(end) if end in "\r\n" else block
        return block
