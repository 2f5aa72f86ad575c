"""Segments as text and as values.

"Wire" text is the text as it was sent, with each byte as one character. The code works on wire text, because
a separator may be a byte that the character set does not have. Only elements are decoded.
"""

import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import chain, filterfalse, islice, repeat
from typing import Any, NamedTuple

from syncpoint.formats.edi.faults import Fault, Faulty
from syncpoint.formats.kit import kind_of, written

Segment = dict[str, Any]
TAG = re.compile(r"[A-Z][A-Z0-9]{1,2}")
BETWEEN = "\n"
"""No element can hold it, not even released."""
_STAND_IN = 0xE000
"""Added to a released character, so that no split sees it. No byte is that high."""
_OVER_ASCII = ("ascii", "utf-8", "iso8859", "cp125")
_LONGEST_NUMBER = 100
_LARGE = 10**_LONGEST_NUMBER


class Marks(NamedTuple):
    element: str
    component: str
    segment: str
    repetition: str = ""
    release: str = ""

    def checked(self) -> "Marks":
        used = [mark for mark in self if mark]
        if not all(self[:3]) or any(len(mark) > 1 or ord(mark) > 255 for mark in used):
            raise ValueError("each separator must be one character of one byte.")
        if len(set(used)) < len(used):
            raise ValueError("the separators must all differ.")
        if any(mark.isascii() and (mark.isalnum() or mark == " ") for mark in used):
            raise ValueError("a letter, a digit or a space cannot be a separator.")
        if {"\r", "\n"} & {self.element, self.component, self.repetition, self.release}:
            raise ValueError("a line end can only end a segment.")
        return self


class Syntax:
    """Reads and writes segments with one set of separators, in one character set."""

    def __init__(self, marks: Marks, codec: str, doubts_utf8: bool) -> None:
        self.marks, self.codec, self.doubts_utf8 = marks, codec, doubts_utf8
        used = [mark for mark in marks if mark]
        # The release character comes first: in `??+` the plus is a separator.
        released = dict.fromkeys([marks.release, *used]) if marks.release else {}
        self._released = [(marks.release + mark, chr(_STAND_IN + ord(mark))) for mark in released]
        self._hide = re.compile("|".join(re.escape(pair) for pair, _ in self._released)).sub
        self._as_text = {_STAND_IN + ord(mark): mark for mark in released}
        self._escapes = {ord(mark): marks.release + mark for mark in used}
        self._special = re.compile(f"[{re.escape(''.join(used))}\r\n]").search
        self._other_special = re.compile(f"[{re.escape(''.join(used[1:]))}\r\n]").search
        end, between = re.escape(marks.segment), re.escape(marks.element)
        self._odd_tag = re.compile(f"{end}(?!{TAG.pattern}[{between}{end}])").search
        self._odd_or_binary = re.compile(f"{end}(?!(?!BIN|BDS){TAG.pattern}[{between}{end}])").search

    def hide_released(self, wire: str) -> str:
        if self.marks.release and self.marks.release in wire:
            return self._hide(_stand_in, wire)
        return wire

    def as_sent(self, wire: str) -> bytes:
        if not wire.isascii():
            for pair, stand_in in self._released:
                wire = wire.replace(stand_in, pair)
        return wire.encode("latin-1")

    # Reading

    def read_set(self, wire: str) -> list[Segment]:
        """From its header to its trailer, with no terminator after that. Raises Faulty."""
        if odd := self._odd_tag(wire):
            number = wire.count(self.marks.segment, 0, odd.end()) + 1
            start = wire[odd.end() :].partition(self.marks.segment)[0].partition(self.marks.element)[0][:20]
            raise Faulty(Fault("bad tag", f"{start!a} is not the tag of a segment.", number, "???"))
        return self.segments_in(wire)

    def has_sound_tags(self, wire: str) -> bool:
        """Whether `read_set` will find no bad tag, nor any binary data."""
        return not self._odd_or_binary(wire)

    def has_sound_text(self, wire: str, sent: bytes) -> bool:
        """Whether `read_set` will find no bad character. `sent` is the wire `as_sent`."""
        release = self.marks.release
        # A few encodings, such as UTF-7, can fail on ASCII bytes.
        is_ascii = wire.isascii() or (sent.isascii() and self.codec.startswith(_OVER_ASCII))
        if not is_ascii or (release and release in wire):
            try:
                for text in wire.split(self.marks.segment):
                    if not text.isascii() or (release and release in text):
                        self.read(text)
            except Faulty:
                return False
        return True

    def segments_in(self, wire: str) -> list[Segment]:
        """As `read_set`, where the tags are known to be sound."""
        between, component, end, repetition, release = self.marks
        texts = wire.split(end)
        segments: list[Segment]
        segments = [{"tag": (parts := text.split(between)).pop(0), "elements": parts} for text in texts]
        # Neither mark can be the terminator, so that stands in for one which is not in use.
        repetition, release = repetition or end, release or end
        has_marks = (repetition != end and repetition in wire) or (release != end and release in wire)
        is_plain = wire.isascii() and not has_marks
        if is_plain and component not in wire:
            return segments
        for index, text in enumerate(texts):
            if not (is_plain or (text.isascii() and repetition not in text and release not in text)):
                segments[index] = self.read(text, index + 1)
            elif component in text:
                elements = segments[index]["elements"]
                for at, element in enumerate(elements):
                    if component in element:
                        elements[at] = element.split(component)
        return segments

    def read(self, wire: str, number: int = 0) -> Segment:
        tag, *texts = wire.split(self.marks.element)
        repetition, elements = self.marks.repetition, list[Any]()
        try:
            for text in texts:
                if repetition and repetition in text:
                    elements.append({"repeats": list(map(self._read_element, text.split(repetition)))})
                else:
                    elements.append(self._read_element(text))
        except ValueError as error:
            raise Faulty(Fault("bad character", str(error), number, tag, len(elements) + 1)) from None
        return {"tag": tag, "elements": elements}

    def _read_element(self, wire: str) -> str | list[str]:
        component = self.marks.component
        return list(map(self.text, wire.split(component))) if component in wire else self.text(wire)

    def text(self, wire: str) -> str:
        """Raises ValueError."""
        if (release := self.marks.release) and release in wire:
            # Any character may be released. But a released space means that the sender forgot to escape the
            # release character.
            if f"{release} " in wire or wire.endswith(release):
                raise ValueError(f'"{release}" escapes nothing here. To use it as text, write it twice.')
            wire = wire.replace(release, "")
        if wire.isascii():
            return wire
        data = wire.translate(self._as_text).encode("latin-1")
        try:
            text = data.decode(self.codec)
        except UnicodeDecodeError as error:
            raise ValueError(
                f"the byte 0x{data[error.start]:02x} is not valid {self.codec}. "
                "Set `encoding` to the one that the partner uses."
            ) from None
        if self.doubts_utf8 and not data.isascii() and "\ufffd" not in data.decode(errors="replace"):
            raise ValueError(
                f"the header says {self.codec}, but this looks like UTF-8. Set `encoding` to the right one."
            )
        return text

    # Writing

    def write(self, tag: str, elements: Sequence[Any]) -> str:
        """With no terminator. Raises ValueError."""
        between = self.marks.element
        try:
            text = between.join([tag, *[e if type(e) is str else plain_text(e) for e in elements]])
        except ValueError:
            pass
        else:
            if text.isascii() and text.count(between) == len(elements) and not self._other_special(text):
                return text.rstrip(between)
        texts = [tag]
        try:
            for element in elements:
                is_plain = type(element) is str and element.isascii() and not self._special(element)
                texts.append(element if is_plain else self._write_element(element))
        except ValueError as error:
            raise ValueError(f"element {len(texts)} of {tag}: {error}") from None
        return _joined(texts, self.marks.element)

    def write_all(self, tags: list[str], elements: list[list[Any]]) -> list[str]:
        """As `write` for each, with BETWEEN for the element separator. Its ValueError names no place."""
        flat = list(chain.from_iterable(elements))
        texts = [e if type(e) is str else "" if type(e) in (list, dict) else plain_text(e) for e in flat]
        if not (joined := "".join(texts)).isascii() or self._special(joined):
            distinct = set(texts)
            odd = chain(filterfalse(str.isascii, distinct), filter(self._special, distinct))
            texts = list(map({text: self.wire(text) for text in odd}.get, texts, texts))
        if not {list, dict}.isdisjoint(map(type, flat)):
            pairs = zip(flat, texts, strict=True)
            texts = [self._write_element(e) if type(e) in (list, dict) else text for e, text in pairs]
        rests = map(BETWEEN.join, map(islice, repeat(iter(texts)), map(len, elements)))
        return list(map(str.rstrip, map(BETWEEN.join, zip(tags, rests, strict=True)), repeat(BETWEEN)))

    def _write_element(self, element: Any, may_repeat: bool = True) -> str:
        if may_repeat and isinstance(element, dict) and element.keys() == {"repeats"}:
            if not isinstance(repeats := element["repeats"], list):
                raise ValueError(f'"repeats" must be a list, not {kind_of(repeats)}.')
            if len(repeats) > 1 and not self.marks.repetition:
                raise ValueError("it repeats, which needs X12 version 004020 or EDIFACT syntax 4.")
            return _joined([self._write_element(each, False) for each in repeats], self.marks.repetition)
        if isinstance(element, list):
            return _joined(list(map(self.wire, element)), self.marks.component)
        return self.wire(element)

    def wire(self, value: Any) -> str:
        """Raises ValueError."""
        text = plain_text(value)
        try:
            wire = text if text.isascii() else text.encode(self.codec).decode("latin-1")
        except UnicodeEncodeError as error:
            raise ValueError(
                f"the character {text[error.start]!a} cannot be written in {self.codec}."
            ) from None
        if not (special := self._special(wire)):
            return wire
        if "\r" in wire or "\n" in wire:
            raise ValueError("its text has a line end, which EDI cannot hold.")
        if not self.marks.release:
            raise ValueError(
                f"its text has the separator {special[0]!a}, which cannot be escaped. "
                "Replace it, or state other `separators`."
            )
        return wire.translate(self._escapes)


@lru_cache(maxsize=64)
def syntax_of(marks: Marks, codec: str, doubts_utf8: bool = False) -> Syntax:
    return Syntax(marks, codec, doubts_utf8)


def plain_text(value: Any) -> str:
    """Raises ValueError."""
    if type(value) is int and -_LARGE < value < _LARGE:
        return str(value)
    if type(value) is Decimal and len(text := str(value)) < 50 and text.replace(".", "").isdigit():
        return text
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, date) and not isinstance(value, datetime):
        return f"{value.year:04}{value:%m%d}"
    if isinstance(value, bool) or not isinstance(value, (int, Decimal, float)):
        raise ValueError(f"expected text, a number or a date, not {kind_of(value)}.")
    number = Decimal(written(value) if isinstance(value, float) else value)
    if not number.is_finite() or abs(number.adjusted()) > _LONGEST_NUMBER:
        raise ValueError("this number does not fit an element.")
    return format(number, "zf")


def _stand_in(released: re.Match[str]) -> str:
    return chr(_STAND_IN + ord(released[0][1]))


def _joined(texts: list[str], mark: str) -> str:
    """Both standards forbid a separator with nothing after it."""
    while texts and not texts[-1]:
        texts.pop()
    return mark.join(texts)
