import json
import os
import threading
from datetime import UTC, datetime, timedelta

import pytest

import syncpoint
from syncpoint.adapter.deferred import Declined
from syncpoint.engine.control import Observer
from tests.batches.dying import run_killed
from tests.batches.files import drop, held_back, progress, queue, run_all, span, submit, write_map, written
from tests.servers.process import wait_until

PAYMENTS = "deferred:payments"


def listed(space, *arguments):
    return list(map(json.loads, space.cli("deferred", "list", "--json", *arguments).stdout.splitlines()))


def test_submit_stores_a_copy_whose_format_follows_its_extension(space):
    write_map(space, PAYMENTS)
    files = [
        drop(space, "z.csv", [1, 2]),
        drop(space, "a.JSONL", '{"n": 3}\n'),
        drop(space, "m.tsv", "n\tx\n4\t,\n"),
    ]
    assert 'file 2, "a.JSONL"' in space.cli("submit", PAYMENTS, *files).stdout
    for path in files:
        path.unlink()
    assert run_all(space) == ["z.csv", "a.JSONL", "m.tsv"]
    assert written(space) == [1, 2, 3, 4]
    shown = [(file["id"], file["status"], file["records"], file["percent"]) for file in listed(space)]
    assert shown == [(1, "processed", 2, 100), (2, "processed", 1, 100), (3, "processed", 1, 100)]


def test_same_content_needs_again_also_under_another_name_and_after_its_entry_is_gone(space):
    space.project({"short": {"url": "deferred://spool", "keep_processed": 0}})
    write_map(space, "short:payments")
    space.cli("submit", "short:payments", drop(space, "a.csv", [1]))
    run_all(space)
    assert (listed(space, "short:"), os.listdir("spool")) == ([], [])
    assert "--again" in space.cli("submit", "short:payments", drop(space, "b.csv", [1]), expect=2).stderr
    space.cli("submit", "short:payments", "b.csv", "--again")
    run_all(space)
    assert written(space) == [1, 1]


def test_held_file_holds_back_those_behind_it_and_no_other_type(space):
    write_map(space, PAYMENTS)
    submit(space, "a.csv", [1])
    held = submit(space, "b.csv", [2], held_until=datetime.now(UTC) + timedelta(hours=1))
    submit(space, "c.csv", [3])
    submit(space, "d.csv", [1], type="refunds")
    assert run_all(space) == ["a.csv"]
    assert '"b.csv", is held until' in held_back(space.run())
    assert run_all(space, inputs__rows__from="deferred:refunds") == ["d.csv"]
    assert "Cancelled file 2" in space.cli("deferred", "cancel", held.id).stdout
    assert not os.path.exists(held.copy)
    assert run_all(space) == ["c.csv"]


def test_file_goes_when_its_hold_ends(space):
    write_map(space, PAYMENTS, listen="90s")
    until = datetime.now(UTC) + timedelta(seconds=0.5)
    submit(space, "a.csv", [1], held_until=until)
    assert space.run().work == "a.csv"
    assert queue(space).submissions()[0].finished >= until


def test_hold_and_hold_till(space):
    def held_until(*option):
        arguments = ("submit", PAYMENTS, drop(space, "a.csv", [1]), "--again", "--json", *option)
        return datetime.fromisoformat(
            json.loads(space.cli(*arguments, env={"TZ": "UTC-2"}).stdout)["held_until"]
        )

    now = datetime.now(UTC)
    assert timedelta(minutes=299) < held_until("--hold", "5h") - now < timedelta(minutes=310)
    assert held_until("--hold-till", "2999-04-30 22:30") == datetime(2999, 4, 30, 20, 30, tzinfo=UTC)
    an_hour_ago = (now - timedelta(hours=1)).replace(second=0, microsecond=0)
    local = an_hour_ago + timedelta(hours=2)
    assert held_until("--hold-till", f"{local.hour}:{local:%M}") == an_hour_ago + timedelta(days=1)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([PAYMENTS, "missing.csv"], '"missing.csv" cannot be read'),
        (["local:payments", "a.csv"], "not a deferred queue"),
        (["deferred:../x", "a.csv"], "an event type takes only"),
        ([PAYMENTS, "a.csv", "--hold-till", "03/04/2026"], "--hold-till takes a time such as"),
    ],
)
def test_mistaken_submission_is_explained_and_stores_nothing(space, arguments, reason):
    drop(space, "a.csv", [1])
    assert reason in space.cli("submit", *arguments, expect=2).stderr
    assert progress(space) == []


def test_failed_file_is_listed_with_its_reason_and_retry_goes_on_in_its_place(space):
    write_map(space, PAYMENTS)
    submit(space, "a.csv", [*span(1, 14), "x", 16])
    submit(space, "b.csv", [17])
    report = space.run()
    assert "deferred retry 1" in report.warnings[0].message
    first = space.cli("deferred", "list", "payments").stdout.splitlines()[1]
    assert all(part in first for part in ("a.csv", "error", "10 records", "line 16 of a.csv"))
    assert "record 11" in space.cli("deferred", "retry", 1).stdout
    assert run_all(space, inputs__rows__error_queue="local:errors") == ["a.csv", "b.csv"]
    assert written(space) == [*span(1, 14), 16, 17]


def test_retries_give_a_failed_file_more_runs(space):
    write_map(space, PAYMENTS, retries=1)
    submit(space, "a.csv", ["x"])
    for status in ("in_progress", "error"):
        assert space.run().status == "failed"
        assert progress(space) == [(status, 0)]


def test_cancel_and_retry_decline_what_they_cannot_do(space):
    write_map(space, PAYMENTS)
    submit(space, "a.csv", [1])
    submit(space, "b.csv", [2])
    space.run()
    for action, id, reason in (
        ("cancel", 1, "already processed"),
        ("retry", 2, "has not failed"),
        ("cancel", 9, "no file 9"),
    ):
        with pytest.raises(Declined, match=reason):
            getattr(queue(space), action)(id)


def test_cancelled_content_is_new_again_only_if_none_of_it_was_sent(space):
    write_map(space, PAYMENTS)
    queue(space).cancel(submit(space, "a.csv", span(1, 30)).id)
    file = submit(space, "a.csv", span(1, 30))
    assert run_killed(space, "after commit of deferred")
    assert queue(space).cancel(file.id).records == 10
    with pytest.raises(Declined, match="--again"):
        submit(space, "a.csv", span(1, 30))


def test_pause_lets_the_file_in_progress_finish_and_report_back(space):
    write_map(space, PAYMENTS)
    submit(space, "a.csv", span(1, 30))
    submit(space, "b.csv", [31])
    seen = []

    class Operator(Observer):
        def burst_ended(self, report):
            if report.bursts == 1:
                seen.append(space.cli("deferred", "pause", "payments").stdout)
                seen.append(space.cli("deferred", "cancel", 1, expect=2).stderr)

    assert space.load().run(observer=Operator()).status == "ok"
    assert 'will finish: file 1, "a.csv"' in seen[0]
    assert "is being read" in seen[1]
    assert progress(space) == [("processed", 30), ("new", 0)]
    assert "paused" in held_back(space.run())
    space.cli("deferred", "resume", PAYMENTS)
    assert run_all(space) == ["b.csv"]


def test_interrupted_file_finishes_although_its_type_is_paused(space):
    write_map(space, PAYMENTS)
    submit(space, "a.csv", span(1, 30))
    submit(space, "b.csv", [31])
    assert run_killed(space, "after commit of deferred")
    queue(space).pause("payments")
    assert run_all(space) == ["a.csv"]


def test_submissions_at_the_same_moment_get_their_own_ids_and_one_content_gets_in_once(space):
    paths, declined = [drop(space, f"{n}.csv", [n % 4]) for n in range(8)], []

    def hand_in(path):
        try:
            queue(space).submit("payments", path)
        except Declined:
            declined.append(path)

    threads = [threading.Thread(target=hand_in, args=(path,)) for path in paths]
    for thread in threads:
        thread.start()
    wait_until(lambda: not any(thread.is_alive() for thread in threads), "the submissions")
    assert ([file.id for file in queue(space).submissions()], len(declined)) == ([1, 2, 3, 4], 4)


def test_another_map_does_not_go_on_with_a_file_that_this_one_began(space):
    """It would get only the rest of the records, and this map would never get them."""
    write_map(space, PAYMENTS)
    submit(space, "a.csv", span(1, 30))
    assert run_killed(space, "after commit of deferred")
    assert 'begun by the map "batch"' in held_back(space.run(map="other"))
    assert run_all(space) == ["a.csv"]
    assert written(space) == span(1, 30)


def test_unknown_extension_is_named_as_the_cause(space):
    write_map(space, PAYMENTS)
    submit(space, "a.dat", [1])
    assert "its extension names no format" in space.run().warnings[0].message
    queue(space).retry(1)
    assert run_all(space, inputs__rows__format="csv") == ["a.dat"]


@pytest.mark.parametrize(("name", "text"), [("a.fwf", "0001\n"), ("a.txt", "1\n"), ("a.xml", "<r/>")])
def test_file_whose_format_the_card_cannot_read_fails_alone(space, name, text):
    write_map(space, PAYMENTS)
    submit(space, name, text)
    submit(space, "b.csv", [2])
    assert space.run().status == "failed"
    assert progress(space) == [("error", 0), ("new", 0)]
    assert run_all(space) == ["b.csv"]


def test_deferred_is_no_output(space):
    write_map(space, "file:in.csv", PAYMENTS)
    with pytest.raises(syncpoint.MapError, match="syncpoint submit"):
        space.load()
