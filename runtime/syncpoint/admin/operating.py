"""What an operator asks of served maps, and tells them."""

import shlex
import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from syncpoint.admin.in_doubt import PROGRAMS, in_doubt
from syncpoint.rpc.journal import unconfirmed
from syncpoint.state import statuses
from syncpoint.state.database import Database
from syncpoint.state.identities import identity_of
from syncpoint.state.statuses import Failed, Known, Paused, Retry
from syncpoint.state.tries import Record, Tries


def _moment(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def status_of(database: Database, name: str) -> dict[str, Any]:
    """One entry of `syncpoint status --json`."""
    failed, paused = statuses.load(database, Failed, name), statuses.load(database, Paused, name)
    known, workers = statuses.load(database, Known, name), statuses.live_workers(database, name)
    # Those that are in trouble speak first, and one that only stands by speaks last.
    workers.sort(key=lambda worker: (worker.status != "retrying", worker.status == "standby"))
    first = workers[0] if workers else None
    identity = identity_of(database, name)
    status, since, reason = "stopped", None, None
    commands = [f"syncpoint serve {shlex.quote(known.path if known else name)}"]
    if name == PROGRAMS:
        commands = ["python -c 'import syncpoint; syncpoint.connect().recover()'"]
    elif hold := failed or paused:
        status, since, reason = (
            "failed" if failed else "paused",
            hold.since,
            failed.reason if failed else None,
        )
        resume = f"syncpoint resume {shlex.quote(name)}"
        commands = [resume, f"{resume} --skip"] if failed and failed.can_skip else [resume]
    elif first:
        status, since, commands = "retrying" if first.status == "retrying" else "running", first.since, []
        reason = first.reason if status == "retrying" else None
    return {
        "status": status,
        "since": _moment(since),
        "reason": reason,
        "stuck_on": failed.subject if failed else None,
        "commands": commands,
        "backlog": first.backlog if first else None,
        "held_back": first.held_back if first else None,
        "broken_file": first.broken_file if first else None,
        "last_commit": _moment(known.last_commit if known else None),
        "next_run": _moment(first.next_run if first and status == "running" else None),
        "in_doubt": in_doubt(database, identity),
        "unconfirmed_decisions": unconfirmed(database, identity),
        "workers": [{"host": w.host, "process": w.process, "status": w.status} for w in workers],
    }


def pause(database: Database, name: str) -> None:
    if not statuses.load(database, Paused, name):
        statuses.save(database, name, Paused(since=time.time()))


def resume(database: Database, name: str, skip: bool) -> None:
    """With `skip`, the failed work's messages are rejected as they next arrive, which is before any other."""
    failed = statuses.load(database, Failed, name)
    changes: dict[str, bytes | None] = {statuses.key_of(kind, name): None for kind in (Failed, Paused)}
    if failed and skip:
        record = Record(
            used=0, deaths=0, reason=f"Skipped by an operator after: {failed.reason}", condemned=True
        )
        for card, messages in failed.messages.items():
            Tries(database, name).add(card, set(messages), record)
        Tries(database, name).set_counters(failed.waiver)
    elif failed and failed.work:
        changes[statuses.key_of(Retry, name)] = msgspec.json.encode(Retry(work=failed.work))
    database.write(changes)
