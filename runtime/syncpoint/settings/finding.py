"""Finding map files by path or by name."""

import os
from collections.abc import Iterator
from pathlib import Path

from syncpoint.problems import MapError, Place, Problem, did_you_mean
from syncpoint.settings.binding import find_setting
from syncpoint.settings.document import read_document
from syncpoint.settings.project import PROJECT_FILE, Project, shown_path

_SUFFIXES = (".yaml", ".yml")
_DEPTH = 3


def map_files(folder: Path, depth: int = _DEPTH) -> dict[Path, str]:
    """The maps in and below a folder, with their names. One that cannot be read counts, so that its
    faults are shown; other YAML files, such as schemas, do not."""
    found = {}
    for path in _yaml_files(folder, depth):
        try:
            settings = read_document(path, shown_path(path), []).value
        except MapError:
            found[path] = path.stem
            continue
        if isinstance(settings, dict) and any(find_setting(settings, name) for name in ("inputs", "outputs")):
            name = settings.get(find_setting(settings, "map") or "")
            found[path] = name.value if name and isinstance(name.value, str) else path.stem
    return found


def _yaml_files(folder: Path, depth: int) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        name = entry.name.lower()
        if name.startswith(".") or name == PROJECT_FILE or name.endswith((".test.yaml", ".test.yml")):
            continue
        if name.endswith(_SUFFIXES):
            yield Path(entry.path)
        elif depth > 1 and entry.is_dir(follow_symlinks=False):
            yield from _yaml_files(Path(entry.path), depth - 1)


def find_map(wanted: str, project: Path | None) -> Path:
    for path in (Path(wanted), *(Path(wanted + suffix) for suffix in _SUFFIXES)):
        if os.path.isfile(path):
            return path
    maps = map_files(Project.find(stated=project).folder)
    matches = [path for path, name in maps.items() if wanted in (name, path.stem)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        message = f"several maps have this name: {', '.join(map(shown_path, matches))}. Give the path."
    else:
        hint = did_you_mean(wanted, [*maps.values(), *map(shown_path, maps)])
        message = f"there is no such map file, and no map of that name.{hint}"
    raise MapError([Problem(Place(wanted), message)])
