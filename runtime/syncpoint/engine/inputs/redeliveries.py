"""Holding a redelivered message to what an interrupted run did with it.

The map, or a table that it reads, may have changed since. Judged afresh, a message could then end both in
the error queue and in an output, and its redrive would double it.
"""

from collections.abc import Mapping

from syncpoint.engine.inputs.batch import Batch, Rejection
from syncpoint.engine.markers import Ledger, marks_for
from syncpoint.engine.session import LiveLink
from syncpoint.plan.model import Destination


def recall(batch: Batch, writers: Mapping[Destination, LiveLink]) -> None:
    """Reject again what the error queue has, and note which outputs have the rest, should it be rejected."""
    card = batch.card
    if card.error_queue is None or not (card.marks_positions or any(m.redelivered for m in batch.messages)):
        return
    ledgers = {live: live.current_ledger() for live in set(writers.values()) if card.name in live.link.marked}
    for end, live in writers.items():
        for number in _covered(batch, end, ledger) if (ledger := ledgers.get(live)) else ():
            if end is card.error_queue:
                reason = f"{card.place}: an interrupted run had rejected it ({batch.describe(number)})."
                batch.rejected[number] = Rejection(reason, 1, commanded=True)
            elif not end.is_error_queue:
                batch.written_to.setdefault(number, []).append(end.owner)


def _covered(batch: Batch, end: Destination, ledger: Ledger) -> list[int]:
    if ledger.is_empty:
        return []
    numbered = zip(batch.numbers, batch.messages, strict=True)
    if batch.card.marks_positions:
        earlier = ledger.earlier_positions(batch.card.name, end.owner)
        return [number for number, message in numbered if message.position in earlier] if earlier else []
    marks = marks_for(end, batch.digests)
    again = {
        mark: n for (n, message), mark in zip(numbered, marks, strict=True) if mark and message.redelivered
    }
    return sorted(again[mark] for mark in ledger.known(again.keys()))
