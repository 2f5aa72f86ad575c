from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from syncpoint.adapter import AdapterError, OutcomeUnknown, Unavailable
from tests.adapters.sql.databases import ROOM, messages, source_card, target_card
from tests.servers.process import wait_until


def writer(db, **options):
    session = db.open(**options)
    target = session.target(target_card("t"))
    return session, lambda *ns: target.put("t", messages({"id": n} for n in ns))


def on_insert(pg, body):
    pg.execute(f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; RETURN NULL; END$$")
    pg.execute("CREATE TRIGGER x AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()")


def test_killed_server_blames_nobody_and_keeps_only_what_committed(pg):
    pg.numbered("t", 0)
    pg.numbered("jobs", 1)
    session, put = writer(pg)
    put(1)
    session.commit()
    put(2)
    _, source = pg.queue("jobs")
    source.fetch(1, 0, ROOM)
    pg.server.kill()
    try:
        pg.fails(Unavailable, lambda: put(3))
        pg.fails(Unavailable, session.commit)
        pg.fails(Unavailable, source.verify)
        assert pg.fails(Unavailable, pg.open).cause == "refused"
    finally:
        pg.server.start()
    assert pg.column(f"SELECT id FROM {pg.schema}.t") == [1]
    assert len(pg.queue("jobs")[1].fetch(1, 0, ROOM)) == 1


def test_connection_lost_during_commit_is_unknown(pg):
    pg.numbered("t", 0)
    session, put = writer(pg)
    put(1)
    session.prepare()
    pg.backends("pg_terminate_backend(pid, 60000)")
    pg.fails(OutcomeUnknown, session.commit)


def test_connection_lost_before_prepare_is_a_certain_failure(pg):
    pg.numbered("t", 0)
    session, put = writer(pg)
    put(1)
    pg.backends("pg_terminate_backend(pid, 60000)")
    pg.fails(Unavailable, session.prepare)


def test_every_call_to_a_frozen_server_ends_at_the_deadline(pg):
    pg.numbered("t", 1)
    (committing, put), (_, putting), (closing, other) = (writer(pg, deadline="2s") for _ in range(3))
    put(2)
    other(3)
    _, source = pg.queue("t", deadline="2s")
    calls = [lambda: putting(4), lambda: source.fetch(1, 0, ROOM), lambda: pg.open(deadline="2s")]
    with ThreadPoolExecutor(5) as threads, pg.server.frozen():
        commit, close, *others = map(threads.submit, [committing.commit, closing.close, *calls])
        assert type(commit.exception(60)) is OutcomeUnknown
        assert close.exception(60) is None
        assert [call.exception(60).cause for call in others] == ["timeout"] * 3


def test_deadlock_blames_nobody(pg):
    pg.numbered("t", 0)
    pg.url = pg.url.replace("options=", "options=-cdeadlock_timeout%3D50ms%20")
    first, second = writer(pg), writer(pg)
    first[1](1)
    second[1](2)

    def cross(session, put, key):
        with closing(session):
            put(key)

    with ThreadPoolExecutor(2) as threads:
        errors = [
            call.exception() for call in (threads.submit(cross, *first, 2), threads.submit(cross, *second, 1))
        ]
    [error] = filter(None, errors)
    assert type(error) is Unavailable
    assert "deadlock" in str(error)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [("serialization_failure", "lost"), ("disk_full", "full"), ("lock_not_available", "timeout")],
)
def test_servers_trouble_blames_nobody(pg, condition, cause):
    pg.numbered("t", 0)
    on_insert(pg, f"RAISE {condition}")
    assert pg.fails(Unavailable, lambda: writer(pg)[1](1)).cause == cause


def test_lock_that_outlasts_the_deadline_blames_nobody(db):
    db.numbered("t", 0)
    _, put = writer(db, deadline="1s")
    writer(db)[1](1)
    assert db.fails(Unavailable, lambda: put(1)).cause == "timeout"
    if hasattr(db, "server"):
        wait_until(lambda: "Lock" not in db.backends("wait_event_type"), "the server to give up too")


def test_endless_sqlite_query_ends_at_the_deadline(lite):
    query = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    source = lite.open(deadline="200ms").source(source_card("q", keep=True, query=query))
    assert lite.fails(Unavailable, lambda: source.fetch(1, 0, ROOM)).cause == "timeout"


def test_full_sqlite_file_blames_nobody(lite):
    lite.numbered("t", 0)
    session, put = writer(lite)
    session._database.execute("PRAGMA max_page_count = 3")
    assert lite.fails(Unavailable, lambda: put(*range(5000))).cause == "full"
    lite.fails(Unavailable, session.commit)


def test_table_that_is_dropped_is_missing(db):
    db.numbered("t", 0)
    _, put = writer(db)
    db.execute("DROP TABLE t")
    assert db.fails(Unavailable, lambda: put(1)).cause == "missing"


def test_missing_privileges_fail_the_card_when_it_is_opened(pg):
    pg.numbered("t", 1)
    role = pg.schema
    pg.execute(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {role} TO {role}; GRANT SELECT ON t TO {role}")
    pg.url = pg.url.replace("options=", f"options=-crole%3D{role}%20")
    try:
        assert len(pg.read("t")) == 1
        for action in (lambda: writer(pg), lambda: pg.queue("t"), lambda: pg.open().markers("log")):
            pg.fails(AdapterError, action, "permission denied")
    finally:
        pg.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")
