"""A message on its way into an error queue, and back out."""

import json
import uuid
from collections.abc import Sequence
from datetime import datetime
from typing import Final

from syncpoint.adapter import KEYLESS, REDRIVEN, Message
from syncpoint.adapter.striking import without_file_secrets
from syncpoint.engine.inputs.batch import Batch, Rejection
from syncpoint.plan.model import Input

ERROR: Final = "syncpoint-error"
ORIGIN: Final = "syncpoint-origin"
MAP: Final = "syncpoint-map"
CARD: Final = "syncpoint-card"
ATTEMPTS: Final = "syncpoint-attempts"
FAILED_AT: Final = "syncpoint-failed-at"
PARTIAL: Final = "syncpoint-partial"
CSV_HEADER: Final = "syncpoint-csv-header"
_EXPIRY: Final = "syncpoint-original-expiry"
_ADDED = (ERROR, ORIGIN, MAP, CARD, ATTEMPTS, FAILED_AT, PARTIAL, CSV_HEADER, _EXPIRY)
_MAX_REASON = 2000
_MAX_CSV_HEADER = 6000
"""With the reason, it must fit the 10 KB that some STOMP servers allow."""


def csv_header(batch: Batch) -> str | None:
    """A CSV row has no meaning without its header, and its file may be gone by the time of a redrive.

    This is a bookmark at offset 0. With it, the format reads a lone row as it did in the file.
    """
    if batch.bookmark is None or batch.format.name != "csv":
        return None
    text = json.dumps({**batch.bookmark, "offset": 0, "line": 1}, separators=(",", ":"))
    return text if len(text) <= _MAX_CSV_HEADER else None


def rejected_message(
    message: Message,
    rejection: Rejection,
    partial: Sequence[str],
    card: Input,
    map_name: str,
    now: datetime,
    row_header: str | None = None,
) -> Message:
    """`partial` names the outputs that already have it."""
    headers = _own_headers(message) | {
        ERROR: without_file_secrets(rejection.reason)[:_MAX_REASON].encode(errors="replace").decode(),
        ORIGIN: str(card.endpoint),
        MAP: map_name,
        CARD: card.name,
        ATTEMPTS: str(rejection.attempts),
        FAILED_AT: now.isoformat(),
    }
    if row_header:
        headers[CSV_HEADER] = row_header
    if partial:
        headers[PARTIAL] = ", ".join(partial)
    properties = message.properties.copy() if message.properties else {}
    if "expiry" in properties:
        # It must not expire while it waits for a person.
        headers[_EXPIRY] = str(properties.pop("expiry"))
    return Message(
        message.body, id=message.id, key=message.key, headers=headers, properties=properties or None
    )


def redriven_message(message: Message) -> Message:
    """As it was on its origin, but marked so that no commit marker takes it for a repeat."""
    headers = _own_headers(message) | {REDRIVEN: uuid.uuid4().hex}
    key = None if headers.pop(KEYLESS, None) else message.key
    return Message(message.body, id=message.id, key=key, headers=headers, properties=message.properties)


def _own_headers(message: Message) -> dict[str, object]:
    return {name: value for name, value in (message.headers or {}).items() if name not in _ADDED}
