"""A redrive that runs a file's map keeps that map's keys and counters true."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from syncpoint.adapter import AdapterError
from syncpoint.plan.addresses import BadAddress
from tests.adapters.http.service import Service
from tests.errors.rig import add_price, broker_queue, history, lines, look, mend, orders, pricing, redrive
from tests.formats.edi.rig import controls, texts
from tests.servers.process import wait_until

KILLED_REDRIVE = """
import os, signal, sys
from syncpoint.admin.access import Command
from syncpoint.cli import app

def step(self, name):
    if name == point:
        os.kill(os.getpid(), signal.SIGKILL)

point, Command.step = sys.argv[1], step
app(["errors", "redrive", "local:errors"])
"""


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr("syncpoint.admin.routes._LONGEST_SETTLING", 0)


def numbering(space, name="shop", card="unique_by: n", **settings):
    path = space.folder / pricing(space, name, f"file:{name}/*", card=f"settle: 0, {card}", **settings)
    path.write_text(
        path.read_text().replace("      price:", '      trace: =next_number("trace")\n      price:')
    )
    return path.name


def feed(space, values, file="a.jsonl", name="shop"):
    space.write(f"{name}/{file}", lines(values))
    report = space.run(f"{name}.yaml")
    assert report.error is None
    return report


def traces(space, address="local:shop.out"):
    return [(value["n"], value["trace"]) for value in space.values(address)]


@pytest.mark.parametrize("bursts", ["", ", card_mode: burst, fetch_unit: 1, adapter_scope: burst"])
def test_numbers_go_on_and_keys_count_in_both_directions(space, bursts):
    output = 'to: "local:{}.out"' + "\n            adapter_scope: burst" * bool(bursts)
    numbering(space, card="unique_by: n, track: n" + bursts, output=output)
    feed(space, orders(1, sku="tea") + orders(2) + orders(3, sku="ham") + orders(4, 4, 5))
    feed(space, orders(5, sku="tea") + orders(2, 6), "b.jsonl")
    add_price(space)
    outcome = redrive(space)
    assert (outcome.count, outcome.duplicates, len(outcome.rejected_again)) == (7, 3, 1)
    assert '3 dropped by "unique_by", since the key had come before.' in outcome.lines()
    assert feed(space, orders(2, 3, 4, 6), "c.jsonl").inputs["orders"].duplicates == 3
    assert traces(space) == [(1, 1), (5, 2), (2, 3), (4, 4), (6, 5), (3, 6)]
    assert len(look(space)) == 1


@pytest.mark.parametrize("kind", ["local", "rabbitmq", "kafka"])
def test_maps_that_share_a_counter_and_an_error_queue(request, space, kind):
    errors = broker_queue(request, space, kind)
    for name, n in (("shop", 1), ("web", 2)):
        numbering(space, name, errors=errors, output='to: "local:shop.out"')
        feed(space, orders(n), name=name)
    space.write("in.jsonl", lines(orders(3)))
    space.run(pricing(space, "plain", "file:in.jsonl", errors=errors))
    add_price(space)
    assert redrive(space, errors).count == 3
    assert (traces(space), space.ns("local:plain.out"), look(space, errors)) == ([(1, 1), (2, 2)], [3], [])


def test_a_refused_row_changes_nothing_and_what_was_run_before_it_is_not_run_again(space):
    space.project({"db": "sqlite:///shop.db"})
    with closing(sqlite3.connect(space.folder / "shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE priced (n integer PRIMARY KEY, trace integer, price integer)")
        numbering(space, output='to: "db:priced"')
        feed(space, orders(1))
        feed(space, orders(2), "b.jsonl")
        add_price(space)
        shop.execute("INSERT INTO priced VALUES (2, 0, 0)")
        with pytest.raises(AdapterError, match="db:priced refuses"):
            redrive(space)
        with pytest.raises(BadAddress, match="interrupted redrive"):
            mend(space, b'{"n": 9, "sku": "tea"}', search="a.jsonl")
        shop.execute("DELETE FROM priced WHERE n = 2")
        assert redrive(space).done_before == 1
        assert shop.execute("SELECT n, trace FROM priced").fetchall() == [(1, 1), (2, 2)]
    assert look(space) == []


def test_a_mended_record_gets_the_next_number(space):
    numbering(space)
    feed(space, orders(1) + orders(2, sku="tea"))
    mend(space, b'{"n": 1, "sku": "tea"}')
    assert (traces(space), [each.status for each in history(space)]) == ([(2, 1), (1, 2)], ["sent"])


@pytest.mark.parametrize("first", ["map", "redrive"])
@pytest.mark.parametrize(
    ("point", "copies"),
    [
        ("before the decision", 1),
        ("after the decision", 1),
        ("after commit of file:out.jsonl", 2),
        ("before commit of local:errors", 1),
    ],
)
def test_a_killed_redrive_leaves_no_gap_and_draws_no_second_number(space, point, copies, first):
    numbering(space, card="", output='to: "file:out.jsonl"\n            on_success: append')
    feed(space, orders(1))
    add_price(space)
    killed = subprocess.run([sys.executable, "-c", KILLED_REDRIVE, point], cwd=space.folder, check=False)
    assert killed.returncode == -signal.SIGKILL
    if first == "map":
        space.run("shop.yaml")
    redrive(space)
    assert len((space.folder / "out.jsonl").read_text().splitlines()) == copies
    feed(space, orders(2), "b.jsonl")
    written = map(json.loads, (space.folder / "out.jsonl").read_text().splitlines())
    assert ([(each["n"], each["trace"]) for each in written], look(space)) == (
        [(1, 1)] * copies + [(2, 2)],
        [],
    )


def test_a_served_map_need_not_stop(space):
    numbering(space)
    feed(space, orders(1))
    add_price(space)
    space.start("serve", "shop.yaml")
    space.write("shop/b.jsonl", lines(orders(2)))
    wait_until(lambda: traces(space), "the served map")
    assert redrive(space).count == 1
    space.write("shop/c.jsonl", lines(orders(1, 3)))
    wait_until(lambda: len(traces(space)) > 2, "the served map")
    assert traces(space) == [(2, 1), (1, 2), (3, 3)]


def test_request_that_is_refused_gives_its_number_back(space):
    with closing(Service()) as web:
        space.project({"api": web.url})
        numbering(space, output='to: "api:orders"')
        feed(space, orders(1, sku="tea") + orders(2))
        add_price(space)
        web.answer = lambda seen: 422
        with pytest.raises(AdapterError, match="refuses"):
            redrive(space)
        web.answer = lambda seen: 200
        feed(space, orders(3), "b.jsonl")
        assert redrive(space).count == 1
        taken = [json.loads(seen.body) for seen in web.requests if seen.status == 200]
    assert [(each["n"], each["trace"]) for each in taken] == [(1, 1), (3, 2), (2, 3)]


def test_control_numbers_go_on(space):
    space.map(
        """
        map: shop
        inputs: {orders: {from: "file:shop/*", settle: 0, error_queue: "local:errors"}}
        outputs:
          invoices:
            to: local:out
            format: x12
            sender: US
            receiver: THEM
            for: order in orders
            where: order.n > 0 or reject("no")
            body: {type: "810", segments: [{tag: BIG, elements: [=order.n]}]}
    """,
        "shop.yaml",
    )
    feed(space, orders(1, 0))
    mend(space, b'{"n": 2}')
    feed(space, orders(3), "b.jsonl")
    assert controls("".join(texts(space, "local:out"))) == [(n, n, 1) for n in (1, 2, 3)]
