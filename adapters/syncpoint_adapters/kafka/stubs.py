"""What an error topic gets when it would refuse a rejected record: a key, or a stub in the record's place.

If the record stayed on its partition, it would block all later records until retention deleted them too. Only
a record from Kafka is replaced, because consuming a Kafka record does not delete it.
"""

import uuid
from datetime import datetime

from msgspec.structs import replace

from syncpoint.adapter import KEYLESS, TRUNCATED, Message, Properties
from syncpoint_adapters.kafka.group import is_held

_ERROR, _MAP, _ORIGIN, _FAILED_AT = (f"syncpoint-{name}" for name in ("error", "map", "origin", "failed-at"))
_OTHERS = ("syncpoint-card", "syncpoint-attempts", "syncpoint-partial", KEYLESS)
_KEPT = 256


def is_own_reject(message: Message) -> bool:
    """Whether a map in this thread has just rejected it. A forwarded older rejection is ordinary data."""
    headers = message.headers or {}
    if _ERROR not in headers:
        return False
    try:
        failed_at = datetime.fromisoformat(headers[_FAILED_AT]).timestamp()
        return is_held(headers[_MAP], headers[_ORIGIN], failed_at)
    except (KeyError, TypeError, ValueError):
        return False


def is_reject(message: Message) -> bool:
    return _FAILED_AT in (message.headers or ())


def with_key(message: Message) -> Message:
    """For a compacted topic. No other record has the key, so compaction keeps it."""
    if message.key is not None or not is_reject(message):
        return message
    return replace(message, key=uuid.uuid4().hex, headers={**(message.headers or {}), KEYLESS: "true"})


def stub(message: Message) -> Message:
    own = message.headers or {}
    headers = {name: own[name] for name in (_MAP, _ORIGIN, _FAILED_AT, *_OTHERS) if name in own}
    reason = own[_ERROR]
    # The end of the reason says which record it is.
    headers[_ERROR] = reason if len(reason) <= 2 * _KEPT else f"{reason[:_KEPT]} ... {reason[-_KEPT:]}"
    headers[TRUNCATED] = "true"
    properties: Properties = {}
    if message.properties and "timestamp" in message.properties:
        properties["timestamp"] = message.properties["timestamp"]
    body, key = message.body and message.body[:_KEPT], message.key and message.key[:_KEPT]
    return Message(body, key=key, headers=headers, properties=properties or None)
