"""The table in docs/crossing-brokers.md."""

import base64
import json
import re
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pika
import pytest

from syncpoint.adapter import Message, Repeated
from tests.servers.stomp_client import Client
from tests.workspace import counts, warnings

DOCUMENT = Path(__file__).parents[2] / "docs/crossing-brokers.md"
QUEUES = ["local", "rabbitmq", "kafka", "activemq", "artemis", "rabbitstomp"]
EVERY_BYTE = bytes(range(256))
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
HOUR = 3_600_000

HEADERS = {
    "text": "Grüße: a\\b\nc ",
    "empty": "",
    "nul": "a\0b",
    "number-as-text": "7",
    "null": None,
    "boolean": True,
    "integer": -(2**62),
    "huge": 10**30,
    "float": 0.1,
    "decimal": Decimal("19.90"),
    "binary": EVERY_BYTE,
    "bytes-like-text": b"abc",
    "time": NOON,
    "zoned": datetime(2026, 3, 2, 12, 0, 0, 5, timezone(timedelta(hours=2))),
    "nested": {"list": [1, "a", None, b"\xff", {"price": Decimal("1.50")}]},
    "repeated": Repeated(["a", b"\xff", None]),
    "destination": "/queue/elsewhere",
    "CC": "elsewhere",
}
PROPERTIES = {
    "correlation_id": "request-1",
    "reply_to": "replies",
    "priority": 7,
    "content_type": "application/json",
    "content_encoding": "identity",
    "timestamp": NOON,
    "type": "order.paid",
    "app_id": "shop",
    "user_id": "someone",
}
SAMPLES = [
    Message(b"{}", id="full", key="k", headers=HEADERS, properties=PROPERTIES),
    Message(None, id="tombstone", key=b"\xff\0"),
    Message(b"", id="empty"),
    Message(b"null", id="null"),
    Message(EVERY_BYTE, id="binary"),
    Message("é😀".encode(), id="expiring", properties={"expiry": HOUR}),
]


def typed(value):
    """Equal only if the types are too: True is not 1, and 1.5 is not 1.50."""
    if isinstance(value, dict):
        return {name: typed(item) for name, item in value.items()}
    if isinstance(value, list):
        return type(value).__name__, [typed(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else (repr(value) if value is not None else None)


def forwarding(route, source, targets):
    copying = route(source, targets, 0)
    copying.settings["outputs"] = {kind: {"to": f"{kind}:{copying.queue(kind)}"} for kind in targets}
    copying.save()
    return copying


def forward(copying, count):
    report = copying.run(listen="30s", quantity=count)
    assert (counts(report, "items"), warnings(report)) == ((count, count, 0, 0, 0), []), report.error


def arrived(copying, kind):
    return copying.space.messages(f"{kind}:{copying.queue(kind)}")


@pytest.mark.parametrize("source", QUEUES)
def test_every_part_of_a_message_crosses_to_every_queue(route, every_server, source):
    copying = forwarding(route, source, QUEUES)
    copying.space.put(f"{source}:{copying.input}", SAMPLES)
    forward(copying, len(SAMPLES))
    for target in QUEUES:
        found = {message.id: message for message in arrived(copying, target)}
        assert found.keys() == {sample.id for sample in SAMPLES}, target
        for sample in SAMPLES:
            message, stated = found[sample.id], dict(sample.properties or {})
            assert (message.body, message.key) == (sample.body, sample.key), target
            assert typed(message.headers) == typed(sample.headers), target
            properties = dict(message.properties or {})
            if "timestamp" not in stated and {source, target} & {"kafka", "activemq", "artemis"}:
                assert properties.pop("timestamp") > NOON - timedelta(days=3650), "the broker's own"
            if "expiry" in stated:
                assert HOUR - 300_000 < properties.pop("expiry") <= stated.pop("expiry"), target
            assert properties == stated, target


def test_foreign_kafka_headers_return_to_kafka_as_they_left(route, every_server):
    headers = [("binary", EVERY_BYTE), ("null", None), ("twice", b"a"), ("twice", b"\xff"), ("empty", b"")]
    out = forwarding(route, "kafka", QUEUES)
    out.resources["kafka"].server.publish(out.input, [None], key=b"\xff", headers=headers)
    forward(out, 1)
    for between in QUEUES:
        back = forwarding(route, between, ["kafka"])
        back.space.put(f"{between}:{back.input}", arrived(out, between))
        forward(back, 1)
        [record] = back.resources["kafka"].server.records(back.queue("kafka"))
        own = [header for header in record.headers() if not header[0].startswith("syncpoint-")]
        if between not in ("local", "kafka"):
            # These keep headers in a table, so only the values of one name have an order.
            own.sort(key=lambda header: [name for name, _ in headers].index(header[0]))
        assert (record.value(), record.key(), own) == (None, b"\xff", headers), between


def test_foreign_nested_amqp_headers_return_to_rabbitmq_as_they_left(route, every_server, rabbitmq):
    headers = {
        "trace": {"hops": [1, "two", None, {"ok": True}], "cost": Decimal("1.5"), "at": NOON},
        "raw": b"\xff",
    }
    out = forwarding(route, "rabbitmq", QUEUES)
    with rabbitmq.channel() as channel:
        channel.confirm_delivery()
        channel.basic_publish("", out.input, b"{}", pika.BasicProperties(headers=headers, message_id="m"))
    forward(out, 1)
    for between in QUEUES:
        back = forwarding(route, between, ["rabbitmq"])
        back.space.put(f"{between}:{back.input}", arrived(out, between))
        forward(back, 1)
        with rabbitmq.channel() as channel:
            _, properties, _ = channel.basic_get(back.queue("rabbitmq"), auto_ack=True)
        own = {name: value for name, value in properties.headers.items() if not name.startswith("syncpoint-")}
        assert (properties.message_id, typed(own)) == ("m", typed(headers)), between


def test_other_programs_find_each_part_where_the_table_says(route, rabbitmq, kafka, activemq):
    copying = forwarding(route, "local", ["rabbitmq", "kafka", "activemq"])
    headers = {
        "text": "a",
        "count": 5,
        "ok": True,
        "raw": b"\xff",
        "none": None,
        "map": {"a": [1]},
        "twice": Repeated("ab"),
    }
    properties = {"correlation_id": "c", "reply_to": "r", "priority": 7, "expiry": HOUR}
    copying.space.put(
        f"local:{copying.input}", [Message(None, id="m", key="k", headers=headers, properties=properties)]
    )
    forward(copying, 1)

    with rabbitmq.channel() as channel:
        _, amqp, body = channel.basic_get(copying.queue("rabbitmq"), auto_ack=True)
    assert (body, amqp.message_id, amqp.correlation_id, amqp.reply_to, amqp.priority, amqp.expiration) == (
        b"",
        "m",
        "c",
        "r",
        7,
        str(HOUR),
    )
    assert json.loads(amqp.headers.pop("syncpoint-types"))["types"].keys() == {"twice"}
    assert amqp.headers == headers | {
        "twice": '["a","b"]',
        "syncpoint-key": "k",
        "syncpoint-null-body": "true",
    }

    [record] = kafka.records(copying.queue("kafka"))
    assert (record.value(), record.key()) == (None, b"k")
    assert {header for header in record.headers() if header[0] != "syncpoint-types"} == {
        *{
            "text": b"a",
            "count": b"5",
            "ok": b"true",
            "raw": b"\xff",
            "none": None,
            "map": b'{"a":[1]}',
        }.items(),
        ("twice", b"a"),
        ("twice", b"b"),
        ("syncpoint-id", b"m"),
        *((f"syncpoint-{name.replace('_', '-')}", str(value).encode()) for name, value in properties.items()),
    }

    [(frame, body)] = activemq.drain_frames(copying.queue("activemq"))
    expected = {"text": "a", "count": "5", "ok": "true", "raw": "/w==", "none": "", "twice": '["a","b"]'}
    expected |= {"syncpoint-id": "m", "syncpoint-key": "k", "syncpoint-null-body": "true"}
    expected |= {"correlation-id": "c", "reply-to": "/queue/r", "priority": "7"}
    assert (body, {name: frame.get(name) for name in expected}) == (b"", expected)
    assert abs(int(frame["expires"]) - HOUR - datetime.now(UTC).timestamp() * 1000) < 300_000


def documented_fields():
    """By part, the name in each broker's column."""
    rows = [line.split("|")[1:-1] for line in DOCUMENT.read_text().splitlines() if line.count("|") == 6]
    names = {part.strip(): [re.search("`(.+?)`", cell) for cell in cells] for part, *cells in rows}
    return {part: [name and name[1] for name in found] for part, found in names.items() if any(found)}


def test_each_name_in_the_documents_table_is_the_one_on_the_wire(route, every_server, rabbitmq, kafka):
    columns = {"rabbitmq": 0, "kafka": 1, "activemq": 2, "artemis": 2, "rabbitstomp": 3}
    copying = forwarding(route, "local", list(columns))
    message = Message(None, id="m", key="k", properties=PROPERTIES | {"expiry": HOUR})
    copying.space.put(f"local:{copying.input}", [message])
    forward(copying, 1)

    with rabbitmq.channel() as channel:
        _, amqp, _ = channel.basic_get(copying.queue("rabbitmq"), auto_ack=True)
    [record] = kafka.records(copying.queue("kafka"))
    wire = {"rabbitmq": vars(amqp) | amqp.headers, "kafka": {n: v.decode() for n, v in record.headers()}}
    for kind in ("activemq", "artemis"):
        [(wire[kind], _)] = copying.resources[kind].server.drain_frames(copying.queue(kind))
    with Client(rabbitmq.stomp_url) as client:
        client.call("SUBSCRIBE", {"destination": f"/amq/queue/{copying.queue('rabbitstomp')}", "id": "0"})
        [(wire["rabbitstomp"], _)] = client.take(1)

    sent = {name.replace("_", " ").capitalize(): str(value) for name, value in PROPERTIES.items()}
    sent |= {"Null body": "true", "Id": "m", "Key": "k", "Reply address": sent.pop("Reply to")}
    # Each broker has its own form for a time.
    sent |= {"Expiry": r"\d{7,}", "Timestamp": r"1772452800(000)?|2026-03-02T12.*"}
    fields = documented_fields()
    assert fields.keys() == sent.keys()
    for part, names in fields.items():
        for kind, column in columns.items():
            name = "syncpoint-timestamp" if (part, kind) == ("Timestamp", "artemis") else names[column]
            assert not name or re.search(f"({sent[part]})$", str(wire[kind].get(name))), (part, kind)


def test_property_that_a_brokers_field_cannot_hold_crosses_whole(route, every_server):
    copying = forwarding(route, "local", QUEUES)
    properties = {"priority": 200, "correlation_id": "c" * 300, "reply_to": "r " * 150}
    properties["timestamp"] = NOON.replace(microsecond=5)
    copying.space.put(f"local:{copying.input}", [Message(b"{}", id="i" * 300, properties=properties)])
    forward(copying, 1)
    for target in QUEUES:
        [message] = arrived(copying, target)
        assert (message.id, message.properties) == ("i" * 300, properties), target


def test_built_and_rejected_messages_keep_the_parts_that_the_document_lists(space):
    space.map("""
        inputs:
          items: {from: "local:in", error_queue: "local:errors"}
        outputs:
          built: {to: "local:built", for: item in items, body: =item.n}
          total: {to: "local:total", body: =len(items)}
    """)
    parts = {
        "key": "k",
        "headers": {"a": "b", "traceparent": "t"},
        "properties": PROPERTIES | {"expiry": HOUR},
    }
    space.put("local:in", [Message(body, id="m", **parts) for body in (b'{"n": 1}', b"{}")])
    assert space.run().status == "ok"
    [built], [total], [rejected] = (space.messages(f"local:{name}") for name in ("built", "total", "errors"))
    typed_only = {"content_type": "application/json"}
    assert built.id not in (None, "m")
    assert (built.key, built.headers) == ("k", parts["headers"])
    assert built.properties == typed_only | {"correlation_id": "request-1"}
    assert (total.id, total.key, total.headers, total.properties) == (
        None,
        None,
        {"traceparent": "t"},
        typed_only,
    )
    assert (rejected.id, rejected.key, rejected.properties) == ("m", "k", PROPERTIES)
    assert rejected.headers["syncpoint-original-expiry"] == str(HOUR)


def test_tables_and_files_keep_every_byte_and_warn_of_what_they_leave_behind(route, rabbitmq, postgres):
    copying = route("rabbitmq", ["postgres", "sqlite", "file"], 0)
    sqlite, names = (
        copying.resources["sqlite"],
        {kind: copying.queue(kind) for kind in ("postgres", "sqlite")},
    )
    postgres.execute(f'ALTER TABLE "{names["postgres"]}" ADD data bytea')
    sqlite.execute(f'ALTER TABLE "{names["sqlite"]}" ADD data BLOB')
    copying.settings["inputs"]["items"]["format"] = "bytes"
    for kind in names:
        copying.settings["outputs"][kind]["body"] = {"data": "=item"}
    copying.settings["outputs"]["file"] = {"to": "file:body.bin", "format": "bytes"}
    copying.save()
    copying.space.put(f"rabbitmq:{copying.input}", [Message(EVERY_BYTE, id="m", key="k", headers={"a": "b"})])
    report = copying.run()
    assert {(each.code, each.card) for each in report.warnings} == {
        ("headers-dropped", kind) for kind in copying.targets
    }
    assert postgres.rows(f'SELECT data FROM "{names["postgres"]}"') == [(EVERY_BYTE,)]
    assert sqlite.execute(f'SELECT data FROM "{names["sqlite"]}"') == [(EVERY_BYTE,)]
    assert (copying.space.folder / "body.bin").read_bytes() == EVERY_BYTE

    for kind, name in names.items():
        copying.space.map(
            f"inputs: {{rows: {{from: '{kind}:{name}'}}}}\noutputs: {{out: {{to: 'local:{kind}'}}}}",
            "back.yaml",
        )
        assert copying.space.run("back.yaml").status == "ok"
        assert base64.b64decode(copying.space.values(f"local:{kind}")[0]["data"]) == EVERY_BYTE
