"""When an input is late."""

from collections.abc import Collection

import msgspec

from syncpoint.plan.schedule import Schedule, cron_schedule
from syncpoint.problems import Problem
from syncpoint.settings.maps import MapSource


class Expectation(msgspec.Struct, frozen=True):
    deadlines: Schedule | None
    within: float | None

    def missed(self, taken: float | None, watched_since: float, now: float) -> float | None:
        """The deadline that passed with no input, if any. Input that arrives late clears it."""
        if not self.deadlines:
            due = (taken or watched_since) + (self.within or 0)
            return due if due <= now else None
        due = self.deadlines.last_start(now)
        if taken is None:
            return due if due > watched_since else None
        # Use half the gap. With the whole gap, yesterday's late file would count as today's.
        within = self.within or (due - self.deadlines.last_start(due - 1)) / 2
        return due if taken < due - within else None


def plan_expectations(
    source: MapSource, consumed: Collection[str], problems: list[Problem]
) -> dict[str, Expectation]:
    planned = {}
    for name, card in source.bound.settings.inputs.items():
        if not (expect := card.expect):
            continue
        place = source.bound.place("inputs", name, "expect")
        if not (expect.by or expect.within):
            problems.append(
                Problem(place, '"expect" needs "by", such as "0 6 * * *", or "within", such as 2h.')
            )
        elif name not in consumed:
            message = (
                "this input is kept, so every run would count its old content as new. "
                'Read a folder, or state "on_success: delete".'
            )
            problems.append(Problem(place, message))
        deadlines = expect.by and cron_schedule(source, expect.by, place, "expected a cron line", problems)
        planned[name] = Expectation(deadlines or None, expect.within)
    return planned
