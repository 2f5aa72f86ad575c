"""JSON with exact numbers: integers and decimals, never floats."""

import math
import re
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from types import GenericAlias
from typing import Any, TypedDict

import msgspec

from syncpoint.adapter.cards import Shape
from syncpoint.adapter.lines import Lines
from syncpoint.minus_zero import without_minus_zero


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"JSON has no form for a {type(value).__name__}")


_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_encode_lines = msgspec.json.Encoder(decimal_format="number", enc_hook=_plain).encode_lines
_pack = msgspec.msgpack.Encoder(enc_hook=_plain).encode

_PACKED_NON_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_SLICE = 2**16

FAULTS = (ValueError, TypeError, ArithmeticError, RecursionError)
"""What the functions that take a whole batch raise. Those for one item raise ValueError, and say why."""


def to_json(value: Any) -> bytes:
    """Raises ValueError for a value that JSON cannot hold."""
    try:
        return to_json_each([value]).text[:-1]
    except RecursionError:
        raise ValueError("it is nested too deeply to be written as JSON.") from None
    except FAULTS as error:
        why = "it holds NaN or an infinity" if "non-finite" in str(error) else error
        raise ValueError(f"it cannot be written as JSON: {why}.") from None


def to_json_each(values: Sequence[Any]) -> Lines:
    lines = _encode_lines(values)
    # msgspec writes a float NaN as null. MessagePack keeps it, and is far quicker to search than the values.
    if b"null" in lines:
        try:
            suspect = bool(_PACKED_NON_FINITE.search(_pack(values)))
        except OverflowError:
            suspect = True
        if suspect and any(map(_holds_non_finite, values)):
            raise ValueError("non-finite")
    # Quicker than a call for each value. Compact JSON holds no line end.
    return Lines(len(values), without_minus_zero(lines))


def _holds_non_finite(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_non_finite, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_non_finite, value))
    return isinstance(value, float) and not math.isfinite(value)


def from_json(body: bytes, nesting: int) -> Any:
    if _too_deep(body, nesting):
        raise ValueError(f"it is nested more than {nesting} levels deep. Raise `nesting` to allow it.")
    try:
        return _decode(body)
    except RecursionError:
        raise ValueError("it is nested too deeply to be read.") from None
    except (ArithmeticError, msgspec.ValidationError):
        raise ValueError("it holds a number that is too large to be read.") from None
    except msgspec.DecodeError as error:
        raise ValueError(_why_malformed(body, error)) from None


def require_shallow(bodies: Sequence[bytes], nesting: int) -> None:
    # Each level needs two bytes, so most messages are too short to need this check.
    if max(map(len, bodies), default=0) > 2 * nesting and any(_too_deep(body, nesting) for body in bodies):
        raise ValueError("too deep")


def _type_of(shape: Shape) -> Any:
    if isinstance(shape, list):
        return GenericAlias(list, _type_of(shape[0])) | None
    if not shape:
        return Any
    make_type: Any = TypedDict
    return make_type("Part", {name: _type_of(part) for name, part in shape.items()}, total=False) | None


def decoder_for(shape: Shape) -> Callable[[bytes], Any]:
    """It builds only the parts in the shape, and does not check that the others are UTF-8."""
    return msgspec.json.Decoder(_type_of(shape), float_hook=Decimal).decode


class JsonValues(Sequence[Any]):
    """Decode each value on demand.

    A value that is used at once and dropped stays in the processor's cache, which makes a burst much faster.
    """

    def __init__(self, bodies: Sequence[bytes], decode: Callable[[bytes], Any] = _decode) -> None:
        self._bodies, self._decode = bodies, decode

    def __len__(self) -> int:
        return len(self._bodies)

    def __iter__(self) -> Iterator[Any]:
        return map(self._decode, self._bodies)

    def __getitem__(self, index: Any) -> Any:
        return JsonValues(self._bodies[index]) if isinstance(index, slice) else _decode(self._bodies[index])


def require_json(body: bytes) -> None:
    """Raise ValueError unless this is one JSON value, without building it."""
    try:
        _skim(body)
    except RecursionError:
        raise ValueError("it is nested too deeply to be read.") from None
    except msgspec.DecodeError as error:
        raise ValueError(_why_malformed(body, error)) from None


def require_json_each(bodies: Sequence[bytes]) -> None:
    deque(map(_skim, bodies), maxlen=0)


def _why_malformed(body: bytes, error: msgspec.DecodeError) -> str:
    if not body.strip():
        return "it is empty, which is not valid JSON."
    why = str(error).removeprefix("JSON is malformed: ").replace("Input data was truncated", "it ends early")
    at = re.search(r"\(byte (\d+)\)", why)
    if at:
        offset = int(at[1])
        line, column = body.count(b"\n", 0, offset) + 1, offset - body.rfind(b"\n", 0, offset)
        place = f"its line {line}, column {column}" if b"\n" in body.strip() else f"column {column}"
        near = body[offset : offset + 12].partition(b"\n")[0].decode(errors="replace")
        why = why.replace(at[0], f"at {near!r} ({place})")
        if why.startswith("trailing characters") and line > 1:
            why += ". For one value on each line of a file, set `format: jsonl`"
    return f"it is not valid JSON: {why}."


def _too_deep(body: bytes, nesting: int) -> bool:
    if body.count(b"[") + body.count(b"{") <= nesting:
        return False
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    marks = marks.replace(b'""', b"")
    depth = in_text = 0
    for start in range(0, len(marks), _SLICE):
        parts = marks[start : start + _SLICE].split(b'"')
        steps = array("b", b"".join(parts[in_text::2]))
        if max(accumulate(steps, initial=depth)) > nesting:
            return True
        depth += sum(steps)
        in_text ^= (len(parts) - 1) % 2
    return False
