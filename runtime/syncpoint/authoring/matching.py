"""A body that makes the wanted records of the sample's. What the two do not prove is left open."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from syncpoint.authoring.field_types import has_leading_zero, words_of
from syncpoint.authoring.pairing import Pairing, forms_of, is_telling
from syncpoint.authoring.sources import PLACE, Part, Source, quoted
from syncpoint.formats import Verbatim, to_json
from syncpoint.formats.exact_json import from_json
from syncpoint.formats.fields import text_of
from syncpoint.rules import Repeat, Rule, Template
from syncpoint.rules.errors import quote

Pair = tuple[int | None, Any]
"""A row of the source, if one is known, and the value that is wanted of it."""

_SAME_NAME = 3
_NUMERIC_DAYS = [
    mark.join(parts)
    for year in ("%Y", "%y")
    for day, month in (("%d", "%m"), ("%-d", "%-m"))
    for parts in ((year, month, day), (day, month, year), (month, day, year))
    for mark in ("-", "/", ".", "")
    if mark or day == "%d"
]
_DAYS = [
    *_NUMERIC_DAYS,
    *("%d %b %Y", "%-d %b %Y", "%d %B %Y", "%-d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %-d, %Y", "%B %-d, %Y", "%b %d, %Y", "%B %d, %Y"),
]
_CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S%z", "%H%M", "%H%M%S", "%-I:%M %p", "%I:%M %p"]
_CLOCKS += ["%H:%M:%S%:z", *(f"%H:%M:%S.%3f{zone}" for zone in ("", "%z", "%:z"))]


class Remarked(Rule, frozen=True):
    """A rule with a comment beside it."""

    remark: str = ""


def name_score(wanted: Sequence[str], names: Sequence[str]) -> float:
    """From `_SAME_NAME` up, the names are the same but for their spelling."""
    ours, theirs = (
        [words for name in path if (words := words_of(name.replace("#text", "")))] for path in (wanted, names)
    )
    if not (ours and theirs):
        return float(_SAME_NAME * (bool(names) and wanted[-1:] == names[-1:]))
    all_ours, all_theirs = ({word for words in path for word in words} for path in (ours, theirs))
    overlap = len(all_ours & all_theirs) / len(all_ours | all_theirs)
    spelt = [
        {"".join(w for words in path[start:] for w in words) for start in range(len(path))}
        for path in (ours, theirs)
    ]
    is_prefix = any(
        a.startswith(b) or b.startswith(a) for a in ours[-1] for b in theirs[-1] if min(len(a), len(b)) > 2
    )
    return _SAME_NAME * bool(spelt[0] & spelt[1]) + overlap + is_prefix / 10


def _best_named(names: Sequence[str], parts: Sequence[Part]) -> list[Part]:
    scores = [name_score(names, part.names) for part in parts]
    return [part for part, score in zip(parts, scores, strict=True) if score == max(scores)]


def _shape(text: str) -> str:
    eastern = re.sub(r"(:[\d.]+)-(\d\d:?\d\d)$", r"\1+\2", text.strip())
    return re.sub(r"[A-Za-z]+", "a", re.sub(r"\d+", "9", eastern))


def _patterns(text: str) -> Iterator[str]:
    """Those that give text of this shape."""
    moment = datetime.fromisoformat("2026-10-11T10:11:12+00:00")
    timed = (f"{day}{mark}{clock}" for day in _DAYS for mark in (" ", "T", "") for clock in _CLOCKS)
    for pattern in (*_DAYS, *(f"{each}{zone}" for each in timed for zone in ("", "Z"))):
        usual = pattern.replace("%-", "%").replace("%3f", "%f").replace("%:z", "+00:00")
        if _shape(moment.strftime(usual)) == _shape(text):
            yield pattern


def _places(value: Any) -> int:
    """The decimals of a number, as it is written."""
    if isinstance(value, Decimal):
        return max(-int(value.as_tuple().exponent), 0)
    fraction = re.search(r"[.,](\d+)$", value) if isinstance(value, str) else None
    return len(fraction[1]) if fraction else 0


def _is_in_cents(own: Any, wanted: Any) -> bool:
    """Or the other way round."""
    if not isinstance(own, Decimal | int):
        return own is None and not forms_of(wanted)
    return not forms_of(wanted).isdisjoint([own * 100, Decimal(own) / 100])


def _order_of(rule: str) -> tuple[str, ...]:
    return tuple(code.lower() for code in re.findall(r"%-?([dmYy])", rule))


@dataclass
class Matcher:
    is_untyped: bool
    """The output holds only text."""
    decimal_comma: bool = False
    open_points: list[str] = field(default_factory=list)
    codes: Collection[str] = ()
    """The paths of the fields that have leading zeros further down in the sample."""

    def template(self, source: Source, pairs: Sequence[Pair], path: tuple[str, ...] = ()) -> Template:
        there = [value for _, value in pairs if value is not None and value != ""]
        if there and all(isinstance(value, Mapping) for value in there):
            names = dict.fromkeys(name for value in there for name in value if name != "#order")
            return {
                name: self.template(
                    source, [(row, (value or {}).get(name)) for row, value in pairs], (*path, name)
                )
                for name in names
            }
        if any(isinstance(value, list) for value in there):
            # One element of XML does not show that it could repeat.
            listed = [(row, v if isinstance(v, list) else [] if v is None else [v]) for row, v in pairs]
            return self._list(source, listed, path)
        if any(isinstance(value, Mapping) for value in there):
            return self._open(path, "it has parts in some of the wanted records, and none in others")
        if all(isinstance(value, Verbatim) and value == pairs[0][1] for _, value in pairs):
            return str(pairs[0][1])
        known = [(row, value) for row, value in pairs if row is not None]
        return self._by_value(source, known, path) if known else self._by_name(source, there, path)

    def _open(self, path: Sequence[str], why: str) -> Rule:
        name = ".".join(path).replace(".[", "[") or "the body"
        self.open_points.append(f"{name}: {why}.")
        return Remarked(f"fail({quoted(f'TODO: write the rule for {name}')})", PLACE, f"TODO: {why}")

    # Lists

    def _list(self, source: Source, pairs: Sequence[Pair], path: tuple[str, ...]) -> Template:
        known = [(row, items) for row, items in pairs if row is not None]
        parts = [part for part, _ in source.lists]
        found: dict[Part, tuple[int, Source, list[Pair]]] = {}
        for part, lists in source.lists:
            if known and all(len(lists[row] or ()) == len(items) for row, items in known):
                inner = source.into(part, lists)
                common, inner_pairs = _paired_items(inner, known)
                if common or name_score(path, part.names) >= _SAME_NAME:
                    found[part] = common, inner, inner_pairs
            elif not known and name_score(path, part.names) >= _SAME_NAME:
                found[part] = 0, source.into(part, lists), [(None, i) for _, items in pairs for i in items]
        items = [item for _, each in pairs for item in each]
        is_fixed = any(isinstance(part, Verbatim) for item in items for part in _parts_of(item))
        if found and not is_fixed:
            most = max(common for common, _, _ in found.values())
            best = _best_named(path, [part for part in found if found[part][0] == most])
            if len(best) > 1:
                return self._open(path, f"it could be built from {_either(part.rule for part in best)}")
            _, inner, inner_pairs = found[best[0]]
            if inner_pairs:
                return Repeat(Rule(inner.each, PLACE), self.template(inner, inner_pairs, (*path, "[]")))
        if named := [part for part in parts if name_score(path, part.names) >= _SAME_NAME and not is_fixed]:
            return self._open(path, f"{named[0].rule} has its name, but another number of items")
        lengths = {len(each) for _, each in pairs}
        if len(lengths) == 1 and 0 < (length := lengths.pop()) <= 100:
            return [
                self.template(source, [(row, each[index]) for row, each in pairs], (*path, f"[{index}]"))
                for index in range(length)
            ]
        return self._open(path, "no list in the sample has its items")

    # Single values

    def _by_name(self, source: Source, wanted: Sequence[Any], path: tuple[str, ...]) -> Rule:
        columns = {
            part: values for part, values in source.fields if name_score(path, part.names) >= _SAME_NAME
        }
        best = _best_named(path, list(columns))
        if len(best) != 1:
            return self._open(
                path, f"it could be {_either(p.rule for p in best)}" if best else "no field has its name"
            )
        own = [value for value in columns[best[0]] if value is not None and value != ""]
        if own and wanted and self._kind(own[0]) != self._kind(wanted[0]):
            return self._open(
                path, f"{best[0].rule} has its name, but {quote(own[0])} is unlike {quote(wanted[0])}"
            )
        return Remarked(best[0].rule, PLACE, "matched by name only")

    def _kind(self, value: Any) -> str:
        written = self._written(value)
        if not isinstance(written, str):
            return "truth" if isinstance(written, bool) else "number"
        is_date = any(isinstance(form, date) for form in forms_of(written))
        return re.sub(r"\d", "9", written) if is_date else "text"

    def _by_value(self, source: Source, pairs: Sequence[tuple[int, Any]], path: tuple[str, ...]) -> Rule:
        fitting: dict[Part, list[str]] = {}
        alike: list[Part] = []
        wanted = [value for _, value in pairs if value is not None and value != ""]
        for part, values in source.fields:
            is_alike = all(forms_of(values[row]) & forms_of(v) or not forms_of(v) for row, v in pairs)
            alike += [part] * bool(is_alike and any(map(is_telling, wanted)))
            is_named = name_score(path, part.names) >= 0.5
            is_alike = is_alike or all(_is_in_cents(values[row], v) for row, v in pairs)
            if ((is_alike and wanted) or is_named) and (rules := self._rules(source, part, values, pairs)):
                fitting[part] = rules
        named = [part for part, _ in source.fields if name_score(path, part.names) >= _SAME_NAME]
        best = _best_named(path, list(fitting))
        if not best:
            if joined := self._joined(source, pairs):
                return Remarked(joined, PLACE, "matched by value")
            if named:
                own = dict(source.fields)[part := _best_named(path, named)[0]]
                row, value = next(((r, v) for r, v in pairs if not self._fits(own[r], v)), pairs[0])
                return self._open(
                    path, f"{part.rule} has its name, but is {quote(own[row])} where {quote(value)} is wanted"
                )
            if alike:
                rule = _best_named(path, alike)[0].rule
                return self._open(
                    path, f"{rule} has its value, but no simple rule spells it {quote(wanted[0])}"
                )
            if not wanted:
                return self._open(path, "it is empty in all the wanted records")
            always = "always " * (len(pairs) > 1 and all(value == wanted[0] for _, value in pairs))
            return self._open(
                path, f"nothing in the sample gives it. It is {always or 'for example '}{quote(wanted[0])}"
            )
        [part, *others], score = best, name_score(path, best[0].names)
        if others or len(fitting[part]) > 1:
            return self._open(path, f"it could be {_either(rule for each in best for rule in fitting[each])}")
        [rule], is_varied = fitting[part], len({forms_of(value) for value in wanted}) > 1
        if score < _SAME_NAME and not (score or is_varied or any(map(is_telling, wanted))):
            return self._open(path, f"it could be {rule}, but the values may be the same by chance")
        if score < _SAME_NAME and (not wanted or (named and not is_varied)):
            return self._open(path, f"it could be {rule}, but too few values show that")
        if re.match(r"(int|decimal|round)\(", rule) and self._is_code(part, dict(source.fields)[part]):
            return self._open(path, f"{rule} fits, but would drop the leading zeros of a code")
        return Remarked(rule, PLACE, "" if score >= _SAME_NAME else "matched by value")

    def _is_code(self, part: Part, values: list[Any]) -> bool:
        ending = "/" + "/".join(part.names)
        return any(map(has_leading_zero, values)) or any(f"/{path}".endswith(ending) for path in self.codes)

    def _rules(
        self, source: Source, part: Part, values: list[Any], pairs: Sequence[tuple[int, Any]]
    ) -> list[str]:
        """The simplest rule on this field that gives every wanted value. Several, if they would read or
        write another date in different ways."""
        if all(self._fits(values[row], value) for row, value in pairs):
            return [_padded(part.rule, values, pairs)]
        own, value = next(
            ((values[row], v) for row, v in pairs if forms_of(values[row]) and forms_of(v)), (None, None)
        )
        found: dict[tuple[str, ...], str] = {}
        # 12.5 from 12.50 does not show that 19.99 should become 20.0.
        is_rounded = any(forms_of(values[row]).isdisjoint(forms_of(v)) for row, v in pairs if forms_of(v))
        may_round = is_rounded or _places(value) >= max(map(_places, values))
        for rule in _conversions(part.rule, own, value, may_round) if own is not None else ():
            if "" in values or None in values:
                rule += f" if {part.rule}{'' if isinstance(own, str) else ' is not null'} else null"
            made = None if _order_of(rule) in found else source.values(rule)
            if made and all(self._fits(made[row], value) for row, value in pairs):
                if not _order_of(rule):
                    return [rule]
                found[_order_of(rule)] = rule
        return list(found.values())

    def _joined(self, source: Source, pairs: Sequence[tuple[int, Any]]) -> str | None:
        """Two fields with a separator between them, such as a first and a last name."""
        first_row, first = pairs[0]
        texts = [(p, vs) for p, vs in source.fields if all(isinstance(v, str) for v in vs) and vs[first_row]]
        found = [
            f"{left.rule} + {quoted(between)} + {right.rule}"
            for left, starts in texts
            if isinstance(first, str) and first.startswith(starts[first_row])
            for right, ends in texts
            if first.endswith(ends[first_row])
            for between in (" ", ", ", "-", "/", " - ")
            if all(starts[row] + between + ends[row] == value for row, value in pairs)
        ]
        return found[0] if len(found) == 1 and is_telling(first) else None

    def _written(self, value: Any) -> Any:
        """As the output would hold it."""
        if value is None or isinstance(value, bytes):
            return "" if value is None and self.is_untyped else value
        if not self.is_untyped:
            return from_json(to_json(value), 10) if isinstance(value, date) else value
        text = text_of(value)
        return text.replace(".", ",") if self.decimal_comma and isinstance(value, Decimal) else text

    def _fits(self, made: Any, wanted: Any) -> bool:
        made, wanted = self._written(made), self._written(wanted)
        return isinstance(made, bool) == isinstance(wanted, bool) and bool(made == wanted)


def _padded(rule: str, values: Sequence[Any], pairs: Sequence[tuple[int, Any]]) -> str:
    """12.5 equals 12.50, but a partner that always shows two decimals may need them."""
    if not all(isinstance(value, Decimal | int | None) for value in values):
        return rule
    wanted, own = {_places(v) for _, v in pairs if v is not None}, set(map(_places, values))
    is_padded = any(_places(values[row]) != _places(value) for row, value in pairs)
    # Python and JavaScript write 7 as 7.0 or 7, so one decimal says nothing.
    if not is_padded or len(wanted) != 1 or (places := wanted.pop()) < max(2, *own):
        return rule
    return f"round({rule}, {places})" + f" if {rule} is not null else null" * (None in values)


def _conversions(rule: str, own: Any, wanted: Any, may_round: bool) -> Iterator[str]:
    """Rules that might make the wanted value of the field's own, the simplest first."""
    if isinstance(own, bool):
        yield from (f"{a} if {rule} else {b}" for a, b in (('"yes"', '"no"'), ('"Y"', '"N"'), (1, 0)))
        yield f"str({rule})"
        return
    is_text = isinstance(own, str)
    if is_text:
        yield from (f"{name}({rule})" for name in ("strip", "upper", "lower", "title"))
        yield f"{rule} or null"
    else:
        yield f"str({rule})"
    if any(isinstance(form, Decimal | int) for form in forms_of(own)):
        number = f"decimal({rule})" if is_text else rule
        yield from (f"int({rule})", number) if is_text and isinstance(wanted, int) else [number]
        if may_round and isinstance(wanted, str) and (places := _places(wanted)):
            yield from (f"round({number}, {places})", f"str(round({number}, {places}))")
            yield f"format({number}, {quoted(f',.{places}f')})"
        if has_leading_zero(wanted):
            yield f"zfill({rule}, {len(wanted)})"
        if not is_text:
            yield from (f"round({rule} * 100)", f"{rule} / 100", f"round({rule} / 100, 2)")
    if not any(isinstance(form, date) for form in forms_of(own)):
        return
    is_plain = not is_text or not re.match(r"\s*\d\d?\W+\d\d?\W", own)
    readings = (
        [rule] if is_plain else [f"strptime({rule}, {quoted(p)})" for p in _patterns(own) if "%-" not in p]
    )
    for reading in readings:
        yield from (f"date({reading})", f"datetime({reading})")
        if isinstance(wanted, str) and not re.fullmatch(r"\d{4}-\d\d-\d\d", wanted):
            yield from (f"strftime({reading}, {quoted(pattern)})" for pattern in _patterns(wanted))


def _paired_items(inner: Source, pairs: Sequence[tuple[int, list[Any]]]) -> tuple[int, list[Pair]]:
    """By place. The lists are as long as each other, and a rule would keep their order."""
    # Only the items count, since all lists have the same fields around them.
    pairing = Pairing(Source("", inner.variables[-1:], [row[-1:] for row in inner.rows], inner.parents))
    rows: dict[int, list[int]] = {}
    for row, parent in enumerate(inner.parents):
        rows.setdefault(parent, []).append(row)
    found = [pair for parent, items in pairs for pair in zip(rows.get(parent, ()), items, strict=False)]
    return sum(pairing.pairs([item], [row])[1] for row, item in found[:200]), list(found)


def _parts_of(item: Any) -> Sequence[Any]:
    return list(item.values()) if isinstance(item, Mapping) else [item]


def _either(rules: Iterator[str]) -> str:
    first = list(rules)
    return " or ".join(first[:3]) + (f", or one of {len(first) - 3} more" if len(first) > 3 else "")
