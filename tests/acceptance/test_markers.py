"""What exactly once needs besides kills: fencing, pruning, identities and redrives."""

import itertools
import time

import pytest

from syncpoint.adapter import Message
from syncpoint_adapters.rabbitmq import RabbitMQOptions
from syncpoint_adapters.stomp.dialects import spell
from tests.acceptance.resources import bodies
from tests.acceptance.workers import command
from tests.workspace import counts, warnings

SERVER_TARGETS = ["kafka", "activemq", "postgres"]


def test_stale_worker_cannot_commit_over_its_successor(route, rabbitmq, kafka, activemq, postgres):
    stale = {}
    for source, target in itertools.product([*SERVER_TARGETS, "rabbitmq"], SERVER_TARGETS):
        copying = route(source, [target], 30, delivery="exactly_once")
        hasty = {"rabbitmq": {"heartbeat": 2}, "activemq": {"heartbeat": 2}}
        copying.configure(**hasty, postgres={"url": f"{postgres.url}?application_name={copying.name}"})
        stale[copying] = copying.start(listen="30s", quantity=20).run_to(f"before commit of {target}", 2)
        stale[copying].freeze()
        if source == "postgres":
            # The kernel still answers for a stopped process. This is what a cut network comes to.
            end = "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = %s"
            assert postgres.rows(end, [copying.name])
    # Kafka to Kafka, made first, must wait for its transaction to time out.
    within_kafka, *others = stale
    for copying in (*others, within_kafka):
        copying.configure(state="another-host")
        report = copying.run(listen="60s", quantity=20)
        assert counts(report, "items") == (20, 20, 0, 0, 0), f"{copying}: {report.error}"
    for worker in stale.values():
        worker.thaw()
        worker.release()
    for copying, worker in stale.items():
        report = worker.finish()
        assert (report.status, counts(report, "items")) == ("failed", (20, 10, 0, 0, 10)), str(copying)
    assert [breach for copying in stale for breach in copying.breaches()] == []


def kept_markers(copying, kafka, activemq, postgres):
    """On ActiveMQ this counts segments, and destroys the log."""
    [topic] = [name for name in kafka.topics() if name.startswith(f"syncpoint.markers.{copying.name}")]
    latest = {record.key(): record.value() for record in kafka.records(topic)}
    assert len(latest) >= 30, "each burst has a marker"
    [(rows,)] = postgres.rows(
        "SELECT count(*) FROM syncpoint_markers WHERE log LIKE %s", [f"{copying.name}%"]
    )
    segments = activemq.drain(f"syncpoint.markers.{spell(copying.name)}.segments")
    assert segments
    return sum(value is not None for value in latest.values()), rows, len(segments)


def test_markers_are_dropped_once_their_source_has_settled(route, kafka, activemq, postgres):
    copying = route("local", SERVER_TARGETS, 30, delivery="exactly_once")
    assert copying.run(fetch_unit=1).bursts == 30
    assert kept_markers(copying, kafka, activemq, postgres) == (0, 0, 1)


def test_markers_for_rabbitmq_are_kept_for_their_window_and_then_dropped(
    route, rabbitmq, kafka, activemq, postgres
):
    copying = route("rabbitmq", SERVER_TARGETS, 30, delivery="exactly_once")
    copying.configure(rabbitmq={"marker_window": "1h"})
    assert copying.run(fetch_unit=1, quantity=30).bursts == 30
    assert postgres.rows(
        "SELECT count(*) FROM syncpoint_markers WHERE log LIKE %s", [f"{copying.name}%"]
    ) == [(30,)]
    copying.configure(rabbitmq={"marker_window": "200ms"})
    time.sleep(0.2)
    # The run's wait for its first message fills its only burst, and must show that the source has caught up.
    del copying.settings["inputs"]["items"]["listen"]
    copying.save()
    rabbitmq.publish(copying.input, bodies([31]), ["id-31"])
    assert copying.run(quantity=1).bursts == 1
    in_kafka, in_postgres, segments = kept_markers(copying, kafka, activemq, postgres)
    assert (in_kafka, in_postgres) == (1, 1)
    assert segments <= 2


def test_worker_keeps_the_markers_of_another_that_still_holds_its_messages(route, rabbitmq, postgres):
    copying = route("rabbitmq", ["postgres"], 20, errors="local", delivery="exactly_once", ordering="none")
    copying.configure(rabbitmq={"marker_window": "200ms"})
    stalled = copying.start(listen="30s", quantity=10).run_to("after commit of postgres")
    time.sleep(0.2)
    assert copying.run(listen="30s", quantity=10).status == "ok"
    stalled.kill()
    assert "repeats-skipped" in warnings(copying.run(listen="30s", quantity=10))
    assert copying.breaches() == []


def test_markers_outlast_the_time_that_rabbitmq_takes_to_miss_a_host():
    assert RabbitMQOptions(url="amqp://host").marker_window == 60
    assert RabbitMQOptions(url="amqp://host", heartbeat="5m").marker_window == 1200


def test_message_without_an_id_is_rejected_under_the_demand(route, rabbitmq, kafka):
    copying = route("rabbitmq", ["kafka"], 0, errors="rabbitmq", delivery="exactly_once")
    rabbitmq.publish(copying.input, bodies([1, 2, 3]), ["a", None, "c"])
    assert counts(copying.run(), "items") == (3, 2, 0, 1, 0)
    assert copying.read("kafka") == [1, 3]
    [rejected] = copying.space.messages(f"rabbitmq:{copying.error_queue}")
    assert rejected.body == b'{"n": 2}'
    assert "no message id, which delivery: exactly_once needs" in rejected.headers["syncpoint-error"]


def test_new_message_that_looks_like_an_earlier_one_is_not_skipped(route, rabbitmq, postgres):
    copying = route("rabbitmq", ["postgres"], 3, delivery="exactly_once")
    copying.drain()
    copying.resources["rabbitmq"].fill(copying.input, 3)
    copying.drain()
    assert copying.read("postgres") == [1, 2, 3, 1, 2, 3]


@pytest.mark.parametrize("source", ["rabbitmq", "activemq", "local"])
def test_redriven_message_is_not_taken_for_a_repeat(route, rabbitmq, activemq, kafka, source):
    # One marker covers the output and the rejection, and the kill leaves it in place.
    copying = route(source, ["kafka"], 10, errors="kafka", delivery="exactly_once")
    copying.start(listen="30s", quantity=10).run_to("after commit of kafka").kill()
    command(copying.space.folder, "errors", "redrive", f"kafka:{copying.error_queue}")
    copying.settings["outputs"]["kafka"]["body"] = {"n": "=item.n"}
    copying.save()
    # Only a message that was delivered before can be skipped, so this one must have been.
    copying.start(listen="30s", fetch_unit=11, quantity=11).run_to("before commit").kill()
    report = copying.run(listen="30s", fetch_unit=11, quantity=11)
    assert "repeats-skipped" in warnings(report)
    assert copying.read("kafka") == [1, 2, 3, 4, 5, 6, 8, 9, 10, 7]
    assert copying.read_errors() == [7]


def test_messages_that_share_an_id_but_not_a_body_both_arrive_through_a_kill(route, rabbitmq, postgres):
    """The second was only read ahead when the first committed, so it comes again as redelivered."""
    copying = route("rabbitmq", ["postgres"], 0, delivery="exactly_once")
    copying.space.put(f"rabbitmq:{copying.input}", [Message(body, id="same") for body in bodies([1, 2])])
    copying.start(fetch_unit=1).run_to("after commit of rabbitmq").kill()
    copying.drain()
    assert copying.read("postgres") == [1, 2]


@pytest.mark.parametrize("url", ["kafka://127.0.0.1", "stomp://127.0.0.1"])
def test_several_workers_are_refused_where_markers_have_one_writer(space, url):
    space.project({"broker": url})
    [problem] = space.problems("""
        map: copy
        delivery: exactly_once
        ordering: none
        workers: 2
        inputs:
          items: {from: "local:in", error_queue: "local:errors"}
        outputs:
          copy: {to: "broker:out"}
    """)
    assert "map.yaml:4:10: only one worker can write commit markers" in problem
