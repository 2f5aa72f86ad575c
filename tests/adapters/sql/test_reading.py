import tracemalloc
from datetime import date
from decimal import Decimal

import pytest

from syncpoint.adapter import AdapterError, Unavailable
from syncpoint.engine.outputs.metadata import position_of
from tests.adapters.sql.databases import ROOM, ids, messages, source_card, target_card


def test_table_streams_in_key_order_with_the_key_as_position(db):
    db.execute("CREATE TABLE lines (id integer, day text, PRIMARY KEY (day, id))")
    db.execute("INSERT INTO lines VALUES (1, 'b'), (3, 'a'), (2, 'a')")
    fetched = db.read("lines")
    assert ids(fetched) == [2, 3, 1]
    assert (position_of(fetched[0]), fetched[0].body) == ({"day": "a", "id": 2}, b'{"id":2,"day":"a"}')


@pytest.mark.parametrize("name", ["order no", "class", "__dict__", "mro", "größe"])
def test_key_of_any_name_is_the_position(db, name):
    db.execute(f'CREATE TABLE lines ("{name}" integer PRIMARY KEY)')
    db.execute("INSERT INTO lines VALUES (7)")
    assert [position_of(message) for message in db.read("lines")] == [{name: 7}]


def test_line_ends_in_a_value_stay_in_its_own_body(db):
    db.numbered("orders", 2)
    db.execute("UPDATE orders SET note = 'a\nb\r' WHERE id = 1")
    assert [m.body for m in db.read("orders")] == [b'{"id":1,"note":"a\\nb\\r"}', b'{"id":2,"note":"x"}']


def test_name_may_state_its_schema(db):
    db.numbered("orders", 2)
    assert ids(db.read(f"{getattr(db, 'schema', 'main')}.orders")) == [1, 2]
    assert db.fails(Unavailable, lambda: db.read("elsewhere.orders")).cause == "missing"


def test_query_treats_percent_and_question_mark_as_text(db):
    db.numbered("orders", 3)
    query = "SELECT id, '100%s? $1 %(a)s;' AS odd FROM orders WHERE note LIKE '%x%' ORDER BY id DESC; "
    fetched = db.read("any label", query=query)
    assert [m.value for m in fetched] == [{"id": n, "odd": "100%s? $1 %(a)s;"} for n in (3, 2, 1)]
    assert fetched[1].position == {"row": 2}


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders RETURNING id",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT nothing_such FROM orders",
    ],
)
def test_query_that_writes_or_is_wrong_fails_when_it_is_opened(db, query):
    db.numbered("orders", 3)
    db.fails(AdapterError, lambda: db.reader("q", query=query), 'query "q" must be one SELECT')
    assert db.column("SELECT count(*) FROM orders") == [3]


def test_function_in_a_query_cannot_write(pg):
    pg.numbered("orders", 3)
    pg.execute("CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM orders; SELECT 1'")
    pg.fails(AdapterError, lambda: pg.read("q", query="SELECT wipe()"), "read-only")
    source = pg.reader("q", query="SELECT wipe() AS id", lookup_by="id")
    pg.fails(AdapterError, lambda: source.lookup([1]), "read-only")
    assert pg.column("SELECT count(*) FROM orders") == [3]


def test_query_with_two_columns_of_one_name_is_refused(db):
    db.fails(AdapterError, lambda: db.read("q", query="SELECT 1 AS id, 2 AS id"), 'two columns named "id"')


def check_snapshot(db):
    db.numbered("orders", 3000)
    session = db.open()
    source = session.source(source_card("orders", keep=True))
    first = source.fetch(10, 0, ROOM)
    db.execute("DELETE FROM orders WHERE id > 5")
    assert db.write("orders", [{"id": 9000}]) == {}
    session.commit()
    assert ids([*first, *source.fetch(10**6, 0, ROOM)]) == list(range(1, 3001))
    session.rollback()
    assert ids(source.fetch(100, 0, ROOM)) == [1, 2, 3, 4, 5, 9000]


def test_read_is_one_snapshot_and_blocks_no_commit(db):
    check_snapshot(db)


def test_read_is_one_snapshot_in_wal_mode(lite):
    lite.execute("PRAGMA journal_mode = WAL")
    check_snapshot(lite)


def test_stream_keeps_no_rows_behind_it(db):
    db.numbered("orders", 5000)
    db.execute(f"UPDATE orders SET note = '{'x' * 2000}'")
    source = db.reader("orders")
    tracemalloc.start()
    try:
        assert sum(iter(lambda: len(source.fetch(100, 0, ROOM)), 0)) == 5000
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("settings", [{}, {"query": "SELECT * FROM orders -- all of them"}])
def test_lookup_answers_under_the_keys_as_asked_with_fresh_rows(db, settings):
    db.numbered("orders", 3)
    source = db.reader("orders", lookup_by="id", **settings)
    wrong = ["3", None, b"3", Decimal("2.5"), 2**40, 10**30, [3], {"id": 3}, date(2026, 1, 2), True]
    found = source.lookup([*wrong, Decimal("2.0"), 7])
    assert [(repr(key), ids(rows)) for key, rows in found.items()] == [("Decimal('2.0')", [2])]
    db.execute("INSERT INTO orders VALUES (7, 'new')")
    assert ids(source.lookup([7])[7]) == [7]
    assert source.lookup([]) == {}


def test_lookup_by_text_finds_no_number_and_survives_odd_text(db):
    db.execute("CREATE TABLE prices (id integer PRIMARY KEY, sku varchar(3))")
    db.execute("INSERT INTO prices VALUES (2, '123'), (1, '123')")
    found = db.reader("prices", lookup_by="sku").lookup([123, "1234", "a\0", "\ud800", "123"])
    assert {key: ids(rows) for key, rows in found.items()} == {"123": [1, 2]}


def test_lookup_takes_many_keys(db):
    db.numbered("orders", 100)
    assert set(db.reader("orders", lookup_by="id").lookup(range(40_000))) == set(range(1, 101))


def test_lookup_suggests_the_column(db):
    db.numbered("orders", 1)
    db.fails(AdapterError, lambda: db.reader("orders", lookup_by="nots"), 'Did you mean "note"')


def test_lookup_passes_over_keys_that_the_type_refuses_and_leaves_no_transaction(pg):
    pg.execute("CREATE TYPE size AS ENUM ('s', 'm'); CREATE TABLE t (id int, size size, u uuid)")
    key = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"
    pg.execute(f"INSERT INTO t VALUES (1, 'm', '{key}')")
    assert list(pg.reader("t", lookup_by="size").lookup(["xl", "m", "", "s"])) == ["m"]
    assert list(pg.reader("t", lookup_by="u").lookup(["nope", key])) == [key]
    assert set(pg.backends("state")) == {"idle"}


def test_fault_in_a_lookups_query_is_not_taken_for_a_missing_key(pg):
    pg.numbered("orders", 1)
    source = pg.reader("q", query="SELECT id, 1 / (id - 1) AS bad FROM orders", lookup_by="id")
    with pytest.raises(AdapterError, match="division by zero"):
        source.lookup([1])


def test_lookup_works_beside_a_large_open_write(lite):
    lite.numbered("prices", 1)
    lite.numbered("orders", 0)
    session = lite.open(deadline="2s")
    source = session.source(source_card("prices", keep=True, lookup_by="id"))
    rows = messages({"id": n, "note": "x" * 5000} for n in range(1000))
    session.target(target_card("orders")).put("orders", rows)
    assert list(source.lookup([1])) == [1]
