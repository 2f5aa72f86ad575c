"""Checks records against each topic's limits, and finds a codec with which a large record fits."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from itertools import chain
from typing import Any, Protocol

import msgspec

from syncpoint.adapter import Message, Properties
from syncpoint.adapter.columns import column, distinct, stated
from syncpoint_adapters.kafka.cluster import Cluster, TopicRules
from syncpoint_adapters.kafka.records import (
    BATCH_OVERHEAD,
    gzipped_size,
    pairs_as_read,
    record_size,
    shared_headers,
    to_headers,
)

# Upper bounds: the bytes that a batch adds to a record with only an id header, and that a record adds to a
# header.
_BARE_OVERHEAD = 128
_HEADER_OVERHEAD = 10

# A broker hangs up on a request over 100 MiB, and does not say why.
_LARGEST_TRIAL = 64 * 2**20
_MOST_KEPT_BYTES = 64 * 2**20

Trial = Callable[[str, str, Message], bool]
"""Tests whether the broker accepts the record, with this codec and topic. It commits nothing."""


class Compressor(Protocol):
    codec: str | None
    """None if the user's settings make the compressed size hard to predict."""

    @property
    def is_open(self) -> bool: ...

    def use_codec(self, codec: str) -> None: ...


class Fitter:
    """A producer has one codec, and can change it only between transactions."""

    def __init__(self, cluster: Cluster, writer: Callable[[], Compressor], trial: Trial | None) -> None:
        self._cluster, self._writer, self._trial = cluster, writer, trial
        self.known: dict[str, TopicRules] = {}
        self._large: list[tuple[str, Message]] = []
        """The records of this commit whose fit depends on the codec."""
        self._large_bytes = 0

    def rules(self, topic: str) -> TopicRules:
        if topic not in self.known:
            self._cluster.require(topic)
            self.known[topic] = self._cluster.rules(topic)
        return self.known[topic]

    def faults(self, topic: str, messages: Sequence[Message]) -> dict[int, str]:
        if not _doubtful(self.rules(topic), messages):
            return {}
        # Someone may have changed the topic to accept these records.
        rules = self.known[topic] = self._cluster.rules(topic)
        faults = {index: self._fault(topic, rules, messages[index]) for index in _doubtful(rules, messages)}
        return {index: fault for index, fault in faults.items() if fault}

    def reset(self) -> None:
        self._large, self._large_bytes = [], 0

    def _fault(self, topic: str, rules: TopicRules, message: Message) -> str | None:
        if rules.needs_key and message.key is None:
            return f"the Kafka topic {topic} is compacted, so every record needs a key."
        if message.headers and "\0" in "".join(message.headers):
            return "a header's name holds a NUL character, where the Kafka client would cut it."
        try:
            size = _size(message)
        except UnicodeEncodeError:
            return "the key, the id or a header holds text that is not valid Unicode."
        if size <= rules.safe_batch or self._find_codec(topic, rules, message):
            return None
        return (
            f"the record takes {size:,} bytes with its key and headers, and the Kafka topic {topic} takes "
            f"at most {rules.largest_batch:,} after compression. Raise the topic's max.message.bytes."
        )

    def _find_codec(self, topic: str, rules: TopicRules, message: Message) -> bool:
        writer = self._writer()
        if not (writer.codec and self._fits(writer.codec, topic, message)):
            if writer.is_open or self._large_bytes > _MOST_KEPT_BYTES:
                return False
            choices = {"producer": ["none", "gzip", "zstd"], "uncompressed": ["none"]}
            records = [(topic, message), *self._large]
            for codec in choices.get(rules.compression, [rules.compression]):
                if codec != writer.codec and all(self._fits(codec, *record) for record in records):
                    writer.use_codec(codec)
                    break
            else:
                return False
        self._large_bytes += _size(message)
        if self._large_bytes <= _MOST_KEPT_BYTES:
            self._large.append((topic, message))
        return True

    def _fits(self, codec: str, topic: str, message: Message) -> bool:
        """The limit applies to a batch as it arrives, and again as the topic stores it."""
        rules, size = self.rules(topic), _size(message)
        stored = {"producer": codec, "uncompressed": "none"}.get(rules.compression, rules.compression)
        forms = {codec, stored}
        if "none" in forms and size > rules.largest_batch:
            return False
        if (
            "gzip" in forms
            and BATCH_OVERHEAD + gzipped_size(message, to_headers(message)) > rules.largest_batch
        ):
            return False
        # The standard library cannot predict the size for any other codec.
        if forms <= {"none", "gzip"}:
            return True
        return self._trial is not None and size <= _LARGEST_TRIAL and self._trial(codec, topic, message)


def _size(message: Message) -> int:
    return BATCH_OVERHEAD + record_size(message, to_headers(message))


def _doubtful(rules: TopicRules, messages: Sequence[Message]) -> list[int]:
    """The records that need a full check: those that are near the limit, or have unusual text."""
    if _all_have_room(rules, messages):
        return []
    doubtful = []
    headers: Any = None
    properties: object = None
    room = beside_properties = rules.safe_batch - _BARE_OVERHEAD
    for index, message in enumerate(messages):
        if message.headers is not headers or message.properties is not properties:
            if message.properties is not properties:
                properties = message.properties
                beside_properties = _room_beside(rules.safe_batch, None, message.properties)
            headers, room = message.headers, beside_properties
            if headers:
                try:
                    text = "".join([*headers, *headers.values()])
                except TypeError:
                    text = None
                if text and text.isascii() and "\0" not in text:
                    room -= len(text) + _HEADER_OVERHEAD * len(headers)
                else:
                    room = _room_beside(rules.safe_batch, headers, message.properties)
        key, name = message.key or "", message.id or ""
        if (rules.needs_key and message.key is None) or (
            (len(message.body or b"") + len(key) + len(name) > room or not (key.isascii() and name.isascii()))
            and not _is_sound(rules.safe_batch, message)
        ):
            doubtful.append(index)
    return doubtful


def _all_have_room(rules: TopicRules, messages: Sequence[Message]) -> bool:
    """Whether even the longest body would fit with the longest key, id and headers."""
    keys, ids = stated(messages, "key") or (), stated(messages, "id") or ()
    if (pairs := pairs_as_read(messages)) is None or (rules.needs_key and (not keys or None in keys)):
        return False
    try:
        if not "".join(filter(None, chain(keys, ids))).isascii():
            return False
    except TypeError:
        return False
    shared = distinct(column(messages, "properties"))
    room = min(_room_beside(rules.safe_batch, None, properties) for properties in [None, *shared])
    own = list(filter(None, pairs))
    # Packed, a hundred records' headers are longer than any one's, and are far quicker to measure.
    packed = (msgspec.msgpack.encode(own[at : at + 100]) for at in range(0, len(own), 100))
    headers = _longest(packed) + _longest(own) * _HEADER_OVERHEAD
    return _longest(column(messages, "body")) + _longest(keys) + _longest(ids) + headers <= room


def _longest(parts: Iterable[Sized | None]) -> int:
    return max(map(len, filter(None, parts)), default=0)


def _is_sound(limit: int, message: Message) -> bool:
    try:
        return "\0" not in "".join(message.headers or ()) and _size(message) <= limit
    except UnicodeEncodeError:
        return False


def _room_beside(limit: int, own: Mapping[str, Any] | None, properties: Properties | None) -> int:
    """How many bytes of body, key and id certainly fit. Negative if a header needs a full check."""
    try:
        headers = shared_headers(own, properties)
    except UnicodeEncodeError:
        return -1
    names = "".join([name for name, _ in headers])
    if "\0" in names or not names.isascii():
        return -1
    values = sum([len(value or b"") + _HEADER_OVERHEAD for _, value in headers])
    return limit - _BARE_OVERHEAD - len(names) - values
