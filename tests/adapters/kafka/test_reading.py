import socket
import struct
import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from syncpoint.adapter import AdapterError, Repeated, Unavailable
from tests.adapters.kafka.rig import ROOM, bodies, commit, numbered, take, take_all, unique
from tests.servers.process import wait_until


def transaction(rig, name, contents):
    """A foreign producer, with these records in an open transaction."""
    producer = rig.server.transactional_producer(unique("foreign"))
    producer.list_topics(name, 60)
    producer.begin_transaction()
    for body in contents:
        producer.produce(name, body)
    producer.flush(60)
    return producer


def publish_with_binary_header_name(rig, name):
    """By a bare Produce request, since this client cannot write such a name, though others can."""
    record = b"\0\0\0\x01\x06odd\x02\x02\xff\x02v"
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhiib", 0, 0, now, now, -1, -1, -1, 1, 2 * len(record)) + record
    crc = 0xFFFFFFFF
    for byte in checked:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc ^ 0xFFFFFFFF) + checked
    request = struct.pack(">hhihhhiih", 0, 3, 1, 0, -1, -1, 60_000, 1, len(name)) + name.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    topic = rig.server.admin.list_topics(name, 60)
    leader = topic.brokers[topic.topics[name].partitions[0].leader]
    with socket.create_connection((leader.host, leader.port), 60) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        connection.recv(1000)


def group_offsets(rig):
    answer = rig.server.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(rig.group)])
    return {place.partition: place.offset for place in answer[rig.group].result(60).topic_partitions}


@pytest.mark.parametrize("keep", [False, True])
def test_ten_committed_and_five_aborted_records_give_ten_and_an_end(rig, keep):
    name = rig.topic()
    transaction(rig, name, numbered(range(10))).commit_transaction(60)
    transaction(rig, name, numbered(range(90, 95))).abort_transaction(60)
    assert bodies(take_all(rig.source(rig.open(), name, keep=keep))) == numbered(range(10))


def test_backlog_is_zero_when_only_markers_and_aborted_records_are_left(rig):
    name = rig.topic()
    transaction(rig, name, numbered(range(3))).commit_transaction(60)
    transaction(rig, name, [b"aborted"]).abort_transaction(60)
    source = rig.source(rig.open(), name)
    take(source, 2)
    assert source.backlog() > 0
    assert bodies(take(source, 1)) == [b"2"]
    assert source.backlog() == 0


def test_open_foreign_transaction_ends_the_topic_until_it_commits(rig):
    name = rig.topic([b"before"])
    aborted = transaction(rig, name, [b"aborted"])
    foreign = transaction(rig, name, [b"inside"])
    aborted.abort_transaction(60)
    rig.server.publish(name, [b"behind"])
    source = rig.source(rig.open(), name)
    assert bodies(take_all(source)) == [b"before"]
    foreign.commit_transaction(60)
    assert bodies(take(source, 2)) == [b"inside", b"behind"]
    assert take_all(source) == []


def test_what_was_just_committed_is_found_with_no_wait(rig):
    name = rig.topic(partitions=2)
    source = rig.source(rig.open(), name)
    producer = transaction(rig, name, [])
    for body in numbered(range(15)):
        assert source.fetch(10, 0, ROOM) == []
        producer.produce(name, body)
        producer.commit_transaction(60)
        assert bodies(source.fetch(10, 0, ROOM)) == [body]
        producer.begin_transaction()


def test_rollback_and_commit_keep_each_partitions_place(rig):
    name = rig.topic(partitions=3)
    for partition in range(3):
        rig.server.publish(name, numbered(range(partition * 10, partition * 10 + 10)), partition=partition)
    session = rig.open()
    source = rig.source(session, name)
    done = take(source, 13)
    commit(session)
    assert sum(group_offsets(rig).values()) == 13
    take(source, 9)
    session.rollback()
    done += take_all(source)
    for partition in range(3):
        own = [message for message in done if message.position.partition == partition]
        assert bodies(own) == numbered(range(partition * 10, partition * 10 + 10))
        assert [message.position.offset for message in own] == list(range(10))


def test_keep_starts_at_the_groups_offsets_and_neither_joins_nor_moves_it(rig):
    name = rig.topic(numbered(range(5)))
    session = rig.open()
    take(rig.source(session, name), 2)
    commit(session)
    session.close()
    peek = rig.open()
    assert bodies(take_all(rig.source(peek, name, keep=True))) == numbered([2, 3, 4])
    assert rig.group_state() == ("EMPTY", 0)
    commit(peek)
    peek.close()
    assert group_offsets(rig) == {0: 2}


def test_foreign_headers_and_tombstones_are_read_as_they_are_and_forwarded_so(rig):
    origin, name = rig.topic(), rig.topic()
    headers = [("binary", b"\xff\0"), ("null", None), ("empty", b""), ("twice", b"a"), ("twice", None)]
    rig.server.publish(origin, [None, b"", b"null"], key=b"\xfe", headers=headers)
    messages = rig.waiting(origin)
    assert bodies(messages) == [None, b"", b"null"]
    assert messages[0].headers == {"binary": b"\xff\0", "null": None, "empty": "", "twice": ["a", None]}
    assert isinstance(messages[0].headers["twice"], Repeated)
    rig.send(name, messages)
    records = rig.server.records(name)
    assert [(record.key(), record.value()) for record in records] == [(b"\xfe", b) for b in bodies(messages)]
    assert records[0].headers()[:5] == headers


def test_records_timestamp_is_a_property(rig):
    name = rig.topic(config={"retention.ms": -1})
    rig.server.publish(name, [b""], timestamp=1_700_000_000_123)
    assert rig.waiting(name)[0].properties == {"timestamp": datetime(2023, 11, 14, 22, 13, 20, 123_000, UTC)}


def test_header_name_that_is_not_text_makes_only_that_record_unreadable(rig):
    # Enough records come first for Python to have optimised the code that reads them.
    name = rig.topic(numbered(range(100)))
    publish_with_binary_header_name(rig, name)
    rig.server.publish(name, [b"good"])
    odd, good = rig.waiting(name)[100:]
    assert odd.body == b"odd"
    assert "header" in odd.unreadable
    assert (good.body, good.unreadable) == (b"good", None)


def test_recreated_topic_is_read_from_its_start_under_new_identities(rig):
    name = rig.topic([b"same"])
    session = rig.open()
    source = rig.source(session, name)
    before = source.identify(take(source, 1))
    commit(session)
    rig.server.delete(name)
    with pytest.raises(Unavailable) as raised:
        # For a moment after it is unlisted, a topic can still look merely empty.
        wait_until(lambda: source.fetch(1, 0, ROOM), "the reader to miss the topic")
    assert raised.value.cause == "missing"
    session.close()
    rig.server.declare(name)
    rig.server.publish(name, [b"same"])
    source = rig.source(rig.open(), name)
    assert source.identify(take(source, 1)) != before


def test_identity_never_changes_since_stored_markers_are_made_from_it(rig):
    name = rig.topic(partitions=2, config={"retention.ms": -1})
    for partition, stamp in ((0, 1000), (0, 1000), (0, 1001), (1, 1001)):
        rig.server.publish(name, [b""], partition=partition, timestamp=stamp)
    source = rig.source(rig.open(), name)
    ends = ["0:0:1000", "0:1:1000", "0:2:1001", "1:0:1001"]
    assert sorted(source.identify(take(source, 4))) == [f"{name}:{end}" for end in ends]


def test_topic_recreated_under_a_transaction_is_noticed_before_its_commit(rig):
    name, copies = rig.topic(numbered(range(3))), rig.topic()
    session = rig.open()
    source, target = rig.source(session, name), rig.target(session, copies)
    target.put(copies, take(source, 3))
    rig.server.delete(name)
    rig.server.declare(name)
    rig.server.publish(name, numbered(range(10, 15)))
    with pytest.raises(Unavailable):
        session.prepare()
    with pytest.raises(AdapterError, match="only be rolled back"):
        session.commit()
    session.close()
    assert (bodies(rig.waiting(name)), rig.server.drain(copies)) == (numbered(range(10, 15)), [])


def test_topic_recreated_between_two_fetches_is_noticed(rig):
    name = rig.topic(numbered(range(3)))
    session = rig.open()
    source = rig.source(session, name)
    take(source, 3)
    commit(session)
    rig.server.delete(name)
    rig.server.declare(name)
    rig.server.publish(name, numbered(range(10, 15)))
    with pytest.raises(Unavailable):
        take_all(source)
        commit(session)
    session.close()
    assert bodies(rig.waiting(name)) == numbered(range(10, 15))


def test_records_that_kafka_deleted_unread_are_reported(rig):
    name = rig.topic(numbered(range(8)))
    session = rig.open()
    take(rig.source(session, name), 1)
    commit(session)
    session.close()
    for answer in rig.server.admin.delete_records([TopicPartition(name, 0, 6)]).values():
        answer.result(60)
    session = rig.open()
    assert bodies(take_all(rig.source(session, name))) == numbered([6, 7])
    [(code, text)] = session.take_warnings()
    assert code == "records-deleted"
    assert "offsets 1 to 5" in text


def test_two_cards_cannot_consume_one_topic(rig):
    name, session = rig.topic(), rig.open()
    rig.source(session, name)
    with pytest.raises(AdapterError, match="two inputs consume"):
        rig.source(session, name)


def test_backlog_is_known_without_fetching_or_joining(rig):
    name = rig.topic()
    rig.send(name, numbered(range(5)))
    session = rig.open()
    source = rig.source(session, name)
    take(source, 2)
    commit(session)
    # An estimate: the transaction's marker takes an offset too.
    assert rig.source(rig.open(), name, keep=True).backlog() in (3, 4)
    take(source, 3)
    commit(session)
    assert rig.source(rig.open(), name, keep=True).backlog() == 0
    assert rig.group_state() == ("STABLE", 1)
