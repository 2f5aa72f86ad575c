"""How long the command line takes to answer. The size is the number of runs of each command."""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import at_most, interleave, print_table, verify

EXAMPLES = Path(__file__).parents[1] / "maps"
COMMANDS = {
    "--help": "Usage",
    "check price-orders/price-orders.yaml": "price-orders: ok",
    "check rabbit-to-kafka/publish-payments.yaml": "publish-payments: ok",
    "check orders-to-database/store-orders.yaml": "store-orders: ok",
}


def seconds_to_answer(line: str) -> float:
    command = [sys.executable, "-m", "syncpoint", *line.split()]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=EXAMPLES, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    verify(done.returncode == 0 and COMMANDS[line] in done.stdout, f"{line} gave {done.stdout}{done.stderr}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int, nargs="?", default=15)
    sides = {line: partial(seconds_to_answer, line) for line in COMMANDS}
    times = interleave(sides, parser.parse_args().size)
    rows = [[f"`syncpoint {line}`", f"{each:.2f}", at_most(each.median, 0.5)] for line, each in times.items()]
    print_table(["Command", "Seconds", "Target"], rows)


if __name__ == "__main__":
    main()
