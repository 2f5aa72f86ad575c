"""A map that runs inside a program's transaction."""

from collections.abc import Callable

from msgspec.structs import replace

from syncpoint.client.errors import TransactionError
from syncpoint.engine.control import Control, Mode, Observer
from syncpoint.engine.report import Report
from syncpoint.engine.run import EVERY_SCOPE, Run
from syncpoint.engine.runner import Runner
from syncpoint.exit_codes import ExitCode
from syncpoint.failure import RunFailure
from syncpoint.plan.planner import make_plan
from syncpoint.settings.maps import MapSource
from syncpoint.settings.project import Project
from syncpoint.transaction.coordinator import Share


class HostedMap:
    """The map starts no transaction. Its scopes are ignored, and all its cards commit with the program."""

    def __init__(self, source: MapSource, project: Project, seconds: float, observer: Observer) -> None:
        whole = source.bound.settings
        if (source.project.state, source.project.settings.state) != (project.state, project.settings.state):
            message = f"{source.name} belongs to another project. Pass that as project= to the transaction."
            raise TransactionError(message, ExitCode.USAGE)
        if any(card.caller_mode == "server" for card in whole.inputs.values()):
            raise TransactionError(f"{source.name} is a service. Call it instead.", ExitCode.USAGE)
        own = {"adapter_scope": "map", "on_failure": "rollback", "transaction_timeout": seconds}
        cards = {
            "inputs": {name: card.model_copy(update=own) for name, card in whole.inputs.items()},
            "outputs": {name: card.model_copy(update=own) for name, card in whole.outputs.items()},
        }
        bound = replace(source.bound, settings=whole.model_copy(update=cards))
        self.plan = make_plan(replace(source, project=project, bound=bound))
        self._runner = Runner(self.plan, Control(), observer, Mode(hosted=True))
        self._is_open = False
        self._share: Share | None = None

    def share(self, is_recorded: bool) -> Share | None:
        """Its part in the host's commit."""

        def offer(run: Run) -> None:
            self._share = run.committer.share(EVERY_SCOPE, recorded=is_recorded) if run.has_work else None

        self.step(offer)
        return self._share

    def conclude(self) -> None:
        def conclude(run: Run) -> None:
            if self._share:
                run.committer.end(self._share)
            run.conclude()

        self.step(conclude, is_last=True)

    def step(self, action: Callable[[Run], None], is_last: bool = False) -> Report:
        self._is_open = False
        report = self._runner.step(action, is_last)
        if report.error:
            raise TransactionError(f"{self.plan.name}: {report.error}", report.exit_code)
        self._is_open = not is_last
        return report

    def close(self) -> None:
        """Roll back, unless the map's last step has finished."""
        try:
            if self._is_open:
                self._runner.step(_give_up, is_last=True)
        finally:
            self._runner.close()


def _give_up(run: Run) -> None:
    raise RunFailure("its host rolled back.", transient=True)
