from contextlib import ExitStack

import pytest

from tests.calls.rig import Service


@pytest.fixture
def serve(space):
    """Starts the service of a map file, and checks at the test's end that no run of it failed."""
    with ExitStack() as services:

        def start(name="reserve", **more):
            service = Service(space, name, **more)
            services.callback(service.stop)
            return service

        yield start
