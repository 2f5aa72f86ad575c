"""Remote brokers in memory, which behave as Kafka, ActiveMQ Classic and RabbitMQ do."""

import uuid

from msgspec.structs import replace

from syncpoint.adapter import (
    Adapter,
    AdapterError,
    Capabilities,
    Inbox,
    MarkerLog,
    Refused,
    ResourceOptions,
    Session,
    Source,
    Target,
    Unavailable,
)
from tests.simulation.world import World, in_service, killable

NATIVE = {"atomic": True, "transactional": True, "identity": "all", "markers": "exclusive"}
KINDS = {
    "kafka": Capabilities(**NATIVE, needs_map_name=True, carries_calls=True),
    "activemq": Capabilities(**NATIVE, partial_commit=True, creates_on_use=True, carries_calls=True),
    "rabbitmq": Capabilities(partial_commit=True, identity="some", confirms_acks=False, carries_calls=True),
}


def kind_of(url):
    return url.split("/")[2]


def is_refused(name, message):
    return "strict" in name and b'"refused"' in (message.body or b"")


class BrokerAdapter(Adapter):
    """Its URL is simbroker://KIND, or simbroker://KIND/NUMBER for another of that kind."""

    options = ResourceOptions

    def capabilities(self, resource):
        return KINDS[kind_of(resource.options.url)]

    def open(self, resource):
        session = BrokerSession(resource.options.url)
        session.connect()
        return session


class BrokerSession(Session):
    def __init__(self, url):
        self.url, self.kind, self.world = url, kind_of(url), World.current
        self.can, self.servers = KINDS[self.kind], self.world.servers
        self.sources, self.logs, self.unconfirmed, self.called = [], [], [], None
        self._reset()

    def _reset(self):
        self.puts, self.markings, self.published = [], [], 0
        for source in self.sources:
            source.held, source.chosen = [], None

    def confirm(self):
        """An unconfirmed acknowledgement dies with its process, unless a round trip follows it."""
        for queue, receipts in self.unconfirmed:
            self.servers.remove(queue, receipts)
        self.unconfirmed = []

    @killable
    def connect(self):
        pass

    @killable
    def source(self, card):
        self.sources.append(BrokerSource(self, card.name))
        return self.sources[-1]

    @killable
    def target(self, card):
        return BrokerTarget(self)

    @killable
    def markers(self, name):
        if self.can.markers == "none":
            return super().markers(name)
        self.logs.append((self.url, name))
        self.world.writers[self.url, name] = self
        return BrokerLog(self, self.servers.logs.setdefault((self.url, name), {}))

    @killable
    def has_markers(self, name):
        return (self.url, name) in self.servers.logs

    @killable
    def inbox(self, service):
        self.called = service
        return BrokerInbox(self)

    @killable
    def replier(self):
        return BrokerTarget(self)

    @killable
    def prepare(self):
        pass

    @killable
    def commit(self):
        if any(self.world.writers[log] is not self for log in self.logs):
            raise Unavailable("a later writer has opened this session's marker log.")
        for source in self.sources:
            taken = source.held if source.chosen is None else source.chosen
            self.unconfirmed.append((source.queue, {message.receipt for message in taken}))
        if self.can.confirms_acks:
            self.confirm()
        for name, messages in self.puts:
            self.servers.add((self.url, name), messages)
        for markers, add, drop in self.markings:
            markers.update(add)
            for name in drop:
                markers.pop(name, None)
        self._reset()

    @killable
    def rollback(self):
        self.confirm()
        self._reset()

    @killable
    def close(self):
        self.confirm()
        self._reset()


class BrokerSource(Source):
    def __init__(self, session, name):
        self.session, self.url, self.queue = session, session.url, (session.url, name)
        self.held, self.chosen = [], None

    def _free(self):
        held = {message.receipt for message in self.held}
        return [m for m in self.session.servers.queues[self.queue] if m.receipt not in held]

    @killable
    def fetch(self, limit, wait, room):
        session, delivered = self.session, self.session.servers.delivered
        session.confirm()
        if wait and in_service() and not self._free():
            session.world.let_caller_run()
        # Kafka cannot tell a first delivery.
        fetched = [
            replace(m, redelivered=session.kind == "kafka" or m.receipt in delivered)
            for m in self._free()[:limit]
        ]
        delivered.update(message.receipt for message in fetched)
        self.held += fetched
        return fetched

    def identify(self, messages):
        if self.session.can.identity == "some":
            return [message.id and f"{message.id}{message.body!r}" for message in messages]
        return [str(message.receipt) for message in messages]

    @killable
    def verify(self):
        self.session.confirm()

    @killable
    def narrow(self, messages):
        if not self.session.can.partial_commit:
            raise AdapterError("this resource cannot consume only some of the messages that it holds.")
        self.chosen = list(messages)

    def backlog(self):
        self.session.confirm()
        return len(self._free())


class BrokerTarget(Target):
    def __init__(self, session):
        self.session, self.url = session, session.url

    def _refuses(self, name, message):
        # A request reaches its service, which does the refusing.
        return name != self.session.called and is_refused(name, message)

    @killable
    def vet(self, name, messages):
        reasons = {i: "it is too large" for i, m in enumerate(messages) if self._refuses(name, m)}
        if reasons and self.session.can.transactional:
            raise Refused(reasons)

    @killable
    def put(self, name, messages):
        if self.session.can.transactional:
            self.session.puts.append((name, list(messages)))
        else:
            for message in messages:
                self.publish(name, message)

    @killable
    def publish(self, name, message):
        """With no transaction, each message shows at once, and a refusal comes after those before it."""
        session = self.session
        if self._refuses(name, message):
            refusal = Refused({session.published: "the broker returned it"})
            refusal.delivered = session.published
            raise refusal
        session.servers.add((self.url, name), [message])
        session.published += 1


class BrokerLog(MarkerLog):
    def __init__(self, session, markers):
        self.session, self.url, self.markers = session, session.url, markers

    @killable
    def read(self, *, everything):
        return dict(self.markers)

    @killable
    def write(self, add, drop):
        self.session.markings.append((self.markers, dict(add), list(drop)))


class BrokerInbox(Inbox):
    def __init__(self, session):
        self.world, self.url, self.address = session.world, session.url, f"replies.{uuid.uuid4().hex}"

    @killable
    def receive(self, wait):
        queues, queue = self.world.servers.queues, (self.url, self.address)
        if not queues[queue]:
            self.world.let_service_run()
        self.world.changed.wait_for(lambda: queues[queue], wait)
        return queues.pop(queue)
