"""Both levels of restart, after real kills."""

import json
import os
import shutil
import uuid
from contextlib import closing
from itertools import count

import pytest

from tests.batches.dying import run_killed
from tests.batches.files import (
    checkpoints,
    csv_of,
    drop,
    names,
    progress,
    run_all,
    span,
    submit,
    write_map,
    written,
)
from tests.state.schemas import new_state_url
from tests.workspace import Workspace, counts, warnings

AFTER_INPUT = "after commit of file:in"
AFTER_OUTPUT = "after commit of local:out"


def test_kill_in_the_second_of_four_files_goes_on_at_record_231(space):
    write_map(space, "deferred:payments", fetch_unit=46)
    for number in range(4):
        submit(space, f"{number + 1}.csv", span(300 * number + 1, 300 * number + 300))
    assert space.run().work == "1.csv"
    assert run_killed(space, "after commit of deferred:payments", 5)
    assert progress(space) == [("processed", 300), ("in_progress", 230), ("new", 0), ("new", 0)]
    assert written(space) == span(1, 530)

    report = json.loads(space.cli("run", "map.yaml", "--json").stdout)
    assert (report["inputs"]["rows"]["read"], report["warnings"]) == (70, [])
    assert run_all(space) == ["3.csv", "4.csv"]
    assert written(space) == span(1, 1200)
    assert progress(space) == [("processed", 300)] * 4
    assert checkpoints(space) == []


def test_with_map_scope_the_interrupted_file_comes_first_and_whole(space):
    write_map(space, "deferred:payments", adapter_scope="map")
    submit(space, "a.csv", span(1, 30))
    submit(space, "b.csv", span(31, 40))
    assert run_killed(space, "before commit of local:out")
    assert (progress(space), written(space)) == ([("in_progress", 0), ("new", 0)], [])
    assert run_all(space) == ["a.csv", "b.csv"]
    assert written(space) == span(1, 40)


def test_interrupted_file_of_a_hot_folder_comes_before_an_older_arrival(space):
    write_map(space, "file:inbox/*.csv")
    drop(space, "inbox/b.csv", span(1, 30))
    assert run_killed(space, AFTER_INPUT)
    drop(space, "inbox/a.csv", span(31, 35), age=9000)
    assert run_all(space) == ["b.csv", "a.csv"]
    assert written(space) == span(1, 35)


@pytest.mark.parametrize("point", ["before concluding", "before move", "after move"])
def test_kill_between_the_commit_and_the_move_to_done_repeats_nothing(space, point):
    # With no markers to hide a repeat.
    write_map(space, "file:inbox/*.csv", whole={"delivery": "at_least_once"})
    drop(space, "inbox/a.csv", span(1, 25))
    assert run_killed(space, point)
    run_all(space)
    assert written(space) == span(1, 25)
    assert (names(space, "inbox"), names(space, "inbox/done"), checkpoints(space)) == ([], ["a.csv"], [])


@pytest.mark.parametrize(
    ("source", "target", "scope"),
    [
        ("file:inbox/*.csv", "file:out.jsonl", "burst"),
        ("deferred:payments", "local:out", "burst"),
        ("file:inbox/a.csv", "file:out.csv", "map"),
    ],
)
def test_kill_at_every_step_gives_each_record_once(space, source, target, scope):
    text = csv_of([*span(1, 7), "bad", *span(8, 12)])
    for occurrence in count(1):
        folder = space.folder / str(occurrence)
        with closing(Workspace(folder)) as own:
            card = {"error_queue": "local:errors", "on_success": "delete", "adapter_scope": scope}
            write_map(own, source, target, whole={"delivery": "exactly_once"}, **card)
            path = drop(own, "inbox/a.csv", text)
            if source.startswith("deferred"):
                submit(own, "a.csv", text)
            died = run_killed(own, "", occurrence)
            if path.exists() and (report := own.run()).error:
                pytest.fail(f"after kill {occurrence}: {report.error}")
            assert written(own, target) == span(1, 12), occurrence
            assert [message.body for message in own.messages("local:errors")] == [b"bad,x"], occurrence
            assert progress(own) == [("processed", 13)] if "deferred" in source else not path.exists()
        if not died:
            break
    assert occurrence > 5


def test_without_markers_one_burst_repeats_under_the_same_ids(space):
    write_map(space, "file:in.csv", whole={"delivery": "at_least_once"})
    drop(space, "in.csv", span(1, 50))
    assert run_killed(space, AFTER_OUTPUT, 3)
    assert counts(space.run(), "rows")[0] == 30
    assert written(space) == span(1, 30) + span(21, 50)
    assert len({message.id for message in space.messages("local:out")}) == 50


def test_markers_hold_when_the_bursts_form_differently_after_the_kill(space):
    write_map(space, "file:in.csv")
    drop(space, "in.csv", span(1, 50))
    assert run_killed(space, AFTER_OUTPUT, 2)
    assert run_killed(space, AFTER_OUTPUT, 2, "--set", "inputs.rows.fetch_unit=3")
    assert warnings(space.run(inputs__rows__fetch_unit=7)) == ["repeats-skipped"]
    assert written(space) == span(1, 50)


def test_finished_run_leaves_no_checkpoint_so_a_kept_file_is_read_anew(space):
    write_map(space, "file:in.csv")
    drop(space, "in.csv", span(1, 25))
    assert run_killed(space, AFTER_INPUT)
    assert len(checkpoints(space)) == 1
    assert counts(space.run(), "rows")[0] == 15
    assert checkpoints(space) == []
    space.run()
    assert written(space) == span(1, 25) * 2


def test_dry_run_and_peek_start_at_the_checkpoint_or_the_top_and_move_nothing(space):
    write_map(space, "file:inbox/*.csv")
    drop(space, "inbox/a.csv", span(1, 25))
    assert run_killed(space, AFTER_INPUT)
    assert counts(space.load().run(dry_run=True), "rows")[0] == 15
    assert len(space.messages("file:inbox/*.csv")) == 25
    assert run_all(space) == ["a.csv"]
    assert written(space) == span(1, 25)


@pytest.mark.parametrize("source", ["file:inbox/a.csv", "file:inbox/*.csv"])
@pytest.mark.parametrize(
    "changed",
    [
        csv_of([9, *span(2, 30)]),
        csv_of(span(2, 30)),
        csv_of(span(1, 5)),
        csv_of(span(1, 30)).replace("note", "memo"),
    ],
    ids=["edited", "shifted", "cut", "header"],
)
def test_file_whose_committed_part_changed_is_not_resumed(space, source, changed):
    write_map(space, source)
    drop(space, "inbox/a.csv", span(1, 30))
    assert run_killed(space, AFTER_INPUT)
    drop(space, "inbox/a.csv", changed)
    report = space.run()
    assert "the 10 records that it committed changed" in report.error
    assert "--restart" in report.error
    assert (written(space), names(space, "inbox")) == (span(1, 10), ["a.csv"])


def test_restart_sends_the_whole_file(space):
    write_map(space, "file:in.csv")
    drop(space, "in.csv", span(1, 30))
    assert run_killed(space, AFTER_OUTPUT, 2)
    drop(space, "in.csv", span(101, 130))
    space.cli("run", "map.yaml", "--restart")
    assert (written(space), checkpoints(space)) == (span(1, 20) + span(101, 130), [])


def test_file_that_was_repaired_past_its_checkpoint_goes_on_there(space):
    write_map(space, "file:in.csv", "file:out.json")
    drop(space, "in.csv", [*span(1, 24), "2S", *span(26, 30)])
    assert "line 26 of file:in.csv" in space.run().error
    drop(space, "in.csv", span(1, 30))
    assert warnings(space.run()) == ["file-changed"]
    assert space.values("file:out.json") == [[{"n": n} for n in span(1, 30)]]


@pytest.mark.parametrize("point", [AFTER_INPUT, AFTER_OUTPUT])
def test_same_content_under_a_new_time_and_inode_is_still_exactly_once(space, point):
    """As after a restore from backup, or on another host's mount."""
    write_map(space, "file:in.csv")
    drop(space, "in.csv", span(1, 30))
    assert run_killed(space, point, 2)
    shutil.copy("in.csv", "copy")
    shutil.move("copy", "in.csv")
    assert space.run().status == "ok"
    assert written(space) == span(1, 30)


@pytest.mark.parametrize(
    ("name", "text", "card"),
    [
        ("in.jsonl", "".join(f'{{"n": {n}}}\n' for n in span(1, 25)), {}),
        ("in.xml", "<r>" + "".join(f"<o><n>{n}</n></o>" for n in span(1, 25)) + "</r>", {"element": "o"}),
        (
            "in.fwf",
            "".join(f"{n:04}" for n in span(1, 25)),
            {"fields": {}, "line_end": "none", "layout": [{"name": "n", "width": 4, "type": "integer"}]},
        ),
        ("in.csv", "Title\n\nnote;N\n" + "".join(f'"a\nb";{n}\n\n' for n in span(1, 25)), {}),
    ],
    ids=["jsonl", "xml", "fixed", "csv"],
)
def test_each_format_resumes(space, name, text, card):
    write_map(space, f"file:{name}", **card)
    drop(space, name, text)
    assert run_killed(space, AFTER_OUTPUT, 2)
    assert counts(space.run(), "rows")[0] == 15
    assert written(space) == span(1, 25)


def test_a_resume_seeks_and_does_not_read_the_committed_part(space):
    write_map(space, "file:in.csv")
    path = drop(space, "in.csv", span(1, 30))
    assert run_killed(space, AFTER_INPUT, 2)
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b'"' * len(csv_of(span(1, 20))))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert space.run().status == "ok"
    assert written(space) == span(1, 30)


def test_file_to_activemq_is_exactly_once_through_kills(space, activemq):
    name = f"batch.{uuid.uuid4().hex}"
    space.project({"amq": activemq.url})
    write_map(space, "file:inbox/*.csv", f"amq:{name}", whole={"delivery": "exactly_once"}, fetch_unit=50)
    drop(space, "inbox/a.csv", span(1, 500))
    for point in ("after commit of amq", "before commit of amq", "before commit of file", AFTER_INPUT):
        assert run_killed(space, point, 2)
    assert run_killed(space, "before move")
    run_all(space)
    assert [json.loads(body)["n"] for body in activemq.drain(name)] == span(1, 500)
    assert names(space, "inbox/done") == ["a.csv"]


def test_another_host_goes_on_with_the_file_through_a_shared_state(space, postgres):
    state, table = new_state_url(postgres), f"batch_{uuid.uuid4().hex}"
    postgres.execute(f"CREATE TABLE {table} (place serial, n integer)")
    with closing(Workspace(space.folder / "a")) as a, closing(Workspace(space.folder / "b")) as b:
        for host in (a, b):
            host.project({"db": postgres.url, "spool": f"deferred://{space.folder}/spool"}, state=state)
            write_map(host, "spool:payments", f"db:{table}", whole={"delivery": "exactly_once"})
        a.cli("submit", "spool:payments", drop(a, "a.csv", span(1, 40)))
        assert run_killed(a, "after commit of db", 2)
        assert counts(b.run(), "rows")[0] == 30
    assert [n for (n,) in postgres.rows(f"SELECT n FROM {table} ORDER BY place")] == span(1, 40)
