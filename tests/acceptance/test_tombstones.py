"""A null body deletes a key, and the text `null` does not. Rules must not turn one into the other."""

import uuid

import pytest

from syncpoint.adapter import Message

SENT = [None, b"null", b'{"n":1}']


def copy(space, target, card):
    space.put("local:in", [Message(body, key="k") for body in SENT])
    space.map(f'inputs: {{a: {{from: "local:in"}}}}\noutputs: {{b: {{to: "{target}", for: m in a, {card}}}}}')
    assert space.run().error is None


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("body: =m", SENT),
        ("body: null", [None, b"null", None]),
        ("""body: '="null"', format: text, where: 'm != null'""", [b"null"]),
    ],
)
def test_null_is_a_tombstone_on_kafka(space, kafka, card, expected):
    space.project({"mq": {"url": kafka.url, **kafka.options}})
    kafka.declare(topic := f"t{uuid.uuid4().hex}")
    copy(space, f"mq:{topic}", card)
    assert [record.value() for record in kafka.records(topic)] == expected


@pytest.mark.parametrize(("card", "expected"), [("body: =m", SENT), ("body: null", [None, b"null", b"null"])])
def test_elsewhere_only_a_null_body_stays_null(space, card, expected):
    copy(space, "local:out", card)
    assert [message.body for message in space.messages("local:out")] == expected
