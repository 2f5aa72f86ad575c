"""Reaching a project's deferred queue, for the command line and the console."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from syncpoint.adapter.deferred import DeferredAdmin, DeferredQueue, Submission
from syncpoint.plan.addresses import BadAddress, resolve
from syncpoint.settings.project import Project

RESOURCE = "deferred"


def find_queue(project: Project, address: str = "") -> tuple[DeferredQueue, str]:
    """The queue and the event type in `deferred:payments`, `payments`, or with no type `deferred:`.

    Raises BadAddress.
    """
    full = address if ":" in address else f"{RESOURCE}:{address}"
    endpoint = resolve(full, project, project.folder, partial=True)
    adapter = endpoint.connector.adapter
    if not isinstance(adapter, DeferredAdmin):
        raise BadAddress(
            f'"{endpoint.resource}" is not a deferred queue. Files are submitted to an address such as '
            f"{RESOURCE}:payments."
        )
    return adapter.queue(endpoint.connector.resource), endpoint.name


def describe(submission: Submission) -> dict[str, Any]:
    """Only JSON's own types, with times as ISO 8601."""
    return {
        name: value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
        for name, value in asdict(submission).items()
    }


def list_deferred(project: Project) -> list[dict[str, Any]]:
    """Each submitted file in the order of submission, as `deferred list --json` prints it.

    Raises AdapterError if the state cannot be read.
    """
    queue, _ = find_queue(project)
    return list(map(describe, queue.submissions()))
