import pytest

from tests.adapters.rabbitmq.broker import Broker


@pytest.fixture
def broker(rabbitmq):
    broker = Broker(rabbitmq)
    with broker.cleanup:
        yield broker


@pytest.fixture(params=[False, True], ids=["classic", "quorum"])
def quorum(request):
    return request.param
