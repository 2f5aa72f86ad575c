"""One map's durable counts: the tries that messages have used, and a few counters."""

import time
from collections.abc import Collection

import msgspec

from syncpoint.state.database import Database

_KEPT_SECONDS = 90 * 86_400
"""Tries expire, because otherwise a message that another program removed would be remembered for ever."""

_ADD = """
    INSERT INTO syncpoint_tries VALUES (?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (map, card, message) DO UPDATE SET
        used = syncpoint_tries.used + excluded.used, deaths = syncpoint_tries.deaths + excluded.deaths,
        condemned = excluded.condemned, reason = excluded.reason, updated = excluded.updated"""
_SET_COUNTER = """
    INSERT INTO syncpoint_counters VALUES (?, ?, ?)
    ON CONFLICT (map, name) DO UPDATE SET value = excluded.value"""


class Record(msgspec.Struct, frozen=True):
    used: int
    deaths: int
    reason: str
    condemned: bool = False
    """An operator said to reject it."""


class Tries:
    def __init__(self, database: Database, map_name: str) -> None:
        self._database, self._map = database, map_name

    def exist(self, card: str) -> bool:
        sql = "SELECT 1 FROM syncpoint_tries WHERE map = ? AND card = ? LIMIT 1"
        return bool(self._database.rows(sql, (self._map, card)))

    def find(self, card: str, messages: Collection[str]) -> dict[str, Record]:
        sql = (
            "SELECT message, used, deaths, reason, condemned > 0 FROM syncpoint_tries "
            "WHERE map = ? AND card = ? AND message IN ({})"
        )
        return {row[0]: Record(*row[1:]) for row in self._database.rows_in(sql, (self._map, card), messages)}

    def add(self, card: str, messages: Collection[str], record: Record) -> None:
        now = time.time()
        reason = record.reason.replace("\0", " ").encode(errors="replace").decode()
        fields = (record.used, record.deaths, int(record.condemned), reason, now)
        self._database.change(
            (_ADD, [(self._map, card, name, *fields) for name in sorted(messages)]),
            ("DELETE FROM syncpoint_tries WHERE updated < ?", [(now - _KEPT_SECONDS,)]),
        )

    def forget(self, card: str, messages: Collection[str]) -> None:
        sql = "DELETE FROM syncpoint_tries WHERE map = ? AND card = ? AND message = ?"
        self._database.change((sql, [(self._map, card, name) for name in messages]))

    def counters(self) -> dict[str, int]:
        sql = "SELECT name, value FROM syncpoint_counters WHERE map = ?"
        return dict(self._database.rows(sql, (self._map,)))

    def set_counters(self, values: dict[str, int]) -> None:
        self._database.change((_SET_COUNTER, [(self._map, *pair) for pair in values.items()]))
