"""Cases for resources that carry calls: a request's way to its service, and the reply's way back."""

import time

from syncpoint.adapter import Message
from syncpoint.conformance.bench import Bench, Output, commit, numbers, record
from syncpoint.conformance.selection import each_when


@each_when(lambda can: can.carries_calls)
class ReplyCases:
    def test_replies_reach_the_inbox_once_whatever_the_repliers_prefix(self, bench: Bench) -> None:
        caller = bench.output(bench.fresh())
        inbox = caller.session.inbox(caller.name)
        caller.send([record(1, properties={"reply_to": inbox.address})])
        [request] = bench.take(bench.input(caller.name)[1], 1)
        session = bench.open(prefix="elsewhere.")
        replier = Output(session, session.replier(), (request.properties or {})["reply_to"])
        for ns in ([2, 3], [4]):
            replier.put([record(n, headers={"n": str(n)}, properties={"correlation_id": "c"}) for n in ns])
            commit(session)
            replies: list[Message] = []
            until = time.monotonic() + bench.harness.patience
            while len(replies) < len(ns) and time.monotonic() < until:
                replies += inbox.receive(1)
            assert numbers(replies) == ns
            assert [(reply.headers or {})["n"] for reply in replies] == list(map(str, ns))
            assert {(reply.properties or {})["correlation_id"] for reply in replies} == {"c"}
