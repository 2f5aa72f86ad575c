"""Writing the staged work of committed transactions to its targets."""

from collections.abc import Collection

from syncpoint.engine.committer import Committer
from syncpoint.engine.control import RunContext
from syncpoint.engine.service.working import batches_for
from syncpoint.engine.sessions import Sessions
from syncpoint.plan.model import Input, Output
from syncpoint.rpc.records import Key, Records
from syncpoint.rpc.work import Addressed
from syncpoint.transaction.coordinator import Client, Coordinator, Share
from syncpoint.transaction.markers import Origins
from syncpoint.transaction.model import MessagesRefused
from syncpoint.transaction.participant import Participant, Receipt


class Releasing(Client):
    """The service's record of its work takes the place of a commit record."""

    def __init__(
        self, context: RunContext, card: Input, records: Records, sessions: Sessions, committer: Committer
    ) -> None:
        self._context, self._card, self._records = context, card, records
        self._sessions, self._committer = sessions, committer
        self._refused: dict[int, str] = {}

    def release(self, transactions: Collection[str]) -> None:
        """What a target refuses is parked. After any other failure, all of it is still due."""
        if not transactions:
            return
        keys: list[Key] = []
        names: list[str] = []
        entries: list[Addressed] = []
        for key, turn, work in self._records.work(transactions):
            keys += [key] * len(work)
            names += [f"{key[0]}\0{key[1]}\0{turn}\0{index}" for index in range(len(work))]
            entries += work
        self._refused = {}
        writers = self._stage(entries, names, self._records.may_be_written(transactions))
        Coordinator(Share(self, writers)).commit()
        parked: dict[Key, list[Addressed]] = {}
        for number in sorted(self._refused):
            parked.setdefault(keys[number], []).append(entries[number])
        reasons = {keys[number][0]: why for number, why in self._refused.items()}
        self.step("before noting what is written")
        self._records.written(transactions, parked, reasons)
        for ledger in filter(None, (writer.ledger for writer in writers)):
            ledger.source_settled(self._card.endpoint, True, 0, self._context.report.started.timestamp())
        for transaction, why in reasons.items():
            message = f"Output of transaction {transaction} is parked: {why}. See: syncpoint status"
            self._context.warn("parked", self._card.name, message, may_fail=False)

    def _stage(self, entries: list[Addressed], names: list[str], may_be_written: bool) -> list[Participant]:
        sessions, numbered = self._sessions, []
        outputs = {place: self._output_for(*place) for place in {entry[:2] for entry in entries}}
        for number, entry in enumerate(entries):
            if output := outputs[entry[:2]]:
                numbered.append((number, entry._replace(card=output.name)))
            else:
                self._refused[number] = (
                    f'the map no longer has a card "{entry.card}" that writes to {entry.address}'
                )
        for batch in batches_for(self._context.plan, numbered):
            writer = sessions.writer[batch.destination]
            if self._card.name in sessions.link[writer].marked:
                identities = [names[number] for number in batch.numbers]
                batch.origins = Origins(self._card.endpoint, identities, range(len(identities)))
            writer.add(batch)
            writer.accept()
            writer.may_have_committed = may_be_written
        return [writer for writer in sessions if writer.buffer]

    def _output_for(self, card: str, address: str) -> Output | None:
        """The card, or its resource, may have been renamed since."""
        resource, _, name = address.partition(":")
        fitting = [
            output
            for output in self._context.plan.outputs.values()
            if (end := output.destination) and (card == output.name or resource == end.endpoint.resource)
            if (name.startswith(end.card.name) if end.card.routed else name == end.card.name)
        ]
        return min(fitting, key=lambda output: output.name != card, default=None)

    def step(self, name: str) -> None:
        self._context.observer.step(name)

    def refused(self, participant: Participant, refusal: MessagesRefused, share: Share) -> None:
        self._refused |= refusal.reasons
        participant.leave_out(refusal.reasons)

    def committed(self, participant: Participant, receipt: Receipt, seconds: float) -> None:
        self._committer.committed(participant, receipt, seconds)
