"""Code that does the usual case of a function in place, and calls the function for every other.

A shortcut gives exactly what the function gives, and fails only as the function does. With ENABLED off there
are none, which is how the tests compare the two.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from syncpoint.rules import access
from syncpoint.rules.arithmetic import MOST_DIGITS, ROUNDING, number, whole
from syncpoint.rules.errors import MOST_CHARACTERS, MOST_ITEMS, RuleError, WrongKind
from syncpoint.rules.library import LIBRARY, numbers
from syncpoint.rules.library.text import ACCENT
from syncpoint.rules.program import Line, Program, Site, Value
from syncpoint.rules.rendering import MOST_WIDTH, as_text, formatted, python_format

ENABLED = True

OF_A_DAY = frozenset(
    {"strptime", "strftime", "date_add", "date_diff", "datetime", "date", "year", "month", "day", "weekday"}
    | {"is_business_day", "add_business_days", "count_business_days"}
)
"""Their results depend on their arguments alone, cannot be changed, and are never null."""
_MOST_DAYS = 4096
_LONGEST_DAY = len("2026-01-31")
_LONGEST_RESULT = 100

Way = tuple[str, str]
"""A test, and the code that applies if it holds. Its parts are joined by `and`."""


def _either(ways: Sequence[Way], general: str) -> str:
    start = ""
    for test, code in ways if ENABLED else ():
        if test == "True":
            return start + code
        if not test.startswith("False"):
            start += f"{code} if {test} else "
    return start + general


def _applied(program: Program, function: Callable[..., Any], site: Site) -> str:
    return f"{program.refer(function)}({', '.join(map(str, site.operands))})"


def _is_small(program: Program, value: Value) -> str:
    return f"{program.is_one_of(value, int)} and {value}.bit_length() < 999"


def _is_integer(value: Value, least: int, most: int) -> bool:
    return value.is_literal and value.within([int]) and least <= value.literal <= most


def _as_text(program: Program, value: Value) -> list[Way]:
    return [
        (program.is_one_of(value, str), value.code),
        (_is_small(program, value), f"{program.refer(str)}({value})"),
        (
            program.is_one_of(value, Decimal),
            f"{program.refer(format)}({program.refer(number)}({value}), 'zf')",
        ),
    ]


def text_of(program: Program, site: Site) -> Value:
    [value] = site.operands
    result = program.assign(_either(_as_text(program, value), _applied(program, as_text, site)), site, (str,))
    return replace(result, text=value.text)


def _in_format(program: Program, value: Value, spec: Value) -> list[Way]:
    ways = []
    for sample in ("", 1, Decimal(1)) if spec.is_literal and spec.within([str]) and spec.literal else ():
        kind: type = type(sample)
        # Whether a format suits a value depends only on its type. "c" is the exception.
        with suppress(RuleError, WrongKind, ValueError):
            formatted(sample, spec.literal)
            if (found := python_format(spec.literal, kind)) and not spec.literal.endswith("c"):
                test, ready = program.is_one_of(value, kind), value.code
                if kind is int and found[0] in (number, whole):
                    test = _is_small(program, value)
                elif kind is not str:
                    ready = f"{program.refer(found[0])}({value})"
                ways.append((test, f"{program.refer(format)}({ready}, {found[1]!r})"))
    return ways


def in_format(program: Program, site: Site) -> Value:
    ways = _in_format(program, *site.operands)
    return program.assign(_either(ways, _applied(program, formatted, site)), site, (str,))


def sliced(program: Program, site: Site) -> Value:
    value, *bounds = site.operands
    tests = [
        _is_small(program, bound)
        for bound in bounds
        if not bound.within([type(None)]) and not _is_integer(bound, -MOST_ITEMS, MOST_ITEMS)
    ]
    way = (
        " and ".join([program.is_one_of(value, str, list), *tests]),
        f"{value}[{':'.join(map(str, bounds))}]",
    )
    types = (str,) if value.within([str]) else ()
    return program.assign(_either([way], _applied(program, access.sliced, site)), site, types)


def _is_field(program: Program, container: Value, key: Value) -> str:
    return f"{program.is_one_of(container, dict)} and {program.is_one_of(key, str, int)}"


def got(program: Program, site: Site) -> Value:
    container, key, default = site.operands
    way = _is_field(program, container, key), f"{container}.get({key}, {default})"
    return program.assign(_either([way], _applied(program, LIBRARY["get"], site)), site)


def for_call(
    program: Program, name: str, signature: inspect.Signature, given: Mapping[str, Any], general: str
) -> str:
    """`given` has the converted arguments by parameter: each a Value, or a list of them for `*more`."""
    values: list[Any] = []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            values.append(given.get(parameter.name, []))
        else:
            values.append(given.get(parameter.name) or program.literal(parameter.default))
    return _either(_text_ways(program, name, values) or _other_ways(program, name, values), general)


def _text_ways(program: Program, name: str, values: list[Any]) -> list[Way]:
    test, length = program.is_one_of, program.length
    match name, values:
        case "str", [value]:
            return _as_text(program, value)
        case "format", [value, spec]:
            return _in_format(program, value, spec)
        case (
            "upper"
            | "lower"
            | "title"
            | "capitalize"
            | "casefold"
            | "strip"
            | "lstrip"
            | "rstrip"
            | "removeprefix"
            | "removesuffix"
            | "find",
            [value, *others],
        ):
            return [("True", f"{value}.{name}({', '.join(map(str, others))})")]
        case "startswith" | "endswith", [value, part]:
            return [(test(part, str), f"{value}.{name}({part})")]
        case "replace", [value, old, new, count] if _is_integer(count, -1, MOST_ITEMS):
            return [(f"{length(new)} <= {length(old)}", f"{value}.replace({old}, {new}, {count})")]
        case "split", [value, separator, count] if _is_integer(count, -1, MOST_ITEMS):
            return [(f"{length(value)} < {MOST_ITEMS}", f"{value}.split({separator}, {count})")]
        case "ljust" | "rjust" | "center", [value, width, fill] if _is_integer(width, 0, MOST_WIDTH):
            return [(f"{length(fill)} == 1", f"{value}.{name}({width}, {fill})")]
        case "zfill", [value, width] if _is_integer(width, 0, MOST_WIDTH):
            return [(holds, f"{code}.zfill({width})") for holds, code in _as_text(program, value)]
        case "translate", [value, old, new] if old.is_constant and new.is_constant:
            return [("True", f"{program.refer(_translator())}({value}, {old}, {new})")]
    return []


def _other_ways(program: Program, name: str, values: list[Any]) -> list[Way]:
    test = program.is_one_of
    match name, values:
        case "len", [value]:
            return [(test(value, list, str, dict), f"{program.refer(len)}({value})")]
        case "has", [container, key]:
            return [(_is_field(program, container, key), f"{key} in {container}")]
        case "coalesce", [parts] if len(parts) < 10:
            return [(f"{part} is not None", part.code) for part in parts]
        case "first" | "last", [items, _]:
            return [(items.code, f"{items}[{0 if name == 'first' else -1}]")]
        case "min" | "max", [one, [other], key, _] if key.within([type(None)]):
            sign = "<" if name == "min" else ">"
            both = f"{test(one, Decimal, int)} and {test(other, Decimal, int)}"
            return [(both, f"({other} if {other} {sign} {one} else {one})")]
        case "round", [value, places, mode] if _is_integer(places, 1, MOST_DIGITS - 1) and mode.is_literal:
            unit = program.refer(Decimal(1).scaleb(-places.literal))
            code = f"+{value}.quantize({unit}, {numbers.MODES[mode.literal]!r}, {program.refer(ROUNDING)})"
            return [(test(value, Decimal), code)]
        case "pick", [mapping, names] if _are_plain_names(names):
            wanted = program.refer(dict.fromkeys(part.literal for part in names))
            return [("True", f"{program.refer(access.picked)}({mapping}, {wanted})")]
        case "omit", [mapping, names] if _are_plain_names(names):
            unwanted = program.refer(tuple(part.literal for part in names))
            return [("True", f"{program.refer(access.omitted)}({mapping}, {unwanted})")]
    return []


def _translator() -> Callable[[str, Any, Any], str]:
    """For one call of `translate` whose characters are constant, so that its table is made once."""
    table: dict[int, str] = {}
    longest = -1

    def translate(text: str, old: Any, new: Any) -> str:
        nonlocal longest
        # A letter and its separate accent can be one entry, which only the function looks for.
        if len(text) <= longest and (text.isascii() or not ACCENT.search(text)):
            return text.translate(table)
        general = LIBRARY["translate"]
        translated: str = general(text, old, new)
        if longest < 0:
            table.update({ord(character): general(character, old, new) for character in old})
            longest = MOST_CHARACTERS // max([1, *map(len, table.values())])
        return translated

    return translate


def _are_plain_names(names: Sequence[Value]) -> bool:
    return all(name.is_literal and name.within([str]) and not access.is_path(name.literal) for name in names)


def remembered(
    program: Program, day: Value, converting: Sequence[Line], code: str, site: Site, types: tuple[type, ...]
) -> Value:
    """A call in which only `day` varies. Data has few different days, so each is worked out once."""
    known = program.refer(dict[Any, Any]())
    text_is_short = f"{program.is_one_of(day, str)} and {program.refer(len)}({day}) <= {_LONGEST_DAY}"
    is_day = program.assign(f"{text_is_short} or {program.is_one_of(day, date)}" if ENABLED else "False")
    result = program.assign(f"{known}.get({day}) if {is_day} else None", site, types)
    with program.block(f"if {result} is None:"):
        program.lines += [replace(line, depth=line.depth + 1) for line in converting]
        program.emit(f"{result} = {code}", site)
        program.emit(f"if {is_day}: {program.refer(_remember)}({known}, {day}, {result})")
    return result


def _remember(known: dict[Any, Any], day: Any, result: Any) -> None:
    if len(known) >= _MOST_DAYS:
        known.clear()
    if type(result) is not str or len(result) <= _LONGEST_RESULT:
        known[day] = result
