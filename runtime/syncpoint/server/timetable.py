"""When a scheduled map last started, and so when it is next due."""

import math
import time

from syncpoint.plan.schedule import Schedule
from syncpoint.state.tries import Tries

_LAST_START = "last scheduled start"


class Timetable:
    def __init__(self, schedule: Schedule, tries: Tries) -> None:
        self._schedule, self._tries = schedule, tries
        self._unsaved: float | None = None

    def next_start(self) -> float:
        """It stays in the past until `done` is called. Raises AdapterError."""
        if self._unsaved:
            self.done(self._unsaved)
        last, now = self._tries.counters().get(_LAST_START), time.time()
        if last is None and self._schedule.cron:
            # So that even the first start is made up for, if it is missed.
            self.done(now)
        return self._schedule.next_start(None if last is None else last / 1000, now)

    def done(self, started: float) -> None:
        """If the state is down this raises AdapterError, and the start is still not repeated."""
        self._unsaved = started
        self._tries.set_counters({_LAST_START: math.ceil(started * 1000)})
        self._unsaved = None
