"""Each message goes back to the map and card that rejected it."""

import sqlite3
from contextlib import closing

import pytest

from syncpoint.adapter import AdapterError
from syncpoint.plan.addresses import BadAddress
from tests.errors.rig import add_price, lines, look, orders, pricing, redrive


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr("syncpoint.admin.routes._LONGEST_SETTLING", 0)


def test_maps_that_share_an_error_queue_each_get_their_own(space):
    space.put("local:in", orders(1, 2))
    space.write("in.jsonl", lines([*orders(10, sku="tea"), *orders(11), *orders(12, sku="ham")]))
    space.run(pricing(space, "web", "local:in"))
    space.run(pricing(space, "shop", "file:in.jsonl"))
    mixed = space.cli("errors", "redrive", "local:errors", "--to", "local:in", expect=2).stderr
    assert '"orders" of shop, "orders" of web' in mixed
    assert (space.ns("local:in"), len(look(space))) == ([], 4)

    add_price(space)
    said = space.cli("errors", "redrive", "local:errors").stdout
    assert "2 of web went to local:in." in said and "1 written to local:shop.out." in said
    assert '1 rejected again: shop.yaml:12:15: prices has no key "ham" (line 3 of file:in.jsonl).' in said
    assert (space.ns("local:in"), space.ns("local:shop.out")) == ([1, 2], [10, 11])
    assert [m.headers["syncpoint-origin"] for m in look(space)] == ["file:in.jsonl"]


@pytest.mark.parametrize(
    ("name", "text", "card"),
    [
        ("in.csv", "sku;n\ntea;1\njam;2\njam;2\n", "card_mode: burst, fetch_unit: 1, adapter_scope: burst"),
        ("in.csv", "tea,1\njam,2\njam,2\n", "header: false, fields: {sku: text, n: integer}"),
        (
            "in.txt",
            "tea1\njam2\njam2\n",
            "format: fixed, layout: [{name: sku, width: 3}, {name: n, width: 1}], retries: 1, retry_delay: 0",
        ),
        (
            "in.xml",
            "<a>"
            + "".join(f"<o><n>{n}</n><sku>{s}</sku></o>" for n, s in ((1, "tea"), (2, "jam"), (2, "jam")))
            + "</a>",
            "element: o",
        ),
        ("in.jsonl", lines([*orders(1, sku="tea"), *orders(2, 2)]), "verify: ['=len(orders) == 3']"),
    ],
)
def test_a_record_of_a_file_is_read_as_its_card_read_it(space, name, text, card):
    space.write(name, text)
    assert space.run(pricing(space, "shop", f"file:{name}", card=card)).inputs["orders"].rejected == 2
    add_price(space)
    assert redrive(space).rejected_again == []
    assert (space.ns("local:shop.out"), look(space)) == ([1, 2, 2], [])
    assert len({message.id for message in space.messages("local:shop.out")}) == 3


@pytest.mark.parametrize("source", ["file:inbox/*", "deferred:orders"])
def test_a_record_of_a_file_that_is_gone_goes_through_its_map(space, source):
    file = space.write("inbox/march.jsonl", lines(orders(1) + orders(2, sku="ham")))
    if source.startswith("deferred"):
        space.cli("submit", source, file)
    space.run(pricing(space, "shop", source, card="settle: 0" if source.startswith("file") else ""))
    add_price(space)
    [reason] = redrive(space).rejected_again
    assert (space.ns("local:shop.out"), "line 2 of" in reason, "march.jsonl" in reason) == ([1], True, True)


def test_rows_go_to_a_table_and_to_the_end_of_a_file(space):
    space.project({"db": "sqlite:///shop.db"})
    space.write("in.jsonl", lines(orders(1, sku="tea") + orders(2)))
    with closing(sqlite3.connect(space.folder / "shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE priced (n integer PRIMARY KEY, price integer)")
        space.run(pricing(space, "rows", "file:in.jsonl", output='to: "db:priced"'))
        appending = 'to: "file:out.csv"\n            on_success: append'
        space.run(pricing(space, "text", "file:in.jsonl", output=appending))
        add_price(space)
        assert redrive(space).count == 2
        assert shop.execute("SELECT * FROM priced").fetchall() == [(1, 2), (2, 3)]
    assert (space.folder / "out.csv").read_text() == "n,price\n1,2\n2,3\n"


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"output": 'to: "file:out.jsonl"'}, '"priced" writes a whole file'),
        ({"card": "collect: {by: n, until: len(group) == 1}"}, "collects messages"),
    ],
)
def test_a_map_that_cannot_run_on_one_message_says_why_and_nothing_moves(space, settings, why):
    space.write("in.jsonl", lines(orders(1, sku="tea") + orders(2)))
    space.run(pricing(space, "shop", "file:in.jsonl", **settings))
    before = len(look(space))
    with pytest.raises(BadAddress, match=why):
        redrive(space)
    assert len(look(space)) == before > 0


def test_a_csv_row_that_carries_no_header_is_not_read_under_another_file_s(space, monkeypatch):
    monkeypatch.setattr("syncpoint.engine.rejects._MAX_CSV_HEADER", 0)
    space.write("in.csv", "n,sku\n1,jam\n")
    space.run(pricing(space, "shop", "file:in.csv"))
    space.write("in.csv", "sku,n\ntea,2\n")
    with pytest.raises(BadAddress, match="without its header"):
        redrive(space)
    assert len(look(space)) == 1


def test_messages_stay_if_their_map_fails_on_them(space):
    space.write("in.jsonl", lines(orders(1)))
    space.run(pricing(space, "shop", "file:in.jsonl"))
    (space.folder / "prices.csv").unlink()
    with pytest.raises(AdapterError, match=r"so they stay.*prices\.csv"):
        redrive(space)
    assert len(look(space)) == 1


def test_a_message_does_not_go_to_a_queue_that_its_card_has_left(space):
    space.put("local:in", orders(1))
    space.run(pricing(space, "shop", "local:in"))
    pricing(space, "shop", "local:new")
    with pytest.raises(BadAddress, match="now reads local:new"):
        redrive(space)
    assert space.ns("local:in") == []
