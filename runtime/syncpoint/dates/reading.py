"""Dates with no pattern: ISO 8601, and as people write them. One with two readings is never guessed."""

import re
from datetime import date, datetime, time, timedelta

from syncpoint.dates.parts import MONTHS, OFFSET, WEEKDAYS, check_fraction, full_year, shown

USUAL_DATETIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6}+)?+)?+(?:Z|[+-]\d\d:[0-5]\d)?+"
"""What `datetime.fromisoformat` reads rightly. It takes more: it reads any character as the "T", 12.5 as
half a second past noon and a week as its Monday, and it cuts long fractions."""

_ISO_CLOCK = r"\d\d(?::\d\d(?::\d\d)?|\d\d(?:\d\d)?)?"
_ISO_TIME = rf"(?P<clock>{_ISO_CLOCK})(?:(?:(?<=:\d\d:\d\d)|(?<=\d{{6}}))[.,](?P<fraction>\d+))?"
_ISO_ZONE = rf"(?P<zone>Z|{OFFSET})?"
_ISO_DAY = r"(?P<day>\d{4}(?:-\d\d-\d\d|\d{4}|-W\d\d-\d|W\d{3}))"
# A date alone may have a zone, as in XML. After a dash, only the colon tells that from an hour.
_ISO = re.compile(rf"{_ISO_DAY}(?:[Tt _]{_ISO_TIME} ?|(?!-(?!(?:0\d|1[0-4]):\d\d$))){_ISO_ZONE}", re.ASCII)
_TIME_ALONE = re.compile(f"{_ISO_TIME} ?{_ISO_ZONE}", re.ASCII)
_USUAL_DATETIME = re.compile(USUAL_DATETIME, re.ASCII)

_MONTHS = {name[:length].lower(): number for number, name in enumerate(MONTHS, 1) for length in (3, 4, 9)}
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,3}(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,3}"
    r"(\d{1,4})\.?",
    re.ASCII,
)
_TIME = re.compile(
    r"(?:,? |t)(\d{1,2}):(\d\d)(?::(\d\d)([.,]\d+)?)? ?(?:([ap])\.?m\.?)?"
    r" ?(z|utc|gmt|[+-]\d\d(?::?[0-5]\d)?)?$",
    re.ASCII,
)
_LONGEST_DATE = 80


class TwoReadings(ValueError):
    """The text does not say which of its numbers is the day."""

    def __init__(self, text: str, choices: str) -> None:
        super().__init__(f"{shown(text)} could be {choices}. Set `date_order` to say which.")
        self.choices = choices


def read_moment(text: str, order: str | None = None, exact: bool = True) -> date:
    """A date, or a datetime if the text has a time or a zone. Raises ValueError.

    `exact` is false for a caller that has no use for what is finer than a microsecond.
    """
    if len(text) > _LONGEST_DATE:
        raise _not_a_date(text)
    try:
        if len(text) == 10 and text[7] == "-":
            return date.fromisoformat(text)
        if _USUAL_DATETIME.fullmatch(text):
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    if found := _ISO.fullmatch(text):
        if exact:
            check_fraction(found["fraction"] or "", text)
        try:
            return _iso_moment(found)
        except (ValueError, OverflowError):
            raise _not_a_date(text) from None
    return _written_moment(text, order, exact)


def read_time(text: str, exact: bool = True) -> time:
    """Raises ValueError."""
    found = _TIME_ALONE.fullmatch(text)
    if not found:
        raise ValueError(f"{shown(text)} is not a time. Write it as 14:05:00.")
    if exact:
        check_fraction(found["fraction"] or "", text)
    return _iso_time(found["clock"], found)


def _iso_time(clock: str, found: re.Match[str]) -> time:
    fraction = f".{found['fraction']}" if found["fraction"] else ""
    return time.fromisoformat(f"{clock}{fraction}{found['zone'] or ''}")


def _iso_moment(found: re.Match[str]) -> date:
    day, clock = date.fromisoformat(found["day"]), found["clock"]
    if not clock and not found["zone"]:
        return day
    if clock and clock[:2] == "24" and not (clock[2:] + (found["fraction"] or "")).strip("0:"):
        day, clock = day + timedelta(1), None
    return datetime.combine(day, _iso_time(clock or "00:00:00", found))


def _written_moment(text: str, order: str | None, exact: bool) -> date:
    plain = " ".join(text.lower().split())
    if weekday := _WEEKDAY.match(plain):
        plain = plain[weekday.end() :]
    clock = _TIME.search(plain)
    day = _read_day(plain[: clock.start()] if clock else plain, order, text)
    if weekday and not WEEKDAYS[day.weekday()].lower().startswith(weekday[1]):
        raise ValueError(f"{shown(text)} names the wrong weekday: {day} is a {WEEKDAYS[day.weekday()]}.")
    if clock and exact:
        check_fraction((clock[4] or "")[1:], text)
    return datetime.combine(day, _read_time(clock, text)) if clock else day


def _read_time(clock: re.Match[str], text: str) -> time:
    hour, minute, second, fraction, half, zone = clock.groups("")
    if half and not 1 <= int(hour) <= 12:
        raise _not_a_date(text)
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    offset = "Z" if zone.isalpha() else zone
    try:
        return time.fromisoformat(f"{hours:02}:{minute}:{second or '00'}{fraction}{offset}")
    except ValueError:
        raise _not_a_date(text) from None


def _read_day(plain: str, order: str | None, text: str) -> date:
    found = _DATE.fullmatch(plain)
    if not found:
        raise _not_a_date(text)
    first, second, third = parts = found.groups()
    if first.isalpha():
        orders = ["mdy"]
    elif len(first) == 4:
        orders = ["ymd"]
    elif second.isalpha():
        orders = ["ymd" if order == "ymd" and len(third) == 2 else "dmy"]
    elif order:
        orders = [order]
    else:
        orders = ["dmy", "mdy", "ymd"]
    readings = {name: day for name in orders if (day := _day(dict(zip(name, parts, strict=True))))}
    if not readings:
        if orders == [order]:
            raise ValueError(f"{shown(text)} is not a date with `date_order: {order}`.")
        raise _not_a_date(text)
    if len(set(readings.values())) > 1:
        choices = " or ".join(f"{day} ({name})" for name, day in readings.items())
        raise TwoReadings(text, choices)
    return next(iter(readings.values()))


def _day(parts: dict[str, str]) -> date | None:
    if len(parts["y"]) not in (2, 4) or len(parts["d"]) > 2:
        return None
    try:
        year = int(parts["y"])
        if len(parts["y"]) == 2:
            year = full_year(year)
        return date(year, _MONTHS.get(parts["m"]) or int(parts["m"]), int(parts["d"]))
    except ValueError:
        return None


def _not_a_date(text: str) -> ValueError:
    return ValueError(f"{shown(text)} is not a date. Write it as 2026-04-30 or 2026-04-30T14:05:00.")
