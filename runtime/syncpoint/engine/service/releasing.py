"""Writing the staged work of committed transactions to its targets."""

from collections.abc import Collection, Mapping, Sequence

from syncpoint.engine.control import RunContext
from syncpoint.engine.markers import digests, marks_for
from syncpoint.engine.service.working import parcels_for
from syncpoint.engine.session import LiveLink, MessagesRefused
from syncpoint.engine.settling import Settler
from syncpoint.plan.model import Input, Output
from syncpoint.rpc.packing import Addressed
from syncpoint.rpc.records import Key, Records


class Releasing:
    def __init__(self, context: RunContext, card: Input, records: Records, settler: Settler) -> None:
        self._context, self._card, self._records, self._settler = context, card, records, settler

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
        refused = {number: why for number, entry in enumerate(entries) if (why := self._why_stray(entry))}
        outputs = [output for output in self._context.plan.outputs.values() if output.destination]
        for live in dict.fromkeys(self._settler.writer.values()):
            own = [output for output in outputs if output.destination in live.link.destinations]
            self._write(live, own, entries, names, refused)
        parked: dict[Key, list[Addressed]] = {}
        for number in sorted(refused):
            parked.setdefault(keys[number], []).append(entries[number])
        reasons = {keys[number][0]: why for number, why in refused.items()}
        self._context.observer.step("before noting what is written")
        self._records.written(transactions, parked, reasons)
        for live in self._settler.writer.values():
            if live.ledger:
                live.ledger.source_settled(self._card, True, self._context.report.started.timestamp())
        for transaction, why in reasons.items():
            message = f"Output of transaction {transaction} is parked: {why}. See: syncpoint status"
            self._context.warn("parked", self._card.name, message, may_fail=False)

    def _why_stray(self, entry: Addressed) -> str | None:
        output = self._context.plan.outputs.get(entry.card)
        end = output.destination if output else None
        if end and (
            entry.address.startswith(str(end.endpoint)) if end.card.routed else entry.address == str(end)
        ):
            return None
        return f'the map no longer has a card "{entry.card}" that writes to {entry.address}'

    def _write(
        self,
        live: LiveLink,
        outputs: Sequence[Output],
        entries: Sequence[Addressed],
        names: Sequence[str],
        refused: dict[int, str],
    ) -> None:
        while reasons := self._stage(live, outputs, entries, names, refused.keys()):
            refused |= reasons
        live.accept()
        while live.is_due:
            try:
                live.prepare()
                self._settler.commit_link(live)
            except MessagesRefused as late:
                refused |= late.reasons
                if not live.leave_out(late.reasons.keys()):
                    live.rollback()
                    self._write(live, outputs, entries, names, refused)

    def _stage(
        self,
        live: LiveLink,
        outputs: Sequence[Output],
        entries: Sequence[Addressed],
        names: Sequence[str],
        left_out: Collection[int],
    ) -> Mapping[int, str]:
        numbered = [(number, entry) for number, entry in enumerate(entries) if number not in left_out]
        try:
            for parcel in (parcel for output in outputs for parcel in parcels_for(output, numbered)):
                if self._card.name in live.link.marked:
                    parcel.source = self._card.name
                    parcel.marks = marks_for(
                        parcel.destination, digests(self._card, [names[n] for n in parcel.numbers])
                    )
                    parcel.redelivered = frozenset(filter(None, parcel.marks))
                live.stage(parcel)
        except MessagesRefused as refused:
            live.take_back()
            return refused.reasons
        return {}
