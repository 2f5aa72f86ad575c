from contextlib import closing

import pytest

from tests.adapters.stomp.broker import Broker


def broker_fixture(name, kinds):
    @pytest.fixture(name=name, params=kinds)
    def fixture(request):
        with closing(Broker(request.param, request.getfixturevalue(request.param))) as broker:
            yield broker

    return fixture


broker = broker_fixture("broker", ["activemq", "artemis", "rabbitmq"])
jms = broker_fixture("jms", ["activemq", "artemis"])
amq = broker_fixture("amq", ["activemq"])
art = broker_fixture("art", ["artemis"])
rabbit = broker_fixture("rabbit", ["rabbitmq"])
