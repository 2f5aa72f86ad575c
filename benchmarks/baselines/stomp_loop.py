"""A hand-written stomp.py loop on ActiveMQ Classic: queue to queue, exactly once."""

import os
import queue
import socket
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("STOMP_SKIP_HOSTNAME_SCAN", "1")

import stomp

PATIENCE = 60


class Listener(stomp.ConnectionListener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.answers: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def on_message(self, frame: Any) -> None:
        self.messages.put(frame)

    def on_receipt(self, frame: Any) -> None:
        self.answers.put(frame)

    on_error = on_receipt

    def confirm(self) -> None:
        if (frame := self.answers.get(timeout=PATIENCE)).cmd != "RECEIPT":
            raise RuntimeError(frame.headers["message"])


def run(
    host: str,
    port: int,
    source: str,
    target: str,
    count: int,
    per_transaction: int,
    transform: Callable[[bytes], bytes],
) -> float:
    """Move `count` messages, and return the seconds from the first message to the last commit."""
    connection = stomp.Connection12([(host, port)], auto_decode=False, auto_content_length=False)
    connection.set_listener("loop", listener := Listener())
    connection.connect(wait=True)
    connection.transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    prefetch = {"activemq.prefetchSize": 2 * per_transaction}
    connection.subscribe(f"/queue/{source}", "in", "client", prefetch)
    destination, started = f"/queue/{target}", 0.0
    for done in range(0, count, per_transaction):
        transaction, size = str(done), min(per_transaction, count - done)
        connection.begin(transaction)
        for n in range(1, size + 1):
            frame = listener.messages.get(timeout=PATIENCE)
            started = started or time.perf_counter()
            connection.send(destination, transform(frame.body), persistent="true", transaction=transaction)
            # A queue loads 200 messages, and loads more only after an ACK.
            if n == size or (n % 200 == 0 and listener.messages.qsize() < size - n):
                connection.ack(frame.headers["ack"], transaction)
        connection.commit(transaction, receipt=transaction)
        listener.confirm()
    seconds = time.perf_counter() - started
    connection.disconnect(receipt="end")
    return seconds
