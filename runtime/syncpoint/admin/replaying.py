"""Running a map on rejected messages that cannot be written back to where they came from.

The run is a dry one, so it takes no turn from a served map and stores nothing. It reads the lookups as they
are now. The redrive then commits what it built, together with the messages' removal from the error queue,
and records the run. If the map uses the state, the run does lock its keys and counters until that commit.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from syncpoint.adapter import AdapterError, Format, Message, Session, Source, Work, size_of
from syncpoint.admin.replayed_state import StateCommit
from syncpoint.admin.routes import Owner
from syncpoint.engine.control import Control, Mode, Observer, RunContext
from syncpoint.engine.inputs.batch import Batches
from syncpoint.engine.inputs.fetcher import Memory
from syncpoint.engine.inputs.tables import LookupTable
from syncpoint.engine.report import InputCounts, OutputCounts, Report
from syncpoint.engine.run import EVERY_SCOPE, Equipment, Run
from syncpoint.engine.runner import Runner
from syncpoint.engine.sessions import DryParticipant, Sessions
from syncpoint.engine.state.stores import Stores
from syncpoint.plan.model import Plan
from syncpoint.plan.planner import make_plan
from syncpoint.transaction.model import Destination
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import OutputBatch

_FOR_WHOLE_RUNS = ("verify", "quantity", "trigger", "listen", "retries")
"""The settings of a card that mean nothing for a few chosen messages."""


@dataclass
class Replay(Source):
    """The messages of one card, and what the map builds from them."""

    owner: Owner
    file: str
    format: Format
    row_header: dict[str, Any] | None
    messages: Sequence[Message]
    names: Sequence[str]
    """The ids of outputs are made from these, so a repeated redrive gives the same."""
    takes_values: Callable[[Destination], bool]
    built: list[OutputBatch] = field(default_factory=list)
    """Their numbers are indexes of the messages."""
    batches: Batches = field(default_factory=Batches)
    _fetched: int = 0
    _duplicates: int = 0
    _run: Run | None = None

    def claim(self, wait: float) -> Work:
        return Work(
            f"redrive-{self.names[0]}", self.file or str(self.owner.card.endpoint), format=self.format
        )

    def fetch(self, limit: int, wait: float, room: int) -> list[Message]:
        part = list(self.messages[self._fetched : self._fetched + limit])
        for number, message in enumerate(part, self._fetched):
            message.receipt = self.names[number]
        self._fetched += len(part)
        return part

    def bookmark(self) -> dict[str, Any] | None:
        return self.row_header

    def identify(self, messages: Sequence[Message]) -> list[str]:
        return [message.receipt for message in messages]

    def backlog(self) -> int:
        return len(self.messages) - self._fetched

    def is_ours(self, end: Destination) -> bool:
        name = self.owner.card.name
        return name == (end.owner if end.is_error_queue else self.owner.plan.outputs[end.owner].root)

    def collect(self, batch: OutputBatch) -> None:
        indexes = [
            n - read.first + read.ordinal for read, own in self.batches.runs(batch.numbers) for n in own
        ]
        self.built.append(OutputBatch(batch.destination, batch.name, batch.messages, indexes, batch.size))

    def _execute(self, run: Run) -> None:
        self.batches = run.outcomes.batches
        run.execute()

    def run(self) -> Report:
        """Builds the outputs, and the messages that are rejected again. Raises AdapterError."""
        plan = _for_chosen_messages(self.owner)
        with closing(_Runner(plan, self)) as runner:
            return self._checked(plan, runner.step(self._execute, is_last=True))

    def _build(self, run: Run) -> None:
        self.batches, self._run = run.outcomes.batches, run
        run.build()
        run.committer.commit(EVERY_SCOPE)
        run.count()
        card = self.owner.card
        self._duplicates = run.outcomes.counts(card).duplicates

    @contextmanager
    def running(self) -> Iterator[tuple[Report, StateCommit]]:
        """Like `run`, for a map that uses the state. The block is to commit what the run has changed."""
        plan = _for_chosen_messages(self.owner)
        with closing(_Runner(plan, self)) as runner:
            # The end of a dry run would roll back the fates, which say what the state is to hold.
            report = self._checked(plan, runner.step(self._build, is_last=False))
            assert self._run is not None
            yield report, StateCommit(self._run.state, runner.commit_log, self.names)

    def _checked(self, plan: Plan, report: Report) -> Report:
        if report.error:
            raise AdapterError(f"{plan.name} failed on these messages, so they stay: {report.error}")
        if self.backlog():
            raise AdapterError(f"{plan.name} cannot take so many messages at once. Choose fewer.")
        return self._as_committed(report)

    def _as_committed(self, report: Report) -> Report:
        """A dry run's counts say that nothing was committed."""
        report.outputs = {name: OutputCounts() for name in report.outputs}
        rejected, taken = set[int](), set[int]()
        for batch in self.built:
            if batch.destination.is_error_queue:
                rejected.update(batch.numbers)
            else:
                taken.update(batch.numbers)
                report.outputs[batch.destination.owner].written += len(batch.messages)
                report.outputs[batch.destination.owner].bytes += batch.size
        read, size = len(self.messages), size_of(self.messages)
        counts = InputCounts(
            read,
            len(taken - rejected),
            read - len(taken | rejected),
            len(rejected),
            0,
            size,
            self._duplicates,
        )
        report.inputs[self.owner.card.name] = counts
        # This run has no retries, so it takes those that wait for the map's own runs to be stranded.
        report.warnings = [warning for warning in report.warnings if warning.code != "stranded"]
        report.last_bursts.clear()
        return report


def _for_chosen_messages(owner: Owner) -> Plan:
    source, card = owner.plan.source, owner.card
    fields, unset = (
        type(card.settings).model_fields,
        {*_FOR_WHOLE_RUNS, *(() if card.bursts else ["fetch_unit"])},
    )
    defaults = {name: fields[name].get_default(call_default_factory=True) for name in unset}
    plain = card.settings.model_copy(update=defaults)
    plain.model_fields_set.difference_update(unset)
    settings = source.bound.settings
    settings = settings.model_copy(update={"inputs": {**settings.inputs, card.name: plain}})
    return make_plan(replace(source, bound=replace(source.bound, settings=settings)))


class _Collector(DryParticipant):
    def __init__(self, dry: Participant, context: RunContext, replay: Replay) -> None:
        super().__init__(dry.plan, dry.host, context)
        self._replay = replay

    def _connect(self) -> Session:
        name, sources = self._replay.owner.card.name, self.plan.sources
        self.plan.sources = {other: card for other, card in sources.items() if other != name}
        try:
            session = super()._connect()
        finally:
            self.plan.sources = sources
        if name in sources:
            self.sources[name] = self._replay
        return session

    def takes_values(self, end: Destination) -> bool:
        return self._replay.is_ours(end) and self._replay.takes_values(end)

    def accept(self) -> None:
        for batch in self.buffer.fresh:
            if batch.messages and self._replay.is_ours(batch.destination):
                self._replay.collect(batch)
        self.buffer.clear()


class _Runner(Runner):
    def __init__(self, plan: Plan, replay: Replay) -> None:
        super().__init__(plan, Control(), Observer(), Mode(dry=True))
        self._replay = replay

    def _equip(self) -> Equipment:
        equipment = super()._equip()
        sessions = equipment.sessions
        self._collect_from(sessions)
        inputs = self._context.plan.inputs
        lookups = {
            name: LookupTable(inputs[name], sessions.reader[name]) for name in equipment.memory.lookups
        }
        self.commit_log, in_earnest = equipment.recoverer.log, copy(self._context)
        in_earnest.dry = False
        stores = Stores(in_earnest) if in_earnest.plan.state else equipment.stores
        return replace(equipment, memory=Memory(lookups, {}), stores=stores)

    def _collect_from(self, sessions: Sessions) -> None:
        ours = {dry: _Collector(dry, self._context, self._replay) for dry in sessions}
        sessions.link = {ours[dry]: link for dry, link in sessions.link.items()}
        sessions.cards = {ours[dry]: cards for dry, cards in sessions.cards.items()}
        sessions.reader.update({name: ours[dry] for name, dry in sessions.reader.items()})
        sessions.writer.update({end: ours[dry] for end, dry in sessions.writer.items()})
