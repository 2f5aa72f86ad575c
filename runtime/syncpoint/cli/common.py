"""What every command shares: the project option, printing, and turning errors into exit codes."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from syncpoint.engine.report import ExitCode
from syncpoint.problems import MapError

if TYPE_CHECKING:
    from syncpoint.settings.project import Project

ProjectOption = Annotated[
    Path | None,
    typer.Option(
        "--project",
        envvar="SYNCPOINT_PROJECT",
        metavar="PATH",
        help="The project file or its folder. Default: the nearest syncpoint.yaml.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AddressArgument = Annotated[
    str, typer.Argument(metavar="ADDRESS", help="resource:name, such as local:orders.")
]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass
class _Chosen:
    """`--project` may stand before the command or after it."""

    project: Path | None = None
    opened: "Project | None" = None


chosen = _Chosen()


def open_project(stated: Path | None) -> "Project":
    from syncpoint.settings.project import Project

    chosen.opened = Project.find(stated=stated or chosen.project)
    return chosen.opened


def printable(text: str) -> str:
    """Message data must not be able to steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "", color: str | None = None, err: bool = False) -> None:
    typer.secho(printable(text), fg=color, err=err)


def say_json(value: Any) -> None:
    from syncpoint.formats import to_json

    sys.stdout.buffer.write(to_json(value) + b"\n")
    sys.stdout.buffer.flush()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def stop(message: str, code: ExitCode) -> NoReturn:
    say(chosen.opened.redact(message) if chosen.opened else message, "red", err=True)
    sys.exit(int(code))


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


@contextmanager
def about(address: str) -> Iterator[None]:
    """Names the address in any error from working on it."""
    from syncpoint.adapter import AdapterError
    from syncpoint.engine.failure import resource_failure
    from syncpoint.plan.addresses import BadAddress

    try:
        yield
    except BadAddress as error:
        stop(str(error) if "://" in address else f"{address}: {error}", ExitCode.USAGE)
    except AdapterError as error:
        failure = resource_failure(address, error)
        stop(str(failure), failure.exit_code)


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except MapError as error:
        stop(str(error), ExitCode.USAGE)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar puts its own stream in that place.
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


def start_logging() -> None:
    log = logging.getLogger("syncpoint")
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
