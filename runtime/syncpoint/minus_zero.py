"""Arithmetic can give zero a sign, which no reader of JSON expects."""

import re

_REST = rb"(?:\.0++)?+(?:[eE][+-]?\d++)?+[,\]}\n]"
_MINUS_ZERO = re.compile(rb"-(?<![eE]-)(?=0" + _REST + b")")
# A pattern that starts with two fixed bytes is far quicker to search for among dates and references.
_SUSPECT = re.compile(b"-0" + _REST)
_TEXT_OR_MINUS_ZERO = re.compile(rb'("(?:[^"\\]++|\\.)*+")|' + _MINUS_ZERO.pattern)


def without_minus_zero(text: bytes) -> bytes:
    is_suspect = b"-" in text and _SUSPECT.search(text)
    return _TEXT_OR_MINUS_ZERO.sub(rb"\1", text) if is_suspect else text
