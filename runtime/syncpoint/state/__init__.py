"""What the engine remembers between runs."""

from pathlib import Path

from syncpoint.state.database import Database
from syncpoint.state.folder import FolderState


def open_state(folder: Path, url: str | None = None) -> Database:
    """Connects only when it is first used."""
    if url is None:
        return FolderState(folder)
    from syncpoint.state.shared import SharedState

    return SharedState(url)
