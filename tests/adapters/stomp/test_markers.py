import random
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from syncpoint.adapter import AdapterError, OutcomeUnknown, Unavailable
from tests.adapters.stomp.broker import commit, put
from tests.adapters.stomp.proxy import Proxy
from tests.servers.process import wait_until


@pytest.fixture
def name():
    return secrets.token_hex(6)


def opened(amq, name, **options):
    """Waits, as the engine does, for the broker to notice that the last writer is gone."""

    def attempt():
        session = amq.open(**options)
        try:
            return session, session.markers(name)
        except Unavailable:
            session.close()

    return wait_until(attempt, "the marker log")


def write(session, log, add, drop=()):
    log.write(add, drop)
    commit(session)


def stored(amq, name, queue):
    return amq.server.drain_frames(f"syncpoint.markers.{name}.{queue}")


def tokens(amq, name):
    return [body for headers, body in stored(amq, name, "token") if "syncpoint-format" in headers]


def test_log_matches_a_dictionary_through_rollbacks_and_new_writers(amq, name):
    chance, expected = random.Random(1), {}
    session, log = opened(amq, name)
    for step in range(150):
        add = {f"{chance.randrange(12):032x}": chance.randbytes(8) for _ in range(chance.randrange(3))}
        drop = sorted({f"{chance.randrange(10):032x}" for _ in range(3)} - add.keys())
        if step % 13 == 12:
            log.write(add, [*drop, "absent"])
            session.prepare()
            session.rollback()
            continue
        write(session, log, add, drop)
        expected = {marker: data for marker, data in expected.items() if marker not in drop} | add
        if step % 37 == 36:
            session.close()
            session, log = opened(amq, name)
        assert log.read(everything=True) == expected


def test_commit_sends_only_its_own_markers_and_a_long_log_is_read_back(amq, name):
    markers, sent = {f"{n:032x}": bytes(1000) for n in range(450)}, []
    with Proxy(amq.server.url, up=lambda data: sent.append(len(data)) or data) as proxy:
        session, log = opened(amq, name, url=proxy.url)
        for marker, data in markers.items():
            write(session, log, {marker: data})
        session.close()
    assert sum(sent) < 450 * 2500
    session, log = opened(amq, name)
    assert log.read(everything=True) == markers
    write(session, log, {}, list(markers))
    session.close()
    assert len(stored(amq, name, "segments")) == 1


def test_marker_that_lives_long_does_not_keep_later_segments(amq, name):
    session, log = opened(amq, name)
    write(session, log, {"old": b"stays"})
    for n in range(100):
        write(session, log, {str(n): b""}, [str(n - 1)])
    session.close()
    session, log = opened(amq, name)
    assert log.read(everything=True) == {"old": b"stays", "99": b""}
    session.close()
    assert len(stored(amq, name, "segments")) <= 21


def test_sessions_that_race_to_create_a_log_make_one_token(amq, name):
    def attempt(session):
        try:
            return session.markers(name)
        except Unavailable:
            return None

    sessions = [amq.open() for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert sum(log is not None for log in threads.map(attempt, sessions)) <= 1
    amq.close()
    opened(amq, name)[0].close()
    assert len(tokens(amq, name)) == 1


@pytest.mark.parametrize("after_server", [False, True])
@pytest.mark.parametrize("command", ["SEND", "COMMIT"])
def test_death_during_creation_leaves_a_log_with_one_token(amq, name, command, after_server):
    with Proxy(amq.server.url) as proxy:
        proxy.cut_at(command, after_server=after_server)
        with pytest.raises(Unavailable):
            amq.open(proxy.url).markers(name)
    session, log = opened(amq, name)
    write(session, log, {"a": b"1"})
    session.close()
    assert len(tokens(amq, name)) == 1


@pytest.mark.parametrize("how", ["cut off", "rolled back"])
def test_stale_writer_cannot_commit_over_its_successor(amq, name, how):
    queue = amq.queue()
    with Proxy(amq.server.url) as proxy:
        stale, log = opened(amq, name, url=proxy.url)
        write(stale, log, {"a": b"1"})
        put(stale, queue, [b"given up"])
        proxy.cut() if how == "cut off" else stale.rollback()
        opened(amq, name)[0].close()
        put(stale, queue, [b"stale"])
        with pytest.raises((Unavailable, OutcomeUnknown)):
            write(stale, log, {"b": b"2"})
        stale.close()
    assert amq.server.drain(queue) == []
    assert opened(amq, name)[1].read(everything=True) == {"a": b"1"}


def test_purged_markers_are_reported_and_a_deleted_token_starts_afresh(amq, name):
    session, log = opened(amq, name)
    write(session, log, {"a": b"1"})
    session.close()
    stored(amq, name, "segments")
    with pytest.raises(Unavailable, match="markers are missing"):
        amq.open(deadline=1.5).markers(name)
    amq.close()
    stored(amq, name, "token")
    assert opened(amq, name)[1].read(everything=True) == {}


def test_newer_format_is_refused(amq, name):
    amq.server.publish(f"syncpoint.markers.{name}.token", [b"?"], {"syncpoint-format": "2"})
    with pytest.raises(AdapterError, match="newer format"):
        amq.open().markers(name)
