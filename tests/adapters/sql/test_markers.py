import threading
from concurrent.futures import ThreadPoolExecutor

from syncpoint.adapter import AdapterError, Unavailable
from tests.adapters.sql.databases import ROOM, messages, target_card

A = "a" * 32


def test_sessions_that_race_to_create_the_table_all_succeed(db):
    sessions = [db.open() for _ in range(4)]
    start = threading.Barrier(len(sessions))

    def open_log(session):
        start.wait()
        return session.markers("log").read(everything=True)

    with ThreadPoolExecutor(len(sessions)) as threads:
        assert list(threads.map(open_log, sessions)) == [{}] * 4


def test_table_outlives_the_transaction_that_was_open_when_it_was_made(db):
    db.numbered("jobs", 1)
    session, source = db.queue("jobs")
    source.fetch(1, 0, ROOM)
    log = session.markers("log")
    session.rollback()
    assert log.read(everything=True) == {}


def test_second_commit_of_one_marker_fails_with_its_rows(db):
    db.numbered("t", 0)
    for n in (1, 2):
        session = db.open()
        target, log = session.target(target_card("t")), session.markers("log")
        log.lock()
        target.put("t", messages([{"id": n}]))
        log.write({A: b""}, [])
        if n == 1:
            session.commit()
    db.fails(Unavailable, session.commit, "already committed")
    session.close()
    assert db.column("SELECT id FROM t") == [1]


def test_lock_outlives_a_restore_and_ends_with_the_transaction(pg):
    pg.numbered("t", 0)
    session = pg.open()
    target, log = session.target(target_card("t")), session.markers("log")
    session.savepoint()
    target.put("t", messages([{"id": 1}]))
    log.lock()
    session.restore()
    assert pg.fails(Unavailable, pg.open(deadline="1s").markers("log").lock).cause == "timeout"
    pg.open().markers("another").lock()
    session.commit()
    pg.open().markers("log").lock()


def test_many_markers_are_added_and_dropped_at_once(db):
    session = db.open()
    log = session.markers("log")
    markers = {f"{n:032x}": b"%d" % n for n in range(1000)}
    for add, drop in [(markers, []), ({}, list(markers)[1:])]:
        log.lock()
        log.write(add, drop)
        session.commit()
    assert log.read(everything=True) == {"0" * 32: b"0"}


def test_newer_version_is_refused(db):
    session = db.open()
    log = session.markers("log")
    log.write({A: b""}, [])
    session.commit()
    db.execute("UPDATE syncpoint_markers SET version = 2")
    db.fails(AdapterError, lambda: db.open().markers("log"), "version 2.*Upgrade")
    db.fails(AdapterError, lambda: log.read(everything=False), "version 2.*Upgrade")
