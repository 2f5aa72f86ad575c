"""Maps on RabbitMQ, through the failures that lose messages in a plain consumer."""

import json
import random
import uuid
from decimal import Decimal

import pytest

from syncpoint.exit_codes import ExitCode
from tests.acceptance.workers import Worker, command
from tests.servers.process import wait_until
from tests.workspace import counts

PRICES = {"TEA": Decimal("4.90"), "POT": Decimal("19.99"), "CUP": Decimal("12.50")}
BRIEF = {"attempts": 2, "interval": "50ms"}


def order(n):
    sku = "GONE" if n % 1000 == 500 else list(PRICES)[n % 3]
    return {"id": n, "status": "cancelled" if n % 50 == 1 else "paid", "sku": sku, "qty": n % 5 + 1}


def test_100000_orders_are_priced_through_20_kills(space, rabbitmq):
    prefix = f"{uuid.uuid4().hex}."
    space.project({"rabbit": {"url": rabbitmq.url, "prefix": prefix}})
    space.write("prices.csv", "sku,price\n" + "".join(f"{sku},{price}\n" for sku, price in PRICES.items()))
    path = space.map("""
        inputs:
          orders:
            from: rabbit:orders
            card_mode: burst
            fetch_unit: 500
            adapter_scope: burst
            listen: 1s
            error_queue: rabbit:errors
          prices:
            from: file:prices.csv
            fields: {sku: text, price: decimal}
            index_by: sku
        outputs:
          priced:
            to: rabbit:priced
            for: order in orders
            where: order.status == "paid"
            body:
              id: =order.id
              total: =order.qty * prices[order.sku].price
    """)
    for name in ("orders", "priced", "errors"):
        rabbitmq.declare(prefix + name)
    orders = [order(n) for n in range(100_000)]
    rabbitmq.publish(f"{prefix}orders", (json.dumps(each).encode() for each in orders))

    chance = random.Random(1)
    for _ in range(20):
        worker = Worker(path, {})
        try:
            worker.run_to("", chance.randint(12, 44)).kill_within(chance.uniform(0, 0.02))
        finally:
            worker.kill()
    last = json.loads(space.cli("run", path, "--json").stdout)
    assert 0 < last["inputs"]["orders"]["read"] < 100_000

    priced = [json.loads(body, parse_float=Decimal) for body in rabbitmq.drain(f"{prefix}priced")]
    paid = [each for each in orders if each["status"] == "paid"]
    totals = {each["id"]: each["qty"] * PRICES[each["sku"]] for each in paid if each["sku"] in PRICES}
    assert {(each["id"], each["total"]) for each in priced} == set(totals.items())
    assert len(priced) - len(totals) <= 20 * 500, "a kill repeats at most one burst"
    rejected = space.messages("rabbit:errors")
    assert {json.loads(each.body)["id"] for each in rejected} == set(range(500, 100_000, 1000))
    assert all('prices has no key "GONE"' in each.headers["syncpoint-error"] for each in rejected)
    assert rabbitmq.drain(f"{prefix}orders") == []


def guarded(route, source, count):
    """A route to RabbitMQ on which nothing deserves the error queue."""
    copying = route(source, ["rabbitmq"], count, errors="rabbitmq")
    copying.settings["outputs"]["rabbitmq"] |= {"body": {"n": "=item.n"}, "reconnect": BRIEF}
    copying.save()
    return copying


def test_exchange_with_no_binding_leaves_every_message_on_its_source(route, rabbitmq):
    copying = guarded(route, "rabbitmq", 25)
    with rabbitmq.channel() as channel:
        channel.exchange_declare(copying.name, "topic")
    copying.settings["outputs"]["rabbitmq"]["to"] = f"rabbitmq:exchange/{copying.name}/order.paid"
    copying.save()
    report = copying.run()
    assert (report.exit_code, counts(report, "items")) == (ExitCode.UNREACHABLE, (10, 0, 0, 0, 10))
    assert "order.paid" in report.error
    with rabbitmq.channel() as channel:
        channel.queue_bind(copying.queue("rabbitmq"), copying.name, "order.*")
    copying.drain()
    assert (copying.read("rabbitmq"), copying.read_errors()) == (list(range(1, 26)), [])


@pytest.mark.parametrize("quorum", [False, True], ids=["classic", "quorum"])
def test_full_target_leaves_what_it_did_not_take_on_its_source(route, rabbitmq, quorum):
    copying = guarded(route, "rabbitmq", 40)
    rabbitmq.delete(copying.queue("rabbitmq"))
    rabbitmq.declare(copying.queue("rabbitmq"), quorum, {"x-max-length": 15, "x-overflow": "reject-publish"})
    report = copying.run()
    assert report.exit_code == ExitCode.UNREACHABLE
    arrived = copying.read("rabbitmq")
    read, committed, *_ = counts(report, "items")
    # A quorum queue overshoots its limit by a varying number.
    assert (read > committed >= 15, arrived[:committed]) == (True, list(range(1, committed + 1)))
    assert counts(report, "items")[2:4] == (0, 0)
    for _ in range(3):
        assert copying.run(quantity=10).status == "ok"
        arrived += copying.read("rabbitmq")
    assert (set(arrived), copying.read_errors()) == (set(range(1, 41)), [])


def test_rule_that_takes_ten_seconds_outlives_a_heartbeat_of_two(route, rabbitmq):
    copying = guarded(route, "rabbitmq", 3)
    copying.configure(rabbitmq={"heartbeat": "2s"})
    copying.space.write(
        "slow.py", "import time\n\ndef slowly(n):\n    time.sleep(10 * (n == 2))\n    return n\n"
    )
    copying.settings["functions"] = "slow.py"
    copying.settings["outputs"]["rabbitmq"]["body"] = {"n": "=slowly(item.n)"}
    copying.save()
    report = copying.run()
    assert (report.status, counts(report, "items")) == ("ok", (3, 3, 0, 0, 0))
    assert (copying.read("rabbitmq"), copying.read_errors()) == ([1, 2, 3], [])
    assert rabbitmq.drain(copying.input) == []


def test_quorum_queue_with_a_delivery_limit_outlasts_peeks_failures_and_short_runs(route, rabbitmq):
    copying = guarded(route, "rabbitmq", 0)
    rabbitmq.delete(copying.input)
    rabbitmq.declare(copying.input, quorum=True, arguments={"x-delivery-limit": 20})
    copying.resources["rabbitmq"].fill(copying.input, 30)
    for _ in range(30):
        shown = command(copying.space.folder, "peek", f"rabbitmq:{copying.input}").stdout
        assert len(shown.splitlines()) == 10
    for _ in range(30):
        report = copying.space.run(outputs__rabbitmq__where='fail("not today")')
        assert (report.status, counts(report, "items")) == ("failed", (10, 0, 0, 0, 10))
    for _ in range(30):
        assert counts(copying.run(quantity=1, listen="30s"), "items") == (1, 1, 0, 0, 0)
    assert (sorted(copying.read("rabbitmq")), copying.read_errors()) == (list(range(1, 31)), [])


def test_broker_restart_in_the_middle_of_a_run_loses_nothing_and_rejects_nothing(route, rabbitmq):
    copying = guarded(route, "rabbitmq", 10_000)
    worker = copying.start(fetch_unit=100).run_to("before commit", 20)
    before = rabbitmq.count(copying.queue("rabbitmq"))
    worker.release()
    wait_until(lambda: rabbitmq.count(copying.queue("rabbitmq")) > before, "the run to go on")
    rabbitmq.kill()
    rabbitmq.start()
    assert counts(worker.finish(), "items")[3] == 0
    copying.drain()
    assert set(copying.read("rabbitmq")) == set(range(1, 10_001))
    assert copying.read_errors() == []


def test_missing_error_queue_fails_the_run_before_anything_is_fetched(route, rabbitmq):
    copying = guarded(route, "rabbitmq", 5)
    rabbitmq.delete(copying.error_queue)
    report = copying.run()
    assert (report.exit_code, counts(report, "items")) == (ExitCode.UNREACHABLE, (0, 0, 0, 0, 0))
    assert copying.error_queue in report.error
