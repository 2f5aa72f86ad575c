"""Notes that outlive a killed process. They stay in a private scratch folder, and end with it."""

import io
import os
import pickle
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")


class Journal(Generic[T]):
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, entry: T) -> None:
        file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            os.write(file, pickle.dumps(entry))
        finally:
            os.close(file)

    def read(self) -> list[T]:
        content = self._path.read_bytes() if self._path.exists() else b""
        stream, entries = io.BytesIO(content), []
        while stream.tell() < len(content):
            entries.append(pickle.load(stream))
        return entries
