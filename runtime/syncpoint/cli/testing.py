"""`test` and `crash-test`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from syncpoint.cli.arguments import pairs
from syncpoint.cli.exits import stop
from syncpoint.cli.maps import SetOption
from syncpoint.cli.projects import ProjectOption, chosen
from syncpoint.cli.terminal import counted, say
from syncpoint.exit_codes import ExitCode
from syncpoint.problems import MapError, Problem, did_you_mean

if TYPE_CHECKING:
    from syncpoint.testing.testing import Verdict

OnlyOption = Annotated[
    str | None,
    typer.Option("--only", "-k", metavar="TEXT", help="Only the tests whose name holds this text."),
]
_LABELS = {"passed": ("ok  ", "green"), "failed": ("FAIL", "red"), "invalid": ("BAD ", "red")}
_DIFF_COLORS = {"- ": "red", "+ ": "green"}


def register(app: typer.Typer) -> None:
    app.command()(test)
    app.command("crash-test")(crash_test)


def test(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...", help="Test files, folders or maps. Default: the project's folder."
        ),
    ] = None,
    only: OnlyOption = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML here.")] = None,
    project: ProjectOption = None,
) -> None:
    """Run the tests in *.test.yaml files. Needs no broker, and changes nothing."""
    from syncpoint.testing.junit import junit_xml
    from syncpoint.testing.offline import OfflineProject

    project, verdicts = project or chosen.project, []
    paths = paths or [str(OfflineProject.find(stated=project).folder)]
    for file in dict.fromkeys(file for path in paths for file in _test_files(path, project)):
        for index, verdict in enumerate(_verdicts(file, project, only)):
            if not index:
                say(verdict.file)
            label, color = _LABELS[verdict.status]
            say(f"  {label}  {verdict.name}", color)
            _say_problems(verdict.problems)
            verdicts.append(verdict)
    if not verdicts:
        stop(f'No test has "{only}" in its name.', ExitCode.USAGE)
    totals = Counter[str](verdict.status for verdict in verdicts)
    words = {"passed": "passed", "failed": "failed", "invalid": "could not run"}
    summary = ", ".join(f"{totals[status]:,} {word}" for status, word in words.items() if status in totals)
    code = ExitCode.USAGE if totals["invalid"] else ExitCode.FAILED if totals["failed"] else ExitCode.OK
    say(f"\n{summary}", "red" if code else "green")
    if junit:
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(junit_xml(verdicts))
        except OSError as error:
            stop(f"{junit} cannot be written: {error.strerror}.", ExitCode.USAGE)
    sys.exit(int(code))


def _test_files(wanted: str, project: Path | None) -> list[Path]:
    from syncpoint.settings.finding import TEST_SUFFIXES, find_map
    from syncpoint.testing.cases import files_for, files_under, is_test_file
    from syncpoint.testing.offline import OfflineProject

    path = Path(wanted)
    if path.is_dir():
        found, missing = list(files_under(path)), f"{wanted}: there is no *.test.yaml file in this folder."
    elif is_test_file(path):
        return [path]
    elif wanted.lower().endswith(TEST_SUFFIXES):
        hint = did_you_mean(wanted, map(str, files_under(path.parent)))
        found, missing = [], f"{wanted}: there is no such test file.{hint}"
    else:
        path = find_map(wanted, project, OfflineProject)
        found, missing = (
            files_for(path, project),
            f"{wanted} has no test. Write one in {path.stem}.test.yaml.",
        )
    return found or stop(missing, ExitCode.USAGE)


def _verdicts(file: Path, project: Path | None, only: str | None) -> Iterator["Verdict"]:
    from syncpoint.settings.project import shown_path
    from syncpoint.testing.cases import read_cases
    from syncpoint.testing.testing import Verdict, run_case

    try:
        cases = read_cases(file, project, {}, only)
    except MapError as error:
        yield Verdict(shown_path(file), "reading the tests and their map", "invalid", error.problems)
    else:
        yield from map(run_case, cases)


def _say_problems(problems: Sequence[Problem]) -> None:
    for problem in problems:
        first, *rest = str(problem).split("\n")
        say(f"        {first}")
        for line in rest:
            say(f"          {line}", _DIFF_COLORS.get(line[:2]))


def crash_test(
    map: Annotated[str, typer.Argument(metavar="MAP", help="The path or name of a map, or one test file.")],
    only: OnlyOption = None,
    real_brokers: Annotated[
        bool, typer.Option("--real-brokers", help="Use scratch queues on the project's brokers.")
    ] = False,
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most kills at a step that every burst repeats.")
    ] = 5,
    overrides: SetOption = None,
    project: ProjectOption = None,
) -> None:
    """Kill a map before and after every commit step, and check what `explain` promises."""
    from syncpoint.cli.crash_table import show_crash_test
    from syncpoint.failure import RunFailure
    from syncpoint.testing.cases import read_cases
    from syncpoint.testing.crashing import CrashTest

    project, settings = project or chosen.project, pairs(overrides, "--set")
    files = _test_files(map, project)
    cases = [case for file in files for case in read_cases(file, project, settings, only, real_brokers)]
    cases = [case for case in cases if not case.settings.expect.error]
    if not cases:
        named = f' and has "{only}" in its name' if only else ""
        stop(f"{map} has no test that expects its run to succeed{named}.", ExitCode.USAGE)
    findings, is_complete = [], True
    for case in cases:
        chosen.opened = case.plan.source.project
        try:
            crashes = CrashTest(case, real_brokers, repeats)
            findings += show_crash_test(crashes)
            is_complete = is_complete and not (crashes.steps and crashes.blind_spots)
        except RunFailure as failure:
            stop(str(failure), failure.exit_code)
    if not findings:
        stop("No test gives the map anything to commit, so there was no step to kill it at.", ExitCode.USAGE)
    trials = counted(len(findings), "trial")
    if broken := sum(bool(finding.broken) for finding in findings):
        say(f"A promise was broken in {broken:,} of {trials}.", "red")
        sys.exit(int(ExitCode.FAILED))
    if stuck := sum(finding.is_stuck for finding in findings):
        say(
            f"No promise was seen broken in {trials}, but in {stuck:,} the restart could not finish.",
            "yellow",
        )
    elif not is_complete:
        say(f'No promise was seen broken in {trials}, but see "Not checked" above.', "yellow")
    else:
        say(f"Every promise held in {trials}.", "green")
