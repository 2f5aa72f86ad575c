"""RabbitMQ queue to queue with a transform, beside a hand-written pika loop with batched confirms."""

from benchmarks import orders
from benchmarks.baselines import pika_loop
from benchmarks.measuring import arguments, server
from benchmarks.queue_to_queue import compare


def main() -> None:
    given = arguments(__doc__, 50_000)
    with server("rabbitmq") as broker:

        def by_hand(source: str, target: str) -> float:
            return pika_loop.run(broker.url, source, target, given.size, orders.transform)

        cases = {
            f"RabbitMQ {kind} queues, bursts of {pika_loop.BURST}": compare(
                broker, given.size, pika_loop.BURST, by_hand, given.repeats, quorum=kind == "quorum"
            )
            for kind in ("classic", "quorum")
        }
    orders.print_comparison(cases, 0.85)


if __name__ == "__main__":
    main()
