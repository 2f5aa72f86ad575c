"""Reading the committed records of chosen partitions, and knowing when there are no more.

A reader belongs to no group, so a rebalance never interrupts it.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Sequence
from itertools import filterfalse
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka import Message as Record

from syncpoint.adapter import Message, Unavailable
from syncpoint.adapter.columns import column, joined, within
from syncpoint_adapters.kafka.cluster import Cluster, Offsets
from syncpoint_adapters.kafka.deadlines import let_go
from syncpoint_adapters.kafka.errors import MISSING, TIMED_OUT, is_lasting, sort, sorting
from syncpoint_adapters.kafka.records import last_offsets, to_messages

_MOST_AT_ONCE = 10_000
_SLICE = 250
"""So few of the client's records at a time stay in the processor's cache while they become messages."""
_GLANCE = 0.01

_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    # By default, the client would silently skip deleted records.
    "auto.offset.reset": "error",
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
    def __init__(
        self, cluster: Cluster, topic: str, group: str, on_gap: Callable[[int, int, int], None] | None = None
    ) -> None:
        """`on_gap` reports deleted records: the partition, the first offset lost and the first kept."""
        self._cluster, self._topic, self._group, self._on_gap = cluster, topic, group, on_gap
        # The client checks the session timeout against the poll interval, even outside a group.
        membership = {"group.id": group, "session.timeout.ms": round(cluster.options.session_timeout * 1000)}
        self._consumer: Any = cluster.client(Consumer, {**membership, **_SETTINGS})
        with sorting(f"read the topic {topic}"):
            cluster.warm_up(self._consumer, topic)
        self._unread: Sequence[Message] = []
        self._unhandled: list[Any] = []
        """Events that may raise an error. `read_ahead` leaves them for the next `take`."""
        self._received: Offsets = {}
        self._flowing: set[int] = set()
        """The partitions that have answered since the last seek.

        The client's position in others may be stale.
        """
        self._stopped: set[int] = set()
        """The partitions that the client has given up, because their next offset does not exist."""

    @property
    def reached(self) -> Offsets:
        """Every record before these offsets has been returned, or is not to be read."""
        return self._received | last_offsets(column(self._unread, "position")[::-1])

    def committed(self, partitions: Collection[int]) -> list[TopicPartition]:
        """The offsets that the group has, once no open transaction can still move them."""

        def look_up(seconds: float) -> list[TopicPartition]:
            try:
                found = self._consumer.committed(self._places(partitions), seconds)
            except KafkaException as failure:
                # Without a right on the group the client only waits for a coordinator. This raises Denied.
                if failure.args[0].code() in TIMED_OUT:
                    with contextlib.suppress(Unavailable):
                        self._cluster.group(self._group, seconds)
                raise
            for place in found:
                if place.error:
                    raise KafkaException(place.error)
            return [place for place in found if place.offset >= 0]

        doing = f"read the offsets of the group {self._group}, which an open transaction may be blocking"
        return self._cluster.ask(doing, look_up) if partitions else []

    def seek(self, starts: Offsets) -> None:
        """Read just these partitions, from these offsets."""
        self._assign(starts)
        self._unread, self._unhandled = [], []

    def take(self, limit: int, room: int, wait: float) -> Sequence[Message]:
        """Return the records that have arrived. An empty result does not mean that the topic is drained."""
        self._receive(limit, wait)
        messages = within(self._unread, limit, room)
        self._unread = self._unread[len(messages) :]
        return messages

    def take_before(self, ends: Offsets, limit: int, room: int) -> Sequence[Message]:
        """The next records, or nothing once every partition has been read to its end."""
        return self.take(limit, room, 0) if self.has_more(ends) else []

    def has_more(self, ends: Offsets) -> bool:
        """Offsets alone cannot tell, since the rest may be only transaction markers and aborted records."""
        until = time.monotonic() + self._cluster.deadline
        while not self._unread and not self._is_at(ends):
            if time.monotonic() > until:
                raise Unavailable(f"Kafka did not send the records of {self._topic} in time.", "timeout")
            self._receive(1, _GLANCE)
        return bool(self._unread)

    def read_ahead(self, count: int) -> None:
        """Do the work of the next `take` early, for records that have arrived. Never waits or raises."""
        if not (self._stopped or self._unhandled):
            with contextlib.suppress(KafkaException):
                self._unhandled = self._gather(min(count, _MOST_AT_ONCE))

    def _receive(self, limit: int, wait: float) -> None:
        """Have up to `limit` records ready to take. Waits only if there are none."""
        self._handle()
        if self._stopped:
            self._skip_deleted()
        # Asking for one more record moves the client past the transaction marker after the last record.
        limit = min(limit, _MOST_AT_ONCE) + 1
        with sorting(f"read the topic {self._topic}"):
            self._unhandled = self._gather(limit)
            if not (self._unread or self._unhandled) and (first := self._consumer.poll(wait)) is not None:
                self._unhandled = [first]
            # The end of one partition says nothing about the others.
            while self._unhandled:
                self._handle()
                self._unhandled = self._gather(limit)

    def _gather(self, limit: int) -> list[Any]:
        """Make messages of what has arrived. Stop at a slice that has other events too, and return it."""
        parts, wanted = [self._unread], limit - len(self._unread)
        try:
            while (count := min(wanted, _SLICE)) > 0:
                # Given a timeout, consume() would wait for a full batch.
                events: list[Any] = self._consumer.consume(count, 0)
                if any(map(Record.error, events)):
                    return events
                self._note_progress(events)
                parts.append(to_messages(events, self._topic))
                wanted = wanted - count if len(events) == count else 0
            return []
        finally:
            self._unread = joined(parts)

    def _handle(self) -> None:
        events, self._unhandled = self._unhandled, []
        events = list(filter(self._marks_progress, events))
        self._note_progress(events)
        if records := list(filterfalse(Record.error, events)):
            self._unread = joined([self._unread, to_messages(records, self._topic)])

    def _note_progress(self, events: list[Any]) -> None:
        for partition, last in dict(zip(map(Record.partition, events), events, strict=True)).items():
            assert partition is not None
            self._received[partition] = last.offset() if last.error() else last.offset() + 1
            self._flowing.add(partition)

    def pass_markers(self) -> None:
        """The client skips transaction markers silently, and reports the end only after one more fetch."""
        # The client's position is past the unhandled records.
        if self._flowing and not self._unhandled:
            with sorting(f"read the topic {self._topic}"):
                places = self._consumer.position(self._places(self._flowing))
            for place in places:
                self._received[place.partition] = max(self._received[place.partition], place.offset)

    def _skip_deleted(self) -> None:
        self.pass_markers()
        firsts = self._cluster.first_offsets(self._topic, self._stopped & self._received.keys())
        for partition, first in firsts.items():
            if first <= (offset := self._received[partition]):
                raise Unavailable(
                    f"partition {partition} of the Kafka topic {self._topic} no longer has offset {offset}. "
                    "The topic was recreated, or its log was truncated."
                )
            if self._on_gap:
                self._on_gap(partition, offset, first)
        self._assign(self._received | firsts)

    def _assign(self, starts: Offsets) -> None:
        with sorting(f"read the topic {self._topic}"):
            self._consumer.assign([TopicPartition(self._topic, *start) for start in starts.items()])
        self._received, self._flowing, self._stopped = dict(starts), set(), set()

    def _marks_progress(self, record: Record) -> bool:
        """Whether the event is a record or a partition's end. Raises for an error that is not temporary."""
        error = record.error()
        if error is None or error.code() == KafkaError._PARTITION_EOF:
            return True
        # The client looks for its group's coordinator by itself, but reading needs no right on the group.
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return False
        if error.code() == KafkaError._AUTO_OFFSET_RESET and (partition := record.partition()) is not None:
            self._stopped.add(partition)
        elif error.fatal() or error.code() in MISSING or is_lasting(error):
            raise sort(error, f"read the topic {self._topic}")
        return False

    def close(self, seconds: float) -> None:
        self._unread, self._unhandled = [], []
        let_go(self._consumer.close, seconds)

    def _is_at(self, ends: Offsets) -> bool:
        self.pass_markers()
        return all(self._received[partition] >= end for partition, end in ends.items())

    def _places(self, partitions: Collection[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]
