"""Date patterns as spec sheets write them: YYYYMMDD, DD.MM.YY, CCYYDDD, YYYYMMDDHHMMSS."""

import re
from datetime import datetime, timedelta

from syncpoint.formats.spellings import full_year, shown

_TOKEN = re.compile(r"YYYY|CCYY|YY|MMM|MM|MI|DDD|DD|HH|SS|F{1,6}|.", re.IGNORECASE | re.DOTALL)
_PARTS = {
    "YYYY": "year",
    "CCYY": "year",
    "YY": "year",
    "MMM": "month",
    "MM": "month",
    "DDD": "ordinal",
    "DD": "day",
    "HH": "hour",
    "MI": "minute",
    "SS": "second",
}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


class DatePattern:
    def __init__(self, pattern: str) -> None:
        """Raises ValueError."""
        self._pattern = pattern
        self._tokens: list[tuple[str | None, str]] = []
        parts: list[str] = []
        for token in _TOKEN.findall(pattern):
            part = "fraction" if token[0] in "Ff" else _PARTS.get(token.upper())
            if token.upper() == "MM" and parts[-1:] == ["hour"]:
                part = "minute"
            if part in parts or (not part and token != "T" and (token.isalnum() or token == "%")):
                raise ValueError(
                    f"{shown(token)} is unknown or repeated in the pattern {shown(pattern)}. "
                    "Write it like YYYYMMDD, DD.MM.YY or YYYYMMDDHHMMSS."
                )
            self._tokens.append((part, token))
            if part:
                parts.append(part)
        if {"year", "month", "day", "ordinal"} & {*parts} not in (
            {"year", "month", "day"},
            {"year", "ordinal"},
        ):
            raise ValueError(
                f"the pattern {shown(pattern)} needs a year, a month and a day, or a year and DDD."
            )
        self.has_time = bool({"hour", "minute", "second", "fraction"} & {*parts})
        self._match = re.compile(
            "".join(
                re.escape(token)
                if not part
                else f"(?P<{part}>[A-Za-z]{{3}})"
                if token.upper() == "MMM"
                else f"(?P<{part}>[0-9]{{{len(token)}}})"
                for part, token in self._tokens
            )
        ).fullmatch

    def read(self, text: str) -> datetime:
        try:
            if found := self._match(text):
                return _moment(found.groupdict())
        except (ValueError, OverflowError):
            pass
        raise ValueError(f"{shown(text)} is not a date in the pattern {self._pattern}.")

    def write(self, moment: datetime) -> str:
        text = "".join(_part(moment, part, token) if part else token for part, token in self._tokens)
        if moment.tzinfo or self.read(text) != moment:
            raise ValueError(
                f"the pattern {self._pattern} cannot hold all of {moment.isoformat()}. "
                'Give only what it holds, as format(value, "%Y-%m-%d %H:%M") does, or change the pattern.'
            )
        return text


def _moment(texts: dict[str, str]) -> datetime:
    month = texts.pop("month", "1")
    texts["fraction"] = texts.get("fraction", "").ljust(6, "0")
    parts = {name: int(text) for name, text in texts.items()}
    year = parts["year"]
    if len(texts["year"]) == 2:
        year = full_year(year)
    moment = datetime(
        year,
        _MONTHS.index(month.upper()) + 1 if month.isalpha() else int(month),
        parts.get("day", 1),
        parts.get("hour", 0),
        parts.get("minute", 0),
        parts.get("second", 0),
        parts["fraction"],
    ) + timedelta(parts.get("ordinal", 1) - 1)
    if moment.year != year:
        raise ValueError("no such day of the year")
    return moment


def _part(moment: datetime, part: str, token: str) -> str:
    if token.upper() == "MMM":
        return _MONTHS[moment.month - 1]
    if part == "fraction":
        return f"{moment.microsecond:06}"[: len(token)]
    number = moment.timetuple().tm_yday if part == "ordinal" else getattr(moment, part)
    return f"{number:04}"[-len(token) :]
