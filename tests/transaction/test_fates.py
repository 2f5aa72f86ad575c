"""Each consumed message has a fate that the map gave it."""

import pytest

from syncpoint.engine.outcomes import Outcomes
from tests.transaction.rig import kill_at
from tests.workspace import counts, numbered, warnings

JOIN = """
    map: join
    inputs:
      extras: {from: "EXTRAS", listen: 0}
      orders: {from: "local:orders", listen: 0}
    outputs:
      out:
        to: local:out
        for: m in orders
        where: m.n > 0
        body: {n: =m.n, extras: "=[extra.n for extra in extras]"}
"""
TOTAL = """
    inputs:
      items: {from: "local:in", listen: 0}
    outputs:
      total: {to: "local:totals", body: {n: =len(items)}}
    limits: {held_messages: 100}
"""


@pytest.mark.parametrize("extras", ["local:extras", "other:extras", "kafka:extras"])
def test_joined_input_stays_until_its_card_builds_something(request, space, extras):
    if extras.startswith("kafka"):
        space.project({"kafka": {"url": request.getfixturevalue("kafka").url, "create": True}})
    space.map(JOIN.replace("EXTRAS", extras))
    space.put(extras, numbered(2))
    assert warnings(space.run()) == ["no-messages"]
    space.put("local:orders", [{"n": 0}])
    report = space.run()
    assert (counts(report, "orders"), counts(report, "extras")) == ((1, 0, 1, 0, 0), (2, 0, 0, 0, 2))
    space.put("local:orders", [{"n": 7}])
    assert counts(space.run(), "extras") == (2, 2, 0, 0, 0)
    assert space.values("local:out") == [{"n": 7, "extras": [1, 2]}]
    space.put("local:orders", [{"n": 8}])
    assert counts(space.run(), "extras")[0] == 0


def test_total_over_two_queues_leaves_one_alone_while_the_other_is_empty(space):
    space.map(
        JOIN.replace("EXTRAS", "local:extras")
        .replace("for: m in orders", "")
        .replace("m.n > 0", "len(orders) > 0")
        .replace("=m.n", "=len(orders)")
    )
    space.put("local:extras", numbered(2))
    report = space.run()
    assert (counts(report, "extras"), report.is_stalled, space.ns("local:extras")) == (
        (2, 0, 0, 0, 2),
        True,
        [1, 2],
    )


def test_commit_that_would_consume_a_message_with_no_fate_does_not_happen(space, monkeypatch):
    monkeypatch.setattr(Outcomes, "close", lambda *_: None)
    space.map(
        'inputs: {a: {from: "local:in", listen: 0}}\noutputs: {b: {to: "local:out", for: m in a, where: m.n != 2}}'
    )
    space.put("local:in", numbered(3))
    assert "message 2 of local:in" in space.run().error
    assert (space.ns("local:in"), space.ns("local:out")) == ([1, 2, 3], [])


@pytest.mark.parametrize("method", ["GET", "='GET'"])
def test_call_that_only_fetches_takes_no_message(space, web, method):
    web.answer = lambda seen: (200, b'{"country": "%b"}' % (b"DE" if seen.target.endswith("1") else b"XX"))
    space.map(f"""
        inputs:
          orders: {{from: "local:in", listen: 0, on_filtered: reject, error_queue: "local:errors"}}
        outputs:
          customer: {{call: "api:customers", method: "{method}", path: =str(o.n), for: o in orders}}
          german: {{to: "local:de", for: c in customer, where: c.country == "DE", body: {{n: =meta(c).source.n}}}}
    """)
    space.put("local:in", numbered(2))
    assert counts(space.run(), "orders") == (2, 1, 0, 1, 0)
    [rejected] = space.messages("local:errors")
    assert (space.ns("local:de"), "syncpoint-partial" in rejected.headers, len(web.requests)) == (
        [1],
        False,
        2,
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"schedule": "1h"},
        {"limits__held_messages": 1000, "limits__held_size": 500},
        {
            "inputs__items__card_mode": "burst",
            "inputs__items__fetch_unit": 30,
            "outputs__total__card_mode": "integral",
        },
        {
            "inputs__items__card_mode": "burst",
            "inputs__items__fetch_unit": 90,
            "inputs__items__adapter_scope": "burst",
            "limits__held_size": 500,
        },
    ],
)
def test_total_is_whole_or_the_run_fails_with_nothing_consumed(space, settings):
    space.map(TOTAL)
    space.put("local:in", numbered(130))
    error = space.run(**settings).error
    assert (
        "held_size, 500 bytes" if "limits__held_size" in settings else "held_messages, 100 messages"
    ) in error
    assert (space.ns("local:totals"), len(space.ns("local:in"))) == ([], 130)


def test_total_of_exactly_the_limit_is_whole(space):
    space.map(TOTAL)
    space.put("local:in", numbered(100))
    assert (space.run().error, space.ns("local:totals")) == (None, [100])


def test_deaths_do_not_change_the_bursts_of_a_total(space):
    space.map(TOTAL.replace("listen: 0", "listen: 0, card_mode: burst, fetch_unit: 12, adapter_scope: burst"))
    space.put("local:in", numbered(24))
    for _ in range(3):
        kill_at(space, "before commit")
    assert (warnings(space.run()), space.ns("local:totals")) == (["going-singly"], [12, 12])
