"""The project that a command works in."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
