"""Python and the command line as clients."""

import json
import time
from contextlib import contextmanager
from decimal import Decimal

import pytest

import syncpoint
from syncpoint.adapter import Unavailable
from syncpoint.state.database import Database
from tests.acceptance.resources import Sqlite
from tests.acceptance.workers import command
from tests.calls.rig import doubts, rows, wait_settled, write_checkout, write_reserve
from tests.servers.process import wait_until
from tests.workspace import counts, numbered

LONG = 120


@pytest.fixture
def shop(space):
    write_reserve(space, refused=13)
    space.put("local:orders", numbered(2))
    return space


def everything(space):
    return [space.ns(address) for address in ("local:orders", "local:reserve.holds", "other:done")]


def check_out(transaction):
    order = transaction.get("local:orders")
    transaction.put("other:done", transaction.call("local:reserve", order), key="k", headers={"a": 1})


def test_get_call_and_put_commit_on_leaving_the_block(shop, serve):
    serve()
    with syncpoint.transaction(LONG) as transaction:
        check_out(transaction)
        assert everything(shop)[1:] == [[], []]
    assert everything(shop) == [[2], [1], [1]]
    assert [(m.key, m.headers) for m in shop.messages("other:done")] == [("k", {"a": 1})]
    assert rows(shop, "calls") == rows(shop, "covered") == 0


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_exception_rolls_everything_back(shop, serve, error):
    serve()
    with pytest.raises(error), syncpoint.transaction(LONG) as transaction:
        check_out(transaction)
        raise error
    assert (everything(shop), doubts(shop)) == ([[1, 2], [], []], [])


def test_a_services_error_dooms_the_transaction_even_if_it_is_caught(shop, serve):
    serve()
    doomed = pytest.raises(syncpoint.TransactionError, match=r"rolled back: .* out of stock")
    with doomed, syncpoint.transaction(LONG) as transaction:
        check_out(transaction)
        with pytest.raises(syncpoint.CallError, match="out of stock"):
            transaction.call("local:reserve", {"n": 13})
    assert everything(shop) == [[1, 2], [], []]


def test_transaction_past_its_timeout_does_not_commit(shop, serve, monkeypatch):
    serve()
    with (
        pytest.raises(syncpoint.TransactionError, match="timeout of 120s"),
        syncpoint.transaction(LONG) as tx,
    ):
        check_out(tx)
        monkeypatch.setattr(tx, "_deadline", time.time())
    assert (everything(shop), doubts(shop)) == ([[1, 2], [], []], [])


def test_reply_that_comes_after_its_timeout_is_not_given_to_the_next_call(shop, serve):
    timed_out = []

    def dawdle(step):
        if step == "before answering":
            wait_until(lambda: timed_out, "the timeout")

    serve(at_step=dawdle)
    with syncpoint.connect() as client:
        with pytest.raises(syncpoint.CallTimeout), client.transaction(1) as transaction:
            transaction.call("local:reserve", {"n": 1})
        timed_out.append(True)
        with client.transaction(LONG) as transaction:
            assert transaction.call("local:reserve", {"n": 2})["n"] == 2
    assert (shop.ns("local:reserve.holds"), doubts(shop)) == ([2], [])


def test_one_undecided_caller_holds_up_no_other(shop, serve):
    serve()
    with syncpoint.transaction(LONG) as slow:
        slow.call("local:reserve", {"n": 1})
        with syncpoint.transaction(LONG) as quick:
            assert [reply["n"] for reply in quick.call_many("local:reserve", numbered(2, start=2))] == [2, 3]
        assert shop.ns("local:reserve.holds") == [2, 3]
    assert shop.ns("local:reserve.holds") == [2, 3, 1]


def test_call_outside_a_transaction_commits_before_its_reply(shop, serve):
    serve()
    with syncpoint.connect() as client:
        assert client.call("local:reserve", {"n": Decimal("19.90")}, timeout=LONG)["n"] == Decimal("19.90")
        assert shop.ns("local:reserve.holds") == [Decimal("19.90")]


@pytest.mark.parametrize("commits", [True, False])
def test_map_runs_inside_the_programs_transaction_whatever_its_own_scopes(shop, serve, commits):
    write_checkout(shop)
    serve()
    own = {"card_mode": "burst", "fetch_unit": 1, "adapter_scope": "burst"}
    with syncpoint.transaction(LONG) as transaction:
        report = transaction.run("checkout", overrides={f"inputs.orders.{k}": v for k, v in own.items()})
        transaction.put("local:log", {"n": report.bursts})
        assert everything(shop)[1:] == [[], []]
        if not commits:
            transaction.rollback()
    wait_settled(shop)
    assert everything(shop) == ([[], [1, 2], [1, 2]] if commits else [[1, 2], [], []])
    assert shop.ns("local:log") == [2] * commits
    assert counts(report, "orders") == ((2, 2, 0, 0, 0) if commits else (2, 0, 0, 0, 2))


def test_hosted_map_that_fails_dooms_the_transaction(shop, serve):
    write_checkout(shop)
    serve()
    with (
        pytest.raises(syncpoint.TransactionError, match="closed"),
        syncpoint.transaction(LONG) as transaction,
    ):
        transaction.put("local:log", {"n": 1})
        transaction.run(shop.load(outputs__done__where="fail('closed')"))
    assert (everything(shop), shop.ns("local:log")) == ([[1, 2], [], []], [])


def test_put_that_fails_after_the_decision_is_written_by_the_next_transaction(space, rabbitmq):
    space.project({"mq": {"url": rabbitmq.url}})
    space.put("local:orders", numbered(2))
    rabbitmq.declare("late-put")

    class Deleting(syncpoint.Observer):
        def step(self, name):
            if name == "after the decision":
                rabbitmq.delete("late-put")

    with syncpoint.connect(observer=Deleting()) as client, pytest.raises(syncpoint.Unfinished):  # noqa: SIM117
        with client.transaction(LONG) as transaction:
            transaction.put("mq:late-put", transaction.get("local:orders"))
    rabbitmq.declare("late-put")
    with syncpoint.transaction(LONG) as transaction:
        assert transaction.get("local:orders") == {"n": 2}
    assert ([json.loads(body) for body in rabbitmq.drain("late-put")], space.ns("local:orders")) == (
        [{"n": 1}],
        [],
    )


def test_empty_queue_gives_none_and_an_unreadable_message_stays(space):
    space.put("local:odd", [b"not json"])
    with (
        pytest.raises(syncpoint.TransactionError, match='format="bytes"'),
        syncpoint.transaction() as transaction,
    ):
        assert transaction.get("local:empty") is None
        transaction.get("local:odd")
    with syncpoint.transaction() as transaction:
        assert transaction.get("local:odd", format="bytes") == b"not json"


def test_command_prints_the_reply_and_commits_or_rolls_back(shop, serve):
    serve()

    def call(*arguments, expect=0):
        return command(shop.folder, "call", "local:reserve", *arguments, "--timeout", "2m", expect=expect)

    assert json.loads(call('{"n": 1}').stdout)["n"] == 1
    assert call('{"n": 2}', "--rollback").stderr == "Rolled back.\n"
    call('{"n": 3}', "--no-transactional")
    assert "local:reserve refused it: reserve.yaml:" in call('{"n": 13}', expect=1).stderr
    assert "JSON" in call("{", expect=1).stderr
    assert (shop.ns("local:reserve.holds"), doubts(shop)) == ([1, 3], [])
    assert (
        "no reply came" in command(shop.folder, "call", "local:x", "1", "--timeout", "0.1", expect=1).stderr
    )
    assert "no resource" in command(shop.folder, "call", "nowhere:x", "1", expect=2).stderr


class Died(BaseException):
    pass


def die_at(step_name):
    class Dying(syncpoint.Observer):
        def step(self, name):
            if name.startswith(step_name):
                raise Died

    return Dying()


@pytest.mark.parametrize("is_taken", [False, True], ids=["our own row", "another's row"])
def test_recovery_writes_each_put_where_it_was_meant_to_go_and_sets_a_refused_one_aside(
    space, monkeypatch, is_taken
):
    space.project({"db": Sqlite.settings})
    Sqlite(space).execute("CREATE TABLE paid (n INTEGER PRIMARY KEY, who TEXT)")
    client = syncpoint.connect(observer=die_at("before commit of db" if is_taken else "after commit of db"))
    with pytest.raises(Died), client, client.transaction(LONG) as transaction:
        for address in ("db:paid", "file:paid.jsonl", "local:paid"):
            transaction.put(address, {"n": 1, "who": "us"})
    if is_taken:
        Sqlite(space).execute("INSERT INTO paid VALUES (1, 'them')")
    monkeypatch.chdir(space.write("elsewhere/note", "").parent)
    for _ in range(2):
        with syncpoint.transaction(LONG):
            pass
    assert (space.folder / "paid.jsonl").read_text() == '{"n":1,"who":"us"}\n'
    assert (space.ns("local:paid"), Sqlite(space).execute("SELECT n FROM paid")) == ([1], [(1,)])
    origins = [refused.headers["syncpoint-origin"] for refused in space.messages("local:programs.errors")]
    assert (origins, rows(space, "parts")) == (["db:paid"] * is_taken, 0)


def test_client_does_not_recover_inside_its_own_transaction(space):
    with syncpoint.connect() as client, client.transaction(), pytest.raises(RuntimeError, match="at a time"):
        client.recover()


def test_decision_that_may_be_stored_and_cannot_be_withdrawn_is_not_called_a_rollback(space, monkeypatch):
    exclusively, entered = Database.exclusively, []

    @contextmanager
    def failing(database):
        """The first outermost block commits and then loses its connection, for good."""
        if entered == ["lost"]:
            raise Unavailable("the state is away.")
        entered.append("in")
        with exclusively(database):
            yield
        entered.pop()
        if not entered:
            entered.append("lost")
            raise Unavailable("the state went away.")

    with monkeypatch.context() as patch, pytest.raises(syncpoint.Unfinished), syncpoint.transaction() as tx:
        patch.setattr(Database, "exclusively", failing)
        tx.put("local:a", {"n": 1})
        tx.put("other:b", {"n": 1})
    with syncpoint.transaction():
        pass
    assert (space.ns("local:a"), space.ns("other:b")) == ([1], [1])
