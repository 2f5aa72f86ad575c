"""Secrets that a service quotes back."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest

from syncpoint.adapter import strike
from tests.adapters.http.test_maps import SEND, start

SPELLINGS = [
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    lambda text: json.dumps(json.dumps(text)[1:-1].replace("/", "\\/"))[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("+", "\\u002B").replace("=", "\\u003d"),
    lambda text: html.escape(text).replace("/", "&#47;"),
    lambda text: quote(quote(text, safe=""), safe=""),
    lambda text: quote(text, safe="").replace("%2F", "%2f"),
    quote,
    quote_plus,
]


@pytest.mark.parametrize("spell", SPELLINGS)
@pytest.mark.parametrize("secret", ["ab/cd+ef/gh==", "pä ss\\\\w\"o<r>d&'😀%"])
def test_secret_is_struck_however_it_is_escaped(spell, secret):
    assert strike([secret], f"bad {spell(secret)}, 100% a\\/b") == "bad ***, 100% a\\/b"


def test_escaped_token_stays_out_of_the_error_queue(space, service):
    token = "Zm9v/YmFy+cXV4/=="
    space.project({"api": {"url": service.url, "token": token}})
    start(space, SEND, 1)
    service.script((400, " ".join(spell(token) for spell in SPELLINGS).encode()))
    space.run()
    [rejected] = space.messages("local:errors")
    assert rejected.headers["syncpoint-error"].count("***") == len(SPELLINGS)


@pytest.mark.parametrize("status", [301, 404])
@pytest.mark.parametrize("spell", [str, SPELLINGS[0], quote_plus])
def test_secret_in_the_urls_path_stays_out_of_the_report_and_the_log(space, service, caplog, status, spell):
    space.project({"api": {"url": f"{service.url}/hooks/bot12:Xy7-hidden"}})
    start(space, SEND.replace("attempts: 1", "attempts: 2, interval: 1ms"), 1)
    service.answer = lambda seen: (
        status,
        f"Cannot POST {spell(seen.target)}".encode(),
        {"Location": f"{service.url}/new{spell(seen.target)}"},
    )
    error = space.run().error
    assert str(status) in error and "***" in error
    assert "hidden" not in error + caplog.text
