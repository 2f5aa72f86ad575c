"""A short way to check sets that follow each other. It leaves a stretch with anything unusual to the rest."""

import re
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from syncpoint.formats.edi.envelopes import Standard
from syncpoint.formats.edi.segments import TAG, Marks


class PlainSets(NamedTuple):
    """Each has a `usual_header`, sound tags, no binary data and the right trailer."""

    wires: list[str]
    segments: list[int]


@lru_cache(maxsize=64)
def usual_header(standard: Standard, marks: Marks) -> re.Pattern[str]:
    """It has a type and a control number, and is not that of an acknowledgement."""
    between, component, end, repetition, _ = map(re.escape, marks)
    word = "[A-Za-z0-9]{1,40}+"
    kind, control = f"(?!{'|'.join(sorted(standard.acknowledgements))}){word}", f"({word})"
    more = f"(?:{component}[^{between}{end}{repetition}]*+)?"
    elements = [kind, control] if standard.name == "X12" else [control, kind + more]
    return re.compile(f"{between.join([standard.set_header, *elements])}[{between}{end}]")


@lru_cache(maxsize=64)
def _unusual_tag(standard: Standard, marks: Marks) -> re.Pattern[str]:
    between, end = re.escape(marks.element), re.escape(marks.segment)
    others = "|".join([standard.group_header, standard.group_trailer, standard.trailer, "TA1", "BIN", "BDS"])
    return re.compile(f"{end}(?!(?!{others}){TAG.pattern}[{between}{end}])")


def plain_sets(standard: Standard, marks: Marks, text: str) -> PlainSets | None:
    """`text` starts with a terminator and a set's header, and has no terminator at its end."""
    between, end = marks.element, marks.segment
    if _unusual_tag(standard, marks).search(text):
        return None
    header, trailer = standard.set_header + between, end + standard.set_trailer + between
    wires = [header + rest for rest in text.split(end + header)[1:]]
    counts = [wire.count(end) + 1 for wire in wires]
    headers = map(usual_header(standard, marks).match, wires)
    wanted = [found and f"{count}{between}{found[1]}" for found, count in zip(headers, counts, strict=True)]
    # From the first trailer on, so that there can be no second.
    stated = [parts[2] for parts in map(str.partition, wires, repeat(trailer))]
    return PlainSets(wires, counts) if stated == wanted else None
