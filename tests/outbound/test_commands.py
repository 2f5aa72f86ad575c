"""The command line, and the schedule under `serve`."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from syncpoint.cli import app
from tests.servers.process import wait_until

EXAMPLE = Path(__file__).parents[2] / "maps" / "export-customers"


@pytest.fixture
def outbound(space, monkeypatch):
    """In this process, which is quicker. `process` must leave pytest's signal handlers alone."""
    monkeypatch.setattr("syncpoint.cli.outbound.stop_on_signals", lambda control: None)

    def invoke(*arguments, expect=0):
        result = CliRunner().invoke(app, ["outbound", *arguments], catch_exceptions=False)
        assert result.exit_code == expect, result.output
        return result.stdout if expect == 0 else result.output

    return invoke


def test_example_works_as_its_comments_say(space):
    shutil.copytree(EXAMPLE, space.folder, dirs_exist_ok=True)
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.executescript(Path("tables.sql").read_text())
        space.cli("outbound", "install", "export-customers")
        shop.executescript(Path("changes.sql").read_text())
    space.cli("outbound", "process")
    assert {
        path.name.partition("-")[0]: json.loads(path.read_text()) for path in Path("out").glob("*.jsonl")
    } == {
        "north": {"event": "update", "id": 1, "name": "Harbour Marine Supplies Ltd"},
        "south": {"event": "insert", "id": 4, "name": "Station Road Garage"},
        "west": {"event": "delete", "id": 3, "name": "Orchard Tools"},
    }


def test_entry_goes_from_new_to_error_to_processed_to_purged(shop, outbound):
    shop.write_map(card={"retries": 1}, company="company_id")
    assert "CREATE TRIGGER" in outbound("install", "export", "--print")
    assert "outbound install export" in outbound("list", expect=1)
    outbound("install", "export")
    shop.add(1, 2)
    first, _ = map(json.loads, outbound("list", "--json").splitlines())
    assert first.pop("changed_at").endswith("+00:00")
    assert first == {
        "map": "export",
        "id": 1,
        "event": "insert",
        "key": "1",
        "company": "1",
        "party": None,
        "status": "new",
        "held": False,
        "tries": 0,
        "reason": None,
        "processed_at": None,
    }
    shop.refuse(1)
    assert "0 entries waiting, 1 in error" in outbound("process", expect=1)
    assert "422" in outbound("list", "--status", "error")
    assert "--force" in outbound("uninstall", "export", expect=1)
    assert "put 0 entries" in outbound("retry", "export", "--id", "2")
    assert "put 0 entries" in outbound("retry", "--company", "2")
    assert "put 1 entry" in outbound("retry")
    shop.service.script(500, 200)
    assert [json.loads(line)["status"] for line in outbound("process", "--json").splitlines()] == [
        "failed",
        "ok",
    ]
    shop.add(3)
    assert "purged 0 entries" in outbound("purge", "--older-than", "1h")
    assert "purged 2 entries" in outbound("purge")
    assert shop.entries("key", "status") == [("3", "new")]
    assert "purged 1 entry" in outbound("purge", "--status", "new")
    outbound("uninstall", "export")


@pytest.mark.parametrize("company", ["007", "null", "true", "1.50", "a=b: 'c'", "${HOME}", ""])
def test_company_is_taken_as_typed(lite_shop, outbound, company):
    lite_shop.install(company="partner")
    lite_shop.install(name="no-company")
    lite_shop.add(1)
    lite_shop.execute("INSERT INTO customers (id, name, partner) VALUES (2, 'c2', ?)", [company])
    outbound("process", "--company", company)
    assert lite_shop.taken() == [("insert", 2, "c2")]


def test_process_takes_one_map_or_all_and_goes_on_past_a_broken_one(lite_shop, outbound):
    for name in ("b", "c"):
        lite_shop.install(name=name)
    lite_shop.space.write("unrelated.yaml", "inputs: [")
    lite_shop.add(1)
    outbound("process", "c")
    assert len(lite_shop.taken()) == 1
    assert "unrelated" not in outbound("list")
    lite_shop.write_map(name="a", bundle="perhaps")
    assert "a.yaml" in outbound("process", expect=2)
    assert len(lite_shop.taken()) == 2


def test_mistakes_are_usage_errors(lite_shop, outbound):
    assert "No map of this project" in outbound("process", expect=2)
    lite_shop.install()
    assert '"company" column' in outbound("process", "export", "--company", "1", expect=2)
    assert 'Did you mean "export"' in outbound("install", "exprot", expect=2)
    assert "needs a MAP" in outbound("retry", "--id", "1", expect=2)
    assert "--older-than" in outbound("purge", "--older-than", "soon", expect=2)


def test_processed_entries_expire(shop):
    shop.install(keep_processed="1h")
    shop.add(1)
    shop.send()
    shop.execute("UPDATE syncpoint_outbound_processed SET processed_at = processed_at - 3600001")
    shop.add(2)
    shop.send()
    assert shop.entries("key") == [("2",)]


def test_serve_sends_every_party_when_the_schedule_is_due_and_not_between(lite_shop):
    shop = lite_shop
    shop.install(card={"retries": 2}, top={"schedule": "1h"}, bundle_by="partner")
    for id in range(4):
        shop.add(id, partner=str(id))
    shop.service.script(500, 500, 200)
    shop.space.start("serve", "export.yaml")
    wait_until(lambda: shop.entries("status") == [("processed",)] * 4, "all four parties")
    wait_until(
        lambda: json.loads(shop.space.cli("status", "--json").stdout)["maps"]["export"]["next_run"], "rest"
    )
    shop.add(9)
    assert json.loads(shop.space.cli("status", "--json").stdout)["maps"]["export"]["status"] == "running"
    assert shop.entries("key", status="new") == [("9",)]


@pytest.mark.parametrize("top", [{"schedule": "200ms"}, {}], ids=["scheduled", "unscheduled"])
def test_serve_waits_out_an_outage_and_goes_on_past_an_error(pg_shop, top):
    shop = pg_shop
    shop.install(top=top)
    shop.add(1)
    shop.service.script(503, 503, 200)
    shop.space.start("serve", "export.yaml")
    wait_until(lambda: shop.entries("status", "tries") == [("processed", 1)], "the outage to end")
    shop.refuse(2)
    shop.add(2, 3)
    wait_until(lambda: shop.entries("status")[1:] == [("error",), ("processed",)], "the next changes")
    assert shop.taken() == [("insert", 1, "c1"), ("insert", 3, "c3")]
