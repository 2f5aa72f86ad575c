"""From built items and rejections to the messages that a target is given."""

from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any, cast

from msgspec.structs import replace

from syncpoint.adapter import Format, Message, Properties, Refused, size_of
from syncpoint.adapter.columns import MessageColumns, column, lacks, picked, stated, with_columns
from syncpoint.adapter.lines import any_longer
from syncpoint.dates.clock import present
from syncpoint.engine.inputs.batch import Batch
from syncpoint.engine.inputs.file_names import with_headers
from syncpoint.engine.outputs.burst import Blamed, Burst
from syncpoint.engine.outputs.compression import as_encoded
from syncpoint.engine.outputs.items import Items
from syncpoint.engine.outputs.metadata import correlations
from syncpoint.engine.outputs.rows import row_messages, showing_deletions
from syncpoint.engine.rejects import csv_header, rejected_message
from syncpoint.failure import RunFailure
from syncpoint.formats import Verbatim
from syncpoint.formats.schema_registry.keys import key_text
from syncpoint.plan.model import Link, Output, Plan
from syncpoint.transaction.markers import Origins
from syncpoint.transaction.model import NOBODY, Destination
from syncpoint.transaction.staging import OutputBatch

_UNTYPED = frozenset({bytes, Verbatim})


def output_batches(burst: Burst, output: Output, link: Link, as_values: bool) -> Iterator[OutputBatch]:
    numbers, end = burst.lists[output.name].numbers, output.destination
    assert end is not None
    written_before = {n for batch in burst.batches.values() for n in batch.written_before.get(end, ())}
    perhaps_written = {n for batch in burst.batches.values() for n in batch.perhaps_written}
    # Without a transaction, an earlier try may have written only some of what a message builds.
    is_whole = end.endpoint.capabilities.transactional or _builds_one_each(burst.plan, output)
    delivered = {
        n for batch in burst.batches.values() if is_whole for n in batch.delivered.get(output.name, ())
    }
    seen: Counter[int] = Counter()
    for name, indexes, messages in named_messages(burst, output, end, as_values):
        own = picked(numbers, indexes) if end.card.routed else numbers
        batch = OutputBatch(end, name, messages, own, size_of(messages), written_before=written_before)
        batch.perhaps_written = () if output.root in link.marked else perhaps_written
        batch.repeats.update(batch.indexes_of(delivered) if delivered else ())
        if own and output.root in link.marked:
            batch.origins = burst.everything.origins(own)
        elif own and output.name in burst.plan.resumable:
            batch.origins = request_origins(burst.everything.origins(own, by_position=False), own, seen)
        yield batch


def empty_file_batch(burst: Burst, output: Output) -> OutputBatch | None:
    """For a card whose `to` is a rule and that has built nothing."""
    end, address = output.destination, burst.address_without_rows(output)
    if end is None or address is None:
        return None
    return OutputBatch(end, address.removeprefix(f"{end.endpoint.resource}:"), [], [], 0)


def _builds_one_each(plan: Plan, output: Output) -> bool:
    earlier = plan.outputs.get(output.driver or "")
    return output.rules.one_per_row and (earlier is None or _builds_one_each(plan, earlier))


def request_origins(origins: Origins, numbers: Sequence[int], seen: Counter[int] | None = None) -> Origins:
    """A service takes requests one by one, so each of a message's has a name of its own."""
    seen, names = Counter() if seen is None else seen, []
    for identity, number in zip(origins.identities, numbers, strict=True):
        seen[number] += 1
        names.append(identity and f"{identity}\0{seen[number]}")
    origins.identities = names
    return origins


def named_messages(
    burst: Burst, output: Output, end: Destination, as_values: bool
) -> Iterator[tuple[str, Sequence[int], Sequence[Message]]]:
    """For each name that the card writes to: the indexes of its items, and their messages."""
    items = burst.lists[output.name]
    if as_values:
        messages: Sequence[Message] = row_messages(burst, output)
    else:
        messages = _messages(burst, output, items, to_queue=not end.endpoint.capabilities.joins_records)
        messages = as_encoded(burst, output, messages, to_queue=not end.endpoint.capabilities.joins_records)
        if output.settings.delete_when:
            messages = showing_deletions(burst, output, messages)
    if end.endpoint.capabilities.takes_requests and any(batch.salts for batch in burst.batches.values()):
        # The id becomes the idempotency key, and a sender may have used it before.
        salts = burst.everything.column(items.numbers, lambda batch: batch.own_salts)
        messages = [
            replace(message, id=f"{message.id}{salt.hex()}") if message.id and salt else message
            for message, salt in zip(messages, salts, strict=True)
        ]
    if not as_values:
        _refuse_foreign_ids(burst, output, end, messages)

    def addressed(name: str, indexes: Sequence[int], own: Sequence[Message]) -> Sequence[Message]:
        if as_values or end.endpoint.capabilities.joins_records:
            return own
        return _addressed(output, name, own, items.numbers, indexes)

    if not end.card.routed:
        everything = range(len(messages))
        yield end.card.name, everything, addressed(end.card.name, everything, messages)
        return
    by_name: dict[str, list[int]] = {}
    resource = f"{end.endpoint.resource}:"
    for index, address in enumerate(burst.routes[output.name][: len(messages)]):
        by_name.setdefault(str(address).removeprefix(resource), []).append(index)
    for name, indexes in by_name.items():
        yield name, indexes, addressed(name, indexes, picked(messages, indexes))


def _addressed(
    output: Output, name: str, messages: Sequence[Message], numbers: Sequence[int], indexes: Sequence[int]
) -> Sequence[Message]:
    try:
        return output.format.addressed(name, messages)
    except Refused as refusal:
        reasons = {
            indexes[at]: f'"{output.name}" cannot write its message: {why}'
            for at, why in refusal.reasons.items()
        }
        raise Blamed.at(output.place, reasons, numbers) from None


def _refuse_foreign_ids(burst: Burst, output: Output, end: Destination, messages: Sequence[Message]) -> None:
    """In another registry, the same id is another schema, and consumers would misread the message."""
    if not output.root or not (
        ours := getattr(end.endpoint.connector.resource.options, "schema_registry", None)
    ):
        return
    source = burst.plan.inputs[output.root].endpoint
    theirs = getattr(source.connector.resource.options, "schema_registry", None)
    if not theirs or theirs.place == ours.place:
        return
    what = f"{output.place}: the messages of {source} have schema ids of another registry"
    if not output.format.binary and any(_has_schema_id(message.body) for message in messages):
        raise RunFailure(f'{what}. State "format" on the input and on this output.')
    keeps_keys = not (output.format.has_key_schema or output.settings.key)
    if keeps_keys and any(_has_schema_id(message.key) for message in messages):
        raise RunFailure(f'{what} in their keys. State "key_schema" on both cards, or "key" on this one.')


def _has_schema_id(data: str | bytes | None) -> bool:
    if not data or len(data) < 5 or data[0] not in (0, "\0"):
        return False
    return any((data.encode() if isinstance(data, str) else data)[1:5])


def reply_messages(burst: Burst, output: Output) -> Sequence[Message]:
    items = burst.lists[output.name]
    messages = as_encoded(burst, output, _messages(burst, output, items, to_queue=True), to_queue=True)
    return _addressed(output, "", messages, items.numbers, range(len(messages)))


def error_batch(batch: Batch, numbers: Sequence[int], link: Link, map_name: str) -> OutputBatch:
    card, now, kept = batch.card, present(), csv_header(batch)
    assert card.error_queue is not None
    messages = [
        rejected_message(message, batch.rejected[n], batch.written_to.get(n, ()), card, map_name, now, kept)
        for n in numbers
        for message in (with_headers(original, batch.file_of(n, original)) for original in batch.originals(n))
    ]
    numbers = [n for n in numbers for _ in batch.originals(n)] if batch.is_from_state else numbers
    origins = batch.origins(numbers) if card.name in link.marked else None
    return OutputBatch(
        card.error_queue, card.error_queue.card.name, messages, numbers, size_of(messages), origins
    )


def _messages(burst: Burst, output: Output, items: Items, to_queue: bool) -> Sequence[Message]:
    if items.intact and output.passes_unchanged(items.intact):
        if not to_queue or (output.keeps_id and all(column(items.envelopes, "id"))):
            return items.envelopes
        both = zip(column(items.envelopes, "id"), _ids(burst, output, items), strict=True)
        kept = [own if output.keeps_id and own else new or own for own, new in both]
        return with_columns(items.envelopes, id=kept)
    bodies: Sequence[bytes | None] = _encode(burst, output, items)
    values = list(items.values) if items.encoding_faults is None else None
    if not to_queue:
        shown = [{Format.SHOWN: value} for value in values or ()] if output.format.binary else None
        return MessageColumns(len(bodies), body=bodies, value=values, request=shown or None)
    if items.intact is None and output.format.json_bodies and b"null" in bodies:
        bodies = _with_null_bodies(burst, output, items, bodies)
    ids = _ids(burst, output, items)
    envelopes, requests = items.envelopes, stated(items.envelopes, "request")
    if items.whole_envelopes and not lacks(envelopes, "id"):
        ids = [own or new for own, new in zip(column(envelopes, "id"), ids, strict=True)]
    if items.intact is not None:
        pairs = zip(bodies, column(envelopes, "body"), strict=True)
        bodies = [None if old is None else body for body, old in pairs]
    if output.format.binary:
        bodies = [None if value is None else body for body, value in zip(bodies, items.values, strict=True)]
        asked = zip(column(envelopes, "request"), items.values, strict=True)
        requests = [{**(request or {}), Format.SHOWN: value} for request, value in asked]
    messages = MessageColumns(
        len(bodies),
        body=bodies,
        id=ids,
        key=stated(envelopes, "key"),
        headers=stated(envelopes, "headers"),
        properties=_properties(output, items, values),
        request=requests,
    )
    root = burst.plan.inputs.get(output.root or "")
    if root and root.source_card.format.has_key_schema and not output.format.has_key_schema:
        _unwrap_keys(output, messages, items.numbers)
    return messages


def _unwrap_keys(output: Output, messages: Sequence[Message], numbers: Sequence[int]) -> None:
    """The card has no schema for them, so each goes as text."""
    for index, message in enumerate(messages):
        try:
            if message.request and Format.KEY_VALUE in message.request:
                message.key = key_text(message.request[Format.KEY_VALUE])
        except ValueError as error:
            raise Blamed.at(output.place, {index: f"the key is not usable: {error}"}, numbers) from None


def _with_null_bodies(
    burst: Burst, output: Output, items: Items, bodies: Sequence[bytes | None]
) -> list[bytes | None]:
    """A null body stays one, and so does the text `null`. Any other null goes by what the target expects."""
    capabilities = output.destination and output.destination.endpoint.capabilities

    def is_null(number: int) -> bool:
        if not capabilities or not capabilities.keeps_messages:
            return False
        origin = burst.everything[number].message(number).body if number != NOBODY else b""
        return origin is None or (capabilities.tombstones and origin.strip() != b"null")

    pairs = zip(bodies, items.numbers, strict=True)
    return [None if body == b"null" and is_null(number) else body for body, number in pairs]


def _properties(output: Output, items: Items, values: Sequence[Any] | None) -> list[Properties | None]:
    typed: Properties = {"content_type": output.format.content_type}
    contents: list[Properties | None] = [typed] * len(items.numbers)
    if values and not _UNTYPED.isdisjoint(map(type, values)):
        contents = [None if type(value) in _UNTYPED else typed for value in values]
    owns = stated(items.envelopes, "properties") if items.whole_envelopes else correlations(items.envelopes)
    if not (owns and any(owns)):
        return contents
    is_reencoded, properties = items.intact is not None, list[Properties | None]()
    last_own = last_content = merged = None
    for own, content in zip(owns, contents, strict=True):
        # Targets encode properties once for as long as messages share them.
        if own is not last_own or content is not last_content:
            last_own, last_content = own, content
            under, over = (own, content) if is_reencoded else (content, own)
            merged = cast(Properties, {**(under or {}), **(over or {})}) or None
        properties.append(merged)
    return properties


def _encode(burst: Burst, output: Output, items: Items) -> Sequence[bytes]:
    bodies, faults = items.values, items.encoding_faults
    if faults is None:
        bodies, faults = output.format.encode(items.values)
    limit = burst.plan.limits.message_size
    if any_longer(bodies, limit):
        over = f"it is over the message_size limit of {limit:,} bytes"
        faults = faults | {index: over for index, body in enumerate(bodies) if len(body) > limit}
    if faults:
        reasons = {index: f'"{output.name}" cannot write its message: {why}' for index, why in faults.items()}
        raise Blamed.at(output.place, reasons, items.numbers)
    return bodies


def _ids(burst: Burst, output: Output, items: Items) -> Sequence[str | None]:
    """The same on every repeat of the input message, so that a receiver can de-duplicate."""
    seeds: list[Any] = burst.everything.column(items.numbers, lambda batch: batch.seeds)
    prefix = f"{burst.plan.source.identity}\0{output.identity}\0".encode()
    if output.root and not burst.plan.inputs[output.root].bursts and not output.integral:
        # An integral input feeds every burst, and each builds other messages from it.
        prefix += b"%d\0" % burst.run["burst"]
    if not isinstance(items.numbers, range) and len(set(items.numbers)) < len(seeds):
        seen: Counter[int] = Counter()
        for index, number in enumerate(items.numbers):
            if seeds[index] and seen[number]:
                seeds[index] = b"%b\0%d" % (seeds[index], seen[number])
            seen[number] += 1
    if output.end and output.end.endpoint.capabilities.takes_requests:
        # A request always has an id, so that a resend has the same idempotency key.
        bundles = [
            b.work.id for b in burst.everything if b.work and b.card.endpoint.capabilities.counts_tries
        ]
        stem = f"{bundles[0] if bundles else burst.run['id']}\0{burst.number}\0".encode()
        seeds = [seed or b"%b%d" % (stem, index) for index, seed in enumerate(seeds)]
    return _hashed(prefix, seeds)


def _hashed(prefix: bytes, seeds: Sequence[bytes | None]) -> list[str | None]:
    # Copying a hash is quicker than starting one.
    start = blake2b(prefix, digest_size=16).copy
    ids: list[str | None] = []
    for seed in seeds:
        if seed:
            state = start()
            state.update(seed)
        ids.append(state.hexdigest() if seed else None)
    return ids
