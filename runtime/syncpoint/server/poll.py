"""The batch of a `chain` or of a scheduled start: the runs that take what was waiting as it began."""

import math

from syncpoint.engine.report import Report
from syncpoint.plan.model import Plan


class Poll:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.left: dict[str, int] = {}
        """By input, the messages or files that its runs have yet to take. Empty between batches."""

    def end(self) -> None:
        self.left = {}

    def count_off(self, report: Report) -> None:
        """The run's work has settled. With no batch under way, it was the first of a new one."""
        if not (report.bursts or report.work):
            return self.end()
        left = self.left or self._size(report)
        for name in left:
            counts = report.inputs[name]
            left[name] -= 1 if self._plan.inputs[name].claims else counts.read - counts.rolled_back
        self.left = {name: count for name, count in left.items() if count > 0}
        return None

    def _size(self, first: Report) -> dict[str, int]:
        sizes, most_runs = {}, self._plan.source.bound.settings.max_waiting
        for name, waiting in first.backlog.items():
            card = self._plan.inputs[name]
            per_burst = card.settings.fetch_unit if card.bursts else None
            per_run = 1 if card.claims else card.source_card.quantity or per_burst
            # With neither, a run takes all that waits at once, so it is its batch's only one.
            if per_run and (card.claims or self._plan.ordering == "chain"):
                sizes[name] = int(min(math.inf if waiting is None else waiting, most_runs * per_run))
        return sizes
