"""How long to keep trying a resource."""

import time
from collections.abc import Callable

from syncpoint.adapter import AdapterError, Unavailable
from syncpoint.adapter.errors import is_misconfigured
from syncpoint.engine.control import RunContext, log
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.settings.models import Reconnect

_RUN_SECONDS = 4.0
_INTERVAL = 1.0
_LONGEST_INTERVAL = 5.0


class Backoff:
    """The tries left for one piece of work."""

    def __init__(self, stated: Reconnect | None, context: RunContext, started: float) -> None:
        self._stated, self._context, self._started = stated, context, started
        self._tries = 0

    def wait_or_give_up(self, failure: RunFailure, at_least: float = 0, is_service: bool = False) -> bool:
        """After a failed try. Returns True when it is time for the next."""
        self._tries += 1
        if self._context.control.finish and not self._context.report.bursts:
            # Nothing is in hand that waiting could save.
            return False
        if self._stated:
            interval = max(self._stated.interval, at_least)
            left = self._stated.attempts is None or self._tries < self._stated.attempts
        elif self._context.mode.serving:
            interval, left = max(min(self._tries * _INTERVAL / 4, _LONGEST_INTERVAL), at_least), True
        else:
            interval = max(_INTERVAL, at_least)
            left = time.monotonic() + interval - self._started <= _RUN_SECONDS
        if left:
            reason = self._context.plan.source.project.redact(str(failure))
            if self._tries == 1:
                log.warning("%s Trying again.", reason)
            self._context.observer.outage(reason)
            self._context.pause(interval, to_send=is_service)
        return left

    def rewarded(self) -> None:
        if self._tries:
            self._context.observer.outage(None)


def keep_trying(
    action: Callable[[], object], where: object, stated: Reconnect | None, context: RunContext
) -> None:
    """For what is safe to repeat. Raises RunFailure."""
    backoff = Backoff(stated, context, time.monotonic())
    while True:
        try:
            action()
            return backoff.rewarded()
        except AdapterError as error:
            failure = resource_failure(where, error)
            may_pass = isinstance(error, Unavailable) and not is_misconfigured(error)
            if context.finishing or not (may_pass and backoff.wait_or_give_up(failure)):
                raise failure from error
