"""What an operator does with a map's entries."""

import time
from collections.abc import Collection, Iterator
from typing import Any, Literal

from syncpoint.adapter.outbound import EntryStatus, OutboundEntry, OutboundQueue
from syncpoint_adapters.sql import exact
from syncpoint_adapters.sql.outbound import installing
from syncpoint_adapters.sql.outbound.bundles import HELD, Bundles
from syncpoint_adapters.sql.outbound.collecting import collect
from syncpoint_adapters.sql.outbound.reading import moment
from syncpoint_adapters.sql.outbound.store import PAGE, Store, shown
from syncpoint_adapters.sql.outbound.tables import ENTRIES, PROCESSED

_WHERE: dict[EntryStatus, tuple[str, str]] = {
    "new": (ENTRIES, "failed_in IS NULL"),
    "error": (ENTRIES, "failed_in IS NOT NULL"),
    "processed": (PROCESSED, "true"),
}
_SHOWN = "id, event, locator, tries, reason, changed_at"
_HIGHEST = 2**63 - 1


class SqlOutboundQueue(OutboundQueue):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._own = "map = $1" + (f" AND company || '' = '{store.company}'" if store.company else "")

    def install(self, *, force: bool = False) -> bool:
        if installing.is_current(self._store):
            return False
        installing.apply(self._store, installing.installation(self._store, force))
        return True

    def uninstall(self, *, force: bool = False) -> bool:
        if statements := installing.removal(self._store, force):
            installing.apply(self._store, statements)
        return bool(statements)

    def script(self, action: Literal["install", "uninstall"], *, force: bool = False) -> str:
        make = installing.installation if action == "install" else installing.removal
        return installing.script(self._store, make(self._store, force))

    def collect(self) -> int:
        collect(self._store, self._store.require_installed())
        return self._store.last_id()

    def next_id(self) -> int | None:
        entry = Bundles(self._store).first_ready()
        return entry[0] if entry else None

    def count(self, status: EntryStatus) -> int:
        self.collect()
        table, only = _WHERE[status]
        sql = f"SELECT count(*) FROM {table} WHERE {self._own} AND {only}"
        return int(self._store.execute(sql, self._store.map)[0][0])

    def entries(self, status: EntryStatus | None = None) -> Iterator[OutboundEntry]:
        self.collect()
        store, after = self._store, 0
        unsent = (
            f"SELECT {_SHOWN}, failed_in, {HELD} FROM {ENTRIES} AS e WHERE {self._own} "
            f"AND {_WHERE[status][1] if status else 'true'} AND id > $2 ORDER BY id LIMIT {PAGE}"
        )
        while status != "processed" and (found := store.execute(unsent, store.map, after)):
            for *entry, failed_in, held in found:
                yield self._entry(entry, "error" if failed_in else "new", held=bool(held and not failed_in))
            after = found[-1][0]
        before = _HIGHEST, _HIGHEST
        processed = (
            f"SELECT {_SHOWN}, processed_at FROM {PROCESSED} WHERE {self._own} "
            f"AND (processed_at, id) < ($2, $3) ORDER BY processed_at DESC, id DESC LIMIT {PAGE}"
        )
        while status in (None, "processed") and (found := store.execute(processed, store.map, *before)):
            for *entry, processed_at in found:
                yield self._entry(entry, "processed", processed_at=processed_at)
            before = found[-1][-1], found[-1][0]

    def retry(self, ids: Collection[int] | None = None) -> int:
        return self._change(f"UPDATE {ENTRIES} SET failed_in = NULL, tries = 0", "error", ids, _HIGHEST)

    def purge(self, status: EntryStatus, ids: Collection[int] | None = None, older_than: float = 0) -> int:
        until = int((time.time() - older_than) * 1000) if older_than else _HIGHEST
        return self._change(f"DELETE FROM {_WHERE[status][0]}", status, ids, until)

    def close(self) -> None:
        self._store.database.close()

    def _change(self, action: str, status: EntryStatus, ids: Collection[int] | None, until: int) -> int:
        """A page at a time, so that neither the deadline nor a running map is in the way."""
        last_id = self.collect()
        store, dialect, (table, only) = self._store, self._store.dialect, _WHERE[status]
        since, order = ("processed_at",) * 2 if status == "processed" else ("changed_at", "id")
        named = "" if ids is None else f"AND id IN ({', '.join(f'{id:d}' for id in ids) or 'NULL'})"
        changed, start = 0, 0
        while True:
            with store.writing():
                found = store.execute(
                    f"SELECT {dialect.place}, {order} FROM {table} WHERE {self._own} AND {only} {named} "
                    f"AND {since} <= $2 AND id <= $3 AND {order} >= $4 ORDER BY {order} LIMIT {PAGE}",
                    store.map,
                    until,
                    last_id,
                    start,
                )
                places = exact.json([place for place, _ in found])
                store.execute(
                    f"{action} WHERE {dialect.place} {dialect.among('$1', dialect.place_type)}", places
                )
            changed += len(found)
            if len(found) < PAGE:
                return changed
            start = found[-1][1]

    def _entry(
        self, stored: list[Any], status: EntryStatus, held: bool = False, processed_at: int | None = None
    ) -> OutboundEntry:
        number, event, locator, tries, reason, changed_at = stored
        company, party, *key = map(shown, self._store.dialect.parts(locator))
        return OutboundEntry(
            id=number,
            event=event,
            key=",".join("null" if part is None else part for part in key),
            company=company,
            party=party,
            status=status,
            held=held,
            tries=tries,
            reason=reason,
            changed_at=moment(changed_at),
            processed_at=None if processed_at is None else moment(processed_at),
        )
