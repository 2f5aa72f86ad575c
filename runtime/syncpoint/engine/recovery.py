"""Before a map takes new work: knowing it by its stored identity, and finishing what it left."""

import time
from contextlib import suppress

from msgspec.structs import replace

from syncpoint.adapter import AdapterError, Format
from syncpoint.engine.backoff import Backoff
from syncpoint.engine.control import RunContext
from syncpoint.engine.sessions import OWN_WORK, Sessions
from syncpoint.formats import FormatOptions, make_format
from syncpoint.plan.addresses import BadAddress, renamed, resolve
from syncpoint.plan.identity import identity_today, recognise_in
from syncpoint.plan.model import Plan
from syncpoint.plan.planner import make_plan
from syncpoint.problems import MapError
from syncpoint.settings.models import Reconnect
from syncpoint.state.identities import remember
from syncpoint.state.tracking.model import part_doubt
from syncpoint.state.tracking.store import TrackStore
from syncpoint.state.tries import Tries
from syncpoint.transaction.coordinator import Recoverer, Share
from syncpoint.transaction.model import Destination, Endpoint, MessagesRefused
from syncpoint.transaction.participant import Participant, Receipt
from syncpoint.transaction.record import Address, CommitLog, PartState, StoredBatch
from syncpoint.transaction.upgrade import carry_markers_over

_LOOK_EVERY = 2.0
_NEW = "new to the state"


def keeps_work(plan: Plan) -> bool:
    """Whether an interrupted run can leave anything in the state for the next."""
    return bool(plan.keeps_records or plan.resumable) or any(card.commits for card in plan.inputs.values())


def identify(context: RunContext) -> None:
    """Plan again if the state knows the map or its cards by other names."""
    source, project = context.plan.source, context.plan.source.project
    today = identity_today(context.plan)
    identity, stored = recognise_in(project, today)
    if stored is None and not context.dry:
        context.adopt(make_plan(replace(source, known_as=identity)) if identity != today else context.plan)
        _upgrade_markers(context)
        if "insert" in context.plan.recorded.values():
            Tries(project.database, context.plan.name).set_counters({_NEW: 1})
    if identity != stored and not context.dry:
        with project.database.exclusively():
            # Another map of the same name may be starting at this moment.
            identity, _ = recognise_in(project, today)
            remember(project.database, identity)
    if identity != (context.plan.source.known_as or today):
        context.adopt(make_plan(replace(source, known_as=identity)))


def _upgrade_markers(context: RunContext) -> None:
    """Version 1 named a marker log after its first card."""
    for participant, link in Sessions(context).link.items():
        if link.markers:
            first = link.destinations[0]
            name = f"{context.plan.name}.{first.owner}{'.errors' * first.is_error_queue}"
            carry_markers_over(participant.plan, name, participant.host)


class MapRecoverer(Recoverer):
    def __init__(self, log: CommitLog, context: RunContext) -> None:
        super().__init__(log)
        self._context, self._looked_at = context, 0.0
        self._reconnect: Reconnect | None = None
        """That of the card whose output is being finished."""
        self._tries = Tries(log.database, context.plan.name)
        self._doubt: str | None = None
        """That of the tracking entries which the part in hand makes true."""
        self.is_new = "insert" in context.plan.recorded.values() and bool(self._tries.counters().get(_NEW))
        """The state has seen it insert nothing, so it may have had another, which was lost in a commit."""

    def is_past_repeats(self) -> None:
        if self.is_new:
            self.is_new = False
            with suppress(AdapterError):
                self._tries.set_counters({_NEW: 0})

    def recover(self, sessions: Sessions, at_once: bool = True) -> bool:
        """Returns whether there was anything to finish."""
        if not keeps_work(self._context.plan) or self._context.dry:
            return False
        if not at_once and (
            time.monotonic() - self._looked_at < _LOOK_EVERY or any(p.holding for p in sessions)
        ):
            return False
        self._looked_at = time.monotonic()
        parts = self.log.adopt()
        for participant in sessions if parts else ():
            # A marker log, or a file, may allow only one session.
            if sessions.link[participant].destinations:
                participant.close()
        for part in parts:
            ends = filter(None, map(self.current, part.header.addresses))
            stated = (self._context.plan.card(end.owner).settings.reconnect for end in ends)
            self._reconnect = next(filter(None, stated), None)
            self._doubt = part_doubt(part.record, part.turn) if self._context.plan.tracks else None
            self.finish(part)
        if parts:
            message = "An interrupted commit was finished from its record."
            self._context.warn("commit-finished", None, message, may_fail=False)
        return bool(parts)

    def current(self, address: Address) -> Destination | None:
        """The plan's own destination for it."""
        alike = [
            end
            for link in self._context.plan.links
            for end in link.destinations
            if (end.card.name, end.is_error_queue) == (address.name, address.is_error_queue)
            if end.endpoint.resource == address.resource or end.endpoint.server == address.server
        ]
        return min(
            alike, key=lambda end: (end.twin != address.twin, end.owner != address.owner), default=None
        )

    def hand_over(self, stored: StoredBatch) -> None:
        """For waiting output that no session of the map writes any more. The next recovery writes it."""
        self.log.add([stored], PartState.DUE)

    def locate(self, address: Address) -> Destination | None:
        end = self.current(address)
        found = (end.endpoint, end.card.format) if end else self._outside_the_plan(address)
        owner = end.owner if end else address.owner
        return found and Destination(
            found[0], address.card(found[1]), owner, address.is_error_queue, address.twin
        )

    def _outside_the_plan(self, address: Address) -> tuple[Endpoint, Format] | None:
        project, folder = self._context.plan.source.project, self._context.plan.source.path.parent
        try:
            endpoint = resolve(
                renamed(str(address), address.server, project, folder), project, folder, partial=True
            )
            if endpoint.capabilities.assumption:
                project.discover(endpoint.resource)
                return self._outside_the_plan(address)
        except (BadAddress, MapError):
            return None
        # Only its card knew how a file is laid out. Others take bodies as they are.
        recorded = make_format(FormatOptions(address.format))
        if endpoint.capabilities.joins_records and not recorded.json_bodies:
            return None
        return endpoint, recorded if recorded.json_bodies else make_format(FormatOptions())

    def step(self, name: str) -> None:
        self._context.observer.step(name)

    def warn(self, code: str, message: str, may_fail: bool) -> None:
        self._context.warn(code, None, message, may_fail=False)

    def backoff(self, started: float) -> Backoff:
        return Backoff(self._reconnect, self._context, started)

    def before_send(self) -> None:
        self._context.before_send(can_resume=True)

    def committed(self, participant: Participant, receipt: Receipt, seconds: float) -> None:
        self._context.count_written(participant, receipt, seconds)
        if self._doubt:
            with suppress(AdapterError):
                TrackStore(self.log.database).confirm(self._doubt)

    def refused(self, participant: Participant, refusal: MessagesRefused, share: Share) -> None:
        if self._doubt:
            TrackStore(self.log.database).disown(self._doubt)
        super().refused(participant, refusal, share)

    def finished(self, participant: Participant) -> None:
        if any((end.card.work or "").startswith(OWN_WORK) for end in participant.plan.destinations):
            participant.ask_session(lambda session: session.work_finished())
