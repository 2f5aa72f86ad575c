"""Arithmetic can give zero a sign, which no reader of JSON expects."""

import re
from itertools import compress, count

_REST = rb"(?:\.0++)?+(?:[eE][+-]?\d++)?+(?![^,\]}\n])"
_MINUS_ZERO = re.compile(rb"-(?<![eE]-)(?=0" + _REST + b")")
# A pattern that starts with two fixed bytes is far quicker to search for among dates and references.
_SUSPECT = re.compile(b"-0" + _REST)
_TEXT_OR_MINUS_ZERO = re.compile(rb'("(?:[^"\\]++|\\.)*+")|' + _MINUS_ZERO.pattern)


def without_minus_zero(text: bytes) -> bytes:
    if b"-" not in text or not _SUSPECT.search(text):
        return text
    # Several times quicker than `sub` with a template. The split keeps each text, and drops each sign.
    lines = text.split(b"\n")
    for index in compress(count(), map(_SUSPECT.search, lines)):
        lines[index] = b"".join(filter(None, _TEXT_OR_MINUS_ZERO.split(lines[index])))
    return b"\n".join(lines)
