"""The shortcuts for whole bursts give what the way for one record gives."""

import random
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlsplit

import pytest
from confluent_kafka import Producer

from syncpoint.adapter import Message, Repeated
from syncpoint.adapter.columns import joined
from syncpoint_adapters.kafka.cluster import TopicRules
from syncpoint_adapters.kafka.fitting import _doubtful, _is_sound
from syncpoint_adapters.kafka.records import headers_of_each, pairs_as_read, to_headers
from tests.adapters.kafka.rig import ROOM, bodies, commit, numbered, take, take_all
from tests.adapters.kafka.test_reading import group_offsets, transaction
from tests.servers.process import wait_until

NAMES = ["a", "b", "größe", "", "syncpoint-id", "syncpoint-content-type", "syncpoint-types", "n" * 90]
TEXTS = ["", "x", "a\0b", "März", "t" * 130, "\U0001f600" * 40]
OTHERS = [None, 1, True, Decimal("1.50"), b"\xff", b"text", Repeated(["a", "b"]), ["a"], {"a": "b"}]
PROPERTIES = [
    None,
    {"content_type": "application/json"},
    {"timestamp": datetime(2026, 3, 2, tzinfo=UTC), "priority": 3},
]


def burst(seed, names=NAMES, texts=TEXTS):
    """Neighbours often share their headers or properties, as in a real burst."""
    chance, headers, properties = random.Random(seed), None, None
    for _ in range(300):
        if chance.random() < 0.7:
            values = texts if chance.random() < 0.7 else texts + OTHERS
            headers = {name: chance.choice(values) for name in chance.sample(names, chance.randrange(4))}
        if chance.random() < 0.3:
            properties = chance.choice(PROPERTIES)
        id, key = chance.choice([None, *texts]), chance.choice([None, *texts])
        yield Message(b"b" * chance.randrange(400), id=id, key=key, headers=headers, properties=properties)


@pytest.mark.parametrize("seed", range(10))
def test_headers_of_a_burst_are_those_of_each_message(seed):
    messages = list(burst(seed))
    for message, headers in zip(messages, headers_of_each(messages), strict=True):
        assert sorted(headers, key=repr) == sorted(to_headers(message), key=repr)


@pytest.mark.parametrize("seed", range(10))
def test_every_record_that_cannot_be_sent_gets_the_full_check(seed):
    messages = list(burst(seed, [*NAMES, "a\0", "\ud800"], [*TEXTS, "\ud800"]))
    rules = TopicRules(700, needs_key=False, compression="producer")
    unsound = [index for index, message in enumerate(messages) if not _is_sound(rules.safe_batch, message)]
    assert 0 < len(unsound) < len(messages)
    assert _doubtful(rules, messages) == unsound


def test_headers_that_go_on_as_they_were_read_are_those_of_each_message(rig):
    chance, name = random.Random(3), rig.topic()
    values = [None, b"", b"\xff", "März".encode(), b"t" * 300]
    sent = [[(chance.choice(NAMES[:3]), chance.choice(values)) for _ in range(n % 4)] for n in range(200)]
    producer = Producer({"bootstrap.servers": urlsplit(rig.server.url).netloc})
    for pairs in sent:
        producer.produce(name, b"b" * chance.randrange(400), chance.choice([None, b"k"]), headers=pairs)
    assert not producer.flush(30)
    source, parts = rig.source(rig.open(), name), []
    wait_until(lambda: parts.append(source.fetch(200, 0.1, ROOM)) or len(joined(parts)) == 200, "all records")
    messages = joined(parts)
    assert [pairs or [] for pairs in pairs_as_read(messages)] == sent
    for limit in (700, 1000, 100_000):
        rules = TopicRules(limit, needs_key=False, compression="producer")
        unsound = [at for at, message in enumerate(messages[:]) if not _is_sound(rules.safe_batch, message)]
        assert (_doubtful(rules, messages[:]), bool(unsound)) == (unsound, limit < 100_000)
    for message, headers in zip(messages[:], headers_of_each(messages), strict=True):
        assert sorted(headers, key=repr) == sorted(to_headers(message), key=repr)


def copying(rig, name):
    session, copy = rig.open(), rig.topic()
    source, target = rig.source(session, name), rig.target(session, copy)
    return session, source, lambda messages: target.put(copy, messages)


@pytest.mark.parametrize("count", [620, 2000], ids=["up to the end", "short of the end"])
def test_records_read_ahead_during_a_commit_are_not_consumed_by_it(rig, count):
    name = rig.topic()
    transaction(rig, name, numbered(range(count))).commit_transaction(60)
    session, source, put = copying(rig, name)
    put(take(source, 600))
    commit(session)
    wait_until(lambda: group_offsets(rig) == {0: 600}, "the first commit's offset")
    assert source.backlog() >= count - 600
    put(take(source, 5))
    commit(session)
    wait_until(lambda: group_offsets(rig) == {0: 605}, "the second commit's offset")
    assert bodies(take_all(source)) == numbered(range(605, count))


@pytest.mark.parametrize("each", [120, 1000], ids=["up to the end", "short of the end"])
def test_rollback_after_reading_ahead_keeps_each_partitions_place(rig, each):
    name = rig.topic(partitions=3)
    for partition in range(3):
        rig.server.publish(name, numbered(range(each)), partition=partition)
    session, source, put = copying(rig, name)
    put(take(source, 300))
    session.prepare()
    source.backlog()
    session.rollback()
    again = take_all(source)
    for partition in range(3):
        assert bodies(m for m in again if m.position.partition == partition) == numbered(range(each))
