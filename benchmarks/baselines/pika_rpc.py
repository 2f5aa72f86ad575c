"""Request and reply by hand. Requests and replies are persistent and confirmed, and the server acknowledges
a request only once its reply is confirmed. `python -m benchmarks.baselines.pika_rpc URL QUEUE` serves."""

import sys
import uuid
import warnings

import pika

from benchmarks.pricing import transform

# One request at a time leaves the asynchronous client nothing to overlap.
warnings.simplefilter("ignore", DeprecationWarning)


def _channel(url):
    parameters = pika.URLParameters(url)
    channel = pika.BlockingConnection(parameters).channel()
    channel.confirm_delivery()
    return channel


def serve(url: str, queue: str) -> None:
    channel = _channel(url)
    channel.basic_qos(prefetch_count=100)
    for delivery, request, body in channel.consume(queue):
        properties = pika.BasicProperties(correlation_id=request.correlation_id, delivery_mode=2)
        channel.basic_publish("", request.reply_to, transform(body), properties)
        channel.basic_ack(delivery.delivery_tag)


class Client:
    def __init__(self, url: str, queue: str) -> None:
        self._channel, self._queue = _channel(url), queue
        self._inbox = self._channel.queue_declare("", exclusive=True).method.queue
        self._replies = self._channel.consume(self._inbox, auto_ack=True)

    def call(self, body: bytes) -> bytes:
        name = uuid.uuid4().hex
        properties = pika.BasicProperties(reply_to=self._inbox, correlation_id=name, delivery_mode=2)
        self._channel.basic_publish("", self._queue, body, properties, mandatory=True)
        return next(reply for _, answer, reply in self._replies if answer.correlation_id == name)

    def close(self) -> None:
        self._channel.connection.close()


if __name__ == "__main__":
    serve(*sys.argv[1:])
