import secrets
from pathlib import Path

import pytest

from syncpoint.conformance import Harness, Suite
from syncpoint_adapters.file import FileAdapter
from tests.adapters.file.sessions import resource


class TestFile(Suite):
    capabilities = FileAdapter().capabilities(resource(Path()))

    @pytest.fixture
    def harness(self, tmp_path):
        return Harness(
            adapter=FileAdapter(),
            resource=resource(tmp_path),
            fresh=lambda: f"out/{secrets.token_hex(4)}.jsonl",
        )
