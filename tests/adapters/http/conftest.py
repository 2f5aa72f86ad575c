from contextlib import ExitStack, closing

import pytest

from syncpoint.adapter import Resource, TargetCard
from syncpoint.conformance.bench import Output
from syncpoint.formats import FormatOptions, make_format
from syncpoint_adapters.http import HttpAdapter, HttpOptions
from tests.adapters.http.service import Service


@pytest.fixture
def service():
    with closing(Service()) as running:
        yield running


@pytest.fixture
def output(service, tmp_path):
    """Opens `api:orders`, with these options of the resource."""
    with ExitStack() as sessions:

        def opened(name="orders", settings=None, **options):
            resource = Resource("api", HttpOptions(**{"url": service.url} | options), tmp_path, tmp_path)
            session = sessions.enter_context(closing(HttpAdapter().open(resource)))
            card = TargetCard(name, make_format(FormatOptions()), settings=settings or {})
            return Output(session, session.target(card), name)

        yield opened
