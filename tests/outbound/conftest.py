import pytest

from tests.adapters.http.conftest import service
from tests.adapters.sql.conftest import db, lite, pg
from tests.outbound.shop import Shop

__all__ = ["db", "lite", "pg", "service"]


@pytest.fixture
def shop(space, db, service):
    return Shop(space, db, service)


@pytest.fixture
def pg_shop(space, pg, service):
    return Shop(space, pg, service)


@pytest.fixture
def lite_shop(space, lite, service):
    return Shop(space, lite, service)
