"""The outbound queue: how fast changes are exported, and what the triggers cost the application.

Export: a fresh table gets the triggers, and SIZE of its rows, shared among three partners, are updated. The
time is that of `outbound process` in this process: collecting the log, reading the rows, writing and syncing
three files, and marking the entries. Every line is checked. A quarter of the size shows the growth.

Triggers: the same writes go to a table with the triggers and to one without, in turns. "In bulk" is one
statement for SIZE / 5 rows. "One a commit" is 500 single-row statements, each its own durable transaction.
"""

import contextlib
import json
import sqlite3
import time
from functools import partial

import psycopg

import syncpoint
from benchmarks.measuring import (
    arguments,
    at_least,
    at_most,
    interleave,
    print_table,
    scratch,
    server,
    verify,
)
from syncpoint.admin.exporting import export
from syncpoint.admin.outbound import open_queue
from syncpoint.engine.control import Control

MAP = """
map: export-customers
inputs:
  changes:
    from: db:customers
    outbound: {key: id, company: company_id, bundle_by: partner}
outputs:
  export:
    to: =f"file:out/{changes[0].row.partner}-{run.id}.jsonl"
    for: c in changes
    body:
      event: =c.event
      id: =c.key
      name: =c.row.name
"""
FILL = (
    "INSERT INTO customers WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {}) "
    "SELECT i, i % 5, 'partner' || (i % 3), 'Customer ' || i FROM n"
)
RENAME = "UPDATE customers SET name = 'Renamed ' || id"
COMMITS = 500


@contextlib.contextmanager
def shop(postgres, rows):
    """A way to run SQL on a fresh table, and the map. `postgres` is None for SQLite."""
    with scratch() as folder, contextlib.ExitStack() as stack:
        if postgres:
            postgres.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            connection = psycopg.connect(postgres.url, autocommit=True)
        else:
            connection = sqlite3.connect(folder / "shop.db", isolation_level=None)
            connection.execute("PRAGMA journal_mode = WAL")
        execute = stack.enter_context(contextlib.closing(connection)).execute
        execute(
            "CREATE TABLE customers (id integer PRIMARY KEY, company_id integer, partner text, name text)"
        )
        if rows:
            execute(FILL.format(rows))
        (folder / "syncpoint.yaml").write_text(
            f"resources:\n  db: {postgres.url if postgres else 'sqlite:///shop.db'}"
        )
        (folder / "map.yaml").write_text(MAP)
        yield execute, syncpoint.load_map(folder / "map.yaml").plan


def install(plan):
    with open_queue(plan) as queue:
        queue.install()


def rows_a_second(postgres, size):
    with shop(postgres, size) as (execute, plan):
        install(plan)
        execute(RENAME)
        started = time.perf_counter()
        errors = [report.error for report in export(plan, Control()) if report.error]
        seconds = time.perf_counter() - started
        verify(not errors, str(errors))
        files = plan.source.path.parent.glob("out/*.jsonl")
        lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        wanted = [{"event": "update", "id": id, "name": f"Renamed {id}"} for id in range(1, size + 1)]
        verify(sorted(lines, key=lambda line: line["id"]) == wanted, "the files are not the changes")
        with open_queue(plan) as queue:
            verify(queue.count("processed") == size, "not every entry is processed")
    return size / seconds


def microseconds_a_row(postgres, triggers, existing, statements, rows):
    with shop(postgres, existing) as (execute, plan):
        if triggers:
            install(plan)
        started = time.perf_counter()
        for statement in statements:
            execute(statement)
        seconds = time.perf_counter() - started
        if triggers:
            [(logged,)] = execute("SELECT count(*) FROM syncpoint_outbound_log").fetchall()
            verify(logged == rows, "not every change is logged")
    return seconds * 1e6 / rows


def measure_export(name, postgres, size, repeats):
    sides = {count: partial(rows_a_second, postgres, count) for count in (size // 4, size)}
    quarter, whole = interleave(sides, repeats, warm_ups=0).values()
    growth = quarter.median / whole.median
    rate = f"{whole:,.0f}; {at_least(whole.median, 10_000)}"
    return name, f"{quarter:,.0f}", rate, f"{growth:.2f}; {at_most(growth, 1.3)}"


def measure_triggers(name, postgres, size, repeats):
    bulk = size // 5
    for write, *work in (
        ("insert in bulk", 0, [FILL.format(bulk)], bulk),
        ("update in bulk", bulk, [RENAME], bulk),
        ("delete in bulk", bulk, ["DELETE FROM customers WHERE id > 0"], bulk),
        ("update, one a commit", COMMITS, [f"{RENAME} WHERE id = {n + 1}" for n in range(COMMITS)], COMMITS),
    ):
        sides = {
            triggers: partial(microseconds_a_row, postgres, triggers, *work) for triggers in (False, True)
        }
        bare, logged = interleave(sides, repeats, warm_ups=0).values()
        added, ratio = logged.median - bare.median, logged.median / bare.median
        yield name, write, f"{bare:,.1f}", f"{logged:,.1f}", f"{added:,.1f}", f"{ratio:.1f}"


def main():
    given = arguments(__doc__, 100_000, repeats=3)
    size, repeats = given.size, given.repeats
    with server("postgres") as postgres:
        databases = {"PostgreSQL": postgres, "SQLite": None}.items()
        print_table(
            ["Export", f"Rows a second at {size // 4:,}", f"At {size:,}", "Growth of the time a row"],
            [measure_export(name, database, size, repeats) for name, database in databases],
        )
        print_table(
            ["Triggers", "Write", "µs a row without", "With", "Added", "Ratio"],
            [row for name, database in databases for row in measure_triggers(name, database, size, repeats)],
        )


if __name__ == "__main__":
    main()
