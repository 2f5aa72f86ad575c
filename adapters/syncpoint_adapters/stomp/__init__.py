"""STOMP 1.2: ActiveMQ Classic, Artemis, RabbitMQ's plugin, and a careful dialect for any other server."""

from syncpoint_adapters.stomp.adapter import StompAdapter
from syncpoint_adapters.stomp.options import StompOptions

__all__ = ["StompAdapter", "StompOptions"]
