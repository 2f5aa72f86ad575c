"""The project file: resources, the state folder and limits."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import msgspec
from pydantic import BaseModel, SecretStr

from syncpoint.adapter import Adapter, Capabilities, Resource, strike
from syncpoint.adapter.striking import SHORT, without_file_secrets
from syncpoint.problems import MapError, Place, Problem, did_you_mean
from syncpoint.settings.adapter_settings import installed_adapters
from syncpoint.settings.binding import Bound, bind, fill_variables, find_setting, setting_of
from syncpoint.settings.document import Node, read_document
from syncpoint.settings.document import shown_path as shown_path
from syncpoint.settings.environments import (
    OVERLAY,
    chosen_environment,
    environments_of,
    laid_over,
    no_overlay,
    overlay_path,
)
from syncpoint.settings.models import ProjectFile
from syncpoint.settings.snapshot import read_file
from syncpoint.state import open_state
from syncpoint.state.history import Retention

PROJECT_FILE = "syncpoint.yaml"
STATE_FOLDER = ".syncpoint"
BUILT_IN = {"local": "local://", "file": "file://", "deferred": "deferred://"}
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://")
_PASSWORDS = re.compile(r"://[^:/@]*:(.+)@|[?&]\w*password=([^&]+)")


class Connector(msgspec.Struct, frozen=True):
    """A resource with the adapter that reaches it."""

    adapter: Adapter[Any]
    resource: Resource[Any]
    capabilities: Capabilities


class Project:
    is_real = True
    """False for the scratch project of a test."""

    def __init__(self, folder: Path, bound: Bound[ProjectFile] | None = None, env: str | None = None) -> None:
        self.folder, self.env = folder, env
        self.file = folder / PROJECT_FILE
        self.settings = bound.settings if bound else ProjectFile()
        self._state_url = self.settings.state if "://" in self.settings.state else None
        is_stated = "state" in self.settings.model_fields_set and not self._state_url
        default = f"{STATE_FOLDER}.{env}" if env else STATE_FOLDER
        self.state = folder / (self.settings.state if is_stated else default)
        """The state folder. With a shared state it still holds what belongs to this machine."""
        self.database = open_state(self.state, self._state_url)
        self.alerts_place = bound.place("alerts", "to") if bound else Place(PROJECT_FILE)
        self.retention = Retention(self.settings.history.runs, self.settings.history.age)
        self._declared: dict[str, Node] = self.settings.resources
        self._connectors: dict[str, Connector] = {}

    @classmethod
    def find(cls, start: Path | None = None, stated: Path | None = None, env: str | None = None) -> Self:
        """The stated project, else the nearest above `start` (a map's folder) or the working directory.

        Without `env`, SYNCPOINT_ENV names the environment. Empty text means none.
        """
        if stated:
            return cls.load(stated / PROJECT_FILE if stated.is_dir() else stated, env)
        start = (start or Path.cwd()).absolute()
        for folder in (start, *start.parents, Path.cwd(), *Path.cwd().parents):
            if (folder / PROJECT_FILE).is_file():
                return cls.load(folder / PROJECT_FILE, env)
        if name := chosen_environment(env):
            message = f'the environment "{name}" is laid over a project file, and there is none here.'
            raise MapError([Problem(Place(shown_path(start / PROJECT_FILE)), message)])
        return cls(start)

    @classmethod
    def _read(cls, path: Path, problems: list[Problem]) -> Node:
        return read_document(path, shown_path(path), problems)

    @classmethod
    def _read_all(cls, path: Path, env: str | None, problems: list[Problem]) -> Node:
        root = cls._read(path, problems)
        beside = OVERLAY.fullmatch(path.name) if path.with_name(PROJECT_FILE).is_file() else None
        if beside and not setting_of(read_document(path, shown_path(path), []), "state"):
            message = (
                f"as a project, this file would share the state of {PROJECT_FILE}. "
                f'Use "--env {beside[1]}" in place of --project, or give the file a "state".'
            )
            raise MapError([Problem(Place(shown_path(path)), message)])
        if not env:
            return root
        try:
            read_file(overlay_path(path, env))
        except FileNotFoundError:
            raise no_overlay(path, env) from None
        except OSError:
            pass  # Reading it says why.
        return laid_over(root, cls._read(overlay_path(path, env), problems), problems)

    @classmethod
    def load(cls, path: Path, env: str | None = None) -> Self:
        problems: list[Problem] = []
        env = chosen_environment(env)
        bound = bind(ProjectFile, cls._read_all(path, env, problems), "the project", problems)
        for name, node in bound.settings.resources.items() if bound else ():
            if name in BUILT_IN:
                problems.append(Problem(node.name_place, f'"{name}" is built in. Choose another name.'))
            elif not re.fullmatch(r"[\w.-]+", name):
                message = 'the name of a resource takes only letters, digits, "-", "_" and ".".'
                problems.append(Problem(node.name_place, message))
        if bound and re.match(r"(?!postgres(ql)?://).*://", bound.settings.state):
            problems.append(Problem(bound.place("state"), '"state" must be a folder or a postgresql:// URL.'))
        if problems:
            raise MapError(problems)
        project = cls(path.absolute().parent, bound, env)
        project.file = path.absolute()
        return project

    def describe_environment(self) -> str | None:
        """None if the project has no environments."""
        state = "a PostgreSQL database" if self._state_url else shown_path(self.state)
        if self.env:
            return (
                f"{self.env}, from {shown_path(overlay_path(self.file, self.env))}. The state is in {state}."
            )
        if others := environments_of(self.file):
            return f"none. The state is in {state}. With --env, choose from: {', '.join(others)}."
        return None

    @property
    def resource_names(self) -> list[str]:
        return [*BUILT_IN, *self._declared]

    def connector(self, name: str, files: Path) -> Connector:
        """`files` is where `file:` paths start. A resource is read only when it is used, so that a map
        needs no variable of another map's broker."""
        if name == "file":
            return self._bind(name, Node(BUILT_IN[name], Place(name)), files)
        if name not in self._connectors:
            node = self._declared.get(name) or Node(BUILT_IN[name], Place(name))
            self._connectors[name] = self._bind(name, node, self.folder)
        return self._connectors[name]

    def scheme_of(self, name: str) -> str | None:
        """As far as it can be told without reading the resource's options."""
        node = self._declared.get(name) or Node(BUILT_IN.get(name, ""), Place(name))
        url = setting_of(node, "url") or node
        scheme = _SCHEME.match(fill_variables(str(url.value), url.place, []).lower())
        return scheme[1] if scheme else None

    def check_resources(self) -> None:
        problems = []
        for name in self._declared:
            try:
                self.connector(name, self.folder)
            except MapError as error:
                problems += error.problems
        if problems:
            raise MapError(problems)

    def discover(self, name: str) -> None:
        """Replace what was assumed of a server by what it says of itself. Raises AdapterError."""
        known = self._connectors[name]
        resource = known.adapter.discover(known.resource)
        self._connectors[name] = Connector(known.adapter, resource, known.adapter.capabilities(resource))

    def redact(self, text: str) -> str:
        """Strike every secret of the resources in use from a text."""
        owners = [known.resource.options for known in list(self._connectors.values())]
        secrets = {secret for options in owners for secret in _secrets(options)}
        secrets.update(_passwords(self._state_url or ""))
        # This text is mostly our own. To strike a count or a line number from it would only mislead.
        text = strike((s for s in secrets if len(s) > SHORT or (len(s) > 2 and not s.isdigit())), text)
        return without_file_secrets(text)

    def _bind(self, name: str, node: Node, folder: Path) -> Connector:
        if not isinstance(node.value, dict):
            node = Node({"url": node}, node.place, key_place=node.key_place)
        assert isinstance(node.value, dict)
        url = node.value.get(find_setting(node.value, "url") or "")
        if url is None or not isinstance(url.value, str):
            raise MapError([Problem(node.name_place, f'resource "{name}" needs a "url".')])
        problems: list[Problem] = []
        scheme = _SCHEME.match(fill_variables(url.value, url.place, problems).lower())
        if not problems and (not scheme or scheme[1] not in installed_adapters()):
            hint = did_you_mean(scheme[1], installed_adapters()) if scheme else ""
            schemes = ", ".join(f"{known}://" for known in sorted(installed_adapters()))
            message = f'the URL of resource "{name}" must start with one of {schemes}.{hint}'
            problems.append(Problem(url.place, message))
        if problems or not scheme:
            raise MapError(problems)
        adapter: Adapter[Any] = installed_adapters()[scheme[1]].load()()
        bound = bind(adapter.options, node, f'resource "{name}"', problems)
        if problems or not bound:
            raise MapError(problems)
        resource = Resource(name, bound.settings, folder, self.state, self.database)
        return Connector(adapter, resource, adapter.capabilities(resource))


def _passwords(url: str) -> Iterator[str]:
    for password in filter(None, (part for found in _PASSWORDS.findall(url) for part in found)):
        # With guest:guest, a gap where the user's name should be would give the password away.
        if len(password) > SHORT or url.count(password) == 1:
            yield from (password, unquote(password))


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, dict):
        for item in value.values():
            # Such as headers, where a short value is more often a version or a flag.
            yield from (secret for secret in _secrets(item) if len(secret) > SHORT)
    elif isinstance(value, BaseModel):
        for name, item in value:
            if name == "url":
                yield from _passwords(item)
            else:
                yield from _secrets(item)
