"""`call` and `resolve`."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from syncpoint.cli.arguments import AddressArgument, duration, pairs
from syncpoint.cli.exits import about, stop
from syncpoint.cli.projects import ProjectOption, chosen, open_project
from syncpoint.cli.terminal import say
from syncpoint.exit_codes import ExitCode
from syncpoint.problems import MapError

if TYPE_CHECKING:
    from syncpoint.settings.project import Project
    from syncpoint.transaction.record import Part

_WRITING_SECONDS = 30


def register(app: typer.Typer) -> None:
    for command in (call, resolve):
        app.command()(command)


def call(
    address: AddressArgument,
    body: Annotated[str, typer.Argument(metavar="BODY", help='The request, or "-" for standard input.')],
    rollback: Annotated[bool, typer.Option("--rollback", help="Roll back after the reply.")] = False,
    transactional: Annotated[
        bool, typer.Option(help="Outside a transaction, the service commits before it replies.")
    ] = True,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="How long to wait for the reply.")] = "30s",
    header: Annotated[
        list[str] | None, typer.Option("--header", "-H", metavar="NAME=VALUE", help="A header.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="The request's key.")] = None,
    project: ProjectOption = None,
) -> None:
    """Call a service in a transaction, print its reply, and commit."""
    from syncpoint.client.client import LONGEST_TIMEOUT, Client
    from syncpoint.client.errors import TransactionError
    from syncpoint.engine.control import Observer

    seconds = duration(timeout, "--timeout")
    if not 0 < seconds <= LONGEST_TIMEOUT:
        stop("--timeout must be above 0, and at most 30d.", ExitCode.USAGE)
    if rollback and not transactional:
        stop("--rollback needs a transaction. Remove --no-transactional.", ExitCode.USAGE)
    opened, headers = open_project(project), pairs(header, "--header")
    limit = opened.settings.limits.message_size
    request = sys.stdin.buffer.read(limit + 1) if body == "-" else os.fsencode(body)
    if len(request) > limit:
        stop(f"The request is over the message_size limit of {limit:,} bytes.", ExitCode.USAGE)
    try:
        with Client(opened, Observer()) as client:
            if not transactional:
                return _print(
                    client.call(address, request, key=key, headers=headers, format="bytes", timeout=seconds)
                )
            with client.transaction(seconds) as transaction:
                _print(transaction.call(address, request, key=key, headers=headers, format="bytes"))
                if rollback:
                    transaction.rollback()
    except TransactionError as error:
        stop(str(error), error.exit_code)
    return say("Rolled back." if rollback else "Committed.", err=True)


def _print(reply: bytes | None) -> None:
    from syncpoint.adapter import Message
    from syncpoint.cli.printing import print_bodies

    print_bodies([Message(reply)])


def resolve(
    transaction: Annotated[str, typer.Argument(metavar="TRANSACTION", help="Its id, as status shows it.")],
    commit: Annotated[
        bool, typer.Option("--commit", help="Write its work, or try parked work again.")
    ] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Drop its work for good.")] = False,
    project: ProjectOption = None,
) -> None:
    """Decide parked output, or a service's work whose caller is gone for good."""
    from syncpoint.admin.in_doubt import records_of, stuck_parts
    from syncpoint.rpc.protocol import Served
    from syncpoint.rpc.records import services_in_doubt

    if commit == rollback:
        stop("Give either --commit or --rollback.", ExitCode.USAGE)
    opened = open_project(project)
    with about("the state"):
        if part := next((part for part in stuck_parts(opened.database) if part.id == transaction), None):
            return _resolve_part(part, commit, opened, project)
        records = {name: records_of(opened.database, name) for name in services_in_doubt(opened.database)}
        # Every service of this state that has a share in it, so that they cannot be decided apart.
        involved = {
            name: own
            for name, own in records.items()
            if own.shares([transaction])[transaction].state in (Served.STAGED, Served.PARKED)
        }
        if not involved:
            stop(f'No transaction "{transaction}" is in doubt. See: syncpoint status', ExitCode.USAGE)
        with opened.database.exclusively():
            for own in involved.values():
                own.resolve(transaction, commit)
        for name, own in involved.items():
            is_served = _see_through(name, opened, project)
            until = time.monotonic() + (_WRITING_SECONDS if is_served else 0)
            while (share := own.shares([transaction])[transaction]).state is Served.COMMITTED:
                if time.monotonic() > until:
                    break
                time.sleep(0.05)
            if share.state is Served.PARKED:
                stop(f"{name}: it is committed, but its output is parked: {share.reason}.", ExitCode.FAILED)
            later = ". Its work is written when the service next runs" * (share.state is Served.COMMITTED)
            say(f"{name}: {'committed' if commit else 'rolled back'}{later}.")
    return None


def _resolve_part(part: "Part", commit: bool, project: "Project", stated: Path | None) -> None:
    from syncpoint.admin.in_doubt import PROGRAMS
    from syncpoint.client.client import Client
    from syncpoint.engine.control import Observer
    from syncpoint.state.presence import Presence
    from syncpoint.transaction.record import CommitLog, PartState, parts_where

    CommitLog(project.database, part.owner, Presence(project.database)).resolve(part.id, commit)
    if not commit:
        return say(f"{part.owner}: dropped.")
    started, is_served = time.time(), False
    if part.owner == PROGRAMS:
        with Client(project, Observer()) as client:
            client.recover()
    else:
        is_served = _see_through(part.owner, project, stated)
    until = time.monotonic() + (_WRITING_SECONDS if is_served else 0)
    condition = "owner = ? AND (id = ? OR state = ? AND began >= ?)"
    while left := parts_where(
        project.database, condition, part.owner, part.id, PartState.PARKED.value, started
    ):
        if left[0].state is PartState.PARKED:
            stop(f"{part.owner}: it is parked again, as {left[0].id}: {left[0].reason}.", ExitCode.FAILED)
        if time.monotonic() > until:
            return say(f"{part.owner}: it is written when the map next runs.")
        time.sleep(0.05)
    return say(f"{part.owner}: written.")


def _see_through(service: str, project: "Project", stated: Path | None) -> bool:
    """Act on the decision here, unless a server is there to do it."""
    from syncpoint.admin.in_doubt import catch_up
    from syncpoint.api import load_map
    from syncpoint.state import statuses
    from syncpoint.state.identities import all_identities

    identity = next((each for each in all_identities(project.database) if each.name == service), None)
    service, path = (identity.map, str(project.folder / identity.path)) if identity else (service, None)
    if any(
        worker.status in ("running", "retrying")
        for worker in statuses.live_workers(project.database, service)
    ):
        return True
    known = statuses.load(project.database, statuses.Known, service)
    try:
        error = catch_up(
            load_map(path or (known.path if known else service), project=stated or chosen.project).plan
        ).error
    except MapError as unusable:
        error = str(unusable)
    if error:
        say(error, "yellow", err=True)
    return False
