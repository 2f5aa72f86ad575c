"""When a scheduled map runs."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import msgspec

from syncpoint.adapter.options import parse_duration
from syncpoint.problems import Place, Problem, did_you_mean
from syncpoint.settings.maps import MapSource

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_SMALL_CORRECTION = 3 * 3600


class Schedule(msgspec.Struct, frozen=True):
    interval: float | None = None
    cron: str = ""
    zone: tzinfo = UTC

    def next_start(self, last: float | None, now: float) -> float:
        """`last` is the previous start. If starts were missed since then, one run catches up."""
        if self.interval:
            return now if last is None else min(last, now) + self.interval
        # A run at a fixed time must not repeat when the clock is set back a little.
        if last is None or last > now + (_SMALL_CORRECTION if self._has_set_times else 0):
            last = now
        return next(start for start in self._starts(last) if start > last)

    def last_start(self, now: float) -> float:
        """For a cron line: its latest start time up to now."""
        from cronsim import CronSim

        return next(
            CronSim(self.cron, datetime.fromtimestamp(int(now) + 1, self.zone), reverse=True)
        ).timestamp()

    @property
    def _has_set_times(self) -> bool:
        """False for a line such as "every 5 minutes", which keeps its interval when the clock changes."""
        return not any(field.startswith("*") for field in self.cron.split()[-5:-3])

    def _starts(self, since: float) -> Iterator[float]:
        """In the hour that repeats when the clocks go back, the first start may be before `since`."""
        from cronsim import CronSim

        after = datetime.fromtimestamp(since, self.zone)
        if not self._has_set_times:
            return (start.timestamp() for start in CronSim(self.cron, after))
        return map(self._first_showing, CronSim(self.cron, after.replace(tzinfo=None)))

    def _first_showing(self, clock: datetime) -> float:
        """When the zone's clocks first show this time, or jump past it."""
        while True:
            start = clock.replace(tzinfo=self.zone, fold=0).timestamp()
            if datetime.fromtimestamp(start, self.zone).replace(tzinfo=None) == clock:
                return start
            clock = clock.replace(second=0) + timedelta(minutes=1)


def plan_schedule(source: MapSource, problems: list[Problem]) -> Schedule | None:
    settings, interval = source.bound.settings, None
    with suppress(ValueError):
        interval = parse_duration(settings.schedule)
    has_deadlines = any(card.expect and card.expect.by for card in settings.inputs.values())
    if settings.timezone and (interval is not None or not settings.schedule) and not has_deadlines:
        message = '"timezone" applies only to a "schedule" that is a cron line, and to "expect".'
        problems.append(Problem(source.bound.place("timezone"), message))
    if not settings.schedule:
        return None
    if interval:
        return Schedule(interval)
    wanted = "expected an interval such as 5m, or a cron line"
    return cron_schedule(source, settings.schedule, source.bound.place("schedule"), wanted, problems)


def cron_schedule(
    source: MapSource, line: str, place: Place, wanted: str, problems: list[Problem]
) -> Schedule | None:
    from cronsim import CronSimError

    timezone = source.bound.settings.timezone
    try:
        zone = ZoneInfo(timezone) if timezone else UTC
    except (LookupError, ValueError, OSError):
        hint = did_you_mean(timezone or "", available_timezones())
        problem = Problem(source.bound.place("timezone"), f'there is no time zone "{timezone}".{hint}')
        problems += {problem} - set(problems)
        return None
    schedule = Schedule(cron=_NICKNAMES.get(line.lower(), line), zone=zone)
    try:
        schedule.next_start(None, datetime.now(UTC).timestamp())
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "it never comes"
        problems.append(Problem(place, f'{wanted} such as "0 2 * * *" ({cause}).'))
    return schedule
