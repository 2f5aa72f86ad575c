"""RabbitMQ over AMQP 0-9-1: classic and quorum queues, and exchanges."""

from syncpoint_adapters.rabbitmq.adapter import RabbitMQAdapter
from syncpoint_adapters.rabbitmq.options import RabbitMQOptions

__all__ = ["RabbitMQAdapter", "RabbitMQOptions"]
