"""What a library function's annotation means: how an argument is checked and converted before the call."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from re import _parser as regex_parser  # type: ignore[attr-defined]
from typing import Any
from zoneinfo import ZoneInfo

from syncpoint.dates.parts import TooPrecise
from syncpoint.dates.reading import TwoReadings, read_moment
from syncpoint.rules.access import as_list, as_mapping
from syncpoint.rules.arithmetic import Number, number, whole
from syncpoint.rules.errors import RuleError, WrongKind, quote
from syncpoint.rules.regexes import Pattern


class Keys(list[Any]):
    """What a lambda gave for each item."""


Key = str | list[Any] | None
"""A field's name, a list of names, or Keys."""


def text(value: Any) -> str:
    if isinstance(value, str):
        return value
    hint = " str() turns a number into text." if type(value) in (int, Decimal) else ""
    raise WrongKind("text", value, " decode() turns bytes into text." if isinstance(value, bytes) else hint)


def data(value: Any) -> bytes:
    if isinstance(value, str):
        try:
            return value.encode()
        except UnicodeEncodeError:
            raise WrongKind("valid Unicode", value) from None
    if isinstance(value, bytes):
        return value
    raise WrongKind("text or bytes", value, " Use str() or to_json() first.")


def flag(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    raise WrongKind("true or false", value)


def moment(value: Any, exact: bool = True) -> date:
    """A date, or a date and time, perhaps as text."""
    if isinstance(value, date):
        return value
    hint = " Dates are written like 2026-01-31 or 2026-01-31T09:30:00Z; strptime() reads other forms."
    if isinstance(value, str):
        try:
            return read_moment(value, None, exact)
        except TooPrecise:
            cut = ' Keep it as text, or cut it with strftime(value, "%FT%T.%f%z").'
            raise WrongKind("a time no finer than a microsecond", value, cut) from None
        except TwoReadings as doubt:
            hint = f" It could be {doubt.choices}. Say which with strptime()."
        except ValueError:
            pass
    raise WrongKind("a date", value, hint)


def calendar_day(value: Any) -> date:
    """For a function that looks only at the date, and so loses nothing with a long fraction."""
    if type(value) is str and len(value) == 10 and value[7] == "-":
        # The usual spelling, by the shortest way.
        try:
            return date.fromisoformat(value)
        except ValueError:
            pass
    return moment(value, False)


def instant(value: Any, exact: bool = True) -> datetime:
    """A date stands for its midnight."""
    day = moment(value, exact)
    return day if isinstance(day, datetime) else datetime(day.year, day.month, day.day)


def zone(value: Any) -> tzinfo:
    if text(value) in ("UTC", "Z"):
        return UTC
    if offset := re.fullmatch(r"([-+])([01]\d|2[0-3]):?([0-5]\d)", value):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3])))
    try:
        if re.fullmatch(r"[A-Z][-+\w]{0,30}(/[-+\w]{1,30}){0,2}", value):
            return ZoneInfo(value)
    except (LookupError, ValueError, OSError):
        pass
    raise WrongKind("a time zone", value, ' Zones are written like "Europe/Paris", "UTC" or "+02:00".')


def pattern(value: Any) -> Pattern:
    if len(text(value)) > 10_000:
        raise RuleError("a pattern can have at most 10,000 characters")
    return _compile(value)


@lru_cache(maxsize=512)
def _compile(source: str) -> Pattern:
    compiled = Pattern(source)
    if any(_is_stretchy(body) for body in _repeated(compiled.parts)):
        raise RuleError(
            f"the pattern {quote(source)} repeats a repetition, which can take for ever",
            ' Make the inner one possessive, as in "(a++)+", or put a separator in the group.',
        )
    return compiled


def _repeated(parts: Any) -> Iterator[Any]:
    """Every part of a parsed pattern that is repeated many times, with backtracking."""
    for part in parts:
        if isinstance(part, tuple) and part and _repeats(part) and part[1][1] > 10:
            yield part[1][2]
        if isinstance(part, tuple | list | regex_parser.SubPattern):
            yield from _repeated(part)


def _repeats(part: Any) -> bool:
    return part[0] is regex_parser.MAX_REPEAT or part[0] is regex_parser.MIN_REPEAT


def _is_stretchy(parts: Any) -> bool:
    """Whether it can match as one repetition and nothing else, so that text splits in countless ways."""
    required = [part for part in parts if regex_parser.SubPattern(parts.state, [part]).getwidth()[0]]
    for part in required or parts if len(required) < 2 else ():
        operation, argument = part
        if _repeats(part) and (argument[1] > max(argument[0], 1) or _is_stretchy(argument[2])):
            return True
        if operation is regex_parser.SUBPATTERN and _is_stretchy(argument[3]):
            return True
        if operation is regex_parser.BRANCH and any(map(_is_stretchy, argument[1])):
            return True
    return False


def _optional(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else convert(value)


CONVERSIONS: dict[Any, tuple[type | None, Callable[[Any], Any]]] = {
    str: (str, text),
    str | None: (str, _optional(text)),
    bytes: (bytes, data),
    bool: (bool, flag),
    int: (int, whole),
    int | None: (int, _optional(whole)),
    Number: (None, number),
    Number | None: (None, _optional(number)),
    list[Any]: (list, as_list),
    dict[Any, Any]: (dict, as_mapping),
    date: (date, calendar_day),
    date | datetime: (date, moment),
    datetime: (datetime, instant),
    tzinfo: (None, zone),
    tzinfo | None: (None, _optional(zone)),
    Pattern: (None, pattern),
}
"""For each annotation: the type that needs no conversion, if there is one, and the conversion."""
