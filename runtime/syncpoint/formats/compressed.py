"""Message bodies whose `content_encoding` is gzip."""

import zlib
from collections.abc import Sequence

from syncpoint.adapter import Message
from syncpoint.adapter.columns import distinct, stated

MAGIC = b"\x1f\x8b"
_GZIP = 16 + zlib.MAX_WBITS
_STEP = 2**14


def says_gzip(message: Message) -> bool:
    encoding = message.properties.get("content_encoding") if message.properties else None
    return encoding is not None and encoding.strip().lower() in ("gzip", "x-gzip")


def any_says_gzip(messages: Sequence[Message]) -> bool:
    names = set[str]().union(*distinct(stated(messages, "properties") or ()))
    return "content_encoding" in names and any(map(says_gzip, messages))


def deflated(body: bytes) -> bytes:
    return zlib.compress(body, wbits=_GZIP)


def inflated(body: bytes, limit: int) -> bytes:
    """Raises ValueError with the reason."""
    fault = "its content_encoding is gzip, but its body is"
    if not body.startswith(MAGIC):
        raise ValueError(f"{fault} not.")
    content, member = bytearray(), zlib.decompressobj(_GZIP)
    try:
        # In steps, or a body of many small members would be copied once for each.
        for start in range(0, len(body), _STEP):
            rest = body[start : start + _STEP]
            while rest:
                member = zlib.decompressobj(_GZIP) if member.eof else member
                content += member.decompress(rest, limit + 1 - len(content))
                if len(content) > limit:
                    raise ValueError(
                        f"it unpacks to more than the limit of {limit:,} bytes. "
                        "Raise `message_size` to allow it."
                    )
                rest = member.unused_data
    except zlib.error as error:
        raise ValueError(f"{fault} damaged: {error}.") from None
    if not member.eof:
        raise ValueError(f"{fault} cut short.")
    return bytes(content)
