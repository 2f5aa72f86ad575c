import pytest

from syncpoint.conformance import Harness, Suite
from syncpoint_adapters.rabbitmq import RabbitMQAdapter
from tests.adapters.rabbitmq.broker import resource
from tests.servers.process import free_port


class TestRabbitMQ(Suite):
    capabilities = RabbitMQAdapter().capabilities(resource("amqp://127.0.0.1"))

    @pytest.fixture
    def harness(self, broker, quorum):
        return Harness(
            adapter=RabbitMQAdapter(),
            resource=resource(broker.server.url),
            fresh=lambda: broker.queue(quorum=quorum),
            unreachable=resource(f"amqp://app:distinctive-password@127.0.0.1:{free_port()}"),
        )
