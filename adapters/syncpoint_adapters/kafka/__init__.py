"""Apache Kafka, through confluent-kafka."""

from syncpoint_adapters.kafka.adapter import KafkaAdapter
from syncpoint_adapters.kafka.options import KafkaOptions

__all__ = ["KafkaAdapter", "KafkaOptions"]
