import ssl
from contextlib import closing

import pytest
import trustme

from syncpoint.adapter import AdapterError, OutcomeUnknown, Refused, Unavailable
from syncpoint.conformance.bench import records
from tests.adapters.http.service import Service


def failure(opened, kind, count=1):
    with pytest.raises(AdapterError) as raised:
        opened.send(records(range(count)))
    assert type(raised.value) is kind
    return raised.value


@pytest.mark.parametrize("status", [400, 409, 413, 422, 500])
def test_status_blames_the_message_and_nothing_later_is_sent(service, output, status):
    service.script(201, (status, b'{"error": "no such sku"}'))
    error = failure(output(), Refused, 3)
    assert (error.delivered, list(error.reasons), len(service.requests)) == (1, [1], 2)
    assert f"POST /orders was answered with {status}" in str(error) and "no such sku" in str(error)


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (401, "login"),
        (403, "login"),
        (404, "missing"),
        (429, "full"),
        (502, "lost"),
        (503, "full"),
        (504, "timeout"),
    ],
)
def test_other_statuses_blame_nobody(service, output, status, cause):
    service.script(200, 204, status)
    error = failure(output(), Unavailable, 4)
    assert (error.cause, error.delivered, error.retry_after) == (cause, 2, 0)


def test_message_errors_of_the_card_replace_those_of_the_resource(service, output):
    service.script(404)
    failure(output(message_errors=[404]), Refused)
    failure(output(message_errors=[404], settings={"message_errors": []}), Unavailable)
    failure(output(settings={"message_errors": [404]}), Refused)


@pytest.mark.parametrize(
    ("stated", "seconds"),
    [
        ("7", 7),
        ("Fri, 02 Jan 2026 03:05:35 GMT", 90),
        ("Thu, 01 Jan 2026 00:00:00 GMT", 0),
        ("9" * 400, 86_400),
        ("soon", 0),
        ("-1", 0),
    ],
)
def test_retry_after_is_read_as_seconds_or_as_a_date_on_the_servers_clock(service, output, stated, seconds):
    service.script((429, b"", {"Retry-After": stated, "Date": "Fri, 02 Jan 2026 03:04:05 GMT"}))
    assert failure(output(), Unavailable).retry_after == seconds


def test_reason_is_short_and_holds_no_secret_or_control_character(service, output):
    def quote(seen):
        return (
            400,
            f"\x1b[2J\n{seen.headers['authorization']} {seen.headers['x-key']} {seen.target[-20:]} {'x' * 10**5}".encode(),
        )

    service.answer = quote
    url = f"{service.url}/hidden-path?code=query-secret"
    reason = str(failure(output(url=url, token="token-secret", headers={"X-Key": "key-secret"}), Refused))
    assert reason.isprintable() and len(reason) < 400
    assert reason.count("***") == 3 and "secret" not in reason and "hidden" not in reason


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_redirect_is_not_followed_and_is_not_a_delivery(service, output, status):
    with closing(Service()) as elsewhere:
        service.script((status, b"", {"Location": f"{elsewhere.url}/new?session=abc"}))
        error = failure(output(token="t0ken"), AdapterError)
        assert elsewhere.connections == []
    assert error.delivered == 0
    assert f"{elsewhere.url}/new." in str(error) and "abc" not in str(error)


def test_proxies_netrc_and_cookies_have_no_effect(service, output, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with closing(Service()) as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        service.script((200, b"", {"Set-Cookie": "a=1"}))
        output().send(records(range(2)))
        assert proxy.connections == []
    assert service.header("authorization") == service.header("cookie") == [None, None]


def test_connection_is_kept_and_replaced_once_the_server_has_closed_it(service, output):
    opened = output()
    opened.send(records(range(3)))
    service.hang_up()
    opened.send(records([3]))
    first, second, third, fourth = (seen.connection for seen in service.requests)
    assert first is second is third is not fourth


def test_server_that_went_away_before_the_request_is_unavailable(service, output):
    opened = output()
    service.close()
    assert failure(opened, Unavailable).cause == "refused"


def test_lost_answer_is_an_unknown_outcome(service, output):
    service.script(200, None)
    assert failure(output(), OutcomeUnknown, 3).delivered == 1


def dripping(service, start):
    def drip(seen):
        seen.connection.sendall(start)
        while not service.closing.wait(0.02):
            seen.connection.sendall(b"1")

    return drip


def test_deadline_covers_an_answer_that_drips(service, output):
    service.answer = dripping(service, b"HTTP/1.1 200 OK\r\nX-Slow: ")
    assert "deadline of 0.5 s" in str(failure(output(deadline="500ms"), OutcomeUnknown))


def test_reply_cut_by_the_deadline_is_never_taken_for_whole(service, output):
    service.answer = dripping(service, b"HTTP/1.1 200 OK\r\n\r\n")
    with pytest.raises(OutcomeUnknown, match="deadline"):
        output(deadline="500ms").target.call("orders", records([1]))


def test_success_stands_although_its_body_breaks_off(service, output):
    service.script((200, b"{", {"Content-Length": 100, "Connection": "close"}))
    opened = output()
    opened.send(records(range(2)))
    assert len(service.requests) == 2
    with pytest.raises(OutcomeUnknown, match="broke off"):
        opened.target.call("orders", records([1]))


def test_replies_carry_status_and_headers_and_are_bounded(service, output):
    headers = {"Content-Type": "application/json", "ETag": "v1", "Set-Cookie": "a=1"}
    service.script((201, b"1" * 1024, headers), (200, b"1" * 10**6), 204)
    whole, too_large, empty = output(reply_size="1KiB").target.call("orders", records(range(3)))
    assert (whole.body, whole.position, whole.headers["etag"]) == (b"1" * 1024, {"status": 201}, "v1")
    assert whole.properties == {"content_type": "application/json"} and "set-cookie" not in whole.headers
    assert "reply_size of 1,024 bytes" in too_large
    assert empty.body is None


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    return authority


def server_context(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    return context


def test_tls_verifies_the_authority_and_the_host_name(output, authority):
    with closing(Service(server_context(authority))) as secure:
        by_address = secure.url.replace("localhost", "127.0.0.1")
        for options in ({"url": secure.url}, {"url": by_address, "tls": {"ca_file": "ca.pem"}}):
            with pytest.raises(Unavailable, match="not trusted") as raised:
                output(**options)
            assert raised.value.cause == "tls"
        output(url=secure.url, tls={"ca_file": "ca.pem"}).send(records([1]))
        assert len(secure.requests) == 1
        secure.answer = dripping(secure, b"HTTP/1.1 200 OK\r\nX-Slow: ")
        failure(output(url=secure.url, tls={"ca_file": "ca.pem"}, deadline=1), OutcomeUnknown)


def test_client_certificate_is_presented(output, authority):
    context = server_context(authority)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    with closing(Service(context)) as secure:
        assert failure(output(url=secure.url, tls={"ca_file": "ca.pem"}), Unavailable).cause == "tls"
        output(url=secure.url, tls={"ca_file": "ca.pem", "cert_file": "client.pem"}).send(records([1]))
        assert len(secure.requests) == 1
