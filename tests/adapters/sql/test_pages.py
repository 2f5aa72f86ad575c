"""Rows that are read, written and looked up many at a time."""

import random

import pytest

from syncpoint.adapter import size_of
from syncpoint_adapters.sql.rows import Pages, to_messages
from tests.adapters.sql.databases import ROOM, ids, messages, source_card, target_card


@pytest.mark.parametrize("seed", range(20))
def test_a_fetch_ends_with_the_row_that_fills_its_room(seed):
    chance = random.Random(seed)
    rows = [{"id": n, "note": "x" * chance.randrange(40)} for n in range(500)]
    unread, pages, taken = list(rows), Pages(), []

    def read(count):
        page, unread[:] = unread[:count], unread[count:]
        return to_messages(page, [row["id"] for row in page])

    while some := pages.take(read, limit := chance.randint(1, 60), room := chance.randrange(1500)):
        assert len(some) == 1 or (len(some) <= limit and size_of(some[:-1]) < room)
        taken += some
        assert len(some) == limit or size_of(some) >= room or len(taken) == len(rows)
    assert [(message.position, message.value) for message in taken] == list(enumerate(rows))


@pytest.mark.parametrize("count", [49, 50, 51, 149])
def test_every_row_is_written_in_order(lite, count):
    lite.execute("CREATE TABLE sent (id integer, note text)")
    rows = [{"id": -n, "note": f"n{n}"} for n in range(count)]
    assert lite.write("sent", rows) == {}
    assert lite.rows("SELECT * FROM sent ORDER BY rowid") == [tuple(row.values()) for row in rows]


@pytest.mark.parametrize("count", [128, 129, 300])
def test_each_of_many_keys_finds_its_own_row(db, count):
    db.numbered("orders", 200)
    source = db.open().source(source_card("orders", keep=True, lookup_by="id"))
    found = source.lookup(list(range(count, 0, -1)))
    assert {key: ids(rows) for key, rows in found.items()} == {n: [n] for n in range(1, min(count, 200) + 1)}


@pytest.mark.parametrize(
    "cause",
    [
        "CREATE TRIGGER t AFTER INSERT ON sent BEGIN UPDATE jobs SET note = 'new' WHERE id = 2; END",
        "UPDATE jobs SET note = 'old' WHERE id = 2",
    ],
    ids=["trigger", "foreign key"],
)
def test_row_that_a_write_to_another_table_changes_is_not_deleted_unsent(lite, cause):
    lite.execute("CREATE TABLE sent (id integer PRIMARY KEY, note text UNIQUE)")
    lite.execute("CREATE TABLE jobs (id integer PRIMARY KEY, note REFERENCES sent (note) ON UPDATE CASCADE)")
    lite.execute("INSERT INTO sent VALUES (1, 'old')")
    lite.execute("INSERT INTO jobs (id) VALUES (1), (2), (3)")
    lite.execute(cause)
    session, source = lite.queue("jobs")
    source.fetch(10, 0, ROOM)
    rows = messages([{"id": 1, "note": "new"}, {"id": 2, "note": "other"}])
    session.target(target_card("sent", upsert=["id"])).put("sent", rows)
    session.commit()
    assert lite.rows("SELECT * FROM jobs") == [(2, "new")]
