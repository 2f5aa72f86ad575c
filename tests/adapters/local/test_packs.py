"""Small messages share a row of the store, and nothing shows it."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType

import pytest

from syncpoint.adapter import AdapterError, Message, Repeated
from syncpoint_adapters.local import rows

ROOM = 2**30
VALUES = [None, True, 1, 1.0, "é", b"\xff", 2**63, 2**70, -(2**63) - 1, Decimal("1.0"), Repeated([1]), [1]]
VALUES += [datetime(2026, 1, 2, tzinfo=UTC), {"deep": Decimal(2)}]


def query(space, sql):
    with closing(sqlite3.connect(space.file)) as db:
        return db.execute(sql).fetchall()


def shown(message):
    parts = message.body, message.id, message.key, message.headers, message.properties
    return repr(parts), [type(value) for value in (message.headers or {}).values()]


@pytest.mark.parametrize("seed", range(20))
def test_pack_gives_back_what_single_rows_do(space, seed):
    chance = random.Random(seed)
    values = chance.sample(VALUES, 2)

    def message():
        headers = {name: chance.choice(values) for name in chance.sample("ab", chance.randrange(3))}
        return Message(
            chance.choice([None, b"", b"null"]),
            id=chance.choice([None, "", "id"]),
            key=chance.choice([None, "k", b"k"]),
            headers=MappingProxyType(headers) if seed % 5 == 0 else headers,
            properties=chance.choice([None, {}, {"priority": 1}]),
        )

    messages = [message() for _ in range(8)]
    space.send(*messages)
    for each in messages:
        space.send(each)
    assert query(space, "SELECT count FROM entries") == [(8,)] + [(1,)] * 8
    found = list(map(shown, space.peek()))
    assert found[:8] == found[8:]


@pytest.mark.parametrize("seed", range(12))
def test_consumers_see_a_plain_list_however_packs_are_cut(space, monkeypatch, seed):
    monkeypatch.setattr(rows, "_PACK_MESSAGES", 9)
    chance = random.Random(seed)
    selections = [{}, {}, {"message_id": "a"}, {"correlation_id": "x"}][: 4 if seed % 2 else 2]
    consumers = [(*space.input(settings=settings), settings, []) for settings in selections]
    queue, delivered, identities, made = [], set(), {}, 0

    def expected(settings, limit, room):
        held = {body for *_, own in consumers for body in own}
        found = []
        for m in queue:
            ids = {"message_id": m.id, "correlation_id": (m.properties or {}).get("correlation_id")}
            if m.body not in held and settings.items() <= ids.items() and len(found) < limit and room > 0:
                found.append(m.body)
                room -= len(m.body)
        return found

    for _ in range(120):
        session, source, settings, held = chance.choice(consumers)
        limit, room = chance.randint(1, 14), chance.choice([ROOM, ROOM, 1, 17])
        match chance.choice(["send", "fetch", "fetch", "peek", "commit", "narrow", "rollback"]):
            case "send":
                new = [
                    Message(
                        b"%d" % n,
                        id=chance.choice([None, "a", "b"]),
                        properties=chance.choice([None, {"correlation_id": "x"}, {"correlation_id": "y"}]),
                    )
                    for n in range(made, made + chance.randint(1, 25))
                ]
                made += len(new)
                space.send(*new)
                queue += new
            case "fetch":
                wanted, got = expected(settings, limit, room), source.fetch(limit, 0, room)
                assert [(m.body, m.redelivered) for m in got] == [(b, b in delivered) for b in wanted]
                for message, identity in zip(got, source.identify(got), strict=True):
                    assert identities.setdefault(message.body, (identity, message))[0] == identity
                held += wanted
                delivered.update(wanted)
            case "peek":
                looking, peek = space.input(keep=True, settings=settings)
                pages = list(iter(lambda: peek.fetch(limit, 0, room), []))  # noqa: B023
                assert all(len(page) <= limit for page in pages)
                assert [m.body for page in pages for m in page] == expected(settings, 10**6, ROOM)
                looking.close()
            case "rollback":
                session.rollback()
                held.clear()
            case end:
                going = held if end == "commit" else chance.sample(held, len(held) // 2)
                if end == "narrow":
                    source.narrow([identities[body][1] for body in going])
                session.commit()
                queue = [message for message in queue if message.body not in going]
                held.clear()
        assert consumers[0][1].backlog() == len(expected({}, 10**6, ROOM))
    assert query(space, "SELECT seq FROM messages") == query(space, "SELECT seq FROM entries ORDER BY seq")


def test_selection_finds_a_message_behind_many_packs(space, monkeypatch):
    monkeypatch.setattr(rows, "_PACK_MESSAGES", 2)
    space.send(*(Message(b"%d" % n, id=str(n)) for n in range(300)))
    assert [m.body for m in space.input(settings={"message_id": "298"})[1].fetch(5, 0, ROOM)] == [b"298"]


def test_many_small_puts_of_one_commit_are_packed_in_order(space):
    session, target = space.output()
    sent = [Message(b"%d" % n, id=str(n), headers={"n": Decimal(n)}) for n in range(41)]
    sent[20].body = bytes(10**5)
    for message in sent:
        target.put("q", [message])
    session.commit()
    assert query(space, "SELECT count FROM entries") == [(20,), (1,), (20,)]
    assert list(map(shown, space.peek())) == list(map(shown, sent))


def test_put_stores_what_it_is_given_and_not_what_was_vetted(space):
    session, target = space.output()
    messages = [Message(b"1"), Message(b"2")]
    target.vet("q", messages)
    messages[1] = Message(b"3")
    target.put("q", messages)
    target.vet("q", messages)
    target.put("q", messages)
    target.put("q", messages[:1])
    session.commit()
    assert space.bodies() == [b"1", b"3", b"1", b"3", b"1"]


def test_large_bodies_and_headers_have_rows_of_their_own(space):
    space.send(b"1", b"2", bytes(10**5), *[Message(b"", headers={"h": c * 2**20}) for c in "ab"])
    assert query(space, "SELECT count FROM entries") == [(2,), (1,), (1,), (1,)]


def test_damaged_headers_leave_the_bodies_of_a_pack_and_stay_damaged_when_it_is_cut(space):
    space.send(b"1", b"2", b"3")
    space.sql("UPDATE messages SET parts = x'02c1'")
    _, source = space.input()
    found = [*source.fetch(1, 0, ROOM), *source.fetch(5, 0, ROOM)]
    assert [(m.body, bool(m.unreadable)) for m in found] == [(b"1", True), (b"2", True), (b"3", True)]


@pytest.mark.parametrize("body", ["x'c1'", "x'91c0'", "NULL"])
def test_damaged_bodies_of_a_pack_stop_the_fetch(space, body):
    space.send(b"1", b"2")
    space.sql(f"UPDATE messages SET body = {body}")
    with pytest.raises(AdapterError, match=r"queues\.db is damaged \(messages 1 to 2"):
        space.peek()


def test_version_2_store_opens_whole(space):
    space.sql(Path(__file__).with_name("version-2.sql").read_text())
    _, source = space.input(settings={"correlation_id": "c"})
    assert [m.body for m in source.fetch(10, 0, ROOM)] == [b"1"]
    rest = [(m.body, m.id, m.key, m.headers, m.position) for m in space.peek()]
    assert rest == [(None, "b", "k", {"total": Decimal("19.90")}, 2), (b"alone", None, None, None, 3)]
