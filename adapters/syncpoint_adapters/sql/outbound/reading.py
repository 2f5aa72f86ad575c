"""From entries to messages, with each row as it is now."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import compress, count, repeat
from typing import Any

from syncpoint.adapter import UNPARSED, Message
from syncpoint.adapter.columns import column, set_each
from syncpoint_adapters.sql import exact
from syncpoint_adapters.sql.database import BadData, Row, Table
from syncpoint_adapters.sql.outbound.dialect import KEY
from syncpoint_adapters.sql.outbound.store import Store, sifting
from syncpoint_adapters.sql.outbound.tables import ENTRIES, LOG
from syncpoint_adapters.sql.rows import to_messages as as_messages

COLUMNS = "id, event, locator, changed_at, record"
_EPOCH = datetime.fromtimestamp(0, UTC)
_VANISHED = (
    "its row is gone, and no trigger logged the deletion, as happens while triggers are disabled. "
    "Purge the entry, or put the row back"
)


@lru_cache(maxsize=16)
def moment(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)


def to_messages(store: Store, entries: Sequence[tuple[Any, ...]]) -> Sequence[Message]:
    """`entries` have the `COLUMNS`. A message's receipt is its entry's id."""
    subscription, key = store.subscription, store.subscription.outbound.key
    rows = _rows(store, store.table(subscription.table, subscription.locator), entries)
    only = key[0] if len(key) == 1 else None
    values = [
        {}
        if isinstance(row, str)
        else {
            "event": event,
            "key": row.get(only) if only else {name: row.get(name) for name in key},
            "row": row,
            "changed_at": moment(changed_at),
        }
        for (_, event, _, changed_at, _), row in zip(entries, rows, strict=True)
    ]
    numbers = [entry[0] for entry in entries]
    messages = as_messages(values, [{"entry": number} for number in numbers], numbers)
    for index in compress(count(), map(isinstance, rows, repeat(str))):
        message = messages[index]
        message.body, message.value, message.unreadable = b"null", UNPARSED, str(rows[index])
    # Include the content, so that a receiver never mistakes a newer row for a duplicate.
    ids = [
        blake2b(b"%b %d %b" % (entry[4].encode(), entry[0], body), digest_size=16).hexdigest()
        for entry, body in zip(entries, column(messages, "body"), strict=True)
    ]
    set_each(messages, "id", ids)
    return messages


def _rows(store: Store, table: Table, entries: Sequence[tuple[Any, ...]]) -> list[Row | str]:
    """Each entry's row, or why it has none."""
    dialect = store.dialect
    living = list({entry[2]: None for entry in entries if entry[1] != "delete"})
    find = partial(dialect.find, table, store.subscription, whole=True)
    current: dict[str, Row | str] = {}
    for locator, found in zip(
        living, sifting(find, [dialect.parts(each, KEY) for each in living]), strict=True
    ):
        if isinstance(found, BadData):
            current[locator] = f"its row cannot be read: {found}"
        elif found and found[0] == locator:
            current[locator] = found[1]
    gone = {entry[2]: entry[4] for entry in entries if entry[1] == "delete" or entry[2] not in current}
    last = _last_rows(store, table, gone) if gone else {}
    return [
        current[locator] if event != "delete" and locator in current else last.get(locator, _VANISHED)
        for _, event, locator, _, _ in entries
    ]


def _last_rows(store: Store, table: Table, records: dict[str, str]) -> dict[str, Row | str]:
    """By locator, for these records."""
    among = store.dialect.among
    # Read the log first. A deletion moves from the log to the entries, so the other order could miss it.
    logged = store.execute(
        f"SELECT locator, last_values FROM {LOG} WHERE map = $1 AND last_values IS NOT NULL "
        f"AND locator IN (SELECT locator FROM ({store.dialect.given('$2', {'locator': 'text'})}) AS given) "
        "ORDER BY seq",
        store.map,
        exact.json([[locator] for locator in records]),
    )
    entered = store.execute(
        f"SELECT locator, last_values FROM {ENTRIES} WHERE record {among('$1', 'text')} "
        "AND last_values IS NOT NULL",
        exact.json(list(records.values())),
    )
    stored = dict([*entered, *logged])
    completed = store.dialect.complete(table, store.subscription, stored)
    rows = sifting(partial(store.dialect.read_last, table), completed)
    return {
        locator: f"its last values cannot be read: {row}" if isinstance(row, BadData) else row
        for locator, row in zip(stored, rows, strict=True)
    }
