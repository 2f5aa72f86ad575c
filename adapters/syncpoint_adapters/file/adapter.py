"""The file adapter and its sessions."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import field_validator

from syncpoint.adapter import (
    Adapter,
    AdapterError,
    Capabilities,
    MarkerLog,
    Resource,
    ResourceOptions,
    Session,
    Source,
    SourceCard,
    Target,
    TargetCard,
)
from syncpoint_adapters.file.folder import SETTLE, FolderSource
from syncpoint_adapters.file.listing import Listing, settled_stamp
from syncpoint_adapters.file.named import NamedSource
from syncpoint_adapters.file.names import card_fault, is_pattern
from syncpoint_adapters.file.source import FileSource
from syncpoint_adapters.file.target import FileTarget

_SCHEME = "file://"


class FileOptions(ResourceOptions):
    @field_validator("url")
    @classmethod
    def _is_a_file_url(cls, url: str) -> str:
        if not url.lower().startswith(_SCHEME) or "\0" in url:
            raise ValueError("expected file://, or file://FOLDER")
        return url


class FileAdapter(Adapter[FileOptions]):
    options = FileOptions

    def __init__(self) -> None:
        self._listings: dict[Path, Listing] = {}

    def capabilities(self, resource: Resource[FileOptions]) -> Capabilities:
        return Capabilities(
            kind="file", remote=False, transactional=True, savepoints=True, markers="exclusive"
        )

    def source_capabilities(
        self, resource: Resource[FileOptions], name: str, settings: Mapping[str, Any]
    ) -> Capabilities:
        return replace(
            self.capabilities(resource),
            work="claimed" if is_pattern(resource.options.prefix + name) else "resumable",
            identity="all",
            card_settings=frozenset({"order_by", "manifest", "settle"}),
        )

    def stamp(self, resource: Resource[FileOptions], card: SourceCard) -> tuple[Hashable, bool] | None:
        name = resource.options.prefix + card.name
        if is_pattern(name):
            return None
        return settled_stamp(_folder(resource) / name, card.settings.get("settle", SETTLE))

    def review(self, resource: Resource[FileOptions], card: SourceCard | TargetCard) -> str | None:
        return card_fault(resource.options.prefix, card)

    def open(self, resource: Resource[FileOptions]) -> Session:
        return FileSession(resource, self._listings)


def _folder(resource: Resource[FileOptions]) -> Path:
    return (resource.folder / resource.options.url[len(_SCHEME) :]).absolute()


class FileSession(Session):
    """Holds one card, which does the work."""

    def __init__(self, resource: Resource[FileOptions], listings: dict[Path, Listing]) -> None:
        self._resource, self._options, self._folder = resource, resource.options, _folder(resource)
        self._listings = listings
        self._card: FileSource | FileTarget | None = None

    def source(self, card: SourceCard) -> Source:
        self._admit(card)
        if is_pattern(self._options.prefix + card.name):
            self._card = FolderSource(self._resource, card, self._folder, self._listings)
        else:
            self._card = NamedSource(self._resource, card, self._folder)
        return self._card

    def target(self, card: TargetCard) -> Target:
        self._admit(card)
        self._card = FileTarget(self._folder, self._options.prefix, card, self._options.deadline)
        return self._card

    def _admit(self, card: SourceCard | TargetCard) -> None:
        if self._card:
            raise AdapterError("a file session holds only one card.")
        if fault := card_fault(self._options.prefix, card):
            raise AdapterError(fault)

    def markers(self, name: str) -> MarkerLog:
        if not isinstance(self._card, FileTarget):
            raise AdapterError("markers are kept beside an output file, and this session has none.")
        return self._card.markers(name)

    def has_markers(self, name: str) -> bool:
        return isinstance(self._card, FileTarget) and self._card.has_markers(name)

    def savepoint(self) -> None:
        if isinstance(self._card, FileTarget):
            self._card.savepoint()

    def restore(self) -> None:
        if isinstance(self._card, FileTarget):
            self._card.restore()

    def prepare(self) -> None:
        if self._card:
            self._card.prepare()

    def commit(self) -> None:
        if self._card:
            self._card.commit()

    def rollback(self) -> None:
        if self._card:
            self._card.rollback()

    def close(self) -> None:
        if self._card:
            self._card.close()

    def work_finished(self) -> None:
        if isinstance(self._card, FileTarget):
            self._card.disown()

    def take_warnings(self) -> list[tuple[str, str]]:
        if not self._card:
            return []
        taken = self._card.warnings[:]
        self._card.warnings.clear()
        return taken
