"""Numbers, dates and booleans as people write them. A value with two readings is never guessed."""

import re
from datetime import date, datetime, time
from decimal import Decimal

_SIGNED = re.compile(r"\((?P<owed>.+)\)|(?P<trailing>.+)-|(?P<sign>[+-]?) ?(?P<digits>.+)")
_SCIENTIFIC = re.compile(r"(.+)([eE][+-]?\d{1,4})", re.ASCII)
_SAME = str.maketrans("\u00a0\u202f\u2009\u2019\u2212", "   '-")
_SAME |= {full_width: full_width - 0xFEE0 for full_width in range(0xFF0B, 0xFF1A)}
_NUMBERS = {
    name: re.compile(rf"(\d*|[1-9]\d{{0,2}}([{group} '])(?:\d{{2,3}}\2)*\d{{3}})(?:[{mark}](\d*))?", re.ASCII)
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}

_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1"], True)
_BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "0"], False)

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,3}(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]{1,3}"
    r"(\d{1,4})\.?",
    re.ASCII,
)
_TIME = re.compile(
    r"(?:,? |t)(\d{1,2}):(\d\d)(?::(\d\d)([.,]\d+)?)? ?(?:([ap])\.?m\.?)? ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$",
    re.ASCII,
)
_ZONED_DAY = re.compile(r"(\d{4}-\d\d-\d\d)(Z|[+-]\d\d:\d\d)")
_LONGEST_DATE = 80


def shown(value: object) -> str:
    text = str(value)
    return f'"{text[:60]}..."' if len(text) > 60 else f'"{text}"'


def read_decimal(text: str, mark: str | None, doubt_point: bool) -> Decimal:
    """`doubt_point` says that the text comes from where 1.234 may well mean 1234."""
    signed = _SIGNED.fullmatch(text.translate(_SAME))
    if not signed:
        raise ValueError(f"{shown(text)} is not a number.")
    digits, exponent = signed["owed"] or signed["trailing"] or signed["digits"], ""
    sign = "-" if signed["sign"] is None else signed["sign"]
    if scientific := _SCIENTIFIC.fullmatch(digits):
        digits, exponent = scientific.groups()
    readings = {}
    for name, pattern in _NUMBERS.items():
        if (number := pattern.fullmatch(digits)) and (number[1] or number[3]):
            units = number[1].replace(number[2], "") if number[2] else number[1]
            readings[name] = Decimal(f"{sign}{units}.{number[3] or ''}{exponent}")
    if not readings:
        raise ValueError(f"{shown(text)} is not a number. Write only its sign, digits and separators.")
    if mark:
        if mark not in readings:
            raise ValueError(f"{shown(text)} is not a number with `decimal_mark: {mark}`.")
        return readings[mark]
    if len(set(readings.values())) > 1 and (doubt_point or "," in digits):
        raise ValueError(
            f"{shown(text)} could be {readings['point']} or {readings['comma']}. "
            "Set `decimal_mark` to point for the first, or to comma for the second."
        )
    return next(iter(readings.values()))


def read_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{shown(text)} is not a boolean. Write true or false, yes or no, or 1 or 0.")
    return _BOOLEANS[text.lower()]


def read_datetime(text: str, order: str | None) -> datetime:
    """A date alone is its midnight."""
    if len(text) > _LONGEST_DATE:
        raise _not_a_date(text)
    try:
        # XML Schema's date may have a zone, which fromisoformat would take for a time of day.
        zoned = _ZONED_DAY.fullmatch(text)
        return datetime.fromisoformat(f"{zoned[1]}T00:00{zoned[2]}" if zoned else text)
    except ValueError:
        plain = _WEEKDAY.sub("", " ".join(text.lower().split()))
    clock = _TIME.search(plain)
    day = _read_day(plain[: clock.start()] if clock else plain, order, text)
    return datetime.combine(day, _read_time(clock, text) if clock else time())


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
        raise ValueError(f"{shown(text)} could be {choices}. Set `date_order` to say which.")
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


def full_year(two_digits: int) -> int:
    return two_digits + (1900 if two_digits >= 69 else 2000)
