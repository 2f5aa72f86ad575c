"""A map as the client."""

import json

import pytest

import syncpoint
from syncpoint.adapter import Message
from tests.calls.rig import broker_queue, doubts, rows, wait_settled, write_checkout, write_reserve
from tests.workspace import counts, numbered, warnings


def tickets(space, address):
    return [(value["n"], value["ticket"]) for value in space.values(address)]


@pytest.mark.parametrize("kind", ["local", "rabbitmq", "activemq", "artemis", "rabbitstomp", "kafka"])
def test_one_refused_order_in_a_hundred_leaves_exactly_99_holds(request, space, serve, kind):
    queue = broker_queue(request, space, kind)
    write_reserve(space, queue, refused=37)
    write_checkout(space, queue)
    space.put("local:orders", numbered(100))
    serve()
    report = space.run()
    assert (report.error, warnings(report)) == (None, [])
    assert counts(report, "orders") == (100, 99, 0, 1, 0)
    assert report.outputs["held"].written == report.outputs["done"].written == 99
    assert space.ns("other:done") == [n for n in range(1, 101) if n != 37]
    assert sorted(tickets(space, "local:reserve.holds")) == tickets(space, "other:done")
    [rejected] = space.messages("local:orders.errors")
    assert "it is out of stock" in rejected.headers["syncpoint-error"]
    assert "syncpoint-partial" not in rejected.headers
    assert doubts(space) == []
    assert rows(space, "calls") == rows(space, "covered") == 0


@pytest.fixture
def shop(space):
    write_reserve(space)
    write_checkout(space)
    space.put("local:orders", numbered(3))
    return space


def test_holds_are_not_visible_before_the_caller_decides(shop, serve):
    serve()
    seen = {}

    class Looking(syncpoint.Observer):
        def step(self, name):
            if name == "before the decision":
                seen.update(holds=shop.ns("local:reserve.holds"), doubts=doubts(shop))

    assert shop.load().run(observer=Looking()).error is None
    assert seen["holds"] == []
    assert [(work["state"], work["messages"]) for work in seen["doubts"]] == [("staged", 3)]
    assert shop.ns("local:reserve.holds") == [1, 2, 3]


def test_failure_on_a_later_card_leaves_no_hold(shop, serve):
    serve()
    report = shop.run(outputs__done__where="fail('closed')")
    assert "closed" in report.error
    assert counts(report, "orders") == (3, 0, 0, 0, 3)
    assert (shop.ns("local:reserve.holds"), doubts(shop), report.outputs["held"].written) == ([], [], 0)


def test_rejection_on_a_later_card_takes_its_hold_away(shop, serve):
    serve()
    assert counts(shop.run(outputs__done__where="hold.n != 2 or reject('no')"), "orders") == (3, 2, 0, 1, 0)
    assert tickets(shop, "local:reserve.holds") == tickets(shop, "other:done")
    assert shop.ns("other:done") == [1, 3]


def test_output_that_cannot_commit_withdraws_the_decision(shop, serve, rabbitmq):
    shop.project({"mq": {"url": rabbitmq.url, "create": True}})
    serve()
    report = shop.run(outputs__done__to="mq:exchange/unbound-for-calls", outputs__done__reconnect__attempts=1)
    assert report.exit_code == 3
    assert (shop.ns("local:reserve.holds"), doubts(shop), shop.ns("local:orders")) == ([], [], [1, 2, 3])


def test_timeout_blames_nobody_and_the_late_service_does_not_run_the_requests(shop, serve):
    report = shop.run(outputs__held__timeout="200ms")
    assert "no reply came in time" in report.error
    assert counts(report, "orders") == (3, 0, 0, 0, 3)
    service = serve().stop()
    assert (service.total("read"), service.total("rejected")) == (3, 3)
    assert shop.ns("local:reserve.holds") == shop.ns("local:orders.errors") == doubts(shop) == []


def test_transaction_that_times_out_after_its_replies_leaves_no_hold(shop, serve):
    serve()

    class Slow(syncpoint.Observer):
        def step(self, name):
            if name.startswith("after replies"):
                assert doubts(shop)
                control.stop = True

    control = syncpoint.Control()
    assert shop.load().run(observer=Slow(), control=control).status == "failed"
    wait_settled(shop)
    assert shop.ns("local:reserve.holds") == []


def test_transaction_timeout_ends_the_wait_for_replies(shop):
    report = shop.run(inputs__orders__transaction_timeout="300ms")
    assert "timed out" in report.error
    assert shop.ns("local:orders") == [1, 2, 3]


def test_call_with_no_timeout_stated_gets_30_seconds(shop):
    shop.map(shop.folder.joinpath("map.yaml").read_text().replace("    timeout: 120s\n", ""))
    control = syncpoint.Control()

    class Stopping(syncpoint.Observer):
        def step(self, name):
            control.stop = control.stop or name.startswith("after requests")

    report = shop.load().run(observer=Stopping(), control=control)
    deadline = int(shop.messages("local:reserve")[0].headers["syncpoint-deadline"]) / 1000
    assert 30 <= deadline - report.started.timestamp() + 0.001 <= 30.01 + report.seconds


TWO_SERVICES = """
    inputs:
      orders: {from: local:orders, listen: 0}
    outputs:
      held: {call: local:reserve, for: order in orders}
      paid: {call: local:pay, for: hold in held}
"""
FRONT = """
    map: front
    inputs:
      requests: {from: local:front, caller_mode: server}
    outputs:
      holds: {to: local:front.holds, for: request in requests}
      held: {call: local:reserve, for: request in requests}
      paid: {call: local:pay, for: hold in held}
      answer: {reply: true, for: payment in paid}
"""
HOLDS = ["local:reserve.holds", "local:pay.holds"]


@pytest.mark.parametrize("nested", [False, True])
def test_second_service_that_fails_takes_the_first_ones_work_away(shop, serve, nested):
    write_reserve(shop, "local:pay", "pay", refused=2)
    shop.map(FRONT, "front.yaml")
    shop.map(TWO_SERVICES)
    if nested:
        write_checkout(shop, "local:front")
        shop.map(
            shop.folder.joinpath("map.yaml").read_text().replace("    error_queue: local:orders.errors\n", "")
        )
    names = ["reserve", "pay", "front"]
    for name in names:
        serve(name)
    report = shop.run()
    assert "local:pay refused it: pay.yaml:" in report.error
    assert "it is out of stock (message 2 of local:orders" in report.error
    wait_settled(shop, *names)
    holds = [*HOLDS, "local:front.holds"] if nested else HOLDS
    assert [shop.ns(address) for address in holds] == [[]] * len(holds)

    assert shop.run(inputs__orders__error_queue="local:orders.errors").error is None
    wait_settled(shop, *names)
    assert [shop.ns(address) for address in holds] == [[1, 3]] * len(holds)


def test_nested_work_vanishes_with_the_outermost_caller(shop, serve):
    write_reserve(shop, "local:pay", "pay")
    shop.map(FRONT, "front.yaml")
    for name in ("reserve", "pay", "front"):
        serve(name)
    with syncpoint.transaction(120) as transaction:
        assert transaction.call("local:front", {"n": 1})["n"] == 1
        assert [len(doubts(shop, name)) for name in ("reserve", "pay", "front")] == [1, 1, 1]
        transaction.rollback()
    wait_settled(shop, "reserve", "pay", "front")
    assert [shop.ns(address) for address in HOLDS] == [[], []]


@pytest.mark.parametrize(("scope", "held"), [("burst", [1, 2]), ("map", [])])
def test_calls_follow_their_scope_when_a_later_burst_fails(shop, serve, scope, held):
    serve()
    report = shop.run(
        inputs__orders__card_mode="burst",
        inputs__orders__fetch_unit=2,
        inputs__orders__adapter_scope=scope,
        outputs__done__where="run.burst == 1 or fail('no') or len(held)",
    )
    assert shop.ns("local:reserve.holds") == shop.ns("other:done") == held
    assert (report.outputs["held"].written, doubts(shop)) == (len(held), [])


def test_rejection_by_an_integral_output_rolls_back_the_calls_of_its_earlier_burst(shop, serve):
    serve()
    report = shop.run(
        inputs__orders__card_mode="burst",
        inputs__orders__fetch_unit=2,
        outputs__done__card_mode="integral",
        outputs__done__where="hold.n != 1 or reject('no')",
    )
    assert counts(report, "orders") == (3, 2, 0, 1, 0)
    assert sorted(tickets(shop, "local:reserve.holds")) == tickets(shop, "other:done")
    assert shop.ns("other:done") == [2, 3]


def test_call_outside_the_transaction_is_made_once_and_named_as_partial(shop, serve):
    serve()
    report = shop.run(outputs__held__transactional=False, outputs__done__where="hold.n != 2 or reject('no')")
    assert counts(report, "orders") == (3, 2, 0, 1, 0)
    assert (shop.ns("local:reserve.holds"), shop.ns("other:done")) == ([1, 2, 3], [1, 3])
    assert shop.messages("local:orders.errors")[0].headers["syncpoint-partial"] == "held"


def test_dry_run_shows_real_replies_and_leaves_no_hold(shop, serve):
    serve()
    shown = []

    class Printing(syncpoint.Observer):
        def would_write(self, card, address, messages):
            shown.extend(json.loads(message.body)["n"] for message in messages)

    assert shop.load().run(dry_run=True, observer=Printing()).error is None
    assert (shown, shop.ns("local:reserve.holds"), doubts(shop)) == ([1, 2, 3], [], [])


def test_key_headers_and_correlation_id_pass_through_a_call_and_the_protocol_does_not(space, serve):
    write_reserve(space)
    write_checkout(space)
    parts = {"key": "k", "headers": {"traceparent": "00-1"}, "properties": {"correlation_id": "c"}}
    space.put("local:orders", [Message(b'{"n": 1}', **parts)])
    serve()
    assert space.run().error is None
    for address in ("local:reserve.holds", "other:done"):
        [message] = space.messages(address)
        assert (message.key, message.headers) == ("k", {"traceparent": "00-1"})
        assert message.properties == {"content_type": "application/json", "correlation_id": "c"}


@pytest.mark.parametrize(
    ("overrides", "guarantee"),
    [
        ({}, "exactly_once"),
        ({"outputs__held__transactional": False}, "at_least_once"),
        ({"inputs__orders__from": "mq:orders"}, "at_least_once"),
        ({"inputs__orders__from": "mq:orders", "delivery": "exactly_once"}, "exactly_once"),
    ],
)
def test_explain_tells_whether_a_call_can_repeat(shop, overrides, guarantee):
    shop.project({"mq": "amqp://127.0.0.1:1"})
    pairs = shop.load(**overrides).explain()["delivery"]
    assert [pair["guarantee"] for pair in pairs if pair["output"] == "held"] == [guarantee]


@pytest.mark.parametrize(
    ("inputs", "output", "said"),
    [
        ("a: {from: local:a}", "{reply: true}", "only a service replies"),
        ("a: {from: local:a}", "{to: local:b, call: local:c}", 'takes "to" or "call", not both'),
        ("a: {from: local:a}", "{to: local:b, transactional: false}", 'only to a card with "call"'),
        ("a: {from: local:a}", "{call: file:b.json}", "cannot be called"),
        ("a: {from: file:a.json, caller_mode: server}", "{reply: true}", "from a queue that carries replies"),
        ("a: {from: local:a, command: -M S}", "{call: local:a}", "calls itself"),
        ("a: {from: local:a, caller_mode: server}", "{to: file:b.jsonl}", "on_success: append"),
        ("a: {from: local:a, caller_mode: server, trigger: 2}", "{reply: true}", '"trigger" does not apply'),
        (
            "a: {from: local:a, caller_mode: server}, b: {from: local:b}",
            "{reply: true, body: 1}",
            "consumes nothing but",
        ),
        (
            "a: {from: local:a}, b: {from: local:b, caller_mode: server}",
            "{reply: true, body: 1}",
            "on the first input",
        ),
    ],
)
def test_check_refuses_what_a_call_or_a_service_cannot_do(space, inputs, output, said):
    [problem] = space.problems(f"inputs: {{{inputs}}}\noutputs:\n  out: {output}\n")
    assert said in problem
