"""A web service as the output of a queue's map, and as the target of its calls."""

import json
import time

import pytest

from tests.workspace import counts, numbered

INPUT = """
map: forward
inputs:
  orders:
    from: local:orders
    listen: 0
    error_queue: local:errors
"""
SEND = """
outputs:
  sent:
    to: api:orders
    for: order in orders
"""
CALL = """
outputs:
  prices:
    call: api:prices
    for: order in orders
    method: GET
    path: =order.n
  priced:
    to: local:priced
    for: price in prices
    body:
      n: =meta(price).source.n
      price: =price.amount
"""


@pytest.fixture(autouse=True)
def project(space, service):
    space.project({"api": {"url": f"{service.url}/v1", "token": "s3cret-token"}})


def sent(service):
    return [json.loads(seen.body)["n"] for seen in service.requests]


def test_rules_build_the_request_and_data_stays_in_its_place(space, service):
    space.map(
        INPUT
        + SEND
        + """\
    method: PUT
    path: =f"{order.n}/lines"
    query:
      note: =order.n
    headers:
      X-Order: =order.n
"""
    )
    hostile = "//a@127.0.0.1:1/?b=c#d e&"
    space.put("local:orders", [{"n": n} for n in (hostile, "..", "x\r\nHost: y")])
    assert counts(space.run(), "orders") == (3, 1, 0, 2, 0)
    [seen] = service.requests
    encoded = "%2F%2Fa%40127.0.0.1%3A1%2F%3Fb%3Dc%23d%20e%26"
    assert (seen.method, seen.target) == ("PUT", f"/v1/orders/{encoded}/lines?note={encoded}")
    assert (seen.headers["X-Order"], seen.headers["Authorization"]) == (hostile, "Bearer s3cret-token")


def test_nothing_is_sent_when_the_scope_rolls_back(space, service):
    space.map(INPUT + SEND + "    body:\n      n: =order.n if order.n < 3 else fail('stop')\n")
    space.put("local:orders", numbered(4))
    report = space.run(inputs__orders__card_mode="burst", inputs__orders__fetch_unit=2)
    assert (report.bursts, report.status, service.requests) == (2, "failed", [])
    assert space.ns("local:orders") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "mode", [{}, {"inputs__orders__card_mode": "burst", "inputs__orders__fetch_unit": 2}]
)
def test_refused_message_is_retried_then_rejected_and_leaves_no_trace_elsewhere(space, service, mode):
    space.map(INPUT + SEND + "  copy:\n    to: local:copy\n    for: order in orders\n")
    space.put("local:orders", numbered(4))
    service.answer = lambda seen: (422, b"bad s3cret-token") if json.loads(seen.body)["n"] == 2 else 200
    report = space.run(inputs__orders__retries=1, **mode)
    assert (counts(report, "orders"), report.outputs["sent"].written) == ((4, 3, 0, 1, 0), 3)
    assert sent(service) == [1, 2, 2, 3, 4]
    assert space.ns("local:copy") == [1, 3, 4]
    [rejected] = space.messages("local:errors")
    assert "422" in rejected.headers["syncpoint-error"]
    assert "s3cret" not in rejected.headers["syncpoint-error"]


def test_message_errors_changes_who_is_blamed(space, service):
    space.map(INPUT + SEND + "    message_errors: [404]\n    reconnect: {attempts: 1}\n")
    space.put("local:orders", numbered(1))
    service.script(500, 404)
    assert (space.run().exit_code, space.ns("local:orders")) == (3, [1])
    assert (space.run().exit_code, space.ns("local:errors")) == (0, [1])


def test_retry_after_is_waited_for_and_earlier_requests_are_not_repeated(space, service):
    space.map(INPUT + SEND + "    reconnect: {attempts: 2, interval: 1ms}\n")
    space.put("local:orders", numbered(2))
    times, answers = [], iter([200, (429, b"", {"Retry-After": 1}), 200])
    service.answer = lambda seen: times.append(time.monotonic()) or next(answers)
    assert counts(space.run(), "orders") == (2, 2, 0, 0, 0)
    assert sent(service) == [1, 2, 2]
    assert times[2] - times[1] >= 1


def test_lost_answer_is_sent_again_with_the_same_key(space, service):
    space.map(INPUT + SEND + "    reconnect: {attempts: 2, interval: 1ms}\n")
    space.put("local:orders", [{"n": 1}, {"n": 1}])
    service.script(None, 200)
    assert [warning.code for warning in space.run().warnings] == ["possible-duplicates"]
    first, again, second = service.header("Idempotency-Key")
    assert first == again != second


def test_calls_replies_are_read_in_order_and_a_refusal_blames_its_message(space, service):
    space.map(INPUT + CALL)
    space.put("local:orders", numbered(3))
    service.answer = lambda seen: (
        400 if seen.target.endswith("2") else (200, b'{"amount": %b.50}' % seen.target[-1].encode())
    )
    assert counts(space.run(), "orders") == (3, 2, 0, 1, 0)
    assert [m.body for m in space.messages("local:priced")] == [
        b'{"n":1,"price":1.50}',
        b'{"n":3,"price":3.50}',
    ]
    assert space.ns("local:errors") == [2]


def test_call_that_meets_an_outage_blames_nobody_and_repeats_with_the_same_key(space, service):
    space.map(INPUT + CALL)
    space.put("local:orders", numbered(1))
    service.script(503, (200, b'{"amount": 1}'))
    assert counts(space.run(outputs__prices__reconnect__attempts=1), "orders") == (1, 0, 0, 0, 1)
    assert counts(space.run(), "orders") == (1, 1, 0, 0, 0)
    assert len(set(service.header("Idempotency-Key"))) == 1


def test_refused_call_uses_an_entrys_tries(lite_shop):
    asked = {"call": "api:check", "for": "c in changes", "body": {"id": "=c.key"}}
    kept = {"to": "local:answers", "for": "answer in asked", "body": {"n": "=answer.n"}}
    lite_shop.install(card={"retries": 1}, top={"outputs": {"asked": asked, "kept": kept}})
    lite_shop.add(1, 2)
    lite_shop.service.answer = lambda seen: (200, b'{"n": 1}') if json.loads(seen.body)["id"] == 1 else 409
    lite_shop.process()
    assert lite_shop.entries("status", "tries") == [("processed", 1), ("error", 2)]
    assert lite_shop.space.ns("local:answers") == [1]
