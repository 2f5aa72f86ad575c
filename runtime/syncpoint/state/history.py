"""The audit log: one record for each run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from syncpoint.state.database import Database

_VERSION = 1
_PRUNE = """
    DELETE FROM syncpoint_runs WHERE map = ? AND (started < ? OR started < (
        SELECT started FROM syncpoint_runs WHERE map = ? ORDER BY started DESC LIMIT 1 OFFSET ?))"""


@dataclass(frozen=True)
class Retention:
    runs: int
    seconds: float


def record_runs(database: Database, reports: Sequence[dict[str, Any]], retention: Retention) -> None:
    rows = [
        (
            r["map"],
            datetime.fromisoformat(r["started"]).timestamp(),
            r["run"],
            msgspec.json.encode([_VERSION, r]),
        )
        for r in reports[-retention.runs :]
    ]
    oldest = time.time() - retention.seconds
    database.change(
        ("INSERT INTO syncpoint_runs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows),
        (_PRUNE, [(name, oldest, name, retention.runs - 1) for name in {row[0] for row in rows}]),
    )


def recent_runs(database: Database, map_name: str | None, count: int | None) -> list[dict[str, Any]]:
    """The newest first."""
    where, parameters = ("WHERE map = ?", [map_name]) if map_name else ("", [])
    sql = f"SELECT report FROM syncpoint_runs {where} ORDER BY started DESC LIMIT ?"
    return [msgspec.json.decode(row[0])[1] for row in database.rows(sql, [*parameters, count or 2**62])]
