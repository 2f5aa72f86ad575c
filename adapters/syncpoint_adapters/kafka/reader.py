"""Reading the committed records of chosen partitions, and knowing when there are no more.

A reader belongs to no group, so a rebalance never interrupts it.
"""

import time
from collections.abc import Collection
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from syncpoint.adapter import Message, Unavailable
from syncpoint_adapters.kafka.cluster import Cluster, Offsets
from syncpoint_adapters.kafka.errors import MISSING, is_lasting, let_go, sort, sorting
from syncpoint_adapters.kafka.records import to_message

_MOST_AT_ONCE = 10_000
_GLANCE = 0.01

_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "earliest",
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    # A seek waits for the fetch in flight.
    "fetch.wait.max.ms": 50,
    "fetch.error.backoff.ms": 50,
    # By default, a full prefetch queue stops fetching for a second.
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16_384,
}


class Reader:
    def __init__(self, cluster: Cluster, topic: str, group: str) -> None:
        self._cluster, self._topic, self._group = cluster, topic, group
        # The client checks the session timeout against the poll interval, even outside a group.
        membership = {"group.id": group, "session.timeout.ms": round(cluster.options.session_timeout * 1000)}
        self._consumer: Any = cluster.client(Consumer, {**membership, **_SETTINGS})
        with sorting(f"read the topic {topic}"):
            cluster.warm_up(self._consumer, topic)
        self._unread: list[Any] = []
        self.reached: Offsets = {}
        """Every record before these offsets has been returned, or is not to be read."""

    def committed(self, partitions: Collection[int]) -> Offsets:
        """The offsets that the group has, once no open transaction can still move them."""

        def look_up(seconds: float) -> Offsets:
            found = self._consumer.committed(self._places(partitions), seconds)
            for place in found:
                if place.error:
                    raise KafkaException(place.error)
            return {place.partition: place.offset for place in found if place.offset >= 0}

        doing = f"read the offsets of the group {self._group}, which an open transaction may be holding"
        return self._cluster.ask(doing, look_up) if partitions else {}

    def seek(self, starts: Offsets) -> None:
        """Read just these partitions, from these offsets."""
        with sorting(f"read the topic {self._topic}"):
            self._consumer.assign([TopicPartition(self._topic, *start) for start in starts.items()])
        self._unread = []
        self.reached = dict(starts)

    def take(self, limit: int, room: int, wait: float) -> list[Message]:
        """What has arrived. Nothing here does not mean that the topic has no more."""
        self._receive(limit, wait)
        messages: list[Message] = []
        reached = self.reached
        used = 0
        for record in self._unread:
            used += 1
            if (error := record.error()) is not None:
                self._note(record, error)
                continue
            messages.append(to_message(record))
            reached[record.partition()] = record.offset() + 1
            room -= len(record)
            if room <= 0 or len(messages) == limit:
                break
        del self._unread[:used]
        return messages

    def take_before(self, ends: Offsets, limit: int, room: int) -> list[Message]:
        """The next records, or nothing once every partition has been read to its end."""
        return self.take(limit, room, 0) if self.has_more(ends) else []

    def has_more(self, ends: Offsets) -> bool:
        """Offsets alone cannot say: what is left may be only transaction markers and aborted records."""
        until = time.monotonic() + self._cluster.deadline
        while not self._is_at(ends):
            self._receive(1, _GLANCE)
            while self._unread and (error := self._unread[0].error()) is not None:
                self._note(self._unread.pop(0), error)
            if self._unread:
                return True
            if time.monotonic() > until:
                raise Unavailable(f"Kafka did not send the records of {self._topic} in time.", "timeout")
        return False

    def close(self, seconds: float) -> None:
        self._unread = []
        let_go(self._consumer.close, seconds)

    def _receive(self, limit: int, wait: float) -> None:
        if not self._unread:
            with sorting(f"read the topic {self._topic}"):
                # consume() would wait for a full batch.
                self._unread = self._consumer.consume(min(limit, _MOST_AT_ONCE), 0)
                if not self._unread and (first := self._consumer.poll(wait)) is not None:
                    self._unread = [first, *self._consumer.consume(min(limit, _MOST_AT_ONCE), 0)]

    def _is_at(self, ends: Offsets) -> bool:
        behind = [partition for partition, end in ends.items() if self.reached[partition] < end]
        if not behind or self._unread:
            return not behind
        # The client steps over transaction markers unseen, and reports the end only after one more fetch.
        with sorting(f"read the topic {self._topic}"):
            places = self._consumer.position(self._places(behind))
        return all(place.offset >= ends[place.partition] for place in places)

    def _note(self, record: Any, error: KafkaError) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            self.reached[record.partition()] = record.offset()
        elif error.fatal() or error.code() in MISSING or is_lasting(error):
            raise sort(error, f"read the topic {self._topic}")

    def _places(self, partitions: Collection[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]
