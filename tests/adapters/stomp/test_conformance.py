import secrets

import pytest

from syncpoint.conformance import Harness, Suite
from syncpoint_adapters.stomp import StompAdapter
from tests.adapters.stomp.broker import resource
from tests.servers.process import free_port


def capabilities(server):
    return StompAdapter().capabilities(resource("stomp://127.0.0.1", server=server))


def harness_for(server):
    def fresh():
        server.declare(name := f"q{secrets.token_hex(6)}")
        return name

    return Harness(
        adapter=StompAdapter(),
        resource=resource(server.stomp_url),
        fresh=fresh,
        unreachable=resource(f"stomp://user:distinctive%2Fsecret@127.0.0.1:{free_port()}"),
    )


class TestActiveMQ(Suite):
    capabilities = capabilities("activemq")

    @pytest.fixture
    def harness(self, activemq):
        return harness_for(activemq)


class TestArtemis(Suite):
    capabilities = capabilities("artemis")

    @pytest.fixture
    def harness(self, artemis):
        return harness_for(artemis)


class TestRabbitMQ(Suite):
    capabilities = capabilities("rabbitmq")

    @pytest.fixture
    def harness(self, rabbitmq):
        return harness_for(rabbitmq)
