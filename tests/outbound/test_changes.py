"""Which changes are exported, in which order, and with which values."""

import json
import random

import pytest

from tests.outbound.shop import FILE


def test_ten_updates_make_one_export_with_the_last_value(shop):
    shop.add(1)
    shop.install()
    for number in range(10):
        shop.rename(1, f"name {number}")
        if number % 4 == 0:
            assert shop.entries("event", "key", "status") == [("update", "1", "new")]
    assert shop.send() == [("update", 1, "name 9")]
    assert shop.entries("status", "tries", "reason") == [("processed", 1, None)]
    assert shop.process() == []


def test_rolled_back_change_exports_nothing(shop):
    shop.add(1)
    shop.install()
    for statement in ("BEGIN", "UPDATE customers SET name = 'never'", "DELETE FROM customers", "ROLLBACK"):
        shop.execute(statement)
    assert shop.send() == []
    assert shop.entries("id") == []


def test_transaction_that_logged_first_and_commits_after_a_later_export_is_exported(pg_shop):
    pg_shop.install()
    slow = pg_shop.db.other()
    slow.execute("INSERT INTO customers (id, name) VALUES (1, 'A')")
    pg_shop.add(2)
    assert pg_shop.send() == [("insert", 2, "c2")]
    slow.commit()
    assert pg_shop.send() == [("insert", 1, "A")]


def test_insert_then_delete_gives_both_with_the_last_values(shop):
    shop.install()
    shop.add(1, 2)
    shop.entries()
    shop.add(3)
    shop.execute("UPDATE customers SET name = 'last' WHERE id = 1")
    shop.delete(1)
    shop.delete(3)
    assert shop.send() == [
        ("insert", 1, "last"),
        ("insert", 2, "c2"),
        ("insert", 3, "c3"),
        ("update", 1, "last"),
        ("delete", 1, "last"),
        ("delete", 3, "c3"),
    ]


@pytest.mark.parametrize("collects_between", [False, True])
def test_insert_delete_insert_never_ends_in_a_delete(shop, collects_between):
    shop.install()
    for step in (shop.add, shop.delete, shop.add):
        step(1)
        if collects_between:
            shop.entries()
    assert shop.send() == [("delete", 1, "c1"), ("insert", 1, "c1")]


def test_row_is_read_when_its_entry_is_processed(shop):
    shop.install(events=["insert"])
    shop.add(1, 2)
    shop.entries()
    shop.rename(1, "current")
    shop.delete(2)
    assert shop.send() == [("insert", 1, "current"), ("insert", 2, "c2")]


@pytest.mark.parametrize("collected_meanwhile", [False, True])
def test_row_that_changes_while_it_is_sent_is_sent_again(shop, collected_meanwhile):
    shop.add(1)
    shop.install()
    shop.rename(1, "first")

    def change_it(seen):
        shop.service.script(200)
        shop.rename(1, "second")
        if collected_meanwhile:
            shop.entries()
        return 200

    shop.service.answer = change_it
    assert shop.send() == [("update", 1, "first")]
    assert shop.send() == [("update", 1, "second")]
    assert len(set(shop.service.header("Idempotency-Key"))) == 2


def test_updates_count_only_when_a_named_column_changes(shop):
    shop.add(1, 2, 3)
    shop.install(columns=["name"])
    shop.execute("UPDATE customers SET visits = visits + 1, name = name")
    shop.execute("UPDATE customers SET name = NULL WHERE id = 2")
    assert shop.send() == [("update", 2, None)]


def test_change_of_a_child_counts_as_its_parents(shop):
    shop.execute("CREATE TABLE addresses (id integer PRIMARY KEY, customer integer, town text, seen integer)")
    shop.add(1, 2, 3)
    shop.install(children=[{"table": "addresses", "parent_key": "customer", "columns": ["town"]}])
    shop.execute("INSERT INTO addresses VALUES (1, 1, 'a', 0), (2, 1, 'b', 0), (3, 99, 'orphan', 0)")
    assert shop.send() == [("update", 1, "c1")]
    shop.execute("UPDATE addresses SET seen = 1")
    assert shop.send() == []
    shop.execute("UPDATE addresses SET customer = 2 WHERE id = 2")
    assert shop.send() == [("update", 1, "c1"), ("update", 2, "c2")]
    shop.delete(2)
    shop.execute("DELETE FROM addresses")
    assert shop.send() == [("delete", 2, "c2"), ("update", 1, "c1")]


def test_each_subscribed_map_has_its_own_entries(shop):
    shop.install(name="everything")
    shop.install(name="leavers", events=["delete"])
    shop.add(1)
    shop.delete(1)
    assert shop.send("leavers") == [("delete", 1, "c1")]
    assert shop.send("everything") == [("insert", 1, "c1"), ("delete", 1, "c1")]


def test_new_key_is_a_delete_and_an_insert(shop):
    shop.add(1)
    shop.install()
    shop.execute("UPDATE customers SET id = 5")
    assert shop.send() == [("delete", 1, "c1"), ("insert", 5, "c1")]


def test_party_that_loses_a_row_never_sees_its_later_values(shop):
    shop.install(FILE, bundle_by="partner")
    shop.add(1)
    shop.execute("UPDATE customers SET partner = 'south', name = 'secret'")
    shop.send()
    assert shop.files() == [
        ("north", [("insert", 1, "c1"), ("delete", 1, "c1")]),
        ("south", [("insert", 1, "secret")]),
    ]


def test_composite_key_and_odd_names_and_values_come_through(shop):
    shop.execute(
        'CREATE TABLE "Line\'s $1" ("a ""b" text, n bigint, day date, price text, data bytea, doc json, '
        'PRIMARY KEY ("a ""b", n))'
    )
    shop.install(card={"from": "db:Line's $1"}, key=['a "b', "n"], output={"body": "=c"})
    shop.execute(
        "INSERT INTO \"Line's $1\" VALUES ('é,''$2\\', 9007199254740993, '2026-01-02', '19.90', NULL, "
        "'{\"x\": [1.10]}')"
    )
    [(_, key, living, _)] = shop.send()
    shop.execute('DELETE FROM "Line\'s $1"')
    [(_, last_key, deleted, _)] = shop.send()
    assert key == last_key == {'a "b': "é,'$2\\", "n": 9007199254740993}
    assert living == deleted
    assert (
        json.dumps(list(living.values())[2:], default=str) == '["2026-01-02", "19.90", null, {"x": ["1.10"]}]'
    )


def test_deleted_postgres_row_reads_as_it_did_alive_whatever_the_writers_settings(pg_shop):
    pg_shop.execute(
        "CREATE TABLE t (at timestamptz PRIMARY KEY, n numeric(9, 2), f float8, b bytea, i interval, "
        "list int[], doc jsonb, word json, u uuid, r int4range)"
    )
    pg_shop.install(card={"from": "db:t"}, key="at", output={"body": {"row": "=c.row"}})
    writer = pg_shop.db.other()
    writer.execute("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German'; SET extra_float_digits = -5")
    writer.execute(
        "INSERT INTO t VALUES (now(), 19.9, 0.1234567890123456, 'ab', '1 day', '{1,NULL}', '[1.10]', "
        "'\"text\"', gen_random_uuid(), '[1,5)')"
    )
    writer.commit()
    living = pg_shop.send()
    writer.execute("DELETE FROM t")
    writer.commit()
    assert len(living) == 1
    assert pg_shop.send() == living


def test_truncate_deletes_every_row(pg_shop):
    pg_shop.add(1, 2)
    pg_shop.install()
    pg_shop.execute("TRUNCATE customers")
    assert pg_shop.send() == [("delete", 1, "c1"), ("delete", 2, "c2")]


def test_partitioned_table_is_followed_across_its_partitions(pg_shop):
    pg_shop.execute(
        "CREATE TABLE parts (id int PRIMARY KEY, name text) PARTITION BY RANGE (id); "
        "CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10); "
        "CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (20); "
        "INSERT INTO parts VALUES (1, 'a')"
    )
    pg_shop.install(card={"from": "db:parts"})
    pg_shop.execute("UPDATE parts SET id = 11")
    assert pg_shop.send() == [("delete", 1, "a"), ("insert", 11, "a")]


def test_rows_that_sqlites_replace_removes_are_deleted_and_those_that_ignore_keeps_are_not(lite_shop):
    shop = lite_shop
    shop.execute("CREATE UNIQUE INDEX one_name ON customers (name COLLATE NOCASE)")
    shop.add(1, 2, 3)
    shop.install(bundle_by="partner")
    shop.execute("INSERT OR IGNORE INTO customers (id, name) VALUES (7, 'c1')")
    assert shop.send() == []
    shop.execute("REPLACE INTO customers (id, name) VALUES (7, 'C1')")
    assert shop.send() == [("delete", 1, "c1"), ("insert", 7, "C1")]
    shop.execute("UPDATE OR REPLACE customers SET name = 'c2' WHERE id = 7")
    assert shop.send() == [("delete", 2, "c2"), ("update", 7, "c2")]
    shop.execute("REPLACE INTO customers (id, name, partner) VALUES (3, 'moved', 'south')")
    assert shop.send() == [("delete", 3, "c3"), ("insert", 3, "moved")]


def test_random_changes_leave_each_partys_copy_equal_to_the_table(shop, monkeypatch):
    monkeypatch.setattr("syncpoint_adapters.sql.outbound.collecting.PAGE", 7)
    body = {"event": "=c.event", "id": "=c.key", "partner": "=c.row.partner", "name": "=c.row.name"}
    shop.install(bundle_by="partner", output={"body": body})
    chance, copy = random.Random(7), {}
    for _ in range(5):
        for step in range(40):
            id, other, partner = chance.randrange(6), chance.randrange(6), chance.choice("ab")
            statements = [
                f"INSERT INTO customers VALUES ({id}, 'new', '{partner}', 1, 0) ON CONFLICT DO NOTHING",
                f"UPDATE customers SET name = 'v{step}' WHERE id = {id}",
                f"UPDATE customers SET partner = '{partner}' WHERE id = {id}",
                f"UPDATE customers SET id = {other} WHERE id = {id} AND {other} NOT IN (SELECT id FROM customers)",
                f"DELETE FROM customers WHERE id = {id}",
            ]
            shop.execute(chance.choices(statements, [3, 2, 1, 1, 1])[0])
        for event, id, partner, name in shop.send():
            if event == "delete":
                copy.pop((partner, id), None)
            else:
                copy[partner, id] = name
        assert copy == {
            (p, id): name for p, id, name in shop.db.rows("SELECT partner, id, name FROM customers")
        }
