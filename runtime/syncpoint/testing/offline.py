"""A project as far as it can be known without the variables that lead to its servers."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from syncpoint.adapter import ResourceOptions
from syncpoint.adapter.options import SchemaRegistry
from syncpoint.problems import Problem
from syncpoint.settings.binding import fill_variables, find_setting, fold
from syncpoint.settings.document import Node
from syncpoint.settings.models import InputCard, MapFile, OutputCard
from syncpoint.settings.project import Connector, Project

_NOWHERE = {"local": "local://", "file": "file://", "deferred": "deferred://", "sqlite": "sqlite:///unset.db"}
_GUARDS = {fold("token"), fold("hmac_secret")}
_SIGNS = {
    "postgresql": (
        {"query", "lookup_by", "index_by", "outbound"},
        {"upsert", "delete_when", "replace_by", "statement", "returning"},
    ),
    "https": (set[str](), {"method", "path", "query", "message_errors"}),
}
"""The settings of an input, and of an output, that give a resource's kind away."""


class _NoRegistry(SchemaRegistry):
    """Formats then use the cards' own files, and ask nobody."""

    is_stand_in = True


class OfflineProject(Project):
    """Its connectors are for planning. With `needs_brokers`, those of queues can be opened too."""

    needs_brokers = False
    stated: Mapping[str, str] = {}
    """Schemes, by resource."""
    cards: MapFile | None = None
    guessed: tuple[str, ...] = ()
    """The resources in use whose kind nothing states."""

    @classmethod
    def _read(cls, path: Path, problems: list[Problem]) -> Node:
        root = super()._read(path, problems)
        if isinstance(root.value, dict):
            root.value.pop(find_setting(root.value, "state") or "", None)
        return root

    def _bind(self, name: str, node: Node, folder: Path) -> Connector:
        options = node.value if isinstance(node.value, dict) else {"url": node}
        if (registry := find_setting(options, "schema_registry")) is None:
            return self._bind_known(name, node, options, folder)
        rest = {key: value for key, value in options.items() if key != registry}
        self.stated = {name: "kafka", **self.stated}
        connector = self._bind_known(name, Node(rest, node.place, key_place=node.key_place), rest, folder)
        changed = connector.resource.options.model_copy(
            update={"schema_registry": _NoRegistry(url="http://unset.invalid")}  # type: ignore[call-arg]
        )
        return replace(connector, resource=dataclasses.replace(connector.resource, options=changed))

    def _bind_known(self, name: str, node: Node, options: dict[str, Node], folder: Path) -> Connector:
        known = {key: value for key, value in options.items() if not _is_unset(value)}
        # A port that is open to others cannot be planned without its secret.
        known |= {
            k: Node("not-needed-in-a-test", v.place)
            for k, v in options.items()
            if k not in known and fold(k) in _GUARDS
        }
        url = options.get(find_setting(options, "url") or "")
        if url and _is_unset(url):
            literal = re.match(r"([a-z][a-z0-9+.-]*)://", str(url.value).lower())
            scheme = literal[1] if literal else self.stated.get(name)
            if not scheme:
                self.guessed, scheme, known = (*self.guessed, name), self._guess(name), {}
            known = {key: value for key, value in known.items() if fold(key) not in ("tls", "password")}
            known["url"] = Node(_NOWHERE.get(scheme, f"{scheme}://unset.invalid"), url.place)
        connector = super()._bind(name, Node(known, node.place, key_place=node.key_place), folder)
        if self.needs_brokers and connector.capabilities.keeps_messages:
            return super()._bind(name, node, folder)
        return connector

    def ask_server(self, name: str) -> ResourceOptions:
        """The resource's options, with what its server says of itself. Raises AdapterError."""
        self.discover(name)
        options: ResourceOptions = self._connectors[name].resource.options
        return options

    def learn(self, name: str, options: ResourceOptions) -> None:
        known = self._connectors[name]
        resource = dataclasses.replace(known.resource, options=options)
        self._connectors[name] = Connector(known.adapter, resource, known.adapter.capabilities(resource))

    def _guess(self, name: str) -> str:
        for card in self._cards_on(name):
            for scheme, signs in _SIGNS.items():
                if card.model_fields_set & signs[isinstance(card, OutputCard)]:
                    return scheme
        return "local"

    def _cards_on(self, name: str) -> Iterator[InputCard | OutputCard]:
        if self.cards:
            yield from (card for card in self.cards.inputs.values() if card.address.startswith(f"{name}:"))
            for output in self.cards.outputs.values():
                address = output.to or output.call
                if address and re.match(rf"(=\W*f?\W+)?{re.escape(name)}:", str(address.value)):
                    yield output


def _is_unset(node: Node) -> bool:
    if isinstance(node.value, str):
        problems: list[Problem] = []
        fill_variables(node.value, node.place, problems)
        return bool(problems) and all(problem.is_unset for problem in problems)
    return any(map(_is_unset, node.value.values() if isinstance(node.value, dict) else node.value))
