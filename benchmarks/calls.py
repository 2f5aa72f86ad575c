"""Service calls over RabbitMQ classic queues, to a `syncpoint serve` process.

A call outside a transaction is timed beside a hand-written pika request and reply. Syncpoint's service also
records each reply, to answer repeats, which the hand-written one does not.

Then a map calls in bursts of 500, each a transaction, and the service stages one output for each call. That
time runs until the service has confirmed the last commit.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import time

import syncpoint
from benchmarks import orders
from benchmarks.baselines import pika_rpc
from benchmarks.measuring import (
    Sample,
    arguments,
    at_least,
    at_most,
    interleave,
    print_table,
    scratch,
    server,
    verify,
)

BURST = 500
LONE_CALLS = 300


@contextlib.contextmanager
def running(folder, *arguments):
    with subprocess.Popen(
        [sys.executable, "-m", *arguments], cwd=folder, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield
        finally:
            process.terminate()


def write_maps(folder, url):
    answer = {"reply": True, "for": "order in requests", "body": orders.BODY}
    bursts = {"card_mode": "burst", "fetch_unit": BURST, "adapter_scope": "burst", "listen": 0}
    files = {
        "syncpoint": {"resources": {"mq": url}},
        "quote": {
            "inputs": {"requests": {"from": "mq:quote", "caller_mode": "server"}},
            "outputs": {"answer": answer},
        },
        "reserve": {
            "inputs": {"requests": {"from": "mq:reserve", "caller_mode": "server"}},
            "outputs": {"holds": {"to": "mq:holds"}, "answer": answer},
        },
        "checkout": {
            "inputs": {"orders": {"from": "mq:orders", **bursts}},
            "outputs": {"held": {"call": "mq:reserve"}, "done": {"to": "mq:done", "for": "hold in held"}},
        },
    }
    for name, content in files.items():
        (folder / f"{name}.yaml").write_text(json.dumps(content))


def milliseconds_a_call(call):
    times, replies = [], []
    for body in orders.bodies(LONE_CALLS):
        started = time.perf_counter()
        replies.append(call(body))
        times.append(time.perf_counter() - started)
    orders.verify_priced(replies, LONE_CALLS)
    return statistics.median(times) * 1000


def calls_a_second(broker, folder, count):
    broker.publish("orders", orders.bodies(count), [f"{time.time()}-{n}" for n in range(count)])
    report = syncpoint.load_map(folder / "checkout.yaml").run()
    verify(not report.error and not report.warnings, str(report))
    verify(broker.drain("holds") == list(orders.bodies(count)), "each order must be held once")
    orders.verify_priced(broker.drain("done"), count)
    return count / report.seconds


def main():
    given = arguments(__doc__, 10_000)
    with server("rabbitmq") as broker, scratch() as folder:
        for queue in ("quote", "by-hand", "reserve", "holds", "orders", "done"):
            broker.declare(queue)
        write_maps(folder, broker.url)
        with (
            running(folder, "syncpoint", "serve", "quote.yaml", "reserve.yaml", "--http", "off"),
            running(None, pika_rpc.__name__, broker.url, "by-hand"),
        ):
            with (
                syncpoint.connect(folder) as ours,
                contextlib.closing(pika_rpc.Client(broker.url, "by-hand")) as theirs,
            ):
                sides = {
                    "syncpoint": lambda: milliseconds_a_call(
                        lambda body: ours.call("mq:quote", body, format="bytes")
                    ),
                    "by hand": lambda: milliseconds_a_call(theirs.call),
                }
                lone = interleave(sides, given.repeats)
            rate = Sample([calls_a_second(broker, folder, given.size) for _ in range(given.repeats)])
    ratio = lone["syncpoint"].median / lone["by hand"].median
    print_table(
        ["Case", "Syncpoint", "By hand", "Ratio", "Target"],
        [
            [
                "One call outside a transaction, ms",
                f"{lone['syncpoint']:.2f}",
                f"{lone['by hand']:.2f}",
                f"{ratio:.2f}",
                at_most(ratio, 1.5),
            ],
            [
                f"Calls a second, in transactions of {BURST}",
                f"{rate:,.0f}",
                "",
                "",
                at_least(rate.median, 2000),
            ],
        ],
    )


if __name__ == "__main__":
    main()
