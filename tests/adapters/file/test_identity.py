"""The id of a file's work: the same without the state, and never the same for other work."""

import os
import shutil
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from syncpoint.adapter import SourceCard
from syncpoint.formats import FormatOptions, make_format
from syncpoint.settings.project import Project
from syncpoint_adapters.file import FileAdapter
from tests.adapters.file.sessions import commit, resource
from tests.batches.dying import run_killed
from tests.batches.files import drop, span, write_map, written
from tests.servers.process import wait_until

JSONL = make_format(FormatOptions("jsonl"))
NAMED, FOLDER = "inbox/a.jsonl", "inbox/*.jsonl"


@pytest.fixture
def file(tmp_path):
    path = tmp_path / NAMED
    path.parent.mkdir()
    path.write_bytes(b"1\n2\n")
    # A coarse clock could give a later change the same ctime.
    clock = tmp_path / "clock"
    wait_until(lambda: clock.touch() or clock.stat().st_ctime_ns > path.stat().st_ctime_ns, "a clock tick")
    return path


@contextmanager
def claiming(folder, name, state="state", consumer="map", **card):
    (folder / state).mkdir(exist_ok=True)
    store = Project(folder / state).database
    with closing(store), closing(FileAdapter().open(replace(resource(folder), store=store))) as session:
        settings = {"settle": 0} if name == FOLDER else {}
        source = session.source(SourceCard(name, JSONL, consumer, resume=True, settings=settings, **card))
        yield session, source, store


def begun(folder, name, **card):
    with claiming(folder, name, **card) as (_, source, _):
        return source.claim(10).id


def finished(folder, name, **card):
    with claiming(folder, name, **card) as (session, source, _):
        work = source.claim(10)
        source.fetch(10, 0, 2**30)
        commit(session)
        assert source.conclude(None) == "finished"
        return work.id


def records(folder):
    with closing(Project(folder / "state").database) as store:
        return store.read("file\0")


@pytest.mark.parametrize(("name", "keep"), [(NAMED, False), (NAMED, True), (FOLDER, False)])
def test_untouched_file_has_the_same_id_without_the_state(tmp_path, file, name, keep):
    first = begun(tmp_path, name, keep=keep)
    assert begun(tmp_path, name, keep=keep, state="new") == first
    assert begun(tmp_path, name, keep=keep, consumer="other") != first
    restarts = {begun(tmp_path, name, keep=keep, restart=True) for _ in range(2)}
    assert len(restarts - {first}) == 2


def test_file_that_is_moved_back_or_copied_in_is_other_work(tmp_path, file):
    done, ids = file.parent / "done" / file.name, [finished(tmp_path, FOLDER)]
    shutil.copy2(done, tmp_path / "copy")
    for again in (done, tmp_path / "copy"):
        again.rename(file)
        ids.append(finished(tmp_path, FOLDER))
    assert len(set(ids)) == 3
    assert records(tmp_path) == {}


def test_link_that_is_made_anew_is_other_work(tmp_path, file):
    link = tmp_path / "link.jsonl"
    link.symlink_to(file)
    made = link.lstat().st_ctime_ns
    first = finished(tmp_path, link.name)

    def is_newer():
        link.unlink(missing_ok=True)
        link.symlink_to(file)
        return link.lstat().st_ctime_ns > made

    wait_until(is_newer, "a clock tick")
    assert finished(tmp_path, link.name) != first


def test_each_reading_of_a_kept_file_is_other_work_in_one_record(tmp_path, file):
    assert len({finished(tmp_path, NAMED, keep=True) for _ in range(3)}) == 3
    assert list(records(tmp_path).values()) == [b'{"version":1,"finished":3}']
    finished(tmp_path, NAMED)
    assert records(tmp_path) == {}


def test_stored_checkpoint_keeps_its_random_id(tmp_path, file):
    status = os.stat(file)
    stamp = b"[%d,%d,%d]" % (status.st_ino, status.st_size, status.st_mtime_ns)
    with claiming(tmp_path, NAMED) as (_, source, store):
        stored = b'{"version":1,"lineage":"%b","edition":2,"stamp":%b}' % (b"5e" * 16, stamp)
        store.write({"file\0checkpoint\0map\0file\0inbox\0a.jsonl": stored})
        assert source.claim(0).id == "5e" * 16 + ".2"


@pytest.mark.parametrize("source", ["file:inbox/a.csv", "file:inbox/*.csv"])
@pytest.mark.parametrize("scope", ["burst", "map"])
def test_markers_still_match_when_the_state_is_lost_after_a_kill(space, source, scope):
    write_map(space, source, "file:out.jsonl", adapter_scope=scope, on_success="delete")
    drop(space, "inbox/a.csv", span(1, 35))
    assert run_killed(space, "after commit of file:out")
    shutil.rmtree(Project.find(space.folder).state)
    assert space.run().error is None
    assert written(space, "file:out.jsonl") == span(1, 35)
