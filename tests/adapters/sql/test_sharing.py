"""A database that is shared through a pooler, or with another role."""

from itertools import cycle

import pytest

from syncpoint.adapter import AdapterError

PROCESS = "syncpoint_adapters.sql.postgres.pooling._process"


@pytest.mark.parametrize("processes", [[-1], [-1, -2]], ids=["latest first", "in turn"])
def test_pooler_that_shares_sessions_is_refused(pg, monkeypatch, processes):
    answers = cycle(processes)
    monkeypatch.setattr(PROCESS, lambda _: next(answers))
    pg.fails(AdapterError, pg.open, "session mode")


def test_pooler_in_session_mode_is_used(pg, monkeypatch):
    pg.numbered("t", 0)
    monkeypatch.setattr(PROCESS, lambda connection: -connection.info.backend_pid)
    assert pg.write("t", [{"id": 1}]) == {}


def test_second_role_is_told_the_grant_that_lets_it_keep_markers(pg):
    pg.open().markers("first")
    role = pg.schema
    pg.execute(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {role} TO {role}")
    pg.url = pg.url.replace("options=", f"options=-crole%3D{role}%20")
    try:
        error = pg.fails(AdapterError, lambda: pg.open().markers("second"), "run: GRANT")
        pg.execute(str(error).partition("run: ")[2])
        session = pg.open()
        log = session.markers("second")
        log.write({"a": b"1"}, [])
        session.commit()
        assert log.read(everything=True) == {"a": b"1"}
    finally:
        pg.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")
