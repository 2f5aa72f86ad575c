"""From a YAML tree to a settings model: forgiving spelling, filling in variables, placing every error."""

import re
import types
import typing
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from pydantic import BaseModel, SecretStr, ValidationError
from pydantic.fields import FieldInfo

from syncpoint.adapter.striking import without_file_secrets
from syncpoint.formats.settings import FormatSettings
from syncpoint.problems import Place, Problem, did_you_mean
from syncpoint.settings.adapter_settings import SchemeOf, all_models, own_model
from syncpoint.settings.document import Node
from syncpoint.settings.format_settings import format_choices, formats_settings
from syncpoint.settings.models import Card, InputCard, TakesVariables, Unread, stated_fields
from syncpoint.settings.variables import IN_RULE, note_variables
from syncpoint.settings.variables import fill_variables as fill_variables

ModelT = TypeVar("ModelT", bound=BaseModel)
Route = tuple[str | int, ...]

_NAME_AND_VALUE = re.compile(r"([^:=\s]*[:=\s]).+", re.DOTALL)
_EXPECTED = {
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
    "bool_parsing": "expected true or false",
    "string_type": "expected one value, not a list or mapping",
    "dict_type": "expected a mapping",
    "model_type": "expected a mapping of settings",
    "list_type": "expected a list",
    "too_short": "expected at least one entry",
}
_GROUPS = {"inputs": "input", "outputs": "output", "tests": "test", "define": "block"}


class KeepsNull:
    """Marks an Unread setting for which null is a value, and not the same as leaving it out."""


def fold(word: str) -> str:
    """The form in which setting names and keywords are compared."""
    return unicodedata.normalize("NFKC", word).lower().replace("_", "").replace("-", "")


def find_setting(mapping: Mapping[str, Node], name: str) -> str | None:
    """The key that spells this setting."""
    return next((key for key in mapping if fold(key) == fold(name)), None)


def entries_of(node: Node | None) -> dict[str, Node]:
    """Empty unless the node is a mapping."""
    return node.value if node and isinstance(node.value, dict) else {}


def setting_of(node: Node | None, name: str) -> Node | None:
    return entries_of(node).get(find_setting(entries_of(node), name) or "")


def _with_variables(node: Node, typed: bool, problems: list[Problem]) -> Node:
    """A copy with its literal text filled in. With `typed`, a value may become a number or a boolean."""
    value = node.value
    if isinstance(value, list):
        return replace(node, value=[_with_variables(item, typed, problems) for item in value])
    if isinstance(value, dict):
        if find_setting(value, "for") and find_setting(value, "body"):
            return node
        for key, item in value.items():
            if item.plain and item.value == "" and re.search("[:=]", key):
                # As a null it would be left out without a word.
                message = f'"{_without_value(key)}" has no value. Write each entry as name: value.'
                problems.append(Problem(item.name_place, message))
        return replace(
            node, value={key: _with_variables(item, typed, problems) for key, item in value.items()}
        )
    if value.startswith("=") and not value.startswith("=="):
        if found := IN_RULE.search(value):
            message = f'a rule does not fill in {found[0]}. Give it a name under "let", and use that name.'
            problems.append(Problem(node.place, message))
        return node
    if "${" not in value:
        return node
    note_variables(value)
    text = fill_variables(value, node.place, problems)
    # What a variable holds is never a rule.
    escape = "=" if text.startswith("=") and not value.startswith("=") else ""
    plain = typed and node.plain and isinstance(Node(text, node.place, plain=True).data(), int)
    return replace(node, value=escape + text, plain=plain)


class Bound(msgspec.Struct, Generic[ModelT], frozen=True):
    """Settings, with the node that each came from."""

    settings: ModelT
    nodes: Mapping[Route, Node]

    def place(self, *route: str | int) -> Place:
        """Where this setting's value is; if it is not stated, where its owner is named."""
        if route in self.nodes and isinstance(self.nodes[route].value, str):
            return self.nodes[route].place
        while route not in self.nodes:
            route = route[:-1]
        return self.nodes[route].name_place


def bind(
    model: type[ModelT], node: Node, owner: str, problems: list[Problem], scheme_of: SchemeOf | None = None
) -> Bound[ModelT] | None:
    """None if a setting's value is wrong. An unknown setting is a problem, but the rest still binds."""
    binder = _Binder(owner, problems, scheme_of)
    data = binder.convert(node, model, ())
    try:
        settings = model.model_validate(data)
    except ValidationError as error:
        for detail in error.errors(include_url=False):
            binder.report(detail)
        settings = None
    for fault in binder.added_faults:
        binder.report(fault)
    return (
        None if settings is None or binder.unfilled or binder.added_faults else Bound(settings, binder.nodes)
    )


def _parts(annotation: Any) -> Iterator[Any]:
    """The alternatives and metadata of a type."""
    if typing.get_origin(annotation) in (Annotated, typing.Union, types.UnionType):
        for argument in typing.get_args(annotation):
            yield from _parts(argument)
    else:
        yield annotation


def _holds_secret(annotation: Any) -> bool:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return any(_holds_secret(info.annotation) for info in annotation.model_fields.values())
    return annotation is SecretStr or any(map(_holds_secret, typing.get_args(annotation)))


def _without_value(key: str) -> str:
    """YAML reads `{token:abc}` as one key, so a key that is not understood may end in a secret."""
    return _NAME_AND_VALUE.sub(r"\1...", key)


class _Binder:
    def __init__(self, owner: str, problems: list[Problem], scheme_of: SchemeOf | None) -> None:
        self.owner, self.problems, self.scheme_of = owner, problems, scheme_of
        self.nodes: dict[Route, Node] = {}
        self.keywords: dict[Route, list[str]] = {}
        self.secret: set[Route] = set()
        self.unfilled: set[Route] = set()
        self.suggested: set[Route] = set()
        self.added_faults: list[Mapping[str, Any]] = []

    def convert(self, node: Node, annotation: Any, route: Route) -> Any:
        self.nodes[route] = node
        parts = list(_parts(annotation))
        if Unread in parts:
            return node
        if _holds_secret(annotation) or route[-1:] in (("url",), ("state",), ("resources",)):
            self.secret.add(route)
        model = next((p for p in parts if isinstance(p, type) and issubclass(p, BaseModel)), None)
        inner = next((typing.get_args(p)[-1] for p in parts if typing.get_origin(p) in (dict, list)), Any)
        if isinstance(node.value, list):
            return [self.convert(item, inner, (*route, i)) for i, item in enumerate(node.value)]
        if isinstance(node.value, dict):
            if model:
                return self._settings(node.value, model, route)
            if route in self.secret and _holds_secret(inner):
                self._check_names(node.value, route)
            return {key: self.convert(item, inner, (*route, key)) for key, item in node.value.items()}
        if model and node.is_null:
            return {}
        known = len(self.problems)
        text = fill_variables(node.value, node.place, self.problems)
        if len(self.problems) > known:
            self.unfilled.add(route)
        keywords = [word for p in parts if typing.get_origin(p) is Literal for word in typing.get_args(p)]
        self.keywords[route] = [str(word) for word in keywords]
        return next((word for word in keywords if fold(str(word)) == fold(text)), text)

    def _check_names(self, given: dict[str, Node], route: Route) -> None:
        for key, node in given.items():
            if (name := _without_value(key)) != key:
                message = (
                    f'"{name}" in {self._describe(route)} is not a name. Write each entry as name: value.'
                )
                self.problems.append(Problem(node.name_place, message))
                # The model's own complaint would quote the key.
                self.unfilled.update((route, (*route, key)))

    def _settings(self, given: dict[str, Node], model: type[BaseModel], route: Route) -> dict[str, Any]:
        fields = {info.alias or name: info for name, info in stated_fields(model).items()}
        is_card = issubclass(model, FormatSettings)
        owners, of_adapters = self._add_settings(given, model, fields) if is_card else ({}, set())
        names = {fold(name): name for name in fields}
        data: dict[str, Any] = {}
        for key, node in given.items():
            name = names.get(fold(key))
            if name is None:
                hint = did_you_mean(key, fields)
                self.suggested.update((*route, field) for field in fields if f'"{field}"' in hint)
                hint = hint or f" The settings are: {', '.join(fields)}."
                shown = _without_value(key) if node.is_null or "=" in key else key
                message = f'unknown setting "{shown}" on {self._describe(route)}.{hint}'
                self.problems.append(Problem(node.name_place, message))
            elif name in data:
                line = self.nodes[(*route, name)].name_place.line
                message = f'"{key}" repeats the setting on line {line}. Remove one of them.'
                self.problems.append(Problem(node.name_place, message))
            elif not node.is_null or name == "body" or KeepsNull in fields[name].metadata:
                unread, given_node = Unread in fields[name].metadata, node
                if TakesVariables in fields[name].metadata:
                    given_node = _with_variables(node, name == "properties", self.problems)
                data[name] = self.convert(
                    given_node, Unread if unread else fields[name].annotation, (*route, name)
                )
        if is_card:
            self._check_format(data, owners, route)
        if stated := {name: data.pop(name) for name in list(data) if name in of_adapters}:
            data["for_adapter"] = stated
        return data

    def _add_settings(
        self, given: dict[str, Node], card: type[BaseModel], fields: dict[str, FieldInfo]
    ) -> tuple[dict[str, type[BaseModel]], set[str]]:
        """Add those of adapters and formats to `fields`, until all that the card states are found.

        Returns the model that checks each, and the names of those that are an adapter's.
        """
        owners: dict[str, type[BaseModel]] = {}
        of_adapters: set[str] = set()
        texts = {fold(key): node.value for key, node in given.items() if isinstance(node.value, str)}

        def strange() -> set[str]:
            return set(map(fold, given)).difference(map(fold, fields))

        if not strange():
            return owners, of_adapters
        is_input, scheme_of = issubclass(card, InputCard), self.scheme_of if issubclass(card, Card) else None
        place = next(iter(given.values())).place
        address = fill_variables(texts.get("from") or texts.get("to") or texts.get("call") or "", place, [])
        if scheme_of and (own := own_model(address, scheme_of, is_input)):
            added = {name: info for name, info in own.by_name().items() if name not in fields}
            fields |= added
            owners |= dict.fromkeys(added, own)
            of_adapters.update(added)
        for name, info, owner in formats_settings(strange(), texts, fold):
            if name not in fields:
                fields[name], owners[name] = info, owner
        # The plan says that the card's resource does not support these.
        for other in all_models(is_input) if scheme_of and strange() else ():
            added = {name: info for name, info in other.by_name().items() if name not in fields}
            fields |= added
            of_adapters.update(added)
        return owners, of_adapters

    def _check_format(self, data: dict[str, Any], owners: Mapping[str, type[BaseModel]], card: Route) -> None:
        """Each value by itself. Which format the card has is not known until its resource is."""
        if isinstance(stated := data.get("format"), str):
            choices = format_choices(stated, fold)
            if len(choices) == 1 and fold(choices[0]) == fold(stated):
                data["format"] = choices[0]
            else:
                self.keywords[(*card, "format")] = choices
                self.added_faults.append({"type": "literal_error", "loc": (*card, "format"), "msg": ""})
        for owner in dict.fromkeys(owners[name] for name in data if name in owners):
            try:
                owner.model_validate({name: data[name] for name in data if owners.get(name) is owner})
            except ValidationError as error:
                self.added_faults += [
                    {**detail, "loc": (*card, *detail["loc"])}
                    for detail in error.errors(include_url=False)
                    if len(detail["loc"]) > (detail["type"] == "missing")
                ]

    def _describe(self, route: Route) -> str:
        if len(route) == 2 and route[0] in _GROUPS:
            return f'{_GROUPS[str(route[0])]} "{route[1]}"'
        if route and isinstance(route[-1], int):
            return f"entry {route[-1] + 1} of {self._describe(route[:-1])}"
        return f'"{route[-1]}" of {self._describe(route[:-1])}' if route else self.owner

    def report(self, detail: Mapping[str, Any]) -> None:
        route: Route = detail["loc"]
        if detail["type"] == "missing":
            if route not in self.suggested:
                message = f'{self._describe(route[:-1])} needs "{route[-1]}".'
                self.problems.append(Problem(self.nodes[route[:-1]].name_place, message))
            return
        while route not in self.nodes:
            route = route[:-1]
        if route in self.unfilled or (not route and self.unfilled):
            return
        node, keywords = self.nodes[route], self.keywords.get(route)
        cause = _EXPECTED.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
        cause = without_file_secrets(cause)
        cause, hint = cause.replace("Input should be", "it must be").rstrip("."), ""
        if keywords and detail["type"] == "literal_error":
            cause, hint = "expected " + " or ".join(keywords), did_you_mean(str(node.value), keywords)
        is_scalar = isinstance(node.value, str)
        shown = f' is "{str(node.value)[:60]}"' if is_scalar and route and route not in self.secret else ""
        message = f"{self._describe(route)}{shown}: {cause}.{hint}"
        self.problems.append(Problem(node.place if is_scalar else node.name_place, message))
