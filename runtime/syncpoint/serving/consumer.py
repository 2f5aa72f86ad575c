"""Running one map again and again: when the next run starts, and what a failed one means."""

import logging
import math
import time
from collections.abc import Callable

from syncpoint.adapter import AdapterError
from syncpoint.engine.control import Control, Mode
from syncpoint.engine.report import Report, Setback
from syncpoint.engine.runner import Runner
from syncpoint.plan.model import Plan
from syncpoint.problems import MapError
from syncpoint.queues.access import backlog_of
from syncpoint.serving.reporter import Reporter
from syncpoint.state import statuses
from syncpoint.state.tries import Tries

log = logging.getLogger("syncpoint")

_NAP = 0.2
_LONGEST_BACKOFF = 5.0
_LOOK_SECONDS = 3.0
_LAST_START = "last scheduled start"


class Consumer:
    def __init__(self, plan: Plan, reporter: Reporter, control: Control) -> None:
        self._plan, self._reporter, self._control = plan, reporter, control
        self._database = plan.source.project.database
        self.runner = Runner(plan, control, reporter, Mode(serving=True))
        self.leaving = False
        """The process is to end. `Control.finish` alone ends only the current run, as for a pause."""
        self.is_running = False
        self._failures = 0
        self._batch: dict[str, float] = {}
        """With `chain` or a schedule: how much is left, on each input, of what was waiting at the poll."""
        self._look_due = 0.0
        self._said: str | None = None
        reporter.on_idle = self._idle

    def serve(self) -> None:
        try:
            while not self.leaving:
                self._control.finish = self._control.stop = False
                try:
                    if not self.leaving and self._may_run():
                        self._run()
                except AdapterError as error:
                    self._retry(self._plan.source.project.redact(str(error)))
                except MapError as error:
                    self._stop_for(str(error), Setback("stuck"))
        finally:
            self.runner.close()

    def hold(self) -> statuses.Paused | statuses.Failed | None:
        """Why an operator or a failure keeps the map from running."""
        name = self._plan.name
        return statuses.load(self._database, statuses.Failed, name) or statuses.load(
            self._database, statuses.Paused, name
        )

    def _may_run(self) -> bool:
        had_turn, hold = self.runner.turn is not None, self.hold()
        if hold is None and self.runner.take_turn():
            # Whoever had the turn before may have recorded a failure just as it let go.
            hold = None if had_turn or self._plan.ordering == "none" else self.hold()
            if hold is None:
                self.is_running = True
                return self._is_due()
        self.is_running = False
        self.runner.close()
        self._batch = {}
        if isinstance(hold, statuses.Failed):
            self._reporter.status("failed", hold.reason)
        else:
            self._reporter.status("paused" if hold else "standby")
            self._say_once("Paused." if hold else "Standing by: another process is running this map.")
        if hold:
            self._look_at_inputs()
        self._nap(_NAP)
        return False

    def _is_due(self) -> bool:
        schedule = self._plan.schedule
        if schedule is None or self._failures or any(self._batch.values()):
            return True
        last = Tries(self._database, self._plan.name).counters().get(_LAST_START)
        due = schedule.next_start(None if last is None else last / 1000, time.time())
        self._reporter.status("running", consuming=True)
        self._reporter.note(next_run=due)
        if due - time.time() > _LOOK_SECONDS:
            # A session that reads ahead would keep messages from others until the next run.
            self.runner.disconnect()
        while time.time() < due and not self._control.finish:
            self._look_at_inputs()
            self._nap(min(_LOOK_SECONDS, due - time.time()))
        return not self._control.finish

    def _run(self) -> None:
        started = time.time()
        report = self.runner.run()
        did_work = bool(report.bursts or report.work)
        is_repeat = report.error is not None and report.error == self._said and not did_work
        self._reporter.run_ended(
            report, is_news=(did_work or bool(report.error or self._plan.schedule)) and not is_repeat
        )
        self._log(report)
        if report.setback is None:
            self._failures = 0
            self._said = None if did_work else self._said
            self._use_up_batch(report, did_work)
        elif not self.leaving or report.setback.kind == "stuck":
            self._after_failure(report, report.setback)
        if self._plan.schedule and not self._failures and not any(self._batch.values()):
            Tries(self._database, self._plan.name).set_counters({_LAST_START: math.ceil(started * 1000)})

    def _log(self, report: Report) -> None:
        fields = {"run": report.run}
        for rejected in report.rejections:
            log.warning("%s Moved to %s.", rejected.reason, rejected.error_queue, extra={"fields": fields})
        for warning in report.warnings:
            if warning.code not in ("no-messages", "all-filtered"):
                log.warning("%s", warning.message, extra={"fields": fields | {"code": warning.code}})
        if report.work and not report.error:
            read = sum(
                report.inputs[name].read for name, card in self._plan.inputs.items() if card.starts_runs
            )
            log.info("Read %s records of %s.", f"{read:,}", report.work, extra={"fields": fields})

    def _use_up_batch(self, report: Report, did_work: bool) -> None:
        if not did_work:
            self._batch = {}
            return
        most_runs = self._plan.source.bound.settings.max_waiting
        for name, waiting in report.backlog.items() if not any(self._batch.values()) else ():
            card = self._plan.inputs[name]
            per_run = 1 if card.claims else card.card.quantity
            # A run with no quantity takes all that waits, so it is its batch's only one.
            if per_run and (card.claims or self._plan.ordering == "chain"):
                self._batch[name] = min(math.inf if waiting is None else waiting, most_runs * per_run)
        for name in self._batch:
            counts = report.inputs[name]
            used = 1 if self._plan.inputs[name].claims else counts.read - counts.rolled_back
            self._batch[name] = max(0, self._batch[name] - used)

    def _after_failure(self, report: Report, setback: Setback) -> None:
        reason, ordering = report.error or "", self._plan.ordering
        is_file = any(
            card.claims and card.endpoint.capabilities.kind == "file" for card in self._plan.inputs.values()
        )
        if setback.kind == "passing":
            return self._retry(reason)
        if setback.kind == "stuck" or (setback.kind == "set_aside" and is_file and ordering == "strict"):
            return self._stop_for(reason, setback)
        log.error("The run failed: %s", reason, extra={"fields": {"run": report.run}})
        self._failures = 0
        if setback.kind == "tries_left":
            if self._plan.schedule:
                self._batch = {}
            return self._nap(max(card.settings.retry_delay for card in self._plan.inputs.values()))
        self._use_up_batch(report, did_work=True)
        return self._fail_rest_of_batch(report) if ordering == "chain" else None

    def _fail_rest_of_batch(self, failed: Report) -> None:
        reason = f"It was not tried: run {failed.run}, ahead of it in its batch, failed: {failed.error}"
        while (
            rest := {name: int(left) for name, left in self._batch.items() if left}
        ) and not self._control.stop:
            report = self.runner.condemn(reason, rest)
            self._reporter.run_ended(report, is_news=bool(report.bursts or report.work))
            if report.setback and report.setback.kind == "stuck":
                return self._stop_for(report.error or "", report.setback)
            if report.setback:
                self._retry(report.error or "")
            else:
                self._use_up_batch(report, bool(report.bursts or report.work))
        return None

    def _retry(self, reason: str) -> None:
        self._reporter.status("retrying", reason)
        self._say_once(reason, lambda text: log.warning("%s Trying again until it works.", text))
        self._failures += 1
        self._nap(min(_NAP * self._failures, _LONGEST_BACKOFF))

    def _stop_for(self, reason: str, setback: Setback) -> None:
        can_skip = bool(setback.messages or setback.work)
        failed = statuses.Failed(
            since=time.time(),
            reason=reason,
            subject=setback.subject,
            messages=setback.messages,
            work=setback.work,
            can_skip=can_skip and all(self._plan.inputs[name].error_queue for name in setback.messages),
        )
        log.error(
            "%s\n    The map has stopped. After a fix, run: syncpoint resume %s", reason, self._plan.name
        )
        self._failures, self._said = 0, None
        statuses.save(self._database, self._plan.name, failed)

    def _say_once(self, text: str, say: Callable[[str], None] = log.info) -> None:
        if text != self._said:
            say(text)
        self._said = text

    def _idle(self) -> None:
        self._failures, self._said = 0, None
        if any(card.claims and card.starts_runs for card in self._plan.inputs.values()):
            self._look_at_inputs()
        elif not any(card.settings.trigger for card in self._plan.inputs.values()):
            self._reporter.note(backlog=0)

    def _look_at_inputs(self) -> None:
        """The backlog matters most while nothing is being consumed."""
        if time.monotonic() > self._look_due:
            backlog, held_back = backlog_of(self._plan)
            self._reporter.note(backlog=backlog, held_back=held_back)
            self._look_due = time.monotonic() + _LOOK_SECONDS

    def _nap(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self.leaving and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, _NAP))
