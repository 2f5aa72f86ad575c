import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.servers.postgres import VARIABLE, Server


@pytest.fixture
def standby(monkeypatch):
    # Not under tmp_path, which the server's account cannot enter.
    folder = Path(tempfile.mkdtemp())
    monkeypatch.delenv(VARIABLE, raising=False)
    server = Server(folder)
    try:
        server.start()
        server.stop()
        (folder / "data" / "standby.signal").touch(0o644)
        server.start()
        yield server
    finally:
        server.stop()
        shutil.rmtree(folder)


def test_primary_is_preferred_and_a_lone_standby_can_be_read(pg, standby):
    pg.numbered("t", 0)
    parts, first = urlsplit(pg.url), urlsplit(standby.url)
    pg.url = parts._replace(
        netloc=f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{first.port},{parts.hostname}:{parts.port}"
    ).geturl()
    assert pg.write("t", [{"id": 1}]) == {}
    assert pg.column("SELECT id FROM t") == [1]
    for url in (pg.url + "&target_session_attrs=any", standby.url):
        pg.url = url
        assert pg.read("q", query="SELECT pg_is_in_recovery() AS standby")[0].value == {"standby": True}
