"""Values as text, for f-strings, str() and format()."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from syncpoint.dates.patterns import Pattern
from syncpoint.minus_zero import without_minus_zero
from syncpoint.rules.arithmetic import number, whole
from syncpoint.rules.errors import (
    MOST_CHARACTERS,
    RuleError,
    WrongKind,
    check_characters,
    describe,
    most_characters,
    quote,
)
from syncpoint.rules.sizes import weigh

MOST_WIDTH = 100_000
_JSON_TO_MEMORY = 8

# The hook serves what the engine gives: concat's subclass of str, and mappings that are not dicts.
_JSON = msgspec.json.Encoder(
    decimal_format="number", enc_hook=lambda value: str(value) if isinstance(value, str) else dict(value)
)
_SPEC = re.compile(
    r"(?s)(?P<lead>(?:.?[<>=^])?[-+ ]?)z?#?(?P<width>\d*)[,_]?(?:\.(?P<places>\d+))?(?P<type>[a-zA-Z%]?)"
)
_LONGEST_PATTERN = 1000


def check_weight(value: Any) -> None:
    """Before it is written as text."""
    # A value in memory is several times its JSON, so only a far larger one is refused unseen.
    most = _JSON_TO_MEMORY * most_characters()
    if (weight := weigh(value, most)) > most:
        check_characters(weight)


def as_json(value: Any) -> str:
    check_weight(value)
    return encode_json(value)


def encode_json(value: Any) -> str:
    encoded = _JSON.encode(value)
    if len(encoded) > MOST_CHARACTERS:
        check_characters(len(encoded))
    text = encoded.decode()
    return without_minus_zero(encoded).decode() if "-0" in text else text


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Decimal):
        return format(number(value), "zf")
    if isinstance(value, int):
        return "true" if value is True else "false" if value is False else str(number(value))
    if value is None:
        return "null"
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (list, Mapping)):
        return as_json(value)
    raise WrongKind(
        "a value that can be written as text", value, " For bytes, use decode(), hex() or base64()."
    )


def check_width(width: int) -> None:
    if width > MOST_WIDTH:
        raise RuleError(f"a width or a precision can be at most {MOST_WIDTH:,}")


@lru_cache(maxsize=256)
def date_pattern(pattern: str) -> Pattern:
    """Raises BadPattern."""
    return Pattern(pattern)


def as_rule_error(error: ValueError) -> RuleError:
    what, stop, hint = str(error).rpartition(". ")
    return RuleError(what, f" {hint}") if stop else RuleError(hint.removesuffix("."))


def by_pattern(moment: date | time, pattern: str) -> str:
    if len(pattern) > _LONGEST_PATTERN:
        raise RuleError(f"a date pattern can have at most {_LONGEST_PATTERN:,} characters")
    whole_moment = moment if isinstance(moment, (datetime, time)) else datetime.combine(moment, time())
    try:
        return date_pattern(pattern).write(whole_moment)
    except ValueError as error:
        raise as_rule_error(error) from None


def is_date_format(spec: str) -> bool:
    """Whether it has date codes, and could suit no other value."""
    return "%" in spec and not _SPEC.fullmatch(spec)


def _as_decimal(value: Any) -> Decimal:
    return Decimal(number(value))


@lru_cache(maxsize=512)
def python_format(spec: str, given: type) -> tuple[Callable[[Any], Any], str] | None:
    """How a value of this type is made ready, and what `format` then needs. None for a date's pattern."""
    parts = _SPEC.fullmatch(spec) if len(spec) < 100 else None
    if issubclass(given, date | time) and ("%" in spec or not parts):
        return None
    # Python's "n" follows the locale.
    if not parts or parts["type"] == "n":
        raise RuleError(f"{quote(spec)} is not a format", ' Formats look like ".2f", ",d", "05" and ">10".')
    check_width(max(int(parts["width"] or 0), int(parts["places"] or 0)))
    kind = parts["type"]
    # Arithmetic and rounding can give zero a sign, which "z" drops.
    for_decimal = f"{parts['lead']}z{spec[parts.end('lead') :].removeprefix('z')}"
    if kind in tuple("bdoxX"):
        return whole, spec
    if kind in tuple("eEfFgG%"):
        # An int would go through a float and lose digits.
        return number if given is Decimal else _as_decimal, for_decimal
    if kind == "s" or given not in (int, Decimal):
        return as_text, spec
    if given is int:
        return number, spec
    return number, for_decimal if parts["places"] else f"{for_decimal}f"


def formatted(value: Any, spec: str) -> str:
    if not spec:
        return as_text(value)
    given: type = type(value)
    # The cache must not keep a long text from a message.
    found = (python_format if len(spec) < 100 else python_format.__wrapped__)(spec, given)
    if not found:
        return by_pattern(value, spec)
    shown = found[0](value)
    try:
        return format(shown, found[1])
    except (ValueError, OverflowError):
        raise RuleError(f"the format {quote(spec)} does not suit {describe(value)}") from None
