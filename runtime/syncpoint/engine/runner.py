"""Running a plan from start to end: connections, state, and the report."""

import time
import uuid
from datetime import UTC, datetime

from syncpoint.adapter import AdapterError, Unavailable
from syncpoint.engine.control import Conduct, Control, Observer
from syncpoint.engine.deaths import Deaths
from syncpoint.engine.failure import RunFailure, resource_failure
from syncpoint.engine.reconnect import Patience, is_misconfigured
from syncpoint.engine.report import InputCounts, OutputCounts, Report
from syncpoint.engine.run import Run
from syncpoint.engine.session import LiveLink
from syncpoint.engine.tables import LookupFailed
from syncpoint.plan.model import Plan
from syncpoint.plan.planner import make_plan
from syncpoint.state.database import ensure_folder
from syncpoint.state.tries import Tries
from syncpoint.state.watch import Watch


class Runner:
    """Runs one map, any number of times. Close it when done."""

    def __init__(self, plan: Plan, control: Control, observer: Observer, dry: bool = False) -> None:
        self._conduct = Conduct(plan, control, observer, dry)
        self._database = plan.source.project.database
        self._tries = Tries(self._database, plan.name)
        self._links: list[LiveLink] = []
        self._watch: Watch | None = None

    def run(self) -> Report:
        """A failed run is a report, not an exception. Raises MapError if a server turns out to be of a
        kind that cannot do what the map asks."""
        plan, started = self._conduct.plan, time.monotonic()
        report = self._conduct.report = Report(
            plan.name,
            f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}",
            {name: InputCounts() for name in plan.inputs},
            {name: OutputCounts() for name in plan.outputs},
        )
        run = None
        try:
            run = self._start()
            run.execute()
        except (RunFailure, LookupFailed, AdapterError) as error:
            failure = _as_failure(error)
            notes = run.settler.fail(failure) if run else []
            report.error = plan.source.project.redact("\n    ".join([str(failure), *notes]))
            report.exit_code = failure.exit_code
        finally:
            self._close_links()
        if run:
            report.inputs = {name: feed.counts() for name, feed in run.feeds.items()}
            for name, table in run.lookups.items():
                report.inputs[name] = InputCounts(read=table.fetched, committed=table.fetched)
        report.seconds = round(time.monotonic() - started, 3)
        return report

    def _start(self) -> Run:
        conduct = self._conduct
        if not self._links:
            self._discover()
            self._links = [LiveLink(link, conduct) for link in conduct.plan.links]
        plan, state = conduct.plan, conduct.plan.source.project.state
        watched = any(card.drives and (card.consumed or card.error_queue) for card in plan.inputs.values())
        uses_local = any(_is_local(live) for live in self._links)
        if (watched or uses_local) and not conduct.dry:
            ensure_folder(state)
            try:
                self._watch = self._watch or (Watch(state, plan.name) if watched else None)
            except OSError as error:
                raise Unavailable(f"the state folder {state} cannot be written: {error.strerror}.") from error
        for live in self._links:
            live.open()
        return Run(conduct, self._links, self._tries, Deaths(self._tries, self._watch))

    def _discover(self) -> None:
        """Plan again with what the servers say of themselves, where the plan had to assume."""
        conduct = self._conduct
        source = conduct.plan.source
        unseen = {link.connector.resource.name: link for link in conduct.plan.links}
        unseen = {name: link for name, link in unseen.items() if link.connector.capabilities.assumption}
        for name, link in unseen.items():
            patience = Patience(LiveLink(link, conduct).reconnect, conduct.pause)
            while True:
                try:
                    source.project.discover(name)
                    break
                except AdapterError as error:
                    failure = resource_failure(link, error)
                    passing = isinstance(error, Unavailable) and not is_misconfigured(error)
                    if not (passing and patience.wait_or_give_up(source.project.redact(str(failure)))):
                        raise failure from error
        if unseen:
            conduct.adopt(make_plan(source))

    def _close_links(self) -> None:
        for live in self._links:
            live.close()

    def close(self) -> None:
        self._close_links()
        self._database.close()
        if self._watch:
            self._watch.close()
        self._watch = None


def _is_local(live: LiveLink) -> bool:
    capabilities = live.link.connector.capabilities
    return capabilities.kind == "queue" and not capabilities.remote


def _as_failure(error: BaseException) -> RunFailure:
    if isinstance(error, LookupFailed):
        return error.failure
    if isinstance(error, AdapterError):
        return resource_failure("the run failed", error)
    assert isinstance(error, RunFailure)
    return error
