"""Session-wide servers. Each starts when a test first asks for it."""

import importlib
import shutil
import tempfile
from pathlib import Path

import pytest


def server_fixture(name):
    @pytest.fixture(scope="session", name=name)
    def fixture():
        # Not under pytest's own folder, which a server that drops root cannot enter.
        folder = Path(tempfile.mkdtemp(prefix=f"syncpoint-{name}-"))
        server = importlib.import_module(f"tests.servers.{name}").Server(folder)
        try:
            server.start()
            yield server
        finally:
            server.stop()
            shutil.rmtree(folder)

    return fixture


rabbitmq = server_fixture("rabbitmq")
kafka = server_fixture("kafka")
activemq = server_fixture("activemq")
artemis = server_fixture("artemis")
postgres = server_fixture("postgres")
