import secrets

import pytest

from syncpoint.adapter import AdapterError, OutcomeUnknown, Unavailable
from tests.adapters.stomp.broker import bodies, commit, numbered, put, take
from tests.adapters.stomp.proxy import Proxy


def test_commits_survive_a_broker_kill_and_open_work_does_not(jms):
    sent, origin, name = jms.queue(), jms.queue(numbered(range(6))), jms.queue()
    session, source = jms.input(origin)
    take(source, 2)
    commit(session)
    identities = source.identify(take(source, 2))
    if jms.kind == "activemq":
        writer, log = jms.open(), secrets.token_hex(4)
        writer.markers(log).write({"a": b"kept"}, [])
        commit(writer)
        put(session, name, [b"never committed"])
        session.prepare()
    put(sender := jms.open(), sent, numbered(range(100)))
    commit(sender)
    jms.server.kill()
    try:
        with pytest.raises((Unavailable, OutcomeUnknown)):
            session.commit()
    finally:
        jms.server.start()
    assert jms.server.drain(sent) == numbered(range(100))
    assert jms.server.drain(name) == []
    _, source = jms.input(origin)
    back = take(source, 4)
    assert bodies(back) == numbered(range(2, 6))
    assert back[0].redelivered and back[1].redelivered
    assert source.identify(back[:2]) == identities
    if jms.kind == "activemq":
        assert jms.open().markers(log).read(everything=True) == {"a": b"kept"}


def test_sends_are_persistent(rabbit):
    rabbit.send(name := rabbit.queue(), [b"1"])
    with rabbit.server.channel() as channel:
        assert channel.basic_get(name)[1].delivery_mode == 2


@pytest.mark.parametrize("after_server", [False, True])
def test_cut_before_the_commits_receipt_is_unknown_and_loses_nothing(amq, after_server):
    origin, name = amq.queue(content := numbered(range(5))), amq.queue()
    with Proxy(amq.server.url) as proxy:
        session, source = amq.input(origin, amq.open(proxy.url))
        put(session, name, take(source, 5))
        session.prepare()
        proxy.cut_at("COMMIT", after_server=after_server)
        with pytest.raises(OutcomeUnknown):
            session.commit()
    if after_server:
        assert (amq.server.drain(origin), amq.server.drain(name)) == ([], content)
    else:
        assert (bodies(amq.peek(origin, 5)), amq.server.drain(name)) == (content, [])


@pytest.mark.parametrize("kind", ["artemis", "rabbitmq"])
def test_cut_before_a_receipt_is_unknown_without_a_transaction(kind, art, rabbit):
    broker = {"artemis": art, "rabbitmq": rabbit}[kind]
    name = broker.queue([b"1"])
    with Proxy(broker.server.stomp_url) as proxy:
        session, source = broker.input(name, broker.open(proxy.url))
        take(source, 1)
        proxy.cut_at("ACK", after_server=False)
        with pytest.raises(OutcomeUnknown):
            commit(session)
        assert bodies(broker.peek(name, 1)) == [b"1"]
        proxy.cut_at("SEND", after_server=True)
        with pytest.raises(OutcomeUnknown) as raised:
            broker.send(name, [b"2"], url=proxy.url)
    assert raised.value.delivered == 0


def test_ack_that_the_broker_refuses_stops_the_commit(amq):
    origin, name = amq.queue([b"1"]), amq.queue()
    with Proxy(amq.server.url, up=lambda data: data.replace(b"ACK\nid:", b"ACK\nid:bad")) as proxy:
        session, source = amq.input(origin, amq.open(proxy.url))
        put(session, name, take(source, 1))
        with pytest.raises(Unavailable, match="Unexpected ACK"):
            commit(session)
    assert (bodies(amq.peek(origin, 1)), amq.server.drain(name)) == ([b"1"], [])


def test_full_activemq_queue_ends_at_the_deadline_and_frees_the_source(amq):
    origin, full = amq.queue([b"1"]), amq.queue(start="small.")
    session, source = amq.input(origin, amq.open(deadline=1.5, heartbeat=1))
    take(source, 1)
    put(session, full, [b"x" * 10_000] * 2000)
    with pytest.raises(Unavailable, match="deadline") as raised:
        commit(session)
    assert raised.value.cause == "timeout"
    session.close()
    assert bodies(amq.peek(origin, 1)) == [b"1"]


def test_full_artemis_queue_fails_the_commit_and_counts_only_what_it_stored(art):
    name, content = art.queue(start="small."), [b"%d" % n + b" " * 5000 for n in range(50)]
    with pytest.raises(OutcomeUnknown, match="full") as raised:
        art.send(name, content)
    assert raised.value.delivered < 50
    assert bodies(art.peek(name, raised.value.delivered)) == content[: raised.value.delivered]


@pytest.mark.parametrize("quorum", [False, True])
def test_full_rabbitmq_queue_never_passes_for_a_commit(rabbit, quorum):
    name = rabbit.queue(quorum=quorum, arguments={"x-max-length": 2, "x-overflow": "reject-publish"})
    committed = []
    with pytest.raises(OutcomeUnknown, match="full"):
        for body in numbered(range(100)):
            rabbit.send(name, [body])
            committed.append(body)
    assert rabbit.server.drain(name)[: len(committed)] == committed != []


def test_send_to_a_deleted_rabbitmq_queue_never_passes_for_a_commit(rabbit):
    session, name = rabbit.open(), rabbit.queue()
    put(session, name, [b"1"])
    rabbit.server.delete(name)
    with pytest.raises(OutcomeUnknown, match="does not exist"):
        commit(session)


@pytest.mark.parametrize("declaration", [{"quorum": True}, {"arguments": {"x-message-ttl": 600_000}}])
def test_rabbitmq_queue_with_arguments_is_written_and_read(rabbit, declaration):
    name = rabbit.queue(start="a/b:c", **declaration)
    rabbit.send(name, [b"1"], create=True)
    rabbit.send(name, [b"2"])
    assert bodies(rabbit.peek(name, 2)) == [b"1", b"2"]


def test_transaction_too_large_for_the_broker_is_refused_before_anything_is_sent(amq):
    session, name = amq.open(largest_transaction="100KiB"), amq.queue()
    put(session, name, [b""] * 100)
    with pytest.raises(AdapterError, match="adapter_scope: burst"):
        put(session, name, [b""])
    session.rollback()
    put(session, name, [b"next"])
    commit(session)
    assert amq.server.drain(name) == [b"next"]
