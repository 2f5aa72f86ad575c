"""Cases for commit markers."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from syncpoint.adapter import AdapterError, Session, Unavailable
from syncpoint.conformance.bench import Bench, records
from syncpoint.conformance.selection import when

A, B, C, D = (digit * 32 for digit in "0a7f")


class Writer:
    """A session with one target and one marker log."""

    def __init__(self, bench: Bench, name: str, log: str, session: Session | None = None) -> None:
        self.output = bench.output(name, session, again=True)
        self.session = self.output.session
        self.log = self.session.markers(log)
        self.found = dict(self.log.read(everything=True))

    def stage(self, ns: Iterable[int], add: Mapping[str, bytes], drop: Sequence[str] = ()) -> None:
        if messages := records(ns):
            self.output.put(messages)
        self.session.prepare()
        self.log.lock()
        self.log.write(add, drop)

    def send(self, ns: Iterable[int], add: Mapping[str, bytes], drop: Sequence[str] = ()) -> None:
        self.stage(ns, add, drop)
        self.session.commit()


def _log_name() -> str:
    return f"conformance-{secrets.token_hex(6)}"


def _stored(bench: Bench, name: str, log: str) -> dict[str, bytes]:
    reader = Writer(bench, name, log)
    reader.session.close()
    return reader.found


class MarkerCases:
    @when(lambda can: can.markers != "none")
    def test_markers_are_added_and_dropped_and_outlive_their_session(self, bench: Bench) -> None:
        name, log = bench.fresh(), _log_name()
        large = bytes(range(256)) * 390
        writer = Writer(bench, name, log)
        assert writer.found == {}
        writer.send([1], {A: b"a", B: large})
        writer.send([], {C: b""}, [A, D])
        writer.output.send(records([2]))
        writer.session.close()
        assert _stored(bench, name, _log_name()) == {}
        writer = Writer(bench, name, log)
        assert writer.found == {B: large, C: b""}
        writer.send([], {}, [B])
        writer.session.close()
        assert _stored(bench, name, log) == {C: b""}
        bench.expect(name, [1, 2])

    @when(lambda can: can.markers != "none")
    def test_markers_commit_only_with_their_puts(self, bench: Bench) -> None:
        name, log = bench.fresh(), _log_name()
        writer = Writer(bench, name, log)
        writer.send([1], {A: b"a"})
        writer.stage([90], {B: b"rolled back"}, [A])
        writer.session.rollback()
        writer.send([2], {C: b"c"})
        writer.stage([91], {D: b"closed"}, [C])
        writer.session.close()
        assert _stored(bench, name, log) == {A: b"a", C: b"c"}
        bench.expect(name, [1, 2])

    @when(lambda can: can.markers != "none")
    def test_log_with_markers_is_always_found(self, bench: Bench) -> None:
        name, log = bench.fresh(), _log_name()
        writer = Writer(bench, name, log)
        writer.send([1], {A: b"a"})
        output = bench.output(name, again=True)
        assert output.session.has_markers(log), "the log is not found while its writer lives"
        # Asking must not stop the writer.
        writer.send([2], {B: b"b"})
        writer.session.close()
        assert output.session.has_markers(log)
        assert output.session.markers(log).read(everything=True) == {A: b"a", B: b"b"}

    @when(lambda can: can.markers != "none")
    def test_asking_for_a_log_creates_none(self, bench: Bench) -> None:
        name, log = bench.fresh(), _log_name()
        Writer(bench, name, f"{log}-other").send([1], {A: b"a"})
        session = bench.output(name, again=True).session
        # The default says that it cannot tell.
        cannot_tell = type(session).has_markers is Session.has_markers
        assert [session.has_markers(log), session.has_markers(log)] == [cannot_tell] * 2

    @when(lambda can: can.markers == "exclusive")
    def test_exclusive_log_never_has_two_writers(self, bench: Bench) -> None:
        name, log = bench.fresh(), _log_name()
        first = Writer(bench, name, log)
        first.send([1], {A: b"a"})
        session = bench.open(deadline=5.0)
        try:
            second = Writer(bench, name, log, session)
        except Unavailable:
            session.close()
            first.send([2], {B: b"first"})
            expected = {A: b"a", B: b"first"}
        else:
            assert second.found == {A: b"a"}
            try:
                first.send([90], {B: b"first"})
            except AdapterError:
                first.session.close()
            else:
                raise AssertionError("the earlier writer committed after a second one opened the log")
            second.send([2], {C: b"second"})
            expected = {A: b"a", C: b"second"}
        first.session.close()
        session.close()
        assert _stored(bench, name, log) == expected
        bench.expect(name, [1, 2])

    @when(lambda can: can.markers == "shared")
    def test_shared_log_shows_each_writer_what_the_other_added(self, bench: Bench) -> None:
        name, log = bench.fresh(), _log_name()
        first, second = Writer(bench, name, log), Writer(bench, name, log)
        # Ids fall, and the newest marker is dropped, so neither an id nor a reused row number finds the news.
        for n, (marker, drop) in enumerate([(D, []), (B, []), (C, [B]), (A, [C])]):
            first.send([n], {marker: b"%d" % n}, drop)
            second.log.lock()
            assert second.log.read(everything=False).get(marker) == b"%d" % n
            second.session.rollback()
        second.send([4], {B: b"4"})
        first.log.lock()
        assert first.log.read(everything=False).get(B) == b"4"
        assert first.log.read(everything=True) == {D: b"0", A: b"3", B: b"4"}

    @when(lambda can: can.markers == "shared")
    def test_shared_log_stays_locked_until_commit_rollback_or_close(self, bench: Bench) -> None:
        name, log = bench.fresh(), _log_name()
        first = Writer(bench, name, log)
        with ThreadPoolExecutor(1) as thread:
            second = thread.submit(lambda: Writer(bench, name, log, bench.connect())).result()

            def look() -> Mapping[str, bytes]:
                second.log.lock()
                found = second.log.read(everything=True)
                second.session.rollback()
                return found

            try:
                endings = [first.session.commit, first.session.rollback, first.session.close]
                for marker, settle in zip((A, B, C), endings, strict=True):
                    first.session.prepare()
                    first.log.lock()
                    looking = thread.submit(look)
                    assert not wait([looking], 0.15).done, "two sessions locked the log at once"
                    first.log.write({marker: b"first"}, [])
                    settle()
                    assert looking.result() == {A: b"first"}
            finally:
                first.session.close()
                thread.submit(second.session.close)
