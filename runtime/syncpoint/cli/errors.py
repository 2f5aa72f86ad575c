"""`errors`: list, show, redrive and drop."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from syncpoint.cli.arguments import AddressArgument, JsonOption, duration, how_many
from syncpoint.cli.exits import about
from syncpoint.cli.projects import ProjectOption, open_project
from syncpoint.cli.queues import CountOption
from syncpoint.cli.terminal import counted, say

if TYPE_CHECKING:
    from syncpoint.adapter import Message
    from syncpoint.admin.errors import Filter

app = typer.Typer(help="Look at an error queue, send its messages back, or drop them.", no_args_is_help=True)

Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Only those whose reason holds this text.")]
MapName = Annotated[
    str | None, typer.Option("--map", metavar="NAME", help="Only those that this map rejected.")
]
Id = Annotated[str | None, typer.Option("--id", metavar="ID", help="Only the message with this id.")]
Older = Annotated[
    str | None, typer.Option(metavar="AGE", help="Only those rejected at least this long ago: 2h.")
]
Newer = Annotated[str | None, typer.Option(metavar="AGE", help="Only those rejected within this time: 10m.")]


def _filter(reason: str | None, map_name: str | None, id: str | None, *ages: str | None) -> "Filter":
    from syncpoint.admin.errors import Filter

    older, newer = (None if age is None else duration(age, "--older-than and --newer-than") for age in ages)
    return Filter(reason, map_name, id, older, newer)


def _look(address: str, project: Path | None, wanted: "Filter", count: str, as_json: bool) -> "list[Message]":
    """The messages that are left to print as text."""
    from syncpoint.admin.access import endpoint_for
    from syncpoint.admin.errors import look
    from syncpoint.cli.printing import print_json

    opened = open_project(project)
    with about(address):
        messages = look(endpoint_for(address, opened), opened, wanted, how_many(count))
    if as_json:
        print_json(messages)
        return []
    say(f"{counted(len(messages), 'message')} on {address}{' matching' if wanted else ''}", err=True)
    return messages


@app.command("list")
def list_errors(
    address: AddressArgument,
    reason: Reason = None,
    map_name: MapName = None,
    id: Id = None,
    older_than: Older = None,
    newer_than: Newer = None,
    count: CountOption = "all",
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """A line for each message: when it failed, in which map, and why."""
    from syncpoint.admin.errors import header
    from syncpoint.engine import rejects

    for message in _look(
        address, project, _filter(reason, map_name, id, older_than, newer_than), count, as_json
    ):
        when = header(message, rejects.FAILED_AT)[:19].replace("T", " ")
        why = " ".join(header(message, rejects.ERROR).split()) or "(no reason given)"
        say(f"{when} UTC  {header(message, rejects.MAP)}  {why}" if when else why)


@app.command()
def show(
    address: AddressArgument,
    reason: Reason = None,
    map_name: MapName = None,
    id: Id = None,
    older_than: Older = None,
    newer_than: Newer = None,
    count: CountOption = "10",
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Each message in full: its reason, headers and body."""
    from syncpoint.cli.printing import print_bodies

    for message in _look(
        address, project, _filter(reason, map_name, id, older_than, newer_than), count, as_json
    ):
        parts = {
            "id": message.id,
            "key": message.key,
            **(message.properties or {}),
            **(message.headers or {}),
        }
        say()
        for name, value in parts.items():
            if value is not None:
                say(f"{name}: {value}", "yellow" if name == "syncpoint-error" else None)
        print_bodies([message])


@app.command()
def redrive(
    address: AddressArgument,
    to: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Send them here, not to their origin.")
    ] = None,
    reason: Reason = None,
    map_name: MapName = None,
    id: Id = None,
    older_than: Older = None,
    newer_than: Newer = None,
    project: ProjectOption = None,
) -> None:
    """Send messages back to where they came from, at least once."""
    from syncpoint.admin import errors
    from syncpoint.admin.access import endpoint_for

    opened, wanted = open_project(project), _filter(reason, map_name, id, older_than, newer_than)
    with about(to or ""):
        target = endpoint_for(to, opened) if to else None
    with about(address):
        count = errors.redrive(endpoint_for(address, opened), opened, wanted, target)
    say(f"Redrove {counted(count, 'message')} from {address}.")


@app.command()
def drop(
    address: AddressArgument,
    reason: Reason = None,
    map_name: MapName = None,
    id: Id = None,
    older_than: Older = None,
    newer_than: Newer = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    project: ProjectOption = None,
) -> None:
    """Delete messages for good."""
    from syncpoint.admin import errors
    from syncpoint.admin.access import endpoint_for

    opened, wanted = open_project(project), _filter(reason, map_name, id, older_than, newer_than)
    if sys.stdin.isatty() and not yes:
        typer.confirm(
            f"Delete {'the matching' if wanted else 'all'} messages on {address}?", abort=True, err=True
        )
    with about(address):
        count = errors.drop(endpoint_for(address, opened), opened, wanted)
    say(f"Dropped {counted(count, 'message')} from {address}.")
