import socket
import subprocess
import sys
import traceback
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from pydantic import ValidationError

from syncpoint.adapter import AdapterError, Unavailable
from syncpoint_adapters.sql import SqlAdapter, SqlOptions
from tests.adapters.sql.databases import resource, source_card, target_card
from tests.servers.postgres import PASSWORD


def failure(pg, url, kind=Unavailable, **options):
    error = pg.fails(kind, lambda: pg.open(url, **options))
    assert PASSWORD not in "".join(traceback.format_exception(error))
    return error


def test_unknown_host_name_is_told_apart(pg, monkeypatch):
    def resolve(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    assert failure(pg, f"postgresql://app:{PASSWORD}@db.invalid/shop").cause == "name"


def test_login_and_missing_database_are_told_apart(pg):
    parts = urlsplit(pg.url)
    anonymous = parts._replace(netloc=f"{parts.username}@{parts.hostname}:{parts.port}").geturl()
    assert failure(pg, anonymous).cause == "login"
    assert failure(pg, anonymous, password=PASSWORD + "x").cause == "login"
    pg.open(anonymous, password=parts.password)
    for name in ("nothing", "passwords"):
        assert failure(pg, parts._replace(path="/" + name).geturl()).cause == "missing"


def test_tls_settings_verify_the_authority_and_the_name(pg):
    tls = {"ca_file": str(pg.server.ca_file)}
    named = pg.url + "&host=localhost&hostaddr=127.0.0.1"
    pg.open(named, tls=tls)
    assert pg.backends("(SELECT ssl FROM pg_stat_ssl s WHERE s.pid = pg_stat_activity.pid)") == [True]
    assert failure(pg, pg.url, tls=tls).cause == "tls"
    assert failure(pg, named, tls={}).cause == "tls"
    assert failure(pg, named, tls={"ca_file": "absent.pem"}).cause == "tls"


def test_host_that_is_not_local_needs_verified_tls_unless_the_url_says_otherwise(pg):
    assert pg.server.ca_file.exists()
    # With hostaddr, the name is never looked up.
    remote = pg.url + "&host=db.invalid&hostaddr=127.0.0.1"
    assert failure(pg, remote).cause == "tls"
    pg.open(remote + "&sslmode=require")


@pytest.mark.parametrize("ending", ["&sslmod=require", "&sslmode=maybe", f"&password={PASSWORD}%zz"])
def test_bad_parameter_is_the_urls_fault(pg, ending):
    assert "URL" in str(failure(pg, pg.url + ending, AdapterError))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:p@hunter2@127.0.0.1/shop",
        "postgresql://app:12/hunter2@127.0.0.1/shop",
        "postgresql://app:hunter2/shop",
        "sqlite://hunter2.db",
        "sqlite:///:memory:",
        "sqlite:///shop.db?hunter2",
    ],
)
def test_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(ValidationError, match="expected") as raised:
        SqlOptions(url=url)
    assert "hunter2" not in str(raised.value)


def test_sqlite_file_is_created_only_on_request(lite):
    path = lite.folder / "a #b.db"
    assert lite.fails(Unavailable, lambda: lite.open("sqlite:///a #b.db")).cause == "missing"
    assert not path.exists()
    lite.open("sqlite:///a #b.db", create=True)
    assert path.exists()
    lite.open(f"sqlite:///{path}")


def test_file_that_is_no_database_is_named(lite):
    (lite.folder / "notes.txt").write_text("x" * 5000)
    lite.fails(AdapterError, lambda: lite.open("sqlite:///notes.txt"), "not a database.*notes.txt")


def test_existing_file_keeps_its_journal_mode(lite):
    lite.numbered("t", 0)
    lite.write("t", [{"id": 1}])
    assert lite.other().execute("PRAGMA journal_mode").fetchall() == [("delete",)]


@pytest.mark.parametrize(
    ("card", "text"),
    [
        (source_card("q", query="SELECT 1"), "cannot consume"),
        (source_card("t", lookup_by="id"), "cannot consume"),
        (source_card("q", keep=True, query=" "), "one SELECT"),
        (source_card("a.b.c"), "schema.table"),
        (target_card("syncpoint_markers"), "own table"),
        (target_card("t", upsert=[]), "upsert must list"),
        (target_card("a.b.", routed=True), "schema.table"),
    ],
)
def test_review_says_what_is_wrong(card, text):
    assert text in SqlAdapter().review(resource("sqlite:///shop.db", Path()), card)


def test_import_loads_no_client():
    code = (
        "import sys, syncpoint_adapters.sql; sys.exit('psycopg' in sys.modules or 'sqlite3' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
