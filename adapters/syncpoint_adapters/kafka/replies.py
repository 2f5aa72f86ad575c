"""A service's replies share one topic. Each caller reads it from the end that it found when it started."""

from collections.abc import Sequence

from syncpoint.adapter import Inbox, Message, Refused
from syncpoint_adapters.kafka.cluster import Cluster
from syncpoint_adapters.kafka.options import name_fault
from syncpoint_adapters.kafka.outbox import Outbox
from syncpoint_adapters.kafka.reader import Reader
from syncpoint_adapters.kafka.target import KafkaTarget

_GROUP = "syncpoint.replies"
"""No consumer joins this group, and it never gets an offset."""
_RETENTION = {"retention.ms": "3600000"}
_TOPIC_SETTINGS = [{**_RETENTION, "segment.ms": "3600000"}, _RETENTION, {}]
_MOST_AT_ONCE = 5000
_ROOM = 64 * 2**20


class KafkaInbox(Inbox):
    def __init__(self, cluster: Cluster, service: str) -> None:
        topic = self.address = f"{cluster.options.prefix}{_GROUP}.{service}"[:249]
        partitions = cluster.partitions(topic) or cluster.create(topic, 1, _TOPIC_SETTINGS)
        ends = cluster.stable_ends(topic, partitions)
        self.reader = Reader(cluster, topic, _GROUP)
        self.reader.seek(ends)

    def receive(self, wait: float) -> list[Message]:
        return list(self.reader.take(_MOST_AT_ONCE, _ROOM, wait))


class Replier(KafkaTarget):
    def __init__(self, cluster: Cluster, outbox: Outbox) -> None:
        super().__init__(outbox.fitter, outbox.put, "", routed=True)
        self._cluster, self._known = cluster, set[str]()

    def vet(self, name: str, messages: Sequence[Message]) -> None:
        # Asked here, because the resource's `create` must not make a topic that a request names.
        if name not in self._known and not name_fault(name) and not self._cluster.partitions(name):
            raise Refused.all_of(len(messages), "Kafka has no topic for its reply-to.")
        super().vet(name, messages)
        self._known.add(name)
