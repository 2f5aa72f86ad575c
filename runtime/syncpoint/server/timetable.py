"""When a scheduled map last started, and so when it is next due."""

import math
import time

from syncpoint.plan.schedule import Schedule
from syncpoint.state.tries import Tries

_LAST_START = "last scheduled start"
_JITTER = 1.0


def _clock_setting() -> float:
    """It changes only when the clock is set."""
    return time.time() - time.monotonic()


class Timetable:
    def __init__(self, schedule: Schedule, tries: Tries) -> None:
        self._schedule, self._tries = schedule, tries
        self._unsaved: float | None = None
        self._setting = _clock_setting()

    def clock_went_back(self) -> bool:
        """Whether the last answer of `next_start` is out of date."""
        return _clock_setting() < self._setting - _JITTER

    def next_start(self) -> float:
        """It stays in the past until `done` is called. Raises AdapterError."""
        if self._unsaved:
            self.done(self._unsaved)
        stored, now = self._tries.counters().get(_LAST_START), time.time()
        last = None if stored is None else stored / 1000
        before, self._setting = self._setting, _clock_setting()
        step = self._setting - before
        if last is None and self._schedule.cron:
            # So that even the first start is made up for, if it is missed.
            self.done(now)
        elif last is not None and self._schedule.interval and (step < -_JITTER or last > now + _JITTER):
            # An interval is time that passes, so the last start moves back with the clock.
            last = min(last + min(step, 0), now)
            self.done(last)
        return self._schedule.next_start(last, now)

    def done(self, started: float) -> None:
        """If the state is down this raises AdapterError, and the start is still not repeated."""
        self._unsaved = started
        self._tries.set_counters({_LAST_START: math.ceil(started * 1000)})
        self._unsaved = None
