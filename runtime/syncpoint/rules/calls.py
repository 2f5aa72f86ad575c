"""Code for calls. A function is found by name when the rule is compiled, and is never a value."""

import ast
import inspect
import keyword
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from syncpoint.problems import did_you_mean
from syncpoint.rules import access, arithmetic, faults, shortcuts
from syncpoint.rules.access import get_path, has_path, is_path
from syncpoint.rules.authors import guard
from syncpoint.rules.blocks import call_block
from syncpoint.rules.constants import to_look_in
from syncpoint.rules.errors import MOST_ITEMS, RuleError, WrongKind, check_characters, check_items
from syncpoint.rules.library import LIBRARY, foreseeing, usage
from syncpoint.rules.library.parameters import CONVERSIONS, Key, Keys
from syncpoint.rules.model import ABSENT
from syncpoint.rules.params import stated_value
from syncpoint.rules.program import NUMBER, Line, Look, Site, Value
from syncpoint.rules.rendering import check_weight, encode_json
from syncpoint.rules.scope import CONSTANTS, DRAW, Variable
from syncpoint.rules.tally import Tally, is_trifle, made_of, weigh_message

if TYPE_CHECKING:
    from syncpoint.rules.expressions import Translator

_RESULTS: dict[Any, tuple[type, ...]] = {
    **{kind: (kind,) for kind in (bool, int, str, Decimal, datetime, time)},
    arithmetic.Number: NUMBER,
    date: (date, datetime),
    datetime | time: (datetime, time),
}
_ONE_OF_THE_ITEMS = ("first", "last", "min", "max")
_ONLY_LOOKING = shortcuts.OF_A_DAY | {"has", "index", "translate", "startswith", "endswith"}
_SOME_OF_THE_ITEMS = ("sorted", "reversed", "unique", "pick", "omit")
_BY_KEY: dict[str, Literal["items", "item", "groups"]] = {
    "sorted": "items",
    "unique": "items",
    "min": "item",
    "max": "item",
    "group_by": "groups",
}
_library_signature = cache(inspect.signature)
_OTHER_NAMES = {
    "float": "decimal",
    "number": "decimal",
    "next": "first",
    "set": "unique",
    "length": "len",
    "size": "len",
    "trim": "strip",
    "string": "str",
    "getattr": "get",
    "hasattr": "has",
    "uuid": "uuid4",
    "match": "matches",
    "avg": "mean",
    "average": "mean",
    "isoformat": "str",
    "dumps": "to_json",
    "loads": "from_json",
}


def _signature(*names: str, **defaults: Any) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    required = [inspect.Parameter(name, kind) for name in names]
    return inspect.Signature(
        [*required, *(inspect.Parameter(n, kind, default=d) for n, d in defaults.items())]
    )


_CARD_FUNCTIONS = {
    "meta": _signature("item"),
    "concat": _signature("card", separator=""),
    "rejected": _signature("card"),
    "next_number": _signature("name", start=1),
}


def is_built_in(name: str) -> bool:
    return name in LIBRARY or name in _CARD_FUNCTIONS


def call(rule: "Translator", node: ast.Call, only: Any = None) -> Value:
    """`only` is the one field of the result that is read, if there is one and it is not "source"."""
    shared = rule.shared
    if not isinstance(node.func, ast.Name):
        return rule.problem(node, _not_a_function(rule, node))
    name = node.func.id
    function = shared.functions.get(name) or LIBRARY.get(name)
    block = shared.definitions.blocks.get(name)
    if not function and not block and name not in _CARD_FUNCTIONS:
        _check_arguments(rule, node)
        return rule.problem(node, f'unknown function "{name}".{_suggest(rule, name)}')
    if block:
        signature = block.signature
    else:
        read = inspect.signature if name in shared.functions else _library_signature
        signature = read(function) if function else _CARD_FUNCTIONS[name]
    try:
        arguments = _bind(node, signature)
    except TypeError as error:
        _check_arguments(rule, node)
        where = f" It is defined at {block.place}." if block else ""
        return rule.problem(node, f"wrong arguments for {usage(name, signature)}: {error}.{where}")
    if block:
        return call_block(rule, node, block, arguments)
    if name in shared.functions:
        shared.calls_own_functions = True
        values = [rule.value(argument) for argument in _written(node)]
        code = _call_code(node, shared.effect(guard(name, shared.functions[name])), values)
        return rule.program.assign(code, rule.site(node, *values))
    if name == "next_number":
        return _next_number(rule, node, **arguments)
    if name == "rejected":
        card = rule.card_named(node, "list")
        return shared.card(card) if card else rule.problem(node, "rejected() takes the name of an input.")
    if not function:
        shared.uses_source |= name == "meta" and only is None
        return _meta(rule, node, only, **arguments) if name == "meta" else _concat(rule, node, **arguments)
    match name, _written(node):
        case "len", [items] if rule.card_named(items, "list"):
            length = rule.apply(len, rule.site(node, listed := rule.unopened(items)), (int,))
            rule.program.lines[-1].look = Look(listed.code, "length")
            return length
        case "sum", [ast.GeneratorExp() | ast.ListComp() as items]:
            return _sum(rule, items)
        case "any" | "all", [ast.GeneratorExp() as items]:
            return _search(rule, items, wanted=name == "any")
        case "to_json", [argument]:
            value = rule.value(argument)
            # What a card holds has been held to the limits already.
            if not (value.path and value.path[0] in shared.reads.values()):
                known, counter = weigh_message(shared, [value], shared.loops[:1])
                check = f"{rule.program.refer(check_weight)}({value})"
                rule.program.emit(f"if {known} + {counter or 0} > light: {check}", rule.site(node, value))
            return rule.apply(encode_json, rule.site(node, value), (str,))
        case "get", _:
            return _get(rule, node, **arguments)
        case "has", _ if card := rule.card_named(arguments["container"], "lookup"):
            row = rule.look_up(node, card, rule.value(arguments["key"]))
            return rule.program.assign(f"{row} is not {rule.program.refer(ABSENT)}", types=(bool,))
        case "has", _ if _is_written_path(rule, arguments["key"]):
            operands = rule.value(arguments["container"]), rule.value(arguments["key"])
            return rule.apply(has_path, rule.site(node, *operands))
    return _library_call(rule, node, name, arguments)


def _is_written_path(rule: "Translator", key: ast.expr) -> bool:
    """A key that comes from data is never a path: the SKU "A.price" must not find the price of "A"."""
    if isinstance(key, ast.Name) and key.id in rule.scope:
        # Only a block's argument can be a literal.
        return is_path(rule.scope[key.id].value.literal)
    return is_path(key.value if isinstance(key, ast.Constant) else stated_value(rule, key))


def _written(node: ast.Call) -> list[ast.expr]:
    return [*node.args, *(named.value for named in node.keywords)]


def _check_arguments(rule: "Translator", node: ast.Call) -> None:
    """Find the problems inside a call that is itself wrong."""
    for argument in _written(node):
        if not isinstance(argument, ast.Lambda) and not rule.card_named(argument, "lookup"):
            rule.value(argument)


def _suggest(rule: "Translator", name: str) -> str:
    if name in _OTHER_NAMES:
        return f' Did you mean "{_OTHER_NAMES[name]}"?'
    return did_you_mean(
        name, [*LIBRARY, *_CARD_FUNCTIONS, *rule.shared.functions, *rule.shared.definitions.blocks]
    )


def _not_a_function(rule: "Translator", node: ast.Call) -> str:
    if not isinstance(node.func, ast.Attribute):
        return "only a function's name can be called."
    name, owner = _OTHER_NAMES.get(node.func.attr, node.func.attr), node.func.value
    if name not in LIBRARY and name not in rule.shared.functions:
        return f'rules have functions, not methods, and "{name}" is not one.{_suggest(rule, name)}'
    is_module = isinstance(owner, ast.Name) and owner.id not in {*rule.scope, *rule.shared.cards}
    parts = [*node.args] if is_module else [*node.args, owner] if name == "join" else [owner, *node.args]
    return f"rules have functions, not methods. Write {name}({', '.join(map(rule.parsed.source, parts))})."


def _bind(node: ast.Call, signature: inspect.Signature) -> Mapping[str, Any]:
    named: dict[str, ast.expr] = {}
    for argument in node.keywords:
        name = argument.arg
        if not name:
            raise TypeError('"**" cannot spread arguments in a rule')
        if name in named or keyword.iskeyword(name) or name == "__debug__":
            raise TypeError(f"{name!r} is repeated or reserved")
        named[name] = argument.value
    return signature.bind(*node.args, **named).arguments


def _call_code(node: ast.Call, function: str, values: list[Value]) -> str:
    labels = [""] * len(node.args) + [f"{named.arg}=" for named in node.keywords]
    arguments = ", ".join(f"{label}{value}" for label, value in zip(labels, values, strict=True))
    return f"{function}({arguments})"


def _library_call(rule: "Translator", node: ast.Call, name: str, arguments: Mapping[str, Any]) -> Value:
    program, function = rule.program, LIBRARY[name]
    signature = _library_signature(function)
    values: dict[ast.expr, Value] = {}
    given: list[Value] = []
    steps: list[tuple[list[Line], list[Line]]] = []
    for parameter, bound in arguments.items():
        annotation = signature.parameters[parameter].annotation
        for argument in bound if isinstance(bound, tuple) else [bound]:
            if isinstance(argument, ast.Lambda) and annotation == Key and "more" not in arguments:
                with program.aside() as working_out:
                    given.append(_keys(rule, node, argument, values[arguments["items"]]))
                values[argument], converting = given[-1], list[Line]()
            else:
                with program.aside() as working_out:
                    value = rule.value(argument)
                given.append(to_look_in(rule.shared, value) if name in _ONLY_LOOKING else value)
                with program.aside() as converting:
                    values[argument] = _converted(rule, node, argument, annotation, given[-1])
            steps.append((working_out, converting))
    callee = rule.shared.effect(function) if name in ("reject", "fail") else program.refer(function)
    types = _RESULTS.get(signature.return_annotation, ())
    written = [values[argument] for argument in _written(node)]
    named = {
        parameter: [values[argument] for argument in bound] if isinstance(bound, tuple) else values[bound]
        for parameter, bound in arguments.items()
    }
    _refuse_if_doomed(rule, node, function, arguments, values)
    code = shortcuts.for_call(program, name, signature, named, _call_code(node, callee, written))
    varying = [value for value in given if not value.is_constant]
    if name in shortcuts.OF_A_DAY and len(varying) == 1:
        program.lines += [line for working_out, _ in steps for line in working_out]
        lines = [line for _, converting in steps for line in converting]
        return shortcuts.remembered(program, varying[0], lines, code, rule.site(node, *written), types)
    program.lines += [line for step in steps for lines in step for line in lines]
    result = program.assign(code, rule.site(node, *written), types)
    program.lines[-1].look = _look_of(name, named, isinstance(arguments.get("key"), ast.Lambda), result)
    if name in _SOME_OF_THE_ITEMS:
        contents = given[0].contents if name in ("sorted", "reversed") and given[0].within([list]) else None
        return replace(result, path=given[0].path, contents=contents, is_copy=True)
    if name in ("from_json", "from_xml"):
        # Like a card's own items, it is in proportion to the text that it was read from.
        return replace(result, path=given[0].path, is_copy=True)
    if name in ("flatten", "values"):
        return made_of(result, given)
    if name in _ONE_OF_THE_ITEMS and given[0].path and not arguments.keys() & {"more", "default"}:
        return replace(result, path=given[0].path_to(result.code))
    if name == "range":
        # Ranges inside each other's loops multiply, so a row has one allowance for all of them.
        rule.shared.uses_range = True
        program.emit(f"ranged += {program.refer(len)}({result})")
        program.emit(f"if ranged > {MOST_ITEMS}: {program.refer(check_items)}(ranged)", rule.site(node))
    return result


def _look_of(name: str, given: Mapping[str, Any], has_lambda: bool, result: Value) -> Look | None:
    """What a call needs of its first argument, if that is less than all of it."""
    key = given.get("key")
    fields = [key.literal] if isinstance(key, Value) and key.is_literal and key.within([str]) else []
    if name == "len":
        return Look(given["value"].code, "length")
    if name == "has" and fields:
        return Look(given["container"].code, "field", fields)
    if name not in _BY_KEY or not (fields or has_lambda) or given.keys() & {"more", "default"}:
        return None
    if "reverse" in given and not given["reverse"].is_literal:
        return None
    return Look(given["items"].code, _BY_KEY[name], fields, result.code)


def _refuse_if_doomed(
    rule: "Translator",
    node: ast.Call,
    function: Any,
    bound: Mapping[str, Any],
    values: Mapping[ast.expr, Value],
) -> None:
    if rule.program.problems or any(isinstance(argument, tuple) for argument in bound.values()):
        return
    # As in `_converted`, only what is written in the call counts.
    known = {
        name: values[argument].literal
        for name, argument in bound.items()
        if values[argument].is_literal
        and all(part.id in CONSTANTS for part in ast.walk(argument) if isinstance(part, ast.Name))
    }
    arguments = dict.fromkeys(bound, foreseeing.UNKNOWN) | known
    if error := foreseeing.certain_failure(function, _library_signature(function), arguments):
        rule.problem(node, "{}.{}".format(*faults.explain_error(error, rule.site(node), ())))


def _convert(rule: "Translator", node: ast.Call, argument: ast.expr, annotation: Any) -> Value:
    return _converted(rule, node, argument, annotation, rule.value(argument))


def _converted(
    rule: "Translator", node: ast.Call, argument: ast.expr, annotation: Any, value: Value
) -> Value:
    """An argument as its parameter's annotation asks. A literal is converted, or refused, right now."""
    if annotation in (Any, Key):
        return value
    ready, convert = CONVERSIONS[annotation]
    site = Site(rule.parsed.rule.place, f"{rule.parsed.source(node.func)}()", [value])
    if value.is_literal:
        try:
            return rule.program.literal(convert(value.literal), value.text)
        except (WrongKind, RuleError) as error:
            # A param or a block's argument may have been tested first: `upper(x) if x else null`.
            if all(part.id in CONSTANTS for part in ast.walk(argument) if isinstance(part, ast.Name)):
                explained = faults.explain_error(error, site, [value.literal])
                return rule.problem(argument, "{}.{}".format(*explained))
    converted = rule.ensure(value, ready, convert, site) if ready else rule.apply(convert, site)
    if annotation in (str, int):
        converted = replace(converted, types=(annotation,))
    return replace(converted, text=value.text)


def _keys(rule: "Translator", node: ast.Call, key: ast.Lambda, items: Value) -> Value:
    """A lambda is a loop that works out every item's key before the call."""
    program = rule.program
    if len(key.args.args) != 1 or len(list(ast.iter_child_nodes(key.args))) != 1:
        return rule.problem(key, 'a key takes one item, as in "lambda line: line.price".')
    items = rule.ensure(items, list, access.as_list, rule.site(node))
    keys, item = program.assign(f"{program.refer(Keys)}()"), program.variable()
    tally = Tally(rule.shared, rule.site(node), [item])
    with program.block(f"for {item} in {items}:"):
        inner = rule.with_name(key.args.args[0].arg, Variable(Value(item, path=items.path_to(item))))
        value = inner.value(key.body)
        tally.add(value)
        program.emit(f"{keys}.append({value})")
    return keys


def _sum(rule: "Translator", items: ast.GeneratorExp | ast.ListComp) -> Value:
    program = rule.program
    total = program.assign("0", types=NUMBER)
    with program.nesting():
        term = rule.loops(items.generators)[0].value(items.elt)
        # A sum of conditions counts them, but true in the data is no number.
        is_number = "True" if term.within([bool]) else program.is_one_of(term, Decimal, int)
        site = Site(rule.parsed.rule.place, "sum()", [term])
        program.emit(
            f"{total} += {term} if {is_number} else {program.refer(arithmetic.number)}({term})", site
        )
    return total


def _search(rule: "Translator", items: ast.GeneratorExp, wanted: bool) -> Value:
    """any() and all() stop at the first item that settles them."""
    program = rule.program
    found = program.assign("False")
    outside = program.depth
    with program.nesting():
        term = rule.loops(items.generators)[0].value(items.elt)
        program.emit(f"if {'' if wanted else 'not '}{term}: {found} = True")
        while program.depth > outside:
            program.emit(f"if {found}: break")
            program.depth -= 1
    return program.assign(found.code if wanted else f"not {found}", types=(bool,))


def _get(
    rule: "Translator", node: ast.Call, container: ast.expr, key: ast.expr, default: ast.expr | None = None
) -> Value:
    """The default is worked out only when it is needed, so it can be reject(...)."""
    program = rule.program
    if card := rule.card_named(container, "lookup"):
        result = rule.look_up(node, card, rule.value(key))
    elif _is_written_path(rule, key):
        result = rule.apply(get_path, rule.site(node, rule.value(container), rule.value(key)))
    else:
        table = to_look_in(rule.shared, rule.value(container))
        site = rule.site(node, table, rule.value(key), program.literal(ABSENT))
        result = replace(shortcuts.got(program, site), path=site.operands[0].path_by(site.operands[1]))
        if site.operands[1].is_literal and site.operands[1].within([str]):
            program.lines[-1].look = Look(table.code, "field", [site.operands[1].literal])
    with program.block(f"if {result} is {program.refer(ABSENT)}:"):
        otherwise = rule.value(default) if default else program.literal(None)
        program.emit(f"{result} = {otherwise}")
    return result if is_trifle(otherwise) else replace(result, path=())


def _meta(rule: "Translator", node: ast.Call, only: Any, item: ast.expr) -> Value:
    variable = rule.scope.get(item.id) if isinstance(item, ast.Name) else None
    if variable and variable.card and variable.position:
        part = only if isinstance(only, str) else None
        code = f"context.meta_at({variable.card!r}, {variable.position()}, {part!r})"
        return rule.program.assign(code, rule.site(node))
    if card := rule.card_named(item, "list"):
        return rule.problem(item, f'meta() takes one item, not a whole card. Use "for: item in {card}".')
    value = rule.value(item)
    rule.shared.finds_items = True
    return rule.program.assign(
        f"{rule.program.refer(access.meta_of)}(context, {value})", rule.site(node, value)
    )


def _next_number(rule: "Translator", node: ast.Call, name: ast.expr, start: ast.expr | None = None) -> Value:
    first = _convert(rule, node, start, int) if start else rule.program.literal(1)
    site = rule.site(node, _convert(rule, node, name, str), first)
    # It is known too when it comes from params, or from a block's caller.
    known = site.operands[0]
    rule.shared.counter_names.append(ast.Constant(known.literal) if known.is_literal else name)
    return rule.program.assign(f"{DRAW}({site.operands[0]}, {first}, row)", site, (int,))


def _concat(rule: "Translator", node: ast.Call, card: ast.expr, separator: ast.expr | None = None) -> Value:
    name = rule.card_named(card, "list")
    if not name:
        rule.value(card)
        return rule.problem(
            card, "concat() takes the name of a card of messages. For a list of texts, use join()."
        )
    program, items = rule.program, rule.shared.card(name)
    between = _convert(rule, node, separator, str) if separator else program.literal("")
    if not between.is_literal:
        length = program.refer(len)
        program.emit(
            f"{program.refer(check_characters)}({length}({between}) * ({length}({items}) - 1))",
            rule.site(node),
        )
    return program.assign(f"context.concat({name!r}, {between})", rule.site(node))
