"""Cases for targets: commits, rollbacks, savepoints and routed names."""

import pytest

from syncpoint.adapter import Refused
from syncpoint.conformance.bench import Bench, commit, numbers, record, records
from syncpoint.conformance.selection import consumes_singly, when


class WritingCases:
    def test_puts_arrive_in_order_over_several_commits(self, bench: Bench) -> None:
        output = bench.output(bench.fresh())
        output.put(records([0, 1]))
        output.target.vet(output.name, records([98]))
        output.send(records([2]))
        commit(output.session)
        output.session.rollback()
        output.send(records([3, 4]))
        # The writer is still open: the commit alone must have made them visible.
        bench.expect(output.name, range(5))
        assert output.session.take_warnings() == []

    @when(lambda can: can.transactional)
    def test_puts_are_invisible_until_the_commit(self, bench: Bench) -> None:
        output = bench.output(bench.fresh())
        output.put(records(range(3)))
        output.session.prepare()
        bench.expect(output.name, [])
        output.session.commit()
        bench.expect(output.name, range(3))

    @when(lambda can: can.transactional)
    def test_rollback_and_close_drop_the_puts(self, bench: Bench) -> None:
        output = bench.output(bench.fresh())
        output.put(records([90]))
        output.session.rollback()
        output.send(records([1]))
        output.put(records([91]))
        output.session.prepare()
        output.session.rollback()
        output.send(records([2]))
        output.put(records([92]))
        output.session.prepare()
        output.session.close()
        bench.expect(output.name, [1, 2])

    @when(lambda can: can.atomic)
    def test_one_commit_covers_every_source_and_target(self, bench: Bench) -> None:
        origins = [bench.filled(records(range(start, start + 4))) for start in (0, 10)]
        names = [bench.fresh(), bench.fresh()]
        session = bench.open()
        sources = [session.source(bench.source_card(name)) for name in origins]
        outputs = [bench.output(name, session) for name in names]
        for settle, first in [(session.rollback, 0), (session.commit, 0), (session.close, 2)]:
            for source, output, start in zip(sources, outputs, (first, first + 10), strict=True):
                held = numbers(bench.take(source, 2))
                assert held == [start, start + 1]
                output.put(records(held))
            session.prepare()
            settle()
        for origin, name, start in zip(origins, names, (0, 10), strict=True):
            bench.expect(name, [start, start + 1])
            bench.expect(origin, range(start + (0 if bench.can.kind == "file" else 2), start + 4))

    @when(lambda can: can.savepoints)
    def test_restore_undoes_the_puts_since_the_latest_savepoint(self, bench: Bench) -> None:
        output = bench.output(bench.fresh())
        for kept in (1, 2):
            output.session.savepoint()
            output.put(records([kept]))
        output.session.savepoint()
        for undone in (90, 91):
            output.put(records([undone]))
            output.session.restore()
        output.send(records([3]))
        output.session.savepoint()
        output.put(records([92]))
        output.session.restore()
        output.send(records([4]))
        bench.expect(output.name, [1, 2, 3, 4])

    @when(lambda can: can.savepoints and can.atomic)
    def test_fetched_messages_stay_held_through_a_restore(self, bench: Bench) -> None:
        origin, name = bench.filled(records(range(4))), bench.fresh()
        session, source = bench.input(origin)
        output = bench.output(name, session)
        bench.take(source, 1)
        session.savepoint()
        bench.take(source, 2)
        output.put(records([90]))
        session.restore()
        assert numbers(bench.take_all(source, 1)) == [3]
        output.send(records([1]))
        session.close()
        bench.expect(origin, [])
        bench.expect(name, [1])

    @when(lambda can: can.savepoints and can.kind == "table")
    def test_refusal_names_every_bad_row_and_spares_the_rest(self, bench: Bench) -> None:
        output = bench.output(bench.filled(records([1, 2])))
        output.put(records([3]))
        output.session.savepoint()
        with pytest.raises(Refused) as refused:
            output.put(records([4, 1, 5, 2]))
        assert set(refused.value.reasons) == {1, 3}
        output.session.restore()
        output.send(records([4, 5]))
        bench.expect(output.name, [1, 2, 3, 4, 5])

    def test_routed_card_writes_to_each_name(self, bench: Bench) -> None:
        names = [bench.fresh(), bench.fresh()]
        start = names[0]
        while not names[1].startswith(start):
            start = start[:-1]
        session = bench.open()
        target = session.target(bench.target_card(start, routed=True))
        invalid = [f"{names[0]}\0\n"]
        if consumes_singly(bench.can) and not bench.can.creates_on_use:
            invalid.append(bench.harness.missing())
        for name in invalid:
            with pytest.raises(Refused) as refused:
                target.vet(name, records([90, 91]))
            assert set(refused.value.reasons) == {0, 1}
        for n in range(4):
            target.vet(names[n % 2], [record(n)])
            target.put(names[n % 2], [record(n)])
        commit(session)
        session.close()
        bench.expect(names[0], [0, 2])
        bench.expect(names[1], [1, 3])
