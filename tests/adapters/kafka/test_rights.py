"""A user with only the rights that the manual lists."""

from syncpoint.adapter import Message
from tests.adapters.kafka.rig import bodies, commit, take, unique


def open_limited(rig):
    return rig.open(rig.server.sasl_url, sasl={"username": "limited", "password": rig.server.password})


def test_listed_rights_are_enough_for_every_run_with_markers(rig):
    name, log = rig.topic(), unique("log")
    rig.server.grant("topic", name, "write", "describe_configs")
    rig.server.grant("transactional_id", "syncpoint-", "write")
    rig.server.grant("topic", "syncpoint.markers.", "create", "read", "write", "describe_configs")
    rig.server.grant("transactional_id", "syncpoint.markers.", "write")
    written = {}
    for letter in "abc":
        session = open_limited(rig)
        target = rig.target(session, name)
        markers = session.markers(log)
        assert markers.read(everything=True) == written
        target.put(name, [Message(letter.encode())])
        markers.write({letter * 32: b"data"}, [])
        written[letter * 32] = b"data"
        commit(session)
        session.close()
    assert rig.server.drain(name) == [b"a", b"b", b"c"]


def test_listed_rights_are_enough_for_an_input(rig):
    name = rig.topic([b"1", b"2"])
    rig.server.grant("topic", name, "read")
    rig.server.grant("group", rig.group, "read")
    session = open_limited(rig)
    take(rig.source(session, name), 1)
    commit(session)
    assert bodies(rig.waiting(name)) == [b"2"]
