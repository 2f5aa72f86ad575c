"""An output that only has to be written is encoded while its rules run. Nobody can tell."""

import json
import sqlite3
from contextlib import closing

import pytest

from syncpoint.adapter import Message
from syncpoint.plan import planner
from syncpoint.rules.card import DRAINED_AT
from tests.workspace import Workspace, counts

COUNT = 3 * DRAINED_AT + 17
ODD = [0, DRAINED_AT - 1, DRAINED_AT, 2 * DRAINED_AT + 5, COUNT - 1]
BODY = {"n": "=order.n", "text": "=order.text"}
CARDS = {
    "body": {"body": BODY},
    "set": {"set": {"twice": "=order.n * 2"}},
    "filter": {"body": BODY, "where": "order.n % 3"},
    "two loops": {"for": "order in orders for copy in [1, 2]", "body": BODY | {"copy": "=copy"}},
    "envelope": {"body": BODY, "key": "=str(order.n)", "headers": {"n": "=order.n"}},
    "route": {"body": BODY, "to": "='local:out' if order.n % 2 else 'local:other'"},
    "rejection": {"body": {"n": "=order.n if order.n % 50 else reject('round')"}},
    "no such character": {"body": BODY, "encoding": "latin-1"},
    "lines": {"body": BODY, "to": "file:out.jsonl"},
    "array": {"body": BODY, "to": "file:out.json"},
}


def prepare(space, outputs, **settings):
    orders = {"from": "local:orders", "listen": 0, "error_queue": "local:errors"}
    space.map(json.dumps({"inputs": {"orders": orders}, "outputs": outputs, **settings}))
    bodies = [json.dumps({"n": n, "text": "€" * 300 if n in ODD else "é"}) for n in range(COUNT)]
    space.put("local:orders", [Message(body.encode(), id=str(n)) for n, body in enumerate(bodies)])


def card(**settings):
    return {"to": "local:out", "for": "order in orders"} | settings


def outcome(folder, settings, monkeypatch):
    space = Workspace(folder)
    # A reason names the map file by its path from the working directory.
    monkeypatch.chdir(folder)
    prepare(space, {"out": card(**settings)})
    is_early = "out" in space.load().plan.encoded_early
    tally = counts(space.run(), "orders")
    queues = [
        (message.body, message.id, message.key, message.headers, message.properties)
        for name in ("out", "other")
        for message in space.messages(f"local:{name}")
    ]
    reasons = [m.headers["syncpoint-error"] for m in space.messages("local:errors")]
    return is_early, (tally, queues, reasons, [path.read_bytes() for path in folder.glob("out.*")])


@pytest.mark.parametrize("name", CARDS)
def test_results_and_reasons_are_those_of_late_encoding(tmp_path, monkeypatch, name):
    is_early, early = outcome(tmp_path / "early", CARDS[name], monkeypatch)
    monkeypatch.setattr(planner, "_encoded_early", lambda _: frozenset())
    assert is_early and (early[1] or early[3])
    assert outcome(tmp_path / "late", CARDS[name], monkeypatch) == (False, early)


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"encoding": "latin-1"}, "u20ac"),
        ({"body": {"a": "=[order.text for _ in range(9)]"}}, "message_size"),
    ],
)
def test_only_the_messages_that_cannot_be_written_are_rejected(space, settings, why):
    space.project(limits={"message_size": 4000})
    prepare(space, {"out": card(body=BODY) | settings})
    assert counts(space.run(), "orders") == (COUNT, COUNT - len(ODD), 0, len(ODD), 0)
    assert space.ns("local:errors") == ODD
    assert all(why in message.headers["syncpoint-error"] for message in space.messages("local:errors"))


def test_later_card_gets_the_values(space):
    prepare(space, {"out": card(body=BODY), "sum": {"to": "local:sum", "body": "=sum(o.n for o in out)"}})
    space.run()
    assert (space.values("local:sum"), space.ns("local:out")) == ([sum(range(COUNT))], list(range(COUNT)))


def test_table_gets_the_values(space):
    space.project({"db": "sqlite:///shop.db"})
    with closing(sqlite3.connect(space.folder / "shop.db")) as database:
        database.execute("create table out (n integer, text text)")
        prepare(space, {"out": card(body=BODY, to="db:out")})
        space.run()
        assert [n for (n,) in database.execute("select n from out order by n")] == list(range(COUNT))


def test_value_that_a_function_goes_on_changing_is_the_same_in_every_row(space):
    space.write("own.py", "last = {}\ndef keep(n):\n    last['n'] = n\n    return last")
    prepare(space, {"out": card(body={"last": "=keep(order.n)"})}, functions="own.py")
    space.run()
    assert space.values("local:out") == [{"last": {"n": COUNT - 1}}] * COUNT
