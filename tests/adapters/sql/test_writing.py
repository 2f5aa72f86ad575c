import pytest

from syncpoint.adapter import AdapterError, Message, Refused, Unavailable
from syncpoint_adapters.sql.postgres.database import Postgres
from syncpoint_adapters.sql.target import TableTarget
from tests.adapters.sql.databases import messages, target_card


def test_row_37_of_100_is_refused_alone_with_the_databases_reason(db):
    db.execute(
        "CREATE TABLE orders (id integer PRIMARY KEY, qty integer CONSTRAINT positive CHECK (qty > 0))"
    )
    reasons = db.write("orders", [{"id": n, "qty": -1 if n == 37 else 1} for n in range(1, 101)])
    assert list(reasons) == [36]
    assert "positive" in reasons[36]
    assert db.column("SELECT id FROM orders ORDER BY id") == [n for n in range(1, 101) if n != 37]


def test_one_put_finds_every_kind_of_bad_row(db):
    db.execute(
        "CREATE TABLE t (id integer PRIMARY KEY, total int, twice int GENERATED ALWAYS AS (id * 2) STORED)"
    )
    rows = [
        {"id": 1},
        [1],
        {"id": 2, "totl": 1},
        {"id": 1},
        {"id": "two"},
        None,
        {"id": 3, "twice": 6},
        {"id": 4},
    ]
    reasons = db.write("t", rows)
    assert list(reasons) == [1, 2, 3, 4, 5, 6]
    assert "must be a mapping" in reasons[1]
    assert 'no column "totl". Did you mean "total"?' in reasons[2]
    assert "cannot hold 'two': it is not a number" in reasons[4]
    assert 'generates its column "twice"' in reasons[6]
    assert db.column("SELECT id FROM t ORDER BY id") == [1, 4]


@pytest.mark.parametrize("every", [2, 7, 250])
def test_finding_bad_rows_sends_each_row_only_a_few_times(db, every, monkeypatch):
    db.execute(f"CREATE TABLE t (id integer CHECK (id % {every} > 0))")
    sent, batches = [], TableTarget._batches
    monkeypatch.setattr(TableTarget, "_batches", lambda *call: sent.append(len(call[2])) or batches(*call))
    assert list(db.write("t", [{"id": n} for n in range(500)])) == list(range(0, 500, every))
    assert sum(sent) <= 5 * 500


def test_postgres_is_not_asked_about_each_bad_row_in_turn(pg, monkeypatch):
    pg.execute("CREATE TABLE t (id integer CHECK (id % 2 > 0))")
    calls, execute = [], Postgres.execute
    monkeypatch.setattr(Postgres, "execute", lambda *call: calls.append(call) or execute(*call))
    assert len(pg.write("t", [{"id": n} for n in range(1000)])) == 500
    assert len(calls) < 150


def test_bad_rows_are_found_for_a_role_that_may_not_use_plpgsql(pg, monkeypatch):
    monkeypatch.setattr("syncpoint_adapters.sql.postgres.database.SINGLY", "DO LANGUAGE absent ''")
    pg.execute("CREATE TABLE t (id integer CHECK (id % 2 > 0))")
    assert list(pg.write("t", [{"id": n} for n in range(4)])) == [0, 2]
    assert pg.column("SELECT id FROM t") == [1, 3]


def test_outage_among_bad_rows_blames_no_row(pg):
    pg.execute(
        "CREATE TABLE t (id integer CHECK (id > 0)); CREATE FUNCTION jam() RETURNS trigger LANGUAGE plpgsql AS "
        "$$BEGIN IF NEW.id = 2 THEN RAISE deadlock_detected; END IF; RETURN NEW; END$$; "
        "CREATE TRIGGER jam BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION jam()"
    )
    with pytest.raises(Unavailable):
        pg.write("t", [{"id": n} for n in range(3)])


def test_refusals_leave_no_subtransactions_open(pg):
    pg.execute("CREATE TABLE t (id integer CHECK (id % 2 > 0))")
    session = pg.open()
    target = session.target(target_card("t"))
    for _ in range(20):
        session.savepoint()
        with pytest.raises(Refused):
            target.put("t", messages({"id": n} for n in range(10)))
        session.restore()
        target.put("t", messages([{"id": 1}]))
    # Each open subtransaction that has written holds a lock on its own id.
    [pid] = pg.backends("pid")
    assert pg.column(f"SELECT count(*) FROM pg_locks WHERE pid = {pid} AND locktype = 'transactionid'") == [2]


def test_deferred_constraint_is_checked_in_the_put(db):
    db.numbered("orders", 1)
    db.execute("CREATE TABLE lines (id integer, o integer REFERENCES orders DEFERRABLE INITIALLY DEFERRED)")
    reasons = db.write("lines", [{"id": 1, "o": 1}, {"id": 2, "o": 9}, {"id": 3}])
    assert list(reasons) == [1]
    assert "foreign key" in reasons[1].lower()
    assert db.column("SELECT id FROM lines") == [1, 3]


def test_row_that_precedes_its_parent_is_not_blamed_for_another_row(db):
    db.execute(
        "CREATE TABLE t (id integer PRIMARY KEY, up integer REFERENCES t DEFERRABLE INITIALLY DEFERRED)"
    )
    rows = [{"id": 1, "up": 2}, {"id": 2, "up": 3}, {"id": 8, "up": 99}, {"id": 3, "up": None}]
    assert list(db.write("t", rows)) == [2]
    assert db.column("SELECT id FROM t ORDER BY id") == [1, 2, 3]


@pytest.mark.parametrize("code", ["P0001", "AB123"])
def test_postgres_triggers_exception_refuses_its_row(pg, code):
    pg.numbered("t", 0)
    pg.execute(
        "CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$BEGIN RAISE 'unlucky' USING ERRCODE = '{code}'; END$$;"
        "CREATE TRIGGER no AFTER INSERT ON t FOR EACH ROW WHEN (new.id = 13) EXECUTE FUNCTION no()"
    )
    assert pg.write("t", [{"id": n} for n in (12, 13, 14)]) == {1: "PostgreSQL says: unlucky."}


def test_sqlite_triggers_exception_refuses_its_row(lite):
    lite.numbered("t", 0)
    lite.execute(
        "CREATE TRIGGER x AFTER INSERT ON t WHEN new.id = 13 BEGIN SELECT RAISE(FAIL, 'unlucky'); END"
    )
    assert lite.write("t", [{"id": n} for n in (12, 13, 14)]) == {1: "SQLite says: unlucky."}
    assert lite.column("SELECT id FROM t") == [12, 14]


def test_transaction_that_sqlite_rolled_back_cannot_commit(lite):
    lite.execute("CREATE TABLE t (id integer PRIMARY KEY ON CONFLICT ROLLBACK)")
    session = lite.open()
    target = session.target(target_card("t"))
    target.put("t", messages([{"id": 1}]))
    lite.fails(AdapterError, lambda: target.put("t", messages([{"id": 1}])), "use ABORT")
    lite.fails(AdapterError, session.commit, "already failed")
    session.rollback()
    target.put("t", messages([{"id": 2}]))
    session.commit()
    assert lite.column("SELECT id FROM t") == [2]


def test_rows_with_different_columns_keep_their_order_and_defaults(db):
    serial = "serial" if hasattr(db, "server") else "integer"
    db.execute(f"CREATE TABLE t (id {serial} PRIMARY KEY, a text, b text DEFAULT 'default')")
    rows = [{"a": "1"}, {}, {"b": None}, {"b": "4", "a": "4"}, {"b": "5"}, {}, {}, {"a": "8", "b": "8"}, {}]
    assert db.write("t", rows) == {}
    assert db.rows("SELECT a, b FROM t ORDER BY id") == [(r.get("a"), r.get("b", "default")) for r in rows]


def test_upsert_changes_only_the_given_columns_and_the_last_row_wins(db):
    db.execute("CREATE TABLE t (id integer PRIMARY KEY, a text, b text)")
    db.execute("INSERT INTO t VALUES (1, 'old', 'old')")
    rows = [
        {"id": 2, "a": "1"},
        {"id": 1, "a": "2"},
        {"id": "2", "a": "3"},
        {"id": 2, "b": "4"},
        {"id": 1},
        {"a": "5"},
    ]
    reasons = db.write("t", rows, upsert=["id"])
    assert reasons == {5: 'the row has no value for "id", which is in the upsert key.'}
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1, "2", "old"), (2, "3", "4")]


def test_last_row_wins_among_keys_that_only_the_database_calls_equal(pg):
    pg.execute("CREATE TABLE t (id char(3) PRIMARY KEY, n integer)")
    assert pg.write("t", [{"id": "a", "n": 1}, {"id": "a ", "n": 2}], upsert=["id"]) == {}
    assert pg.column("SELECT n FROM t") == [2]


@pytest.mark.parametrize(("key", "text"), [("note", "no unique key on"), ("idd", 'Did you mean "id"')])
def test_bad_upsert_key_fails_the_card_before_any_put(db, key, text):
    db.numbered("t", 0)
    db.fails(AdapterError, lambda: db.open().target(target_card("t", upsert=[key])), text)


def test_odd_names_and_values_stay_text(db):
    name, column, value = 'a"; DROP TABLE b; -- %s', 'c" ? $1 %', "'); DROP TABLE b; -- \\ \" {x,y}"
    db.execute('CREATE TABLE "a""; DROP TABLE b; -- %s" ("c"" ? $1 %" text PRIMARY KEY)')
    assert db.write(name, [{column: value}], upsert=[column]) == {}
    assert [m.value for m in db.read(name)] == [{column: value}]
    assert list(db.reader(name, lookup_by=column).lookup([value])) == [value]
    session, source = db.queue(name)
    assert len(source.fetch(9, 0, 999)) == 1
    session.commit()
    assert db.read(name) == []


def test_routed_name_reaches_no_other_schema_and_no_system_table(db):
    long = "t" * 63
    db.numbered(long, 0)
    session = db.open()
    session.markers("log")
    target = session.target(target_card("", routed=True))
    schema = getattr(db, "schema", "main")
    for name in (
        f"{schema}.{long}",
        long + "x",
        "syncpoint_markers",
        "pg_class",
        "sqlite_sequence",
        "",
        "\ud800",
    ):
        db.fails(Refused, lambda name=name: target.put(name, messages([{}])))
    target.put(long, messages([{"id": 1}]))
    session.commit()
    assert db.column(f"SELECT id FROM {long}") == [1]


def test_column_added_while_the_session_lives_is_not_held_against_a_row(db):
    db.numbered("t", 0)
    session = db.open()
    target = session.target(target_card("t"))
    db.execute("ALTER TABLE t ADD COLUMN extra text")
    target.put("t", messages([{"id": 1, "extra": "new"}]))
    session.commit()
    assert db.column("SELECT extra FROM t") == ["new"]


def test_headers_that_have_no_column_are_warned_of_once(db):
    db.numbered("t", 0)
    session = db.open()
    target = session.target(target_card("t"))
    for n in (1, 2):
        target.put("t", [Message(None, value={"id": n}, headers={"source": "web"})])
    assert [code for code, _ in session.take_warnings()] == ["headers-dropped"]
