"""JSON Lines file to file: speed beside a hand-written msgspec loop, and memory at two sizes."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import syncpoint
from benchmarks import orders
from benchmarks.baselines import msgspec_loop
from benchmarks.measuring import arguments, at_most, interleave, peak_megabytes, print_table, scratch

BURST = 1000


def prepare(folder: Path, count: int) -> Path:
    with open(folder / "in.jsonl", "wb") as file:
        file.writelines(body + b"\n" for body in orders.bodies(count))
    return orders.write_map(folder, {}, "file:in.jsonl", "file:out.jsonl", BURST)


def check_output(folder: Path, count: int) -> None:
    orders.verify_priced((folder / "out.jsonl").read_bytes().splitlines(), count)
    (folder / "out.jsonl").unlink()


def compare_speed(folder: Path, count: int, repeats: int) -> None:
    # Like the hand-written loop, the map commits once.
    once = syncpoint.load_map(prepare(folder, count), overrides={"inputs.orders.adapter_scope": "map"})

    def rate(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        seconds = time.perf_counter() - started
        check_output(folder, count)
        return count / seconds

    def by_hand() -> None:
        msgspec_loop.run(folder / "in.jsonl", folder / "out.jsonl", orders.price)

    rates = interleave({"syncpoint": lambda: rate(once.run), "by hand": lambda: rate(by_hand)}, repeats)
    orders.print_comparison({f"JSON Lines, {count:,} records": rates}, 0.7)


def compare_memory(folder: Path, sizes: list[int]) -> None:
    rows = []
    for count in sizes:
        command = [sys.executable, "-m", "syncpoint", "run", str(prepare(folder, count))]
        for scope in ("burst", "map"):
            peak = peak_megabytes([*command, "--set", f"inputs.orders.adapter_scope={scope}"])
            check_output(folder, count)
            rows.append([f"{count:,}", scope, f"{peak:.0f}", at_most(peak, 100)])
    print_table(["Records", "Scope", "Peak memory, MB", "Target"], rows)


def main() -> None:
    given = arguments(__doc__, 1_000_000, repeats=15)
    with scratch() as folder:
        compare_speed(folder, given.size, given.repeats)
        compare_memory(folder, [given.size // 10, given.size])


if __name__ == "__main__":
    main()
