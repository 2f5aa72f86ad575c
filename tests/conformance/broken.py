"""The local adapter behind a proxy that has one deliberate flaw."""

import copy
import hashlib
import time
from dataclasses import replace
from decimal import Decimal

from syncpoint.adapter import Message, TargetCard, Unavailable
from syncpoint_adapters.local import LocalAdapter

CLAIMS = {
    "claims to fence": {"markers": "exclusive"},
    "claims that queues can be missing": {"creates_on_use": False},
    "claims savepoints": {"savepoints": True},
    "shows the password": {"remote": True},
}


class Proxy:
    def __init__(self, real, flaw, session=None):
        self.real, self.flaw, self.session = real, flaw, session

    def __getattr__(self, name):
        return getattr(self.real, name)


class BrokenSource(Proxy):
    def fetch(self, limit, wait, room):
        if self.flaw == "sleeps through its wait":
            time.sleep(wait)
        if self.flaw == "is empty without a wait" and not wait:
            return []
        extra = 1 if self.flaw == "commits what it read ahead" else 0
        fetched = self.real.fetch(limit + extra, wait, 2**30 if self.flaw == "ignores room" else room)[:limit]
        self.session.held += [(self.real._queue, message) for message in fetched]
        if self.flaw == "acks on fetch":
            self.session.real.commit()
        if self.flaw == "hides redelivery":
            for message in fetched:
                message.redelivered = False
        return fetched

    def identify(self, messages):
        if self.flaw == "identifies by body":
            return [hashlib.sha256(message.body).hexdigest() for message in messages]
        return self.real.identify(messages)

    def narrow(self, messages):
        if self.flaw != "ignores narrow":
            self.real.narrow(messages)


class BrokenTarget(Proxy):
    def vet(self, name, messages):
        if self.flaw != "trusts routed names":
            self.real.vet(name, messages)

    def put(self, name, messages):
        self.real.put(name, [self.damaged(message) for message in messages])
        if self.flaw == "is visible before commit":
            self.session.real.commit()

    def damaged(self, original):
        message = original if self.flaw == "changes a shared message" else copy.copy(original)
        headers = message.headers or {}
        match self.flaw:
            case "drops decimal headers":
                message.headers = {name: v for name, v in headers.items() if not isinstance(v, Decimal)}
            case "turns booleans into integers":
                message.headers = {name: int(v) if isinstance(v, bool) else v for name, v in headers.items()}
            case "drops a reserved header":
                message.headers = {name: v for name, v in headers.items() if name != "destination"}
            case "changes a shared message":
                message.headers = {**headers, "hops": headers.get("hops", 0) + 1}
            case "empties null bodies":
                message.body = message.body or b""
            case "drops keys":
                message.key = None
            case "drops properties":
                message.properties = None
        return message


class BrokenLog(Proxy):
    def lock(self):
        if self.flaw != "never locks markers":
            self.real.lock()

    def write(self, add, drop):
        if self.flaw == "writes markers outside the transaction":
            aside = LocalAdapter().open(self.session.resource)
            aside.markers(self.real._name).write(add, drop)
            aside.commit()
            aside.close()
        else:
            self.real.write(add, [] if self.flaw == "never drops markers" else drop)


class BrokenSession(Proxy):
    def __init__(self, resource, flaw):
        super().__init__(LocalAdapter().open(resource), flaw)
        self.resource, self.held = resource, []

    def source(self, card):
        if self.flaw == "ignores selection":
            card = replace(card, settings={})
        if self.flaw == "shares held messages":
            card = replace(card, keep=True)
        return BrokenSource(self.real.source(card), self.flaw, self)

    def target(self, card):
        return BrokenTarget(self.real.target(card), self.flaw, self)

    def markers(self, name):
        return BrokenLog(self.real.markers(name), self.flaw, self)

    def savepoint(self):
        pass

    def restore(self):
        self.real.rollback()

    def commit(self):
        self.held = []
        self.real.commit()

    def rollback(self):
        if self.flaw == "reorders on rollback":
            for queue, message in self.held:
                self.real.target(TargetCard(queue, None)).put(queue, [Message(message.body)])
            self.commit()
        self.real.rollback()

    def close(self):
        if self.flaw == "commits on close":
            self.real.commit()
        self.real.close()


class BrokenAdapter(LocalAdapter):
    def __init__(self, flaw):
        self.flaw = flaw

    def capabilities(self, resource):
        return replace(super().capabilities(resource), **CLAIMS.get(self.flaw, {}))

    def open(self, resource):
        if "@" in resource.options.url:
            raise Unavailable(f"{resource.options.url} refused the connection.", "refused")
        return BrokenSession(resource, self.flaw)
