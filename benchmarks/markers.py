"""What commit markers cost: one map from RabbitMQ, with and without `delivery: exactly_once`.

The map prices a fresh backlog of orders with message ids, in bursts of 1,000, into each kind of target that
keeps markers. The two settings take turns, after one round to warm the servers. The clock runs from the first
burst's arrival to the last commit, and every output is checked.
"""

from functools import partial
from typing import Any

from benchmarks import orders
from benchmarks.measuring import arguments, at_most, interleave, print_table, scratch, server

BURST = 1000
TARGETS = {"kafka": "Kafka", "postgres": "PostgreSQL", "activemq": "ActiveMQ"}
COLUMNS = "n serial PRIMARY KEY, id integer, customer text, city text, total numeric"


def make(kind: str, running: Any, name: str) -> None:
    if kind == "postgres":
        running.execute(f"CREATE TABLE {name} ({COLUMNS})")
    else:
        running.declare(name)


def read(kind: str, running: Any, name: str) -> list[bytes]:
    if kind != "postgres":
        return running.drain(name)
    fields = ("id", "customer", "city", "total")
    rows = running.rows(f"SELECT {', '.join(fields)} FROM {name} ORDER BY n")
    return [orders.encoder.encode(dict(zip(fields, row, strict=True))) for row in rows]


def rate(rabbit: Any, kind: str, running: Any, count: int, delivery: str) -> float:
    source, target = orders.unique_names()
    rabbit.declare(source)
    rabbit.publish(source, orders.bodies(count), [f"order-{n}" for n in range(count)])
    make(kind, running, target)
    with scratch() as folder:
        resources = {"rabbit": rabbit.url, kind: running.url}
        path = orders.write_map(
            folder, resources, f"rabbit:{source}", f"{kind}:{target}", BURST, delivery=delivery
        )
        seconds = orders.seconds_to_run(path, count)
    orders.verify_priced(read(kind, running, target), count)
    return count / seconds


def main() -> None:
    given, rows = arguments(__doc__, 10_000, repeats=15), []
    with server("rabbitmq") as rabbit:
        for kind, title in TARGETS.items():
            with server(kind) as running:
                sides = {
                    delivery: partial(rate, rabbit, kind, running, given.size, delivery)
                    for delivery in ("exactly_once", "at_least_once")
                }
                marked, plain = interleave(sides, given.repeats).values()
            cost = 100 * (plain.median / marked.median - 1)
            rows.append([title, f"{marked:,.0f}", f"{plain:,.0f}", f"{cost:.0f}", at_most(cost, 20)])
    print_table(
        ["From RabbitMQ into", "With markers, msg/s", "Without, msg/s", "More time, %", "Target"], rows
    )


if __name__ == "__main__":
    main()
