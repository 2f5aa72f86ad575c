"""Running a plan, once or again and again: its turn, its connections, its state and its report."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial

from syncpoint.adapter import AdapterError, Lock, Unavailable
from syncpoint.engine.control import SLICE, Control, Mode, Observer, RunContext, log
from syncpoint.engine.gc_tuning import collecting_rarely
from syncpoint.engine.inputs.fetcher import Memory
from syncpoint.engine.inputs.tables import FailedInRule, LookupTable
from syncpoint.engine.outputs.rpc_client import RpcClient
from syncpoint.engine.poison import PoisonDetector
from syncpoint.engine.reconnect import keep_trying
from syncpoint.engine.report import InputCounts, OutputCounts, Report, Setback
from syncpoint.engine.run import Run, Setting
from syncpoint.engine.service.run import ServiceRun
from syncpoint.engine.session import LiveLink
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.plan.model import Link, Plan
from syncpoint.plan.planner import make_plan
from syncpoint.rpc.lines import Replier
from syncpoint.state.database import ensure_folder
from syncpoint.state.history import record_runs
from syncpoint.state.statuses import live_workers
from syncpoint.state.tries import Tries
from syncpoint.state.watch import Watch


class Runner:
    """Runs one map, any number of times. Close it when done."""

    def __init__(self, plan: Plan, control: Control, observer: Observer, mode: Mode) -> None:
        self._context = RunContext(plan, control, observer, mode)
        self._project = plan.source.project
        self._tries = Tries(self._project.database, plan.name)
        self._links: list[LiveLink] = []
        self._memory = Memory({}, {})
        self._watch: Watch | None = None
        self._rpc: RpcClient | None = None
        self._replier: Replier | None = None
        self._run: Run | None = None
        self.turn: Lock | None = None

    def take_turn(self) -> bool:
        """Whether this process may run the map now. Unless its ordering is `none`, only one may."""
        plan, mode = self._context.plan, self._context.mode
        # With nothing consumed there is no work to share: two servers would each do all of it.
        shares = plan.ordering == "none" and (
            not mode.serving or any(c.starts_runs for c in plan.inputs.values())
        )
        takes_turns = not shares and (mode.serving or any(c.commits for c in plan.inputs.values()))
        if takes_turns and not mode.dry:
            try:
                if self.turn:
                    self.turn.verify()
            except AdapterError:
                self.close()
            self.turn = self.turn or self._project.database.lock(f"turn/{plan.name}")
            return self.turn is not None
        return True

    def run(self) -> Report:
        """A failed run is a report, not an exception. Raises MapError if a server turns out to be of a
        kind that cannot do what the map asks."""
        return self.step(lambda run: run.execute(), is_last=True)

    def condemn(self, reason: str, most: Mapping[str, int]) -> Report:
        return self._attempt(lambda run: run.condemn(reason, most), is_last=True)

    def step(self, action: Callable[[Run], None], is_last: bool) -> Report:
        """Do one part of a run, which starts if need be. It ends with the last, or with a failure."""
        report = self._attempt(action, is_last)
        if not (self._run or self._context.mode.serving or self._context.dry):
            try:
                record_runs(self._project.database, [report.to_dict(in_full=True)], self._project.retention)
            except AdapterError as error:
                self._context.warn("state", None, f"The run is not in the history: {error}", may_fail=False)
        return report

    def _attempt(self, action: Callable[[Run], None], is_last: bool) -> Report:
        context, plan = self._context, self._context.plan
        run, self._run = self._run, None
        if run is None:
            inputs = {name: InputCounts() for name in plan.inputs}
            context.begin_run(Report(plan.name, inputs, {name: OutputCounts() for name in plan.outputs}))
        report = context.report
        try:
            run = run or self._start()
            with collecting_rarely():
                action(run)
            self._run = None if is_last else run
        except (RunFailure, FailedInRule, AdapterError) as error:
            failure = _as_failure(error)
            report.exit_code, report.error = failure.exit_code, str(failure)
            report.setback = Setback("transient" if failure.transient else "stuck")
            if run:
                run.fail(failure)
            report.error = self._project.redact(report.error)
        finally:
            for live in () if self._run else self._links:
                if not (context.mode.serving and _outlives_run(live.link)):
                    live.close()
        if run and not self._run:
            run.count()
        report.seconds = round((datetime.now(UTC) - report.started).total_seconds(), 3)
        return report

    def _start(self) -> Run:
        context = self._context
        self._await_turn()
        if not self._links:
            self._discover()
            self._links = [LiveLink(link, context) for link in context.plan.links]
            self._memory.lookups = {
                card.name: LookupTable(card, live)
                for live in self._links
                for card in live.link.inputs
                if card.settings.lookup_by
            }
        self._prepare_state_folder()
        claims = any(card.claims for card in context.plan.inputs.values())
        for live in self._links:
            if not live.is_open and self._opens_first(live.link, claims):
                live.open()
        self._rpc = self._rpc or RpcClient(context)
        self._rpc.open()
        poison = PoisonDetector(self._tries, self._watch)
        setting = Setting(context, self._links, self._rpc, self._tries, poison, self._memory)
        if context.plan.requests is None:
            return Run(setting)
        self._replier = self._replier or Replier(context.plan.requests.endpoint)
        return ServiceRun(setting, self._replier)

    def _opens_first(self, link: Link, claims: bool) -> bool:
        """All is opened before anything is fetched, so that what is missing shows first. But an output file
        must know whose work it is, and a server should read files when a run starts, not while it waits."""
        if link.connector.capabilities.kind == "file" and link.destinations:
            return not (claims or self._context.mode.serving)
        return (
            not self._context.mode.serving or _outlives_run(link) or any(c.starts_runs for c in link.inputs)
        )

    def _await_turn(self) -> None:
        name, told = self._context.plan.name, False
        while not self.take_turn():
            for worker in live_workers(self._project.database, name):
                if worker.status in ("running", "retrying"):
                    raise RunFailure(
                        f"{name} is being served by process {worker.process} on {worker.host}, and runs "
                        f"one at a time. Run this first: syncpoint pause {name}"
                    )
            if not told:
                log.info("Waiting for another run of %s to end.", name)
            told = True
            self._context.pause(SLICE / 5)

    def _prepare_state_folder(self) -> None:
        plan, state = self._context.plan, self._project.state
        watched = any(card.drives and (card.consumed or card.error_queue) for card in plan.inputs.values())
        stores_queues = any(
            link.connector.capabilities.kind == "queue" and not link.connector.capabilities.remote
            for link in plan.links
        )
        if self._watch or self._context.dry or not (watched or stores_queues):
            return
        ensure_folder(state)
        try:
            self._watch = Watch(state, plan.name) if watched else None
        except OSError as error:
            raise Unavailable(f"the state folder {state} cannot be written: {error.strerror}.") from error

    def _discover(self) -> None:
        """Plan again with what the servers say of themselves, where the plan had to assume."""
        context = self._context
        unseen = {
            link.connector.resource.name: link
            for link in context.plan.links
            if link.connector.capabilities.assumption
        }
        for name, link in unseen.items():
            keep_trying(
                partial(self._project.discover, name), link, LiveLink(link, context).reconnect, context
            )
        if unseen:
            context.adopt(make_plan(context.plan.source))

    def disconnect(self) -> None:
        for live in self._links:
            live.close()
        if self._rpc:
            self._rpc.disconnect()
        if self._replier:
            self._replier.close()

    def close(self) -> None:
        """Let go of every connection and of the turn. The runner can still be used."""
        self.disconnect()
        if self._rpc:
            self._rpc.close()
        if self._watch:
            self._watch.close()
        # Cleared first, so that the thread which verifies it does not take a release for a loss.
        turn, self.turn, self._watch = self.turn, None, None
        if turn:
            turn.release()
        if not self._context.mode.serving:
            self._project.database.close()


def _outlives_run(link: Link) -> bool:
    """A file, a snapshot of a table and a claim belong to one run."""
    lasting = all((card.is_queue and not card.claims) or card.settings.lookup_by for card in link.inputs)
    return lasting and link.connector.capabilities.kind != "file"


def _as_failure(error: BaseException) -> RunFailure:
    if isinstance(error, FailedInRule):
        return error.failure
    if isinstance(error, AdapterError):
        return resource_failure("the run failed", error)
    assert isinstance(error, RunFailure)
    return error
