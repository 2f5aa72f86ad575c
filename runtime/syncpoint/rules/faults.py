"""Why a line of a card's function failed. Only failing rows come here, and each costs a bounded time."""

import decimal
import json
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any

from msgspec.structs import replace

from syncpoint.adapter.striking import without_file_secrets
from syncpoint.problems import Place, did_you_mean
from syncpoint.rules.arithmetic import TOO_LONG
from syncpoint.rules.errors import RuleError, TooLarge, Verdict, WrongKind, cut, describe, quote
from syncpoint.rules.model import Fault
from syncpoint.rules.program import Line, Site, called_at
from syncpoint.rules.secrecy import Secrecy

_MOST_CANDIDATES = 200


def diagnose(
    lines: Sequence[Line],
    card: Place,
    secrecy: Secrecy,
    error: Exception,
    row: int | None,
    variables: Mapping[str, Any],
) -> Fault:
    if isinstance(error, MemoryError):
        raise error  # No message is to blame.
    fault = _fault(lines, card, secrecy, error, row, variables)
    return replace(fault, drops_results=True) if isinstance(error, TooLarge) else fault


def _fault(
    lines: Sequence[Line],
    card: Place,
    secrecy: Secrecy,
    error: Exception,
    row: int | None,
    variables: Mapping[str, Any],
) -> Fault:
    assert error.__traceback__
    line = lines[error.__traceback__.tb_lineno - 1]
    site, callers = line.site or Site(card, "the card"), called_at(line.callers)
    if isinstance(error, Verdict):
        return Fault(
            row, site.place, without_file_secrets(error.why), callers, error.fails_run, is_verdict=True
        )
    variables = {**error.__traceback__.tb_frame.f_globals, **variables}
    values = [value.literal if value.is_literal else variables.get(value.code) for value in site.operands]
    for operand, value in zip(site.operands, values, strict=True):
        # An error shows only the field names of a mapping.
        if operand.code in secrecy.derived and not (operand.is_literal or isinstance(value, Mapping | None)):
            what = f"needs {error.needed}" if isinstance(error, WrongKind) else "failed"
            hidden = f" The value of {operand.text} is not shown, since it is made from a secret."
            return Fault(row, site.place, f"{site.text} {what}", hidden + callers)
    explained = site.explain(site, values) if site.explain else None
    what, hint = map(without_file_secrets, explained or explain_error(error, site, values))
    return Fault(row, site.place, what, hint + callers)


def explain_error(error: Exception, site: Site, values: Sequence[Any]) -> tuple[str, str]:
    match error:
        case WrongKind():
            for operand, value in zip(site.operands, values, strict=True):
                if value is error.value and not operand.is_literal:
                    found = f"but {operand.text} is {describe(value)}"
                    return f"{site.text} needs {error.needed}, {found}", error.hint
            return f"{site.text} needs {error.needed}, not {describe(error.value)}", error.hint
        case RuleError():
            return f"{site.text}: {error.what}", error.hint
        case decimal.DecimalException():
            return f"{site.text}: {TOO_LONG}", ""
        case RecursionError():
            return f"{site.text}: the value is nested too deeply", ""
    return f"{site.text}: {cut(str(error), 200).rstrip('.')}", ""


def nearest_field(name: str, mapping: Mapping[Any, Any]) -> str:
    fields = [cut(key) for key in islice(mapping, _MOST_CANDIDATES) if isinstance(key, str)]
    close = did_you_mean(name, (quote(field)[1:-1] for field in fields))
    if close or not 0 < len(mapping) <= 10:
        return close
    return f" It has {', '.join(map(quote, mapping))}."


def missing_key(site: Site, values: Sequence[Any]) -> tuple[str, str] | None:
    """For `table[key]`, on a card with index_by or lookup_by."""
    table, key = values
    if isinstance(key, list) and getattr(table, "width", 1) > 1:
        return f"{site.operands[0].text} has no key [{', '.join(map(quote, key))}]", ""
    if isinstance(key, list | Mapping):
        return f"a key of {site.operands[0].text} cannot be {describe(key)}", ""
    hint = ""
    if isinstance(table, dict) and table:
        sample = next(iter(table))
        if isinstance(sample, str) and type(key) in (int, Decimal):
            hint = " Its keys are text, and this one is a number: use str()."
        elif isinstance(key, str) and type(sample) in (int, Decimal):
            hint = " Its keys are numbers, and this one is text: use int()."
    return f"{site.operands[0].text} has no key {quote(key)}", hint


def missing_part(site: Site, values: Sequence[Any]) -> tuple[str, str] | None:
    """For `item.field` and `item[key]`."""
    owner, (container, key) = site.operands[0].text, values
    if isinstance(container, Mapping):
        if not isinstance(key, str):
            return missing_key(site, values)
        hint = nearest_field(key, container)
        for other in islice(container, _MOST_CANDIDATES):
            if isinstance(other, str) and other.startswith(f"{key}-") and site.text.endswith(f".{key}"):
                hint = f" For a name with a dash, write {owner}[{json.dumps(cut(other))}]."
        return f"{owner} has no field {quote(key)}", hint
    if isinstance(container, list | str | bytes) and not isinstance(key, str):
        if not isinstance(key, int):
            return f"a position in {owner} must be an integer, not {describe(key)}", " int() makes one."
        return f"{owner} has no item {quote(key)}: its length is {len(container)}", " Positions start at 0."
    hint = ""
    if isinstance(container, list):
        hint = f" Go through its items with for, or take one, as in {owner}[0]."
    elif isinstance(container, date):
        hint = " The parts of a date are functions, such as year() and month()."
    part = "field" if isinstance(key, str) else "item"
    return f"{owner} is {describe(container)}, so it has no {part} {quote(key)}", hint


def _both(site: Site, values: Sequence[Any]) -> list[str]:
    return [
        describe(value) if operand.is_literal else f"{operand.text} ({describe(value)})"
        for operand, value in zip(site.operands, values, strict=True)
    ]


def not_comparable(site: Site, values: Sequence[Any]) -> tuple[str, str]:
    hint = ""
    if all(isinstance(value, datetime) for value in values):
        hint = " Only one has a zone: give the other one with datetime(value, zone)."
    elif None not in values and any(isinstance(value, date) for value in values):
        hint = " Convert both with date(), or both with datetime()."
    elif any(isinstance(value, str) for value in values) and any(type(v) in (int, Decimal) for v in values):
        hint = " Turn text into a number with decimal() or int(), or give the field a type under fields."
    return "cannot compare {} with {}".format(*_both(site, values)), hint


def not_searchable(site: Site, values: Sequence[Any]) -> tuple[str, str]:
    return "cannot look for {} in {}".format(*_both(site, values)), ""
