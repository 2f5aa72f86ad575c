"""An adapter for files on a server. A subclass supplies the storage."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any

from syncpoint.adapter import Adapter, AdapterError, Capabilities, Resource, Session, SourceCard, TargetCard
from syncpoint.adapter.cards import OptionsT
from syncpoint.adapter.kit.batch_files.listing import Listing
from syncpoint.adapter.kit.batch_files.names import card_fault, is_pattern
from syncpoint.adapter.kit.batch_files.remote import RemoteStorage
from syncpoint.adapter.kit.batch_files.remote_target import RemoteTarget
from syncpoint.adapter.kit.batch_files.session import BatchSession


class RemoteAdapter(Adapter[OptionsT]):
    library: str
    extra: str
    """What installs the library."""
    caveat: str = ""
    may_repeat: str | None = None

    def __init__(self) -> None:
        self._listings: dict[str, dict[PurePath, Listing]] = {}

    @abstractmethod
    def connect(self, resource: Resource[OptionsT]) -> RemoteStorage: ...

    def capabilities(self, resource: Resource[OptionsT]) -> Capabilities:
        caveat = f"The markers are kept in the state, so records may repeat if that is lost. {self.caveat}"
        return Capabilities(
            kind="file",
            transactional=True,
            savepoints=True,
            markers="exclusive",
            caveat=caveat.strip(),
            may_repeat=self.may_repeat,
        )

    def source_capabilities(
        self, resource: Resource[OptionsT], name: str, settings: Mapping[str, Any]
    ) -> Capabilities:
        return replace(
            self.capabilities(resource),
            work="claimed" if is_pattern(resource.options.prefix + name) else "resumable",
            identity="all",
            card_settings=frozenset({"order_by", "manifest", "settle"}),
        )

    def review(self, resource: Resource[OptionsT], card: SourceCard | TargetCard) -> str | None:
        return _fault(resource.options.prefix, card)

    def open(self, resource: Resource[OptionsT]) -> Session:
        if not find_spec(self.library):
            raise AdapterError(
                f'{self.extra}:// needs one more package. Run: pip install "syncpoint[{self.extra}]"'
            )
        storage = self.connect(resource)
        return RemoteSession(resource, storage, self._listings.setdefault(storage.place, {}))


def _fault(prefix: str, card: SourceCard | TargetCard) -> str | None:
    for name in (prefix + card.name, card.settings.get("manifest") or ""):
        if name.startswith("/") or ".." in name.split("/"):
            return f'"{name}" leads out of the folder in the resource\'s URL. Name a folder above it there.'
    return card_fault(prefix, card)


class RemoteSession(BatchSession):
    def __init__(
        self, resource: Resource[Any], storage: RemoteStorage, listings: dict[PurePath, Listing]
    ) -> None:
        super().__init__(resource, storage, storage.root, listings)
        self._server = storage

    def _fault(self, card: SourceCard | TargetCard) -> str | None:
        return _fault(self._options.prefix, card)

    def _open_target(self, card: TargetCard) -> RemoteTarget:
        return RemoteTarget(self._resource, self._server, card)

    def close(self) -> None:
        super().close()
        self._server.close()
