"""Trying one rule on messages."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from syncpoint.adapter import Message
from syncpoint.authoring.inputs import Inputs, followed_input
from syncpoint.authoring.reading import BadRequest, Choice, DataFile, Stream, file_stream
from syncpoint.authoring.settings import describe as describe_file
from syncpoint.authoring.tracing import run_facts
from syncpoint.authoring.watching import watched_blocks
from syncpoint.engine.inputs.file_names import file_headers
from syncpoint.engine.inputs.tables import FailedInRule
from syncpoint.engine.outputs.metadata import describe
from syncpoint.engine.state.numbers import Numbers
from syncpoint.formats.exchange import Several
from syncpoint.plan.model import Plan
from syncpoint.problems import MapError, Place
from syncpoint.rules import CardRules, CompiledCard, Rule, Template, compile_card
from syncpoint.rules.probe import Probe, Step, Watched
from syncpoint.rules.scope import CardKind
from syncpoint.rules.syntax import Parsed
from syncpoint.settings.project import Project

_PLACE = Place("rule")
_RUN = re.compile(r"\brun\b")


@dataclass
class Result:
    ordinal: int | None
    where: str | None
    value: Any = None
    error: str | None = None
    steps: Sequence[Step] = ()


class _Context:
    def __init__(self, project: Project, name: str) -> None:
        self.run = {**run_facts(name), "burst": 1}
        self.messages: Sequence[Message] = ()
        self.values: Sequence[Any] = ()
        self.file: Mapping[str, str] = {}
        self._numbers = Numbers(project.database, frozenset())
        self._draws = self._numbers.begin()

    def meta_at(self, card: str, index: int, only: str | None = None) -> Mapping[str, Any]:
        return describe(self.messages[index], 1, self.file)

    def number_at(self, card: str, index: int) -> int:
        return index

    def meta_of(self, item: Any) -> Mapping[str, Any] | None:
        return next((self.meta_at("", n) for n, value in enumerate(self.values) if value is item), None)

    def concat(self, card: str, separator: str) -> str | bytes:
        joined = separator.encode().join(message.body or b"" for message in self.messages)
        return joined.decode(errors="backslashreplace")

    def next_number(self, name: str, start: int, row: int | None) -> int:
        return self._numbers.draw(self._draws, name, start, row)


def _free_names(tree: ast.expr) -> set[str]:
    """Not those that the rule binds itself, as in `sum(message.n for message in messages)`."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return {node.id for node in names} - bound


class Evaluator:
    """Raises MapError if the rule is wrong. With a plan, the rule sees what that map's rules see."""

    def __init__(self, text: str, project: Project, plan: Plan | None, held: ExitStack) -> None:
        marked = text.lstrip().startswith("=")
        self._rule = Rule(text.lstrip()[marked:], Place(_PLACE.file, 1, 1 + marked))
        self._plan, self._held, self._probe = plan, held, Probe()
        self._context = _Context(project, plan.name if plan else "eval")
        held.enter_context(closing(project.database))
        names = _free_names(Parsed(self._rule).tree)
        self.is_for_each, self._is_total = "message" in names, "messages" in names
        self.needs_messages = self.is_for_each or self._is_total
        each = Rule("message in messages", _PLACE) if self.is_for_each else None
        definitions = plan.source.definitions if plan else None
        self._reads_run = bool(names & {"run", *(definitions.blocks_with(_RUN) if definitions else ())})
        rules = CardRules("rule", _PLACE, each, body=self._rule, is_scratch=True, definitions=definitions)
        try:
            compiled = self._compile(rules)
        except MapError:
            # Again with "message" in scope, so that a list of the known names has it.
            self._compile(replace(rules, each=Rule("message in messages", _PLACE)))
            raise
        blocks = watched_blocks(definitions, plan.source) if plan else None
        watched = replace(rules, body=Watched(self._rule, "rule", _PLACE), definitions=blocks)
        self._build, self._reads = compiled.probed(watched, self._probe), compiled.reads - {"messages"}

    def _compile(self, rules: CardRules) -> CompiledCard:
        kinds: dict[str, CardKind] = {"messages": "list"}
        if not self._plan:
            return compile_card(rules, kinds, {})
        for name, card in self._plan.inputs.items():
            if card.is_table:
                is_plain = isinstance(card.settings.index_by, str) and not card.settings.many
                kinds[name] = "index" if is_plain else "lookup"
        return compile_card(rules, kinds, self._plan.source.functions)

    def results(
        self, file: DataFile | None, settings: Mapping[str, Any], follow: str | None, choice: Choice
    ) -> Iterator[Result]:
        plan, data = self._plan, {}
        if plan:
            card = followed_input(plan, follow) if self.needs_messages else None
            inputs = Inputs(plan, {card.name: file} if card and file else {}, self._context.run, self._held)
            data = {name: inputs.table(plan.inputs[name]) for name in self._reads}
            # Only then, since it opens every file input, and one may be on a server.
            if self._reads_run:
                inputs.name_other_files()
        if not self.needs_messages:
            yield from self._run(data, None, [])
            return
        if plan and card and not (file and settings):
            stream = inputs.stream(card)
        elif file:
            described = describe_file(file, settings, "--read", self._held)
            stream = file_stream(described.file, described.format(), self._held)
        else:
            raise BadRequest('the rule reads a message. Name a file, or "-" for standard input.')
        if self._is_total:
            yield from self._run(data, stream, list(choice.pick(stream)))
        else:
            for picked in choice.pick(stream):
                yield from self._run(data, stream, [picked])

    def _run(
        self, data: Mapping[str, Any], stream: Stream | None, picked: Sequence[tuple[int, Message]]
    ) -> Iterator[Result]:
        results, messages, values = [], [], []
        for ordinal, message in picked:
            assert stream
            [value], faults = stream.format.decode([message])
            if faults:
                yield Result(ordinal, stream.locate(message, ordinal), error=faults[0])
                continue
            for each in value if type(value) is Several else [value]:
                results.append(Result(ordinal, stream.locate(message, ordinal)))
                messages.append(message)
                values.append(each)
        if self._is_total and len({result.ordinal for result in results}) < len(picked):
            # A total of the rest would look right.
            return
        self._context.messages, self._context.values = messages, values
        self._context.file = file_headers(stream.path, stream.entry()) if stream and picked else {}
        self._probe.start(lambda row: True)
        try:
            built = self._build({**data, "messages": values}, self._context)
        except FailedInRule as error:
            raise error.failure from None
        rows: dict[int | None, Result] = (
            dict(enumerate(results)) if self.is_for_each else {None: Result(None, None)}
        )
        for row, value in zip(built.rows if self.is_for_each else [None], built.values, strict=False):
            rows[row].value = value
        for fault in built.faults:
            place = "" if fault.place.file == _PLACE.file else f"{fault.place}: "
            rows[fault.row].error = f"{place}{fault.what.rstrip('.')}.{fault.hint}"
        for row, result in rows.items():
            if row in self._probe.rows:
                result.steps = self._probe.rows[row].steps
                yield result


def values_of(template: Template, each: str, data: Mapping[str, Any]) -> list[Any] | None:
    """What a template gives for each item of a `for` over these lists. None if it fails on any."""
    rules = CardRules("draft", _PLACE, Rule(each, _PLACE) if each else None, body=template)
    context: Any = None
    built = compile_card(rules, dict.fromkeys(data, "list"), {}).build(data, context)
    return None if built.faults else built.values
