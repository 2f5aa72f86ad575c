"""The puts of a session, and finding the bad record when a batch fails."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from syncpoint.adapter import AdapterError, Message, Refused, Unavailable, size_of
from syncpoint_adapters.kafka.cluster import Cluster
from syncpoint_adapters.kafka.fitting import Fitter
from syncpoint_adapters.kafka.leases import lease
from syncpoint_adapters.kafka.source import KafkaSource, read_ahead
from syncpoint_adapters.kafka.writer import BatchRefused, Writer

# Puts wait to be sent together with the offsets. They are kept until the broker confirms them, in case one
# must be rejected. These limits bound that memory.
_MOST_UNCONFIRMED = 20_000
_MOST_UNCONFIRMED_BYTES = 16 * 2**20


class Outbox:
    def __init__(self, cluster: Cluster, writer: Writer) -> None:
        self._cluster = cluster
        self.writer = writer
        self.fitter = Fitter(cluster, lambda: self.writer, self._is_taken)
        self._unconfirmed: list[tuple[int, str, Sequence[Message]]] = []
        self._unconfirmed_bytes = 0
        self._count = 0
        self._is_broken = False

    @property
    def has_work(self) -> bool:
        return bool(self._unconfirmed) or self._is_broken or self.writer.is_open

    def put(self, topic: str, messages: Sequence[Message]) -> None:
        self._unconfirmed.append((self._count, topic, messages[:]))
        self._count += len(messages)
        self._unconfirmed_bytes += size_of(messages)
        waiting = self._count - self._unconfirmed[0][0]
        if waiting > _MOST_UNCONFIRMED or self._unconfirmed_bytes > _MOST_UNCONFIRMED_BYTES:
            self.confirm()

    def confirm(self, holders: Sequence[KafkaSource] = ()) -> None:
        """Send the puts and these sources' offsets, and wait until the broker has them all."""
        if self._is_broken:
            raise AdapterError("Kafka did not accept all of this transaction, so it can only be rolled back.")
        self._is_broken = True
        try:
            self._send(holders)
        except BatchRefused as refusal:
            raise self._blame(refusal) from None
        self._unconfirmed, self._unconfirmed_bytes, self._is_broken = [], 0, False

    def reset(self) -> None:
        self._unconfirmed, self._unconfirmed_bytes, self._count = [], 0, 0
        self._is_broken = False
        self.fitter.reset()

    def _is_taken(self, codec: str, topic: str, message: Message) -> bool:
        """Try the record in a transaction of its own, which is then aborted."""
        borrowed, writer = lease(self._cluster.resource), None
        try:
            writer = Writer(self._cluster, borrowed.transactional_id, codec=codec)
            writer.send(topic, [message], self.fitter.rules(topic).safe_batch)
            writer.flush()
        except BatchRefused:
            return False
        finally:
            if writer:
                writer.close(self._cluster.deadline)
            borrowed.give_back(clean=not (writer and writer.is_open))
        return True

    def _send(self, holders: Sequence[KafkaSource]) -> None:
        """This order overlaps each wait for the broker with other work."""
        topic_checks = [source.start_topic_check() for source in holders]
        with ExitStack() as offsets:
            for source in holders:
                offsets.enter_context(self.writer.consuming(source))
            for _, topic, messages in self._unconfirmed:
                self.writer.send(topic, messages, self.fitter.rules(topic).safe_batch)
            # The other half fills the wait for the commit.
            self.writer.flush(meanwhile=partial(read_ahead, holders, 0.5))
        for source, check_topic in zip(holders, topic_checks, strict=True):
            check_topic()
            source.in_transaction = True

    def _blame(self, refusal: BatchRefused) -> AdapterError:
        """Find the records that fail on their own. One bad record fails its batch and the transaction."""
        self.writer.restart()
        before, self.fitter.known = self.fitter.known, {}
        reasons: dict[int, str] = {}
        for first, topic, messages in self._unconfirmed:
            reasons |= {first + index: fault for index, fault in self.fitter.faults(topic, messages).items()}
        if not reasons and self.fitter.known.items() <= before.items():
            for first, topic, messages in self._unconfirmed:
                reasons |= self._try_out(first, topic, messages)
        if reasons:
            return Refused(reasons)
        return Unavailable(
            f"Kafka refused a batch ({refusal}), but no single record of it is at fault. Was a topic changed?"
        )

    def _try_out(self, first: int, topic: str, messages: Sequence[Message]) -> dict[int, str]:
        """Send the records in a transaction that is then aborted. If that fails, try each half."""
        try:
            self.writer.send(topic, messages, self.fitter.rules(topic).safe_batch)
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
