"""A topic as an input: the records that a card has fetched, and whether it may still commit them."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from syncpoint.adapter import Message, OutcomeUnknown, Source, SourceCard, Unavailable
from syncpoint.adapter.columns import column
from syncpoint_adapters.kafka.cluster import Cluster, Offsets
from syncpoint_adapters.kafka.errors import DENIED, MISSING, sort
from syncpoint_adapters.kafka.group import Assignment, Member
from syncpoint_adapters.kafka.progress import Progress
from syncpoint_adapters.kafka.records import last_offsets

TAKEN_AWAY = frozenset(
    {
        KafkaError.UNKNOWN_MEMBER_ID,
        KafkaError.ILLEGAL_GENERATION,
        KafkaError.REBALANCE_IN_PROGRESS,
        KafkaError._ASSIGNMENT_LOST,
    }
)

_GLANCE = 0.2
_COMMIT_GRACE = 1.0


def read_ahead(sources: Sequence["KafkaSource"], share: float) -> None:
    """While the broker works, prepare a share of the next burst, which is likely as large as this one."""
    for source in sources:
        source.read_ahead(share)


class KafkaSource(Source):
    def __init__(self, cluster: Cluster, card: SourceCard, warn: Callable[[str, str], None]) -> None:
        self._cluster, self._warn = cluster, warn
        progress = self._progress = Progress(cluster, card, warn)
        self.topic, self._group, self._reader = progress.topic, progress.group, progress.reader
        self._member = None if card.keep else Member(cluster, self.topic, self._group, card.consumer)
        self.consumes = not card.keep
        self._assignment: Assignment | None = None
        self._positioned = False
        self._held_from: Offsets = {}
        self._held_to: Offsets = {}
        self._held_count = 0
        self._stuck_at: Offsets = {}
        self._offered: Offsets = {}
        """What the commit under way will store."""
        self.in_transaction = False
        """The open transaction includes the offsets of all fetched records."""

    @property
    def has_offsets(self) -> bool:
        """Whether a commit has anything to consume here."""
        return self.consumes and bool(self._held_to)

    def pin_start(self) -> None:
        if self._member:
            self._progress.pin_start(self._member)

    def fetch(self, limit: int, wait: float, room: int) -> Sequence[Message]:
        until = time.monotonic() + wait
        while True:
            if not self._position():
                if time.monotonic() < until:
                    continue
                self._warn(
                    "group-busy",
                    f"{self.topic} was not read: another worker of {self._group} has not finished with its "
                    "records.",
                )
                return []
            left = max(until, self._trusted_from()) - time.monotonic()
            messages = self._reader.take(limit, room, min(max(left, 0), _GLANCE))
            if not messages and left <= 0:
                messages = self._take_the_rest(limit, room)
            if messages or left <= 0:
                self._hold(messages)
                if not self._held_to:
                    self._catch_up()
                return messages

    def identify(self, messages: Sequence[Message]) -> Sequence[str | None]:
        return self._progress.identify(messages)

    def verify(self) -> None:
        if self._member and self._held_to and not self._member.is_in_group(self._title()):
            raise self.taken_away()

    def backlog(self) -> int | None:
        if not self.consumes:
            self._position()
        reached = self._reader.reached
        if not reached:
            return None
        ends = self._cluster.stable_ends(self.topic, reached)
        if not self._reader.has_more(ends):
            return 0
        return sum(max(end - reached[partition], 0) for partition, end in ends.items())

    def held_offsets(self) -> tuple[list[TopicPartition], Any]:
        """The offsets that consume the held records, and the proof that this worker may commit them."""
        proof = self._title().proof
        self._offered = self._passed()
        return self._progress.places(self._offered), proof

    def read_ahead(self, share: float) -> None:
        if self.has_offsets:
            self._reader.read_ahead(int(self._held_count * share))

    def start_topic_check(self) -> Callable[[], None]:
        """Ask whether the topic is still the same one. The returned function waits for the answer.

        If a topic is recreated, the client continues at the same offset, and so skips the new topic's start.
        """
        topic_id = self._cluster.request_topic_id(self.topic)

        def check() -> None:
            if topic_id() != self._progress.topic_id:
                raise Unavailable(f"the Kafka topic {self.topic} was deleted and recreated during the run.")

        return check

    def commit_alone(self) -> None:
        assert self._member
        self.start_topic_check()()
        offsets, _ = self.held_offsets()
        try:
            error = self._member.commit(offsets)
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in TAKEN_AWAY:
                raise self.taken_away() from None
            if error.code() in DENIED or error.code() in MISSING:
                raise sort(error, f"commit the offsets of {self.topic}") from None
        if error is not None:
            raise OutcomeUnknown(f"Kafka did not confirm the offsets of {self.topic}: {error.str()}.")

    def committed(self) -> None:
        self._progress.note_stored(self._offered)
        self._release()

    def _release(self) -> None:
        self._held_from, self._held_to, self._offered = {}, {}, {}
        self._held_count, self.in_transaction = 0, False
        if self._member:
            self._member.holding = False
            self._member.keep_up()

    def rewind(self) -> None:
        # Aborting a transaction does not move a consumer back.
        if self._held_from:
            self._reader.seek(self._reader.reached | self._held_from)
        self._release()

    def taken_away(self) -> Unavailable:
        return Unavailable(
            f"the Kafka group {self._group} took {self.topic} from this worker, so its uncommitted records "
            "will be read again. If this repeats, raise the resource's session_timeout."
        )

    def close(self, seconds: float) -> None:
        if self._member:
            self._member.close(seconds)
        self._progress.close(seconds)

    def _passed(self) -> Offsets:
        """The offsets after all fetched records, and after any markers and aborted records behind them."""
        self._reader.pass_markers()
        return {
            partition: offset
            for partition, offset in self._reader.reached.items()
            if partition in self._held_to or offset != self._progress.stored.get(partition)
        }

    def _catch_up(self) -> None:
        """Commit offsets that moved without a record.

        Otherwise they show as lag, and later as deleted records.
        """
        if self._member and (offsets := self._passed()):
            self.start_topic_check()()
            # No record depends on it, and the next empty fetch tries again.
            with contextlib.suppress(KafkaException):
                if self._member.commit(self._progress.places(offsets)) is None:
                    self._progress.note_stored(offsets)

    def _hold(self, messages: Sequence[Message]) -> None:
        self.in_transaction = False
        self._held_count += len(messages)
        ends, places = self._held_to, column(messages, "position")
        last = last_offsets(places)
        if last.keys() - ends.keys():
            self._held_from = last_offsets(places[::-1]) | self._held_from
        ends.update((partition, offset + 1) for partition, offset in last.items())
        if self._member:
            self._member.holding = bool(ends)

    def _title(self) -> Assignment:
        """The assignment under which the held records are this worker's."""
        self._position()
        assert self._assignment
        return self._assignment

    def _position(self) -> bool:
        """Point the reader at this worker's partitions. Returns False if they are not known yet."""
        if self._member is None:
            if not self._positioned:
                self._reader.seek(self._progress.starts(self._progress.partitions))
                self._positioned = True
            return True
        before, now = self._assignment, self._member.await_assignment()
        if now is None and self._held_from:
            raise self.taken_away()
        if now is not None and now is not before:
            starts = self._progress.starts(sorted(now.partitions))
            # Fetched records survive a rebalance only if this worker got the same partitions back at once,
            # unchanged.
            for partition, first in self._held_from.items():
                if not before or now.losses > before.losses or starts.get(partition, first + 1) > first:
                    raise self.taken_away()
            self._reader.seek(starts | self._held_to)
            self._assignment = now
        return now is not None

    def _trusted_from(self) -> float:
        """When this worker may report its partitions as empty.

        The others may be assigned to a dead worker.
        """
        share = self._assignment
        if (
            self._member
            and share
            and not self._held_to
            and len(share.partitions) < len(self._progress.partitions)
        ):
            return share.since + self._member.missed_after
        return 0.0

    def _take_the_rest(self, limit: int, room: int) -> Sequence[Message]:
        """Ask the broker where the topic ends, and return nothing only if the reader is there."""
        partitions = list(self._reader.reached)
        written = self._cluster.written_ends(self.topic, partitions)
        if written == self._reader.reached:
            return []
        self.start_topic_check()()
        until = time.monotonic() + _COMMIT_GRACE
        while True:
            stable = self._cluster.stable_ends(self.topic, partitions)
            if messages := self._reader.take_before(stable, limit, room):
                return messages
            # A producer learns that it has committed just before its records become readable. So wait a
            # moment for a transaction that looks open, but only once for each transaction.
            stuck = {partition: end for partition, end in stable.items() if end < written[partition]}
            if stuck.items() <= self._stuck_at.items() or time.monotonic() > until:
                self._stuck_at = stuck
                return []
            time.sleep(0.005)
