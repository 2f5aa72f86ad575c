"""The projects in maps/, run as their comments say, and checked against sums made here."""

import csv
import json
import shutil
import uuid
from collections import Counter
from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from tests.acceptance.workers import command

EXAMPLES = Path(__file__).parents[2] / "maps"


def copy(name, space):
    shutil.copytree(EXAMPLES / name, space.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))


def records(text):
    return [json.loads(line, parse_float=Decimal) for line in text.splitlines()]


def test_price_orders_prices_totals_and_rejects_and_can_be_repeated(space):
    copy("price-orders", space)
    with open("prices.csv", newline="") as file:
        prices = {row["sku"]: Decimal(row["price"]) for row in csv.DictReader(file)}
    daily = Counter()
    for order in records(Path("orders.jsonl").read_text()):
        if order["status"] == "paid" and order["id"] not in ("A-1087", "A-1212"):
            day = datetime.fromisoformat(order["placed"]).astimezone(ZoneInfo("Europe/Berlin")).date()
            daily[str(day)] += sum(line["qty"] * prices[line["sku"]] for line in order["lines"])
    for _ in range(2):
        command(space.folder, "put", "local:orders", "orders.jsonl")
        summary = command(space.folder, "run", "price-orders.yaml").stdout
        assert "300 read from local:orders = 290 committed + 8 filtered + 2 rejected" in summary
        totals = records(command(space.folder, "get", "local:sales.daily").stdout)
        assert {each["day"]: each["total"] for each in totals} == daily
    reasons = command(space.folder, "errors", "list", "local:orders.errors").stdout
    assert reasons.count('prices has no key "TEA-10"') == reasons.count("order A-1212 asks for -2 of") == 2


def test_rabbit_to_kafka_publishes_each_settled_payment(space, rabbitmq, kafka):
    copy("rabbit-to-kafka", space)
    env = {"RABBIT_URL": rabbitmq.url, "KAFKA_URL": kafka.url}
    [pair] = json.loads(command(space.folder, "explain", "publish-payments", "--json").stdout)["delivery"]
    assert pair["guarantee"] == "exactly_once"
    command(space.folder, "run", "send-payments.yaml", "publish-payments.yaml", env=env)
    payments = records(Path("payments.jsonl").read_text())
    settled = [each for each in payments if each["status"] == "settled" and each["currency"] != "EURO"]
    published = [
        (record.key().decode(), json.loads(record.value())) for record in kafka.records("payments.settled")
    ]
    assert [(key, body["id"], body["minor_units"]) for key, body in published] == [
        (each["account"], each["id"], each["amount"] * 100) for each in settled
    ]
    [rejected] = kafka.records("payments.errors")
    assert b"EURO" in dict(rejected.headers())["syncpoint-error"]


def test_orders_to_database_keeps_each_orders_latest_event(space, activemq, postgres):
    copy("orders-to-database", space)
    schema = f"s{uuid.uuid4().hex}"
    postgres.execute(
        f"CREATE SCHEMA {schema}; SET LOCAL search_path = {schema}; {Path('tables.sql').read_text()}"
    )
    joint = "&" if urlsplit(postgres.url).query else "?"
    env = {
        "ACTIVEMQ_URL": activemq.url,
        "DATABASE_URL": f"{postgres.url}{joint}options=-csearch_path%3D{schema}",
    }
    command(space.folder, "put", "amq:order.events", "events.jsonl", env=env)
    command(space.folder, "run", "store-orders.yaml", env=env)
    vat = dict(postgres.rows(f"SELECT id, vat FROM {schema}.customers"))
    latest = {
        event["order"]: (
            event["status"],
            (event["net"] * (1 + vat[event["customer"]])).quantize(Decimal("0.01"), ROUND_HALF_UP),
        )
        for event in records(Path("events.jsonl").read_text())
        if event["customer"] in vat and event["status"] != "shiped"
    }
    stored = postgres.rows(f"SELECT id, status, gross FROM {schema}.orders")
    assert {id: (status, gross) for id, status, gross in stored} == latest
    reasons = command(space.folder, "errors", "list", "amq:order.events.errors", env=env).stdout.splitlines()
    assert sorted(
        ("999" in line.partition("(message")[0], "orders_status_check" in line) for line in reasons
    ) == [(False, True), (True, False)]
