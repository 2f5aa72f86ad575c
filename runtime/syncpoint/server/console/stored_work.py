"""Work that waits outside a broker: deferred files and outbound entries."""

from collections import Counter
from contextlib import closing
from itertools import islice
from typing import Annotated, Any, Literal, get_args

import msgspec

from syncpoint.adapter.outbound import EntryStatus
from syncpoint.admin import deferred, outbound
from syncpoint.plan.model import Plan
from syncpoint.server.console.guard import Refusal
from syncpoint.server.console.maps import AboutMap, Asked, Count, plan_named
from syncpoint.server.console.showing import reaching, shown
from syncpoint.server.supervisor import Supervisor

_DEFERRED = "the deferred queue"


class Files(Asked):
    status: Literal["new", "in_progress", "processed", "error"] | None = None
    count: Count = 50


class Entries(AboutMap):
    status: EntryStatus | None = None
    count: Count = 50


class Retry(AboutMap):
    id: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


def files(supervisor: Supervisor, asked: Files) -> dict[str, Any]:
    """The unfinished in order, and then the processed, latest first. A file's `map` names its project."""
    found = []
    for plan in {plan.source.project.state: plan for plan in supervisor.plans()}.values():
        with reaching(_DEFERRED, plan.source.project):
            found += [(file, plan) for file in deferred.list_deferred(plan.source.project)]
    counts = Counter(file["status"] for file, _ in found)
    listed = [pair for pair in found if pair[0]["status"] != "processed"]
    listed += [pair for pair in reversed(found) if pair[0]["status"] == "processed"]
    listed = [pair for pair in listed if asked.status in (None, pair[0]["status"])]
    return {
        "counts": counts,
        "files": [
            shown(file | {"map": plan.name}, plan.source.project) for file, plan in listed[: asked.count]
        ],
        "more": len(listed) > asked.count,
    }


def retry_file(supervisor: Supervisor, asked: Retry) -> dict[str, Any]:
    project = plan_named(supervisor, asked.map).source.project
    with reaching(_DEFERRED, project):
        deferred.find_queue(project)[0].retry(asked.id)
    return {}


def _exporting(supervisor: Supervisor, name: str) -> Plan:
    plan = plan_named(supervisor, name)
    if not outbound.outbound_card(plan):
        raise Refusal(404, f"{name} has no outbound input.")
    return plan


def entries(supervisor: Supervisor, asked: Entries) -> dict[str, Any]:
    plan = _exporting(supervisor, asked.map)
    with reaching(plan.name, plan.source.project):
        with closing(outbound.list_entries(plan, asked.status)) as all_entries:
            listed = list(islice(all_entries, asked.count + 1))
        with outbound.open_queue(plan) as queue:
            counts = {status: queue.count(status) for status in get_args(EntryStatus)}
    return {
        "counts": counts,
        "entries": shown(listed[: asked.count], plan.source.project),
        "more": len(listed) > asked.count,
    }


def retry_entry(supervisor: Supervisor, asked: Retry) -> dict[str, Any]:
    plan = _exporting(supervisor, asked.map)
    with reaching(plan.name, plan.source.project), outbound.open_queue(plan) as queue:
        if not queue.retry([asked.id]):
            raise Refusal(409, f"Entry {asked.id} is not in error.")
    return {}
