import secrets
from pathlib import Path

import pytest

from syncpoint.adapter import Resource
from syncpoint.conformance import Harness, Suite
from syncpoint_adapters.local import LocalAdapter, LocalOptions


def resource(folder):
    return Resource("local", LocalOptions(url="local://"), folder, folder / "state")


class TestLocal(Suite):
    capabilities = LocalAdapter().capabilities(resource(Path()))

    @pytest.fixture
    def harness(self, tmp_path):
        return Harness(
            adapter=LocalAdapter(), resource=resource(tmp_path), fresh=lambda: f"q{secrets.token_hex(4)}"
        )
