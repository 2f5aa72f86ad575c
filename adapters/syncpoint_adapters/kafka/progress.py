"""A group's position in a topic. It comes from the broker, or else the state's copy, or else `start_at`."""

import contextlib
import time
from collections.abc import Callable, Sequence

from confluent_kafka import KafkaException, TopicPartition

from syncpoint.adapter import Message, SourceCard, Unavailable
from syncpoint.adapter.columns import column
from syncpoint_adapters.kafka.bookmarks import Bookmarks
from syncpoint_adapters.kafka.cluster import Cluster, Offsets
from syncpoint_adapters.kafka.group import Member
from syncpoint_adapters.kafka.notes import Replays, read_note, tag_at, write_note
from syncpoint_adapters.kafka.reader import Reader
from syncpoint_adapters.kafka.starting import StartRecord, group_of, offsets_at, start_of


class Progress:
    """Owns the reader, because only the reader can ask for a group's offsets."""

    def __init__(self, cluster: Cluster, card: SourceCard, warn: Callable[[str, str], None]) -> None:
        self._cluster, self._card, self._warn = cluster, card, warn
        self.group, self._start = group_of(card), start_of(card)
        self.topic = cluster.options.prefix + card.name
        self.partitions = cluster.require(self.topic, may_create=not card.keep)
        self.topic_id = cluster.request_topic_id(self.topic)()
        self.reader = Reader(cluster, self.topic, self.group, self._report_gap)
        self.bookmarks = Bookmarks(cluster.resource.state, self.group, self.topic_id)
        self.start_record = StartRecord(cluster.resource, self.group, self.topic)
        self.stored: Offsets = {}
        """Where the group would start in each of this worker's partitions."""
        self.replays: dict[int, Replays] = {}
        # What one group has delivered says nothing about another.
        self._suffix = f"@{self.group}" if card.settings.get("group") else ""

    def identify(self, messages: Sequence[Message]) -> list[str | None]:
        if not (self._suffix or self.replays):
            return list(column(messages, "receipt"))
        suffix, replays = self._suffix, self.replays
        if not replays:
            return [receipt + suffix for receipt in column(messages, "receipt")]
        return [
            m.receipt + tag_at(replays.get(m.position.partition, []), m.position.offset) + suffix
            for m in messages
        ]

    def places(self, offsets: Offsets) -> list[TopicPartition]:
        """As the broker is to store them."""
        name, replays = self._card.consumer, self.replays
        return [
            TopicPartition(self.topic, partition, at, write_note(name, replays.get(partition, []), at))
            for partition, at in offsets.items()
        ]

    def pin_start(self, member: Member) -> None:
        """Store a new group's start offset for every partition, before any is read.

        Otherwise the next run would look up the start again, and skip the records that arrived in between.
        """
        if self._start == "earliest":
            return
        if self._is_new():
            places = self.places(offsets_at(self._cluster, self.topic, self.partitions, self._start))
            # Another worker may have stored the start meanwhile. This later start must not replace it.
            if not (self._committed(self.partitions) or self._cluster.move_group(self.group, places)):
                self._pin_as_member(member, places)
            self.note_stored(self._committed(self.partitions))
        self.start_record.write()

    def _pin_as_member(self, member: Member, places: list[TopicPartition]) -> None:
        """Store the offsets as a member, since a group with members accepts them only from a member.

        One member stores the start for all partitions. Otherwise the members would overwrite each other.
        """
        until = time.monotonic() + 2 * member.missed_after + self._cluster.deadline
        while True:
            share = member.await_assignment()
            if self._committed(self.partitions):
                return
            if time.monotonic() > until:
                raise Unavailable(
                    f"the Kafka group {self.group} did not store its start in {self.topic} in time.",
                    "timeout",
                )
            if share and min(self.partitions) in share.partitions:
                with contextlib.suppress(KafkaException):
                    if member.commit(places) is None:
                        return
            time.sleep(0.05)

    def _is_new(self) -> bool:
        # Partitions may have been added, but a group that has started has an offset in an older partition.
        return not (self._committed(self.partitions) or self.bookmarks.read() or self.start_record.exists())

    def starts(self, partitions: list[int]) -> Offsets:
        """A partition with no offset is read from its start, unless the whole group is new."""
        if self._card.keep and self._start != "earliest" and self._is_new():
            return offsets_at(self._cluster, self.topic, partitions, self._start)
        starts = self._cluster.first_offsets(self.topic, partitions)
        places = self.reader.committed(partitions)
        committed = {place.partition: place.offset for place in places}
        self._read_notes(places)
        self.stored = dict(starts)
        if not self._card.keep:
            self.note_stored(committed)
        known = committed | self._recall(set(partitions) - committed.keys())
        ends = self._cluster.written_ends(self.topic, known)
        for partition, offset in known.items():
            if offset < starts[partition]:
                self._report_gap(partition, offset, starts[partition])
            elif offset <= ends[partition]:
                starts[partition] = offset
            else:
                self._warn(
                    "offset-past-end",
                    f"Partition {partition} of {self.topic} ends before offset {offset}, where {self.group} "
                    "had stopped, so it is read again from its start. Was its log truncated?",
                )
            if partition not in committed:
                del self.stored[partition]
        return starts

    def note_stored(self, offsets: Offsets) -> None:
        self.stored |= offsets
        try:
            self.bookmarks.write(offsets)
        except OSError as error:
            self._warn(
                "offsets-not-copied",
                f"The offsets of {self.topic} could not be copied to the state folder: {error}. If Kafka "
                f"forgets the idle group {self.group}, records will be read again.",
            )

    def close(self, seconds: float) -> None:
        self.reader.close(seconds)
        self.bookmarks.close()

    def _committed(self, partitions: list[int]) -> Offsets:
        return {place.partition: place.offset for place in self.reader.committed(partitions)}

    def _read_notes(self, places: list[TopicPartition]) -> None:
        notes = {place.partition: note for place in places if (note := read_note(place.metadata))}
        self.replays = {partition: note.replays for partition, note in notes.items() if note.replays}
        others = {note.map for note in notes.values()} - {self._card.consumer}
        for other in () if self._card.keep else sorted(others):
            self._warn(
                "group-shared",
                f"The map {other} last read {self.topic} as the group {self.group}. Each record goes to only "
                f"one map of a group. Unless {self._card.consumer} replaces it, give each its own group.",
            )

    def _recall(self, partitions: set[int]) -> Offsets:
        """The copies of offsets that the broker does not have."""
        copies = self.bookmarks.read() if partitions else {}
        if found := {partition: copies[partition] for partition in partitions & copies.keys()}:
            self.replays |= {at: each for at, each in self.bookmarks.read_replays().items() if at in found}
            self._warn(
                "group-forgotten",
                f"Kafka no longer has the offsets of the group {self.group} in {self.topic}, so the map "
                "resumes from their copy in the state folder.",
            )
        return found

    def _report_gap(self, partition: int, missed: int, first: int) -> None:
        self._warn(
            "records-deleted",
            f"Kafka deleted offsets {missed} to {first - 1} of partition {partition} of "
            f"{self.topic} before {self.group} read them. Check the topic's retention.",
        )
