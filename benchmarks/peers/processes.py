"""Running a side's program, and reading the CPU time and memory of a process and all below it."""

import contextlib
import os
import re
import signal
from pathlib import Path

from tests.servers.process import Daemon

ROOT = Path(__file__).parents[2]


def _stat(pid):
    """The fields after the program's name, which may itself hold spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _family(pid):
    parents = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            parents[int(entry.name)] = int(_stat(entry.name)[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def cpu_seconds(pid):
    """User and system time, with that of children that have ended."""
    ticks = sum(int(field) for member in _family(pid) for field in _stat(member)[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


class Program:
    """A consumer that runs in a scratch folder until it is closed."""

    def __init__(self, command, folder):
        env = {**os.environ, "PYTHONPATH": str(ROOT)}
        self._daemon = Daemon(command, folder / "output.log", cwd=folder, env=env)
        self._pid = self._daemon.process.pid

    def has_ended(self):
        return self._daemon.process.poll() is not None

    def output(self):
        return self._daemon.log.read_text(errors="replace")[-3000:]

    def cpu_seconds(self):
        return cpu_seconds(self._pid)

    def peak_megabytes(self):
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in _family(self._pid)]
        return sum(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) * 1024 / 1e6

    def close(self):
        # Syncpoint's worker leads a process group of its own, which the daemon's kill would miss.
        for pid in [] if self.has_ended() else _family(self._pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._daemon.kill()
