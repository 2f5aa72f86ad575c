"""Short ways to open sessions and cards on the test server."""

import base64
import random
import secrets
from pathlib import Path

from syncpoint.adapter import Message, Resource, SourceCard, TargetCard
from syncpoint.formats import FormatOptions, make_format
from syncpoint_adapters.kafka import KafkaAdapter, KafkaOptions

ROOM = 2**30
JSON = make_format(FormatOptions())


def resource(url, folder=Path(), **options):
    return Resource("kafka", KafkaOptions(url=url, **options), folder, folder / "state")


def unique(start):
    return f"{start}-{secrets.token_hex(6)}"


def numbered(numbers):
    return [b"%d" % number for number in numbers]


def noise(size):
    """Text that takes at least `size` bytes however it is compressed."""
    return base64.b64encode(random.Random(size).randbytes(size)).decode()


def bodies(messages):
    return [message.body for message in messages]


def take(source, count):
    taken = []
    while len(taken) < count:
        more = source.fetch(count - len(taken), 60, ROOM)
        assert more, f"only {len(taken)} of {count} records came"
        taken += more
    return taken


def take_all(source):
    """All that comes before the source first calls itself empty."""
    taken = []
    while more := source.fetch(1000, 0, ROOM):
        taken += more
    return taken


def commit(session):
    session.prepare()
    session.commit()


class Rig:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.group = unique("map")
        self.sessions = []

    def close(self):
        for session in self.sessions:
            session.close()

    def topic(self, contents=(), partitions=1, config=None):
        name = unique("topic")
        self.server.declare(name, partitions, config)
        if contents:
            self.server.publish(name, contents)
        return name

    def open(self, url=None, **options):
        settings = {**self.server.options, **options}
        self.sessions.append(KafkaAdapter().open(resource(url or self.server.url, self.folder, **settings)))
        return self.sessions[-1]

    def source(self, session, name, **settings):
        return session.source(SourceCard(name, JSON, self.group, **settings))

    def target(self, session, name, **settings):
        return session.target(TargetCard(name, JSON, **settings))

    def send(self, name, messages, **options):
        session = self.open(**options)
        target = self.target(session, name)
        messages = [item if isinstance(item, Message) else Message(item) for item in messages]
        target.vet(name, messages)
        target.put(name, messages)
        commit(session)
        session.close()

    def waiting(self, name):
        """The messages that the map has yet to consume."""
        session = self.open()
        messages = take_all(self.source(session, name, keep=True))
        session.close()
        return messages

    def group_state(self):
        answer = self.server.admin.describe_consumer_groups([self.group])[self.group].result(60)
        return answer.state.name, len(answer.members)
