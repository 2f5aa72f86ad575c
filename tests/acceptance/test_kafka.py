"""Maps on Kafka: several workers, aborted records and records that a topic refuses."""

import json

from confluent_kafka import Producer

from tests.acceptance.resources import bodies
from tests.adapters.kafka.rig import noise
from tests.servers.process import wait_until
from tests.workspace import counts


def test_second_worker_joins_and_is_killed_and_each_record_arrives_once(route, kafka):
    copying = route("kafka", ["kafka"], 0, errors="kafka", ordering="none")
    copying.input += "_by_four"
    copying.settings["inputs"]["items"]["from"] = f"kafka:{copying.input}"
    copying.save()
    kafka.declare(copying.input, partitions=4)
    for partition in range(4):
        kafka.publish(copying.input, bodies(range(1 + partition, 10_001, 4)), partition=partition)
    copying.count = 10_000

    first = copying.start(fetch_unit=10, listen="30s").run_to("after commit")
    second = copying.start(fetch_unit=100, listen="30s")
    # The group rebalances only while its first member goes on fetching.
    wait_until(lambda: first.run_to("after commit") and second.has_news(), "the second worker to get records")
    second.run_to("after commit", 2).run_to("before commit")
    first.run_to("after commit", 3)
    second.kill_within(0.002)
    first.run_to("after commit", 3).kill()
    copying.drain()
    assert copying.breaches() == []


def test_ten_committed_and_five_aborted_records_give_ten_and_the_run_ends(route, kafka):
    copying = route("kafka", ["local"], 0)
    producer = kafka.transactional_producer(copying.name)
    producer.list_topics(copying.input, 60)
    for numbers, end in (
        (range(1, 11), producer.commit_transaction),
        (range(11, 16), producer.abort_transaction),
    ):
        producer.begin_transaction()
        for body in bodies(numbers):
            producer.produce(copying.input, body)
        producer.flush(60)
        end(60)
    assert len(kafka.drain(copying.input)) == 10
    assert [value["n"] for value in copying.space.values(f"kafka:{copying.input}")] == list(range(1, 11))
    assert counts(copying.run(fetch_unit=100), "items") == (10, 10, 0, 0, 0)
    assert copying.read("local") == list(range(1, 11))


def test_rules_and_reasons_give_a_records_partition_and_offset(route, kafka):
    copying = route("kafka", ["local"], 7, errors="local")
    copying.settings["outputs"]["local"]["body"]["at"] = "=meta(item).position"
    copying.save()
    [rejection] = copying.run().rejections
    assert "partition 0, offset 6" in rejection.reason
    places = [value["at"] for value in copying.space.values(f"local:{copying.queue('local')}")]
    assert places == [{"partition": 0, "offset": offset} for offset in range(6)]


def test_only_the_record_that_is_too_large_for_the_topic_is_rejected(route, kafka):
    copying = route("kafka", ["kafka"], 0, errors="kafka")
    small = f"{copying.name}_small"
    kafka.declare(small, config={"max.message.bytes": 2000})
    copying.settings["outputs"]["kafka"] = {"to": f"kafka:{small}"}
    copying.save()
    sent = [json.dumps({"n": n, "text": noise(5000 if n == 37 else 500)}).encode() for n in range(1, 101)]
    kafka.publish(copying.input, sent)
    assert counts(copying.run(fetch_unit=50), "items") == (100, 99, 0, 1, 0)
    assert kafka.drain(small) == sent[:36] + sent[37:]
    [rejected] = kafka.records(copying.error_queue)
    assert rejected.value() == sent[36]
    assert b"max.message.bytes" in dict(rejected.headers())["syncpoint-error"]


def test_records_that_fit_only_compressed_reach_the_output_and_the_error_topic(route, kafka):
    copying = route("kafka", ["kafka"], 0, errors="kafka")
    output = {"to": f"kafka:{copying.queue('kafka')}", "for": "item in items", "where": "item.n > 0"}
    copying.settings["outputs"]["kafka"] = output
    copying.save()
    good, broken = json.dumps({"n": 1, "text": "x" * 2**21}).encode(), b"{" + b"x" * 2**21
    producer = Producer(kafka.settings({"compression.type": "gzip", "message.max.bytes": 2**22}))
    for body in (good, broken, *bodies([2])):
        producer.produce(copying.input, body)
    assert producer.flush(60) == 0
    assert counts(copying.run(fetch_unit=50), "items") == (3, 2, 0, 1, 0)
    assert kafka.drain(copying.queue("kafka")) == [good, *bodies([2])]
    assert kafka.drain(copying.error_queue) == [broken]
