"""A project whose one map copies numbered messages from one resource to several others."""

import json
import uuid
from collections import Counter

from tests.acceptance.resources import resource
from tests.acceptance.workers import Worker
from tests.workspace import Workspace

BAD = 7
"""With an error queue, the map rejects each multiple of this."""
PATIENT = {"attempts": 600, "interval": "100ms"}


class Route:
    """Resources and output cards are named after their kinds. Queues have names that no other test uses."""

    def __init__(self, folder, servers, source, targets, count, errors=None, **map_settings):
        self.name = f"t{uuid.uuid4().hex[:10]}"
        self.space = Workspace(folder / self.name)
        self.source, self.targets, self.errors, self.count = source, targets, errors, count
        kinds = dict.fromkeys(filter(None, [source, *targets, errors]))
        self.resources = {kind: resource(kind, self.space, servers) for kind in kinds}
        self.workers = []
        self.configure()
        self.input, self.output, self.error_queue = (f"{self.name}_{end}" for end in ("in", "out", "errors"))
        self.resources[source].make(self.input)
        if count:
            self.resources[source].fill(self.input, count)
        for kind in targets:
            self.resources[kind].make(self.queue(kind))
        if errors:
            self.resources[errors].make(self.error_queue)
        self.settings = {
            "map": self.name,
            **map_settings,
            "inputs": {"items": self._input_card()},
            "outputs": {kind: self._output_card(kind) for kind in targets},
        }
        self.save()

    def __str__(self):
        return f"{self.source} to {', '.join(self.targets)} ({self.settings.get('delivery', 'by default')})"

    def _input_card(self):
        return {
            "from": f"{self.source}:{self.input}",
            "card_mode": "burst",
            "fetch_unit": 10,
            "adapter_scope": "burst",
            "listen": 0,
            "reconnect": PATIENT,
            **({"error_queue": f"{self.errors}:{self.error_queue}"} if self.errors else {}),
            **self.resources[self.source].input_settings,
        }

    def _output_card(self, kind):
        rule = f"=item.n if item.n % {BAD} else reject('a multiple of {BAD}')" if self.errors else "=item.n"
        card = {"to": f"{kind}:{self.queue(kind)}", "for": "item in items", "body": {"n": rule}}
        card["reconnect"] = PATIENT
        return card | ({"on_success": "append"} if kind == "file" else {})

    def queue(self, kind):
        return f"{self.output}_{kind}" + (".jsonl" if kind == "file" else "")

    def save(self):
        self.path = self.space.map(json.dumps(self.settings, indent=1))

    def configure(self, state=".syncpoint", **changes):
        """Write the project file, with more settings for some of the resources."""
        stated = {
            kind: each.settings | changes.get(kind, {})
            for kind, each in self.resources.items()
            if each.settings
        }
        self.space.project(stated, state=state)

    def start(self, **card):
        """A run in a process of its own, with these settings on the input."""
        self.workers.append(
            Worker(self.path, {f"inputs.items.{name}": value for name, value in card.items()})
        )
        return self.workers[-1]

    def run(self, **card):
        return self.space.run(**{f"inputs__items__{name}": value for name, value in card.items()})

    def drain(self):
        """Run until nothing is left. A broker may need a moment to give back what a dead worker held."""
        for _ in range(20):
            report = self.run(fetch_unit=1000, listen="200ms")
            assert report.status == "ok", f"{self}: {report.error}"
            if not report.bursts:
                return
        raise AssertionError(f"{self} never ran out of messages")

    def read(self, kind):
        return self.resources[kind].read(self.queue(kind))

    def read_errors(self):
        return self.resources[self.errors].read(self.error_queue)

    def guarantees(self):
        return {pair["output"]: pair["guarantee"] for pair in self.space.load().explain()["delivery"]}

    def breaches(self):
        """How each target falls short of what `explain` promises for it."""
        everything = set(range(1, self.count + 1))
        good = {n for n in everything if n % BAD or not self.errors}
        guarantees = self.guarantees()
        found = [_breach(kind, self.read(kind), good, guarantees[kind]) for kind in self.targets]
        if self.errors:
            guarantee = guarantees.get(self.errors, "at_least_once")
            found.append(_breach("the error queue", self.read_errors(), everything - good, guarantee))
        return [f"{self}: {breach}" for breach in found if breach]

    def close(self):
        for worker in self.workers:
            worker.kill()


def _breach(where, numbers, expected, guarantee):
    faults = {"lost": expected - set(numbers), "wrongly got": set(numbers) - expected}
    if guarantee == "exactly_once":
        faults["doubled"] = {n for n, times in Counter(numbers).items() if times > 1}
    return "; ".join(f"{where} {what} {sorted(which)}" for what, which in faults.items() if which)
