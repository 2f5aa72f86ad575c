"""Which names a card, and message data, may give a file."""

import os
import re
import stat
from pathlib import Path

from syncpoint.adapter import SourceCard, TargetCard

_CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_LONGEST_PART = 255
_LONGEST_PATH = 4000


def card_fault(prefix: str, card: SourceCard | TargetCard) -> str | None:
    name = prefix + card.name
    if _CONTROL.search(name):
        return "a file name cannot hold control characters."
    if not (isinstance(card, TargetCard) and card.routed) and os.path.basename(name) in ("", ".", ".."):
        return f'"{name}" names no file. Write an address such as file:out/orders.jsonl.'
    return None


def routed_path(folder: Path, start: str, name: str) -> Path:
    """Where a name from message data leads. `folder` is where the card's literal `start` ends.

    Raises ValueError with the reason if it may not be written.
    """
    literal = start[: start.rfind("/") + 1]
    parts = name[len(literal) :].split("/")
    path = folder.joinpath(*parts)
    if _CONTROL.search(name):
        fault = "it holds a control character"
    elif not name.startswith(start) or ".." in parts or (not parts[0] and len(parts) > 1):
        fault = f'it leads out of "{literal or "./"}"'
    elif not all(parts) or "." in parts:
        fault = "a part of it is empty"
    elif any(part.startswith(".") for part in parts[start[len(literal) :].startswith(".") :]):
        fault = "a part of it starts with a dot, which would hide it"
    elif max(len(part.encode()) for part in parts) > _LONGEST_PART or len(bytes(path)) > _LONGEST_PATH:
        fault = "it is too long"
    elif not (fault := obstacle(folder, path)):
        return path
    raise ValueError(f"{name[:200]!r} cannot be a file's name: {fault}.")


def obstacle(folder: Path, path: Path) -> str:
    """What on the disk keeps `path` from being an ordinary file under `folder`; empty if nothing does."""
    here = folder
    for part in path.relative_to(folder).parts:
        here /= part
        try:
            mode = os.lstat(here).st_mode
        except FileNotFoundError:
            break
        if stat.S_ISLNK(mode):
            return f'"{part}" is a symbolic link'
        if here == path and not stat.S_ISREG(mode):
            return f'"{part}" is not an ordinary file'
        if here != path and not stat.S_ISDIR(mode):
            return f'"{part}" is not a folder'
    return ""
