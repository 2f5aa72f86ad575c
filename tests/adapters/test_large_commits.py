"""A target's memory does not grow with the size of a commit."""

import secrets
import tracemalloc
from contextlib import closing

import pytest

from syncpoint.adapter import Message, OutcomeUnknown, Resource, TargetCard, Unavailable
from syncpoint.formats import FormatOptions, make_format
from syncpoint.settings.project import installed_adapters
from syncpoint_adapters.local import puts
from syncpoint_adapters.stomp import session as stomp_session
from tests.adapters.local.conftest import Space
from tests.adapters.stomp.broker import Broker, commit, numbered, put
from tests.adapters.stomp.proxy import Proxy

BODY, BATCH, BATCHES = 2**16, 8, 60


def peak_of_one_commit(folder, url, name):
    """As a share of the bytes that it sends."""
    adapter = installed_adapters()[url.partition(":")[0]].load()()
    with closing(adapter.open(Resource("r", adapter.options(url=url), folder, folder))) as session:
        target = session.target(TargetCard(name, make_format(FormatOptions())))
        tracemalloc.start()
        try:
            for first in range(0, BATCH * BATCHES, BATCH):
                target.put(name, [Message((b"%d" % n).ljust(BODY)) for n in range(first, first + BATCH)])
            commit(session)
            return tracemalloc.get_traced_memory()[1] / (BODY * BATCH * BATCHES)
        finally:
            tracemalloc.stop()


@pytest.fixture
def space(tmp_path):
    space = Space(tmp_path)
    with space.sessions:
        yield space


def test_local_commit_is_never_in_memory_whole(space):
    assert peak_of_one_commit(space.state, "local://", "q") < 0.6
    assert list(map(int, space.bodies())) == list(range(BATCH * BATCHES))


def test_activemq_commit_is_never_in_memory_whole(tmp_path, activemq):
    activemq.declare(name := f"large.{secrets.token_hex(6)}")
    assert peak_of_one_commit(tmp_path, activemq.stomp_url, name) < 0.6
    assert list(map(int, activemq.drain(name))) == list(range(BATCH * BATCHES))


def test_spilled_puts_block_no_writer_leave_no_file_and_roll_back(space, monkeypatch):
    monkeypatch.setattr(puts, "_MOST_BYTES", 0)
    session, target = space.output()
    for body in (b"dropped", b"dropped too"):
        target.put("q", [Message(body)])
    session.rollback()
    before = set(space.file.parent.iterdir())
    for n in range(3):
        target.put("q", [Message(b"%d" % n, id=f"id-{n}", headers={"n": n})])
        target.put("other", [Message(b"elsewhere")])
    assert set(space.file.parent.iterdir()) == before
    space.send(b"first")
    session.commit()
    first, *rest = space.peek()
    assert first.body == b"first"
    assert [(m.body, m.id, m.headers) for m in rest] == [(b"%d" % n, f"id-{n}", {"n": n}) for n in range(3)]


def test_full_disk_under_a_spill_blames_nobody(space, monkeypatch):
    monkeypatch.setattr(puts, "_MOST_BYTES", 0)
    monkeypatch.setattr(puts.tempfile, "TemporaryFile", lambda dir: open("/dev/full", "w+b"))  # noqa: SIM115
    _, target = space.output()
    target.put("q", [Message(b"1")])
    with pytest.raises(Unavailable) as raised:
        target.put("q", [Message(b"2")])
    assert raised.value.cause == "full"


def test_stomp_sends_are_still_counted_once_their_receipts_are_forgotten(artemis, monkeypatch):
    monkeypatch.setattr(stomp_session, "_MOST_RECEIPTS", 2)
    with closing(Broker("artemis", artemis)) as broker, Proxy(artemis.stomp_url) as proxy:
        name, session = broker.queue(), broker.open(proxy.url)
        put(session, name, numbered(range(3)))
        session.link.connection.confirm()
        proxy.cut_at("SEND", after_server=False)
        with pytest.raises(OutcomeUnknown) as raised:
            put(session, name, [b"cut"])
            commit(session)
    assert (raised.value.delivered, artemis.drain(name)) == (3, numbered(range(3)))
