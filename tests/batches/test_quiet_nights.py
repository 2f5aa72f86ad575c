"""A nightly file from a queue or a consumed table that has no rows."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.serving.rig import Served
from tests.testing.rig import one, passes
from tests.transaction.rig import kill_at, steps_of

NIGHTLY = """
    %s
    inputs:
      rows: {from: "%s", listen: 0, error_queue: "local:errors", %s}
      names: {from: "file:names.csv", index_by: id}
    outputs:
      out: {to: %s, for: row in rows, fields: {n: integer}, body: {n: =int(row.n)}, %s}
"""
BY_RULE = """'=f"file:out/{names[str(1)].name}.csv"'"""
PLAIN = '"file:out/pay.csv"'
BURSTS = "card_mode: burst, fetch_unit: 1, adapter_scope: burst"
NUMBERED = """
    inputs:
      rows: {from: "local:in", listen: 0}
    outputs:
      amounts: {for: row in rows, body: =row.n}
      out:
        to: =f"file:out/{run.map}.json"
        body: {number: =next_number("file"), sum: =sum(amounts)}
      told: {to: "local:told", body: =len(rows)}
"""


def nightly(space, to=BY_RULE, card="", top="", source="local:in", reading=""):
    space.write("names.csv", "id,name\n1,pay\n")
    space.map(NIGHTLY % (top, source, reading, to, card))


def written(space):
    return {path.name: path.read_text() for path in space.folder.glob("out/*") if path.is_file()}


@pytest.mark.parametrize("reading", ["", BURSTS])
@pytest.mark.parametrize(
    ("to", "card", "top"),
    [(BY_RULE, "", ""), (PLAIN, "on_success: replace", ""), (PLAIN, "", "schedule: '@daily'")],
)
def test_empty_queue_gives_a_file_with_its_header(space, reading, to, card, top):
    nightly(space, to, card, top, reading=reading)
    assert not space.run().error
    assert written(space) == {"pay.csv": "n\n"}


def test_empty_consumed_table_gives_a_file(space):
    with closing(sqlite3.connect(space.folder / "a.db")) as database:
        database.execute("create table rows (n integer primary key)")
    space.project({"db": "sqlite:///a.db"})
    nightly(space, source="db:rows", reading="on_success: delete")
    assert not space.run().error
    assert written(space) == {"pay.csv": "n\n"}


def test_night_whose_only_row_is_rejected_gives_a_file(space):
    nightly(space)
    space.put("local:in", [{"n": "x"}])
    assert space.run().inputs["rows"].rejected == 1
    assert written(space) == {"pay.csv": "n\n"}


@pytest.mark.parametrize(
    ("to", "card"),
    [(PLAIN, ""), (BY_RULE, "on_success: create_on_content"), (BY_RULE, "on_success: append")],
)
def test_no_file_unless_the_card_asks_for_one(space, to, card):
    nightly(space, to, card)
    assert not space.run().error
    assert written(space) == {}


def test_only_the_missing_file_is_written(space):
    space.write("out/full.csv", "n\n5\n")
    other = (
        'on_success: replace}\n      full: {to: "file:out/full.csv", for: row in rows, on_success: replace'
    )
    nightly(space, PLAIN, other)
    assert not space.run().error
    assert written(space) == {"pay.csv": "n\n", "full.csv": "n\n5\n"}


def test_remote_file_is_written_in_a_test(space):
    space.project({"there": "s3://bucket"})
    nightly(space, BY_RULE.replace("file:", "there:"))
    passes(space, one("{rows: []}", '{outputs: {"there:out/pay.csv": {text: "n\\n"}}}'))


def test_file_number_is_drawn_once_through_a_kill_and_queues_get_nothing(space):
    space.map(NUMBERED)
    steps = list(dict.fromkeys(steps_of(space)))
    assert len(steps) > 1
    for step in steps:
        for folder in ("out", ".syncpoint"):
            shutil.rmtree(space.folder / folder, ignore_errors=True)
        kill_at(space, step)
        for number in (1, 2):
            assert [space.run().error for _ in range(2)] == [None, None], step
            [path] = space.folder.glob("out/*.json")
            assert "".join(path.read_text().split()) == f'{{"number":{number},"sum":0}}', step
            path.unlink()
        assert space.values("local:told") == []


@pytest.mark.parametrize(("to", "card"), [(BY_RULE, ""), (PLAIN, "on_success: replace")])
def test_full_file_is_never_emptied_after_a_kill(space, to, card):
    def start_anew():
        for folder in ("out", ".syncpoint"):
            shutil.rmtree(space.folder / folder, ignore_errors=True)
        space.put("local:in", [{"n": 5}])

    nightly(space, to, card)
    start_anew()
    steps = list(dict.fromkeys(steps_of(space)))
    assert len(steps) > 3
    for step in steps:
        start_anew()
        kill_at(space, step)
        assert [space.run().error for _ in range(2)] == [None, None], step
        assert written(space) == {"pay.csv": "n\n5\n"}, step


def test_rule_that_needs_a_row_fails_the_run_and_names_the_way_out(space):
    space.map(NUMBERED.replace("sum(amounts)", "max(amounts)"))
    assert "create_on_content" in space.run().error
    assert written(space) == {}


@pytest.mark.parametrize(("rows", "files"), [(0, ["n\n"]), (2, ["n\n5\n5\n"])])
def test_scheduled_start_writes_an_empty_file_only_if_it_has_no_rows(space, rows, files):
    nightly(space, BY_RULE, top="schedule: 1h", reading=BURSTS)
    space.put("local:in", [{"n": 5}] * rows)
    served = Served(space)
    served.wait_for(lambda: "next run" in space.cli("status").stdout, "the start to end")
    served.stop()
    assert list(written(space).values()) == files


def test_restart_after_the_last_commit_does_not_follow_a_collected_file_with_an_empty_one(space):
    nightly(space)
    space.put("local:in", [{"n": 5}])
    last = [step for step in steps_of(space) if step.startswith("after commit")][-1]
    shutil.rmtree(space.folder / "out")
    space.put("local:in", [{"n": 5}])
    kill_at(space, last)
    (space.folder / "out/pay.csv").unlink()
    assert not space.run().error
    assert written(space) == {}


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("{today()}", 1),
        ("{run.started:%Y%m%d}", 1),
        ("{date(now())}", 1),
        ("{run.id}", 0),
        ("{now():%Y%m%d-%H%M}", 0),
        ("{timestamp(run.started)}", 0),
        ("{stamp()}", 0),
        ("run.id-started-{today()}", 1),
        ("HH-{strftime(now(), pattern)}", 1),
        ("{day_of(run.started)}", 1),
        ("{add_business_days(now(), 1)}", 1),
        ("{year(today())}-{now()}", 0),
        ("{today()}-{run[field]}", 0),
        ("{today():%F}-{strftime(now(), clock)}", 0),
        ("{join([date(at) for at in [today()]])}", 1),
    ],
)
def test_name_must_be_one_that_a_repeat_would_find(space, name, files):
    blocks = "define: {stamp: {body: =run.id}, day_of: {takes: [at], body: =date(at)}}"
    lets = "let: {pattern: YYYYMMDD, clock: '%H', field: id}"
    nightly(space, f"""'=f"file:out/{name}.csv"'""", card=lets, top=blocks)
    assert not space.run().error
    assert len(written(space)) == files
