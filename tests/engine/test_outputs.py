import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from syncpoint.adapter import Message
from tests.workspace import counts, numbered

PROPERTIES = {"correlation_id": "c", "reply_to": "back", "priority": 3}


def one_output(space, rules, source="local:in", **settings):
    lines = "".join(f"    {line}\n" for line in rules.strip().splitlines())
    space.map(
        f"inputs:\n  items:\n    from: {source}\n    listen: 0\n    error_queue: local:errors\n"
        f"outputs:\n  out:\n{lines}"
    )
    return space.run(**settings)


@pytest.mark.parametrize("rules", ["", "for: m in items\nwhere: meta(m).headers.h == 1"])
def test_forwarding_parses_nothing_and_keeps_every_part(space, rules):
    bodies = [b"{not json", bytes(range(256)), b"", None, b"null"]
    space.put(
        "local:in",
        [
            Message(b, id=f"m{i}", key="k", headers={"h": 1}, properties=PROPERTIES)
            for i, b in enumerate(bodies)
        ],
    )
    one_output(space, f"to: local:out\n{rules}")
    assert [(m.body, m.id, m.key, m.headers, m.properties) for m in space.messages("local:out")] == [
        (body, f"m{i}", "k", {"h": 1}, PROPERTIES) for i, body in enumerate(bodies)
    ]


def test_sorted_messages_are_forwarded_as_they_came(space):
    space.put("local:in", [b'{ "n": 2 }', b'{ "n": 1 }'], properties=PROPERTIES)
    one_output(space, 'to: local:out\nfor: m in sorted(items, key="n")')
    assert [(m.body, m.properties) for m in space.messages("local:out")] == [
        (b'{ "n": 1 }', PROPERTIES),
        (b'{ "n": 2 }', PROPERTIES),
    ]


def test_key_headers_and_correlation_id_follow_the_item(space):
    space.put("local:in", numbered(1), key="k", headers={"a": 1, "b": 2}, properties=PROPERTIES)
    one_output(space, "to: local:out\nfor: m in items\nset:\n  m: =m.n + 1")
    [message] = space.messages("local:out")
    assert (message.body, message.key, message.headers) == (b'{"n":1,"m":2}', "k", {"a": 1, "b": 2})
    assert message.properties == {"correlation_id": "c", "content_type": "application/json"}


def test_rules_override_key_headers_and_properties(space):
    space.put("local:in", numbered(1), key="k", headers={"a": 1, "b": 2}, properties=PROPERTIES)
    rules = """
to: local:out
for: m in items
body: =m
key: =m.n
headers: {a: null, c: 19.90}
properties:
  MessageId: =f"order-{m.n}"
  expiry: 2s
  timestamp: 2026-01-02T03:04:05Z
"""
    one_output(space, rules)
    [message] = space.messages("local:out")
    assert (message.id, message.key, message.headers) == ("order-1", "1", {"b": 2, "c": Decimal("19.90")})
    assert message.properties == {
        "correlation_id": "c",
        "content_type": "application/json",
        "expiry": 2000,
        "timestamp": datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
    }


def test_bad_property_blames_its_message(space):
    space.put("local:in", [{"n": 1}, {"n": 999}])
    report = one_output(space, "to: local:out\nfor: m in items\nproperties:\n  priority: =m.n")
    assert space.ns("local:out") == [1] and "priority" in report.rejections[0].reason


@pytest.mark.parametrize("source_id", ["given", None])
def test_built_messages_have_distinct_ids_that_repeat_with_their_source(space, source_id):
    space.put("local:in", [Message(b"[1, 1]", id=source_id), Message(b"[2]", id=source_id)])
    for _ in range(2):
        one_output(
            space, "to: local:out\nfor: m in items for n in m\nbody: =n", inputs__items__on_success="keep"
        )
    ids = [message.id for message in space.messages("local:out")]
    assert ids[:3] == ids[3:] and len(set(ids) - {None}) == 3


def test_built_ids_never_change_since_receivers_keep_them_across_an_upgrade(space):
    space.put("local:in", [Message(b"[1, 1]", id="a"), Message(b"[2]", id="b")])
    one_output(space, "to: local:out\nfor: m in items for n in m\nbody: =n", inputs__items__on_success="keep")
    one_output(space, "to: local:out\nfor: m in items\nbody: {n: '=m[0]'}")
    assert [message.id for message in space.messages("local:out")] == [
        "2d47fa1adfa22c1915df75dd6da3dcd1",
        "c35378a2f12445793196382832a75263",
        "ac202fad0610570af5a6d1fed664fc17",
        "2d47fa1adfa22c1915df75dd6da3dcd1",
        "ac202fad0610570af5a6d1fed664fc17",
    ]


def test_literals_keep_their_spelling_and_money_is_exact(space):
    space.put("local:in", [b'{"price": 19.99, "id": 9007199254740993}'])
    body = "\n".join(
        f"  - {text}"
        for text in ("on", "NO", "00123", "1:30", "2026-01-02", "19.90", "==x", "${HOME}", "true", "null")
    )
    one_output(space, f"to: local:out\nfor: m in items\nbody:\n{body}\n  - =m.price * 5\n  - =m.id")
    assert space.messages("local:out")[0].body == (
        b'["on","NO","00123","1:30","2026-01-02",19.90,"=x","${HOME}",true,null,99.95,9007199254740993]'
    )


def test_concat_joins_bodies_as_they_came(space):
    space.put("local:in", [b"<a>", b"\xff", b"</a>"])
    one_output(space, "to: local:out\nbody: =concat(items)")
    assert [message.body for message in space.messages("local:out")] == [b"<a>\xff</a>"]


def test_create_on_content_writes_nothing_when_empty(space):
    for mode, expected in (("create_on_content", []), ("create", [[]])):
        space.put("local:in", numbered(1))
        one_output(space, f"to: local:out\non_success: {mode}\nbody: =[m for m in items if m.n > 5]")
        assert space.values("local:out") == expected


def test_routed_output_blames_the_message_whose_name_is_bad(space):
    space.put(
        "local:in", [{"n": 1, "to": "a"}, {"n": 2, "to": "../../x"}, {"n": 3, "to": "b"}, {"n": 4, "to": "a"}]
    )
    report = one_output(space, 'to: =f"file:out/{m.to}.jsonl"\nfor: m in items')
    assert counts(report, "items") == (4, 3, 0, 1, 0)
    assert (space.ns("file:out/a.jsonl"), space.ns("file:out/b.jsonl"), space.ns("local:errors")) == (
        [1, 4],
        [3],
        [2],
    )


def test_change_of_format_converts(space):
    space.write("in.csv", "Sku;Price\nA;1,50\nB;x\n")
    report = one_output(
        space,
        "to: file:out.json",
        "file:in.csv",
        inputs__items__fields__sku="text",
        inputs__items__fields__price="decimal",
    )
    assert space.values("file:out.json") == [[{"sku": "A", "price": Decimal("1.50")}]]
    assert "line 3 of file:in.csv" in report.rejections[0].reason
    space.put("local:in", [{"a": 1, "b": "x,y"}])
    one_output(space, "to: file:out.csv")
    assert (space.folder / "out.csv").read_text().splitlines() == ["a,b", '1,"x,y"']


def test_json_file_is_one_message_and_keeps_its_shape(space):
    space.write("in.json", "[1, 2.50]")
    assert one_output(space, "to: file:out.json", "file:in.json").outputs["out"].written == 1
    assert space.values("file:out.json") == [[1, Decimal("2.50")]]


@pytest.fixture
def database(space):
    space.project({"db": "sqlite:///shop.db"})
    with closing(sqlite3.connect(space.folder / "shop.db", isolation_level=None)) as connection:
        connection.execute("CREATE TABLE rows (n INTEGER PRIMARY KEY CHECK (n != 37), text TEXT)")
        yield connection


@pytest.mark.parametrize("scope", ["map", "burst"])
def test_row_that_breaks_a_constraint_is_rejected_and_left_out_of_totals(space, database, scope):
    space.map(f"""
        inputs:
          items: {{from: "local:in", listen: 0, error_queue: "local:errors", card_mode: burst, fetch_unit: 50, adapter_scope: {scope}}}
        outputs:
          total:
            to: local:totals
            body:
              n: =len(items)
          rows: {{to: "db:rows"}}
    """)
    space.put("local:in", numbered(100))
    report = space.run()
    assert database.execute("SELECT count(*) FROM rows").fetchone() == (99,)
    assert (space.ns("local:errors"), space.ns("local:totals")) == ([37], [49, 50])
    assert "CHECK constraint failed" in report.rejections[0].reason


@pytest.mark.parametrize(("cache", "fetched"), [("0", 4), ("1h", 2)])
def test_lookup_fetches_only_the_keys_that_it_needs(space, database, cache, fetched):
    database.executemany("INSERT INTO rows VALUES (?, ?)", [(n, f"row {n}") for n in range(30)])
    space.map(f"""
        inputs:
          items: {{from: "local:in", listen: 0, error_queue: "local:errors", card_mode: burst, fetch_unit: 3}}
          rows: {{from: "db:rows", lookup_by: n, cache: {cache}}}
        outputs:
          out:
            to: local:out
            for: item in items
            body: =rows[item.n].text
    """)
    space.put("local:in", [{"n": n} for n in (1, 2, 99, 2, 1)])
    assert counts(space.run(), "rows")[0] == fetched
    assert (space.values("local:out"), space.ns("local:errors")) == (
        ["row 1", "row 2", "row 2", "row 1"],
        [99],
    )


def test_dry_run_changes_nothing(space):
    space.put("local:in", [{"n": 1}, {}])
    space.map(
        'inputs:\n  a: {from: "local:in", error_queue: "local:errors"}\noutputs:\n  b: {to: "file:out.csv", for: m in a, body: {n: =m.n}}'
    )
    report = space.load().run(dry_run=True)
    assert (counts(report, "a"), len(report.rejections)) == ((2, 0, 0, 0, 2), 1)
    assert [message.redelivered for message in space.messages("local:in")] == [False, False]
    assert not (space.folder / "out.csv").exists() and not space.messages("local:errors")


def test_formulas_that_are_escaped_in_csv_bodies_are_counted_once_across_bursts_and_rebuilds(space):
    space.map(
        """
        inputs:
          rows: {from: local:in, card_mode: burst, fetch_unit: 2, error_queue: local:errors}
        outputs:
          sheet: {to: local:out, format: csv, for: row in rows}
          picky: {for: row in sheet, where: "row.n != 2 or reject('no')"}
        """
    )
    space.put("local:in", [{"n": n, "note": "=1+1"} for n in (1, 2, 3)])
    [warning] = space.run().warnings
    assert (warning.code, '2 in "sheet"' in warning.message) == ("formulas-escaped", True)
    assert [b"'=1+1" in message.body for message in space.messages("local:out")] == [True, True]
