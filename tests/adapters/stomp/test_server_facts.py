"""What the servers do to a plain client. If one of these changes, the adapter may be able to do more."""

import pytest

from tests.adapters.stomp.broker import numbered
from tests.servers.process import wait_until
from tests.servers.stomp_client import Client


def subscribe(client, broker, name, **headers):
    rabbit = broker.kind == "rabbitmq"
    queue = {"destination": f"/amq/queue/{name}"} if rabbit else broker.server.subscription(name)
    client.call("SUBSCRIBE", {**queue, "id": "0", "ack": "client-individual", **headers})


def test_artemis_acts_on_an_ack_although_its_transaction_aborts(art):
    name = art.queue(numbered(range(2)))
    with Client(art.server.url) as client:
        subscribe(client, art, name)
        client.call("BEGIN", {"transaction": "t"})
        client.call("ACK", {"id": client.take(2)[0][0]["ack"], "transaction": "t"})
        client.call("ABORT", {"transaction": "t"})
        client.call("UNSUBSCRIBE", {"id": "0"})
    assert art.server.drain(name) == [b"1"]


def test_nack_takes_the_message_off_its_queue(jms):
    name = jms.queue([b"refused"])
    jms.server.drain(jms.server.dead_letters)
    with Client(jms.server.url) as client:
        subscribe(client, jms, name)
        client.call("NACK", {"id": client.take(1)[0][0]["ack"]})
    assert jms.server.drain(name) == []
    assert jms.server.drain(jms.server.dead_letters) == ([b"refused"] if jms.kind == "activemq" else [])


def test_artemis_dead_letters_after_ten_disconnects(art):
    name = art.queue([b"worn out"])
    for _ in range(10):
        with Client(art.server.url) as client:
            subscribe(client, art, name)
            client.take(1)
    assert wait_until(lambda: art.server.drain("DLQ"), "the dead letter") == [b"worn out"]


def test_artemis_drops_a_send_that_does_not_ask_for_anycast(art):
    name = art.queue() + "new"
    with Client(art.server.url) as client:
        client.call("SEND", {"destination": name, "persistent": "true"}, b"gone")
    art.send(name, [b"kept"])
    assert art.server.drain(name) == [b"kept"]


def test_artemis_drops_a_whole_transaction_for_one_duplicate_id(art):
    name = art.queue()
    art.server.publish(name, [b"first"], {"_AMQ_DUPL_ID": "7"})
    send = {**art.server.destination(name), "transaction": "t"}
    with Client(art.server.url) as client:
        client.call("BEGIN", {"transaction": "t"})
        client.call("SEND", send, b"innocent")
        client.call("SEND", {**send, "_AMQ_DUPL_ID": "7"}, b"repeat")
        with pytest.raises(ConnectionError):
            client.call("COMMIT", {"transaction": "t"})
    assert art.server.drain(name) == [b"first"]


def test_activemq_selector_misses_a_message_deep_in_a_backlog(amq):
    name = amq.queue(numbered(range(900)))
    amq.server.publish(name, [b"wanted"], {"correlation-id": "x"})
    with Client(amq.server.url) as client:
        subscribe(client, amq, name, selector="JMSCorrelationID = 'x'")
        assert client.take(quiet=0.3) == []


def test_rabbitmq_ignores_browser_and_selector(rabbit):
    name = rabbit.queue([b"taken"])
    with Client(rabbit.server.stomp_url) as client:
        subscribe(client, rabbit, name, ack="auto", browser="true", selector="1 = 0")
        assert client.take(1)[0][1] == b"taken"
    assert rabbit.server.drain(name) == []
