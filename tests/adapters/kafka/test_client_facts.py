"""What the bare client does, which is why the adapter is built as it is."""

import contextlib
import time

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from tests.adapters.kafka.rig import numbered, unique
from tests.servers.process import wait_until


def bare_consumer(rig, **settings):
    settings = {name.replace("_", "."): value for name, value in settings.items()}
    consumer = Consumer(rig.server.settings({"group.id": rig.group, "fetch.wait.max.ms": 10, **settings}))
    consumer.list_topics(timeout=60)
    return contextlib.closing(consumer)


def test_by_default_old_records_are_skipped_and_new_ones_commit_themselves(rig):
    name = rig.topic([b"old"])
    with bare_consumer(rig, enable_partition_eof=True) as consumer:
        consumer.assign([TopicPartition(name, 0)])
        assert consumer.poll(60).error().code() == KafkaError._PARTITION_EOF
        rig.server.publish(name, [b"new"])
        assert consumer.poll(60).value() == b"new"
    assert rig.waiting(name) == []


def test_default_partitioner_is_not_javas(rig):
    name = rig.topic(partitions=4)
    for key in (b"21", b"foobar", b"abc"):
        rig.server.publish(name, [key], key=key)
    placed = {record.key(): record.partition() for record in rig.server.records(name)}
    assert placed != {b"21": 0, b"foobar": 2, b"abc": 3}


def test_abort_does_not_rewind_and_a_short_batch_waits_out_its_timeout(rig):
    name = rig.topic(numbered(range(3)))
    producer = rig.server.transactional_producer(unique("bare"))
    with bare_consumer(rig, enable_auto_commit=False) as consumer:
        consumer.assign([TopicPartition(name, 0, 0)])
        assert consumer.poll(60).value() == b"0"
        producer.begin_transaction()
        producer.send_offsets_to_transaction(
            [TopicPartition(name, 0, 1)], consumer.consumer_group_metadata(), 60
        )
        producer.abort_transaction(60)
        assert consumer.poll(60).value() == b"1"
        started = time.monotonic()
        assert len(consumer.consume(10, 0.2)) <= 1
        assert time.monotonic() - started >= 0.19


def test_end_of_partition_comes_at_the_first_open_transaction_and_markers_take_offsets(rig):
    name = rig.topic()
    producer = rig.server.transactional_producer(unique("bare"))
    producer.list_topics(name, 60)
    for body, finish in [(b"committed", producer.commit_transaction), (b"open", producer.flush)]:
        producer.begin_transaction()
        producer.produce(name, body)
        finish(60)
    wait_until(lambda: rig.server.ends(name) == {0: 3}, "two records and a marker")
    with bare_consumer(rig, enable_partition_eof=True, enable_auto_commit=False) as consumer:
        consumer.assign([TopicPartition(name, 0, 0)])
        assert consumer.poll(60).value() == b"committed"
        end = consumer.poll(60)
        assert (end.error().code(), end.offset()) == (KafkaError._PARTITION_EOF, 2)
    producer.abort_transaction(60)


def test_text_header_is_cut_at_a_nul(rig):
    name = rig.topic()
    producer = Producer(rig.server.settings())
    producer.list_topics(name, 60)
    producer.produce(name, b"", headers={"text": "a\0b", "bytes": b"a\0b"})
    producer.flush(60)
    assert rig.server.records(name)[0].headers() == [("text", b"a"), ("bytes", b"a\0b")]
