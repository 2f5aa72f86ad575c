"""Batch files: speed, memory, resuming, and exactly once through kills.

- Speed: CSV to JSON Lines with typed cells and one sum, beside two hand-written loops that write with
  msgspec. One reads columns by name, as a map does; the other unpacks them by position. All commit once,
  and their outputs must be identical.
- Growth: the same map with a commit for each burst, as a process, at a tenth of the size and at the whole.
  The time is the run's own, without the interpreter's start.
- Resume: the bytes that a process reads to send the last burst of a file, beside those for the whole file.
- Kills: the file goes to ActiveMQ with `delivery: exactly_once`. The process gets SIGKILL ten times, evenly
  spread through the file, each at a random moment of a burst. Every line must arrive once, in order.
"""

import filecmp
import json
import random
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import syncpoint
from benchmarks import orders
from benchmarks.baselines import csv_loop
from benchmarks.measuring import (
    arguments,
    at_most,
    interleave,
    peak_megabytes,
    print_table,
    scratch,
    server,
    verify,
)
from syncpoint.admin.deferred import find_queue
from syncpoint.engine.control import Control, Observer
from syncpoint.settings.project import Project

BURST = 1000
KILLS = 10
RUN = [sys.executable, "-m", "syncpoint", "run"]
FIELDS = {"id": "integer", "amount": "decimal", "fee": "decimal", "due": "date"}
BODY = {name: f"=row.{name}" for name in ("id", "account", "payee", "due")} | {
    "total": "=row.amount + row.fee"
}


def write_input(folder: Path, count: int, quoted: bool = False) -> None:
    payee = '"Harbour Freight, Pier {}"' if quoted else "Harbour Freight Pier {}"
    with open(folder / "in.csv", "w") as file:
        file.write("id,account,payee,amount,fee,due\n")
        file.writelines(
            f"{n},DE{n * 7919:020},{payee.format(n % 5000)},{n % 99_991}.{n % 100:02},0.{n % 90 + 10},"
            f"2026-{n % 12 + 1:02}-{n % 28 + 1:02}\n"
            for n in range(count)
        )
    csv_loop.run(folder / "in.csv", folder / "expected.jsonl")


def write_map(folder: Path, source="file:in.csv", target="file:out.jsonl", scope="burst", **settings) -> Path:
    reading = {"from": source, "card_mode": "burst", "fetch_unit": BURST, "adapter_scope": scope}
    cards = {
        "inputs": {"rows": reading | {"fields": FIELDS}},
        "outputs": {"out": {"to": target, "for": "row in rows", "body": BODY}},
    }
    (folder / "batch.yaml").write_text(json.dumps({"map": "batch", **settings, **cards}))
    return folder / "batch.yaml"


def check_output(folder: Path) -> None:
    verify(filecmp.cmp(folder / "out.jsonl", folder / "expected.jsonl", False), "each row must be there once")
    (folder / "out.jsonl").unlink()


def compare_speed(folder: Path, count: int, repeats: int) -> None:
    once, cases = syncpoint.load_map(write_map(folder, scope="map")), {}

    def rate(work) -> float:
        started = time.perf_counter()
        work()
        seconds = time.perf_counter() - started
        check_output(folder)
        return count / seconds

    def by_hand(bursts) -> float:
        return rate(lambda: csv_loop.run(folder / "in.csv", folder / "out.jsonl", bursts))

    for name, quoted in (("CSV", False), ("CSV with a quoted cell in each row", True)):
        write_input(folder, count, quoted)
        loops = {"csv.DictReader": csv_loop.by_name, "csv.reader": csv_loop.by_position}
        sides = {loop: partial(by_hand, bursts) for loop, bursts in loops.items()}
        rates = interleave({"syncpoint": partial(rate, once.run), **sides}, repeats, warm_ups=0)
        for loop in loops:
            cases[f"{name}, against {loop}"] = {"syncpoint": rates["syncpoint"], "by hand": rates[loop]}
    orders.print_comparison(cases, 0.7)


def compare_growth(folder: Path, sizes: list[int], repeats: int) -> None:
    rows, first = [], None
    for count in sizes:
        write_input(folder, count)
        peak, times = 0.0, []
        for _ in range(repeats):
            with open(folder / "report", "w") as report:
                peak = max(peak, peak_megabytes([*RUN, write_map(folder), "--json"], stdout=report))
            check_output(folder)
            times.append(json.loads((folder / "report").read_text())["seconds"] / count * 1e6)
        each = statistics.median(times)
        first = first or each
        growth = [f"{each:.1f}", f"{each / first:.2f}", at_most(each / first, 1.25)]
        rows.append([f"{count:,}", f"{peak:.0f}", at_most(peak, 100), *growth])
    print_table(["Records", "Peak memory, MB", "Target", "µs a record", "Ratio to the first", "Target"], rows)


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def compare_resume(folder: Path, count: int) -> None:
    batch, control, last = syncpoint.load_map(write_map(folder)), Control(), (count - 1) // BURST

    class StopBeforeTheLastBurst(Observer):
        def burst_ended(self, report) -> None:
            control.stop = report.bursts == last

    rows = []
    for name, options in (
        ("All but the last burst", {"control": control, "observer": StopBeforeTheLastBurst()}),
        ("The resume", {}),
    ):
        before = bytes_read()
        report = batch.run(**options)
        read = (bytes_read() - before) / 1e6
        rows.append([name, f"{report.inputs['rows'].committed:,}", f"{read:.2f}", f"{report.seconds:.3f}"])
    verify(report.inputs["rows"].read == count - last * BURST, "the resume must read only the last burst")
    check_output(folder)
    print_table(["Run", "Records", "MB read, from any file", "Seconds"], rows)


def survive_kills(folder: Path, count: int) -> None:
    chance, reached = random.Random(1), []
    with server("activemq") as broker:
        name = "large.lines"
        (folder / "syncpoint.yaml").write_text(json.dumps({"resources": {"amq": broker.url}}))
        command = [*RUN, write_map(folder, "deferred:lines", f"amq:{name}", delivery="exactly_once")]
        queue, _ = find_queue(Project.find(folder))
        queue.submit("lines", folder / "in.csv")
        started = time.perf_counter()
        for kill in range(1, KILLS + 1):
            goal = max(count * kill // (KILLS + 2), reached[-1] + 1 if reached else 1)
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                while queue.submissions()[0].records < goal and process.poll() is None:
                    time.sleep(0.02)
                time.sleep(chance.uniform(0, 0.1))
                process.kill()
            verify(process.returncode == -9, f"the run ended before kill {kill}. Use a larger size")
            reached.append(queue.submissions()[0].records)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        arrived = broker.drain(name)
    verify(arrived == (folder / "expected.jsonl").read_bytes().splitlines(), "each line must arrive once")
    print_table(
        ["Lines to ActiveMQ", "Kills", "Arrived, in order", "Seconds, with restarts"],
        [[f"{count:,}", len(reached), f"{len(arrived):,}", f"{seconds:.0f}"]],
    )


def main() -> None:
    given = arguments(__doc__, 1_000_000, repeats=9)
    with scratch() as folder:
        compare_speed(folder, given.size, given.repeats)
        compare_growth(folder, [given.size // 10, given.size], given.repeats)
        compare_resume(folder, given.size)
        survive_kills(folder, given.size)


if __name__ == "__main__":
    main()
