"""Messages as Kafka records, and back."""

import functools
import operator
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from sys import intern
from typing import Any

import msgspec
from confluent_kafka import Message as Record

from syncpoint.adapter import (
    UNPARSED,
    Message,
    Properties,
    Repeated,
    fold,
    from_text,
    text_or_bytes,
    to_text,
    unfold,
)
from syncpoint.adapter.columns import Derived, MessageColumns, column, lacks, stated
from syncpoint.adapter.envelope import FOLDED, TYPES

Headers = list[tuple[str, str | bytes | None]]

BATCH_OVERHEAD = 61
"""The bytes of a record batch that come before its records."""

# The timestamp is not native. Retention counts from a record's timestamp, so with an old one Kafka could
# delete the record before anyone reads it.
_NATIVE = frozenset({"key", "null_body"})
_OWN = FOLDED | {TYPES}
[_ID] = fold(Message(b"", id=""))
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_YEAR_10000 = 253_402_300_800_000

# For a header name that is not UTF-8, the client sets an error and still returns a list with a null pointer
# in it. Python's optimised method calls miss that and crash; a call through methodcaller raises SystemError.
_read_headers = operator.methodcaller("headers")
_FIRST, _SECOND = operator.itemgetter(0), operator.itemgetter(1)
_BAD_HEADER_NAME = "the name of a header is not UTF-8, so the record's headers cannot be read."


class Place(msgspec.Struct, gc=False):
    """A record's position. A dict for each would be a tenth of what a record costs."""

    partition: int
    offset: int


def last_offsets(places: Sequence[Place]) -> dict[int, int]:
    """For each partition, the offset of the last of its places."""
    last = dict(zip(map(operator.attrgetter("partition"), places), places, strict=True))
    return {partition: place.offset for partition, place in last.items()}


def to_messages(records: Sequence[Any], topic: str) -> Sequence[Message]:
    """A message's receipt is its identity.

    The identity includes the timestamp, because a recreated topic uses the same offsets again.
    """
    partitions: list[Any] = list(map(Record.partition, records))
    offsets: list[Any] = list(map(Record.offset, records))
    stamps = list(map(_SECOND, map(Record.timestamp, records)))
    # Neighbouring records usually share a partition and a millisecond.
    heads = {partition: f"{topic}:{partition}:" for partition in set(partitions)}
    tails = {stamp: f":{stamp}" for stamp in set(stamps)}
    written = {stamp: _written_at(stamp) for stamp in tails}
    pairs, faults = _header_pairs(records)
    names = set(map(_FIRST, chain.from_iterable(filter(None, pairs))))
    messages = MessageColumns(
        len(records),
        body=list(map(Record.value, records)),
        position=list(map(Place, partitions, offsets)),
        key=_keys(list(map(Record.key, records))),
        headers=Derived(_as_mapping, pairs) if names else None,
        properties=list(map(written.__getitem__, stamps)),
        redelivered=[True] * len(records),
        receipt=[f"{heads[p]}{o}{tails[s]}" for p, o, s in zip(partitions, offsets, stamps, strict=True)],
    )
    for index in faults:
        messages[index].unreadable = _BAD_HEADER_NAME
    for message in () if _OWN.isdisjoint(names) else messages:
        if message.headers and not _OWN.isdisjoint(message.headers):
            message.headers = from_text(message.headers)
            unfold(message)
    return messages


def _keys(keys: list[Any]) -> list[Any] | None:
    if keys.count(None) == len(keys):
        return None
    try:
        return list(map(bytes.decode, keys))
    except (TypeError, UnicodeDecodeError):
        return [None if key is None else text_or_bytes(key) for key in keys]


def _header_pairs(records: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """Also the indexes of the records whose headers cannot be read. Those must not be asked twice."""
    pairs: list[Any] = []
    faults, rest = [], map(_read_headers, records)
    while len(pairs) < len(records):
        try:
            pairs.extend(rest)
        except (SystemError, UnicodeDecodeError):
            faults.append(len(pairs))
            pairs.append(None)
    return pairs, faults


def _as_mapping(pairs: Any) -> dict[str, Any] | None:
    if not pairs:
        return None
    headers = {}
    try:
        for name, data in pairs:
            # Shared names keep a burst small, and so in the processor's cache.
            headers[intern(name)] = data.decode()
    except (AttributeError, UnicodeDecodeError):
        pass
    return headers if len(headers) == len(pairs) else _gather(pairs)


def pairs_as_read(messages: Sequence[Message]) -> Sequence[Headers | None] | None:
    """Their own headers, if those came from Kafka and are unchanged. None has a name that Syncpoint adds."""
    if lacks(messages, "headers"):
        return [None] * len(messages)
    own = stated(messages, "headers") if isinstance(messages, MessageColumns) else None
    return own.source if isinstance(own, Derived) and own.function is _as_mapping else None


def to_headers(message: Message) -> Headers:
    """Values are bytes, since the client cuts text at a NUL. Raises UnicodeEncodeError for broken text."""
    headers = fold(message, _NATIVE)
    pairs: Headers = [(name, value.encode()) for name, value in headers.items() if type(value) is str]
    if len(pairs) == len(headers):
        return pairs
    # A message that is forwarded from Kafka always has a timestamp, and seldom another typed value.
    name, last = next(reversed(headers.items()))
    if len(pairs) == len(headers) - 1 and type(last) is datetime:
        return pairs + _time_headers(name, last, last.utcoffset())
    return _typed_headers(headers)


def headers_of_each(messages: Sequence[Message]) -> Iterator[Headers]:
    """Consecutive messages usually share their properties, and often their headers. Encode those once."""
    last_headers: Any = None
    last_properties: object = None
    folded: Headers = []
    shared: Headers = []
    taken, as_read = {_ID}, pairs_as_read(messages)
    owns: Iterable[Any] = as_read or column(messages, "headers")
    for headers, properties, id in zip(
        owns, column(messages, "properties"), column(messages, "id"), strict=True
    ):
        if properties is not last_properties:
            last_properties, last_headers, folded = properties, None, shared_headers(None, properties)
            taken, shared = {_ID, *dict(folded)}, folded
        if not headers:
            yield folded if id is None else [*folded, (_ID, id.encode())]
            continue
        if as_read:
            yield headers + folded if id is None else [*headers, *folded, (_ID, id.encode())]
            continue
        if headers is not last_headers:
            last_headers = headers
            try:
                shared = [(name, value.encode()) for name, value in headers.items()] + folded
            except AttributeError:
                shared = []
            # Not all are text, or one has the name of a header that Syncpoint adds.
            if not (shared and taken.isdisjoint(headers)):
                shared = shared_headers(headers, properties)
        if id is None:
            yield shared
        elif _ID in headers:
            yield to_headers(Message(b"", None, UNPARSED, id, None, headers, properties))
        else:
            yield [*shared, (_ID, id.encode())]


def shared_headers(headers: Mapping[str, Any] | None, properties: Properties | None) -> Headers:
    """All but the id."""
    return to_headers(Message(b"", None, UNPARSED, None, None, headers, properties))


def record_size(message: Message, headers: Headers) -> int:
    """The bytes of the record as the first of a batch. Raises UnicodeEncodeError for broken text."""
    # Attributes, timestamp delta and offset delta take a byte each.
    size = 3 + _field_size(message.key) + _field_size(message.body) + _varint_size(len(headers))
    for name, value in headers:
        size += _field_size(name) + _field_size(value)
    return _varint_size(size) + size


def gzipped_size(message: Message, headers: Headers) -> int:
    """A little more than the record takes, alone in a gzipped batch."""
    parts = [message.key, message.body, *(part for header in headers for part in header)]
    data = b"".join([part.encode() if isinstance(part, str) else part or b"" for part in parts])
    size = len(zlib.compress(data))
    # The margin is for gzip's frame, the fields' lengths, and the client's own build of zlib.
    return size + size // 100 + 64 + 5 * len(parts)


def _typed_headers(headers: dict[str, Any]) -> Headers:
    return [
        (name, item.encode() if isinstance(item, str) else item)
        for name, value in to_text(headers, _is_native).items()
        for item in (value if isinstance(value, Repeated) else (value,))
    ]


def _field_size(value: str | bytes | None) -> int:
    length = len(value.encode() if isinstance(value, str) else value or b"")
    return _varint_size(length) + length


def _varint_size(number: int) -> int:
    return number.bit_length() // 7 + 1


def _gather(pairs: Any) -> dict[str, Any]:
    headers: dict[str, Any] = {}
    for name, data in pairs:
        value = None if data is None else text_or_bytes(data)
        if name not in headers:
            headers[name] = value
        elif isinstance(headers[name], Repeated):
            headers[name].append(value)
        else:
            headers[name] = Repeated((headers[name], value))
    return headers


def _is_native(value: Any) -> bool:
    """Whether a header keeps its value when it is stored as Kafka's untyped bytes."""
    if isinstance(value, Repeated):
        return len(value) > 1 and all(not isinstance(item, list) and _is_native(item) for item in value)
    if isinstance(value, bytes):
        return isinstance(text_or_bytes(value), bytes)
    return value is None or isinstance(value, str)


# Neighbouring records mostly share a millisecond, which makes these two caches worth having.
@functools.lru_cache(maxsize=64)
def _written_at(milliseconds: int) -> Properties | None:
    if not 0 <= milliseconds < _YEAR_10000:
        return None
    return {"timestamp": _EPOCH + milliseconds * _MILLISECOND}


@functools.lru_cache(maxsize=64)
def _time_headers(name: str, time: datetime, _offset: timedelta | None) -> Headers:
    """The offset is in the cache's key because one instant in two zones compares equal."""
    return _typed_headers({name: time})
