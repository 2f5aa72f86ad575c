"""What `crash-test` sees of totals, batch files and tables, in maps that a crash really harms."""

import pytest

from syncpoint.testing.cases import read_cases
from syncpoint.testing.feedback import blind_spots
from syncpoint.testing.tally import Tally, content_of, tally_steady
from syncpoint.testing.variation import variation_of
from tests.testing.crash_maps import KEYED, ORDERS, READINGS, TABLE_AND_QUEUE, prepare, total, trials, unseen
from tests.testing.rig import one, passes

BALANCE = """
    inputs:
      src: {from: 'other:in'}
      held: {from: 'db:balances', index_by: id}
    outputs:
      out:
        to: db:balances
        upsert: id
        for: r in src
        body:
          id: =r.id
          n: =held[r.id].n + r.n
"""
BALANCES = f"{{src: {ORDERS}, held: [{{id: 1, n: 100}}, {{id: 2, n: 200}}]}}"


def case_of(space):
    [case] = read_cases(space.folder / "map.test.yaml", None, {})
    return case


def repeating(space):
    return trials(space.cli("crash-test", "map.yaml", "--set", "delivery=at_least_once").stdout)


@pytest.mark.parametrize("table", ["seen", "shop.seen"])
@pytest.mark.parametrize("reading", READINGS)
def test_later_run_sees_the_given_rows_and_what_an_earlier_one_wrote(space, reading, table):
    prepare(space, unseen(reading, table))
    passes(
        space, one(f"{{src: {ORDERS}, seen: [{{id: 1}}]}}", "{outputs: {out: [{id: 2, n: 7}]}}", "runs: 2")
    )


def test_upsert_changes_only_its_own_columns_of_a_given_row(space):
    prepare(
        space,
        """
        inputs: {held: {from: 'db:balances'}}
        outputs:
          out: {to: 'local:out', for: r in held}
          more: {to: 'db:balances', upsert: id, for: r in held, body: {id: =r.id, n: =r.n + 1}}
        """,
    )
    expect = "{outputs: {out: [{id: 1, n: 5, t: a}, {id: 1, n: 6, t: a}, {id: 1, n: 7, t: a}]}}"
    passes(space, one("{held: [{id: 1, n: 5, t: a}]}", expect, "runs: 3"))


def test_rows_that_are_noted_as_seen_and_never_sent_are_lost(space):
    prepare(space, unseen("index_by").replace("upsert: id", "upsert: id, adapter_scope: card"))
    output = space.cli("crash-test", "map.yaml", expect=None).stdout
    assert trials(output)["after commit of db:seen"][:2] == ["-", "2 lost"]


def test_balance_that_a_repeat_adds_to_again_is_changed_and_not_lost(space):
    prepare(space, BALANCE, BALANCES)
    assert repeating(space)["after commit of db:balances"] == ["2 changed", "allowed"]


@pytest.mark.parametrize("target", ["local:out", '=f"file:out/{uuid4()}.csv"', '=f"file:b-{run.id}.jsonl"'])
def test_total_that_is_written_twice_is_doubled_under_any_name(space, target):
    prepare(space, total(target))
    table = repeating(space)
    assert table["before commit of other:in"] == ["1 doubled", "allowed"]
    assert table["after commit of other:in"] == ["-", "ok"]


def test_batch_file_under_a_second_name_doubles_each_record(space):
    output = """{to: '=f"file:out/{run.id}.csv"', for: r in src}"""
    prepare(space, f"inputs: {{src: {{from: 'other:in'}}}}\noutputs: {{out: {output}}}")
    assert repeating(space)["before commit of other:in"] == ["2 doubled", "allowed"]


def test_wrong_total_does_not_hide_behind_its_time_stamp_or_its_name(space):
    def written(amount, run):
        return [content_of({"to": f"file:{run}.jsonl", "body": {"sum": amount, "at": run}})]

    prepare(space, total('=f"file:{uuid4()}.jsonl"'))
    plan = case_of(space).plan
    varies = variation_of(plan, plan.outputs["out"]).covers
    assert tally_steady(written(12, "a"), written(12, "b"), varies) == Tally()
    assert tally_steady(written(12, "a"), written(7, "b"), varies) == Tally(lost=1, doubled=1)


def test_value_that_varies_by_way_of_let_or_another_card_frees_the_whole_message(space):
    prepare(
        space,
        """
        inputs: {src: {from: 'other:in'}}
        outputs:
          stamped: {for: r in src, body: {at: =now()}}
          later: {to: 'local:a', for: s in stamped, body: {t: =s.at}}
          named: {to: 'local:b', for: r in src, let: {at: =now()}, body: {t: =at}}
          steady: {to: 'local:c', for: r in src, headers: {at: =str(now())}, body: {t: =r.n}}
        """,
    )
    plan = case_of(space).plan
    varying = [name for name, card in plan.outputs.items() if variation_of(plan, card).covers("body/t")]
    assert varying == ["later", "named"]


def test_good_message_that_a_crash_sends_to_the_error_queue_breaks_a_promise(space):
    prepare(
        space,
        """
        inputs: {src: {from: 'other:in', error_queue: 'other:errors'}}
        outputs:
          out: {to: 'rabbit:out', for: r in src, where: "not meta(r).redelivered or reject('again')"}
        """,
    )
    table = trials(space.cli("crash-test", "map.yaml", expect=1).stdout)
    assert table["after commit of rabbit:out"] == ["-", "2 rejected", "BROKEN: src"]


def test_insert_into_a_table_with_unknown_keys_is_not_called_safe(space):
    prepare(space, TABLE_AND_QUEUE)
    output = space.cli("crash-test", "map.yaml").stdout
    assert 'Not checked: "rows" inserts into db:orders, whose keys the test does not know' in output
    assert "add `sql: {db: FILE.sql}` to map.test.yaml" in output
    assert "Every promise held" not in output
    prepare(space, TABLE_AND_QUEUE, more=KEYED)
    assert list(blind_spots(case_of(space))) == []


def test_query_that_cannot_see_the_maps_writes_is_named(space):
    text = BALANCE.replace("index_by: id", "index_by: id, query: SELECT * FROM balances")
    sql = "sql: {db: 'CREATE TABLE balances (id integer PRIMARY KEY, n integer)'}"
    prepare(space, text, BALANCES, sql)
    [said] = blind_spots(case_of(space))
    assert '"held" reads only its given rows, and not what "out" writes' in said
    assert 'take "held" out of `given`' in said
    for text_, given, more in ((text, f"{{src: {ORDERS}}}", sql), (BALANCE, BALANCES, "")):
        prepare(space, text_, given, more)
        assert list(blind_spots(case_of(space))) == []
