from contextlib import ExitStack, closing

import pytest

from tests.acceptance.routes import Route

SERVERS = ("rabbitmq", "kafka", "activemq", "artemis", "postgres")


@pytest.fixture
def every_server(rabbitmq, kafka, activemq, artemis, postgres):
    """For a test that crosses them all."""


@pytest.fixture
def route(request, tmp_path):
    """Makes routes over the servers whose fixtures the test names, and kills their workers at its end."""
    servers = {name: request.getfixturevalue(name) for name in SERVERS if name in request.fixturenames}
    with ExitStack() as routes:
        yield lambda *ends, **more: routes.enter_context(closing(Route(tmp_path, servers, *ends, **more)))
