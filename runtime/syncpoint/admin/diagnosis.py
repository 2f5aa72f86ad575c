"""Checking that resources and the addresses of maps can be reached, without taking or writing anything."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from syncpoint.adapter import AdapterError, SourceCard, TargetCard, Unavailable
from syncpoint.adapter.tables import WORKED_OUT, KnowsColumns
from syncpoint.plan.model import Plan
from syncpoint.plan.stated_parts import block_fields, stated_fields
from syncpoint.settings.project import Connector, Project
from syncpoint.transaction.model import Endpoint

_LEAST_FREE = 16 * 2**20
"""What the log of one queue space takes."""


@dataclass(frozen=True)
class Finding:
    subject: str
    status: str
    """One of "ok", "advice", "bad map", "failed", or an Unavailable's cause."""
    message: str = ""

    @property
    def is_fault(self) -> bool:
        return self.status not in ("ok", "advice")


@dataclass(frozen=True)
class Use:
    """What a map's card does with an address."""

    card: str = ""
    columns: Mapping[str, Any] = field(default_factory=dict)
    is_whole: bool = False
    """Its rows have no other columns."""
    is_call: bool = False


_ANY_USE = Use()


def _fault(subject: str, error: AdapterError, project: Project) -> Finding:
    return Finding(
        subject, error.cause if isinstance(error, Unavailable) else "failed", project.redact(str(error))
    )


class Examination:
    """Looks at each resource and address once, and at no address of a resource that is down."""

    def __init__(self) -> None:
        self._reachable: dict[tuple[Path, str], bool] = {}
        self._seen: set[tuple[object, object]] = set()

    def map(self, plan: Plan) -> Iterator[Finding]:
        project = plan.source.project
        for link in plan.links:
            for card in link.inputs:
                key = card.settings.index_by or []
                names = [name for name in ([key] if isinstance(key, str) else key) if "." not in name]
                use = Use(card.name, dict.fromkeys(names, WORKED_OUT))
                yield from self.address(card.endpoint, replace(card.source_card, keep=True), project, use)
            for end in link.destinations:
                output = next((o for o in plan.outputs.values() if o.destination is end), None)
                use = Use(output.name, *stated_fields(output.settings)) if output else _ANY_USE
                if output and (names := block_fields(output.rules.rules)):
                    use = Use(output.name, dict.fromkeys(names, WORKED_OUT), is_whole=True)
                yield from self.address(end.endpoint, end.card, project, use)
        for output in plan.outputs.values():
            if service := output.service:
                yield from self.address(service.endpoint, service.card, project, Use(is_call=True))

    def state(self, project: Project) -> Iterator[Finding]:
        """Silent if all is well."""
        try:
            project.database.check()
        except AdapterError as error:
            yield _fault("the state", error, project)
        folder = next(path for path in (project.state, *project.state.absolute().parents) if path.exists())
        if (free := shutil.disk_usage(folder).free) < _LEAST_FREE:
            yield Finding("the state", "full", f"the disk of {project.state} has {free:,} bytes free.")

    def resource(self, name: str, project: Project) -> Iterator[Finding]:
        if (project.folder, name) in self._reachable:
            return
        self._reachable[project.folder, name] = False
        yield from self._registry(name, project)
        try:
            connector = _discovered(name, project, Path.cwd())
            connector.adapter.open(connector.resource).close()
            all_advice = connector.adapter.advice(connector.resource)
        except AdapterError as error:
            yield _fault(name, error, project)
            return
        self._reachable[project.folder, name] = True
        if connector.capabilities.remote:
            yield Finding(name, "ok", "connected")
        for advice in all_advice:
            yield Finding(name, "advice", advice)

    def _registry(self, name: str, project: Project) -> Iterator[Finding]:
        from syncpoint.formats.schema_registry.client import Registry

        resource, subject = project.connector(name, Path.cwd()).resource, f"the schema registry of {name}"
        if getattr(resource.options, "schema_registry", None):
            try:
                Registry(resource).check()
            except AdapterError as error:
                yield _fault(subject, error, project)
            else:
                yield Finding(subject, "ok", "connected")

    def address(
        self, endpoint: Endpoint, card: SourceCard | TargetCard, project: Project, use: Use = _ANY_USE
    ) -> Iterator[Finding]:
        yield from self.resource(endpoint.resource, project)
        place = (endpoint.connector.resource.folder, str(endpoint), isinstance(card, SourceCard))
        # Each card on a table has its own columns, keys and query.
        key = (place, repr((card.settings, use)) if endpoint.capabilities.holds_rows else use.is_call)
        is_routed = isinstance(card, TargetCard) and card.routed
        if self._reachable[project.folder, endpoint.resource] and key not in self._seen:
            self._seen.add(key)
            unknown = Finding(str(endpoint), "ok", "its name is a rule, so only a run can try it")
            finding = unknown if is_routed else _examine_address(endpoint, card, project, use)
            if (place, finding) not in self._seen:
                self._seen.add((place, finding))
                yield finding


def _discovered(name: str, project: Project, files: Path) -> Connector:
    if project.connector(name, files).capabilities.assumption:
        project.discover(name)
    return project.connector(name, files)


def _examine_address(
    endpoint: Endpoint, card: SourceCard | TargetCard, project: Project, use: Use
) -> Finding:
    connector = _discovered(endpoint.resource, project, endpoint.connector.resource.folder)
    resource, capabilities = connector.resource, connector.capabilities
    if capabilities.creates_on_use:
        return Finding(str(endpoint), "ok", "exists once it is named")
    try:
        if isinstance(card, TargetCard):
            card.format.examine(card.name)
    except AdapterError as error:
        return _fault(str(endpoint), error, project)
    looking_only = replace(resource, options=resource.options.model_copy(update={"create": False}))
    try:
        with closing(connector.adapter.open(looking_only)) as session:
            opened = session.source(card) if isinstance(card, SourceCard) else session.target(card)
            faults = (
                opened.column_faults(use.columns, use.is_whole) if isinstance(opened, KnowsColumns) else ()
            )
    except AdapterError as error:
        finding = _fault(str(endpoint), error, project)
        if finding.status == "missing" and resource.options.create and capabilities.keeps_messages:
            return Finding(str(endpoint), "ok", "will be created")
        return finding
    if faults:
        return Finding(str(endpoint), "failed", project.redact(f'card "{use.card}": {" ".join(faults)}'))
    if use.is_call:
        return Finding(str(endpoint), "ok", "can be called, but no request was sent")
    if "statement" in card.settings:
        return Finding(str(endpoint), "ok", "its statement compiles, but was not run")
    return Finding(str(endpoint), "ok", "can be read" if isinstance(card, SourceCard) else "can be written")
