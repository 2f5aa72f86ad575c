"""Settling the entries that a service took before its run failed.

Were they rolled back with the rest, each try of each refused entry would send all those before it again.
"""

from collections.abc import Mapping
from contextlib import suppress

from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.reader import InputReader
from syncpoint.engine.report import InputCounts
from syncpoint.engine.session import LiveLink
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Destination


def consume_delivered(
    context: RunContext, writers: Mapping[Destination, LiveLink], readers: Mapping[str, InputReader]
) -> None:
    """Only where that service is the map's one destination, since any other has yet to get them."""
    if len(writers) != 1 or any(output.service for output in context.plan.outputs.values()):
        return
    [(end, writer)] = writers.items()
    outbox = writer.outbox
    if not outbox.delivered or (root := context.plan.outputs[end.owner].root) is None:
        return
    reader, bound = readers[root], outbox.first_undelivered()
    if not (reader.card.endpoint.capabilities.counts_tries and reader.link.holding) or bound is None:
        return
    done = {batch: range(batch.first, min(bound, batch.numbers.stop)) for batch in reader.held_batches()}
    if not any(done.values()):
        return
    # If this fails they are sent again, and the run's own failure is the one to report.
    with suppress(RunFailure):
        reader.link.sources[root].narrow(
            [batch.message(n) for batch, numbers in done.items() for n in numbers]
        )
        reader.link.commit(lambda link: None)
        delivered = set(outbox.delivered)
        for batch, numbers in done.items():
            taken = sum(number in delivered or number in batch.taken for number in numbers)
            batch.consumed_early = InputCounts(len(numbers), taken, len(numbers) - taken)
        repeated = [number for number in outbox.delivered if number >= bound]
        context.report.outputs[end.owner].written += len(outbox.delivered) - len(repeated)
        outbox.delivered = repeated
