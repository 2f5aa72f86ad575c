"""The audit log: one record for each run."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec

from syncpoint.state.activity import changes_from
from syncpoint.state.database import Database, newer_format, stored_json

_VERSION = 1
_PRUNE = """
    DELETE FROM syncpoint_runs WHERE map = ? AND started < (
        SELECT started FROM syncpoint_runs WHERE map = ? ORDER BY started DESC LIMIT 1 OFFSET ?)"""
_RECORD = """
    INSERT INTO syncpoint_runs VALUES (?, ?, ?, ?)
    ON CONFLICT (map, started, run) DO UPDATE SET report = excluded.report"""


class Retention(msgspec.Struct, frozen=True):
    runs: int
    seconds: float


def record_runs(database: Database, reports: Sequence[dict[str, Any]], retention: Retention) -> None:
    """A later report of a run replaces an earlier one."""
    rows = [
        (
            r["map"],
            datetime.fromisoformat(r["started"]).timestamp(),
            r["run"],
            stored_json([_VERSION, r]),
        )
        for r in reports[-retention.runs :]
    ]
    with database.atomically():
        database.change(
            (_RECORD, rows),
            (_PRUNE, [(name, name, retention.runs - 1) for name in {row[0] for row in rows}]),
            ("DELETE FROM syncpoint_runs WHERE started < ?", [(time.time() - retention.seconds,)]),
        )
        # In one order, so that two workers cannot deadlock on the rows.
        database.write(dict(sorted(changes_from(reports).items())))


def recent_runs(database: Database, map_name: str | None, count: int | None) -> list[dict[str, Any]]:
    """The newest first."""
    where, parameters = ("WHERE map = ?", [map_name]) if map_name else ("", [])
    sql = f"SELECT report FROM syncpoint_runs {where} ORDER BY started DESC LIMIT ?"
    stored = [msgspec.json.decode(row[0]) for row in database.rows(sql, [*parameters, count or 2**62])]
    if (newest := max((entry[0] for entry in stored), default=0)) > _VERSION:
        raise newer_format("a run in the history", newest)
    return [report for _, report in stored]
