"""Planning an output card."""

import keyword
import re
from collections.abc import Callable, Mapping
from copy import copy
from pathlib import Path
from typing import Literal

from syncpoint.adapter import Format, TargetCard
from syncpoint.adapter.wrapping import Wrappable, layers_of
from syncpoint.formats.bodies import BodyFormat
from syncpoint.formats.registry import unwrapped
from syncpoint.plan.addresses import BadAddress, resolve
from syncpoint.plan.calls import check_call, check_role
from syncpoint.plan.daily_names import is_same_all_day
from syncpoint.plan.doomed_rules import doomed_rules
from syncpoint.plan.empty_files import naming_rules
from syncpoint.plan.field_names import wrong_field_names
from syncpoint.plan.model import Input, Output
from syncpoint.plan.request_paths import PATH_FUNCTIONS, encoded_path
from syncpoint.plan.review import CardReview
from syncpoint.plan.stated_parts import stated_faults
from syncpoint.plan.tables import sparing_deletions
from syncpoint.plan.templates import Templates, is_rule, visible_names
from syncpoint.problems import MapError, did_you_mean
from syncpoint.rules import (
    ABSENT,
    CardRules,
    CompiledCard,
    Rule,
    SizeLimits,
    Template,
    compile_card,
    rejected_card,
)
from syncpoint.settings.binding import fill_variables
from syncpoint.settings.models import OutputCard, Scope
from syncpoint.transaction.model import Destination

Kind = Literal["list", "index", "lookup"]
_RESOURCE = re.compile(r"""(?:=\W*f?["']+)?([\w.-]+:)""")
_PARTS = {
    "key": ("queue", "service"),
    "headers": ("queue", "service"),
    "properties": ("queue", "service"),
    "method": ("service",),
    "path": ("service",),
    "query": ("service",),
}
_EXTENSIONS = re.compile(r"""(?:\.\w+)+(?=["']\s*$)""")
_NO_EXTENSION = (
    "this name does not end in a literal extension, so it does not say the file's format. "
    'Add a "format", such as "format: csv" or "format: json".'
)


def plan_output(
    review: CardReview, settings: OutputCard, inputs: Mapping[str, Input], earlier: Mapping[str, Output]
) -> Output | None:
    """`inputs` and `earlier` lack the cards that could not be planned; their names are still known."""
    check_role(review, settings)
    if settings.call:
        # Requests are built and addressed as any other messages are.
        settings = settings.model_copy(update={"to": settings.call})
    try:
        rules, naming, cards = _compile(review, settings, _is_web_service(review, settings))
    except MapError as error:
        review.problems.extend(error.problems)
        return None
    review.problems.extend(
        doomed_rules(review.source.bound.nodes["outputs", review.name], review.source.functions)
    )
    in_bursts = any(card.card_mode == "burst" for card in review.source.bound.settings.inputs.values())
    integral = in_bursts and settings.card_mode == "integral"
    read = [earlier[name] for name in cards.values() if name in earlier]
    for other in read:
        if other.integral and not integral:
            review.refuse(
                "card_mode",
                f'"{review.name}" is built for every burst, but reads "{other.name}", which is built at the '
                'end. Add "card_mode: integral".',
            )
    driver = cards.get(rules.driver or "", "")
    if driver in inputs and inputs[driver].is_table:
        driver = ""
    root = earlier[driver].root if driver in earlier else rejected_card(driver) or driver or None
    takes = frozenset(name for name in cards.values() if name in inputs).union(*(o.takes for o in read))
    reports = frozenset(filter(None, map(rejected_card, cards.values()))).union(*(o.reports for o in read))
    iterates = settings.each is not None or settings.body is None
    once = not in_bursts or integral
    single = once and not iterates
    if driver in inputs and rules.one_per_row and inputs[driver].endpoint.capabilities.joins_records:
        single = inputs[driver].source_card.format.whole_file and (once or inputs[driver].bursts)
        single = single and not inputs[driver].settings.collect
    moves_bytes = driver in inputs and _may_give_wrapped_bytes(inputs[driver])
    moves_bytes = moves_bytes and not (settings.body or settings.set or settings.format)
    destination, card_format = _plan_destination(review, settings, rules, single, moves_bytes)
    writes_rows = bool(destination and destination.endpoint.capabilities.holds_rows)
    review.problems.extend(stated_faults(review, settings, writes_rows))
    if destination and not writes_rows:
        review.problems.extend(wrong_field_names(review.source, settings, card_format))
    scope = _scope(review, settings, integral)
    if destination and destination.endpoint.capabilities.joins_records:
        resumes = scope == "burst" and any(card.source_card.resume for card in inputs.values())
        _check_writable(review, destination.card, resumes and not single)
    twins = [o for o in earlier.values() if destination and str(o.destination) == str(destination)]
    service = destination if settings.call else None
    if service:
        check_call(review, service)
    elif destination and destination.endpoint.capabilities.joins_records and not destination.card.routed:
        _check_shared_file(review, destination, inputs, twins)
    is_file = destination and destination.endpoint.capabilities.joins_records
    writes_empty = is_file and settings.on_success in ("create", "replace")
    name_rule, has_daily_name = naming() if writes_empty else (None, False)
    return Output(
        name=review.name,
        identity=review.source.card_identity(review.name),
        place=review.place(),
        settings=settings,
        destination=None if service else destination,
        service=service,
        format=card_format,
        reply_format=(
            review.reply_format(settings.reply_format) if service and settings.reply_format else card_format
        ).for_replies(),
        schema=review.schema(),
        scope=scope,
        integral=integral,
        rules=rules,
        cards=cards,
        driver=driver or None,
        forwards=settings.body is None and settings.set is None,
        keeps_id=rules.one_per_row and not twins,
        root=root,
        needs=takes | reports,
        takes=takes,
        reports=reports,
        naming=name_rule,
        has_daily_name=has_daily_name,
    )


def _check_writable(review: CardReview, card: TargetCard, resumes: bool) -> None:
    if isinstance(card.format, BodyFormat) and type(card.format).writer is BodyFormat.writer:
        review.refuse("to", f'a file cannot be written as {card.format.name}. State another "format".')
    for layer in layers_of(card.format):
        if layer.cannot_reopen and card.on_success == "append":
            review.refuse("on_success", f"this file cannot be appended to: {layer.cannot_reopen}")
        elif layer.cannot_reopen and resumes:
            review.refuse("to", f"an interrupted run could not resume this file: {layer.cannot_reopen}")


def _may_give_wrapped_bytes(card: Input) -> bool:
    if card.source_card.format.name != "bytes" or card.settings.own:
        return False
    name = card.endpoint.name
    has_extension = card.endpoint.capabilities.joins_records and re.search(r"\.\w+$", name)
    return not has_extension or bool(unwrapped(name)[1])


def _file_format(review: CardReview, file_name: str, moves_bytes: bool) -> Format:
    """Input that was read as raw bytes still has its wrappers, so it is not wrapped again."""
    if moves_bytes and unwrapped(file_name)[1]:
        review = copy(review)
        review.settings = review.settings.model_copy(update={"format": "bytes"})
    card_format = review.format(file_name)
    if moves_bytes and not review.settings.own and isinstance(card_format, Wrappable):
        card_format.by_name = None
    return card_format


def _check_shared_file(
    review: CardReview, end: Destination, inputs: Mapping[str, Input], twins: list[Output]
) -> None:
    for card in inputs.values():
        if str(card.endpoint) == str(end) and (end.card.on_success != "replace" or card.consumed):
            review.refuse("to", f"the map reads {end} too. Write to another file.")
    for twin in twins:
        if {twin.settings.on_success, end.card.on_success} != {"append"}:
            review.refuse("to", f'"{twin.name}" writes this file too. Give both "on_success: append".')


def _scope(review: CardReview, settings: OutputCard, integral: bool) -> Scope:
    if settings.adapter_scope:
        return settings.adapter_scope
    if not any(card.adapter_scope == "burst" for card in review.source.bound.settings.inputs.values()):
        return "map"
    if integral and settings.to:
        review.refuse(
            "card_mode",
            "an input commits after each burst, but this card is built only at the end, so a failure in "
            'between would lose it. Give the inputs "adapter_scope: map", or accept the risk by stating '
            '"adapter_scope: map" here.',
        )
    return "burst"


def _is_web_service(review: CardReview, settings: OutputCard) -> bool:
    resource = (
        _RESOURCE.match(fill_variables(str(settings.to.value), settings.to.place, []))
        if settings.to
        else None
    )
    try:
        return bool(
            resource and resolve(resource[1], review.source.project, Path(), True).capabilities.takes_requests
        )
    except (BadAddress, MapError):
        return False


def _compile(
    review: CardReview, settings: OutputCard, to_service: bool
) -> tuple[CompiledCard, Callable[[], tuple[CompiledCard | None, bool]], dict[str, str]]:
    whole = review.source.bound.settings
    outputs = list(whole.outputs)
    here = outputs.index(review.name)
    kinds: dict[str, Kind] = {
        name: "lookup"
        if card.lookup_by or card.many or isinstance(card.index_by, list)
        else "index"
        if card.index_by
        else "list"
        for name, card in whole.inputs.items()
    }
    lists = [name for name, kind in kinds.items() if kind == "list"]
    kinds |= dict.fromkeys(outputs[:here], "list")
    aliases: dict[str, str] = {}
    templates = Templates(review.problems)
    each = templates.rule(settings.each) if settings.each else None
    if each is None and settings.body is None:
        if len(lists) != 1:
            example = f'"for: item in {lists[0]}"' if lists else 'a "body"'
            review.refuse("to", f'"{review.name}" does not say what to write. Add {example}.')
            raise MapError([])
        name = lists[0]
        if not name.isidentifier() or keyword.iskeyword(name):
            name = "the_only_input"
            aliases[name], kinds[name] = lists[0], "list"
        each = Rule(f"each_message in {name}", review.place())
    if settings.body is not None and settings.set is not None:
        review.refuse("set", '"body" builds a new message and "set" adds to the item. Keep one of them.')
    definitions = review.source.definitions
    names = visible_names([*kinds, "run", *["params"] * bool(definitions.params)], each, settings.let)
    extras = _extras(templates, settings, names, to_service)
    rules = CardRules(
        name=review.name,
        place=review.place(),
        each=each,
        where=templates.rule(settings.where) if settings.where else None,
        let=templates.mapping(settings.let, "let", names),
        body=templates.template(settings.body, names) if settings.body else ABSENT,
        set=templates.mapping(settings.set, "set", names) if settings.set and not settings.body else None,
        extras=extras,
        limits=SizeLimits(review.source.limits.message_size, review.source.limits.held_size),
        is_scratch=not (settings.to or settings.call),
        definitions=definitions,
    )
    functions = {**review.source.functions, **(PATH_FUNCTIONS if to_service else {})}
    compiled = compile_card(rules, kinds, functions, outputs[here:])
    if settings.delete_when:
        # Second, so that problems are reported in the author's own text.
        compiled = compile_card(sparing_deletions(rules, settings), kinds, functions, outputs[here:])

    def naming() -> tuple[CompiledCard | None, bool]:
        alone = naming_rules(rules)
        if alone is None:
            return None, False
        named = compile_card(alone, kinds, functions, outputs[here:])
        return named, is_same_all_day(alone) and named.reads.isdisjoint(outputs)

    return compiled, naming, {name: aliases.get(name, name) for name in sorted(compiled.reads)}


def _extras(
    templates: Templates, settings: OutputCard, names: set[str], to_service: bool
) -> dict[str, Template]:
    extras: dict[str, Template] = {}
    if settings.to and is_rule(settings.to):
        extras["to"] = templates.rule(settings.to)
    elif settings.to and isinstance(settings.to.value, str):
        # Only to catch a forgotten "=".
        templates.template(settings.to, names)
    for name in ("key", "method", "path"):
        if node := getattr(settings, name):
            extras[name] = templates.template(node, names)
    for name in ("headers", "query"):
        if node := getattr(settings, name):
            extras[name] = templates.rule(node) if is_rule(node) else templates.mapping(node, name, names)
    if settings.delete_when:
        extras["delete_when"] = templates.rule(settings.delete_when)
    if settings.properties:
        extras["properties"] = templates.properties(settings.properties, names)
    for name in extras.keys() & {"to", "path"} if to_service else ():
        extras[name] = encoded_path(extras[name])
    return extras


def _plan_destination(
    review: CardReview, settings: OutputCard, rules: CompiledCard, single: bool, moves_bytes: bool
) -> tuple[Destination | None, Format]:
    node, routed = settings.to, rules.to_prefix is not None
    endpoint, setting = None, "call" if settings.call else "to"
    if node and not isinstance(node.value, str):
        review.refuse(setting, f'"{setting}" takes one address. Use one card for each.')
    elif routed and ":" not in (rules.to_prefix or ""):
        hint = did_you_mean(rules.to_prefix or "", review.source.project.resource_names)
        review.refuse(
            setting,
            f'a rule in "{setting}" must start with a literal resource, in an f-string: '
            f'=f"local:{{name}}".{hint}',
        )
    elif node:
        address = rules.to_prefix or fill_variables(node.value, node.place, review.problems)
        endpoint = review.endpoint(setting, address, partial=routed or bool(settings.statement))
    kind = endpoint.capabilities.kind if endpoint else None
    file_name = None
    if endpoint and kind == "file":
        extension = _EXTENSIONS.search(node.value)
        file_name = endpoint.name if not routed else f"routed{extension[0] if extension else ''}"
        if routed and not (settings.format or moves_bytes or "." in unwrapped(file_name)[0]):
            review.refuse("to", _NO_EXTENSION)
    card_format = review.format(None) if file_name is None else _file_format(review, file_name, moves_bytes)
    for name in () if node else ("delete_when", "replace_by", "statement", "returning"):
        if review.states(name):
            review.refuse(name, f'"{name}" is for a card that writes to a database. Add "to".')
    if endpoint is None:
        return None, card_format
    if kind != "file" and settings.on_success in ("append", "replace"):
        review.refuse(
            "on_success", f'"{settings.on_success}" is for files. Remove it: a {kind} is always added to.'
        )
    for name, kinds in _PARTS.items():
        if kind not in kinds and review.states(name):
            review.refuse(name, f'a {kind} has no place for "{name}". Put the value in the "body".')
    stated = review.adapter_settings(endpoint)
    if "delete_when" in stated:
        # The settings are stored in a commit record. The rule's result goes with each row.
        stated["delete_when"] = True
    card = TargetCard(
        endpoint.name,
        card_format,
        routed,
        settings.on_success,
        single,
        settings=stated,
    )
    review.ask_adapter(setting, endpoint, card)
    return Destination(endpoint, card, review.name), card_format
