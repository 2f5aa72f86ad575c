import secrets
from pathlib import Path

import pytest

from syncpoint.adapter import Resource
from syncpoint.conformance import Harness, Suite
from syncpoint_adapters.http import HttpAdapter, HttpOptions
from tests.servers.process import free_port


def resource(url):
    return Resource("api", HttpOptions(url=url), Path(), Path())


class TestHttp(Suite):
    capabilities = HttpAdapter().capabilities(resource("http://127.0.0.1"))

    @pytest.fixture
    def harness(self, service):
        service.answer = lambda seen: (422 if b"refuse this" in seen.body else 200, seen.body)
        return Harness(
            adapter=HttpAdapter(),
            resource=resource(service.url),
            fresh=lambda: f"orders-{secrets.token_hex(4)}",
            received=lambda name: [
                r.body for r in service.requests if (r.target, r.status) == (f"/{name}", 200)
            ],
            unreachable=resource(f"http://app:distinctive-password@127.0.0.1:{free_port()}"),
        )
