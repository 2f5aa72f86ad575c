"""From an XML element to a value. Whether a child is a list is for the card to say, never for its count."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from syncpoint.formats.fields import Fields, suggestion
from syncpoint.formats.options import FieldType, FormatOptions
from syncpoint.formats.xml_names import ORDER, TEXT, XSI, Keys, NilName
from syncpoint.formats.xml_order import order_of

_NIL = f"{{{XSI}}}nil"
_FOR_PARSERS = {_NIL, f"{{{XSI}}}schemaLocation", f"{{{XSI}}}noNamespaceSchemaLocation"}


@dataclass
class Declared:
    """What the card says of a path and of those below it."""

    kind: FieldType | None = None
    is_list: bool = False
    is_optional: bool = False
    is_needed: bool = False
    below: dict[str, "Declared"] = field(default_factory=dict)

    def along(self, path: str) -> list["Declared"]:
        steps = [self]
        for name in path.split("/"):
            steps.append(steps[-1].below.setdefault(name, Declared()))
        return steps[1:]


_UNDECLARED = Declared()


class Repeats(list[Any]):
    """An element that repeats unannounced. Comparing it with one value must fail, not just be false."""

    def __init__(self, path: str, first: Any) -> None:
        super().__init__([first])
        self._path = path

    def __eq__(self, other: object) -> bool:
        if other is not None and not isinstance(other, list):
            raise ValueError(repeated(self._path))
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, item: object) -> bool:
        raise ValueError(repeated(self._path))


def repeated(path: str) -> str:
    return f'"{path}" occurs more than once. Add it to `lists`, to make it always a list.'


def _attributes_of(element: Any) -> Iterable[tuple[str, str]]:
    tags = element.keys()
    if len(tags) < 100:
        return element.items() if tags else ()
    # The library's `items` searches for each value by its name, in quadratic time.
    return zip(tags, element.xpath("@*", smart_strings=False), strict=True)


class Converter:
    """Its methods raise ValueError. A `path` is where the element stands in the record, ending in a slash."""

    def __init__(self, options: FormatOptions) -> None:
        self.names = Keys(options.xml.namespaces, of_attributes=False)
        self._attributes = Keys(options.xml.namespaces, of_attributes=True)
        self._typed = Fields(options).cell
        self._record = record = Declared()
        for path, kind in options.fields.items():
            for step in record.along(path):
                step.is_needed = True
            step.kind = kind
        for path in options.xml.lists:
            record.along(path)[-1].is_list = True
        for path in options.xml.optional:
            record.along(path)[-1].is_optional = True
        self._around = {name: record.below.pop(name, _UNDECLARED) for name in options.xml.context}

    def record(self, element: Any) -> dict[str, Any]:
        return self._object(element, element, self._record, "")

    def context(self, name: str, element: Any, children: Iterable[Any] | None = None) -> Any:
        """`children` are those read so far of an element that is still open."""
        if children is None:
            return self._value(element, self._around[name], "", name)
        return self._object(element, children, self._around[name], f"{name}/")

    def _value(self, element: Any, declared: Declared, path: str, name: str) -> Any:
        if declared.below or len(element) or element.keys():
            if element.get(_NIL) in ("true", "1"):
                return None
            if not declared.kind:
                return self._object(element, element, declared, f"{path}{name}/")
            if len(element) or not _FOR_PARSERS.issuperset(element.keys()):
                raise ValueError(
                    f'"{path}{name}" has attributes or children, so it is not one {declared.kind}. '
                    f'In `fields`, type its text as "{path}{name}/{TEXT}".'
                )
        text = element.text or ""
        return self._cell(declared.kind, text, path, name) if declared.kind else text

    def _cell(self, kind: FieldType, text: str, path: str, name: str) -> Any:
        try:
            return self._typed(kind, text)
        except ValueError as error:
            raise ValueError(f'field "{path}{name}": {error}') from None

    def _object(self, element: Any, children: Iterable[Any], declared: Declared, path: str) -> dict[str, Any]:
        row: dict[str, Any] = {}
        below, names = declared.below, self.names
        for tag, text in _attributes_of(element):
            if tag not in _FOR_PARSERS:
                name = self._attributes[tag]
                if name in row:
                    raise ValueError(f'"{path}{name}" occurs in two namespaces. State them in `namespaces`.')
                kind = below.get(name, _UNDECLARED).kind
                row[name] = self._cell(kind, text, path, name) if kind else text
        text, last = element.text or "", None
        has_text, is_shuffled, is_spaced = bool(text.strip()), False, False
        for child in children:
            name = names[child.tag]
            its = below.get(name, _UNDECLARED)
            value = self._value(child, its, path, name)
            if name not in row:
                is_nil = value is None and child.get(_NIL)
                row[NilName(name) if is_nil else name] = [value] if its.is_list else value
            else:
                if not isinstance(row[name], list):
                    if its.is_needed or its.is_optional:
                        raise ValueError(repeated(path + name))
                    row[name] = Repeats(path + name, row[name])
                row[name].append(value)
                is_shuffled |= name != last
            last = name
            if tail := child.tail:
                has_text = has_text or not tail.isspace()
                is_spaced = is_spaced or tail == " "
        # A lone space between children parts words. Layout would stand at the ends too.
        has_text = has_text or (is_spaced and not text and not tail)
        order = order_of(element, children, names) if is_shuffled or (has_text and last) else []
        if has_text or (last is None and TEXT in below):
            if order:
                text = "".join(entry[TEXT] for entry in order if isinstance(entry, dict))
            kind = below.get(TEXT, _UNDECLARED).kind
            row[TEXT] = self._cell(kind, text, path, TEXT) if kind else text
        if order:
            row[ORDER] = order if has_text else [entry for entry in order if isinstance(entry, str)]
        for name, its in below.items():
            if name not in row:
                if its.is_list or its.is_optional:
                    row[name] = [] if its.is_list else None
                elif its.is_needed:
                    near = suggestion(name, row.keys() - below.keys())
                    raise ValueError(
                        f'it has no "{path}{name}", which `fields` declares.'
                        + (near or " If it may be absent, add it to `optional`.")
                    )
        return row
