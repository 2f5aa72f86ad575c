"""Reading a fetched batch, and finding the messages that no output should see."""

from syncpoint.adapter.columns import has_any
from syncpoint.engine.inputs.batch import Batch
from syncpoint.engine.inputs.tables import rows_without_key
from syncpoint.formats.compressed import any_says_gzip
from syncpoint.plan.model import Plan

_NO_IDENTITY = "it has no message id, which delivery: exactly_once needs to know a repeat"


def inspect(batch: Batch, plan: Plan, always_decode: bool = False, is_wary: bool = False) -> dict[int, str]:
    """Sets the batch's values, and returns why each bad message is bad, by number. If it `is_wary`, it
    expects faults, and decodes whole values at once."""
    card, messages, limit = batch.card, batch.messages, plan.limits.message_size
    faults: dict[int, str] = {}
    if batch.size > limit:
        over = f"it is over the message_size limit of {limit:,} bytes"
        faults = {index: over for index, message in enumerate(messages) if len(message.body or b"") > limit}
    if has_any(messages, "unreadable"):
        faults |= {index: message.unreadable for index, message in enumerate(messages) if message.unreadable}
    batch.is_partial = False
    if card.name not in plan.parsed and not always_decode:
        # From a copy, so that the batch's own stay in columns.
        batch.values = list(messages[:])
    elif faults or always_decode or is_wary or not _decode_lightly(batch, plan):
        batch.values, unreadable = batch.format.decode(messages)
        faults = unreadable | faults
        if card.schema:
            faults = card.schema.faults(batch.values) | faults
    if (
        plan.demands_once
        and card.endpoint.capabilities.identity == "some"
        and (
            any(card.name in link.marked for link in plan.links)
            or any(plan.outputs[name].root == card.name for name in plan.replies_kept)
            or bool(plan.covering_scope and plan.keeps_records)
        )
    ):
        faults = {i: _NO_IDENTITY for i, identity in enumerate(batch.identities) if identity is None} | faults
    found = {batch.first + index: why for index, why in faults.items()}
    if card.settings.index_by:
        found = rows_without_key(batch, batch.numbers) | found
    left_out = batch.left_out
    return {number: why for number, why in sorted(found.items()) if number not in left_out}


def _decode_lightly(batch: Batch, plan: Plan) -> bool:
    """One value at a time, or only the fields that rules read. Returns whether that could be done."""
    shape, messages = plan.shapes.get(batch.card.name), batch.messages
    is_streamed = batch.card.name == plan.streamed and not batch.left_out
    if not (is_streamed or shape) or any_says_gzip(messages):
        return False
    if not (values := batch.format.decode_on_demand(messages, shape)):
        return False
    try:
        batch.values, batch.is_partial = values if is_streamed else list(values), bool(shape)
    except (ValueError, ArithmeticError, RecursionError):
        return False
    return True
