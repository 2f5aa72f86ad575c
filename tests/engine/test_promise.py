"""The promise: a message ends in its outputs, in an error queue, back on its source, or filtered."""

import json
import random
from collections import Counter
from contextlib import suppress
from importlib.metadata import EntryPoint

import pytest
from msgspec.structs import replace

import syncpoint
from syncpoint.adapter import Message
from syncpoint.settings.project import installed_adapters
from syncpoint.transaction.markers import MarkerLedger
from tests.engine.memory_broker import KINDS, Crash, MemoryAdapter, World
from tests.workspace import counts

FATES = ["good"] * 4 + ["filtered", "bad", "huge", "unreadable"]
AT_ONCE = {"attempts": 3, "interval": 0}


@pytest.fixture(autouse=True)
def memory_scheme(monkeypatch):
    entry = EntryPoint("memory", "tests.engine.memory_broker:MemoryAdapter", "syncpoint.adapters")
    monkeypatch.setitem(installed_adapters(), "memory", entry)
    # Without these the state would be synced thousands of times. Other tests cover them.
    monkeypatch.setattr("syncpoint.state.database.Database.change", lambda *_: None)


class Scenario:
    """A random map that asks for no loss, and the messages for it."""

    def __init__(self, space, seed):
        rng = random.Random(seed)
        resources = {name: f"memory://{rng.choice(list(KINDS))}" for name in "abc"}
        space.project(resources)
        pick = lambda: rng.choice("aabc")  # noqa: E731
        scope = rng.choice(["map", "burst"])
        self.inputs, self.outputs = {}, {}
        for name in ["x", "y"][: rng.randint(1, 2)]:
            self.inputs[name] = {
                "from": f"{pick()}:{name}",
                "listen": 0,
                "card_mode": "burst",
                "fetch_unit": rng.choice([2, 3, "all"]),
                "adapter_scope": scope,
                "error_queue": f"{pick()}:{name}.errors",
                "retries": rng.randint(0, 1),
                "reconnect": AT_ONCE,
            }
            for number in range(rng.randint(1, 2)):
                self.outputs[f"{name}{number}"] = {
                    "to": f"{pick()}:{name}{number}",
                    "for": f"m in {name}",
                    "where": 'm.fate != "filtered"',
                    "body": '=reject("bad") if m.fate == "bad" else m',
                    "reconnect": AT_ONCE,
                    "adapter_scope": rng.choice([scope, scope, "burst", "card"]),
                }
        self.fates = {name: [rng.choice(FATES) for _ in range(5)] for name in self.inputs}
        self.map = self._load(space, rng.choice(["exactly_once", "at_least_once", None, None]))
        self.guarantees = {(p["input"], p["output"]): p["guarantee"] for p in self.map.explain()["delivery"]}

    def _load(self, space, delivery):
        space.map(
            json.dumps({"map": "m", "delivery": delivery, "inputs": self.inputs, "outputs": self.outputs})
        )
        try:
            return space.load()
        except syncpoint.MapError as error:
            assert delivery == "exactly_once" and "cannot be exactly once" in str(error)
            return self._load(space, None)

    def play(self, fault_at=-1, fault="crash"):
        """One run with the fault and one without. Returns how many points the first passed."""
        world = MemoryAdapter.world = World(fault_at=fault_at, fault=fault)
        for name, fates in self.fates.items():
            bodies = [
                f"[{n}" if fate == "unreadable" else json.dumps({"n": n, "fate": fate})
                for n, fate in enumerate(fates)
            ]
            world.add(
                queue(self.inputs[name]["from"]),
                [Message(b.encode(), id=f"{name}{n}") for n, b in enumerate(bodies)],
            )
        with suppress(Crash):
            report = self.map.run()
            for name in self.inputs:
                counts(report, name)
            for name, card in self.outputs.items():
                assert report.outputs[name].written <= len(world.queues[queue(card["to"])])
        points, world.fault_at = world.points, -1
        self._check(world, finished=False)
        assert self.map.run().status == "ok"
        self._check(world, finished=True)
        return points

    def _check(self, world, finished):
        for name, card in self.inputs.items():
            waiting = [int(m.id[1:]) for m in world.queues[queue(card["from"])]]
            assert waiting == sorted(waiting) and not (finished and waiting)
            errors = {int(m.id[1:]) for m in world.queues[queue(card["error_queue"])]}
            for output in (output for output in self.outputs if output[0] == name):
                written = Counter(
                    json.loads(m.body)["n"] for m in world.queues[queue(self.outputs[output]["to"])]
                )
                for n, fate in enumerate(self.fates[name]):
                    is_bad = fate not in ("good", "filtered")
                    assert fate == "filtered" or n in waiting or n in (errors if is_bad else written), "lost"
                    assert is_bad or n not in errors, "a good message was rejected"
                    assert fate == "good" or not written[n], "a message left a trace"
                    assert written[n] <= 1 or self.guarantees[name, output] == "at_least_once", "doubled"

    def play_every_fault(self):
        for point in range(self.play()):
            for fault in ("crash", "outage", "doubt"):
                self.play(point, fault)


def queue(address):
    return tuple(address.split(":"))


@pytest.mark.parametrize("seed", range(12))
def test_no_fault_at_any_adapter_call_breaks_the_promise(space, seed):
    Scenario(space, seed).play_every_fault()


def test_reversed_commit_order_is_caught(space):
    scenario = Scenario(space, 1)
    scenario.map.plan = replace(scenario.map.plan, links=scenario.map.plan.links[::-1])
    scenario.play()
    with pytest.raises(AssertionError, match="lost"):
        scenario.play_every_fault()


def test_markers_that_skip_nothing_are_caught(space, monkeypatch):
    monkeypatch.setattr(MarkerLedger, "_look_up", lambda *_: {})
    with pytest.raises(AssertionError, match="doubled"):
        for seed in range(12):
            Scenario(space, seed).play_every_fault()
