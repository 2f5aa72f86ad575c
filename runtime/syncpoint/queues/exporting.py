"""Running an outbound map until what was waiting has been sent."""

import time
from collections.abc import Iterator
from contextlib import closing

from syncpoint.engine.control import SLICE, Control, Mode, Observer
from syncpoint.engine.report import Report
from syncpoint.engine.runner import Runner
from syncpoint.plan.model import Plan
from syncpoint.queues.outbound import open_queue, outbound_card


def export(plan: Plan, control: Control) -> Iterator[Report]:
    """A report for each run. Entries that arise meanwhile start no run, so it ends however busy the table is.

    A run whose entries are to blame is followed by another, since their tries run out. Any other failure is
    the last run. Raises the adapter API's errors if the queue cannot be read.
    """
    card = outbound_card(plan)
    assert card is not None
    with open_queue(plan) as queue, closing(Runner(plan, control, Observer(), Mode())) as runner:
        last_id = queue.collect()
        while not control.stop and (next_id := queue.next_id()) is not None and next_id <= last_id:
            report = runner.run()
            yield report
            outcome = report.setback.kind if report.setback else None
            if outcome == "tries_left":
                _sleep(card.settings.retry_delay, control)
            elif outcome != "set_aside" and (outcome or not report.bursts):
                return


def _sleep(seconds: float, control: Control) -> None:
    until = time.monotonic() + seconds
    while not control.stop and (left := until - time.monotonic()) > 0:
        time.sleep(min(left, SLICE))
