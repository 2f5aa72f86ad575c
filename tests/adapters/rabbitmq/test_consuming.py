import pytest

from syncpoint.adapter import Unavailable
from tests.adapters.rabbitmq.broker import ROOM, Input, bodies, messages, numbered
from tests.servers.process import wait_until


def test_transaction_holds_more_than_the_widest_prefetch(broker, quorum):
    queue, sent = broker.queue(quorum=quorum), numbered(100_000)
    broker.output(queue).send(messages(sent))
    reader = broker.input(queue)
    assert bodies(reader.take()) == sent
    reader.session.commit()
    reader.session.close()
    assert broker.server.drain(queue) == []


def test_bursts_that_are_held_past_the_read_ahead_go_back_in_order(broker, quorum):
    queue = broker.queue(numbered(1200), quorum)
    reader = broker.input(queue, fetch_unit=5)
    assert [body for _ in range(200) for body in bodies(reader.take(5))] == numbered(1000)
    reader.session.rollback()
    assert bodies(reader.take()) == numbered(1200)


def test_short_peek_after_a_long_rollback_keeps_the_order(broker, quorum):
    queue = broker.queue(numbered(600), quorum)
    for count in (300, 2, 10, 1, 2):
        peek = broker.input(queue, keep=True, quantity=count)
        assert bodies(peek.take(count)) == numbered(count)
        peek.session.close()
    assert bodies(broker.contents(queue)) == numbered(600)


def test_fetch_never_calls_a_queue_empty_too_early(broker, quorum):
    queue = broker.queue(quorum=quorum)
    output = broker.output(queue)
    reader = broker.input(queue, fetch_unit=20)
    for round in range(100):
        sent = numbered(1 + round % 30, round)
        output.send(messages(sent))
        assert bodies(reader.take()) == sent
        if round % 2:
            reader.session.rollback()
            assert bodies(reader.take()) == sent
        reader.session.commit()


def test_nothing_beyond_the_quantity_is_delivered(broker, quorum):
    queue = broker.queue(numbered(100), quorum)
    reader = broker.input(queue, fetch_unit=5, quantity=47)
    for start in range(0, 47, 5):
        size = min(5, 47 - start)
        assert bodies(reader.take(size)) == numbered(size, start)
        reader.session.commit()
    reader.session.close()
    assert [(m.body, m.redelivered) for m in broker.contents(queue)] == [(b, False) for b in numbered(53, 47)]


def test_large_messages_are_not_read_far_ahead(broker):
    queue = broker.queue()
    broker.output(queue).send(messages([bytes(4 * 2**20)] * 40))
    reader = broker.input(queue, fetch_unit=500)
    assert len(reader.take(9)) == 9
    reader.session.close()
    assert sum(message.redelivered for message in broker.contents(queue)) <= 24


@pytest.mark.parametrize("quantity", [None, 300])
def test_every_acknowledgement_reaches_the_queue_before_the_close(broker, quorum, quantity):
    queue = broker.queue(numbered(300), quorum)
    reader = broker.input(queue, fetch_unit=500, quantity=quantity)
    for _ in range(300):
        assert reader.take(1)
        reader.session.commit()
    reader.session.close()
    assert broker.server.drain(queue) == []


def test_scattered_partial_commit_consumes_just_those_messages(broker, quorum):
    queue = broker.queue(numbered(400), quorum)
    reader = broker.input(queue, quantity=300)
    reader.source.narrow(reader.take(300)[1::2])
    reader.session.commit()
    assert bodies(broker.contents(queue)) == numbered(300)[::2] + numbered(100, 300)


def test_commit_of_one_card_leaves_the_other_cards_messages(broker):
    first, second = broker.queue([b"a"]), broker.queue([b"b"])
    session = broker.open()
    held, consumed = Input(session, first), Input(session, second)
    assert bodies(held.take() + consumed.take()) == [b"a", b"b"]
    held.source.narrow([])
    session.commit()
    session.close()
    assert (broker.server.drain(first), broker.server.drain(second)) == ([b"a"], [])


def test_deleted_queue_is_missing_not_empty(broker, quorum):
    queue = broker.queue([b"held"], quorum)
    reader = broker.input(queue)
    assert bodies(reader.take()) == [b"held"]
    broker.server.delete(queue)
    with pytest.raises(Unavailable) as raised:
        reader.source.fetch(1, 60, ROOM)
    assert raised.value.cause == "missing"
    with pytest.raises(Unavailable):
        reader.session.commit()


def test_queue_that_withholds_its_messages_is_not_called_empty(broker):
    queue = broker.queue(numbered(50), arguments={"x-single-active-consumer": True})
    assert broker.input(queue, quantity=1).take(1)
    with pytest.raises(Unavailable, match="single active consumer"):
        Input(broker.open(deadline=1), queue).take()


def test_lost_connection_fails_verify_and_commit(broker):
    queue = broker.queue([b"held"])
    reader = broker.input(queue)
    reader.take()
    broker.cut_connections()
    with pytest.raises(Unavailable):
        reader.source.verify()
    with pytest.raises(Unavailable):
        reader.session.commit()
    assert broker.server.drain(queue) == [b"held"]


def hold_past_the_consumer_timeout(broker, queue):
    reader = broker.input(queue)
    with broker.setting("consumer_timeout", 1), broker.setting("channel_tick_interval", 3_600_000):
        held = reader.take(3)
    tick = "[Pid ! tick || Pid <- rabbit_channel:list_local()], ok"
    wait_until(lambda: broker.server.evaluate(tick) and broker.server.count(queue) == 3, "the timeout")
    return reader, held


def test_held_messages_are_taken_again_after_the_consumer_timeout(broker, quorum):
    queue = broker.queue(numbered(3), quorum)
    reader, held = hold_past_the_consumer_timeout(broker, queue)
    broker.server.publish(queue, [b"3"])
    assert bodies(reader.take()) == [b"3"]
    reader.source.narrow(held)
    reader.session.commit()
    assert bodies(broker.contents(queue)) == [b"3"]


def test_messages_that_another_took_after_the_timeout_fail_the_commit(broker, quorum):
    queue = broker.queue(numbered(3), quorum)
    reader, _ = hold_past_the_consumer_timeout(broker, queue)
    assert broker.server.drain(queue) == numbered(3)
    broker.server.publish(queue, numbered(3))
    with pytest.raises(Unavailable, match="consumer_timeout"):
        reader.source.verify()
    with pytest.raises(Unavailable):
        reader.session.commit()
    reader.session.close()
    assert broker.server.drain(queue) == numbered(3)


def test_identity_needs_an_id_and_tells_apart_bodies_that_share_one(broker):
    reader = broker.input(broker.queue([b"a", b"b", b"a", b"a"], ids=["1", "1", "2", None]))
    *named, unnamed = reader.source.identify(reader.take())
    assert len(set(named) - {None}) == 3
    assert unnamed is None
