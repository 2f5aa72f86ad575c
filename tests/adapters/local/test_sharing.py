import multiprocessing
import os
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from syncpoint.adapter import Message, Unavailable
from syncpoint_adapters.local import source as source_module
from syncpoint_adapters.local.notifier import Notifier
from tests.adapters.local.conftest import Space

ROOM = 2**30
SPAWN = multiprocessing.get_context("spawn")


def fetch(source, limit=100, wait=0):
    return [(message.body, message.redelivered) for message in source.fetch(limit, wait, ROOM)]


def trade(folder, worker, start):
    """Put 200 messages on q, and move as many from q to done."""
    space = Space(folder)
    with space.sessions:
        start.wait(60)
        session, source = space.input()
        _, target = space.output(session)
        for burst in range(20):
            target.put("q", [Message(b"%d-%d-%d" % (worker, burst, n)) for n in range(10)])
            session.commit()
            source.fetch(3, 0, ROOM)
            session.rollback()
            left = 10
            while left:
                moved = source.fetch(left, 60, ROOM)
                target.put("done", moved)
                session.commit()
                left -= len(moved)


def hold(folder, holding):
    _, source = Space(folder).input()
    source.fetch(2, 0, ROOM)
    holding.set()
    signal.pause()


def test_processes_and_threads_that_create_one_store_move_each_message_once(space):
    start = SPAWN.Barrier(5)
    children = [SPAWN.Process(target=trade, args=(space.folder, n, start), daemon=True) for n in range(2)]
    for child in children:
        child.start()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda n: trade(space.folder, n, start), range(2, 5)))
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert space.bodies() == []
    space.sql("UPDATE entries SET queue = 'q'")
    sent = [b"%d-%d-%d" % (worker, burst, n) for worker in range(5) for burst in range(20) for n in range(10)]
    assert sorted(space.bodies()) == sorted(sent)


def test_killed_consumers_messages_are_free_at_once_and_only_they_are_redelivered(space):
    space.send(b"1", b"2", b"3", b"4")
    holding = SPAWN.Event()
    child = SPAWN.Process(target=hold, args=(space.folder, holding), daemon=True)
    child.start()
    try:
        assert holding.wait(60)
        _, source = space.input()
        assert source.backlog() == 2
        assert fetch(source, 1) == [(b"3", False)]
    finally:
        os.kill(child.pid, signal.SIGKILL)
        child.join()
    assert source.backlog() == 3
    assert space.bodies() == [b"1", b"2", b"4"]
    assert fetch(source) == [(b"1", True), (b"2", True), (b"4", False)]
    space.send(b"5")
    assert fetch(space.input()[1]) == [(b"5", False)]
    assert len(list(space.state.rglob("holder-*"))) == 2


@pytest.mark.parametrize("news", ["commit", "rollback"])
def test_waiting_consumer_is_woken_without_looking_again(space, monkeypatch, news):
    monkeypatch.setattr(source_module, "_LOOK_SECONDS", 3600)
    space.send(b"held")
    rival, source = space.input()
    fetch(source)
    _, source = space.input()
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(fetch, source, wait=60)
        with pytest.raises(TimeoutError):
            waiting.result(0.1)
        rival.rollback() if news == "rollback" else space.send(b"new")
        assert waiting.result(30) == [(b"held", True) if news == "rollback" else (b"new", False)]


def test_peek_leaves_messages_undelivered_and_free(space):
    space.send(b"1")
    assert fetch(space.input(keep=True)[1]) == [(b"1", False)]
    assert fetch(space.input()[1]) == [(b"1", False)]


def test_messages_from_before_a_reboot_count_as_redelivered(space, monkeypatch):
    space.send(b"before")
    monkeypatch.setattr(source_module, "current_boot", lambda: "another boot")
    assert [message.redelivered for message in space.peek()] == [True]
    space.send(b"after")
    assert fetch(space.input()[1]) == [(b"before", True), (b"after", False)]


def test_open_transaction_blocks_no_other_writer(space):
    space.send(b"1")
    session, source = space.input()
    fetch(source)
    space.output(session)[1].put("q", [Message(b"3")])
    session.markers("log").lock()
    session.prepare()
    other, target = space.output(space.open(deadline="50ms"))
    target.put("q", [Message(b"2")])
    other.commit()
    session.commit()
    assert space.bodies() == [b"2", b"3"]


def test_consumer_whose_lock_was_deleted_cannot_commit_over_its_successor(space):
    space.send(b"1")
    stale, source = space.input()
    fetch(source)
    space.output(stale)[1].put("q", [Message(b"from the stale one")])
    next(space.state.rglob("holder-*")).unlink()
    successor, other = space.input()
    assert fetch(other) == [(b"1", True)]
    for call in (source.verify, stale.commit):
        with pytest.raises(Unavailable, match="another consumer"):
            call()
    successor.close()
    assert space.bodies() == [b"1"]


def test_priority_and_expiry_are_carried_but_not_acted_on(space):
    sent = [{"priority": 0, "expiry": 0}, {"priority": 9, "expiry": 1}]
    space.send(*(Message(b"", properties=properties) for properties in sent))
    assert [message.properties for message in space.peek()] == sent


def test_both_selectors_must_match(space):
    space.send(
        *(Message(f"{i}{c}".encode(), id=i, properties={"correlation_id": c}) for i in "ab" for c in "xy")
    )
    assert fetch(space.input(settings={"message_id": "b", "correlation_id": "x"})[1]) == [(b"bx", False)]


@pytest.mark.parametrize("keep", [True, False])
def test_fetch_reads_no_body_beyond_its_room(space, keep):
    space.send(b"small", *[bytes(10**6)] * 3)
    _, source = space.input(keep=keep)
    tracemalloc.start()
    try:
        assert len(source.fetch(100, 0, 5)) == 1
        assert tracemalloc.get_traced_memory()[1] < 500_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("card", [{}, {"keep": True}, {"settings": {"correlation_id": "last"}}])
def test_work_of_a_fetch_does_not_grow_with_what_is_in_front(space, card):
    space.send(*[b""] * 10_000, Message(b"wanted", properties={"correlation_id": "last"}))
    space.input()[1].fetch(4000, 0, ROOM)
    session, source = space.input(**card)
    if "settings" not in card:
        source.fetch(6000, 0, ROOM)
    steps = []
    session._store.created().set_progress_handler(lambda: steps.append(1), 1)
    assert fetch(source) == [(b"wanted", False)]
    assert 0 < len(steps) < 2000


def test_waiting_consumer_finds_a_message_whose_writer_died_before_ringing(space, monkeypatch):
    monkeypatch.setattr(Notifier, "notify", lambda self, queue: None)
    _, source = space.input()
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(fetch, source, wait=60)
        with pytest.raises(TimeoutError):
            waiting.result(0.1)
        space.send(b"1")
        assert waiting.result(30) == [(b"1", False)]
