"""The envelopes of an outgoing set: the fields from the card and the map, and the generated fields."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from itertools import chain, repeat
from typing import Any

from syncpoint.formats.edi.envelopes import CHARACTER_SETS, Fields, Layout, Standard
from syncpoint.formats.edi.memo import Latest, is_text
from syncpoint.formats.edi.segments import plain_text
from syncpoint.formats.edi.settings import EdiOptions
from syncpoint.formats.kit import Charset, Numbered, kind_of, present, suggestion

_LARGEST = 999_999_999
_FUNCTIONS = dict(
    re.findall(
        r"(\d+):(\w+)",
        "204:SM 210:IM 211:BL 214:QM 270:HS 271:HB 276:HR 277:HN 278:HI 753:RF 754:RG 810:IN 812:CD 816:OR "
        "820:RA 824:AG 830:PS 832:SC 834:BE 835:HP 837:HC 840:RQ 843:RR 846:IB 850:PO 852:PD 855:PR 856:SH "
        "860:PC 861:RC 862:SS 864:TX 865:CA 867:PT 869:RS 870:RS 875:OG 880:GP 940:OW 943:AR 944:RE 945:SW "
        "947:AW 990:GF 997:FA 999:FA",
    )
)
"""The code of the group that each common type of set goes in."""
_PARTIES = ("sender", "sender_qualifier", "receiver", "receiver_qualifier")


class Numbering:
    def __init__(self, options: EdiOptions, standard: Standard, charset: Charset) -> None:
        self._options, self._standard, self._charset = options, standard, charset
        self._is_x12 = standard.name == "X12"
        self._parties = {name: getattr(options, name) for name in _PARTIES if getattr(options, name)}
        self._envelopes = Latest(self._new_envelopes)
        self._sizes = least, most = (4, 9) if self._is_x12 else (1, 14)
        self.is_plain_control = re.compile(f"[0-9]{{{least},{most}}}").fullmatch

    def numbered(self, value: Any, draw: Callable[[str], int], before: Any) -> Numbered:
        """A set shares the previous set's envelopes if its own would be the same. Raises ValueError."""
        if not isinstance(value, dict):
            raise ValueError(f"a {self._standard.noun} is a mapping, not {kind_of(value)}.")
        kind, control = self._identity(value)
        source = "read" if "id" in value else "built"
        outer, inner = self._envelopes(value.get("interchange"), value.get("group"), kind, source)
        joins_outer = bool(before) and before["stated"][0] == outer
        joins_inner = joins_outer and before["stated"][1] == inner
        if joins_inner and control and _rank(control) <= _rank(before["control"]):
            # It may repeat a control number, which must be unique in its envelope.
            joins_inner = bool((inner or outer).get("control"))
            joins_outer = joins_inner or inner is not None
        made: list[Any] = [
            before["made"][0] if joins_outer else self._made(outer, outer, draw, False),
            before["made"][1] if joins_inner else inner and self._made(inner, outer, draw, True),
        ]
        if not control:
            last = before["control"] if joins_inner else "0"
            control = str(int(last) + 1 if last.isdecimal() else before["count"] + 1)
            control = control.zfill(4) if self._is_x12 else control
        count = before["count"] + 1 if joins_inner else 1
        whole = {"type": kind, "control": control, "interchange": made[0][0], "group": made[1] and made[1][0]}
        whole = {**whole, **value, **whole}
        whole.pop("id", None)
        envelope = {"stated": [outer, inner], "made": made, "control": control, "count": count}
        return Numbered(whole, envelope, [(each[1], each[2]) for each in made if each and each[1]])

    def alike(self, values: Sequence[Any], first: Numbered) -> Numbered | None:
        """For built sets that state the same type and envelopes, and neither a control nor a header."""
        if set(map(type, values)) != {dict} or not {"id", "control"}.isdisjoint(chain.from_iterable(values)):
            return None
        for name in ("type", "interchange", "group"):
            stated = list(map(dict.get, values, repeat(name)))
            if not is_text(stated[0]) or stated.count(stated[0]) < len(stated):
                return None
        if any(map(self._header, values)):
            return None
        start, envelope = int(first.envelope["control"]), dict(first.envelope)
        controls = map(str.zfill, map(str, range(start, start + len(values))), repeat(self._sizes[0]))
        own = {name: first.value[name] for name in ("type", "control", "interchange", "group")}
        whole = [{**own, **v, **own, "control": control} for v, control in zip(values, controls, strict=True)]
        envelope |= {"control": whole[-1]["control"], "count": envelope["count"] + len(values) - 1}
        return Numbered(whole, envelope, first.shows)

    def several(self, sets: list[Any], draw: Callable[[str], int], before: Any) -> Numbered:
        values, shows = [], list[tuple[str, int]]()
        for each in sets:
            whole, before, own = self.numbered(each, draw, before)
            values.append(whole)
            shows += own
        return Numbered(values, before, list(dict.fromkeys(shows)))

    def _made(self, stated: Fields, outer: Fields, draw: Callable[[str], int], is_group: bool) -> list[Any]:
        """The fields, and the counter and number that they took."""
        fields, number = dict(stated), None
        what = "group" if is_group else "interchange"
        counter = f"{self._options.name}/{outer['sender']}/{outer['receiver']}/{what}"
        if "control" not in fields:
            number = draw(counter)
            fields["control"] = str((number - 1) % _LARGEST + 1)
        if self._is_x12:
            if not (
                fields["control"].isascii() and fields["control"].isdigit() and len(fields["control"]) <= 9
            ):
                raise ValueError(f'an envelope\'s control number takes 9 digits, not "{fields["control"]}".')
            fields["control"] = fields["control"].zfill(0 if is_group else 9)
        if not {"date", "time"} <= fields.keys():
            now = present()
            fields = {"date": f"{now:%Y%m%d}", "time": f"{now:%H%M}"} | fields
        has_century = fields.pop("century", None)
        fields["date"] = fields["date"] if has_century else fields["date"][-6:]
        return [fields, None if number is None else counter, number]

    def _header(self, value: Mapping[str, Any]) -> dict[str, Any] | None:
        segments = value.get("segments")
        first = segments[0] if isinstance(segments, list) and segments else None
        return first if isinstance(first, dict) and first.get("tag") == self._standard.set_header else None

    def _identity(self, value: Mapping[str, Any]) -> tuple[str, str]:
        standard, guides = self._standard, self._options.guides
        kind, control = value.get("type", ""), value.get("control", "")
        if not type(kind) is type(control) is str:
            kind, control = _text(kind, "type"), _text(control, "control")
        if first := self._header(value):
            elements = first.get("elements")
            own = standard.identity([*(elements if isinstance(elements, list) else ()), None, None])
            if kind and kind != _text(own[0], "type"):
                raise ValueError(f'its type is {kind}, but its {standard.set_header} says "{own[0]}".')
            kind, control = _text(own[0], "type"), control or _text(own[1], "control")
        if not (kind := kind or (next(iter(guides)) if len(guides) == 1 else "")):
            raise ValueError(f'it needs a "type", such as {"810" if self._is_x12 else "INVOIC"}.')
        control = control.zfill(4) if self._is_x12 and control.isdigit() else control
        least, most = self._sizes
        if control and not least <= len(control) <= most:
            raise ValueError(f'"control" takes {least} to {most} characters, so "{control}" does not fit.')
        return kind, control

    def _new_envelopes(
        self, interchange: Any, group: Any, kind: str, source: str
    ) -> tuple[Fields, Fields | None]:
        options, standard = self._options, self._standard
        outer = _stated(interchange, "interchange", standard.interchange_layout)
        inner = _stated(group, "group", standard.group_layout)
        if source == "read" and self._parties:
            # It was read, and is now sent on between other parties, who count for themselves.
            outer = {name: outer[name] for name in ("syntax", "version", "usage", "test") if name in outer}
            inner = {name: inner[name] for name in ("function", "version") if name in inner and self._is_x12}
        outer |= self._parties
        if options.separators:
            outer["separators"] = dict(options.separators)
        for name in ("sender", "receiver"):
            if name not in outer:
                raise ValueError(f'it has no {name}. State "{name}" on the card, or in "interchange".')
        parties = {"sender": outer["sender"], "receiver": outer["receiver"]}
        if self._is_x12:
            return self._x12(outer, parties | inner, kind)
        if options.syntax:
            outer["syntax"], _, version = options.syntax.partition(":")
            outer["version"] = version or "3"
        if "syntax" not in outer:
            codec = self._charset.working if options.states_encoding else "iso8859-1"
            outer["syntax"] = next((name for name, own in CHARACTER_SETS.items() if own == codec), "UNOC")
        outer.setdefault("version", "4" if outer["syntax"] in ("UNOW", "UNOY") else "3")
        century = {"century": outer["version"] == "4"}
        return outer | century, {"function": kind} | parties | inner | century if inner else None

    def _x12(self, outer: Fields, inner: Fields, kind: str) -> tuple[Fields, Fields]:
        guide = self._options.guides.get(kind)
        version = self._options.version or inner.get("version") or (guide and guide.version) or "004010"
        function = inner.get("function") or (guide and guide.function) or _FUNCTIONS.get(kind)
        if not function:
            raise ValueError(f'a {kind} needs the code of its group. State "function" in "group".')
        if self._options.version or "version" not in outer:
            outer["version"] = version[:5]
        outer.pop("standard", None)
        usual = {"authorization_qualifier": "00", "security_qualifier": "00", "usage": "P"}
        usual |= {"sender_qualifier": "ZZ", "receiver_qualifier": "ZZ", "acknowledgement_requested": "0"}
        own = {"function": function, "version": version, "century": version >= "004"}
        return usual | outer, {"agency": "X"} | inner | own


def _rank(control: str) -> tuple[int, str]:
    return len(control), control


def _text(value: Any, name: str) -> str:
    try:
        return plain_text(value)
    except ValueError as error:
        raise ValueError(f'"{name}": {error}') from None


def _stated(fields: Any, what: str, layout: Layout) -> Fields:
    """As text, without the empty ones."""
    if not isinstance(fields, dict | None):
        raise ValueError(f'"{what}" must be a mapping, not {kind_of(fields)}.')
    stated: Fields = {}
    for name, item in (fields or {}).items():
        if name == "separators" and what == "interchange" and isinstance(item, dict):
            stated[name] = item
        elif name not in layout:
            raise ValueError(f'"{what}" has no field "{name}".{suggestion(str(name), list(layout))}')
        elif name == "time" and isinstance(item, time | datetime):
            stated[name] = f"{item:%H%M}"
        elif name == "date" and isinstance(item, date):
            stated[name] = f"{item:%Y%m%d}"
        elif text := _text(item, f"{what}.{name}"):
            if name in ("date", "time") and not (text.isdigit() and 4 <= len(text) <= 8):
                raise ValueError(f'{what}.{name} takes a {name} or its digits, not "{text}".')
            stated[name] = text
    return stated
