"""Committing a program's transaction.

Where more than one commit must happen, the decision comes first and holds all that is needed to finish: the
puts, and the names of the messages that were got. After a crash, the next program writes the puts, and its
gets pass over those messages.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from syncpoint.adapter import AdapterError
from syncpoint.client.errors import TransactionError, Unfinished, about
from syncpoint.client.maps import HostedMap
from syncpoint.client.recovery import note_written
from syncpoint.client.sessions import Unit, all_puts
from syncpoint.engine.control import Observer
from syncpoint.engine.report import ExitCode
from syncpoint.engine.run import Run
from syncpoint.rpc.caller import Caller
from syncpoint.rpc.journal import RpcTransaction
from syncpoint.rpc.packing import pack_work
from syncpoint.rpc.protocol import Calling, Event
from syncpoint.settings.project import Project

log = logging.getLogger("syncpoint")

_COVERED_SECONDS = 90 * 86_400


@dataclass
class Commit:
    project: Project
    caller: Caller
    observer: Observer
    transaction: RpcTransaction
    units: Sequence[Unit]
    maps: Sequence[HostedMap]
    passed_over: Sequence[str]
    """The names of the messages that an earlier decision covers."""
    is_decided: bool = False

    def carry_out(self) -> None:
        for unit in self.units:
            with about(str(unit), self.project):
                unit.prepare()
        for hosted in self.maps:
            hosted.step(Run.prepare)
        if not self.transaction.services and len(self.units) + len(self.maps) <= 1:
            self._commit_each(None)
            return self._uncover()
        self._decide()
        try:
            self.caller.tell()
            for hosted in self.maps:
                hosted.step(Run.announce)
            self._commit_each(self.transaction.id)
        except TransactionError as error:
            message = f"{error} The transaction has committed, and the project's next one writes the rest."
            raise Unfinished(message, ExitCode.UNKNOWN) from None
        return self._uncover()

    def _decide(self) -> None:
        transaction, journal = self.transaction, self.caller.journal
        transaction.work = pack_work(all_puts(self.units))
        names = [name for unit in self.units for name in unit.got if name and name not in self.passed_over]
        self.observer.step("before the decision")
        try:
            with about("the state", self.project), self.project.database.exclusively():
                self.caller.keep([transaction])
                journal.cover(transaction, dict.fromkeys(names, b""), _COVERED_SECONDS)
                self.caller.decide([transaction], Event.COMMIT)
                if transaction.state is not Calling.COMMITTING:
                    raise TransactionError("another process took this one for dead, and rolled it back.")
                for hosted in self.maps:
                    hosted.step(Run.decide)
        except TransactionError as error:
            try:
                self.caller.decide([transaction] * (transaction.state is Calling.COMMITTING), Event.WITHDRAWN)
            except AdapterError:
                self.is_decided = True
                message = f"{error} If the decision was stored, the project's next transaction commits it."
                raise Unfinished(message, ExitCode.UNKNOWN) from None
            raise
        self.is_decided = True
        self.observer.step("after the decision")

    def _commit_each(self, marker: str | None) -> None:
        for unit in [unit for unit in self.units if not unit.got]:
            self._commit(unit, marker)
        for hosted in self.maps:
            hosted.step(Run.commit, is_last=True)
        for unit in sorted((unit for unit in self.units if unit.got), key=lambda unit: not unit.puts):
            self._commit(unit, marker)

    def _commit(self, unit: Unit, marker: str | None) -> None:
        self.observer.step(f"before commit of {unit}")
        with about(str(unit), self.project):
            unit.commit(marker)
        self.observer.step(f"after commit of {unit}")
        if marker and unit.puts:
            unit.puts = []
            try:
                note_written(self.caller, self.transaction, all_puts(self.units), unit)
            except AdapterError as error:
                log.warning("The puts to %s are written, but could not be noted as written: %s", unit, error)

    def _uncover(self) -> None:
        readers = [unit.connector for unit in self.units if unit.got]
        if readers and (self.transaction.is_stored or self.passed_over):
            windows = [c.resource.options.marker_window for c in readers if not c.capabilities.confirms_acks]
            # A get that was not passed over shows that its source had nothing more to redeliver.
            caught_up = None if self.passed_over else self.transaction.began
            try:
                self.caller.journal.uncover(
                    [self.transaction.id], self.passed_over, max(windows, default=0), caught_up
                )
            except AdapterError as error:
                log.debug("The names of consumed messages are left to expire: %s", error)
