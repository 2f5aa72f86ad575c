"""Rules that a format runs as it reads or writes, such as one that chooses a record's layout."""

import dataclasses
from collections.abc import Callable
from typing import Any, NoReturn

from msgspec.structs import replace

from syncpoint.formats.plugin import BadSetting
from syncpoint.problems import MapError, Place
from syncpoint.rules import CardRules, Rule, compile_card
from syncpoint.settings.maps import MapSource


class _NoRun:
    """A file is also read outside any run, and must read the same each time."""

    def __getattr__(self, name: str) -> NoReturn:
        raise ValueError("a format's rule can use only the value that it is given")


def format_rule(source: MapSource, place: Place, setting: str, text: str, name: str) -> Callable[[Any], Any]:
    if text.startswith("="):
        text, place = text[1:], dataclasses.replace(place, column=place.column + 1)
    values = f"{name}_values"
    rules = CardRules(setting, place, Rule(f"{name} in {values}", place), body=[Rule(text, place)])
    rules = replace(rules, definitions=source.definitions)
    try:
        build = compile_card(rules, {values: "list"}, source.functions).build
    except MapError as error:
        raise BadSetting(setting, error.problems[0].message) from None
    context: Any = _NoRun()

    def apply(value: Any) -> Any:
        built = build({values: [value]}, context)
        for fault in built.faults:
            raise ValueError(f"{fault.place}: {fault.what}.{fault.hint}")
        return built.values[0][0]

    return apply
