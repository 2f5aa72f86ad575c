"""Brokers in memory, with the capabilities of real ones, that can fail before or after any call."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from syncpoint.adapter import (
    Adapter,
    Capabilities,
    MarkerLog,
    OutcomeUnknown,
    Refused,
    ResourceOptions,
    Session,
    Source,
    Target,
    Unavailable,
)

NATIVE = {"atomic": True, "transactional": True, "identity": "all"}
KINDS = {
    "confirming": Capabilities(partial_commit=True, identity="some", confirms_acks=False),
    "log": Capabilities(**NATIVE, markers="exclusive"),
    "embedded": Capabilities(**NATIVE, markers="shared", partial_commit=True, remote=False),
    "eager": Capabilities(**NATIVE, markers="shared", partial_commit=True, savepoints=True),
}


class Crash(BaseException):
    """The process is gone: nothing that it does afterwards counts."""


@dataclass
class World:
    queues: dict = field(default_factory=lambda: defaultdict(list))
    """By (resource, name)."""
    logs: dict = field(default_factory=lambda: defaultdict(dict))
    delivered: set = field(default_factory=set)
    serials: count = field(default_factory=count)
    points: int = 0
    """Two for each call made so far: before it and after it."""
    fault_at: int = -1
    fault: str = "crash"

    def add(self, queue, messages):
        self.queues[queue] += [replace(message, receipt=next(self.serials)) for message in messages]

    def pass_point(self, commits):
        self.points += 1
        if self.points - 1 == self.fault_at:
            if self.fault == "crash":
                raise Crash
            raise OutcomeUnknown("injected") if commits else Unavailable("injected")


def faulty(method):
    def call(self, *arguments, **keywords):
        commits = method.__name__ == "commit"
        # Before a commit, an adapter may know that it failed, or it may not.
        self.world.pass_point(commits and self.world.fault == "doubt")
        result = method(self, *arguments, **keywords)
        self.world.pass_point(commits)
        return result

    return call


class MemorySource(Source):
    def __init__(self, session, card):
        self.world, self.queue = session.world, (session.resource, card.name)
        self.held, self.chosen = [], None

    @faulty
    def fetch(self, limit, wait, room):
        messages = self.world.queues[self.queue][len(self.held) :][:limit]
        fetched = [replace(m, redelivered=m.receipt in self.world.delivered) for m in messages]
        self.world.delivered.update(m.receipt for m in messages)
        self.held += messages
        return fetched

    def identify(self, messages):
        return [str(message.receipt) for message in messages]

    @faulty
    def verify(self):
        pass

    def narrow(self, messages):
        self.chosen = messages


class MemoryTarget(Target):
    def __init__(self, session):
        self.session, self.world = session, session.world

    @faulty
    def vet(self, name, messages):
        refused = {
            i: "too large" for i, m in enumerate(messages) if b"huge" in m.body and "errors" not in name
        }
        if refused:
            raise Refused(refused)

    @faulty
    def put(self, name, messages):
        self.session.puts.append((name, messages))


class MemoryLog(MarkerLog):
    def __init__(self, session, name):
        self.session, self.world = session, session.world
        self.markers = session.world.logs[session.resource, name]

    @faulty
    def read(self, *, everything):
        return dict(self.markers)

    @faulty
    def write(self, add, drop):
        self.session.marking = (self.markers, add, drop)


class MemorySession(Session):
    def __init__(self, world, resource):
        self.world, self.resource, self.sources = world, resource, []
        self.close()

    @faulty
    def source(self, card):
        self.sources.append(MemorySource(self, card))
        return self.sources[-1]

    @faulty
    def target(self, card):
        return MemoryTarget(self)

    @faulty
    def markers(self, name):
        return MemoryLog(self, name)

    @faulty
    def savepoint(self):
        self.saved = len(self.puts)

    @faulty
    def restore(self):
        del self.puts[self.saved :]

    @faulty
    def prepare(self):
        pass

    @faulty
    def commit(self):
        for source in self.sources:
            gone = {m.receipt for m in (source.held if source.chosen is None else source.chosen)}
            self.world.queues[source.queue] = [
                m for m in self.world.queues[source.queue] if m.receipt not in gone
            ]
        for name, messages in self.puts:
            self.world.add((self.resource, name), messages)
        markers, add, drop = self.marking
        markers.update(add)
        for name in drop:
            markers.pop(name, None)
        self.close()

    @faulty
    def rollback(self):
        self.close()

    def close(self):
        self.puts, self.marking = [], ({}, {}, ())
        for source in self.sources:
            source.held, source.chosen = [], None


class MemoryAdapter(Adapter):
    """Its URL is memory://KIND."""

    options = ResourceOptions
    world = None

    def capabilities(self, resource):
        return KINDS[resource.options.url.removeprefix("memory://")]

    @faulty
    def open(self, resource):
        return MemorySession(self.world, resource.name)
