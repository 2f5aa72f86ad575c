"""Tables that change while a session uses them, and queue rows that others refer to."""

from decimal import Decimal

import pytest

from syncpoint.adapter import AdapterError, Refused, Unavailable
from tests.adapters.sql.databases import ROOM, ids, messages, source_card, target_card
from tests.servers.process import wait_until


@pytest.mark.parametrize(
    ("change", "row"),
    [
        ("ADD COLUMN extra text DEFAULT 'new'", {"id": 1, "note": "x", "extra": "new"}),
        ("RENAME COLUMN note TO remark", {"id": 1, "remark": "x"}),
        ("RENAME COLUMN id TO number", {"number": 1, "note": "x"}),
        ("DROP COLUMN note", {"id": 1}),
    ],
)
def test_queue_gives_the_columns_that_the_table_has_now(db, change, row):
    db.numbered("jobs", 0)
    session, source = db.queue("jobs")
    assert source.fetch(1, 0, ROOM) == []
    db.execute("INSERT INTO jobs VALUES (1, 'x')")
    db.execute(f"ALTER TABLE jobs {change}")
    assert [m.value for m in source.fetch(1, 0, ROOM)] == [row]
    session.commit()
    assert db.rows("SELECT * FROM jobs") == []


def test_column_added_during_a_waiting_fetch_is_read(db, monkeypatch):
    db.numbered("jobs", 0)
    _, source = db.queue("jobs")
    steps = ["INSERT INTO jobs VALUES (1, 'x', 'new')", "ALTER TABLE jobs ADD COLUMN extra text"]
    monkeypatch.setattr("time.sleep", lambda _: steps and db.execute(steps.pop()))
    assert [m.value["extra"] for m in source.fetch(1, 60, ROOM)] == ["new"]


@pytest.mark.parametrize("step", ["fetch", "prepare", "commit"])
def test_held_row_that_gains_a_value_is_read_again(lite, step):
    lite.numbered("jobs", 2)
    session, source = lite.queue("jobs")
    source.fetch(1, 0, ROOM)
    lite.execute("ALTER TABLE jobs ADD COLUMN extra text")
    lite.execute("UPDATE jobs SET extra = 'new'")
    lite.fails(Unavailable, getattr(session, step, lambda: source.fetch(1, 0, ROOM)), "was altered")
    session.rollback()
    assert [m.value["extra"] for m in source.fetch(9, 0, ROOM)] == ["new", "new"]


def test_held_row_that_gains_only_an_empty_column_is_consumed(lite):
    lite.numbered("jobs", 1)
    session, source = lite.queue("jobs")
    source.fetch(1, 0, ROOM)
    lite.execute("ALTER TABLE jobs ADD COLUMN extra text")
    session.commit()
    assert lite.rows("SELECT * FROM jobs") == []


def test_lookup_sees_a_new_column(db):
    db.numbered("t", 1)
    source = db.reader("t", lookup_by="id")
    db.execute("ALTER TABLE t ADD COLUMN extra text DEFAULT 'new'")
    assert source.lookup([1])[1][0].value["extra"] == "new"


def test_lookup_in_a_query_comes_to_see_a_new_column(db):
    db.numbered("t", 1)
    source = db.reader("q", query="SELECT * FROM t", lookup_by="id")
    db.execute("ALTER TABLE t ADD COLUMN extra text DEFAULT 'new'")
    assert wait_until(lambda: source.lookup([1])[1][0].value.get("extra"), "the new column") == "new"


def test_column_that_has_just_become_narrower_rounds_nothing(pg):
    pg.execute("CREATE TABLE t (a numeric(10,4))")
    target = pg.open().target(target_card("t"))
    pg.execute("ALTER TABLE t ALTER a TYPE numeric(10,2)")
    pg.fails(Refused, lambda: target.put("t", messages([{"a": Decimal("1.005")}])))


def refer(db, action=""):
    db.numbered("jobs", 2)
    db.execute(f"CREATE TABLE notes (id integer PRIMARY KEY, job integer REFERENCES jobs {action})")
    db.execute("INSERT INTO notes VALUES (7, 2)")


@pytest.mark.parametrize("action", ["", "ON DELETE RESTRICT", "DEFERRABLE INITIALLY DEFERRED"])
def test_row_that_cannot_be_deleted_is_not_handed_out(db, action):
    refer(db, action)
    session, source = db.queue("jobs")
    assert ids(source.fetch(1, 0, ROOM)) == [1]
    session.commit()
    db.fails(AdapterError, lambda: source.fetch(1, 0, ROOM), r"\(2\) is still referenced from .*notes")
    session.rollback()
    assert db.column("SELECT id FROM jobs") == [2]


@pytest.mark.parametrize("action", ["ON DELETE CASCADE", "ON DELETE SET NULL"])
def test_reference_that_gives_way_is_no_obstacle(db, action):
    refer(db, action)
    session, source = db.queue("jobs")
    assert ids(source.fetch(9, 0, ROOM)) == [1, 2]
    session.commit()
    assert db.column("SELECT id FROM jobs") == []


def test_rows_are_consumed_together_with_those_that_refer_to_them(db):
    refer(db)
    session, jobs = db.queue("jobs")
    notes = session.source(source_card("notes"))
    assert [ids(source.fetch(9, 0, ROOM)) for source in (jobs, notes)] == [[1, 2], [7]]
    session.commit()
    assert db.column("SELECT id FROM jobs") == []
