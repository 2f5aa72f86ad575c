import hashlib
import hmac
import sqlite3
from contextlib import closing

import pytest

from syncpoint.engine.inputs.queries import parameters_of
from syncpoint_adapters.webhook.options import WebhookOptions
from syncpoint_adapters.webhook.secrecy import Secrecy
from tests.adapters.webhook.hooks import MAP
from tests.servers.process import wait_until

ECHO = MAP + "    body: =meta(order).query\n"
TOKEN = "s3cret+of/the&port"

VERSION_1 = """
CREATE TABLE requests (
    turn INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL, identity TEXT NOT NULL, key TEXT,
    digest BLOB, expires REAL, holder TEXT, taken INTEGER NOT NULL DEFAULT 0, status INTEGER,
    head BLOB, body BLOB);
CREATE INDEX waiting ON requests (path, turn) WHERE status IS NULL;
CREATE UNIQUE INDEX keys ON requests (path, key) WHERE key IS NOT NULL;
CREATE INDEX answered ON requests (expires) WHERE status IS NOT NULL;
PRAGMA user_version = 1;
"""


def secrecy(**options):
    return Secrecy(WebhookOptions(url="webhook://127.0.0.1:1", **options))


@pytest.mark.parametrize(
    ("query", "parameters"),
    [
        ("n=5&gift&&to=", {"n": "5", "gift": "", "to": ""}),
        ("city=S%C3%A3o+Paulo&tel=%2B55", {"city": "São Paulo", "tel": "+55"}),
        ("tag=a&n=1&t%61g=b&tag=a", {"tag": ["a", "b", "a"], "n": "1"}),
        ("city=S%E3o&%E3=1&%E4=2", {"city": b"S\xe3o", "%E3": "1", "%E4": "2"}),
        ("off=5%&a=b=c;d%26e&twice=%2541", {"off": "5%", "a": "b=c;d&e", "twice": "%41"}),
    ],
)
def test_query_is_decoded_with_no_loss(query, parameters):
    assert parameters_of(secrecy().kept_of(query)) == parameters


@pytest.mark.parametrize(
    "name",
    ["key", "SIG", "code", "api_key", "apiKey", "X-Api-Key", "access_token", "AWSAccessKeyId", "passwd"],
)
def test_headers_and_parameters_have_one_rule_for_names(name):
    assert secrecy().is_secret(name.lower(), "x")
    assert secrecy().kept_of(f"a=1&{name}=x&b=2") == "a=1&b=2"
    assert secrecy(not_secret=[name]).kept_of(f"a=1&{name}=x") == f"a=1&{name}=x"


def test_ordinary_names_stay_and_escaped_ones_are_known():
    ordinary = "country_code=NL&sort_key=n&design=x&author=me"
    assert secrecy().kept_of(f"{ordinary}&%6Bey=x&key%5B%5D=x") == ordinary


@pytest.mark.parametrize("spelling", [TOKEN, "s3cret%2Bof%2Fthe%26port", "s3cret+of%2fthe%26port"])
def test_configured_secret_is_left_out_under_any_name(spelling):
    query = f"a=1&code=x{spelling}y&{spelling}&b=2"
    assert secrecy(token=TOKEN, not_secret=["code"]).kept_of(query) == "a=1&b=2"


def test_rules_read_the_query_and_no_file_has_its_secrets(hooks, space):
    hooks.configure(hmac_secret="signing-s3cret", not_secret=["code"])
    headers = {
        "X-Hub-Signature-256": hmac.digest(b"signing-s3cret", b'{"n": 1}', "sha256").hex(),
        "Syncpoint-Query": "forged=1",
    }
    with hooks.serving(ECHO):
        for query in ("?shop=a+b&tag=1&tag=2&code=X1&sig=s3cret&next=signing-s3cret", "?", ""):
            assert hooks.post({"n": 1}, path="/orders" + query, headers=headers).status == 202
    assert space.values("local:out") == [{"shop": "a b", "tag": ["1", "2"], "code": "X1"}, {}, {}]
    files = [path for path in (space.folder / ".syncpoint").rglob("*") if path.is_file()]
    assert files and [path for path in files if b"s3cret" in path.read_bytes()] == []


def test_query_survives_the_error_queue_and_a_redrive(hooks, space):
    with hooks.serving(ECHO):
        assert hooks.post({"n": 0}, "a", "/orders?shop=S%C3%A3o&tag=1&tag=2").status == 422
    with hooks.serving(ECHO.replace("n > 0", "n >= 0")):
        space.cli("errors", "redrive", "local:map.errors")
        assert wait_until(lambda: space.values("local:out"), "it") == [{"shop": "São", "tag": ["1", "2"]}]


def test_same_key_needs_the_same_query_but_for_its_secrets(hooks, space):
    queries = ("?shop=a&sig=1", "?shop=a&sig=2", "?shop=b&sig=1", "")
    with hooks.serving(ECHO):
        heard = [hooks.post({"n": 1}, "a", "/orders" + query) for query in queries]
        heard += [hooks.post({"n": 1}, "b", "/orders" + query) for query in ("", "?shop=a")]
    assert [each.status for each in heard] == [202, 202, 422, 422, 202, 422]
    assert "another body or query" in heard[2].body["error"]
    assert space.values("local:out") == [{"shop": "a"}, {}]


def test_key_that_version_1_stored_is_compared_by_its_body(hooks, space):
    folder = space.folder / f".syncpoint/webhook/127.0.0.1-{hooks.port}"
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(folder / "requests.db")) as database, database:
        database.execute("PRAGMA journal_mode = WAL")
        database.executescript(VERSION_1)
        database.execute(
            "INSERT INTO requests VALUES (1, '/orders', 'i', 'a', ?, 1e12, NULL, 1, 202, NULL, NULL)",
            (hashlib.sha256(b'{"n": 1}').digest(),),
        )
    with hooks.serving(ECHO):
        heard = [hooks.post({"n": n}, "a", "/orders?shop=a").status for n in (1, 2)]
        assert hooks.post({"n": 1}, "b", "/orders?shop=b").status == 202
    assert (heard, space.values("local:out")) == ([202, 422], [{"shop": "b"}])
