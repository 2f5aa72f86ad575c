from contextlib import closing

import pytest

from tests.acceptance.resources import Sqlite
from tests.adapters.http.service import Service
from tests.calls.conftest import serve  # noqa: F401


@pytest.fixture
def web(space):
    """The resource `api`. The project also has the SQLite database `db`."""
    with closing(Service()) as service:
        space.project({"api": service.url, "db": Sqlite.settings})
        yield service


@pytest.fixture
def db(space, web):
    return Sqlite(space)
