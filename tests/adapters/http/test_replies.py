"""What later cards get from a call."""

import json

import pytest

from tests.adapters.http.test_maps import INPUT
from tests.workspace import counts, numbered

STAMP = """\
  stamped:
    for: order in orders
    key: =f"k{order.n}"
    headers: {tenant: acme}
    properties:
      correlation_id: =f"c{order.n}"
"""
ASK = """\
  asked:
    call: api:prices
    for: order in stamped
    headers: {X-Wanted: price}
"""
AGAIN = "  again:\n    call: api:taxes\n    for: reply in asked\n"
DONE = "  done:\n    to: local:done\n    for: reply in asked\n"


@pytest.fixture(autouse=True)
def project(space, service):
    space.project({"api": {"url": service.url}})
    service.answer = lambda seen: (200, seen.body, {"Server": "x", "Content-Type": "text/json", "ETag": "v1"})


@pytest.mark.parametrize(
    "cards",
    [
        DONE,
        DONE + "    body: {n: =reply.n}\n",
        DONE + "    set: {seen: true}\n",
        DONE.replace("in asked", "in [r for r in asked if r.n]"),
        AGAIN + DONE.replace("asked", "again"),
    ],
)
def test_output_from_a_reply_has_the_orders_envelope_and_not_the_replys(space, service, cards):
    space.map(INPUT + STAMP + ASK + cards)
    space.put("local:orders", numbered(2))
    assert counts(space.run(), "orders") == (2, 2, 0, 0, 0)
    assert [(m.key, m.headers, m.properties) for m in space.messages("local:done")] == [
        (f"k{n}", {"tenant": "acme"}, {"correlation_id": f"c{n}", "content_type": "application/json"})
        for n in (1, 2)
    ]
    assert set(service.header("tenant")) == {None}


@pytest.mark.parametrize("at_end", [False, True])
def test_meta_shows_the_replys_headers_and_the_orders_key(space, at_end):
    body = "    body: {etag: =meta(reply).headers.etag, key: =meta(reply).key}\n"
    space.map(INPUT + STAMP + ASK + DONE + body + "    card_mode: integral\n" * at_end)
    space.put("local:orders", numbered(2))
    bursts = {"inputs__orders__card_mode": "burst", "inputs__orders__fetch_unit": 1}
    assert space.run(**bursts if at_end else {}).exit_code == 0
    assert [json.loads(m.body) for m in space.messages("local:done")] == [
        {"etag": "v1", "key": "k1"},
        {"etag": "v1", "key": "k2"},
    ]


def test_xml_reply_has_a_root_of_its_own(space, service):
    ask = "  asked:\n    call: api:prices\n    for: order in orders\n    format: xml\n    root: GetPrice\n"
    space.map(INPUT + ask + DONE + "    body: {price: =reply.amount}\n")
    space.put("local:orders", numbered(1))
    service.script((200, b"<Price><amount>1.50</amount></Price>"))
    assert counts(space.run(), "orders") == (1, 1, 0, 0, 0)
    assert b"<GetPrice>" in service.requests[0].body
    assert [m.body for m in space.messages("local:done")] == [b'{"price":"1.50"}']
