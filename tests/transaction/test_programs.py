"""A program is told what became of each message."""

import pytest

import syncpoint
from tests.transaction.rig import refuse, taken, throttle
from tests.workspace import numbered


def put_three():
    with syncpoint.transaction(120) as transaction:
        for body in numbered(3):
            transaction.put("api:items", body)


def test_refusal_after_a_delivery_is_unfinished_and_not_a_rollback(space, web):
    refuse(web, 2)
    with pytest.raises(syncpoint.Unfinished, match="put 2 to api:items: refused") as raised:
        put_three()
    assert [(each.address, each.outcome) for each in raised.value.outcomes] == [
        ("api:items", outcome) for outcome in ("delivered", "refused", "delivered")
    ]
    assert "422" in raised.value.outcomes[1].reason
    with syncpoint.transaction():
        pass
    assert (taken(web), space.ns("local:programs.errors")) == ([1, 3], [2])


def test_refusal_before_any_delivery_is_a_rollback(space, web):
    refuse(web, 1)
    with pytest.raises(syncpoint.TransactionError, match="422") as raised:
        put_three()
    with syncpoint.transaction():
        pass
    assert (type(raised.value), taken(web), space.ns("local:programs.errors")) == (
        syncpoint.TransactionError,
        [],
        [],
    )


def test_what_an_outage_left_unsent_is_sent_once_by_the_next_transaction(space, web):
    throttle(web, 1)
    with pytest.raises(syncpoint.Unfinished) as raised:
        put_three()
    assert [each.outcome for each in raised.value.outcomes] == ["delivered", "not sent", "not sent"]
    web.script(200)
    with syncpoint.transaction():
        pass
    assert taken(web) == [1, 2, 3]


def test_request_that_got_no_answer_is_unknown(space, web):
    web.script(200, None)
    with pytest.raises(syncpoint.Unfinished) as raised:
        put_three()
    assert [each.outcome for each in raised.value.outcomes] == ["delivered", "unknown", "not sent"]


def test_hosted_map_that_has_sent_some_requests_is_not_called_a_rollback(space, web):
    space.map('inputs: {a: {from: "local:in", listen: 0}}\noutputs: {b: {to: "api:items"}}')
    space.put("local:in", numbered(3))
    throttle(web, 2)
    with pytest.raises(syncpoint.Unfinished), syncpoint.transaction(120) as transaction:
        transaction.run("map")
    web.script(200)
    space.run()
    assert taken(web) == [1, 2, 3]


def test_function_is_not_hidden_by_the_package_of_its_name():
    from syncpoint.transaction import coordinator

    assert (coordinator.__name__, syncpoint.transaction.__name__) == (
        "syncpoint.transaction.coordinator",
        "transaction",
    )
