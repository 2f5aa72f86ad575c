"""`doctor MAP` holds each card against its table, and looks at `call` cards."""

import socket

import pytest

from syncpoint.admin.diagnosis import Examination

TABLE = "CREATE TABLE things (id integer PRIMARY KEY, name text NOT NULL, qty integer NOT NULL DEFAULT 1)"


def findings(space, outputs, inputs=""):
    cards = "".join(f"  {name}: {{{card}}}\n" for name, card in outputs.items())
    space.map(f"inputs:\n  rows: {{from: 'local:in'}}\n  {inputs}\noutputs:\n{cards}")
    found = Examination().map(space.load().plan)
    return [
        f"{f.status} {f.subject}: {f.message}"
        for f in found
        if ":" in f.subject and "local:in" not in f.subject
    ]


@pytest.mark.parametrize(
    ("card", "said"),
    [
        ("body: {id: =row.id, name: x}", "ok db:things: can be written"),
        ("set: {qty: 2}", "ok db:things: can be written"),
        ("upsert: id, body: {id: =row.id, qty: 2}", "ok db:things: can be written"),
        ("body: {id: 1, name: x, qtty: =row.n}", 'has no column "qtty". Did you mean "qty"?'),
        ("set: {colour: red}", 'failed db:things: card "out": the table "things" has no column "colour"'),
        ("body: {id: =row.id}", 'needs a value for "name", and the body has none.'),
        ("body: {id: 1, name: x, qty: lots}", 'column "qty" of the table "things" cannot hold \'lots\''),
        ("upsert: name, body: {name: x}", "has no unique key on (name)"),
        ("replace_by: nam, set: {qty: 1}", 'replace_by: the table "things" has no column "nam"'),
        ("returning: key, body: {id: 1, name: x}", 'returning: the table "things" has no column "key"'),
        ("statement: 'DELETE FROM things WHERE id = :id', body: {key: 1}", "the statement needs :id"),
        ("statement: 'DELETE FROM things WHERE id = :id', body: {id: 1}", "its statement compiles"),
        ("statement: 'DELETE FROM thongs', body: {id: 1}", "the statement cannot be run"),
        ("statement: 'UPDATE things SET qtty = :id', body: {id: 1}", "qtty"),
        ("statement: 'DELET FROM things', body: {id: 1}", "syntax error"),
    ],
)
def test_card_is_held_against_its_table(shop, db, card, said):
    db.execute(TABLE)
    [found] = findings(shop, {"out": f"to: 'db:things', for: row in rows, {card}"})
    assert said in found


def test_block_is_held_against_the_table_and_a_rule_as_name_is_said_to_be_untried(shop, db):
    db.execute(TABLE)
    shop.map("""
        define:
          thing: {takes: [row], body: {id: =row.id, name: x, qtty: 1}}
        inputs: {rows: {from: "local:in"}}
        outputs:
          one: {to: "db:things", for: row in rows, body: =thing(row)}
          any: {to: '=f"db:{row.table}"', for: row in rows}
    """)
    said = [finding.message for finding in Examination().map(shop.load().plan)]
    assert any('has no column "qtty"' in message for message in said)
    assert "its name is a rule, so only a run can try it" in said


def test_every_card_of_one_table_is_examined(shop, db):
    db.execute(TABLE)
    cards = {name: f"to: 'db:things', body: {{id: 1, name: x, {name}: 1}}" for name in ("qty", "size")}
    table, good, bad = sorted(findings(shop, cards, "known: {from: 'db:things', index_by: sku}"))
    assert 'card "known": the table "things" has no column "sku"' in table
    assert 'card "size"' in good
    assert bad == "ok db:things: can be written"


def test_column_that_a_trigger_may_fill_is_not_required(space, pg):
    space.project({"db": pg.url})
    pg.execute(TABLE)
    pg.execute(
        "CREATE FUNCTION named() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.name = 1; RETURN NEW; END'"
    )
    pg.execute("CREATE TRIGGER named BEFORE INSERT ON things FOR EACH ROW EXECUTE FUNCTION named()")
    assert findings(space, {"out": "to: 'db:things', body: {id: 1}"}) == ["ok db:things: can be written"]


def test_statement_is_not_run(shop, db):
    db.execute(TABLE)
    db.execute("INSERT INTO things VALUES (1, 'x', 1)")
    [found] = findings(shop, {"out": "to: 'db:things', statement: DELETE FROM things, body: {id: 1}"})
    assert (found.split()[0], len(shop.values("db:things"))) == ("ok", 1)


def test_call_of_a_procedure_is_compiled(space, pg):
    space.project({"db": pg.url})
    pg.execute("CREATE PROCEDURE post(n integer) LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END'")
    cards = {
        name: f"to: 'db:{name}', statement: 'CALL {name}(:n)', body: {{n: 1}}" for name in ("post", "past")
    }
    bad, good = sorted(findings(space, cards))
    assert good.startswith("ok db:post") and "procedure past(unknown) does not exist" in bad


def test_call_cards_are_examined(space):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        space.project({"down": f"amqp://guest:guest@127.0.0.1:{unheard.getsockname()[1]}"})
        space.map("""
            inputs: {rows: {from: "local:in"}}
            outputs:
              priced: {call: "other:prices", for: row in rows}
              stocked: {call: "down:stock", for: row in rows}
        """)
        said = space.cli("doctor", "map.yaml", expect=None)
    assert said.returncode
    assert "ok          other:prices" in said.stdout
    assert "refused     down" in said.stdout
