import logging
import re
import socket
import subprocess
import sys
import time

import pytest
from pydantic import ValidationError

from syncpoint.adapter import AdapterError, Tls, Unavailable
from syncpoint_adapters.stomp import StompAdapter
from tests.adapters.stomp.broker import ROOM, bodies, commit, resource, take
from tests.adapters.stomp.proxy import Proxy
from tests.servers.process import free_port


def failure(url, **options):
    with pytest.raises(Unavailable) as raised:
        StompAdapter().open(resource(url, **options))
    return raised.value


def test_planning_does_not_import_the_client():
    code = "import sys, syncpoint_adapters.stomp; sys.exit('stomp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_discover_states_the_server_that_was_assumed(broker):
    adapter, unstated = StompAdapter(), resource(broker.server.stomp_url)
    assumed = adapter.capabilities(unstated)
    assert assumed.atomic and "server: activemq" in assumed.assumption
    discovered = adapter.discover(unstated)
    found = adapter.capabilities(discovered)
    assert discovered.options.server == broker.kind
    assert (found.atomic, found.assumption) == (broker.kind == "activemq", None)


def test_stated_server_that_the_real_one_contradicts_is_an_error(art):
    with pytest.raises(AdapterError, match="State `server: artemis`") as raised:
        art.open(server="activemq")
    assert not isinstance(raised.value, Unavailable)


def test_unknown_server_gets_the_careful_dialect(amq):
    with Proxy(amq.server.url, down=lambda data: data.replace(b"server:ActiveMQ", b"server:Novel")) as proxy:
        discovered = StompAdapter().discover(resource(proxy.url))
        can = StompAdapter().capabilities(discovered)
        assert discovered.options.server == "other"
        assert not (can.atomic or can.transactional or can.confirms_acks)
        amq.send(name := amq.queue(), [b"1", b"2", b"3"], url=proxy.url)
        session, source = amq.input(name, amq.open(proxy.url))
        take(source, 1)
        commit(session)
        take(source, 1)
        session.close()
    assert amq.server.drain(name) == [b"2", b"3"]


def test_heartbeats_outlive_a_slow_rule(amq, art, rabbit):
    held = []
    for broker in amq, art, rabbit:
        session, source = broker.input(name := broker.queue([b"1"]), broker.open(heartbeat=1))
        take(source, 1)
        held.append((broker, session, name))
    end = time.monotonic() + 4
    while time.monotonic() < end:
        pass
    for broker, session, name in held:
        commit(session)
        session.close()
        assert broker.server.drain(name) == []


def test_server_that_falls_silent_ends_a_long_wait(amq):
    with Proxy(amq.server.url) as proxy:
        _, source = amq.input(amq.queue(), amq.open(proxy.url, heartbeat=0.6))
        assert source.fetch(1, 0, ROOM) == []
        proxy.down = lambda _: b""
        with pytest.raises(Unavailable, match="heartbeats stopped"):
            source.fetch(1, 60, ROOM)


def test_tls_carries_messages_and_notices_the_end_of_its_connection(broker):
    tls, content = Tls(ca_file=str(broker.server.ca_file)), [bytes(range(256)) * 8000, b"2"]
    with Proxy(broker.server.stomp_tls_url) as proxy:
        broker.send(name := broker.queue(), content, url=proxy.url, tls=tls)
        _, source = broker.input(name, broker.open(proxy.url, tls=tls))
        assert bodies(take(source, 2)) == content
        proxy.cut()
        with pytest.raises(Unavailable, match="lost"):
            source.fetch(1, 60, ROOM)


def test_tls_verifies_the_authority_and_the_host_name(activemq):
    url, tls = activemq.stomp_tls_url, Tls(ca_file=str(activemq.ca_file))
    assert failure(url).cause == "tls"
    assert failure(url.replace("localhost", "127.0.0.1"), tls=tls).cause == "tls"


def test_wrong_scheme_for_the_port_is_explained(rabbitmq):
    assert failure(rabbitmq.stomp_url.replace("stomp:", "stomps:")).cause == "tls"
    assert "stomps://" in str(failure(rabbitmq.stomp_tls_url.replace("stomps:", "stomp:")))


def test_failover_uses_the_first_host_that_answers(amq):
    url = amq.server.url.replace("@", f"@127.0.0.1:{free_port()},")
    amq.send(name := amq.queue(), [b"1"], url=url)
    assert bodies(amq.peek(name, 1, url=url)) == [b"1"]


def test_refused_hosts_are_all_named():
    hosts = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    error = failure(f"stomp://{','.join(hosts)}")
    assert error.cause == "refused"
    assert all(host in str(error) for host in hosts)


def test_unknown_host_name_is_told_apart(monkeypatch):
    def resolve(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    assert failure("stomp://broker.invalid").cause == "name"


def test_port_that_never_answers_ends_at_the_deadline():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert failure(f"stomp://127.0.0.1:{mute.getsockname()[1]}", deadline=0.2).cause == "timeout"


@pytest.mark.parametrize("kind", ["activemq", "rabbitmq"])
def test_login_comes_from_the_url_or_the_options_and_is_never_shown(kind, request, caplog):
    caplog.set_level(logging.DEBUG)
    url = request.getfixturevalue(kind).stomp_url
    username, password = re.search(r"//(.*):(.*)@", url).groups()
    bare = re.sub(r"//.*@", "//", url)
    StompAdapter().open(resource(bare, username=username, password=password)).close()
    in_url = failure(url.replace(f":{password}@", ":hunter2@"))
    for error in in_url, failure(bare, username=username, password="hunter2"):
        assert error.cause == "login"
        assert "hunter2" not in str(error)
    assert [record for record in caplog.records if record.name.startswith("stomp")] == []


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("stomp://", {}),
        ("stomp://u:hunter2@host:99999", {}),
        ("stomp://u:hunter2/x@host", {}),
        ("stomp://u:hunter2@a,,b", {}),
        ("stomp://u:hunter2@a..b", {}),
        ("stomp://u:hunter2@host?ssl=true", {}),
        ("stomp://u:hunter2%0Alogin:x@host", {}),
        ("stomp://u:hunter2@host", {"password": "hunter2"}),
        ("stomp://u:hunter2@host", {"tls": Tls()}),
    ],
)
def test_bad_url_is_refused_without_being_shown(url, options):
    with pytest.raises(ValidationError) as raised:
        resource(url, **options)
    assert "hunter2" not in str(raised.value)


def test_url_gives_hosts_login_and_virtual_host():
    endpoint = resource("stomps://a%40b:p%2Fw@one,[::1]:7/shop").options.endpoint()
    assert endpoint.hosts == (("one", 61614), ("::1", 7))
    assert (endpoint.username, endpoint.password, endpoint.vhost) == ("a@b", "p/w", "shop")
