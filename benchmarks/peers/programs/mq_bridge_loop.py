"""mq-bridge, a Rust engine with Python bindings, from RabbitMQ to RabbitMQ.

Tuned: the batch interface, which crosses from Rust to Python once a batch where a route's handler does so for
each message; a prefetch of two batches, so that the next arrives during this one's confirms; msgspec for
JSON.

Guarantee: at least once, in order. `send_batch` publishes persistent, mandatory messages and waits for their
confirms, and only then does `commit` acknowledge the inputs. A return raises, with the batch unacknowledged.
"""

import sys

from mq_bridge import Consumer, Publisher

from benchmarks.pricing import transform


def main(url, source, target, batch, _name):
    batch = int(batch)
    publisher = Publisher.from_config({"amqp": {"url": url, "queue": target}})
    consumer = Consumer.from_config({"amqp": {"url": url, "queue": source, "prefetch_count": 2 * batch}})
    while True:
        publisher.send_batch([transform(message.payload) for message in consumer.poll(batch)])
        consumer.commit()


if __name__ == "__main__":
    main(*sys.argv[1:])
