"""Whether `syncpoint serve` grows. SIZE is the length of the soak in seconds.

A map with default settings takes one message after another from a local queue. One message in fifty is
rejected, and one in five hundred fails its run. Memory is that of the supervisor and its worker, and the
state is its whole folder, local queues included. The largest of the second quarter's samples, by when the
history is full, is set against the largest of the last quarter's.
"""

import json
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import arguments, at_most, print_table, verify
from benchmarks.served import processes, resident_megabytes, workspace
from syncpoint.adapter import Message
from syncpoint.admin.access import endpoint_for, reading, writing
from syncpoint.settings.project import Project
from tests.serving.rig import Served

_MAP = """
inputs:
  orders: {from: "local:in", error_queue: "local:errors"}
outputs:
  checked:
    to: local:out
    for: order in orders
    body:
      n: =fail("bad") if order.n % 500 == 0 else reject("odd") if order.n % 50 == 1 else order.n
"""
_FLAT = 1.05


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main() -> None:
    seconds = arguments(__doc__, 600).size
    with workspace() as space, ExitStack() as stack:
        space.map(_MAP)
        served = Served(space).wait_ready()
        pids, project = processes(served), Project.find(space.folder)
        writer = stack.enter_context(writing(endpoint_for("local:in", project)))
        readers = {
            name: stack.enter_context(reading(endpoint_for(f"local:{name}", project), project, False, None))
            for name in ("out", "errors")
        }
        samples: list[tuple[float, float]] = []
        fates: Counter[str] = Counter()
        started = time.monotonic()
        while (elapsed := time.monotonic() - started) < seconds:
            n = fates.total() + 1
            writer.write([Message(b'{"n": %d}' % n)])
            fate = "errors" if n % 500 == 0 or n % 50 == 1 else "out"
            arrived = readers[fate].take(2, wait=60)
            verify([json.loads(m.body)["n"] for m in arrived] == [n], f"message {n} must reach {fate} once")
            readers[fate].commit()
            fates[fate] += 1
            if elapsed > len(samples) * seconds / 100:
                samples.append((resident_megabytes(pids), _megabytes(project.state)))
        verify(processes(served) == pids, "one worker must last the whole soak")
        kept = len(served.history())
        served.stop()
    print(f"{fates.total():,} runs, {fates['errors']:,} with a rejection, {kept:,} in the history.\n")
    quarter, rows = len(samples) // 4, []
    for title, series in zip(("Memory", "State"), zip(*samples, strict=True), strict=True):
        early, late = max(series[quarter : 2 * quarter]), max(series[-quarter:])
        rows.append(
            [title, f"{early:.1f}", f"{late:.1f}", f"{late / early:.3f}", at_most(late / early, _FLAT)]
        )
    print_table(["Size", "Second quarter, MB", "Last quarter, MB", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
