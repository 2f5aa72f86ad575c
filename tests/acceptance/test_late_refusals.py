"""A record that Kafka refuses only as the burst commits, because its topic's limit was lowered in mid-run."""

import pytest

from tests.acceptance.resources import bodies
from tests.adapters.kafka.rig import noise
from tests.workspace import counts

LARGE = 15
OTHERS = [n for n in range(1, 31) if n != LARGE]


def refusing(route, kafka, source, targets, errors, **settings):
    """The route, and a worker that has committed one burst and will meet the large record in its next."""
    copying = route(source, targets, 0, errors=errors, **settings)
    copying.space.put(f"{source}:{copying.input}", bodies(range(1, 31)))
    for kind in targets:
        copying.settings["outputs"][kind]["body"] = {"n": "=item.n"}
    copying.settings["outputs"]["kafka"]["body"]["text"] = f'="{noise(3000)}" if item.n == {LARGE} else ""'
    copying.save()
    worker = copying.start(listen="30s", quantity=30).run_to(f"after commit of {source}")
    kafka.set_limit(copying.queue("kafka"), 2000)
    return copying, worker


def assert_rejected_alone(copying):
    [rejected] = copying.space.messages(f"{copying.errors}:{copying.error_queue}")
    assert [rejected.body] == bodies([LARGE])
    assert "max.message.bytes" in rejected.headers["syncpoint-error"]
    assert "syncpoint-partial" not in rejected.headers
    assert {kind: copying.read(kind) for kind in copying.targets} == dict.fromkeys(copying.targets, OTHERS)


@pytest.mark.parametrize("errors", ["rabbitmq", "kafka"])
def test_late_refusal_leaves_no_trace_in_any_output(route, every_server, kafka, errors):
    targets = ["rabbitmq", "postgres", "activemq", "kafka", "local"]
    copying, worker = refusing(route, kafka, "rabbitmq", targets, errors)
    report = worker.finish()
    assert (report.status, counts(report, "items")) == ("ok", (30, 29, 0, 1, 0)), report.error
    assert {output.written for output in report.outputs.values()} == {29}
    assert_rejected_alone(copying)


def test_late_refusal_names_the_file_that_keeps_the_record(route, kafka):
    copying, worker = refusing(route, kafka, "local", ["file", "kafka"], "local")
    assert counts(worker.finish(), "items") == (30, 29, 0, 1, 0)
    [rejected] = copying.space.messages(f"local:{copying.error_queue}")
    assert rejected.headers["syncpoint-partial"] == "file"
    assert (copying.read("file"), copying.read("kafka")) == (list(range(1, 31)), OTHERS)


def test_kill_after_a_late_refusal_doubles_nothing(route, every_server, kafka):
    targets = ["postgres", "activemq", "kafka"]
    copying, worker = refusing(route, kafka, "rabbitmq", targets, "kafka", delivery="exactly_once")
    worker.run_to("before commit of rabbitmq").kill()
    copying.drain()
    assert_rejected_alone(copying)


def test_late_refusal_inside_a_native_transaction_rejects_the_record_by_the_next_run(route, kafka):
    copying, worker = refusing(route, kafka, "kafka", ["kafka"], "kafka")
    report = worker.finish()
    assert (report.status, counts(report, "items")) == ("failed", (20, 10, 0, 0, 10))
    assert "max.message.bytes" in report.error
    copying.drain()
    assert_rejected_alone(copying)
