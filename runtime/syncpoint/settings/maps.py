"""Reading a map file, with its overrides, shorthand, schemas and functions."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from syncpoint.formats.registry import schema_readers
from syncpoint.problems import MapError, Place, Problem, did_you_mean
from syncpoint.rules import Definitions, load_functions
from syncpoint.settings.acknowledging import with_acknowledgements
from syncpoint.settings.binding import Bound, bind, entries_of, fill_variables, find_setting, fold, setting_of
from syncpoint.settings.document import Node, read_document
from syncpoint.settings.environments import OVERLAY
from syncpoint.settings.including import Defined, collect_blocks
from syncpoint.settings.models import Limits, MapFile
from syncpoint.settings.params import override_of, read_params
from syncpoint.settings.project import Project, shown_path
from syncpoint.settings.snapshot import read_file
from syncpoint.state.identities import Identity

_FLAGS = {
    "-QTY": "quantity",
    "-LSN": "listen",
    "-TT": "transaction_timeout",
    "-M": "caller_mode",
    "-EQN": "error_queue",
    "-CID": "correlation_id",
    "-MID": "message_id",
}
_CALLER_MODES = {"C": "client", "S": "server"}


class FormatSchema(msgspec.Struct, frozen=True):
    """A `schema` that is for the card's format to read."""

    path: str


class MapSource(msgspec.Struct, frozen=True):
    """All that a plan is made from."""

    path: Path
    project: Project
    bound: Bound[MapFile]
    functions: Mapping[str, Callable[..., Any]]
    schemas: Mapping[str, Any]
    """By card: a JSON Schema, or a FormatSchema."""
    problems: tuple[Problem, ...]
    """Faults found so far. The plan adds its own, so that one `check` shows them all."""
    known_as: Identity | None = None
    """Set by a run, if the state knows the map or its cards by other names."""
    defined: Defined = {}
    """The blocks, as their files state them."""
    definitions: Definitions = msgspec.field(default_factory=Definitions)
    """The params. The plan adds the blocks."""

    @property
    def name(self) -> str:
        return self.bound.settings.map or self.path.stem

    @property
    def identity(self) -> str:
        """What its stored work goes by."""
        return self.known_as.name if self.known_as else self.name

    def card_identity(self, card: str) -> str:
        return self.known_as.cards[card][1] if self.known_as else card

    @property
    def limits(self) -> Limits:
        own = self.bound.settings.limits
        return self.project.settings.limits.model_copy(
            update={name: getattr(own, name) for name in own.model_fields_set} if own else None
        )


def read_map(
    path: Path, project: Project, overrides: Mapping[str, str], params: Sequence[Node] = ()
) -> MapSource:
    """`params` are those of a test. They win over the map's, and `overrides` over them."""
    problems: list[Problem] = []
    root = read_document(path, shown_path(path), problems)
    _refuse_other_files(path, root)
    for card in entries_of(setting_of(root, "inputs")).values():
        _expand_command(entries_of(card), problems)
    for route, value in overrides.items():
        if not _is_param(route):
            _override(root, route, value, problems)
    bound = bind(MapFile, root, "the map", problems, project.scheme_of)
    if bound is None:
        raise MapError(problems)
    bound = with_acknowledgements(bound, problems)
    settings, folder = bound.settings, path.absolute().parent
    functions: Mapping[str, Callable[..., Any]] = {}
    schemas = {}
    try:
        if settings.functions:
            functions = load_functions(folder / settings.functions, bound.place("functions"), read_file)
        for name, owner in (*settings.inputs.items(), *settings.outputs.items()):
            if owner.json_schema:
                schemas[name] = _read_schema(owner.json_schema, folder, problems)
    except MapError as error:
        raise MapError([*problems, *error.problems]) from None
    defined = collect_blocks(bound, project.settings.include, problems)
    stated = (project.settings.params, settings.params)
    earlier = read_params(stated, params, []) if any(map(_is_param, overrides)) else {}
    changes = [override_of(route, value, earlier) for route, value in overrides.items() if _is_param(route)]
    definitions = Definitions(params=read_params(stated, [*params, *changes], problems))
    return MapSource(
        path.absolute(), project, bound, functions, schemas, tuple(problems), None, defined, definitions
    )


def _is_param(route: str) -> bool:
    return fold(route.partition(".")[0]) == "params"


def _refuse_other_files(path: Path, root: Node) -> None:
    if setting_of(root, "inputs") or setting_of(root, "outputs"):
        return
    if overlay := OVERLAY.fullmatch(path.name):
        message = f'this is an environment, not a map. Name a map, and add "--env {overlay[1]}".'
    elif setting_of(root, "define"):
        message = 'this file has blocks and no "outputs", so it is not a map. Name a map that includes it.'
    else:
        return
    raise MapError([Problem(Place(shown_path(path)), message)])


def _override(root: Node, route: str, value: str, problems: list[Problem]) -> None:
    place = Place(f"--set {route}")
    *owners, last = route.split(".")
    node = root
    for depth, step in enumerate([*owners, last]):
        if not isinstance(node.value, dict):
            problems.append(Problem(place, f'"{owners[depth - 1] if depth else route}" holds no settings.'))
            return
        # A copy, since an alias may share the mapping with another card.
        entries = node.value = dict(node.value)
        is_card = depth == 1 and fold(owners[0]) in ("inputs", "outputs")
        if is_card and step not in entries:
            problems.append(Problem(place, f'there is no card "{step}".{did_you_mean(step, entries)}'))
            return
        key = step if step in entries or depth > 2 else find_setting(entries, step) or step
        if depth == len(owners):
            entries[key] = Node(value, place, plain=True)
        else:
            old = entries.get(key) or Node({}, place)
            node = entries[key] = Node(old.value, old.place, key_place=old.key_place)


def _expand_command(card: dict[str, Node], problems: list[Problem]) -> None:
    node = card.get(key := find_setting(card, "command") or "")
    if node is None or not isinstance(node.value, str):
        return None
    del card[key]

    def report(message: str) -> None:
        problems.append(Problem(node.place, message))

    try:
        words = shlex.split(node.value)
    except ValueError:
        return report("the command has a quote that is never closed.")
    for flag, value in zip(words[::2], [*words[1::2], ""], strict=False):
        setting = _FLAGS.get(flag.upper())
        if setting is None:
            return report(f'unknown flag "{flag}" in the command. The flags are: {" ".join(_FLAGS)}.')
        if not value or value.upper() in _FLAGS:
            return report(f"{flag} needs a value.")
        if find_setting(card, setting):
            report(f'{flag} repeats "{setting}". Remove one of them.')
        elif setting == "error_queue" and (source := card.get(find_setting(card, "from") or "")):
            resource = fill_variables(str(source.value), source.place, problems).partition(":")[0]
            card[setting] = Node(f"{resource}:{value}", node.place)
        else:
            modes = _CALLER_MODES if setting == "caller_mode" else {}
            card[setting] = Node(modes.get(value.upper(), value), node.place)
    return None


def _read_schema(node: Node, folder: Path, problems: list[Problem]) -> Any:
    if not isinstance(node.value, str):
        return node.data()
    stated = fill_variables(node.value, node.place, problems)
    if schema_readers(stated):
        return FormatSchema(stated)
    path = folder / stated
    try:
        content = read_file(path)
    except OSError:
        raise MapError([Problem(node.place, f"there is no schema file {shown_path(path)}.")]) from None
    if path.suffix.lower() != ".json":
        return read_document(path, shown_path(path), problems).data()
    try:
        return msgspec.json.Decoder(float_hook=Decimal).decode(content.decode("utf-8-sig"))
    except ValueError as error:
        raise MapError([Problem(node.place, f"{shown_path(path)} is not JSON: {error}.")]) from None
