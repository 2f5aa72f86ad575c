import secrets
from pathlib import Path

import pytest

from syncpoint.adapter import Resource
from syncpoint.conformance import Harness, Suite
from syncpoint_adapters.rabbitmq import RabbitMQAdapter, RabbitMQOptions
from tests.servers.process import free_port


def resource(url):
    return Resource("rabbit", RabbitMQOptions(url=url), Path(), Path("state"))


def harness_for(server, quorum):
    made = []

    def fresh():
        made.append(f"q{secrets.token_hex(4)}")
        server.declare(made[-1], quorum=quorum)
        return made[-1]

    yield Harness(
        adapter=RabbitMQAdapter(),
        resource=resource(server.url),
        fresh=fresh,
        unreachable=resource(f"amqp://app:distinctive-password@127.0.0.1:{free_port()}"),
    )
    for name in made:
        server.delete(name)


class TestClassic(Suite):
    capabilities = RabbitMQAdapter().capabilities(resource("amqp://127.0.0.1"))

    @pytest.fixture
    def harness(self, rabbitmq):
        yield from harness_for(rabbitmq, quorum=False)


class TestQuorum(Suite):
    capabilities = RabbitMQAdapter().capabilities(resource("amqp://127.0.0.1"))

    @pytest.fixture
    def harness(self, rabbitmq):
        yield from harness_for(rabbitmq, quorum=True)
