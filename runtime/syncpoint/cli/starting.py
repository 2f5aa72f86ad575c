"""`init`: a small project that runs with no broker."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from syncpoint.cli.exits import stop
from syncpoint.cli.terminal import say
from syncpoint.exit_codes import ExitCode

_STARTER = Path(__file__).parent / "starter"
_FIRST_COMMANDS = ("run price-orders.yaml", "peek local:priced", "errors list local:orders.errors", "test")


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Default: here.")] = Path()) -> None:
    """Write a project with a map, data and a test that need no broker."""
    files = sorted(_STARTER.iterdir())
    if taken := [file.name for file in files if (folder / file.name).exists()]:
        stop(
            f"{folder} already has {', '.join(taken)}. Nothing was written; name another folder.",
            ExitCode.USAGE,
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            (folder / file.name).write_bytes(file.read_bytes())
    except OSError as error:
        stop(f"{folder} cannot be written: {error.strerror}.", ExitCode.USAGE)
    say(f"Wrote {', '.join(file.name for file in files)}. Try it:\n")
    if folder != Path():
        say(f"  cd {shlex.quote(str(folder))}")
    for command in _FIRST_COMMANDS:
        say(f"  syncpoint {command}")
