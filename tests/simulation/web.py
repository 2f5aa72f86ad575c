"""A web service in memory. It takes each request at once, and may answer 422 or 429."""

from syncpoint.adapter import (
    Adapter,
    AdapterError,
    Capabilities,
    Message,
    Refused,
    ResourceOptions,
    Session,
    Target,
    Unavailable,
)
from tests.simulation.brokers import is_refused
from tests.simulation.world import World, killable


class WebAdapter(Adapter):
    options = ResourceOptions

    def capabilities(self, resource):
        return Capabilities(kind="service", card_settings=frozenset({"method", "path", "query"}))

    def open(self, resource):
        return WebSession(resource.options.url)


class WebSession(Session):
    def __init__(self, url):
        self.url, self.delivered = url, 0

    def source(self, card):
        raise AdapterError("a web service cannot be read.")

    @killable
    def target(self, card):
        return WebTarget(self)

    @killable
    def commit(self):
        self.delivered = 0

    @killable
    def rollback(self):
        self.delivered = 0

    @killable
    def close(self):
        pass


class WebTarget(Target):
    def __init__(self, session):
        self.session, self.url = session, session.url

    def put(self, name, messages):
        try:
            for message in messages:
                self.request(name, message)
        except AdapterError as error:
            error.delivered = self.session.delivered
            raise

    @killable
    def request(self, name, message):
        world = World.current
        if world.quota == 0:
            raise Unavailable("the service answered 429 Too Many Requests.", "full")
        if is_refused(name, message):
            raise Refused({self.session.delivered: "the service answered 422"})
        if world.quota:
            world.quota -= 1
        world.servers.add((self.url, name), [message])
        self.session.delivered += 1

    @killable
    def call(self, name, messages):
        """It answers with what it was asked, and keeps nothing."""
        return [Message(message.body, position={"status": 200}) for message in messages]
