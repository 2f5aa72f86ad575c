import os

import pytest

from syncpoint.adapter import AdapterError, Unavailable
from tests.adapters.file.sessions import commit, listing, reading

ROOM = 2**30


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_bytes(b"1\n2\n3\n")
    return path


def lines(source, limit=10):
    return [message.position for message in source.fetch(limit, 0, ROOM)]


def test_missing_file_suggests_a_near_name(tmp_path, file):
    with (
        pytest.raises(Unavailable, match=r'Did you mean "in\.jsonl"') as raised,
        reading(tmp_path, "In.json"),
    ):
        pass
    assert raised.value.cause == "missing"


def test_pipe_is_refused_instead_of_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(AdapterError, match="not an ordinary file"), reading(tmp_path, "pipe"):
        pass


def test_rollback_returns_to_the_last_commit_and_backlog_is_close(tmp_path, file):
    file.write_bytes(b"123456789\n" * 30_000)
    with reading(tmp_path, file.name) as (session, source):
        while lines(source, 1000)[-1] < 10_000:
            commit(session)
        last = lines(source, 1)[0]
        assert abs(source.backlog() - (30_000 - last)) < 100
        commit(session)
        lines(source)
        session.rollback()
        assert lines(source, 2) == [last + 1, last + 2]


def test_commit_after_the_last_record_deletes_the_file_and_no_earlier_one(tmp_path, file):
    with reading(tmp_path, file.name) as (session, source):
        assert lines(source, 2) == [1, 2]
        commit(session)
        assert lines(source) == [3]
        session.rollback()
        commit(session)
        assert file.exists()
        assert source.backlog() == 1
        assert lines(source, 1) == [3]
        assert source.backlog() == 0
        commit(session)
        assert listing(tmp_path) == []
        file.write_bytes(b"4\n")
        commit(session)
    assert file.exists()


def test_kept_file_outlives_a_commit(tmp_path, file):
    with reading(tmp_path, file.name, keep=True) as (session, source):
        lines(source)
        commit(session)
    assert file.exists()


@pytest.mark.parametrize("change", ["grown", "swapped"])
def test_file_that_changed_is_not_deleted(tmp_path, file, change):
    with reading(tmp_path, file.name) as (session, source):
        assert lines(source) + lines(source) == [1, 2, 3]
        if change == "swapped":
            file.unlink()
        with file.open("ab") as stream:
            stream.write(b"4\n5\n6\n")
        commit(session)
        assert [code for code, _ in session.take_warnings()] == ["file-kept"]
    assert file.exists()


def test_file_that_is_rewritten_under_the_reader_fails_the_run(tmp_path, file):
    with reading(tmp_path, file.name) as (_, source):
        lines(source)
        file.write_bytes(b"9\n")
        with pytest.raises(AdapterError, match="rewritten"):
            lines(source)


def test_file_with_the_only_copy_of_an_overlong_line_is_not_deleted(tmp_path, file):
    file.write_bytes(b"1" * 100)
    with reading(tmp_path, file.name, {"message_size": 10}) as (session, source):
        assert lines(source) == [1]
        commit(session)
        assert [code for code, _ in session.take_warnings()] == ["file-kept"]
    assert file.exists()


def test_hopeless_file_never_passes_for_an_empty_one(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n")
    with reading(tmp_path, "in.csv", {"fields": {"c": "text"}}) as (session, source):
        for _ in range(2):
            with pytest.raises(AdapterError, match="no column"):
                lines(source)
            session.commit()
    assert listing(tmp_path) == ["in.csv"]


def test_names_are_stable_and_new_for_a_later_file_with_the_same_content(tmp_path, file):
    def names():
        with reading(tmp_path, file.name) as (_, source):
            return set(source.identify(source.fetch(10, 0, ROOM)))

    first = names()
    assert len(first) == 3
    assert names() == first
    os.utime(file, (1, 1))
    assert not names() & first
