"""How long to keep trying a resource."""

import time
from collections.abc import Callable

from syncpoint.adapter import AdapterError, Unavailable
from syncpoint.engine.control import log
from syncpoint.settings.models import Reconnect

_DEFAULT_SECONDS = 4.0
_DEFAULT_INTERVAL = 1.0


class Patience:
    """The tries left for one piece of work."""

    def __init__(self, stated: Reconnect | None, pause: Callable[[float], None]) -> None:
        self._stated, self._pause = stated, pause
        self._started = time.monotonic()
        self._tries = 0

    def wait_or_give_up(self, what: str) -> bool:
        """After a failed try. Returns True when it is time for the next."""
        self._tries += 1
        if self._stated is None:
            interval = _DEFAULT_INTERVAL
            left = time.monotonic() + interval - self._started <= _DEFAULT_SECONDS
        else:
            interval = self._stated.interval
            left = self._stated.attempts is None or self._tries < self._stated.attempts
        if left:
            if self._tries == 1:
                log.warning("%s Trying again.", what)
            self._pause(interval)
        return left


def is_misconfigured(error: AdapterError) -> bool:
    """Whether a failure to connect needs a person, so that a run should say so at once."""
    return isinstance(error, Unavailable) and error.cause in ("tls", "login", "missing")
