"""Telling a row that was already written from one that only shares its key."""

from decimal import Decimal as D

import pytest

from syncpoint.adapter import Refused
from tests.adapters.sql.databases import messages, target_card


def refuses_repeats(db, name="t", **card):
    return db.open().target(target_card(name, **card)).refuses_repeats


@pytest.mark.parametrize(
    ("columns", "index", "expected"),
    [
        ("id int", None, False),
        ("id int", "INDEX i ON t (id)", False),
        ("id integer PRIMARY KEY", None, True),
        ("id int, n int, UNIQUE (id, n)", None, True),
        ("id text", "UNIQUE INDEX i ON t (lower(id))", True),
        ("id int", "UNIQUE INDEX i ON t (id) WHERE id > 0", True),
    ],
)
def test_only_a_table_with_a_unique_key_refuses_repeats(db, columns, index, expected):
    db.execute(f"CREATE TABLE t ({columns})")
    if index:
        db.execute(f"CREATE {index}")
    assert refuses_repeats(db) is expected


def test_upsert_refuses_no_repeat_and_a_routed_insert_may(db):
    db.numbered("t", 0)
    assert not refuses_repeats(db, upsert=["id"])
    assert not refuses_repeats(db, routed=True, upsert=["id"])
    assert refuses_repeats(db, routed=True)


def test_exclusions_views_and_partitions_count_and_a_generated_key_does_not(pg):
    pg.execute("""
        CREATE TABLE booked (during int4range, EXCLUDE USING gist (during WITH &&));
        CREATE VIEW shown AS SELECT * FROM booked;
        CREATE TABLE parted (id int) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF parted (PRIMARY KEY (id)) DEFAULT;
        CREATE TABLE counted (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text)
    """)
    names = ["booked", "shown", "parted", "counted"]
    assert [name for name in names if refuses_repeats(pg, name)] == ["booked", "shown", "parted"]


def test_only_the_same_values_are_held_and_the_transaction_goes_on(db):
    db.execute("CREATE TABLE t (id integer PRIMARY KEY, note text, qty smallint DEFAULT 7)")
    db.write("t", [{"id": 1, "note": "it's"}, {"id": 2, "note": None}])
    session = db.open()
    target = session.target(target_card("t"))
    target.put("t", messages([{"id": 3}]))
    session.savepoint()
    with pytest.raises(Refused):
        target.put("t", messages([{"id": 4}, {"id": 1, "note": "it's"}]))
    session.restore()
    asked = [
        ({"id": 1, "note": "it's"}, True),
        ({"note": "it's", "id": "1", "qty": D("7.0")}, True),
        ({"id": 1, "note": "it's", "qty": 2**40}, False),
        ({"id": 2, "note": None, "qty": 7}, True),
        ({"id": 1, "note": "IT'S"}, False),
        ({"id": 1, "note": None}, False),
        ({"id": 2, "note": ""}, False),
        ({"note": "it's"}, True),
        ({"id": 3}, True),
        ({"id": 4}, False),
        ({"id": "one"}, False),
        ({"id": 1, "nope": 1}, False),
        ({}, False),
        ([1], False),
    ]
    assert target.holds("t", messages(row for row, _ in asked)) == [held for _, held in asked]
    target.put("t", messages([{"id": 5}]))
    session.commit()
    assert db.column("SELECT id FROM t ORDER BY id") == [1, 2, 3, 5]


def test_many_rows_are_answered_each_in_its_place(db):
    db.numbered("t", 6000)
    rows = [{"id": n, "note": "x" if n % 7 else "y"} for n in range(1, 6003)]
    held = db.open().target(target_card("t")).holds("t", messages(rows))
    assert held == [n % 7 > 0 and n <= 6000 for n in range(1, 6003)]


def test_routed_name_with_no_table_holds_nothing(db):
    db.numbered("t_a", 1)
    target = db.open().target(target_card("t_", routed=True))
    assert [target.holds(name, messages([{"id": 1}]))[0] for name in ("t_b", "t_.a", "t_a")] == [0, 0, 1]


def test_key_that_ignores_case_is_still_compared_exactly(lite):
    lite.execute("CREATE TABLE t (id text COLLATE NOCASE PRIMARY KEY)")
    lite.write("t", [{"id": "a"}])
    assert lite.open().target(target_card("t")).holds("t", messages([{"id": "a"}, {"id": "A"}])) == [1, 0]


def test_value_that_a_cast_would_cut_is_not_held(pg):
    pg.execute("CREATE TABLE t (code char(3) PRIMARY KEY, at point)")
    pg.write("t", [{"code": "abc", "at": "(1,2)"}, {"code": "a", "at": None}])
    rows = [{"code": "abcd", "at": "(1,2)"}, {"code": "abc", "at": "(1, 2)"}, {"code": "a", "at": None}]
    assert pg.open().target(target_card("t")).holds("t", messages(rows)) == [False, True, True]


def test_role_that_may_only_insert_finds_nothing(pg):
    pg.numbered("t", 1)
    pg.open().markers("log")
    role = pg.schema
    pg.execute(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {role} TO {role}; GRANT INSERT ON t TO {role}")
    try:
        session = pg.open(pg.url.replace("options=", f"options=-crole%3D{role}%20"))
        target = session.target(target_card("t"))
        assert target.holds("t", messages([{"id": 1}])) == [False]
        assert not session.has_markers("log")
        session.close()
    finally:
        pg.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_asking_for_markers_creates_no_table(db):
    assert not db.open().has_markers("log")
    db.execute("CREATE TABLE syncpoint_markers (was_missing int)")
