"""Maps on each STOMP server: rollbacks, and a commit whose answer never comes."""

import pytest

from syncpoint.exit_codes import ExitCode
from tests.adapters.stomp.proxy import Cut, Proxy
from tests.workspace import counts, warnings


def cut_next_commit(proxy, after_server):
    """Cut one connection, before the server sees COMMIT or as it answers. Returns a record of the cut."""
    cuts = []

    def cut():
        proxy.up = proxy.down = bytes
        cuts.append(True)
        raise Cut

    def watch(data):
        if b"COMMIT\n" in data:
            if not after_server:
                cut()
            proxy.down = lambda answer: cut() if b"RECEIPT\n" in answer else answer
        return data

    proxy.up = watch
    return cuts


@pytest.mark.parametrize("source", ["activemq", "artemis", "rabbitstomp"])
def test_five_messages_return_in_order_after_eleven_failed_runs(route, activemq, artemis, rabbitmq, source):
    copying = route(source, ["local"], 5)
    for _ in range(11):
        report = copying.space.run(
            outputs__local__where='fail("not today")', inputs__items__quantity=5, inputs__items__listen=30
        )
        assert (report.status, counts(report, "items")) == ("failed", (5, 0, 0, 0, 5))
    copying.drain()
    # All five are here, so the server has dead-lettered none.
    assert copying.read("local") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("after_server", [False, True], ids=["commit-lost", "receipt-lost"])
def test_cut_at_a_native_commit_is_unknown_and_each_message_arrives_once(route, activemq, after_server):
    copying = route("activemq", ["activemq"], 30)
    with Proxy(activemq.url) as proxy:
        copying.configure(activemq={"url": proxy.url})
        worker = copying.start(listen="30s").run_to("before commit", 2)
        cut_next_commit(proxy, after_server)
        assert worker.finish().exit_code == ExitCode.UNKNOWN
    copying.configure()
    copying.drain()
    assert copying.read("activemq") == list(range(1, 31))


@pytest.mark.parametrize("after_server", [False, True], ids=["commit-lost", "receipt-lost"])
def test_markers_settle_a_commit_whose_receipt_never_came(route, activemq, after_server):
    copying = route("local", ["activemq"], 30, delivery="exactly_once")
    with Proxy(activemq.url) as proxy:
        copying.configure(activemq={"url": proxy.url})
        worker = copying.start().run_to("before commit of activemq", 2)
        cuts = cut_next_commit(proxy, after_server)
        report = worker.finish()
    assert cuts
    assert (report.status, warnings(report), report.outputs["activemq"].written) == ("ok", [], 30)
    assert copying.read("activemq") == list(range(1, 31))


def test_repeat_of_an_unknown_commit_without_markers_is_reported(route, activemq):
    copying = route("local", ["activemq"], 20)
    with Proxy(activemq.url) as proxy:
        copying.configure(activemq={"url": proxy.url})
        worker = copying.start().run_to("before commit of activemq", 2)
        cut_next_commit(proxy, after_server=True)
        report = worker.finish()
    assert (report.status, warnings(report)) == ("ok", ["possible-duplicates"])
    assert copying.read("activemq") == [*range(1, 21), *range(11, 21)]
