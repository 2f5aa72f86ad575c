"""From an XML element to a value. Whether a child is a list is for the card to say, never for its count."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from syncpoint.formats.fields import Fields, suggestion
from syncpoint.formats.options import FieldType, FormatOptions
from syncpoint.formats.xml_names import TEXT, XSI, Keys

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
        for tag, text in element.items():
            if tag not in _FOR_PARSERS:
                name = self._attributes[tag]
                if name in row:
                    raise ValueError(f'"{path}{name}" occurs in two namespaces. State them in `namespaces`.')
                kind = below.get(name, _UNDECLARED).kind
                row[name] = self._cell(kind, text, path, name) if kind else text
        texts, is_leaf = [element.text or ""], True
        for child in children:
            name, is_leaf = names[child.tag], False
            its = below.get(name, _UNDECLARED)
            if its.is_list:
                row.setdefault(name, []).append(self._value(child, its, path, name))
            elif name in row:
                raise ValueError(
                    f'"{path}{name}" occurs more than once. Add it to `lists`, to make it always a list.'
                )
            else:
                row[name] = self._value(child, its, path, name)
            if (tail := child.tail) and not tail.isspace():
                texts.append(tail)
        text = "".join(texts)
        if text.strip() or (is_leaf and TEXT in below):
            kind = below.get(TEXT, _UNDECLARED).kind
            row[TEXT] = self._cell(kind, text, path, TEXT) if kind else text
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
