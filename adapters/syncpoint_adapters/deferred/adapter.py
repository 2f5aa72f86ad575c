"""The deferred adapter and its sessions."""

from syncpoint.adapter import (
    Adapter,
    AdapterError,
    Capabilities,
    Resource,
    Session,
    Source,
    SourceCard,
    Target,
    TargetCard,
)
from syncpoint.adapter.deferred import DeferredAdmin, DeferredQueue
from syncpoint_adapters.deferred.options import DeferredOptions
from syncpoint_adapters.deferred.queue import Queue
from syncpoint_adapters.deferred.register import type_fault
from syncpoint_adapters.deferred.source import DeferredSource

_NO_OUTPUT = "the deferred queue takes whole files. Write a file, and hand it in with `syncpoint submit`."


class DeferredAdapter(Adapter[DeferredOptions], DeferredAdmin):
    options = DeferredOptions

    def capabilities(self, resource: Resource[DeferredOptions]) -> Capabilities:
        return Capabilities(kind="file", work="claimed", remote=False, identity="all", creates_on_use=True)

    def review(self, resource: Resource[DeferredOptions], card: SourceCard | TargetCard) -> str | None:
        return _NO_OUTPUT if isinstance(card, TargetCard) else type_fault(resource.options.prefix + card.name)

    def open(self, resource: Resource[DeferredOptions]) -> Session:
        return DeferredSession(resource)

    def queue(self, resource: Resource[DeferredOptions]) -> DeferredQueue:
        return Queue(resource)


class DeferredSession(Session):
    def __init__(self, resource: Resource[DeferredOptions]) -> None:
        self._resource = resource
        self._source: DeferredSource | None = None

    def source(self, card: SourceCard) -> Source:
        if self._source:
            raise AdapterError("a deferred session holds only one card.")
        if fault := type_fault(self._resource.options.prefix + card.name):
            raise AdapterError(fault)
        self._source = DeferredSource(self._resource, card)
        return self._source

    def target(self, card: TargetCard) -> Target:
        raise AdapterError(_NO_OUTPUT)

    def prepare(self) -> None:
        if self._source:
            self._source.prepare()

    def commit(self) -> None:
        if self._source:
            self._source.commit()

    def rollback(self) -> None:
        if self._source:
            self._source.rollback()

    def close(self) -> None:
        if self._source:
            self._source.close()

    def take_warnings(self) -> list[tuple[str, str]]:
        if not self._source:
            return []
        taken, self._source.warnings = self._source.warnings, []
        return taken
