"""Kafka to Kafka by hand, exactly once: one transaction holds each batch and its offsets."""

import time
import uuid

from confluent_kafka import Consumer, KafkaException, Producer

BATCH = 1000
PATIENCE = 60


def run(bootstrap, source, target, count, transform):
    """Move `count` records, and return the seconds from the first record to the last commit."""
    name = f"baseline-{uuid.uuid4().hex}"
    shared = {"bootstrap.servers": bootstrap, "retry.backoff.ms": 10}
    producer = Producer({**shared, "transactional.id": name, "partitioner": "murmur2_random"})
    producer.init_transactions(PATIENCE)
    producer.list_topics(target, PATIENCE)
    consumer = Consumer(
        {
            **shared,
            "group.id": name,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 10,
        }
    )
    consumer.subscribe([source])
    started = None
    try:
        while count:
            records = consumer.consume(min(BATCH, count), PATIENCE)
            if not records:
                raise TimeoutError(f"{count} records never came")
            started = started or time.perf_counter()
            producer.begin_transaction()
            for record in records:
                if record.error():
                    raise KafkaException(record.error())
                producer.produce(target, transform(record.value()), record.key(), headers=record.headers())
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), PATIENCE)
            producer.commit_transaction(PATIENCE)
            count -= len(records)
        return time.perf_counter() - started
    finally:
        consumer.close()
