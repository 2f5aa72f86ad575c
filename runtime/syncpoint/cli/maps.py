"""`check` and `explain`: what can be said of a map without a connection."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from syncpoint.cli.common import JsonOption, ProjectOption, chosen, open_project, pairs, say, say_json, stop
from syncpoint.engine.report import ExitCode
from syncpoint.problems import MapError, Problem

if TYPE_CHECKING:
    from syncpoint.api import Map

MapsArgument = Annotated[list[str], typer.Argument(metavar="MAP...", help="Paths or names of maps.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SETTING=VALUE", help="Override a setting: inputs.orders.quantity=5."),
]
_COLORS = {"exactly_once": "green", "at_least_once": "yellow", "may_lose": "red"}


def load(name: str, project: Path | None, overrides: list[str] | None) -> "Map":
    from syncpoint.api import load_map

    return load_map(name, project=project or chosen.project, overrides=pairs(overrides, "--set"))


def expand_folders(names: list[str]) -> list[str]:
    from syncpoint.settings.finding import map_files

    expanded = []
    for name in names:
        inside = [str(path) for path in map_files(Path(name))] if Path(name).is_dir() else [name]
        if not inside:
            stop(f"{name}: there is no map in this folder.", ExitCode.USAGE)
        expanded += inside
    return expanded


def check(
    maps: Annotated[
        list[str] | None, typer.Argument(metavar="[MAP]...", help="Maps or folders. Default: the project's.")
    ] = None,
    overrides: SetOption = None,
    project: ProjectOption = None,
) -> None:
    """Report every fault in maps. Opens no connection."""
    problems: dict[Problem, None] = {}
    for name in expand_folders(maps or [str(open_project(project).folder)]):
        try:
            loaded = load(name, project, overrides)
            loaded.plan.source.project.check_resources()
        except MapError as error:
            problems |= dict.fromkeys(error.problems)
            continue
        for caution in loaded.cautions:
            say(f"{caution.place}: warning: {caution.message}", "yellow")
        say(f"{loaded.name}: ok", "green")
    if problems:
        stop("\n".join(map(str, problems)), ExitCode.USAGE)


def explain(
    map: Annotated[str, typer.Argument(metavar="MAP", help="The path or name of a map.")],
    as_json: JsonOption = False,
    overrides: SetOption = None,
    project: ProjectOption = None,
) -> None:
    """Show a map's transactions, commit order and guarantees."""
    loaded = load(map, project, overrides)
    if as_json:
        return say_json(loaded.explain())
    plan = loaded.plan
    say(plan.name)
    say("\nTransactions")
    for number, transaction in enumerate(plan.transactions, 1):
        timeout = f", timeout {transaction.timeout:g}s" if transaction.timeout else ""
        on_failure = ", commits on failure" if transaction.on_failure == "commit" else ""
        say(f"  {number}. {', '.join(transaction.cards)}  ({transaction.scope} scope{timeout}{on_failure})")
    say("\nCommit order")
    for scope, when in (("card", "at once"), ("burst", "after each burst"), ("map", "when the run ends")):
        for link in plan.links:
            writes = [f"write {end}" for end in link.destinations]
            reads = [f"consume {card.endpoint}" for card in link.inputs if card.consumed]
            if link.scope == scope and (writes or reads):
                together = " in one commit" if len(writes + reads) > 1 else ""
                markers = ", with markers" if link.markers else ""
                say(f"  {when}: {', '.join(writes + reads)}{together}{markers}")
    say("\nDelivery")
    for pair in plan.delivery:
        say(f"  {pair.input} -> {pair.output}: {pair.guarantee}", _COLORS[pair.guarantee])
        say(f"      {pair.reason}\n      {pair.crash}")
    return None
