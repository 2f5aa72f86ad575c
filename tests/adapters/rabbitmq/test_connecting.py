import logging
import socket
import threading
import time

import pytest
from pydantic import ValidationError

from syncpoint.adapter import SourceCard, TargetCard, Unavailable
from syncpoint_adapters.rabbitmq import RabbitMQAdapter
from tests.adapters.rabbitmq.broker import FORMAT, Input, Output, bodies, messages, numbered, resource
from tests.servers.process import free_port, wait_until


def failure(url, **options):
    with pytest.raises(Unavailable) as raised:
        RabbitMQAdapter().open(resource(url, **options))
    return raised.value


def test_unknown_host_is_a_bad_name(monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert failure("amqp://localhost").cause == "name"


def test_closed_port_is_refused_and_pika_logs_nothing(caplog):
    caplog.set_level(logging.DEBUG)
    assert failure(f"amqp://127.0.0.1:{free_port()}").cause == "refused"
    assert caplog.records == []


def test_silent_server_is_a_timeout_and_leaves_no_thread():
    before = set(threading.enumerate())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert failure(f"amqp://127.0.0.1:{silent.getsockname()[1]}", deadline="200ms").cause == "timeout"
        wait_until(lambda: set(threading.enumerate()) <= before, "the I/O thread to end")


def test_wrong_password_is_a_login_failure_that_does_not_show_it(rabbitmq):
    error = failure(rabbitmq.url, password="distinctive")
    assert error.cause == "login"
    assert (
        "distinctive"
        not in f"{error!r} {error.__context__!r} {resource(rabbitmq.url, password='distinctive')}"
    )


def test_unknown_virtual_host_is_a_login_failure_that_names_it(rabbitmq):
    error = failure(f"{rabbitmq.url}/nowhere")
    assert error.cause == "login"
    assert 'virtual host "nowhere"' in str(error)


def test_credentials_and_virtual_host_come_from_the_url_or_the_options(broker):
    broker.server.evaluate(
        """rabbit_vhost:add(<<"a/b">>, <<"test">>),
        rabbit_auth_backend_internal:add_user(<<"app">>, <<"p@/ss">>, <<"test">>),
        rabbit_auth_backend_internal:set_permissions(
            <<"app">>, <<"a/b">>, <<".*">>, <<"^$">>, <<".*">>, <<"test">>)"""
    )
    place = f"127.0.0.1:{broker.server.port}/a%2Fb"
    writer = Output(broker.open(f"amqp://app:p%40%2Fss@{place}", create=True), "private")
    assert Input(broker.open(f"amqp://x:y@{place}", username="app", password="p@/ss"), "private").take() == []
    with pytest.raises(Unavailable, match="no queue"):
        broker.input("private")
    with pytest.raises(Unavailable, match="ACCESS_REFUSED") as raised:
        writer.send(messages([b"no right to write"]))
    assert raised.value.cause == "login"


def test_tls_carries_messages_once_the_authority_is_named(broker):
    queue, sent = broker.queue(), [bytes(300_000), *numbered(100)]
    secure = {"url": broker.server.tls_url, "tls": {"ca_file": str(broker.server.ca_file)}}
    Output(broker.open(**secure), queue).send(messages(sent))
    assert bodies(Input(broker.open(**secure), queue).take()) == sent


def test_tls_refuses_an_unknown_authority_a_wrong_host_name_and_a_plain_port(rabbitmq):
    trusted = {"ca_file": str(rabbitmq.ca_file)}
    assert failure(rabbitmq.tls_url).cause == "tls"
    assert failure(rabbitmq.tls_url.replace("localhost", "127.0.0.1"), tls=trusted).cause == "tls"
    assert failure(rabbitmq.url.replace("amqp:", "amqps:"), tls=trusted).cause == "tls"


def test_plain_url_on_a_tls_port_suggests_amqps(rabbitmq):
    assert "amqps://" in str(failure(rabbitmq.tls_url.replace("amqps:", "amqp:")))


@pytest.mark.parametrize(
    "url",
    [
        "amqp://",
        "http://app:hunter2@host",
        "amqp://app:hunter2@host:port",
        "amqp://app:12/hunter2@host",
        "amqp://app:hunter2@host?heartbeat=1",
        "amqp://app:hunter2@host/a/b",
        "amqp://app:hunter2@a..b",
    ],
)
def test_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(ValidationError, match="expected amqp://") as raised:
        resource(url)
    assert "hunter2" not in str(raised.value)


def test_tls_settings_with_a_plain_url_are_refused():
    with pytest.raises(ValidationError, match="amqps://"):
        resource("amqp://127.0.0.1", tls={"ca_file": "ca.pem"})


@pytest.mark.parametrize(
    ("card", "problem"),
    [
        (SourceCard("exchange/events", FORMAT, "map"), "cannot be read"),
        (TargetCard("exchange//key", FORMAT), "name is missing"),
        (TargetCard("q" * 256, FORMAT), "255 bytes"),
        (TargetCard("amq.rabbitmq.reply-to.abc", FORMAT), "reply queue"),
    ],
)
def test_review_says_what_is_wrong_with_an_address(card, problem):
    assert problem in RabbitMQAdapter().review(resource("amqp://127.0.0.1"), card)


def test_advice_names_the_delivery_limit_and_the_policy_that_guards_it():
    advice = " ".join(RabbitMQAdapter().advice(resource("amqp://127.0.0.1", delivery_limit=7)))
    assert "delivery_limit: 7" in advice
    assert "dead-letter-exchange" in advice


def test_heartbeats_outlive_a_rule_that_computes_for_ten_seconds(broker):
    origin, destination = broker.queue([b"slow"]), broker.queue()
    reader, writer = Input(broker.open(heartbeat=2), origin), Output(broker.open(heartbeat=2), destination)
    held = reader.take()
    until = time.monotonic() + 10
    while time.monotonic() < until:
        sum(n * n for n in range(1000))
    reader.source.verify()
    writer.send(held)
    reader.session.commit()
    reader.session.close()
    assert (broker.server.drain(origin), broker.server.drain(destination)) == ([], [b"slow"])
