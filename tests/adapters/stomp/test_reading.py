import secrets
import threading
import time

import pytest

from syncpoint.adapter import AdapterError, SourceCard, Unavailable
from syncpoint_adapters.stomp import StompAdapter
from syncpoint_adapters.stomp.link import Link
from tests.adapters.stomp.broker import (
    FORMAT,
    ROOM,
    bodies,
    commit,
    numbered,
    put,
    resource,
    take,
    take_until_empty,
)
from tests.adapters.stomp.proxy import Proxy
from tests.servers.process import wait_until


@pytest.mark.parametrize("keep", [False, True])
def test_twelve_rollbacks_keep_order_and_dead_letter_nothing(broker, keep):
    content = [secrets.token_hex(4).encode() for _ in range(8)]
    name = broker.queue(content)
    with Proxy(broker.server.stomp_url) as proxy:
        said = []
        proxy.up = lambda data: said.append(data) or data
        session, source = broker.input(name, broker.open(proxy.url), keep=keep)
        for _ in range(12):
            assert bodies(take(source, 5)) == content[:5]
            session.rollback()
    assert b"NACK\n" not in b"".join(said)
    assert broker.server.drain(name) == content
    if broker.kind != "rabbitmq":
        assert not set(broker.server.drain(broker.server.dead_letters)) & set(content)


def test_small_rollback_after_a_large_one_keeps_order(broker):
    name = broker.queue(content := numbered(range(300)))
    for count in (250, 3, 1, 20):
        session, source = broker.input(name, quantity=count)
        assert bodies(take(source, count)) == content[:count]
        session.close()
    session, source = broker.input(name, quantity=2)
    take(source, 2)
    commit(session)
    session.close()
    assert broker.server.drain(name) == content[2:]


def test_deaths_in_a_row_keep_the_order_of_a_backlog_that_is_read_ahead_whole(amq):
    name = amq.queue(content := numbered(range(1000)))
    session, source = amq.input(name)
    take(source, 1000)
    session.close()
    for _ in range(2):
        session, source = amq.input(name, fetch_unit=70, commits_each_burst=True)
        take(source, 70)
        wait_until(lambda inbox=source._inbox: len(inbox) == 930, "the rest to be read ahead")
        # As in a kill, nothing repairs the order.
        session.link.close()
    assert amq.server.drain(name) == content


def test_deep_backlog_is_held_whole_in_order(broker):
    name = broker.queue(content := [b"%d" % n + b" " * 2000 for n in range(1500)])
    session, source = broker.input(name, broker.open(quiet=0.3))
    assert bodies(take_until_empty(source)) == content
    session.rollback()
    assert bodies(take(source, 1000)) == content[:1000]
    commit(session)
    assert bodies(take(source, 500)) == content[1000:]


def test_short_read_ahead_of_small_bursts_is_no_limit_and_keeps_order(amq):
    name = amq.queue(content := numbered(range(1000)))
    session, source = amq.input(name, fetch_unit=10, commits_each_burst=True)
    for count in (700, 10, 10):
        assert bodies(take(source, count)) == content[:count]
        session.rollback()
    for start in range(0, 1000, 10):
        assert bodies(take(source, 10)) == content[start : start + 10]
        commit(session)


def test_reader_of_small_bursts_leaves_most_of_a_backlog_to_another(amq):
    name = amq.queue(numbered(range(1000)))
    session, source = amq.input(name, fetch_unit=50, commits_each_burst=True)
    for _ in range(8):
        take(source, 50)
        commit(session)
    assert len(take_until_empty(amq.input(name)[1])) >= 200


def test_commit_of_one_session_leaves_what_another_holds(broker):
    names = [broker.queue(numbered(range(3))) for _ in range(2)]
    (first, kept), (second, consumed) = map(broker.input, names)
    take(kept, 3)
    take(consumed, 3)
    commit(second)
    first.close()
    second.close()
    assert [broker.server.drain(name) for name in names] == [numbered(range(3)), []]


def test_verify_and_markers_consume_nothing_that_is_held(amq):
    name = amq.queue(content := numbered(range(450)))
    session, source = amq.input(name)
    take(source, 450)
    source.verify()
    session.markers(secrets.token_hex(4))
    session.close()
    assert amq.server.drain(name) == content


def test_verify_between_fetch_and_commit_leaves_the_commit_whole(amq):
    name = amq.queue(content := numbered(range(450)))
    session, source = amq.input(name)
    take(source, 449)
    source.verify()
    commit(session)
    session.close()
    assert amq.server.drain(name) == content[449:]


def test_verify_fails_once_the_server_stops_answering(broker):
    with Proxy(broker.server.stomp_url) as proxy:
        _, source = broker.input(broker.queue([b"1"]), broker.open(proxy.url, deadline=1.5))
        take(source, 1)
        source.verify()
        proxy.down = lambda _: b""
        with pytest.raises(Unavailable) as raised:
            source.verify()
    assert raised.value.cause == "timeout"


@pytest.mark.parametrize("late", [False, True])
def test_narrowed_commit_is_atomic_with_its_puts(amq, late):
    origin, name = amq.queue(content := numbered(range(450))), amq.queue()
    session, source = amq.input(origin)
    chosen = take(source, 450)[1::200]
    put(session, name, chosen)
    if late:
        session.prepare()
    source.narrow(chosen)
    commit(session)
    assert amq.server.drain(name) == content[1::200]
    assert amq.server.drain(origin) == [body for body in content if body not in content[1::200]]


def test_slow_first_delivery_is_not_taken_for_an_empty_queue(broker):
    connection = threading.local()

    def delay_first_message(data):
        """Keep it back until the server sends something more, and then for many quiet periods."""
        if not hasattr(connection, "kept"):
            head, command, rest = data.partition(b"MESSAGE\n")
            if command and b"browser:end" not in rest:
                connection.kept = command + rest
                return head
        elif kept := connection.kept:
            connection.kept = b""
            time.sleep(0.3)
            return kept + data
        return data

    with Proxy(broker.server.stomp_url, down=delay_first_message) as proxy:
        _, source = broker.input(broker.queue([b"slow"]), broker.open(proxy.url, quiet=0.02))
        assert bodies(source.fetch(1, 0, ROOM)) == [b"slow"]


def test_quiet_period_is_not_paid_twice_in_a_row(broker, monkeypatch):
    session, source = broker.input(broker.queue([b"1"]))
    take(source, 1)
    assert source.fetch(1, 0, ROOM) == []
    commit(session)
    monkeypatch.setattr("syncpoint_adapters.stomp.source.monotonic", lambda: 0.0)
    monkeypatch.setattr(Link, "round_trip", lambda _: pytest.fail("it waited for quiet again"))
    assert source.fetch(1, 0, ROOM) == []


def test_topic_keeps_what_is_sent_between_runs_for_each_map(broker):
    topic = f"topic/t{secrets.token_hex(4)}"
    for consumer in ("one.map", "another map"):
        session, source = broker.input(topic, broker.open(quiet=0.01), consumer)
        assert source.fetch(1, 0, ROOM) == []
        session.close()
    broker.send(topic, content := numbered(range(5)))
    session, source = broker.input(topic, consumer="one.map")
    assert bodies(take(source, 3)) == content[:3]
    session.rollback()
    source.narrow(take(source, 3)[1:2])
    commit(session)
    assert bodies(take(source, 1)) == [b"0"]
    commit(session)
    session.close()
    for consumer, left in ("one.map", content[2:]), ("another map", content):
        assert bodies(take(broker.input(topic, consumer=consumer)[1], len(left))) == left


def test_second_reader_of_a_maps_topic_is_told_why_it_must_wait(amq):
    topic, consumer = f"topic/t{secrets.token_hex(4)}", secrets.token_hex(4)
    amq.input(topic, consumer=consumer)[1].verify()
    with pytest.raises(Unavailable, match="Only one process at a time"):
        amq.input(topic, consumer=consumer)[1].verify()


def test_topic_is_never_subscribed_to_by_a_card_that_keeps(amq):
    card = SourceCard("topic/prices", FORMAT, "map", keep=True)
    assert "durable subscription" in StompAdapter().review(resource(amq.server.url), card)
    with pytest.raises(AdapterError, match="durable subscription"):
        amq.open().source(card)


@pytest.mark.parametrize("quantity", [1, None])
def test_quorum_queue_loses_nothing_to_its_delivery_limit(rabbit, quantity):
    name = rabbit.queue(content := numbered(range(3)), quorum=True, arguments={"x-delivery-limit": 20})
    session, source = rabbit.input(name, keep=True, quantity=quantity)
    for _ in range(30):
        take(source, 1)
        session.rollback()
    assert {code for code, _ in session.take_warnings()} == {"reordered"}
    assert sorted(rabbit.server.drain(name)) == content


def test_quorum_queue_keeps_order_through_ten_rollbacks(rabbit):
    name = rabbit.queue(content := numbered(range(30)), quorum=True, arguments={"x-delivery-limit": 20})
    session, source = rabbit.input(name, most_held=5)
    for _ in range(10):
        assert bodies(take(source, 5)) == content[:5]
        session.rollback()
    assert session.take_warnings() == []
    assert rabbit.server.drain(name) == content


def test_deleted_queue_does_not_look_empty(rabbit):
    _, source = rabbit.input(name := rabbit.queue([b"1"]))
    take(source, 1)
    rabbit.server.delete(name)
    with pytest.raises(Unavailable) as raised:
        source.fetch(1, 30, ROOM)
    assert raised.value.cause == "missing"
