"""Writing, reading and pruning pages and facts."""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from syncpoint.state.database import Database, as_table
from syncpoint.state.tracking import index
from syncpoint.state.tracking.model import CONFIRMED, STAGED, UNKNOWN, Fact, Page, decode, encode

_TIDY_PAGES, _TIDY_BYTES = 50, 40_000
"""After so many pages, or so many bytes of hashes, it is time to merge and prune."""
_AMONG = "IN (SELECT value FROM json_each(?))"
_IN_DOUBT = "doubt = ? AND doubt <> ''"

Row = tuple[Any, ...]


class Changes(msgspec.Struct):
    """What one transaction is to write. Making it twice does no harm."""

    pages: dict[str, tuple[float, bytes, bytes]] = {}
    facts: dict[tuple[str, int], bytes] = {}
    statuses: dict[tuple[str, int], tuple[float, str, str] | None] = {}
    """For each new or changed fact: its time, its doubt and its exceptions. None deletes it."""
    dropped_pages: list[str] = []

    def add_page(self, name: str, page: Page, expires: float) -> None:
        texts = chain.from_iterable(column.texts for column in (page.ids, *page.values.values()))
        self.pages[name] = expires, encode(page), index.hashes_of(filter(None, texts))

    def set_status(
        self,
        key: tuple[str, int],
        noted: float,
        doubt: str,
        skipped: Collection[int] = (),
        unsure: Collection[int] = (),
    ) -> None:
        """The exceptions are places in the fact's lists: what did not happen, and what may not have."""
        exceptions = json.dumps([sorted(skipped), sorted(unsure)]) if skipped or unsure else ""
        self.statuses[key] = noted, doubt, exceptions

    def __bool__(self) -> bool:
        return bool(self.pages or self.statuses or self.dropped_pages)


class NotedFact(msgspec.Struct, frozen=True):
    fact: Fact
    time: float
    is_confirmed: bool
    skipped: frozenset[int]
    unsure: frozenset[int]


class TrackStore:
    """Methods raise AdapterError. Writes do not wait for the disk, which is enough to outlive a kill."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # A short run may write only once, so its first write tidies.
        self._pages, self._bytes = _TIDY_PAGES, 0

    def write(self, changes: Changes) -> None:
        new, changed, gone = list[Row](), list[Row](), list[Row]()
        for key, status in changes.statuses.items():
            if status is None:
                gone.append(key)
            elif key in changes.facts:
                new.append((*key, *status, changes.facts[key]))
            else:
                changed.append((*status, *key))
        pages, dropped = changes.pages.items(), [(name,) for name in changes.dropped_pages]
        one = "WHERE page = ? AND turn = ?"
        with self._database.unsynced():
            self._database.change(
                (
                    "INSERT INTO syncpoint_track_pages VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                    [(name, expires, data) for name, (expires, data, _) in pages],
                ),
                (
                    "INSERT INTO syncpoint_track_fresh VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                    [(name, expires, hashes) for name, (expires, _, hashes) in pages],
                ),
                (
                    """INSERT INTO syncpoint_track_facts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (page, turn)
                    DO UPDATE SET noted = excluded.noted, doubt = excluded.doubt,
                    exceptions = excluded.exceptions""",
                    new,
                ),
                (f"UPDATE syncpoint_track_facts SET noted = ?, doubt = ?, exceptions = ? {one}", changed),
                (f"DELETE FROM syncpoint_track_facts {one}", gone),
                ("DELETE FROM syncpoint_track_fresh WHERE page = ?", dropped),
                ("DELETE FROM syncpoint_track_pages WHERE id = ?", dropped),
            )
        self._pages += len(pages)
        self._bytes += sum(len(hashes) for _, (_, _, hashes) in pages)

    def confirm(self, doubt: str) -> None:
        sql = f"UPDATE syncpoint_track_facts SET doubt = ?, noted = ? WHERE {_IN_DOUBT}"
        with self._database.unsynced():
            self._database.execute(sql, (CONFIRMED, time.time(), doubt))

    def disown(self, doubt: str) -> None:
        """These facts no longer say exactly what their part of a record will write."""
        self._database.execute(
            f"UPDATE syncpoint_track_facts SET doubt = ? WHERE {_IN_DOUBT}", (UNKNOWN, doubt)
        )

    def tidy(self) -> None:
        """Now and then, a small share of the merging and pruning. It keeps ahead of what is added."""
        if self._pages < _TIDY_PAGES and self._bytes < _TIDY_BYTES:
            return
        database, now = self._database, time.time()
        most, merges = max(2 * self._pages, 20), 1 + self._bytes // (4 * index.SEGMENT_HASHES)
        self._pages = self._bytes = 0
        self._prune_pages(now, most)
        with database.unsynced():
            for _ in range(merges):
                index.prune(database, now)
                index.merge(database)

    def prune(self, seconds: float) -> None:
        """Delete what has expired, in short steps, for about that long. It needs no map that tracks."""
        now, until = time.time(), time.monotonic() + seconds
        while self._prune_pages(now, _TIDY_PAGES) or index.prune(self._database, now):
            if time.monotonic() > until:
                return

    def _prune_pages(self, now: float, most: int) -> bool:
        database = self._database
        sql = "SELECT id FROM syncpoint_track_pages WHERE expires < ? ORDER BY expires LIMIT ?"
        if old := [name for (name,) in database.rows(sql, (now, most))]:
            with database.unsynced(), database.exclusively():
                for table, column in (("facts", "page"), ("fresh", "page"), ("pages", "id")):
                    sql = f"DELETE FROM syncpoint_track_{table} WHERE {column} {_AMONG}"
                    database.execute(sql, [as_table(old)])
        return bool(old)

    def is_empty(self) -> bool:
        return not self._database.rows("SELECT 1 FROM syncpoint_track_pages LIMIT 1")

    def pages(self) -> list[tuple[str, Page]]:
        """All of them, for a state as small as a test's."""
        rows = self._database.rows("SELECT id, data FROM syncpoint_track_pages")
        return [(name, decode(data, Page)) for name, data in rows]

    def pages_with(self, texts: Sequence[str]) -> list[str]:
        """The latest first."""
        return sorted({page for text in texts for page in index.pages_with(self._database, text)})[::-1]

    def page(self, name: str) -> Page | None:
        sql = "SELECT data FROM syncpoint_track_pages WHERE id = ? AND expires >= ?"
        return next((decode(data, Page) for (data,) in self._database.rows(sql, (name, time.time()))), None)

    def facts(self, page: str) -> Iterator[NotedFact]:
        sql = """SELECT noted, doubt, exceptions, data FROM syncpoint_track_facts
            WHERE page = ? AND doubt <> ? ORDER BY turn"""
        for noted, doubt, exceptions, data in self._database.rows(sql, (page, STAGED)):
            skipped, unsure = map(frozenset, json.loads(exceptions or "[[], []]"))
            yield NotedFact(decode(data, Fact), noted, doubt == CONFIRMED, skipped, unsure)
