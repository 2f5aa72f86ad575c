"""A project whose state and resources all lie in one scratch folder."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from syncpoint.adapter import Adapter, Capabilities, Resource, Session
from syncpoint.adapter.deferred import DeferredAdmin
from syncpoint.plan.model import Plan
from syncpoint.settings.adapter_settings import installed_adapters
from syncpoint.settings.project import Connector, Project
from syncpoint.testing.cases import Case
from syncpoint.testing.feedback import tables_read_back
from syncpoint.testing.replies import canned_replies
from syncpoint.testing.shapes import answered
from syncpoint.testing.stand_ins.journal import Journal
from syncpoint.testing.stand_ins.queues import Queues, scratch_name
from syncpoint.testing.stand_ins.relay import StandIn
from syncpoint.testing.stand_ins.services import Service
from syncpoint.testing.stand_ins.tables import Tables
from syncpoint.transaction.model import Endpoint


def endpoints_of(plan: Plan) -> Iterator[Endpoint]:
    yield from (card.endpoint for card in plan.inputs.values())
    yield from (card.error_queue.endpoint for card in plan.inputs.values() if card.error_queue)
    yield from (output.end.endpoint for output in plan.outputs.values() if output.end)


class ScratchProject(Project):
    """With a `token`, a broker's stand-in is on that broker, under names that hold the token."""

    is_real = False

    def __init__(self, case: Case, folder: Path, token: str | None) -> None:
        super().__init__(folder)
        self._case, self._real, self._token = case, case.plan.source.project, token
        self.settings = self._real.settings
        self.state.mkdir(parents=True, exist_ok=True)
        self.step: Callable[[str], None] = lambda name: None
        """Told of the steps inside a commit, which the engine does not see."""
        self.queues: dict[str, Queues] = {}
        self.tables: dict[str, Tables] = {}
        self.services: dict[str, Service] = {}

    @property
    def resource_names(self) -> list[str]:
        return self._real.resource_names

    def discover(self, name: str) -> None:
        """A stand-in is what the plan assumed."""

    def connector(self, name: str, files: Path) -> Connector:
        if name not in self._connectors:
            real = self._real.connector(name, files)
            make = {
                "queue": self._queues,
                "table": self._tables,
                "service": self._service,
                "file": self._files,
            }
            self._connectors[name] = make[real.capabilities.kind](real)
        return self._connectors[name]

    def _resource(self, real: Connector, **options: Any) -> Resource[Any]:
        changed = real.resource.options.model_copy(update=options)
        return dataclasses.replace(real.resource, options=changed, state=self.state, store=self.database)

    def _backing(self, real: Connector, url: str, prefix: str = "") -> Connector:
        adapter: Adapter[Any] = installed_adapters()[url.partition(":")[0]].load()()
        options = adapter.options(url=url, prefix=prefix)
        resource = Resource(real.resource.name, options, self.folder, self.state, self.database)
        return Connector(adapter, resource, adapter.capabilities(resource))

    def _stand_in(self, real: Connector, opener: Callable[[], Session], **changes: Any) -> Connector:
        adapter, resource = StandIn(real, opener, **changes), self._resource(real)
        return Connector(adapter, resource, adapter.capabilities(resource))

    def _journal(self, real: Connector, subject: str) -> Journal[Any]:
        return Journal(self.folder / f"{scratch_name(real.resource.name)}.{subject}")

    def _tell_step(self, name: str) -> None:
        self.step(name)

    def _canned_service(self, real: Connector) -> Service:
        name, outputs = real.resource.name, self._case.plan.outputs.values()
        formats = {
            o.end.card.name: o.format
            for o in outputs
            if o.end and answered(o) and o.end.endpoint.resource == name
        }
        journals = self._journal(real, "requests"), self._journal(real, "commits")
        self.services[name] = Service(
            name, formats, canned_replies(self._case, name), *journals, self._tell_step
        )
        return self.services[name]

    def _queues(self, real: Connector) -> Connector:
        name, options = real.resource.name, real.resource.options
        if self._token and real.capabilities.remote:
            prefix = f"{options.prefix}{self._token}."
            backing = replace(real, resource=self._resource(real, prefix=prefix, create=True))
            consumer = f"{self._token}.{self._case.plan.name}"
        else:
            backing = self._backing(real, f"local://{scratch_name(name)[-12:]}")
            consumer = self._case.plan.name
        names, answers = self._journal(real, "names"), self._journal(real, "answers")
        service = self._canned_service(real)
        self.queues[name] = Queues(real, backing, consumer, names, service, answers, self._tell_step)
        return self._stand_in(real, self.queues[name].open)

    def _tables(self, real: Connector) -> Connector:
        name = real.resource.name
        file, is_declared = f"{scratch_name(name)}.db", name in self._case.sql
        backing = self._backing(real, f"sqlite:///{file}", real.resource.options.prefix * is_declared)
        read_back = tables_read_back(self._case.plan, name)
        self.tables[name] = Tables(backing, self.folder / file, is_declared, read_back)
        return self._stand_in(real, self.tables[name].open, single_writer=True)

    def _service(self, real: Connector) -> Connector:
        return self._stand_in(real, self._canned_service(real).open)

    def _files(self, real: Connector) -> Connector:
        """The file adapter, below a copy of the folder's path, so that `..` still leads to scratch."""
        resource, root = real.resource, self.folder / "files"
        if isinstance(real.adapter, DeferredAdmin):
            url = f"deferred://{scratch_name(resource.name)}"
            return replace(
                real, resource=dataclasses.replace(self._resource(real, url=url), folder=self.folder)
            )
        folder, prefix = root / real_folder(real).relative_to("/"), resource.options.prefix
        names = [prefix + end.name for end in endpoints_of(self._case.plan) if end.resource == resource.name]
        for name in names:
            if not Path(os.path.normpath(f"{folder}/{name}")).is_relative_to(root):
                raise self._case.fault(f'"{name}" leads above the root folder, so it has no scratch copy.')
        if any(name.startswith("/") for name in names):
            prefix = f"./{prefix}"
        folder.mkdir(parents=True, exist_ok=True)
        local = self._backing(real, "file://", prefix)
        if _is_local(real):
            scratch = dataclasses.replace(self._resource(real, url="file://", prefix=prefix), folder=folder)
            return Connector(local.adapter, scratch, real.capabilities)
        adapter = _RemoteFiles(real, local.adapter)
        return Connector(adapter, dataclasses.replace(local.resource, folder=folder), real.capabilities)


class _RemoteFiles(Adapter[Any]):
    """A local folder, planned as the server that it stands in for."""

    def __init__(self, real: Connector, local: Adapter[Any]) -> None:
        self._real, self._local = real, local

    def capabilities(self, resource: Resource[Any]) -> Capabilities:
        return self._real.capabilities

    def source_capabilities(
        self, resource: Resource[Any], name: str, settings: Mapping[str, Any]
    ) -> Capabilities:
        return self._real.adapter.source_capabilities(self._real.resource, name, settings)

    def open(self, resource: Resource[Any]) -> Session:
        return self._local.open(resource)


def _is_local(connector: Connector) -> bool:
    return bool(connector.resource.options.url.lower().startswith("file://"))


def real_folder(connector: Connector) -> Path:
    """Where a file resource's names start. A server's files get a folder that is named after it."""
    if not _is_local(connector):
        return Path("/remote", scratch_name(connector.resource.name))
    return Path(os.path.abspath(connector.resource.folder / connector.resource.options.url[len("file://") :]))


def path_of(endpoint: Endpoint, name: str | None = None) -> Path:
    prefix: str = endpoint.connector.resource.options.prefix
    return real_folder(endpoint.connector) / (prefix + (endpoint.name if name is None else name))
