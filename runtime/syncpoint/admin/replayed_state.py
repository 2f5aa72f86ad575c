"""Committing a redrive's run that has changed the state, such as its keys and counters.

As in any run, the changes are written together with a commit record that has the output, so recovery can
finish the commit. The same write notes the messages as done. A redrive that finds such a note only takes the
message off the error queue.
"""

from collections.abc import Collection, Iterable, Sequence

import msgspec

from syncpoint.adapter import AdapterError
from syncpoint.admin.access import Command, in_the_adapters_words, log
from syncpoint.engine.control import Control, Mode, Observer, RunContext
from syncpoint.engine.recovery import MapRecoverer, identify
from syncpoint.engine.state.changes import StateChanges
from syncpoint.plan.model import Plan
from syncpoint.state.database import Database, newer_format
from syncpoint.state.presence import Presence
from syncpoint.transaction.record import CommitLog, CommitRecord

_VERSION = 1
_PREFIX = "errors/redriven/"


class StateCommit(Command):
    def __init__(self, state: StateChanges, commit_log: CommitLog, names: Sequence[str]) -> None:
        self.record = CommitRecord(commit_log)
        self._note = msgspec.json.encode([_VERSION, self.record.id])
        self._state, self._database, self._names = state, commit_log.database, names

    def decide(self) -> None:
        self._state.write()
        self._database.write({_PREFIX + name: self._note for name in self._names})

    def withdraw(self) -> None:
        self._state.revert()
        forget(self._database, self._names)


def done_before(database: Database) -> dict[str, str]:
    """The messages that a redrive has run but not removed, each with the id of its commit record."""
    notes = {key.removeprefix(_PREFIX): msgspec.json.decode(v) for key, v in database.read(_PREFIX).items()}
    if (newest := max((note[0] for note in notes.values()), default=0)) > _VERSION:
        raise newer_format("the note of a redrive", newest)
    return {name: record for name, (_, record) in notes.items()}


def forget(database: Database, names: Iterable[str]) -> None:
    database.write({_PREFIX + name: None for name in names})


def finish(plan: Plan, records: Collection[str]) -> None:
    """Write what these records still hold. Raises AdapterError."""
    database, context = plan.source.project.database, RunContext(plan, Control(), Observer(), Mode())
    identify(context)
    commit_log = CommitLog(database, context.plan.source.identity, Presence(database))
    try:
        with in_the_adapters_words():
            for part in (part for part in commit_log.adopt() if part.record in records):
                MapRecoverer(commit_log, context).finish(part)
        if any(map(commit_log.is_under_way, records)):
            raise AdapterError("another process is finishing an interrupted redrive. Try again in a moment.")
    finally:
        commit_log.presence.leave()
        for warning in context.report.warnings:
            log.warning("%s", warning.message)
