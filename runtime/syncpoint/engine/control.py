"""How the outside steers and watches a run, and the clocks that it must obey."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from syncpoint.adapter import Message
from syncpoint.engine.report import Report, RunWarning
from syncpoint.engine.telemetry.spans import Spans
from syncpoint.failure import CutShort, RunFailure, Stopped, TooMuch
from syncpoint.plan.model import CardGroup, Plan

if TYPE_CHECKING:
    from syncpoint.transaction.participant import Participant, Receipt

log = logging.getLogger("syncpoint")

SLICE = 0.25
"""No wait is longer than this without a look at the stop flag and the timeouts."""


_FINISH_SECONDS = 2.0
"""A run that is told to finish goes on sending requests for this long."""


@dataclass
class Control:
    """Plain flags, so that a signal handler or another thread can set them."""

    stop: bool = False
    """Roll back what is open and end the run as failed."""
    finish: bool = False
    """Fetch nothing more, and commit what is in hand."""


class Observer:
    """Override what you want to see. Each method is called on the run's own thread."""

    def progress(self, read: int, waiting: Callable[[], int | None]) -> None:
        """A burst was fetched. `waiting` asks the sources how many are left, which may cost a round trip."""

    def would_write(self, card: str, address: str, messages: Sequence[Message]) -> None:
        """A dry run built these."""

    def scratch_built(self, card: str, values: Sequence[object]) -> None:
        """A scratch card has these items, and will not be built again for their burst."""

    def step(self, name: str) -> None:
        """The commit is at this step, such as "before commit of local:out"."""

    def waiting(self) -> None:
        """The sources have been asked for work and had none. Called a few times a second while that lasts."""

    def outage(self, reason: str | None) -> None:
        """A resource cannot be reached and is being tried again; with None, it is back."""

    def committed(self, link: str, seconds: float) -> None:
        """One session's commit is done."""

    def burst_ended(self, report: Report) -> None:
        """The report counts what has settled so far."""


@dataclass(frozen=True)
class Mode:
    dry: bool = False
    serving: bool = False
    """Sessions outlive a run, outages are waited out, and an unscheduled run waits for its first message."""
    hosted: bool = False
    """It is part of a program's transaction, so nothing may be written before that commits."""
    restart: bool = False
    """Files are read from the top, whatever progress is stored."""
    before_fetch: "Callable[[RunContext], None] | None" = None
    """Called before each fetch from an input. It may wait, or raise CutShort."""


class RunContext:
    """What every part of a run shares: the flags, the transactions' clocks, and the report."""

    def __init__(self, plan: Plan, control: Control, observer: Observer, mode: Mode) -> None:
        self.control, self.observer, self.mode, self.dry = control, observer, mode, mode.dry
        self.report = Report(plan.name, {}, {})
        self.spans = Spans()
        self.work: str | None = None
        """The id of the work that this run can go on with after an interruption."""
        self.winding_down = False
        self.is_ahead = False
        """A service has been sent what is in hand, so to stop before the commit would only repeat that."""
        self._is_failing = False
        self._finish_by: float | None = None
        self.on_idle: Callable[[], None] = lambda: None
        """Called now and then while the run waits for its first work."""
        self.adopt(plan)

    def adopt(self, plan: Plan) -> None:
        self.plan = plan
        self._timed = {card: t for t in plan.transactions if t.timeout for card in t.cards}
        self._deadlines: dict[CardGroup, float] = {}

    def begin_run(self, report: Report) -> Report:
        self.report, self.work, self.winding_down, self._deadlines = report, None, False, {}
        self.is_ahead, self._is_failing, self._finish_by = False, False, None
        return report

    def begin_failing(self) -> None:
        """What is committed from here on saves a repeat, so no stop or timeout is to come between."""
        self._deadlines, self._is_failing = {}, True

    @property
    def finishing(self) -> bool:
        return self.control.finish or self.winding_down

    def begin(self, card: str) -> None:
        if self.mode.before_fetch and card in self.plan.inputs:
            self.mode.before_fetch(self)
        if (transaction := self._timed.get(card)) and transaction not in self._deadlines:
            self._deadlines[transaction] = time.monotonic() + (transaction.timeout or 0)

    def end(self, cards: Iterable[str]) -> None:
        for card in cards:
            if card in self._timed:
                self._deadlines.pop(self._timed[card], None)

    def time_left(self, card: str) -> float | None:
        """Of the card's transaction, if that has a timeout."""
        deadline = self._deadlines.get(self._timed[card]) if card in self._timed else None
        return None if deadline is None else deadline - time.monotonic()

    def check(self) -> None:
        if not (self.is_ahead or self._is_failing):
            self._heed()

    def before_send(self, can_resume: bool) -> None:
        """`can_resume` if what has been sent so far would not be sent again."""
        if self._is_failing:
            return
        self._heed()
        if self.control.finish and can_resume:
            self._finish_by = self._finish_by or time.monotonic() + _FINISH_SECONDS
            if time.monotonic() > self._finish_by:
                raise CutShort

    def _heed(self) -> None:
        if self.control.stop:
            raise Stopped
        for transaction, deadline in self._deadlines.items():
            if time.monotonic() >= deadline:
                raise TooMuch(
                    f"the transaction of {', '.join(transaction.cards)} timed out: its "
                    f"transaction_timeout is {transaction.timeout:g}s."
                )

    def pause(self, seconds: float, to_send: bool = False) -> None:
        """`to_send` if it waits to send a web request again, which a run that is to finish soon gives up."""
        until = time.monotonic() + seconds
        self.check()
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, SLICE))
            self._heed()
            if to_send:
                self.before_send(can_resume=True)

    def count_written(self, participant: "Participant", receipt: "Receipt", seconds: float) -> None:
        self.observer.committed(str(participant), seconds)
        for end, count in receipt.messages.items():
            if not end.is_error_queue and (counts := self.report.outputs.get(end.owner)):
                counts.written += count
                counts.bytes += receipt.size[end]

    def warn(self, code: str, card: str | None, message: str, may_fail: bool = True) -> None:
        """`may_fail` is false once it is too late to fail: the work has been committed or given back."""
        warnings = self.report.warnings
        warning = RunWarning(code, card, self.plan.source.project.redact(message))
        same = next((i for i, old in enumerate(warnings) if (old.code, old.card) == (code, card)), None)
        if same is None:
            warnings.append(warning)
        else:
            warnings[same] = warning
        if may_fail and card and self.plan.card(card).settings.warnings == "fail":
            raise RunFailure(f'"{card}" has warnings: fail, and warned {code}: {message}')
