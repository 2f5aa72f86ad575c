"""Staged work that waits for a decision, as an operator sees and settles it."""

import time
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from syncpoint.engine.report import Report
from syncpoint.plan.model import Plan
from syncpoint.rpc.presence import Presence
from syncpoint.rpc.protocol import Served
from syncpoint.rpc.records import Records
from syncpoint.state.database import Database


def records_of(database: Database, service: str) -> Records:
    return Records(database, service, Presence(database))


def in_doubt(database: Database, service: str) -> list[dict[str, Any]]:
    """The oldest first, as `status --json` lists them."""
    return [
        {
            "transaction": share.id,
            "caller": share.caller,
            "state": share.state.value,
            "since": datetime.fromtimestamp(share.began, UTC).isoformat(timespec="seconds"),
            "age_seconds": round(time.time() - share.began, 1),
            "messages": messages,
            "reason": share.reason if share.state is Served.PARKED else None,
            "commands": [f"syncpoint resolve {share.id} --{way}" for way in ("commit", "rollback")],
        }
        for share, messages in records_of(database, service).in_doubt()
    ]


def catch_up(plan: Plan) -> Report:
    """Act on the decisions of a service that is not running, and take none of its requests."""
    from syncpoint.engine.control import Control, Mode, Observer
    from syncpoint.engine.runner import Runner

    with closing(Runner(plan, Control(), Observer(), Mode())) as runner:
        return runner.step(lambda run: run.catch_up(), is_last=True)
