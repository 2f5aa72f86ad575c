"""Several members of one group: joining, leaving, stalling and dying."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from syncpoint.adapter import AdapterError, Message, Unavailable
from tests.adapters.kafka.rig import ROOM, bodies, commit, numbered, take, take_all
from tests.adapters.kafka.worker import worker
from tests.servers.process import wait_until


def spread(rig, count, partitions):
    name = rig.topic(partitions=partitions)
    for partition in range(partitions):
        rig.server.publish(name, numbered(range(partition, count, partitions)), partition=partition)
    return name


def copier(rig, origin, name, **options):
    """A function that copies one burst and returns its size, and its session."""
    session = rig.open(**options)
    source, target = rig.source(session, origin), rig.target(session, name)

    def copy(limit):
        held = source.fetch(limit, 0, ROOM)
        target.put(name, [Message(message.body) for message in held])
        commit(session)
        return len(held)

    return copy, session


def test_second_worker_joins_and_is_killed_and_each_record_arrives_once(rig):
    origin, name = spread(rig, 10_000, 4), rig.topic(partitions=4)
    copy, _ = copier(rig, origin, name, session_timeout=6)
    copied = copy(100)
    options = {"folder": rig.folder / "other-host", "transaction_timeout": 3, "commits": 2}
    with worker(rig, origin, name, **options) as second, ThreadPoolExecutor(1) as thread:
        prepared = thread.submit(second.stdout.readline)
        while not prepared.done():
            copied += copy(1)
        assert prepared.result() == "prepared\n"
    wait_until(lambda: not copy(1000) and rig.group_state() == ("STABLE", 1), "the group to miss the worker")
    while copy(1000):
        pass
    assert sorted(rig.server.drain(name), key=int) == numbered(range(10_000))


def test_run_straight_after_a_killed_one_ends_its_transaction_and_finds_all_the_rest(rig):
    origin, name = spread(rig, 400, 2), rig.topic()
    # Only fencing can end this transaction before the deadline.
    with worker(rig, origin, name, commits=1, transaction_timeout="10m") as killed:
        assert killed.stdout.readline() == "prepared\n"
    copy, _ = copier(rig, origin, name)
    while copy(1000):
        pass
    assert sorted(rig.server.drain(name), key=int) == numbered(range(400))


def test_worker_finishes_its_commit_before_a_newcomer_gets_its_partitions(rig):
    origin, name = spread(rig, 40, 2), rig.topic()
    first = rig.open()
    source, target = rig.source(first, origin), rig.target(first, name)
    held = take(source, 5)
    told_to_wait, go_on = threading.Event(), threading.Event()

    def join():
        session = rig.open()
        newcomer = rig.source(session, origin)
        # This returns only after the session timeout, so the holder is also shown to outlast that.
        found = newcomer.fetch(100, 0, ROOM), [code for code, _ in session.take_warnings()]
        told_to_wait.set()
        go_on.wait(60)
        wait_until(lambda: newcomer.fetch(1, 0.1, ROOM), "the newcomer's share")
        session.close()
        return found

    with ThreadPoolExecutor(1) as thread:
        joined = thread.submit(join)
        try:
            assert told_to_wait.wait(60)
            assert rig.group_state() == ("PREPARING_REBALANCING", 2)
            held += take(source, 5)
            source.verify()
            target.put(name, held)
            commit(first)
        finally:
            go_on.set()
        while not joined.done():
            source.fetch(1, 0, ROOM)
            first.rollback()
        assert joined.result() == ([], ["group-busy"])
    assert sorted(rig.server.drain(name) + bodies(rig.waiting(origin)), key=int) == numbered(range(40))


def test_member_with_no_partitions_says_empty_and_takes_over_when_the_other_leaves(rig):
    origin = rig.topic(numbered(range(3)))
    opened = threading.Barrier(2)
    settled = threading.Barrier(2)

    def run():
        session = rig.open()
        source = rig.source(session, origin)
        opened.wait(60)
        while True:
            together = rig.group_state() == ("STABLE", 2)
            found = bodies(source.fetch(1, 0, ROOM))
            session.rollback()
            if together:
                break
        settled.wait(60)
        if found:
            session.close()
            return found
        return bodies(take(source, 3))

    with ThreadPoolExecutor(2) as threads:
        results = [threads.submit(run) for _ in range(2)]
        assert sorted(result.result() for result in results) == [[b"0"], numbered(range(3))]


@pytest.mark.parametrize("with_output", [False, True])
def test_dropped_worker_cannot_verify_or_commit(rig, with_output):
    origin, name = rig.topic(numbered(range(3))), rig.topic()
    stale = rig.open(session_timeout="1s", client={"max.poll.interval.ms": 1000})
    source, target = rig.source(stale, origin), rig.target(stale, name)
    held = take(source, 3)
    wait_until(lambda: rig.group_state() == ("EMPTY", 0), "the worker to be dropped")
    successor = rig.source(rig.open(), origin)
    assert bodies(take(successor, 3)) == bodies(held)
    successor.verify()
    if with_output:
        target.put(name, held)
    for call in (source.verify, stale.commit):
        with pytest.raises(Unavailable, match="took") as raised:
            call()
        assert raised.value.cause == "lost"
    stale.close()
    assert rig.server.drain(name) == []
    assert bodies(rig.waiting(origin)) == bodies(held)


def test_second_card_can_join_while_the_first_holds_records(rig):
    names = [rig.topic(numbered(range(4))) for _ in range(2)]
    first, second = rig.open(), rig.open()
    holder = rig.source(first, names[0])
    assert bodies(take(holder, 2)) == numbered([0, 1])
    assert bodies(take_all(rig.source(second, names[1]))) == numbered(range(4))
    assert bodies(take(holder, 1)) == numbered([2])
    holder.verify()
    commit(first)
    commit(second)
    assert [bodies(rig.waiting(name)) for name in names] == [numbered([3]), []]


def test_transactional_ids_are_reused_and_never_shared(rig):
    name = rig.topic()
    for turn in range(3):
        sessions = [rig.open(), rig.open()]
        for session in sessions:
            rig.target(session, name).put(name, [Message(b"%d" % turn)])
        for session in sessions:
            commit(session)
            session.close()
    assert len(rig.server.drain(name)) == 6
    leases = sorted(rig.folder.glob("state/kafka/*/*"))
    assert len(leases) == 2
    leases[0].write_text("2 free\n")
    with pytest.raises(AdapterError, match="newer Syncpoint"):
        rig.target(rig.open(), name)
