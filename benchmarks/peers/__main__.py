"""Syncpoint beside tuned peers, all pricing the same orders from one durable queue or topic to another.

Each side is one long-running consumer, started once. For a round, the broker stores a backlog and holds it
back. The clock runs from its release until the last input is acknowledged (RabbitMQ) or the last transaction
has committed (Kafka). The first rounds are not counted, which keeps start-up and the JVM's warm-up out of
every side's rate alike. The sides take turns, a different one first each round.

Clock, CPU and memory are all read from outside, so this needs Linux's /proc. CPU and memory cover all of a
side's processes. After every round the outputs are compared, byte for byte and in order, with what they
should be. On RabbitMQ every output must also be persistent.

The peers are installed on first use into .servers/. Each one's file says how it is tuned and what it
guarantees: see programs/ and shovel.py.
"""

import argparse
import contextlib
import signal
import sys

from benchmarks.measuring import interleave, scratch, server
from benchmarks.peers.brokers import Kafka, RabbitMQ
from benchmarks.peers.report import print_report
from benchmarks.peers.rounds import Contestant
from benchmarks.peers.sides import SIDES, SYNCPOINT
from tests.servers.installing import CannotInstall

WARM_UPS = 2
BROKERS = (RabbitMQ, Kafka)
NAMES = sorted({broker.key for broker in BROKERS} | {side.key for side in SIDES} - {SYNCPOINT})


def _positive(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def _names(text):
    names = {name.strip().lower() for name in text.split(",")}
    if unknown := names.difference(NAMES):
        raise argparse.ArgumentTypeError(f"{', '.join(sorted(unknown))} is not one of {', '.join(NAMES)}")
    return names


def _chosen(only):
    """For each broker, Syncpoint and the peers to run. Naming no broker, or no peer, means all of them."""
    brokers = [broker for broker in BROKERS if broker.key in only] or BROKERS
    peers = {side.key for side in SIDES if side.key in only} or NAMES
    sides = [side for side in SIDES if side.key in peers or side.key == SYNCPOINT]
    by_broker = {broker: [side for side in sides if side.broker is broker] for broker in brokers}
    return {broker: sides for broker, sides in by_broker.items() if len(sides) > 1}


def _compare(kind, sides, size, rounds):
    with contextlib.ExitStack() as stack:
        broker = kind(stack.enter_context(server(kind.key)))
        contestants = []
        for side in sides:
            print(f"Starting {side.title} on {kind.title}.", file=sys.stderr)
            contestant = Contestant(side, broker, size * kind.scale, stack.enter_context(scratch()))
            contestants.append(stack.enter_context(contextlib.closing(contestant)))
        print(f"Running {WARM_UPS} rounds to warm up, then {rounds}.", file=sys.stderr)
        rates = interleave({each.side.key: each.run_round for each in contestants}, rounds, WARM_UPS)
        print_report(broker, contestants, rates)


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.peers", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    about_size = f"messages a round on RabbitMQ; Kafka gets {Kafka.scale} times as many"
    parser.add_argument("size", type=_positive, nargs="?", default=20_000, help=about_size)
    parser.add_argument("--rounds", type=_positive, default=5, help="how many rounds count")
    parser.add_argument("--only", type=_names, default=set(), metavar="NAMES", help=",".join(NAMES))
    given = parser.parse_args()
    chosen = _chosen(given.only)
    if not chosen:
        parser.error("none of those peers runs on that broker")
    # Unwind, or the broker and the sides would outlive the benchmark.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        for kind, sides in chosen.items():
            _compare(kind, sides, given.size, given.rounds)
    except CannotInstall as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
