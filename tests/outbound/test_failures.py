"""Tries, outages, kills and rivals."""

import json
import signal
import subprocess
import sys
import threading

import pytest

from tests.outbound.shop import API, FILE
from tests.servers.process import wait_until
from tests.workspace import counts, warnings

ONCE = {"reconnect": {"attempts": 1}}
KILLED_AT_STEP = """
import os, signal, sys, syncpoint

class Killer(syncpoint.Observer):
    def step(self, name):
        if name.startswith(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)

sys.exit(syncpoint.load_map("export.yaml").run(observer=Killer()).error)
"""


def kill_at(step):
    assert subprocess.run([sys.executable, "-c", KILLED_AT_STEP, step]).returncode == -signal.SIGKILL


def test_service_that_fails_twice_leaves_processed_with_three_tries(shop):
    shop.install(card={"retries": 3})
    shop.add(1)
    shop.service.script((500, b"try later"), (500, b"still busy"), 200)
    assert shop.run().exit_code == 1
    assert shop.entries("status", "tries") == [("new", 1)]
    assert [report.status for report in shop.process()] == ["failed", "ok"]
    [(status, tries, reason)] = shop.entries("status", "tries", "reason")
    assert (status, tries) == ("processed", 3)
    assert "still busy" in reason
    assert len(set(shop.service.header("Idempotency-Key"))) == 1


def test_service_that_always_fails_leaves_error_until_a_retry(shop):
    shop.install(card={"retries": 3})
    shop.add(1)
    shop.service.script((500, b"broken"))
    assert len(shop.process()) == len(shop.service.requests) == 4
    [(status, tries, reason)] = shop.entries("status", "tries", "reason")
    assert (status, tries) == ("error", 4)
    assert "500" in reason
    shop.service.script(200)
    assert shop.send() == []
    with shop.queue() as queue:
        assert queue.retry() == 1
    assert shop.send() == [("insert", 1, "c1")]


def test_refused_entries_use_the_tries_and_the_others_are_sent_once(shop):
    shop.install(card={"retries": 1})
    shop.add(1, 2, 3, 4, 5)
    shop.refuse(2, 4)
    first, *_ = shop.process()
    assert counts(first, "changes") == (5, 1, 0, 0, 4)
    assert first.outputs["sent"].written == 1
    assert "entry 2 of db:customers" in first.error
    assert "repeats" not in first.error
    assert [json.loads(seen.body)["id"] for seen in shop.service.requests] == [1, 2, 2, 3, 4, 4, 5]
    assert shop.entries("status", "tries") == [("processed", 1), ("error", 2)] * 2 + [("processed", 1)]


def test_entry_is_not_processed_while_one_of_its_requests_is_undelivered(lite_shop):
    shop = lite_shop
    shop.install(output={"for": "c in changes for part in [1, 2]", "body": {"id": "=c.key * 10 + part"}})
    shop.add(1, 2)
    shop.refuse(22)
    assert "422" in shop.run().error
    assert shop.entries("status") == [("processed",), ("error",)]


def test_entry_is_not_processed_while_another_output_lacks_it(lite_shop):
    shop, each = lite_shop, {"for": "c in changes", "body": {"id": "=c.key"}}
    shop.install(top={"outputs": {"sent": {"to": API} | each, "copy": {"to": "local:copy"} | each}})
    shop.add(1, 2, 3)
    shop.refuse(2)
    shop.process()
    assert shop.space.values("local:copy") == [{"id": 1}, {"id": 3}]
    assert shop.entries("status") == [("processed",), ("error",), ("processed",)]
    assert len(set(shop.service.header("Idempotency-Key"))) == 3


def test_bad_row_becomes_error_and_a_later_change_brings_it_back(shop):
    body = {"event": "=c.event", "id": "=c.key", "name": "=upper(c.row.name)"}
    shop.install(FILE, output={"body": body})
    shop.add(1, 2)
    shop.execute("INSERT INTO customers (id) VALUES (3)")
    shop.process()
    assert shop.files() == [("north", [("insert", 1, "C1"), ("insert", 2, "C2")])]
    assert shop.entries("key", status="error") == [("3",)]
    shop.rename(3, "mended")
    shop.send()
    assert shop.files()[1] == ("north", [("insert", 3, "MENDED"), ("update", 3, "MENDED")])


def test_entries_that_fail_together_each_keep_their_own_reason(shop):
    shop.install(output={"body": {"name": "=reject(c.row.name)"}})
    shop.add(1, 2)
    assert len(shop.process()) == 1
    reasons = shop.entries("reason", status="error")
    assert [("c1" in reason, "c2" in reason) for (reason,) in reasons] == [(True, False), (False, True)]


def test_later_entry_of_a_record_waits_behind_its_error(shop):
    shop.install()
    shop.add(1)
    shop.delete(1)
    shop.add(2)
    shop.service.script(422, 200)
    shop.process()
    assert shop.taken() == [("insert", 2, "c2")]
    assert shop.entries("status", "held") == [("error", False), ("new", True), ("processed", False)]
    with shop.queue() as queue:
        queue.retry([1])
    assert shop.send() == [("insert", 1, "c1"), ("delete", 1, "c1")]


def test_bundle_sent_as_one_request_fails_as_one_and_keeps_its_key(shop):
    whole = {"to": API, "body": {"ids": "=[c.key for c in changes]"}}
    shop.install(card={"retries": 1}, top={"outputs": {"sent": whole}})
    shop.add(1, 2)
    shop.service.script(500)
    assert len(shop.process()) == 2
    assert shop.entries("status", "tries") == [("error", 2)] * 2
    assert len(set(shop.service.header("Idempotency-Key"))) == 1


def test_one_partys_failure_holds_up_no_other(shop):
    shop.install(card={"retries": 1}, bundle_by="partner")
    shop.add(1)
    shop.add(2, partner="south")
    shop.refuse(1)
    shop.process()
    assert [seen.status for seen in shop.service.requests] == [422, 200, 422]


def test_outage_uses_no_try_and_changes_keep_collecting(shop):
    shop.install(output=ONCE)
    shop.add(1, 2)
    shop.service.script(200, 503)
    assert [report.exit_code for report in shop.process()] == [3]
    shop.add(3)
    assert shop.entries("status", "tries") == [("processed", 1), ("new", 0), ("new", 0)]
    shop.service.script(200)
    assert shop.send() == [("insert", 2, "c2"), ("insert", 3, "c3")]


def test_kill_between_delivery_and_the_status_update_sends_nothing_again(shop):
    shop.install()
    shop.add(1, 2)
    kill_at("before commit of db:")
    assert len(shop.taken()) == 2
    assert shop.entries("status", "tries") == [("new", 0)] * 2
    assert shop.send() == []
    assert shop.entries("status") == [("processed",)] * 2


@pytest.mark.parametrize(
    ("db", "step"),
    [("lite", "before commit of file:"), ("pg", "before commit of db:"), ("lite", "before concluding")],
    indirect=["db"],
)
def test_kill_leaves_each_change_in_exactly_one_file(shop, step):
    shop.install(FILE, bundle_by="partner")
    shop.add(1, 2)
    kill_at(step)
    shop.add(3)
    shop.send()
    assert all(changes for _, changes in shop.files())
    assert sorted(id for _, changes in shop.files() for _, id, _ in changes) == [1, 2, 3]
    assert shop.entries("status") == [("processed",)] * 3


def test_bundle_that_is_resumed_for_one_company_after_a_kill_repeats_nothing(lite_shop):
    lite_shop.install(FILE, company="company_id")
    lite_shop.add(1)
    lite_shop.add(2, company_id=2)
    kill_at("before commit of db:")
    lite_shop.send(inputs__changes__outbound__only_company=2)
    lite_shop.send()
    assert lite_shop.files() == [("north", [("insert", 1, "c1"), ("insert", 2, "c2")])]
    assert lite_shop.entries("status") == [("processed",)] * 2


def test_row_that_changes_after_a_kill_is_not_taken_for_a_repeat(lite_shop):
    lite_shop.install(FILE, events=["insert"])
    lite_shop.add(1)
    kill_at("before commit of db:")
    lite_shop.rename(1, "newer")
    lite_shop.send()
    assert lite_shop.files() == [("north", [("insert", 1, "c1")]), ("north", [("insert", 1, "newer")])]


@pytest.mark.parametrize(
    ("db", "shares_state"), [("pg", True), ("pg", False), ("lite", False)], indirect=["db"]
)
def test_two_processors_at_once_send_each_entry_once(shop, shares_state):
    shop.install(bundle_by="partner")
    for partner in range(3):
        shop.add(*range(partner * 10, partner * 10 + 10), partner=str(partner))
    shop.space.project(shop.resources, state="${STATE}")
    release = threading.Event()
    shop.service.answer = lambda seen: release.wait(120) and 200
    first = shop.space.start("outbound", "process", env={"STATE": "one"})
    wait_until(lambda: shop.service.requests, "the first to be sending")
    second = shop.space.start("outbound", "process", env={"STATE": "one" if shares_state else "two"})
    if shares_state:
        assert "Waiting for another run" in second.stderr.readline()
    else:
        assert "another process is sending" in second.communicate(timeout=120)[0]
    release.set()
    assert (first.wait(120), second.wait(120)) == (0, 0)
    assert sorted(id for _, id, _ in shop.taken()) == list(range(30))


def test_entry_whose_row_vanished_unlogged_becomes_error(pg_shop):
    pg_shop.install()
    pg_shop.add(1, 2)
    pg_shop.execute(
        "ALTER TABLE customers DISABLE TRIGGER USER; DELETE FROM customers WHERE id = 1; "
        "ALTER TABLE customers ENABLE TRIGGER USER"
    )
    pg_shop.process()
    assert pg_shop.taken() == [("insert", 2, "c2")]
    assert "no trigger logged the deletion" in pg_shop.entries("reason", status="error")[0][0]


def test_lost_database_connection_before_the_status_update_loses_nothing(pg_shop):
    shop = pg_shop
    shop.install()
    shop.add(1)
    shop.service.answer = lambda seen: shop.db.backends("pg_terminate_backend(pid, 60000)") and 200
    report = shop.run()
    assert (report.exit_code, warnings(report)) == (3, [])
    shop.service.script(200)
    assert (len(shop.taken()), shop.send()) == (1, [])
