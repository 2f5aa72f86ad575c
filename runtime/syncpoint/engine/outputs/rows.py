"""Messages for a table: the operation that each row carries, and the columns that come back for it."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

from msgspec import structs
from msgspec.structs import replace

from syncpoint.adapter import Message
from syncpoint.adapter.columns import MessageColumns, stated
from syncpoint.adapter.tables import DELETE, RETURNED, UNIT, Returning
from syncpoint.engine.outputs.burst import Blamed, Burst
from syncpoint.engine.outputs.items import Items
from syncpoint.formats import to_json
from syncpoint.plan.flow import Flow
from syncpoint.plan.model import Output, Plan
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import OutputBatch


def _flow(plan: Plan) -> Flow:
    return Flow(plan.inputs, plan.outputs, plan.ordering)


def is_deletion(output: Output, envelope: Message) -> bool:
    """An envelope may come from an earlier card, with that card's operation."""
    return bool(output.settings.delete_when and envelope.request and envelope.request.get(DELETE))


def row_messages(burst: Burst, output: Output) -> Sequence[Message]:
    """A table has no place for a key or headers, but must know of them to say so."""
    items, settings = burst.lists[output.name], output.settings
    if not (settings.delete_when or settings.replace_by):
        keys, headers = stated(items.envelopes, "key"), stated(items.envelopes, "headers")
        return MessageColumns(
            len(items.values), value=_whole_values(output, items), key=keys, headers=headers
        )
    is_one_unit = not settings.replace_by or _flow(burst.plan).replaces_as_a_whole(output)
    units = repeat(0, len(items.values)) if is_one_unit else items.numbers
    return [
        Message(
            None,
            None,
            value,
            None,
            old.key,
            old.headers,
            request={DELETE: is_deletion(output, old), UNIT: unit},
        )
        for value, old, unit in zip(items.values, items.envelopes, units, strict=True)
    ]


def _whole_values(output: Output, items: Items) -> list[Any]:
    if not (items.intact and output.passes_unchanged(items.intact)):
        return list(items.values)
    # The plan could not know that a target other than a table takes values, so it decoded few or none.
    values, faults = items.intact.source_card.format.decode(items.envelopes)
    if faults:
        raise Blamed.at(output.place, faults, items.numbers)
    return values


def showing_deletions(burst: Burst, output: Output, messages: Sequence[Message]) -> list[Message]:
    """For a dry run, in which a deletion would look like a row."""
    items, key = burst.lists[output.name], output.settings.upsert or output.settings.replace_by or ()
    return [
        Message(to_json({"delete": {name: row.get(name) for name in key}}))
        if is_deletion(output, old) and isinstance(row, dict)
        else message
        for message, row, old in zip(messages, items.values, items.envelopes, strict=True)
    ]


def take_returned(burst: Burst, output: Output, writer: Participant, batch: OutputBatch) -> None:
    """Put what the table has just returned in place of the card's items, and stage it with their rows."""
    target, sent = writer.targets[batch.destination], batch.unsent()
    assert isinstance(target, Returning)
    if batch.repeats and _flow(burst.plan).carried_apart(output):
        # As a rule the commit record covers a repeat, and it never comes here.
        why = f'{batch.address} has its row already, but what "{output.name}" returned for it is not known'
        raise Blamed.at(output.place, dict.fromkeys(batch.repeats, why), batch.numbers)
    rows = dict(zip(sent, target.returned() if sent else (), strict=True))
    batch.messages = [
        structs.replace(message, request={**(message.request or {}), RETURNED: rows.get(index)})
        for index, message in enumerate(batch.messages)
    ]
    # A repeat has none, and needs none: its commit also held all that the later cards build from it.
    _put_in_place(burst, output, [rows.get(index) for index in range(len(batch.messages))])


def pretend_returned(burst: Burst, output: Output) -> None:
    """A dry run writes nothing, so a column that the row does not give is null."""
    items, columns = burst.lists[output.name], output.settings.returning or ()
    rows = [
        {name: row.get(name) for name in columns}
        if isinstance(row, dict) and not is_deletion(output, old)
        else None
        for row, old in zip(items.values, items.envelopes, strict=True)
    ]
    _put_in_place(burst, output, rows)


def _put_in_place(burst: Burst, output: Output, rows: Sequence[Mapping[str, Any] | None]) -> None:
    written = burst.lists[output.name]
    items = replace(written, values=rows, intact=None, encoding_faults=None)
    if absent := {index for index, row in enumerate(rows) if row is None}:
        # Their messages have been taken all the same.
        burst.uncalled += written.behind()
        items = replace(items, numbers=range(len(rows))).without(absent)
        items.numbers = [written.numbers[index] for index in items.numbers]
    burst.lists[output.name] = items
