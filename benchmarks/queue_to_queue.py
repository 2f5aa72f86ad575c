"""One broker, two sides: a map and a hand-written loop each move a fresh backlog."""

from collections.abc import Callable
from typing import Any

from benchmarks import orders
from benchmarks.measuring import Sample, interleave, scratch


def compare(
    broker: Any, count: int, burst: int, by_hand: Callable[[str, str], float], repeats: int, **declaring: Any
) -> dict[str, Sample]:
    """`by_hand` moves one queue to another and gives its seconds. Returns each side's messages a second."""

    def by_map(source: str, target: str) -> float:
        with scratch() as folder:
            path = orders.write_map(folder, {"mq": broker.url}, f"mq:{source}", f"mq:{target}", burst)
            return orders.seconds_to_run(path, count)

    def rate(move: Callable[[str, str], float]) -> float:
        source, target = orders.unique_names()
        broker.declare(source, **declaring)
        broker.declare(target, **declaring)
        broker.publish(source, orders.bodies(count))
        seconds = move(source, target)
        orders.verify_priced(broker.drain(target), count)
        return count / seconds

    return interleave({"syncpoint": lambda: rate(by_map), "by hand": lambda: rate(by_hand)}, repeats)
