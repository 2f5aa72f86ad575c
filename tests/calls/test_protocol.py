"""The table alone, on a network that loses, repeats and reorders, between parties that die.

One caller calls two services, and the first of those calls a third.
"""

import random
from collections import Counter

import pytest

from syncpoint.rpc import protocol
from syncpoint.rpc.protocol import Calling, Event, Outcome, Served, Step, Work, at_caller, at_service

DECIDED = {Calling.COMMITTING: Event.COMMIT, Calling.ROLLING_BACK: Event.ROLLBACK}


class Transaction:
    def __init__(self, world, requests):
        self.world, self.name = world, len(world.transactions)
        world.transactions.append(self)
        self.state, self.has_committed = Calling.OPEN, False
        self.waiting, self.services = set(requests), {service for service, _ in requests}

    def step(self, event):
        self.state = at_caller(self.state, event)
        self.has_committed |= self.state is Calling.COMMITTING

    def speak(self):
        for service, request in sorted(self.waiting) if self.state is Calling.OPEN else ():
            self.world.send(service, self, request)
        for service in sorted(self.services) if self.state in DECIDED else ():
            self.world.send(service, self, DECIDED[self.state])

    def hear(self, service, request, answer):
        if isinstance(answer, Outcome):
            if protocol.confirms(answer, 0):
                self.services.discard(service)
            if not self.services:
                self.step(Event.ALL_CONFIRMED)
        elif (service, request) in self.waiting:
            self.waiting.remove((service, request))
            if not answer:
                self.step(Event.FAILED)


class Service:
    def __init__(self, world, name, inner=None):
        self.world, self.name, self.inner = world, name, inner
        self.states, self.answers, self.staged, self.followers, self.working = {}, {}, {}, {}, {}
        self.written = Counter()

    def step(self, transaction, event, request=None):
        self.states[transaction], work = at_service(self.states.get(transaction, Served.UNKNOWN), event)
        if work is Work.GROWS:
            self.staged.setdefault(transaction, []).append(request)
        if work is Work.IS_DUE or work is Work.GOES or self.states[transaction] is Served.DOOMED:
            for follower in self.followers.get(transaction, ()):
                follower.step(Event.COMMIT if work is Work.IS_DUE else Event.ROLLBACK)
        if work is Work.GOES:
            self.staged.pop(transaction, None)

    def hear(self, transaction, what):
        key = transaction, what
        if isinstance(what, Event):
            self.step(transaction, what)
            self.world.send(transaction, self.name, None, protocol.outcome_of(self.states[transaction]))
        elif key in self.answers:
            self.world.send(transaction, self.name, what, self.answers[key])
        elif not self.inner:
            self.record(key, self.world.is_calm or self.world.random.random() > 0.05)
        elif key not in self.working:
            self.working[key] = Transaction(self.world, [(self.inner, what)])

    def record(self, key, succeeded, follower=None):
        transaction, request = key
        if not protocol.takes_requests(self.states.get(transaction, Served.UNKNOWN)):
            return follower and follower.step(Event.ROLLBACK)
        if follower:
            follower.step(Event.STAGED)
            self.followers.setdefault(transaction, []).append(follower)
        self.answers[key] = succeeded
        self.step(transaction, Event.SUCCEEDED if succeeded else Event.FAILED, request)
        return self.world.send(transaction, self.name, request, succeeded)

    def work(self):
        for key, nested in list(self.working.items()):
            if not nested.waiting:
                self.record(key, self.working.pop(key).state is Calling.OPEN, nested)
        for transaction in [t for t, state in self.states.items() if state is Served.COMMITTED]:
            self.written.update(self.staged.get(transaction, ()))
            self.step(transaction, Event.WRITTEN)

    def die(self):
        while self.working:
            self.working.popitem()[1].step(Event.OWNER_DIED)
        for follower in (follower for own in self.followers.values() for follower in own):
            follower.step(Event.OWNER_DIED)


class World:
    def __init__(self, seed):
        self.random, self.is_calm = random.Random(seed), False
        self.transactions, self.network = [], []
        self.services = {"a": Service(self, "a", "c"), "b": Service(self, "b"), "c": Service(self, "c")}
        self.caller = Transaction(self, [("a", "a1"), ("a", "a2"), ("b", "b1")])

    def send(self, receiver, *message):
        copies = 1 if self.is_calm else self.random.choice([0, 1, 1, 1, 2])
        self.network += [(self.services.get(receiver, receiver), message)] * copies

    def deliver(self, count):
        for _ in range(min(count, len(self.network))):
            receiver, message = self.network.pop(self.random.randrange(len(self.network)))
            receiver.hear(*message)

    def storm(self):
        chance, caller = self.random.random, self.caller
        for _ in range(self.random.randrange(5, 80)):
            self.random.choice(self.transactions).speak()
            self.deliver(self.random.randrange(5))
            service = self.random.choice(list(self.services.values()))
            service.die() if chance() < 0.1 else service.work()
            if chance() < 0.02:
                caller.step(self.random.choice([Event.OWNER_DIED, Event.FAILED]))
            if not caller.waiting:
                caller.step(Event.COMMIT if chance() < 0.8 else Event.ROLLBACK)
            assert caller.has_committed or not any(service.written for service in self.services.values())

    def calm(self):
        self.is_calm = True
        self.caller.step(Event.OWNER_DIED)
        for _ in range(12):
            for transaction in list(self.transactions):
                transaction.speak()
            self.deliver(10**6)
            for service in self.services.values():
                service.work()


def simulate(seed):
    world = World(seed)
    world.storm()
    world.calm()
    both = Counter(["a1", "a2"])
    wanted = {"a": both, "b": Counter(["b1"]), "c": both}
    for name, service in world.services.items():
        assert service.written == (wanted[name] if world.caller.has_committed else Counter()), seed
        assert not service.staged, seed
    assert {transaction.state for transaction in world.transactions} == {Calling.ENDED}, seed
    return world.caller.has_committed


def test_caller_and_services_end_up_agreeing():
    outcomes = Counter(map(simulate, range(1500)))
    assert min(outcomes[True], outcomes[False]) > 100


@pytest.mark.parametrize(
    ("row", "wrong"),
    [
        ((Served, Served.UNKNOWN, Event.ROLLBACK), Step(Served.UNKNOWN)),
        ((Served, Served.ROLLED_BACK, Event.SUCCEEDED), Step(Served.STAGED, Work.GROWS)),
        ((Calling, Calling.DOOMED, Event.COMMIT), Calling.COMMITTING),
        ((Calling, Calling.COMMITTING, Event.OWNER_DIED), Calling.ROLLING_BACK),
        ((Calling, Calling.FOLLOWING, Event.OWNER_DIED), Calling.ROLLING_BACK),
    ],
)
def test_simulation_catches_a_wrong_row(monkeypatch, row, wrong):
    monkeypatch.setitem(protocol.TABLE, row, wrong)
    with pytest.raises(AssertionError):
        for seed in range(1500):
            simulate(seed)
