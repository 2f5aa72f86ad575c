import socket
import subprocess
import sys
import traceback

import pytest
from pydantic import ValidationError

from syncpoint.adapter import AdapterError, SourceCard, TargetCard, Unavailable
from syncpoint_adapters.kafka import KafkaAdapter, KafkaOptions
from tests.adapters.kafka.rig import JSON, ROOM, bodies, resource, take
from tests.servers.process import free_port

SECRET = "distinctive-secret"


def failure_of(rig, url, **options):
    with pytest.raises(Unavailable) as raised:
        rig.open(url, **options)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    return raised.value


@pytest.mark.parametrize("listener", ["tls", "sasl"])
def test_records_cross_a_secured_listener(rig, listener):
    server, name = rig.server, rig.topic()
    options = {
        "tls": {"url": server.tls_url, "tls": {"ca_file": str(server.ca_file)}},
        "sasl": {"url": server.sasl_url, "sasl": {"username": server.username, "password": server.password}},
    }[listener]
    rig.send(name, [b"secured"], client={"compression.type": "zstd"}, **options)
    assert bodies(take(rig.source(rig.open(**options), name), 1)) == [b"secured"]


def test_each_way_of_failing_to_connect_has_its_cause_and_prints_nothing(rig, capfd):
    server = rig.server
    trusted = {"tls": {"ca_file": str(server.ca_file)}}
    cases = [
        ("refused", f"kafka://127.0.0.1:{free_port()}", {}),
        ("tls", server.tls_url, {}),
        ("tls", server.tls_url.replace("localhost", "127.0.0.1"), trusted),
        ("tls", server.tls_url, {"tls": {"ca_file": "absent.pem"}}),
        ("tls", server.tls_url, {"client": {"ssl.cipher.suites": "DEFAULT"}}),
        ("tls", server.tls_url.replace("kafkas", "kafka"), {}),
        ("tls", server.url.replace("kafka", "kafkas"), trusted),
        ("login", server.sasl_url, {"sasl": {"username": server.username, "password": SECRET}}),
        ("login", server.sasl_url, {}),
        ("login", server.url, {"sasl": {"username": server.username, "password": SECRET}}),
    ]
    assert [failure_of(rig, url, **options).cause for _, url, options in cases] == [case[0] for case in cases]
    assert capfd.readouterr().err == ""


def test_unknown_host_name_is_told_apart(rig, monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert failure_of(rig, f"kafka://localhost:{free_port()}").cause == "name"


def test_silent_server_times_out(rig):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert (
            failure_of(rig, f"kafka://127.0.0.1:{silent.getsockname()[1]}", deadline=0.2).cause == "timeout"
        )


def test_one_living_server_in_the_url_is_enough(rig):
    name = rig.topic()
    rig.send(name, [b"1"], url=f"kafka://127.0.0.1:{free_port()},{rig.server.bootstrap}")
    assert rig.server.drain(name) == [b"1"]


def test_timeouts_that_the_broker_forbids_name_their_setting(rig):
    name = rig.topic()
    with pytest.raises(AdapterError, match="Set session_timeout"):
        rig.source(rig.open(session_timeout="100ms"), name).fetch(1, 0, ROOM)
    with pytest.raises(AdapterError, match="Lower transaction_timeout"):
        rig.target(rig.open(transaction_timeout="1d"), name)


@pytest.mark.parametrize("setting", ["check.crcs", "no.such.setting"])
def test_client_setting_that_librdkafka_rejects_is_named_without_its_value(rig, setting):
    with pytest.raises(AdapterError, match=f"value of {setting}\\.") as raised:
        rig.open(client={"linger.ms": 5, setting: SECRET})
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_secret_client_settings_are_never_shown():
    options = KafkaOptions(url="kafka://localhost", client={"ssl.key.password": SECRET, "check.crcs": True})
    assert SECRET not in repr(options) + options.model_dump_json()
    assert options.client["check.crcs"] == "true"


@pytest.mark.parametrize(
    "setting",
    [
        *("enable.auto.commit", "auto.commit.enable", "isolation.level", "auto.offset.reset", "acks"),
        *("topic.request.required.acks", "transactional.id", "group.id", "group.instance.id"),
        *("enable.ssl.certificate.verification", "allow.auto.create.topics", "metadata.broker.list"),
    ],
)
def test_client_settings_that_break_a_guarantee_are_refused(setting):
    with pytest.raises(ValidationError, match=f"{setting} cannot be set here: ."):
        KafkaOptions(url="kafka://localhost", client={setting: "false"})


@pytest.mark.parametrize(
    "url",
    ["kafka://", f"kafka://app:{SECRET}@host", f"kafka://host/{SECRET}", "kafka://a,,b", "kafka://a:70000"],
)
def test_bad_url_is_refused_and_not_shown(url):
    with pytest.raises(ValidationError) as raised:
        KafkaOptions(url=url)
    assert SECRET not in str(raised.value)


def test_url_names_several_servers():
    servers = KafkaOptions(url="kafkas://a.example:9093,[::1],b/").servers
    assert servers == [("a.example", 9093), ("::1", 9092), ("b", 9092)]


def test_tls_settings_on_a_plain_url_are_refused():
    with pytest.raises(ValidationError, match="kafkas://"):
        KafkaOptions(url="kafka://localhost", tls={"ca_file": "ca.pem"})


def test_review_knows_kafkas_topic_names():
    def review(card, **options):
        return KafkaAdapter().review(resource("kafka://localhost", **options), card)

    assert "not a Kafka topic name" in review(SourceCard("orders/new", JSON, "map"))
    assert review(TargetCard("x" * 245, JSON), prefix="test.")
    assert review(TargetCard("", JSON))
    assert review(TargetCard("", JSON, routed=True)) is None


def test_importing_the_adapter_does_not_import_the_client():
    code = "import sys, syncpoint_adapters.kafka; sys.exit('confluent_kafka' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
