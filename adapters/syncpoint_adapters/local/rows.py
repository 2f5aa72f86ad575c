"""Messages as rows of the store. A row holds one message, or a pack of small ones that were put together.

A pack spares SQLite's work for each message. It is claimed and consumed whole, so whoever needs only a part
of one cuts it first.
"""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec import msgpack

from syncpoint.adapter import Message
from syncpoint.adapter.columns import MessageColumns, column
from syncpoint.adapter.kit.sqlite import damaged
from syncpoint_adapters.local.parts import pack, pack_all, unpack, unpack_all

_PACK_MESSAGES = 250
_PACK_BYTES = 64 * 2**10
_PACK_PARTS_BYTES = 2**20
_FEW = 10
SEVERAL = b""
"""Stands in an index for the ids in a pack. It is no text, so it equals no id."""


class Row(NamedTuple):
    held: int
    """How many messages."""
    size: int
    """Of their bodies."""
    parts: bytes | None
    body: bytes | None
    message_id: str | bytes | None
    correlation_id: str | bytes | None


def rows_of(messages: Sequence[Message]) -> Iterator[Row]:
    bodies = list(column(messages, "body"))
    ends = [0, *accumulate([len(body) if body else 0 for body in bodies])]
    start = 0
    while start < len(messages):
        stop = min(start + _PACK_MESSAGES, bisect_right(ends, ends[start] + _PACK_BYTES) - 1)
        stop = max(stop, start + 1)
        some = messages[start:stop]
        parts, has_ids, has_correlations = pack_all(some) if len(some) > 1 else (b"", False, False)
        if 0 < len(parts) <= _PACK_PARTS_BYTES:
            marks = SEVERAL if has_ids else None, SEVERAL if has_correlations else None
            yield Row(len(some), ends[stop] - ends[start], parts, _encode(bodies[start:stop]), *marks)
        else:
            yield from map(_alone, some)
        start = stop


def _alone(message: Message) -> Row:
    correlation_id = message.properties.get("correlation_id") if message.properties else None
    return Row(1, len(message.body or b""), pack(message), message.body, message.id, correlation_id)


def messages_of(
    path: Path, last: int, count: int, nonce: int, parts: bytes | None, body: bytes | None, redelivered: bool
) -> Sequence[Message]:
    """Those of a stored row. `last` is the number of its last."""
    if count == 1:
        message = Message(body, last, redelivered=redelivered, receipt=nonce)
        if parts is not None:
            unpack(parts, message)
        return (message,)
    columns, fault = unpack_all(parts or b"", count, last)
    try:
        bodies = _decode(body or b"")
        if len(bodies) != count:
            raise ValueError(f"{len(bodies)} bodies for {count} messages")
    except ValueError as error:
        raise damaged(path, f"messages {last - count + 1} to {last}: {error}") from None
    return MessageColumns(
        count,
        body=bodies,
        position=range(last - count + 1, last + 1),
        redelivered=[True] * count if redelivered else None,
        unreadable=[fault] * count if fault else None,
        receipt=[nonce] * count,
        **dict(zip(("id", "key", "headers", "properties"), columns, strict=True)),
    )


def merged(path: Path, rows: Sequence[Row]) -> Iterator[Row]:
    """Packs the rows of many small puts, such as those of a program that puts one message at a time."""
    for are_small, own in groupby(rows, lambda row: row.held <= _FEW and row.size < _PACK_BYTES // _FEW):
        run = list(own)
        if are_small and len(run) > _FEW:
            stored = (messages_of(path, 0, row.held, 0, row.parts, row.body, False) for row in run)
            messages = list(chain.from_iterable(stored))
            # Headers that cannot be read back would be lost.
            run = run if any(message.unreadable for message in messages) else list(rows_of(messages))
        yield from run


def insert(
    db: sqlite3.Connection,
    queue: str,
    first: int,
    nonce: int,
    rows: Sequence[Row],
    holder: int = 0,
    delivered: int = 0,
) -> None:
    """Their messages are numbered from `first`. Each row goes by the number of its last."""
    numbered = list(zip(accumulate([row.held for row in rows]), rows, strict=True))
    db.executemany(
        "INSERT INTO messages VALUES (?, ?, ?, ?)",
        [(first - 1 + end, nonce, row.parts, row.body) for end, row in numbered],
    )
    db.executemany(
        "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (queue, holder, first - 1 + end, size, delivered, message_id, correlation_id, count)
            for end, (count, size, _, _, message_id, correlation_id) in numbered
        ],
    )


def cut(db: sqlite3.Connection, path: Path, queue: str, holder: int, last: int, after: Iterable[int]) -> None:
    """Store a pack again as several rows, with a cut after each of these rising message numbers.

    Each message keeps its number, identity, holder and record of delivery.
    """
    entry, key = "queue = ? AND holder = ? AND seq = ?", (queue, holder, last)
    count, delivered, nonce, parts, body = db.execute(
        f"SELECT count, delivered, nonce, parts, body FROM entries JOIN messages USING (seq) WHERE {entry}",
        key,
    ).fetchone()
    messages, first = list(messages_of(path, last, count, nonce, parts, body, False)), last - count + 1
    if messages[0].unreadable:
        rows = [_alone(message)._replace(parts=parts or b"") for message in messages]
    else:
        edges = [0, *(number - first + 1 for number in after), count]
        rows = [row for start, stop in pairwise(edges) for row in rows_of(messages[start:stop])]
    db.execute(f"DELETE FROM entries WHERE {entry}", key)
    db.execute("DELETE FROM messages WHERE seq = ?", (last,))
    insert(db, queue, first, nonce, rows, holder, delivered)


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(list[bytes | None]).decode
