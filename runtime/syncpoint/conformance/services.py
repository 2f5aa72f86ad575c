"""Cases for services: requests that are sent as they are put, and calls."""

import pytest

from syncpoint.adapter import Message, Refused
from syncpoint.conformance.bench import REFUSED_TEXT, Bench, commit, numbers, record, records
from syncpoint.conformance.selection import each_when, is_service


@each_when(is_service)
class ServiceCases:
    def test_service_fails_review_as_an_input(self, bench: Bench) -> None:
        assert bench.adapter.review(bench.resource, bench.source_card(bench.fresh()))

    def test_put_stops_at_a_refusal_and_counts_from_the_last_commit(self, bench: Bench) -> None:
        output = bench.output(bench.fresh())
        output.send(records([0]))
        output.put(records([1]))
        with pytest.raises(Refused) as refused:
            output.put([record(2), record(90, REFUSED_TEXT), record(3)])
        assert (set(refused.value.reasons), refused.value.delivered) == ({2}, 2)
        bench.expect(output.name, range(3))
        output.session.rollback()
        with pytest.raises(Refused) as refused:
            output.put([record(3), record(91, REFUSED_TEXT)])
        assert (set(refused.value.reasons), refused.value.delivered) == ({1}, 1)

    def test_call_gives_each_reply_or_reason_in_order_before_any_commit(self, bench: Bench) -> None:
        output = bench.output(bench.fresh())
        requests = [record(1), record(90, REFUSED_TEXT), record(2)]
        output.target.vet(output.name, requests)
        first, reason, last = output.target.call(output.name, requests)
        assert isinstance(reason, str) and isinstance(first, Message) and isinstance(last, Message)
        assert numbers([first, last]) == [1, 2]
        commit(output.session)
        bench.expect(output.name, [1, 2])
