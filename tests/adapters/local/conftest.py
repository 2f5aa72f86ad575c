import sqlite3
from contextlib import ExitStack, closing

import pytest

from syncpoint.adapter import Message, Resource, SourceCard, TargetCard
from syncpoint.formats import FormatOptions, make_format
from syncpoint_adapters.local import LocalAdapter, LocalOptions


class Space:
    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        self.file = self.state / "local" / "queues.db"
        self.format = make_format(FormatOptions())
        self.sessions = ExitStack()

    def open(self, url="local://", **options):
        resource = Resource("local", LocalOptions(url=url, **options), self.folder, self.state)
        return self.sessions.enter_context(closing(LocalAdapter().open(resource)))

    def input(self, session=None, **card):
        session = session or self.open()
        return session, session.source(SourceCard("q", self.format, "map", **card))

    def output(self, session=None):
        session = session or self.open()
        return session, session.target(TargetCard("q", self.format))

    def send(self, *messages, url="local://"):
        session, target = self.output(self.open(url))
        target.put("q", [m if isinstance(m, Message) else Message(m) for m in messages])
        session.commit()
        session.close()

    def peek(self, url="local://"):
        session, source = self.input(self.open(url), keep=True)
        with closing(session):
            return source.fetch(10**6, 0, 2**30)

    def bodies(self, url="local://"):
        return [message.body for message in self.peek(url)]

    def sql(self, script):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.file)) as db:
            db.executescript(script)


@pytest.fixture
def space(tmp_path):
    space = Space(tmp_path)
    with space.sessions:
        yield space
