"""Play one seed: a run with no kill, and then trials that each kill it, follow up, and restart it."""

import random
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path

import syncpoint
from tests.simulation import hooks, process, stores
from tests.simulation.generate import generate
from tests.simulation.oracle import Oracle, check_report
from tests.simulation.project import EDITS, Project, write_service
from tests.simulation.scenario import LOCAL

LOSSES = ("lose-state", "lose-folder")
FOLLOW_UPS = ("restart", *EDITS, *LOSSES)
_UNFINISHED = ("lost", "rejections and their reports differ", "gap in the numbers")
MOST_RUNS = 20
PLUGIN = str(Path(__file__).parent / "plugin")


@dataclass(frozen=True)
class Trial:
    kill: str | None = None
    then: str = "restart"
    again: int | None = None
    """The number of the point at which the first restart is killed too."""


@dataclass
class Failure:
    seed: int
    trial: Trial
    kind: str
    detail: str

    def __str__(self):
        command, trial = ["python", "-m", "tests.simulation", str(self.seed)], self.trial
        if trial.kill:
            command += ["--kill", trial.kill, "--then", trial.then]
            command += ["--again", str(trial.again)] * bool(trial.again)
        else:
            command += ["--kills", "0"]
        when = f"killed at {trial.kill!r}, then {trial.then}" if trial.kill else "no kill"
        return f"seed {self.seed}, {when}: {self.kind}: {self.detail}\n    replay: {shlex.join(command)}"


@dataclass
class Result:
    seed: int
    map: str = ""
    kills: int = 0
    failures: list = field(default_factory=list)
    last_runs: list = field(default_factory=list)
    """How each run of the last trial ended."""

    def __str__(self):
        return "\n".join([self.map, *map(str, self.failures)])


def play(seed, kills=None, only=None, keep=None):
    """Try `kills` sampled trials, or all with None, or `only` one. `keep` gets the last trial's files.

    It forks, and the engine lists its adapters once, so call it in a process of its own.
    """
    if PLUGIN not in sys.path:
        sys.path.append(PLUGIN)
    memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with tempfile.TemporaryDirectory(prefix="syncpoint-simulation-", dir=memory) as folder:
        game = Game(generate(seed), Path(folder))
        points = game.attempt(only or Trial())
        # A map that fails with no kill would fail every trial in the same way.
        if not (only or game.result.failures):
            for trial in game.trials(points, kills):
                game.attempt(trial)
        if keep:
            shutil.copytree(game.root, keep)
        return game.result


class Game:
    def __init__(self, scenario, folder):
        self.scenario, self.start, self.root = scenario, folder / "start", folder / "trial"
        stores.fill(scenario, self.start)
        if scenario.call:
            write_service(scenario, self.start)
        self.guarantees = _guarantees(self._load())
        self._hold_totals_to_single_messages(folder)
        self.result = Result(scenario.seed, self._describe())

    def _load(self):
        scenario = self.scenario
        try:
            return syncpoint.load_map(Project(scenario).write(self.start))
        except syncpoint.MapError as error:
            if "To run the risk" in str(error):
                scenario.delivery = "at_least_once"
                return self._load()
            # Whether the demand can be met is the engine's call. Any other complaint is the generator's fault.
            if scenario.delivery != "exactly_once" or "exactly once" not in str(error):
                error.add_note(f"seed {scenario.seed}:\n{Project(scenario).text()}")
                raise
            scenario.delivery = None
            return self._load()

    def _hold_totals_to_single_messages(self, folder):
        """A total that commits with its input must be exactly once wherever single messages are, even if
        `explain` promises less."""
        together = {
            frozenset(group["cards"]): group["scope"] for group in self._load().explain()["transactions"]
        }
        scopes = {name: scope for cards, scope in together.items() for name in cards}
        totals = [c for c in self.scenario.outputs if c.total and scopes[c.name] == scopes[c.source]]
        # One record covers all inputs, so each must be one whose messages can be recognised.
        if (
            totals
            and not self.scenario.holds_messages
            and not any(_is_unnamed(card, self.scenario) for card in self.scenario.inputs)
        ):
            twin = replace(self.scenario, outputs=[replace(o, total=False) for o in self.scenario.outputs])
            single = _guarantees(syncpoint.load_map(Project(twin).write(folder)))
            for pair in ((card.source, card.name) for card in totals):
                if (self.guarantees[pair], single[pair]) == ("at_least_once", "exactly_once"):
                    self.guarantees[pair] = "exactly_once"

    def _describe(self):
        scenario = self.scenario
        notes = [f"seed {scenario.seed}; spills: {scenario.spills}; web requests a run: {scenario.quota}"]
        notes += [f"{card.name}: { ({i.n: i.fate for i in card.items}) }" for card in scenario.inputs]
        notes += [f"table {o.place}: {o.style}" for o in scenario.outputs if o.kind == "table"]
        notes += [f"{source} to {to}: {promise}" for (source, to), promise in self.guarantees.items()]
        return "".join(f"# {note}\n" for note in notes) + Project(scenario).text()

    def follow_ups(self):
        scenario, text = self.scenario, Project(self.scenario).text()
        usable = dict.fromkeys(FOLLOW_UPS, True)
        for edit in ("reorder", "rename-resources", "fetch-unit"):
            usable[edit] = Project(scenario, edit).text() != text
        # A service on local queues shares the state, and its staged work is nowhere else.
        usable["lose-state"] = not scenario.calls_locally
        usable["lose-folder"] = not scenario.resources & set(LOCAL)
        # Nor are the messages that wait in the state, as `explain` says.
        usable |= dict.fromkeys(LOSSES if scenario.holds_messages else (), False)
        return [name for name in FOLLOW_UPS if usable[name]]

    def trials(self, points, count):
        follow_ups = self.follow_ups()
        if count is None:
            return [Trial(point, then) for point in points for then in follow_ups]
        rng = random.Random(self.scenario.seed)
        follow_ups += [name for name in follow_ups if name in ("restart", "lose-state")]
        rng.shuffle(follow_ups)
        # Each point draws for itself, so that one point more or less changes few of the others.
        draw = lambda point: random.Random(f"{self.scenario.seed} {point}").expovariate(_weight(point))  # noqa: E731
        chosen = cycle(sorted(points, key=draw))
        return [
            Trial(point, then, rng.randint(1, 20) if rng.random() < 0.15 else None)
            for _, point, then in zip(range(count), chosen, cycle(follow_ups), strict=False)
        ]

    def attempt(self, trial):
        """Returns the points that its first run passed."""
        shutil.rmtree(self.root, ignore_errors=True)
        shutil.copytree(self.start, self.root)
        self.endings = []
        found = {}
        for kind, detail in self._failures(trial):
            found.setdefault(kind, detail)
        self.result.kills += sum(ending.how == "killed" for ending in self.endings)
        self.result.failures += [Failure(self.scenario.seed, trial, *each) for each in found.items()]
        self.result.last_runs = list(map(str, self.endings))
        return self.endings[0].points

    def _failures(self, trial):
        scenario = self.scenario
        oracle = Oracle(scenario, self.guarantees, "crash" if trial.kill or scenario.quota else None)
        path = self.root / "project" / "flow.yaml"
        if trial.kill:
            self._run(path, trial.kill)
            path = self._follow_up(trial.then)
            if trial.then in LOSSES:
                oracle.upset = "state"
        stuck = self._run_to_rest(path, oracle, trial.again)
        for ending in self.endings:
            if ending.how in ("crashed", "hung"):
                yield ending.how, ending.error
                return
            for report in filter(None, [ending.report, *ending.service_reports]):
                yield from check_report(report)
            yield from (("service failed", r["error"]) for r in ending.service_reports if r["error"])
        if set_aside := self.holdings.set_aside:
            yield "whole file set aside", set_aside
            return
        if stuck:
            yield stuck
            return
        yield from oracle.check(self.holdings)
        if scenario.tracks:
            numbers = [item.n for card in scenario.inputs for item in card.items]
            entries = hooks.tracked(path.parent, numbers)
            yield from oracle.check_entries(entries, self.holdings, was_killed=bool(trial.kill))
        if not trial.kill:
            yield from oracle.check_tallies([ending.report for ending in self.endings], self.holdings)

    def _run(self, path, kill_at=None):
        if self.scenario.holds_messages:
            hooks.make_retries_due(path.parent)
        self.endings.append(process.run(self.scenario, self.root, path, kill_at))
        self.holdings = stores.Reader(self.scenario, self.root).holdings()
        return self.endings[-1]

    def _follow_up(self, then):
        state = self.root / "project" / ".syncpoint"
        if then == "lose-folder":
            shutil.rmtree(state)
        for path in state.glob("state.db*") if then == "lose-state" else ():
            path.unlink()
        return Project(self.scenario, then if then in EDITS else None).write(self.root)

    def _run_to_rest(self, path, oracle, kill_at):
        """Returns a failure if the map cannot get there."""
        scenario, idle, read = self.scenario, 0, 0
        is_kept = scenario.inputs[0].kind == "kept"
        for _ in range(MOST_RUNS):
            before = self.holdings if self.endings else None
            # Once a kept file is through, another run rightly reads it anew.
            if (
                is_kept
                and before
                and not any(kind.startswith(_UNFINISHED) for kind, _ in oracle.check(before))
            ):
                return None
            ending, kill_at = self._run(path, kill_at), None
            if ending.how == "killed":
                continue
            if ending.how != "finished":
                return None
            error = ending.report["error"]
            if not error and (is_kept or self._is_drained(self.holdings)):
                return None
            if error and before and self._is_drained(before) and _is_spent(scenario, error):
                return None
            if error and oracle.upset == "state" and self._move_total_away(error):
                continue
            # A failed run halves the next one's burst, which is how a throttled map gets going.
            last_read, read = read, sum(card["read"] for card in ending.report["inputs"].values())
            is_same = before and _progress(before) == _progress(self.holdings)
            idle = idle + 1 if is_same and read >= last_read else 0
            if idle == 2:
                break
        return f"stuck ({_cause(error)})", error or f"still waiting: {self.holdings.waiting}"

    def _move_total_away(self, error):
        """As the error says. Only the lost record could tell that the file's messages were not consumed."""
        for card in (card for card in self.scenario.outputs if card.total):
            if f'"out/{card.place}/all.jsonl" already exists' in error:
                path = self.root / "project" / "out" / card.place / "all.jsonl"
                return path.rename(path.with_stem(f"moved-{len(self.endings)}"))
        return None

    def _is_drained(self, holdings):
        waiting = (holdings.waiting[card.name] for card in self.scenario.inputs if not card.joined)
        return not (any(waiting) or holdings.held)


def _guarantees(job):
    return {(pair["input"], pair["output"]): pair["guarantee"] for pair in job.explain()["delivery"]}


def _is_unnamed(card, scenario):
    return scenario.delivery != "exactly_once" and (card.kind == "table" or card.resource == "rabbit")


def _is_spent(scenario, error):
    """With its work done, a map rightly fails to create its file again, or to read one that it deleted."""
    is_deleted = scenario.inputs[0].kind == "file" and "does not exist" in error
    return is_deleted or (scenario.creates_file and "already exists" in error)


def _weight(point):
    """Most points leave the same behind as their neighbours. Those just after a write differ."""
    writes = any(word in point for word in ("commit", "decision", "publish", "request", "staging", "conclud"))
    return (30 if "after" in point else 6) if writes else 1


def _progress(holdings):
    """After a crash, a message that cannot be recognised is sent again with a new number."""
    written = {
        (name, v.get("n"), v.get("part"), (holdings.counters and v.get("stamp")) or None)
        for name, rows in holdings.written.items()
        for v, _ in rows
    }
    return (
        holdings.waiting,
        holdings.held,
        written,
        {n for errors in holdings.errors.values() for n, _ in errors},
    )


def _cause(error):
    causes = {"429": "throttled", "exists": "its file exists", "422": "refusal", "returned it": "refusal"}
    return next((cause for word, cause in causes.items() if word in error), "other") if error else "idle"
