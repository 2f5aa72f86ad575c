"""A map's entries as an input."""

import time
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Literal

from syncpoint.adapter import AdapterError, Failure, Message, Source, SourceCard, Work
from syncpoint.adapter.columns import column
from syncpoint_adapters.sql import exact
from syncpoint_adapters.sql.outbound.bundles import Bundle, Bundles
from syncpoint_adapters.sql.outbound.collecting import collect
from syncpoint_adapters.sql.outbound.installing import renew
from syncpoint_adapters.sql.outbound.reading import COLUMNS, to_messages
from syncpoint_adapters.sql.outbound.store import PAGE, Store, pages
from syncpoint_adapters.sql.outbound.tables import ENTRIES, PROCESSED
from syncpoint_adapters.sql.rows import Pages

_POLL_SECONDS = 0.1
_LONGEST_REASON = 2000
_MOST_COUNTED = 1000


class OutboundSource(Source):
    """Keeps no transaction open between calls. While it has a bundle, a lock makes it the only sender."""

    def __init__(self, store: Store, card: SourceCard, warn: Callable[[str, str], None]) -> None:
        self._store, self._card, self._warn = store, card, warn
        self._bundles = Bundles(store)
        self._bundle: Bundle | None = None
        self._has_claimed = self._locked_out = False
        self._pages, self._read_to = Pages(), 0
        self._held: list[int] = []
        self._consumed: list[int] | None = None
        self._given_back: set[int] = set()
        self._checked_at = 0.0
        self._check_triggers()

    def claim(self, wait: float) -> Work | None:
        end = time.monotonic() + wait
        self._rewind()
        self._given_back, self._has_claimed = set(), True
        while not (bundle := self._choose()) and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))
        self._bundle = bundle
        return Work(bundle.work, self._bundles.name(bundle)) if bundle else None

    def waiting(self) -> tuple[int, str | None]:
        if not self._has_claimed:
            collect(self._store, self._store.subscription)
        reason = "another process is sending this map's entries" if self._locked_out else None
        return 0 if reason else self._bundles.count(self._bundle, _MOST_COUNTED), reason

    def fetch(self, limit: int, wait: float, room: int) -> Sequence[Message]:
        if not self._has_claimed:
            self.claim(wait)
        messages = self._pages.take(self._read, limit, room)
        self._held += column(messages, "receipt")
        return messages

    def identify(self, messages: Sequence[Message]) -> Sequence[str | None]:
        return column(messages, "id")

    def verify(self) -> None:
        # The sender's lock lasts as long as the connection.
        self._store.execute("SELECT 1")

    def narrow(self, messages: Sequence[Message]) -> None:
        self._consumed = [message.receipt for message in messages]

    def backlog(self) -> int | None:
        return len(self._pages.spare) + self._bundles.size(self._bundle, self._read_to) if self._bundle else 0

    def commit(self) -> None:
        consumed = self._held if self._consumed is None else self._consumed
        if consumed and not self._card.keep:
            self._mark_processed(consumed)
        if self._consumed is None:
            self._held = []
        else:
            self._held = list(set(self._held).difference(consumed))
            self.rollback()

    def rollback(self) -> None:
        self._given_back.update(self._held)
        self._rewind()

    def conclude(self, failure: Failure | None) -> Literal["finished", "open", "failed"]:
        bundle, self._bundle, self._has_claimed = self._bundle, None, False
        if not bundle or self._card.keep:
            return "open" if failure else "finished"
        set_aside = failure is not None and self._count_try(bundle, failure)
        finished = failure is None and self._bundles.finish(bundle)
        self._store.dialect.unlock()
        return "failed" if set_aside else "finished" if finished else "open"

    def retry(self, work_id: str) -> None:
        with self._store.writing():
            sql = f"UPDATE {ENTRIES} SET failed_in = NULL, tries = 0 WHERE map = $1 AND failed_in = $2"
            self._store.execute(sql, self._store.map, work_id)

    def close(self) -> None:
        self._store.dialect.unlock()

    def _check_triggers(self) -> None:
        store = self._store
        if changed := store.subscription.differences(store.require_installed()):
            raise AdapterError(
                f'its triggers were installed for another "{changed[0]}" than the card now states. '
                f"Changes are still being logged. {store.way_to_install}"
            )
        state = store.dialect.trigger_state(store.subscription, store.watches())
        if state == "missing":
            raise AdapterError(
                "a trigger is missing or disabled, on the table or on one of its partitions or child "
                "tables, so changes are not being logged. " + store.way_to_install
            )
        if state == "outdated" and store.dialect.renews_triggers and not self._card.keep:
            renew(store)
        elif state == "outdated":
            text = "The triggers were made for other columns or partitions, or by an earlier version."
            self._warn("outdated-triggers", f"{text} {store.way_to_install}")
        self._checked_at = time.monotonic()

    def _choose(self) -> Bundle | None:
        store, sending = self._store, not self._card.keep
        self._locked_out = sending and not store.dialect.try_lock(store.subscription)
        if self._locked_out:
            return None
        # A served map keeps its session, and must notice a trigger that is dropped meanwhile.
        if time.monotonic() - self._checked_at > 1:
            self._check_triggers()
        collect(store, store.subscription)
        bundle = self._bundles.choose(durably=sending)
        if not bundle:
            store.dialect.unlock()
        return bundle

    def _read(self, count: int) -> Sequence[Message]:
        entries = self._bundles.members(self._bundle, COLUMNS, self._read_to, count) if self._bundle else []
        if not entries:
            return []
        messages = to_messages(self._store, entries)
        self._read_to = entries[-1][0]
        return messages

    def _rewind(self) -> None:
        self._pages.spare = ()
        self._held, self._consumed, self._read_to = [], None, 0

    def _mark_processed(self, ids: Sequence[int]) -> None:
        store, now = self._store, int(time.time() * 1000)
        these = f"FROM {ENTRIES} WHERE map = $1 AND id {store.dialect.among('$2', 'bigint')}"
        kept = "map, id, event, locator, company, changed_at, reason"
        note = f"INSERT INTO {PROCESSED} ({kept}, tries, processed_at)"
        expired = now - int(store.subscription.outbound.keep_processed * 1000)
        place = store.dialect.place
        with store.writing():
            for page in map(exact.json, pages(ids)):
                store.execute(f"{note} SELECT {kept}, tries + 1, $3 {these}", store.map, page, now)
                store.execute(f"DELETE {these}", store.map, page)
                old = store.execute(
                    f"SELECT {place} FROM {PROCESSED} WHERE map = $1 AND processed_at <= $2 LIMIT {2 * PAGE}",
                    store.map,
                    expired,
                )
                if old:
                    among = store.dialect.among("$1", store.dialect.place_type)
                    store.execute(
                        f"DELETE FROM {PROCESSED} WHERE {place} {among}", exact.json([p for (p,) in old])
                    )

    def _count_try(self, bundle: Bundle, failure: Failure) -> bool:
        """Whether that was the last try of some entry."""
        store, set_aside = self._store, False
        blamed = [message.receipt for message in failure.messages] or [*self._given_back, *self._held]
        by_reason: dict[str, list[int]] = {}
        for number, reason in zip(blamed, failure.reasons or repeat(failure.reason), strict=False):
            by_reason.setdefault(reason, []).append(number)
        with store.writing():
            for reason, page in ((why, page) for why, ids in by_reason.items() for page in pages(ids)):
                found = store.execute(
                    f"UPDATE {ENTRIES} SET tries = tries + 1, reason = $3, "
                    "failed_in = CASE WHEN tries >= $4 THEN $5 END "
                    f"WHERE map = $1 AND id {store.dialect.among('$2', 'bigint')} RETURNING failed_in",
                    store.map,
                    exact.json(page),
                    _storable(reason),
                    self._card.retries,
                    bundle.work,
                )
                set_aside = set_aside or any(work for (work,) in found)
        return set_aside


def _storable(reason: str) -> str:
    """PostgreSQL cannot store a NUL in text, and neither database can store a lone surrogate."""
    return reason[:_LONGEST_REASON].replace("\0", "\\0").encode(errors="backslashreplace").decode()
