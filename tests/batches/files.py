"""Numbered batch files, and a map that passes their rows on."""

import json
import os

from syncpoint.admin.deferred import find_queue, list_deferred
from syncpoint.settings.project import Project

BURSTS = {"card_mode": "burst", "fetch_unit": 10, "adapter_scope": "burst"}


def write_map(space, source, target="local:out", output=None, whole=None, **card):
    cards = {
        "inputs": {"rows": {"from": source, "fields": {"n": "integer"}, **BURSTS, **card}},
        "outputs": {"out": {"to": target, "for": "row in rows", "body": {"n": "=row.n"}, **(output or {})}},
    }
    space.map(json.dumps({"map": "batch", **(whole or {}), **cards}, indent=1))


def csv_of(ns):
    return "n,note\n" + "".join(f"{n},x\n" for n in ns)


def drop(space, name, ns, age=60):
    """Rename a complete file into place, as a careful producer does."""
    draft = space.write("draft", ns if isinstance(ns, str) else csv_of(ns))
    written = draft.stat().st_mtime - age
    os.utime(draft, (written, written))
    (space.folder / name).parent.mkdir(parents=True, exist_ok=True)
    return draft.rename(space.folder / name)


def queue(space):
    return find_queue(Project.find(space.folder))[0]


def submit(space, name, ns, type="payments", **options):
    return queue(space).submit(type, drop(space, name, ns), **options)


def progress(space):
    return [(file["status"], file["records"]) for file in list_deferred(Project.find(space.folder))]


def names(space, folder):
    return sorted(path.name for path in (space.folder / folder).iterdir() if path.is_file())


def checkpoints(space):
    return [key for key in Project.find(space.folder).database.read("") if "checkpoint" in key]


def written(space, target="local:out"):
    if not target.startswith("file:"):
        return space.ns(target)
    lines = (space.folder / target.removeprefix("file:")).read_text().splitlines()
    return list(map(int, lines[1:])) if target.endswith(".csv") else [json.loads(line)["n"] for line in lines]


def run_all(space, **overrides):
    """Run until there is no more work, and return the names of the files in the order taken."""
    taken = []
    while (report := space.run(**overrides)).work:
        assert report.status == "ok", report.error
        taken.append(os.path.basename(report.work))
        assert len(taken) < 50, taken
    assert report.status == "ok", report.error
    return taken


def held_back(report):
    return " ".join(warning.message for warning in report.warnings if warning.code == "held-back")


def span(first, last):
    return list(range(first, last + 1))
