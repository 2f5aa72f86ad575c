"""Cases for sources: fetching, giving back, consuming and naming messages."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from syncpoint.adapter import REDRIVEN, Message, Properties, Unavailable
from syncpoint.conformance.bench import ROOM, Bench, commit, numbers, record, records, values
from syncpoint.conformance.selection import consumes_singly, each_when, is_queue, is_readable, when
from syncpoint.conformance.victim import kill_while_holding


@each_when(is_readable)
class ReadingCases:
    def test_fetch_honours_limit_and_room(self, bench: Bench) -> None:
        _, source = bench.input(bench.filled([record(n, "x" * 1000) for n in range(20)]))
        seen: list[Message] = []
        for limit, room in [(10, 1), (1, ROOM), (3, ROOM), (10, 2500), (10, 1)]:
            fetched = source.fetch(limit, bench.harness.patience, room)
            assert 1 <= len(fetched) <= limit
            assert sum(len(message.body or b"") for message in fetched[:-1]) < room
            seen += fetched
        assert numbers(seen + bench.take_all(source, 20 - len(seen))) == list(range(20))

    def test_fetch_with_no_wait_is_empty_only_when_the_source_is(self, bench: Bench) -> None:
        name = bench.filled(records(range(300)))
        bench.expect(name, range(300))
        session, source = bench.input(name, fetch_unit=70)
        assert 0 <= (source.backlog() or 0) <= 300
        for _ in range(2):
            seen: list[Message] = []
            while len(seen) <= 300 and (fetched := source.fetch(70, 0, ROOM)):
                seen += fetched
            assert numbers(seen) == list(range(300))
            session.rollback()

    @when(is_queue)
    def test_waiting_fetch_returns_when_a_message_arrives(self, bench: Bench) -> None:
        name = bench.fresh()
        _, source = bench.input(name)
        assert source.fetch(10, 0.05, ROOM) == []

        def send_soon() -> float:
            time.sleep(0.2)  # Lets the fetch start to wait. The case also holds if it has not.
            bench.send(name, records([1]))
            return time.monotonic()

        with ThreadPoolExecutor(1) as thread:
            sent = thread.submit(send_soon)
            fetched = source.fetch(10, max(bench.harness.patience, 6), ROOM)
            returned = time.monotonic()
        assert numbers(fetched) == [1]
        assert returned - sent.result() < max(bench.harness.patience, 6) / 2

    def test_one_transaction_holds_more_than_any_read_ahead(self, bench: Bench) -> None:
        count = min(2500, bench.can.most_held or 2500)
        name = bench.filled(records(range(count)))
        session, source = bench.input(name, fetch_unit=100)
        held = [m for start in range(0, count, 100) for m in bench.take(source, min(100, count - start))]
        assert numbers(held) == list(range(count))
        assert source.fetch(100, 0, ROOM) == []
        source.verify()
        commit(session)
        session.close()
        bench.expect(name, [])

    def test_rollback_gives_back_in_order_every_time(self, bench: Bench) -> None:
        session, source = bench.input(bench.filled(records(range(8))))
        delivered = 0
        for count in (3, 5, 2, 8, 8):
            fetched = bench.take(source, 1) + bench.take(source, count - 1)
            assert numbers(fetched) == list(range(count))
            assert all(message.redelivered for message in fetched[:delivered])
            delivered = max(delivered, count)
            session.rollback()
        assert numbers(bench.take_all(source, 8)) == list(range(8))

    def test_close_gives_back_in_order_every_time(self, bench: Bench) -> None:
        name = bench.filled(records(range(6)))
        delivered = 0
        for count in (4, 2, 6):
            session, source = bench.input(name)
            fetched = bench.take(source, count)
            assert numbers(fetched) == list(range(count))
            assert all(message.redelivered for message in fetched[:delivered])
            delivered = max(delivered, count)
            session.close()
            session.close()

    @when(consumes_singly)
    def test_commit_consumes_what_was_fetched_and_no_more(self, bench: Bench) -> None:
        name = bench.filled(records(range(10)))
        session, source = bench.input(name)
        commit(session)
        assert numbers(bench.take(source, 3)) == [0, 1, 2]
        commit(session)
        assert numbers(bench.take(source, 2)) == [3, 4]
        session.rollback()
        commit(session)
        assert numbers(bench.take(source, 1)) == [3]
        commit(session)
        session.close()
        bench.expect(name, range(4, 10))

    @when(consumes_singly)
    def test_quantity_is_fetched_over_several_commits(self, bench: Bench) -> None:
        name = bench.filled(records(range(10)))
        session, source = bench.input(name, fetch_unit=3, quantity=7)
        for burst in ([0, 1, 2], [3, 4, 5], [6]):
            assert numbers(bench.take(source, len(burst))) == burst
            commit(session)
        session.close()
        bench.expect(name, [7, 8, 9])

    @when(lambda can: can.kind == "file")
    def test_file_that_was_read_in_part_stays_whole(self, bench: Bench) -> None:
        name = bench.filled(records(range(5)))
        session, source = bench.input(name)
        bench.take(source, 2)
        commit(session)
        session.close()
        bench.expect(name, range(5))

    def test_keep_leaves_every_message(self, bench: Bench) -> None:
        name = bench.filled(records(range(5)))
        session, source = bench.input(name, keep=True)
        assert numbers(bench.take(source, 2)) == [0, 1]
        session.rollback()
        assert numbers(bench.take_all(source, 5)) == list(range(5))
        session.close()
        bench.expect(name, range(5))

    @when(lambda can: can.kind == "table")
    def test_commit_leaves_rows_that_the_card_keeps(self, bench: Bench) -> None:
        name = bench.filled(records(range(5)))
        session, source = bench.input(name, keep=True)
        bench.take_all(source, 5)
        commit(session)
        session.close()
        bench.expect(name, range(5))

    def test_killed_consumer_loses_nothing(self, bench: Bench) -> None:
        name = bench.filled(records(range(8)))
        consumed = 2 if consumes_singly(bench.can) and bench.can.confirms_acks else 0
        # A server may notice the death late, and hand out later messages meanwhile.
        end = 8 if bench.can.remote else 5
        kill_while_holding(bench, name, consumed=consumed, held=end - consumed)
        _, source = bench.input(name)
        back = bench.take_all(source, 8 - consumed)
        assert numbers(back) == list(range(consumed, 8))
        assert all(message.redelivered for message in back[: end - consumed])

    @when(consumes_singly)
    def test_opening_a_source_takes_nothing(self, bench: Bench) -> None:
        name = bench.filled(records(range(3)))
        bench.input(name)
        bench.expect(name, range(3))

    @when(consumes_singly)
    def test_two_sessions_never_both_own_a_message(self, bench: Bench) -> None:
        name = bench.filled(records(range(6)))
        first, source = bench.input(name)
        held = numbers(bench.take(source, 3))
        source.verify()
        second = None
        try:
            second = bench.open(deadline=2.0)
            taken = numbers(second.source(bench.source_card(name)).fetch(6, 0.2, ROOM))
        except Unavailable:
            taken = []  # A resource may keep the second reader out altogether.
        if set(held) & set(taken):
            with pytest.raises(Unavailable):
                source.verify()
        if second:
            second.close()
        first.close()
        assert sorted(numbers(bench.contents(name, 6))) == list(range(6))

    @when(lambda can: can.partial_commit)
    def test_narrow_consumes_some_and_gives_the_rest_back_in_order(self, bench: Bench) -> None:
        name = bench.filled(records(range(9)))
        session, source = bench.input(name)
        held = bench.take(source, 5)
        source.narrow([held[1], held[3]])
        commit(session)
        held = bench.take(source, 4)
        assert numbers(held) == [0, 2, 4, 5]
        assert all(message.redelivered for message in held[:3])
        source.narrow([])
        commit(session)
        source.narrow(bench.take(source, 2)[:1])
        session.rollback()
        # A narrowing ends with its transaction.
        assert numbers(bench.take(source, 3)) == [0, 2, 4]
        commit(session)
        session.close()
        bench.expect(name, [5, 6, 7, 8])

    @when(lambda can: can.identity != "none")
    def test_identities_are_stable_and_distinct(self, bench: Bench) -> None:
        if bench.can.kind == "table":
            sent = records(range(4))
        elif bench.can.kind == "queue" and bench.can.identity == "some":
            sent = [record(0, id="a"), record(0, id="b"), record(1, id="a"), record(0), record(0)]
        else:
            sent = [record(0)] * 4
        name = bench.filled(sent)
        session, source = bench.input(name)
        first = list(source.identify(bench.take(source, len(sent))))
        named = [identity for identity in first if identity is not None]
        assert len(first) == len(sent)
        assert len(named) == len(set(named)) >= (len(sent) if bench.can.identity == "all" else 1)
        session.rollback()
        assert list(source.identify(bench.take(source, 2)[1:])) == first[1:2]
        session.close()
        _, source = bench.input(name)
        assert list(source.identify(bench.take(source, len(sent)))) == first

    @when(lambda can: can.identity != "none")
    def test_successor_of_a_consumed_message_has_a_new_identity(self, bench: Bench) -> None:
        if bench.can.kind == "queue":
            successors = [record(1, id="a", headers={REDRIVEN: redrive}) for redrive in ("first", "second")]
        else:
            successors = [record(1, "other")]
        name = bench.fresh()
        identities: list[str | None] = []
        for message in [record(1, id="a") if bench.can.kind == "queue" else record(1), *successors]:
            bench.send(name, [message])
            session, source = bench.input(name)
            identities += source.identify(bench.take_all(source, 1))
            commit(session)
            session.close()
        named = [identity for identity in identities if identity is not None]
        assert len(set(named)) == len(named) > 0

    @when(lambda can: "correlation_id" in can.card_settings)
    def test_selection_by_correlation_id_takes_only_matches(self, bench: Bench) -> None:
        sent = [record(n, properties=Properties(correlation_id=_label(n, {3, 900}))) for n in range(1000)]
        _select(bench, sent, "correlation_id", [3, 900])

    @when(lambda can: "message_id" in can.card_settings)
    def test_selection_by_message_id_takes_only_the_match(self, bench: Bench) -> None:
        _select(bench, [record(n, id=_label(n, {900})) for n in range(1000)], "message_id", [900])

    @when(lambda can: "lookup_by" in can.card_settings)
    def test_lookup_finds_the_rows_of_each_key(self, bench: Bench) -> None:
        name = bench.filled([record(1, "a"), record(2, _WANTED), record(3, "a"), record(4, "b")])
        _, source = bench.input(name, keep=True, settings={"lookup_by": "text"})
        found = source.lookup(["a", _WANTED, "absent"])
        assert sorted(numbers(found["a"])) == [1, 3]
        assert values(found[_WANTED]) == [{"n": 2, "text": _WANTED}]
        assert not found.get("absent")


_WANTED = "it's%' OR 'a'='a"


def _label(n: int, matches: set[int]) -> str:
    return _WANTED if n in matches else f"{_WANTED}{n}"


def _select(bench: Bench, sent: list[Message], setting: str, matches: list[int]) -> None:
    name = bench.filled(sent)
    session, source = bench.input(name, settings={setting: _WANTED})
    assert numbers(bench.take(source, 1)) == matches[:1]
    session.rollback()
    assert numbers(bench.take_all(source, len(matches))) == matches
    commit(session)
    session.close()
    bench.expect(name, [n for n in range(len(sent)) if n not in matches])
