"""Queue to queue, written by hand on pika, with the guarantee of a map in bursts of 500.

A burst is published persistent and mandatory. Once all of it is confirmed, one acknowledgement consumes
its inputs. The next burst is received and transformed in the meantime.
"""

import time
from collections.abc import Callable

import pika
from pika.adapters.select_connection import IOLoop

BURST = 500
PREFETCH = 2000


def run(url: str, source: str, target: str, count: int, transform: Callable[[bytes], bytes]) -> float:
    """Move `count` messages. Returns the seconds from the first delivery to the last acknowledgement."""
    mover = _Mover(url, source, target, count, transform)
    try:
        mover.loop.start()
    finally:
        mover.loop.close()
    if mover.failure:
        raise RuntimeError(f"the hand-written loop failed: {mover.failure!r}")
    return mover.ended - mover.started


class _Mover:
    def __init__(self, url, source, target, count, transform):
        self.source, self.target, self.count, self.transform = source, target, count, transform
        self.persistent = pika.BasicProperties(delivery_mode=2)
        self.ready = []
        self.published = self.confirmed = self.acknowledged = 0
        self.early = set()
        self.started = self.ended = 0.0
        self.failure = None
        self.loop = IOLoop()
        # Two connections, so that flow control on the publisher never delays an acknowledgement.
        self.url = url
        self.connections = []
        self.connect(self.open_output)

    def connect(self, on_channel):
        def on_open(connection):
            channel = connection.channel(on_open_callback=on_channel)
            channel.add_on_close_callback(self.on_closed)

        parameters = pika.URLParameters(self.url)
        self.connections.append(
            pika.SelectConnection(parameters, on_open, self.fail, self.on_closed, self.loop)
        )

    def open_output(self, channel):
        self.output = channel
        channel.add_on_return_callback(lambda _, method, *__: self.fail(None, method))
        channel.confirm_delivery(self.on_confirm, lambda _: self.connect(self.open_input))

    def open_input(self, channel):
        self.input = channel
        channel.basic_qos(prefetch_count=PREFETCH)
        channel.basic_consume(self.source, self.on_delivery)

    def on_delivery(self, channel, method, properties, body):
        tag = method.delivery_tag
        if tag == 1:
            self.started = time.perf_counter()
        if tag <= self.count:
            self.ready.append(self.transform(body))
            if tag % BURST == 0 or tag == self.count:
                self.publish()

    def publish(self):
        size = min(BURST, self.count - self.published)
        if self.published > self.acknowledged or len(self.ready) < size:
            return
        publish, target, persistent = self.output.basic_publish, self.target, self.persistent
        for body in self.ready[:size]:
            publish("", target, body, persistent, True)
        del self.ready[:size]
        self.published += size

    def on_confirm(self, frame):
        method = frame.method
        if isinstance(method, pika.spec.Basic.Nack):
            self.fail(None, method)
        if self.failure:
            return
        if method.multiple:
            self.confirmed = max(self.confirmed, method.delivery_tag)
        else:
            self.early.add(method.delivery_tag)
        while self.confirmed + 1 in self.early:
            self.confirmed += 1
        if self.confirmed < self.published:
            return
        self.early.clear()
        self.input.basic_ack(self.published, multiple=True)
        self.acknowledged = self.published
        if self.acknowledged < self.count:
            self.publish()
            return
        self.ended = time.perf_counter()
        for connection in self.connections:
            connection.close()

    def on_closed(self, _, reason):
        if not self.ended:
            self.fail(None, reason)
        elif all(connection.is_closed for connection in self.connections):
            self.loop.stop()

    def fail(self, _, reason):
        self.failure = self.failure or reason
        self.loop.stop()
