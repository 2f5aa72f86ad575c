"""When a scheduled map runs."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from syncpoint.adapter.options import parse_duration
from syncpoint.problems import Problem, did_you_mean
from syncpoint.settings.maps import MapSource

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Schedule:
    interval: float | None = None
    cron: str = ""
    zone: tzinfo = UTC

    def next_start(self, last: float | None, now: float) -> float:
        """`last` is when it last started. A start that was missed since is made up for, once."""
        if self.interval:
            return now if last is None else min(last, now) + self.interval
        from cronsim import CronSim

        after = datetime.fromtimestamp(now if last is None else min(last, now), self.zone)
        return next(CronSim(self.cron, after)).timestamp()


def plan_schedule(source: MapSource, problems: list[Problem]) -> Schedule | None:
    settings = source.bound.settings

    def refuse(setting: str, message: str) -> None:
        problems.append(Problem(source.bound.place(setting), message))

    interval = None
    with suppress(ValueError):
        interval = parse_duration(settings.schedule)
    if settings.timezone and (interval is not None or not settings.schedule):
        refuse("timezone", '"timezone" applies only to a "schedule" that is a cron line.')
    if not settings.schedule:
        return None
    if interval:
        return Schedule(interval)
    from cronsim import CronSimError

    try:
        zone = ZoneInfo(settings.timezone) if settings.timezone else UTC
    except (LookupError, ValueError, OSError):
        hint = did_you_mean(settings.timezone or "", available_timezones())
        refuse("timezone", f'there is no time zone "{settings.timezone}".{hint}')
        return None
    schedule = Schedule(cron=_NICKNAMES.get(settings.schedule.lower(), settings.schedule), zone=zone)
    try:
        schedule.next_start(None, datetime.now(UTC).timestamp())
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "it never comes"
        refuse("schedule", f'expected an interval such as 5m, or a cron line such as "0 2 * * *" ({cause}).')
    return schedule
