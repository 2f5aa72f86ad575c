import secrets
from pathlib import Path

import pytest

from syncpoint.conformance import Harness, Suite
from syncpoint_adapters.sql import SqlAdapter
from tests.adapters.sql.databases import resource
from tests.servers.process import free_port


def harness_for(database, unreachable):
    def fresh():
        name = f"t_{secrets.token_hex(6)}"
        database.execute(f"CREATE TABLE {name} (n integer PRIMARY KEY, text text)")
        return name

    return Harness(
        adapter=SqlAdapter(),
        resource=resource(database.url, database.folder),
        fresh=fresh,
        unreachable=unreachable,
    )


class TestPostgres(Suite):
    capabilities = SqlAdapter().capabilities(resource("postgresql://127.0.0.1/shop", Path()))

    @pytest.fixture
    def harness(self, pg):
        return harness_for(pg, resource(f"postgresql://app:hunter2@127.0.0.1:{free_port()}/shop", pg.folder))


class TestSqlite(Suite):
    capabilities = SqlAdapter().capabilities(resource("sqlite:///shop.db", Path()))

    @pytest.fixture
    def harness(self, lite):
        # A file has no port. It is out of reach while another program keeps it locked.
        locker = lite.other()
        locker.execute("ATTACH ? AS locked", [str(lite.folder / "locked.db")])
        locker.execute("PRAGMA locked.locking_mode = EXCLUSIVE")
        locker.execute("PRAGMA locked.synchronous = OFF")
        locker.execute("CREATE TABLE locked.t (n)")
        return harness_for(lite, resource("sqlite:///locked.db", lite.folder, deadline="20ms"))
