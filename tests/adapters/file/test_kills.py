"""A real process dies, or meets an error, at each of its file operations in turn."""

import errno
import json
import os
import signal
import traceback
from itertools import count

import pytest

from syncpoint.adapter import AdapterError, OutcomeUnknown
from syncpoint_adapters.file import renaming
from tests.adapters.file.sessions import commit, listing, rows, send, writing

OPERATIONS = ["open", "write", "pwrite", "fsync", "ftruncate", "truncate", "link", "unlink", "replace"]
OPERATIONS += ["mkdir", "rmdir"]
NAMES = ["out/a.json", "out/sub/b.json"]


def before_each_operation(setter, hook):
    """Writes are cut in two, so that a fault can tear them."""
    for module, name in [*((os, name) for name in OPERATIONS), (renaming, "rename_if_free")]:
        operation = getattr(module, name)

        def hooked(*arguments, real=operation, name=name, **options):
            hook(name, arguments)
            if name == "write" and len(arguments[1]) > 4:
                arguments = (arguments[0], arguments[1][: len(arguments[1]) * 9 // 10 or 1])
            # What a killed process wrote is there whether or not it was synced.
            return None if name == "fsync" else real(*arguments, **options)

        setter(module, name, hooked)


def dies(work, when):
    """Run `work` in a child that is killed before the first operation for which `when` is true."""
    if not (child := os.fork()):
        try:
            before_each_operation(setattr, lambda *call: when(*call) and os.kill(os.getpid(), signal.SIGKILL))
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def nth(step):
    calls = count()
    return lambda *_: next(calls) == step


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def two_commits(folder, mode, done=None):
    with writing(folder, "out/", mode, {"name": "json"}, routed=True) as (session, target):
        log = session.markers("log")
        for n in (1, 2):
            for name in NAMES:
                target.put(name, rows(n))
            log.write({str(n) * 32: b"data"}, [])
            commit(session)
            if done is not None:
                done.append(n)


def recovered(folder):
    """The commits that stand, having checked that files and markers agree and nothing else is left."""
    with writing(folder, "out/", "append", routed=True) as (session, _):
        log = session.markers("log")
        markers = sorted(log.read(everything=True))
        log.write({}, markers)
        commit(session)
        assert session.take_warnings() == []
    standing = [int(marker[0]) for marker in markers]
    files = {name: (folder / name).read_text() for name in listing(folder) if (folder / name).is_file()}
    expected = {name: [{"n": n} for n in standing] for name in NAMES if standing}
    assert {name: json.loads(text) for name, text in files.items()} == expected
    assert not (folder / "out/.syncpoint-files").exists()
    return standing


def test_new_file_that_a_reader_takes_after_any_kill_counts_as_committed(tmp_path):
    def create(folder):
        with writing(folder, "out/a.json") as (session, target):
            session.markers("log").write({"1" * 32: b"data"}, [])
            target.put("out/a.json", rows(1))
            commit(session)

    for step in count():
        folder = tmp_path / str(step)
        died = dies(lambda folder=folder: create(folder), nth(step))
        if is_taken := (folder / "out/a.json").exists():
            (folder / "out/a.json").unlink()
        with writing(folder, "out/a.json") as (session, _):
            assert bool(session.markers("log").read(everything=True)) == is_taken
        if not died:
            break


@pytest.mark.parametrize(("mode", "renames"), [("create", True), ("create", False), ("append", True)])
def test_kill_at_any_operation_leaves_files_and_markers_together(tmp_path, monkeypatch, mode, renames):
    if not renames:
        monkeypatch.setattr(renaming, "rename_if_free", lambda *names: False)
    outcomes = []
    for step in count():
        folder = tmp_path / str(step)
        died = dies(lambda folder=folder: two_commits(folder, mode), nth(step))
        outcomes.append(recovered(folder))
        if not died:
            break
    assert outcomes == sorted(outcomes)
    assert {tuple(outcome) for outcome in outcomes} == {(), (1,), (1, 2)}


def tearing(path):
    """True at the second write to this file, when most of the data is in it."""
    writes = count()

    def when(name, arguments):
        ours = name == "write" and path.exists() and os.fstat(arguments[0]).st_ino == path.stat().st_ino
        return ours and next(writes) == 1

    return when


@pytest.mark.parametrize(("torn", "standing"), [(NAMES[0], [1]), (NAMES[1], [1, 2])])
def test_kill_at_any_operation_of_a_recovery_changes_nothing(tmp_path, torn, standing):
    def recover(folder):
        with writing(folder, "out/", routed=True):
            pass

    for step in count():
        folder = tmp_path / str(step)
        assert dies(lambda folder=folder: two_commits(folder, "create"), tearing(folder / torn))
        died = dies(lambda folder=folder: recover(folder), nth(step))
        assert recovered(folder) == standing
        if not died:
            break


@pytest.mark.parametrize("lasting", [False, True])
def test_error_at_any_operation_is_reported_truthfully(tmp_path, lasting):
    for step in count():
        folder, done, calls, unknown = tmp_path / str(step), [], count(), False

        def fail(*_, calls=calls, step=step):
            if (call := next(calls)) == step or (lasting and call > step):
                raise OSError(errno.EIO, "Input/output error")

        with pytest.MonkeyPatch.context() as patch:
            before_each_operation(patch.setattr, fail)
            try:
                two_commits(folder, "create", done)
            except AdapterError as error:
                unknown = isinstance(error, OutcomeUnknown)
        assert recovered(folder) in (done, [*done, len(done) + 1])[: 1 + unknown]
        if next(calls) <= step:
            break


def test_replaced_file_is_old_or_new_after_any_kill(tmp_path):
    path, seen = tmp_path / "out.csv", set()
    for step in count():
        send(tmp_path, path.name, rows(0), "replace")
        assert listing(tmp_path) == [path.name]
        died = dies(lambda: send(tmp_path, path.name, rows(1, 2), "replace"), nth(step))
        seen.add(path.read_text())
        if not died:
            break
    assert seen == {"n\n0\n", "n\n1\n2\n"}


def test_torn_append_is_cut_back_by_a_session_that_was_already_open(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("n\n0")
    with writing(tmp_path, path.name, "append") as (session, target):
        assert dies(lambda: send(tmp_path, path.name, rows(90, 91, 92), "append"), tearing(path))
        assert "91" in path.read_text()
        target.put(path.name, rows(1))
        commit(session)
    assert path.read_text() == "n\n0\n1\n"


def test_what_another_program_added_after_a_torn_append_is_never_cut(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("n\n0\n")
    assert dies(lambda: send(tmp_path, path.name, rows(90, 91, 92), "append"), tearing(path))
    with path.open("a") as stream:
        stream.write("theirs\n")
    before = path.read_text()
    assert [code for code, _ in send(tmp_path, path.name, rows(1), "append")] == ["torn-append"]
    assert path.read_text() == before + "1\n"


def test_unfinished_commit_neither_repeats_a_taken_file_nor_replaces_a_new_one(tmp_path):
    first, second = (tmp_path / name for name in NAMES)
    assert dies(
        lambda: two_commits(tmp_path, "create"),
        lambda name, args: name == "rename_if_free" and args[1] == second,
    )
    first.unlink()
    second.write_text("theirs")
    with writing(tmp_path, "out/", routed=True) as (session, _):
        assert list(session.markers("log").read(everything=True)) == ["1" * 32]
        assert [code for code, _ in session.take_warnings()] == ["recovered-file"]
    [aside] = second.parent.glob("b.recovered-*.json")
    assert (first.exists(), second.read_text(), json.loads(aside.read_text())) == (
        False,
        "theirs",
        [{"n": 1}],
    )
