"""The adapter on one server, in few words."""

import secrets
from pathlib import Path

from syncpoint.adapter import Message, Resource, SourceCard, TargetCard
from syncpoint.formats import FormatOptions, make_format
from syncpoint_adapters.stomp import StompAdapter, StompOptions

FORMAT = make_format(FormatOptions())
ROOM = 2**30


def resource(url, **options):
    return Resource("amq", StompOptions(url=url, **options), Path(), Path("state"))


def numbered(ns):
    return [b"%d" % n for n in ns]


def bodies(messages):
    return [message.body for message in messages]


def take(source, count):
    taken = []
    while len(taken) < count:
        more = source.fetch(count - len(taken), 60, ROOM)
        assert more, f"only {len(taken)} of {count} messages came"
        taken += more
    return taken


def take_until_empty(source):
    taken = []
    while more := source.fetch(10_000, 0, ROOM):
        taken += more
    return taken


def put(session, name, messages):
    messages = [Message(item) if isinstance(item, bytes) else item for item in messages]
    target = session.target(TargetCard(name, FORMAT))
    target.vet(name, messages)
    target.put(name, messages)


def commit(session):
    session.prepare()
    session.commit()


class Broker:
    def __init__(self, kind, server):
        self.kind = kind
        self.server = server
        self._sessions = []

    def close(self):
        for session in self._sessions:
            session.close()

    def queue(self, content=(), start="q", **declaration):
        self.server.declare(name := f"{start}{secrets.token_hex(6)}", **declaration)
        if content:
            self.server.publish(name, content)
        return name

    def open(self, url=None, **options):
        self._sessions.append(StompAdapter().open(resource(url or self.server.stomp_url, **options)))
        return self._sessions[-1]

    def input(self, name, session=None, consumer="map", **settings):
        session = session or self.open()
        return session, session.source(SourceCard(name, FORMAT, consumer, **settings))

    def send(self, name, messages, **options):
        session = self.open(**options)
        put(session, name, messages)
        commit(session)
        session.close()

    def peek(self, name, count, **options):
        session, source = self.input(name, self.open(**options))
        taken = take(source, count)
        session.close()
        return taken
