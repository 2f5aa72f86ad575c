import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from syncpoint.adapter import AdapterError, Message, Refused, Unavailable
from syncpoint_adapters.file import renaming
from syncpoint_adapters.file.target import FileTarget
from tests.adapters.file.sessions import commit, listing, row, rows, send, writing


def test_create_never_replaces_an_earlier_runs_file(tmp_path):
    send(tmp_path, "a/b/out.csv", rows(1))
    for mode in ("create", "create_on_content"):
        with pytest.raises(AdapterError, match=r"append.*replace"), writing(tmp_path, "a/b/out.csv", mode):
            pass
    assert listing(tmp_path) == ["a", "a/b", "a/b/out.csv"]
    assert (tmp_path / "a/b/out.csv").read_text() == "n\n1\n"


@pytest.mark.parametrize(
    "moment", ["before the commit", "at the rename", "at the link", "without hard links"]
)
def test_create_spares_a_file_that_appears_late(tmp_path, monkeypatch, moment):
    path, link = tmp_path / "out.csv", os.link

    def late_link(*names):
        path.write_text("theirs")
        if moment == "without hard links":
            raise OSError(errno.EPERM, "no links")
        link(*names)

    def late_rename(*names, rename=renaming.rename_if_free):
        return moment == "at the rename" and path.write_text("theirs") and rename(*names)

    with writing(tmp_path, path.name) as (session, target):
        target.put(path.name, rows(1))
        session.prepare()
        if moment == "before the commit":
            path.write_text("theirs")
        monkeypatch.setattr(renaming, "rename_if_free", late_rename)
        monkeypatch.setattr(os, "link", late_link)
        with pytest.raises(AdapterError, match="already exists"):
            session.commit()
    assert (listing(tmp_path), path.read_text()) == (["out.csv"], "theirs")


@pytest.mark.parametrize("mode", ["create", "create_on_content", "append", "replace"])
def test_later_commits_extend_the_runs_file_which_is_always_whole(tmp_path, mode):
    with writing(tmp_path, "out.json", mode) as (session, target):
        for n in range(3):
            target.put("out.json", rows(n))
            commit(session)
            assert json.loads((tmp_path / "out.json").read_text()) == [{"n": i} for i in range(n + 1)]


def test_file_taken_away_between_commits_starts_again_with_a_header(tmp_path):
    with writing(tmp_path, "out.csv") as (session, target):
        for n in range(2):
            target.put("out.csv", rows(n))
            commit(session)
            assert (tmp_path / "out.csv").read_text() == f"n\n{n}\n"
            (tmp_path / "out.csv").unlink()


@pytest.mark.parametrize(
    ("mode", "written"),
    [("create", True), ("replace", True), ("create_on_content", False), ("append", False)],
)
def test_commit_without_records_and_session_without_commit(tmp_path, mode, written):
    with writing(tmp_path, "new/out.jsonl", mode) as (_, target):
        target.put("new/out.jsonl", rows(1))
    assert listing(tmp_path) == []
    send(tmp_path, "out.jsonl", [], mode)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b""] * written


def test_replace_is_atomic_and_keeps_permissions_and_links(tmp_path):
    real = tmp_path / "real.csv"
    real.write_text("old")
    real.chmod(0o640)
    (tmp_path / "out.csv").symlink_to(real)
    with real.open() as reader:
        send(tmp_path, "out.csv", rows(1), "replace")
        assert reader.read() == "old"
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("n\n1\n", 0o640)


def test_append_follows_the_existing_header_and_ends_its_last_line(tmp_path):
    (tmp_path / "out.csv").write_text("b;a\n1;2")
    for _ in range(2):
        send(tmp_path, "out.csv", [row(a=3, b=4)], "append")
    assert (tmp_path / "out.csv").read_text() == "b;a\n1;2\n4;3\n4;3\n"


def test_each_runs_single_value_is_appended_to_an_array(tmp_path):
    for n in range(2):
        send(tmp_path, "out.json", rows(n), "append", single=True)
    assert json.loads((tmp_path / "out.json").read_text()) == [{"n": 0}, {"n": 1}]


def test_append_fits_what_another_writer_committed_first(tmp_path):
    with writing(tmp_path, "out.csv", "append") as (session, target):
        target.put("out.csv", [row(a=1, b=2)])
        session.savepoint()
        target.put("out.csv", [row(a=90, b=90)])
        session.restore()
        target.put("out.csv", [row(a=5, b=6)])
        session.prepare()
        send(tmp_path, "out.csv", [row(b=4, a=3)], "append")
        session.commit()
    assert (tmp_path / "out.csv").read_text() == "b,a\n4,3\n2,1\n6,5\n"


def test_sessions_that_come_and_go_append_every_record_once(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: send(tmp_path, "new/out.json", rows(n), "append"), range(60)))
    assert sorted(r["n"] for r in json.loads((tmp_path / "new/out.json").read_text())) == list(range(60))
    assert listing(tmp_path) == ["new", "new/out.json"]


def test_session_that_opens_in_the_middle_of_anothers_append_waits_for_it(tmp_path, monkeypatch):
    path, locked = tmp_path / "out.json", FileTarget._locked
    path.write_text('[\n{"n":1},\n{"n"')

    def once_the_other_has_finished(target):
        path.write_text('[\n{"n":1},\n{"n":2}\n]\n')
        return locked(target)

    monkeypatch.setattr(FileTarget, "_locked", once_the_other_has_finished)
    send(tmp_path, "out.json", rows(3), "append")
    assert [r["n"] for r in json.loads(path.read_text())] == [1, 2, 3]


def test_restore_undoes_the_header_and_the_count_of_formulas(tmp_path):
    with writing(tmp_path, "out.csv") as (session, target):
        session.savepoint()
        target.put("out.csv", [row(undone="=1")])
        session.restore()
        target.put("out.csv", [row(kept="=2")])
        session.savepoint()
        target.put("out.csv", [row(kept="=3" * 50)])
        session.restore()
        commit(session)
        [(code, message)] = session.take_warnings()
    assert (code, message[:6]) == ("formulas-escaped", "1 cell")
    assert (tmp_path / "out.csv").read_text() == "kept\n'=2\n"


def test_headers_and_keys_are_not_dropped_in_silence(tmp_path):
    assert [code for code, _ in send(tmp_path, "a.jsonl", [Message(b"1", key="k")])] == ["headers-dropped"]


@pytest.mark.parametrize(
    "name",
    [
        *["out/../x", "out/a/../../x", "/x", "out//x", "out/./x", "out/", "out/a\0", "out/a\n", "out/\udcff"],
        *["out/.hidden", "out/.syncpoint-files/journal", "out/" + "x" * 300, "other/x"],
        *["out/link/x", "out/dangling", "out/folder", "out/file/x", "out/mine/x", "out/nest"],
    ],
    ids=lambda name: ascii(name[:30]),
)
def test_routed_name_cannot_leave_its_folder(tmp_path, name):
    (tmp_path / "out/folder").mkdir(parents=True)
    (tmp_path / "out/file").touch()
    (tmp_path / "out/link").symlink_to(tmp_path)
    (tmp_path / "out/dangling").symlink_to(tmp_path / "x")
    with writing(tmp_path, "out/", "replace", routed=True) as (session, target):
        target.put("out/mine", rows(1))
        target.put("out/nest/x", rows(1))
        for call in (target.vet, target.put):
            with pytest.raises(Refused) as refused:
                call(name, rows(1, 2))
            assert list(refused.value.reasons) == [0, 1]
        commit(session)
    assert os.listdir(tmp_path) == ["out"]


def test_routed_name_never_replaces_another_runs_file(tmp_path):
    (tmp_path / "eu.jsonl").write_text("earlier")
    with writing(tmp_path, "", routed=True) as (_, target), pytest.raises(AdapterError, match="exists"):
        target.put("eu.jsonl", rows(1))
    assert (tmp_path / "eu.jsonl").read_text() == "earlier"


def test_many_routed_names_hold_no_handles(tmp_path):
    with writing(tmp_path, "out/n-", routed=True) as (session, target):
        handles = len(os.listdir("/dev/fd"))
        for n in range(600):
            target.put(f"out/n-{n % 300}", rows(n))
        assert len(os.listdir("/dev/fd")) < handles + 20
        commit(session)
    assert len(os.listdir(tmp_path / "out")) == 300
    assert (tmp_path / "out/n-7").read_text() == '{"n":7}\n{"n":307}\n'


def test_full_disk_leaves_the_file_as_it_was(tmp_path, monkeypatch):
    path, write = tmp_path / "out.json", os.write
    path.write_text("[1]")

    def filling(descriptor, data):
        if os.fstat(descriptor).st_ino == path.stat().st_ino:
            write(descriptor, data[:5])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    with writing(tmp_path, path.name, "append") as (session, target):
        target.put(path.name, rows(2))
        monkeypatch.setattr(os, "write", filling)
        with pytest.raises(Unavailable) as raised:
            commit(session)
        with pytest.raises(AdapterError, match="rolled back"):
            commit(session)
    assert (raised.value.cause, path.read_text(), listing(tmp_path)) == ("full", "[1]", ["out.json"])


def test_marker_log_stays_small_and_goes_when_it_is_empty(tmp_path):
    with writing(tmp_path, "out.jsonl", "append") as (session, _):
        log = session.markers("log")
        for n in range(30):
            log.write({f"{n:032}": bytes(50_000)}, [f"{n - 1:032}"])
            commit(session)
    [stored] = (tmp_path / ".syncpoint-files").glob("*.markers")
    assert stored.stat().st_size < 600_000
    with writing(tmp_path, "out.jsonl", "append") as (session, _):
        log = session.markers("log")
        assert list(log.read(everything=True)) == [f"{29:032}"]
        log.write({}, [f"{29:032}"])
        commit(session)
    assert listing(tmp_path) == []


@pytest.mark.parametrize("pattern", ["journal", "*.markers"])
def test_newer_stored_format_is_refused_and_left_alone(tmp_path, pattern):
    with writing(tmp_path, "out.jsonl", "append") as (session, _):
        session.markers("log").write({"a" * 32: b""}, [])
        commit(session)
    [stored] = (tmp_path / ".syncpoint-files").glob(pattern)
    stored.write_text('{"version":2}\n')
    with pytest.raises(AdapterError, match="version 2"), writing(tmp_path, "out.jsonl") as (session, _):
        session.markers("log")
    assert stored.read_text() == '{"version":2}\n'
