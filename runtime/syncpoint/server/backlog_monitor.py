"""Counting a map's backlog while it takes nothing, which is when the count matters most."""

import threading
import time

from syncpoint.admin.access import backlog_of
from syncpoint.plan.model import Plan
from syncpoint.server.reporter import Reporter

_NEAR_SECONDS = 3.0
_REMOTE_SECONDS = 15.0
"""Each look at a server is a new connection."""


class BacklogMonitor:
    def __init__(self, plan: Plan, reporter: Reporter) -> None:
        self._plan, self._reporter = plan, reporter
        is_remote = any(c.starts_runs and c.endpoint.capabilities.remote for c in plan.inputs.values())
        self._interval = _REMOTE_SECONDS if is_remote else _NEAR_SECONDS
        self._due = 0.0
        self._looking: threading.Thread | None = None

    def look(self) -> None:
        """Call it as often as you like. It never waits, since the server may be the one that is down."""
        if time.monotonic() > self._due and not (self._looking and self._looking.is_alive()):
            self._due = time.monotonic() + self._interval
            self._looking = threading.Thread(target=self._count, daemon=True)
            self._looking.start()

    def _count(self) -> None:
        backlog, held_back = backlog_of(self._plan)
        self._reporter.note(backlog=backlog, held_back=held_back)

    def forget(self) -> None:
        self._due = 0.0
        self._reporter.note(backlog=None, held_back=None)
