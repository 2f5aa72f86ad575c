"""A service's staged work: messages with the addresses that they are for."""

from collections.abc import Sequence
from typing import NamedTuple

from syncpoint.adapter import Message
from syncpoint.transaction.codec import from_version_1, pack, seal, unpack, unseal


class Addressed(NamedTuple):
    card: str
    address: str
    message: Message


def pack_work(work: Sequence[Addressed]) -> bytes:
    """Raises ValueError for what cannot be stored."""
    return seal(([entry[:2] for entry in work], pack([entry.message for entry in work]))) if work else b""


def unpack_work(data: bytes) -> list[Addressed]:
    version, content = unseal(data) if data else (1, [])
    if version == 1:
        return [Addressed(card, address, from_version_1(parts)) for card, address, parts in content]
    places, messages = content
    return [
        Addressed(card, address, message)
        for (card, address), message in zip(places, unpack(messages), strict=True)
    ]
