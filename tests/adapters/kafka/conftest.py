import contextlib

import pytest

from tests.adapters.kafka.rig import Rig


@pytest.fixture
def rig(kafka, tmp_path):
    with contextlib.closing(Rig(kafka, tmp_path)) as rig:
        yield rig
