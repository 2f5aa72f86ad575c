"""One run of a map in a forked process. A kill is `os._exit`, so no `finally` block runs."""

import gc
import logging
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from importlib import import_module

import syncpoint
from tests.simulation import hooks
from tests.simulation.world import Servers, World

LONGEST_RUN = 60


@dataclass
class Ending:
    how: str
    """finished, killed, crashed or hung."""
    points: list = field(default_factory=list)
    report: dict | None = None
    service_reports: list = field(default_factory=list)
    error: str | None = None
    modules: list = field(default_factory=list)

    def __str__(self):
        if not self.report:
            return f"{self.how}: {self.error or self.points[-1]}"
        return f"{self.report['error'] or 'ok'} {self.report['inputs']} {self.report['outputs']}"


class Steps(syncpoint.Observer):
    def step(self, name):
        World.current.pass_point(name)


def run(scenario, root, path, kill_at=None):
    """`kill_at` is a point's name, or its number from 1."""
    result = root / "ending"
    result.unlink(missing_ok=True)
    if not (child := os.fork()):
        try:
            _live(scenario, root, path, kill_at)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status:
        return Ending("hung" if status == -signal.SIGALRM else "crashed", error=f"exit status {status}")
    ending = pickle.loads(result.read_bytes())
    # What this child had to import, the next inherits.
    for name in ending.modules:
        with suppress(ImportError):
            import_module(name)
    return ending


def _live(scenario, root, path, kill_at):
    inherited = set(sys.modules)

    def end(how, **parts):
        with world.changed:
            world.servers.save(root)
            modules = [name for name in list(sys.modules) if name not in inherited]
            (root / "ending").write_bytes(pickle.dumps(Ending(how, world.points, modules=modules, **parts)))
            os._exit(0)

    gc.freeze()
    signal.alarm(LONGEST_RUN)
    logging.disable()
    os.chdir(path.parent)
    world = World.current = World(Servers.load(root), scenario, kill_at, lambda: end("killed"))
    threading.excepthook = lambda _: end("crashed", error=traceback.format_exc())
    try:
        if scenario.spills:
            hooks.spill_at_once()
        job, service = syncpoint.load_map(path), root / "service" / "service.yaml"
        with (
            hooks.serving(service, Steps(), world.release_service)
            if scenario.call
            else nullcontext([]) as served
        ):
            report = job.run(observer=Steps())
        end("finished", report=report.to_dict(), service_reports=[each.to_dict() for each in served])
    except Exception:
        end("crashed", error=traceback.format_exc())
