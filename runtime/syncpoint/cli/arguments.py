"""The arguments that several commands take, and how they are read."""

import re
from typing import Annotated

import typer

from syncpoint.cli.exits import stop
from syncpoint.exit_codes import ExitCode

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AddressArgument = Annotated[
    str, typer.Argument(metavar="ADDRESS", help="resource:name, such as local:orders.")
]


def pairs(given: list[str] | None, option: str) -> dict[str, str]:
    for text in given or ():
        if "=" not in text[1:]:
            stop(f'{option} takes NAME=VALUE, not "{text}".', ExitCode.USAGE)
    return dict(text.split("=", 1) for text in given or ())


def how_many(text: str) -> int | None:
    if text.lower() == "all":
        return None
    if not re.fullmatch("[0-9]{1,18}", text) or not int(text):
        stop(f'-n takes "all" or a whole number above 0, not "{text}".', ExitCode.USAGE)
    return int(text)


def duration(text: str, option: str) -> float:
    from syncpoint.adapter.options import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        stop(f"{option}: {error}.", ExitCode.USAGE)
