"""A map's participants: one for each link of its plan. Under `serve` they outlive its runs."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from syncpoint.adapter import AdapterError, SourceCard, TargetCard
from syncpoint.adapter.contract import Trust
from syncpoint.engine.backoff import Backoff
from syncpoint.engine.control import RunContext, log
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.plan.model import Input, Link
from syncpoint.transaction.markers import MarkerLedger
from syncpoint.transaction.model import Destination, Host, SessionPlan
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import OutputBatch

OWN_WORK = "run-"
"""Starts the work id of an output file that belongs to one run."""


class LinkHost(Host):
    def __init__(self, link: Link, context: RunContext, readers: Mapping[str, Participant]) -> None:
        self._link, self._context, self._readers = link, context, readers
        owners = [*link.inputs, *(context.plan.card(end.owner) for end in link.destinations)]
        self.cards = [card.name for card in owners]
        self.reconnect = next((card.settings.reconnect for card in owners if card.settings.reconnect), None)

    def step(self, name: str) -> None:
        self._context.observer.step(name)

    def warn(self, code: str, message: str, may_fail: bool) -> None:
        self._context.warn(code, self.cards[0], message, may_fail)

    def backoff(self, started: float) -> Backoff | None:
        is_pointless = self._context.control.finish and self._link.inputs
        return None if is_pointless else Backoff(self.reconnect, self._context, started)

    def before_send(self) -> None:
        plan = self._context.plan
        self._context.before_send(
            can_resume=(plan.divisible and not plan.state.collecting) or self.cards[0] in plan.resumable
        )

    def trust(self) -> Trust:
        plan, mode = self._context.plan, self._context.mode
        cards = [card for card in plan.inputs.values() if card.drives]
        # A caller waits for its answer, and a source that counts tries has its own way to wait.
        if mode.hosted or plan.requests or any(card.endpoint.capabilities.counts_tries for card in cards):
            return "all"
        goes_singly = any(1 in (card.source_card.fetch_unit, card.source_card.quantity) for card in cards)
        # A server soon runs again, with the next messages behind this one.
        return "none" if mode.serving and not goes_singly else "last"

    def verify_sources(self) -> None:
        verify_held({name: self._readers[name] for name in self._link.marked})

    def target_card(self, end: Destination) -> TargetCard:
        return replace(end.card, work=self._context.work or self._own_work(end))

    def _own_work(self, end: Destination) -> str | None:
        """So that what an interrupted run wrote to a file is known for its own."""
        plan = self._context.plan
        if end.owner in plan.continued:
            return hashlib.sha256(plan.source.identity.encode()).hexdigest()[:32]
        is_new_file = end.endpoint.capabilities.joins_records and end.card.on_success.startswith("create")
        return OWN_WORK + self._context.report.run if is_new_file and plan.keeps_records else None


def verify_held(readers: Mapping[str, Participant]) -> None:
    for name, participant in readers.items():
        try:
            if participant.holding:
                participant.sources[name].verify()
        except AdapterError as error:
            where = f"{participant.plan.connector.resource.name}:{participant.plan.sources[name].name}"
            raise resource_failure(where, error) from error


class DryParticipant(Participant):
    """It reads without consuming, and shows what it would write."""

    def __init__(self, plan: SessionPlan, host: Host, context: RunContext) -> None:
        sources = {name: replace(card, keep=True, resume=False) for name, card in plan.sources.items()}
        super().__init__(SessionPlan(plan.connector, sources), host)
        self._context = context

    def open(self) -> None:
        if self.plan.sources:
            super().open()

    def takes_values(self, end: Destination) -> bool:
        return False

    def stage(self, batch: OutputBatch) -> None:
        self.buffer.batches.append(batch)

    def accept(self) -> None:
        for batch in self.buffer.fresh:
            if batch.messages and not batch.destination.is_error_queue:
                self._context.observer.would_write(batch.destination.owner, batch.address, batch.messages)
        self.buffer.clear()


class Sessions:
    def __init__(self, context: RunContext, state_markers: MarkerLedger | None = None) -> None:
        self._context, plan = context, context.plan
        self.link: dict[Participant, Link] = {}
        self.cards: dict[Participant, list[str]] = {}
        self.reader: dict[str, Participant] = {}
        self.writer: dict[Destination, Participant] = {}
        # A message that another target refuses late must be left out of this one too.
        is_refused_late = any(
            not link.connector.capabilities.transactional for link in plan.links if link.destinations
        )
        for link in plan.links:
            host = LinkHost(link, context, self.reader)
            sources = {card.name: self._source_card(card) for card in link.inputs}
            keeps_copy = is_refused_late or bool(plan.keeps_records or plan.requests) or context.mode.hosted
            session = SessionPlan(
                link.connector,
                sources,
                list(link.destinations),
                link.markers,
                plan.ordering == "none",
                keeps_copy,
            )
            participant = (
                DryParticipant(session, host, context)
                if context.dry
                else Participant(session, host, state_markers)
            )
            self.link[participant], self.cards[participant] = link, host.cards
            self.reader |= dict.fromkeys(sources, participant)
            self.writer |= dict.fromkeys(link.destinations, participant)

    def __iter__(self) -> Iterator[Participant]:
        """In commit order."""
        return iter(self.link)

    def _source_card(self, card: Input) -> SourceCard:
        mode = self._context.mode
        # A served session outlives the run, so the run's quantity does not bound it.
        outlives = mode.serving and card.is_queue and card.consumed and not card.claims
        quantity = None if outlives else card.source_card.quantity
        return replace(card.source_card, restart=mode.restart and not mode.dry, quantity=quantity)

    def open_first(self) -> None:
        """All is opened before anything is fetched, so that what is missing shows first. But an output file
        must know whose work it is, and a server should read files when a run starts, not while it waits."""
        serving = self._context.mode.serving
        for participant, link in self.link.items():
            if link.connector.capabilities.joins_records and link.destinations:
                continue
            if not serving or _outlives_run(link) or any(card.starts_runs for card in link.inputs):
                participant.open()

    def open_outputs(self, may_find_nothing_new: bool) -> None:
        """A run that only acknowledges recorded work must not stumble over the file which that wrote."""
        for participant, link in self.link.items():
            cards = map(participant.host.target_card, link.destinations)
            may_exist = may_find_nothing_new and any((card.work or "").startswith(OWN_WORK) for card in cards)
            if link.destinations and not may_exist:
                participant.open()

    def accept(self) -> None:
        for participant in self.link:
            participant.accept()

    def confirm_refusals(self) -> None:
        for participant in self.link:
            participant.confirm_refusals()

    def take_back(self) -> None:
        for participant in self.link:
            participant.take_back()

    def tidy(self) -> None:
        """Drop the markers that the last commit made needless. If that fails, a later run does it."""
        for participant in self.link:
            try:
                participant.tidy()
            except RunFailure as failure:
                log.debug("Markers were not dropped: %s", failure)

    def confirm_acknowledgements(self) -> None:
        """Close the sources that could still lose some. The run that gets those messages again must find
        this run's files unfinished, or it would stop because they exist."""
        for participant, link in self.link.items() if self._context.plan.continued else ():
            is_unsure = any(c.consumed and not c.endpoint.capabilities.confirms_acks for c in link.inputs)
            if is_unsure and not (self._context.mode.serving and _outlives_run(link)):
                participant.close()

    def end_run(self) -> None:
        for participant, link in self.link.items():
            if not (self._context.mode.serving and _outlives_run(link)):
                participant.close()

    def close(self) -> None:
        for participant in self.link:
            participant.close()


def _outlives_run(link: Link) -> bool:
    """A file, a snapshot of a table and a claim belong to one run."""
    lasting = all((card.is_queue and not card.claims) or card.settings.lookup_by for card in link.inputs)
    return lasting and not link.connector.capabilities.joins_records
