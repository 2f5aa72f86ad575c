"""What every benchmark shares: servers, repeats, memory and the table."""

import argparse
import contextlib
import importlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Linux counts the parent's memory in a child's peak, so a process that holds next to nothing starts it.
_LAUNCHER = """
import os, sys
pid = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ)
_, status, usage = os.wait4(pid, 0)
with open(sys.argv[1], "w") as result:
    result.write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Sample:
    """The repeats of one measurement. `f"{sample:,.0f}"` gives the median and the range."""

    values: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __format__(self, spec: str) -> str:
        return f"{self.median:{spec}} ({min(self.values):{spec}} to {max(self.values):{spec}})"


def arguments(description: str | None, size: int, repeats: int = 5) -> argparse.Namespace:
    """The command line of a benchmark: `[SIZE] [--repeats N]`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("size", type=int, nargs="?", default=size)
    parser.add_argument("--repeats", type=int, default=repeats)
    return parser.parse_args()


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="syncpoint-benchmark-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def server(name: str) -> Iterator[Any]:
    """The running `Server` of tests/servers/NAME.py."""
    with scratch() as folder:
        running = importlib.import_module(f"tests.servers.{name}").Server(folder)
        try:
            running.start()
            yield running
        finally:
            running.stop()


def interleave(
    sides: Mapping[str, Callable[[], float]], repeats: int, warm_ups: int = 1
) -> dict[str, Sample]:
    """Call the sides in turn, a different one first each round, so that drift favours none."""
    names = list(sides)
    values: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(warm_ups + repeats):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            values[name].append(sides[name]())
    return {name: Sample(found[warm_ups:]) for name, found in values.items()}


def peak_megabytes(command: Sequence[str | Path], **popen: Any) -> float:
    """Run a command, which must succeed, and return its largest resident size."""
    with scratch() as folder:
        launcher = [sys.executable, "-ISc", _LAUNCHER, folder / "peak", *command]
        subprocess.run(launcher, check=True, **{"stdout": subprocess.DEVNULL} | popen)
        return int((folder / "peak").read_text()) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def verify(holds: bool, what: str) -> None:
    """A figure for work that came out wrong is worth nothing."""
    if not holds:
        raise SystemExit(f"The benchmark's output is wrong: {what}.")


def at_least(value: float, target: float) -> str:
    return f"at least {target:g}: {'met' if value >= target else 'MISSED'}"


def at_most(value: float, target: float) -> str:
    return f"at most {target:g}: {'met' if value <= target else 'MISSED'}"


def print_table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
