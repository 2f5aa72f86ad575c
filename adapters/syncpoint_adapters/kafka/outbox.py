"""The puts of a session: what each topic refuses, and which record is to blame when a batch fails."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack

from syncpoint.adapter import AdapterError, Message, Refused, Target, Unavailable, size_of
from syncpoint_adapters.kafka.cluster import Cluster, TopicRules
from syncpoint_adapters.kafka.markers import MARKER_TOPICS
from syncpoint_adapters.kafka.options import name_fault
from syncpoint_adapters.kafka.records import (
    BATCH_OVERHEAD,
    gzipped_size,
    record_size,
    shared_headers,
    to_headers,
)
from syncpoint_adapters.kafka.source import KafkaSource
from syncpoint_adapters.kafka.writer import BatchRefused, Writer

# Puts wait to be sent together with the offsets, and are kept until the broker has them in case one must be
# blamed. These bound that memory.
_MOST_UNCONFIRMED = 20_000
_MOST_UNCONFIRMED_BYTES = 16 * 2**20

# More than a batch adds to a record whose only header is its id, and than a record adds to a header.
_BARE_OVERHEAD = 128
_HEADER_OVERHEAD = 10

_TOO_LATE_TO_COMPRESS = (
    "the record fits the max.message.bytes of the Kafka topic {} only compressed, and this transaction began "
    "uncompressed. Set compression.type: gzip in the resource's client, or commit fewer messages at a time."
)


class Outbox:
    def __init__(self, cluster: Cluster, writer: Writer) -> None:
        self._cluster = cluster
        self.writer = writer
        self._rules: dict[str, TopicRules] = {}
        self._unconfirmed: list[tuple[int, str, Sequence[Message]]] = []
        self._unconfirmed_bytes = 0
        self._count = 0
        self._is_broken = False

    @property
    def has_work(self) -> bool:
        return bool(self._unconfirmed) or self._is_broken or self.writer.is_open

    def rules(self, topic: str) -> TopicRules:
        if topic not in self._rules:
            self._cluster.require(topic)
            self._rules[topic] = self._cluster.rules(topic)
        return self._rules[topic]

    def faults(self, topic: str, messages: Sequence[Message]) -> dict[int, str]:
        known = self.rules(topic)
        if not (faults := _faults(topic, known, messages)):
            return faults
        # The topic may have been changed to take them.
        self._rules[topic] = self._cluster.rules(topic)
        if self._rules[topic] != known:
            faults = _faults(topic, self._rules[topic], messages)
        fitting = [index for index in faults if _fits_gzipped(self._rules[topic], messages[index])]
        if fitting and not self.writer.gzips:
            if self.writer.is_open:
                return faults | dict.fromkeys(fitting, _TOO_LATE_TO_COMPRESS.format(topic))
            self.writer.use_gzip()
        for index in fitting:
            del faults[index]
        return faults

    def put(self, topic: str, messages: Sequence[Message]) -> None:
        self._unconfirmed.append((self._count, topic, tuple(messages)))
        self._count += len(messages)
        self._unconfirmed_bytes += size_of(messages)
        waiting = self._count - self._unconfirmed[0][0]
        if waiting > _MOST_UNCONFIRMED or self._unconfirmed_bytes > _MOST_UNCONFIRMED_BYTES:
            self.confirm()

    def confirm(self, holders: Sequence[KafkaSource] = ()) -> None:
        """Send the puts and these sources' offsets, and wait until the broker has them all."""
        if self._is_broken:
            raise AdapterError("Kafka did not take all of this transaction, so it can only be rolled back.")
        self._is_broken = True
        try:
            self._send(holders)
        except BatchRefused as refusal:
            raise self._blame(refusal) from None
        self._unconfirmed, self._unconfirmed_bytes, self._is_broken = [], 0, False

    def reset(self) -> None:
        self._unconfirmed, self._unconfirmed_bytes, self._count = [], 0, 0
        self._is_broken = False

    def _send(self, holders: Sequence[KafkaSource]) -> None:
        """In this order each of the broker's answers is awaited while there is other work to do."""
        topic_checks = [source.start_topic_check() for source in holders]
        with ExitStack() as offsets:
            for source in holders:
                offsets.enter_context(self.writer.consuming(source))
            for _, topic, messages in self._unconfirmed:
                self.writer.send(topic, messages, self.rules(topic).largest_batch)
            self.writer.flush()
        for source, check_topic in zip(holders, topic_checks, strict=True):
            check_topic()
            source.in_transaction = True

    def _blame(self, refusal: BatchRefused) -> AdapterError:
        """A batch fails whole, and takes the transaction with it. Find the records that fail alone."""
        self.writer.restart()
        before, self._rules = self._rules, {}
        reasons: dict[int, str] = {}
        for first, topic, messages in self._unconfirmed:
            rules = self.rules(topic)
            for index, fault in _faults(topic, rules, messages).items():
                if not _fits_gzipped(rules, messages[index]):
                    reasons[first + index] = fault
        if not reasons and self._rules.items() <= before.items():
            for first, topic, messages in self._unconfirmed:
                reasons |= self._try_out(first, topic, messages)
        if reasons:
            return Refused(reasons)
        return Unavailable(
            f"Kafka refused a batch ({refusal}), but none of its records. Was a topic changed?"
        )

    def _try_out(self, first: int, topic: str, messages: Sequence[Message]) -> dict[int, str]:
        """Send the records in a transaction that is then aborted, and halve them while that fails."""
        try:
            self.writer.send(topic, messages, self.rules(topic).largest_batch)
            self.writer.flush()
        except BatchRefused as refusal:
            self.writer.restart()
            if len(messages) == 1:
                return {first: f"the Kafka topic {topic} refused the record: {refusal}."}
            half = len(messages) // 2
            early = self._try_out(first, topic, messages[:half])
            return early | self._try_out(first + half, topic, messages[half:])
        self.writer.abort()
        return {}


def _faults(topic: str, rules: TopicRules, messages: Sequence[Message]) -> dict[int, str]:
    """Only a record that is near the limit, or has odd text, is measured exactly."""
    faults = {}
    headers: object = None
    properties: object = None
    room = rules.largest_batch - _BARE_OVERHEAD
    for index, message in enumerate(messages):
        if message.headers is not headers or message.properties is not properties:
            headers, properties = message.headers, message.properties
            room = _room_beside_headers(rules.largest_batch, message)
        key, name = message.key or "", message.id or ""
        if rules.needs_key and message.key is None:
            faults[index] = f"the Kafka topic {topic} is compacted, so every record needs a key."
        elif (
            len(message.body or b"") + len(key) + len(name) > room or not (key.isascii() and name.isascii())
        ) and (fault := _fault(topic, rules.largest_batch, message)):
            faults[index] = fault
    return faults


def _fits_gzipped(rules: TopicRules, message: Message) -> bool:
    """Whether a record that has a fault would have none if it were compressed."""
    if not rules.keeps_gzip or (rules.needs_key and message.key is None) or _fault("", sys.maxsize, message):
        return False
    return BATCH_OVERHEAD + gzipped_size(message, to_headers(message)) <= rules.largest_batch


def _room_beside_headers(limit: int, message: Message) -> int:
    """The bytes of body, key and id that surely fit; negative if a header needs a closer look."""
    try:
        headers = shared_headers(message)
    except UnicodeEncodeError:
        return -1
    names = "".join([name for name, _ in headers])
    if "\0" in names or not names.isascii():
        return -1
    values = sum([len(value or b"") + _HEADER_OVERHEAD for _, value in headers])
    return limit - _BARE_OVERHEAD - len(names) - values


def _fault(topic: str, limit: int, message: Message) -> str | None:
    if message.headers and "\0" in "".join(message.headers):
        return "a header's name holds a NUL character, where the Kafka client would cut it."
    try:
        size = BATCH_OVERHEAD + record_size(message, to_headers(message))
    except UnicodeEncodeError:
        return "the key, the id or a header holds text that is not valid Unicode."
    if size > limit:
        return (
            f"the record takes {size:,} bytes with its key and headers, and the Kafka topic {topic} takes "
            f"at most {limit:,}. Raise the topic's max.message.bytes."
        )
    return None


class KafkaTarget(Target):
    def __init__(self, outbox: Outbox, prefix: str, routed: bool) -> None:
        self._outbox, self._prefix, self._routed = outbox, prefix, routed

    def vet(self, name: str, messages: Sequence[Message]) -> None:
        topic = self._prefix + name
        if self._routed and (fault := self._route_fault(topic)):
            faults = dict.fromkeys(range(len(messages)), fault)
        else:
            faults = self._outbox.faults(topic, messages)
        if faults:
            raise Refused(faults)

    def put(self, name: str, messages: Sequence[Message]) -> None:
        if messages:
            self._outbox.put(self._prefix + name, messages)

    def _route_fault(self, topic: str) -> str | None:
        if fault := name_fault(topic):
            return fault
        if topic.startswith("__") or MARKER_TOPICS in topic:
            return f"the Kafka topic {topic} is internal, and takes no routed records."
        try:
            self._outbox.rules(topic)
        except Unavailable as failure:
            if failure.cause != "missing":
                raise
            return str(failure)
        return None
