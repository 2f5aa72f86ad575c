"""Cases for what a message carries. A broker may add headers, properties and an id of its own."""

import copy
import random
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from syncpoint.adapter import Message, Properties, Refused, Repeated
from syncpoint.conformance.bench import Bench, record, values
from syncpoint.conformance.selection import is_queue, is_readable, when

_AWKWARD = " a:b\\c\\n\r\n\"d\" 'e'); -- %s ${f} é€😀 "

_HEADERS: dict[str, Any] = {
    "text": "plain",
    "empty": "",
    "digits": "007",
    "awkward": _AWKWARD,
    "nul": "a\0b",
    "null": None,
    "true": True,
    "false": False,
    "zero": 0,
    "negative": -129,
    "long": 2**63 - 1,
    "huge": -(2**70),
    "float": 0.1,
    "whole-float": 2.0,
    "infinite": float("inf"),
    "decimal": Decimal("19.90"),
    "long-decimal": Decimal("-12345678901234567890.123456789"),
    "bytes": bytes(range(256)),
    "readable-bytes": b"plain",
    "empty-bytes": b"",
    "moment": datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
    "fine-moment": datetime(2026, 1, 2, 3, 4, 5, 678901, timezone(timedelta(hours=5, minutes=30))),
    "wall-clock": datetime(2026, 1, 2, 3, 4, 5),
    "list": [1, "1", None, True, 0.5, b"\xff", []],
    "nested": {"a": {"b": [Decimal("1.50"), {"at": datetime(2026, 1, 2, tzinfo=UTC)}]}, "none": {}},
    "repeated": Repeated(["a", b"\xff", None, "a"]),
    "repeated-numbers": Repeated([1, 2]),
}

_NAMES = ["with space", "colon:name", "new\nline", "back\\slash", "dot.ted", "naïve-€", "Case", "case"]

# Names that some protocol keeps for itself or cannot spell.
_RESERVED = [
    *("destination", "content-length", "content-type", "message-id", "ack", "receipt", "transaction"),
    *("persistent", "priority", "expires", "subscription", "CC", "", "nul\0name", "n" * 300),
]


class MessageCases:
    def test_records_keep_awkward_and_long_text(self, bench: Bench) -> None:
        sent = [record(1, _AWKWARD), record(2**31 - 1, "x" * 999_900)]
        name = bench.filled(sent)
        fetched = bench.take(bench.input(name)[1], 2) if is_readable(bench.can) else bench.contents(name, 2)
        assert values(fetched) == values(sent)
        assert [message.unreadable for message in fetched] == [None, None]
        if bench.can.kind == "table":
            assert [message.value for message in fetched] == values(sent)

    @when(is_queue)
    def test_bodies_survive_byte_for_byte(self, bench: Bench) -> None:
        large = random.Random(1).randbytes(1_000_000)
        bodies = [bytes(range(256)), None, b"", b"null", b"\0", b"\r\n text \n", "é€".encode(), large]
        _round_trip(bench, [Message(body) for body in bodies])

    @when(is_queue)
    def test_ids_and_keys_survive(self, bench: Bench) -> None:
        keys = ["k", "", _AWKWARD, "a\0b", b"\xff\0\xfe", None]
        ids = ["order-1", "42", _AWKWARD]
        _round_trip(bench, [record(0, key=key) for key in keys] + [record(1, id=id) for id in ids])

    @when(is_queue)
    def test_every_property_survives(self, bench: Bench) -> None:
        _round_trip(bench, [record(0, properties=_properties())])

    @when(is_queue)
    def test_headers_keep_their_names_values_and_types(self, bench: Bench) -> None:
        # Each also travels alone, because one awkward header may change how all of them are carried.
        headers = {**_HEADERS, **{name: name for name in _NAMES}}
        alone = [record(n, headers={name: value}) for n, (name, value) in enumerate(headers.items())]
        _round_trip(bench, [*alone, record(99, headers=headers)])

    @when(is_queue)
    def test_what_a_protocol_cannot_carry_is_never_lost_in_silence(self, bench: Bench) -> None:
        output = bench.output(bench.fresh())
        awkward = [record(n, headers={name: "7"}) for n, name in enumerate(_RESERVED)]
        awkward += [
            record(90, id="i" * 300),
            record(91, properties=Properties(correlation_id="a\0" + "c" * 300)),
            record(92, properties=Properties(timestamp=datetime.now(UTC).replace(microsecond=123456))),
        ]
        taken: list[tuple[Message, bool]] = []
        for message in awkward:
            try:
                output.target.vet(output.name, [message])
            except Refused as refused:
                assert set(refused.reasons) == {0}
            else:
                output.send([message])
                taken.append((message, bool(output.session.take_warnings())))
        for (sent, warned), got in zip(taken, bench.contents(output.name, len(taken)), strict=True):
            assert got.body == sent.body
            if not warned:
                _assert_carried(sent, got)

    @when(is_readable)
    def test_fetched_message_can_be_forwarded_and_is_not_changed(self, bench: Bench) -> None:
        sent = record(1, _AWKWARD)
        if bench.can.kind == "queue":
            sent = record(1, id="order-1", key=b"\xff", headers=_HEADERS, properties=_properties())
        origin, name = bench.filled([sent]), bench.fresh()
        session, source = bench.input(origin)
        [fetched] = bench.take(source, 1)
        before = copy.deepcopy(_parts(fetched))
        output = bench.output(name, session if bench.can.atomic else None)
        output.send([fetched])
        assert _parts(fetched) == before
        [got] = bench.contents(name, 1)
        assert values([got]) == values([sent])
        if bench.can.kind == "queue":
            _assert_carried(sent, got)


def _properties() -> Properties:
    return Properties(
        correlation_id="request:1 é",
        reply_to="replies",
        priority=7,
        expiry=3_600_000,
        content_type="application/json",
        content_encoding="identity",
        timestamp=datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=5),
        type="order.placed",
        app_id="shop",
        user_id="not the login",
    )


def _parts(message: Message) -> list[Any]:
    return [message.body, message.id, message.key, _typed(message.headers), _typed(message.properties)]


def _typed(value: Any) -> Any:
    """A form in which 1, 1.0, True and Decimal("1.00") all differ, as do a list and a Repeated."""
    if isinstance(value, Mapping):
        return {name: _typed(item) for name, item in value.items()}
    if isinstance(value, list):
        return isinstance(value, Repeated), [_typed(item) for item in value]
    kinds = (bool, int, float, Decimal, str, bytes, datetime, object)
    kind = next(kind for kind in kinds if isinstance(value, kind))
    return kind.__name__, str(value) if kind is Decimal else value


def _round_trip(bench: Bench, sent: Sequence[Message]) -> None:
    before = [_parts(message) for message in sent]
    name = bench.filled(sent)
    assert [_parts(message) for message in sent] == before, "put changed a message"
    for message, got in zip(sent, bench.contents(name, len(sent)), strict=True):
        _assert_carried(message, got)


def _assert_carried(sent: Message, got: Message) -> None:
    assert got.unreadable is None
    assert _typed(got.body) == _typed(sent.body)
    assert _typed(got.key) == _typed(sent.key)
    assert sent.id is None or got.id == sent.id
    headers = sent.headers or {}
    assert _typed({name: v for name, v in (got.headers or {}).items() if name in headers}) == _typed(headers)
    expected: dict[str, Any] = dict(sent.properties or {})
    found: dict[str, Any] = {name: v for name, v in (got.properties or {}).items() if name in expected}
    if "expiry" in expected:
        assert 0 <= expected.pop("expiry") - found.pop("expiry", 0) < 600_000
    assert _typed(found) == _typed(expected)
