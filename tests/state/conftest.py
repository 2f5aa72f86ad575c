from contextlib import ExitStack, closing

import pytest

from syncpoint.state import open_state
from tests.state.schemas import new_state_url


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return new_state_url(request.getfixturevalue("postgres")) if request.param == "postgres" else None


@pytest.fixture
def connect(url, tmp_path):
    """Opens the same state anew each time, as another process would."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(open_state(tmp_path / ".syncpoint", url)))
