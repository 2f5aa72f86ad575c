import multiprocessing

import pytest

from syncpoint.adapter import Message
from tests.adapters.rabbitmq.broker import Broker, Input, bodies, numbered
from tests.servers.process import wait_until

LIMITED = {"x-delivery-limit": 20}


@pytest.fixture
def queue(broker):
    return broker.queue(numbered(40), quorum=True, arguments=LIMITED)


def assert_all_there(broker, queue):
    assert sorted(broker.server.drain(queue), key=int) == numbered(40)


def roll_back(broker, queue, times, options=None, count=100, **settings):
    """The codes of the warnings."""
    reader = Input(broker.open(**options or {}), queue, **settings)
    for _ in range(times):
        reader.take(count)
        reader.session.rollback()
    reader.session.close()
    return [code for code, _ in reader.session.take_warnings()]


def test_unguarded_queue_does_drop_its_messages(broker, queue):
    assert roll_back(broker, queue, 21, {"delivery_limit": "none"}) == []
    assert broker.server.drain(queue) == []


def test_thirty_peeks_lose_nothing(broker, queue):
    warnings = [roll_back(broker, queue, 1, count=10, keep=True, quantity=10) for _ in range(30)]
    assert warnings.index(["reordered"]) == 15
    assert_all_there(broker, queue)


def test_thirty_failing_runs_lose_nothing_of_what_they_read_ahead(broker, queue):
    for _ in range(30):
        roll_back(broker, queue, 1, count=10, fetch_unit=10)
    assert_all_there(broker, queue)


def hold(server, queue, pipe):
    pipe.send(len(Broker(server).input(queue, fetch_unit=10).take(10)))
    pipe.recv()


def test_thirty_kills_lose_nothing(broker, queue):
    def consumers():
        with broker.server.channel() as channel:
            return channel.queue_declare(queue, passive=True).method.consumer_count

    for _ in range(30):
        ours, theirs = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=hold, args=(broker.server, queue, theirs))
        child.start()
        try:
            theirs.close()
            assert ours.recv() == 10
        finally:
            child.kill()
            child.join()
        wait_until(lambda: not consumers(), "the server to notice the death")
    assert set(broker.server.drain(queue)) == set(numbered(40))


@pytest.mark.parametrize("quantity", [1, None])
def test_draining_one_message_a_session_loses_nothing(broker, queue, quantity):
    consumed = []
    for _ in range(40):
        reader = broker.input(queue, fetch_unit=10, quantity=quantity)
        consumed += bodies(reader.take(1))
        reader.session.commit()
        reader.session.close()
    assert (consumed if quantity else sorted(consumed, key=int)) == numbered(40)


def test_copy_keeps_its_parts_and_identity_and_reads_as_redelivered(broker):
    queue = broker.queue(quorum=True, arguments={"x-delivery-limit": 2})
    sent = Message(b"x", id="7", key="k", headers={"n": 1, "CC": [queue]}, properties={"user_id": "other"})
    broker.output(f"exchange/{broker.exchange(route=queue)}/route").send([sent])
    reader = Input(broker.open(delivery_limit=2), queue, keep=True)
    (first,) = reader.take()
    identity = reader.source.identify([first])
    for _ in range(5):
        reader.session.rollback()
        (copy,) = reader.take()
        assert (copy.key, copy.headers, copy.properties) == (sent.key, sent.headers, sent.properties)
        assert (copy.id, copy.position, copy.redelivered) == ("7", first.position, True)
        assert reader.source.identify([copy]) == identity
    assert [code for code, _ in reader.session.take_warnings()] == ["reordered"]


def test_full_queue_gets_its_copies_back_through_an_overflow_queue(broker):
    full = {"x-delivery-limit": 2, "x-max-length": 5, "x-overflow": "reject-publish"}
    with broker.setting("dead_letter_worker_publisher_confirm_timeout", 100):
        queue = broker.queue(numbered(40), quorum=True, arguments=full)
        broker.cleanup.callback(broker.server.delete, f"{queue}.syncpoint-overflow")
        reader = Input(broker.open(delivery_limit=2), queue, keep=True, quantity=1)
        for _ in range(6):
            reader.take(1)
            reader.session.rollback()
        assert "syncpoint-overflow" in dict(reader.session.take_warnings())["reordered"]
        reader.session.close()
        seen = set()
        wait_until(lambda: seen.update(broker.server.drain(queue)) or len(seen) == 40, "the copies", 30)


def test_message_that_cannot_be_copied_is_still_delivered_with_a_warning(broker):
    queue = broker.queue([b"too large to copy"], quorum=True, arguments={"x-delivery-limit": 2})
    reader = Input(broker.open(delivery_limit=2, max_message_size=5), queue)
    reader.take()
    reader.session.rollback()
    assert bodies(reader.take()) == [b"too large to copy"]
    assert [code for code, _ in reader.session.take_warnings()] == ["near-delivery-limit"]
