"""Writing values as XML. Every name is checked and all text is escaped."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, BinaryIO

from syncpoint.adapter import AdapterError, Message, RecordWriter
from syncpoint.formats.kit import Charset, column, each_or_refuse, kind_of, shown, size_of, too_large
from syncpoint.formats.xml.columns import Columns
from syncpoint.formats.xml.escaping import IN_ATTRIBUTE, IN_TEXT, Table, escaped
from syncpoint.formats.xml.names import DEFAULT, ORDER, TEXT, XSI, check_name
from syncpoint.formats.xml.order import in_order
from syncpoint.formats.xml.origins import Home, Placed, ReadName, placed, was_empty
from syncpoint.formats.xml.settings import XmlOptions

_AT_ONCE = 500
_USUAL = {str, int, Decimal, bool, date, datetime}
_REGISTERED = (("-sig", ""), ("cp125", "windows-125"), ("iso8859", "iso-8859"), ("-le", "le"), ("-be", "be"))


def _declaration(prefix: str, uri: str) -> str:
    return f' xmlns{prefix and ":" + prefix}="{escaped(uri)}"'


class Markup:
    """Its methods raise ValueError."""

    def __init__(self, options: XmlOptions, charset: Charset, homes: Sequence[str] = ()) -> None:
        """`homes` has the default namespace inside each element of `root`, if a schema sets them."""
        self.root, self._homes = options.root or "", homes
        self._xml, self._nesting, self._charset = options, options.nesting, charset
        self._limit = options.message_size
        self._check = lru_cache(10_000)(self._check_name)
        self._simple: set[str] = set()
        """Names of elements that have been checked, and need no declaration."""
        self._roots = (self._xml.root or "").split("/")
        self._xsi = "" if "xsi" in self._xml.namespaces else f' xmlns:xsi="{XSI}"'
        self._default = self._xml.namespaces.get(DEFAULT)
        self._xmlns = "".join(
            _declaration("" if prefix == DEFAULT else prefix, uri)
            for prefix, uri in self._xml.namespaces.items()
        )
        label = charset.codec
        for python, registered in _REGISTERED:
            label = label.replace(python, registered)
        self._declaration = f'<?xml version="1.0" encoding="{label.upper()}"?>\n'

    def around(self, names: Sequence[str]) -> tuple[bytes, bytes]:
        """What comes before and after the content of these nested elements, from the document's start."""
        starts = "".join(f"<{name}{self._moved(n) if n else self._xmlns}>\n" for n, name in enumerate(names))
        ends = "".join(f"</{name}>\n" for name in reversed(names))
        return self._charset.mark + self._bytes(self._declaration + starts), self._bytes(ends)

    def _moved(self, level: int) -> str:
        homes = self._homes
        return _declaration("", homes[level]) if homes and homes[level] != homes[level - 1] else ""

    def document(self, value: Any) -> bytes:
        if not self._xml.root:
            raise ValueError("XML needs a name for its outermost element. Set `root`.")
        if self._xml.element:
            opening, closing = self.around(self._roots)
            return opening + self.records(value) + closing
        if isinstance(value, list | tuple):
            raise ValueError("it is a list. Set `element` to name its items inside the root.")
        *outer, name = self._roots
        opening, closing = self._around_one
        return opening + self._line(name, value, len(self._roots), "" if outer else self._xmlns) + closing

    @cached_property
    def _around_one(self) -> tuple[bytes, bytes]:
        return self.around(self._roots[:-1])

    def documents(self, values: Sequence[Any]) -> list[bytes]:
        """As `document` for each, without `element`. Raises ValueError unless they are plain and alike."""
        *outer, name = self._roots
        if not name or self._xml.element:
            raise ValueError
        opening, closing = self._around_one
        start, rest = f"<{name}{'' if outer else self._xmlns}", len(name) + 1
        texts = chain.from_iterable(self._alike(name, some, len(self._roots)) for some in _in_parts(values))
        return [opening + self._bytes(f"{start}{text[rest:]}\n") + closing for text in texts]

    def records_alike(self, values: Sequence[Any]) -> bytes:
        """As `records` for each. Raises ValueError unless they are plain and alike."""
        texts = self._alike(self._xml.element or "", values, len(self._roots) + 1)
        return self._bytes("\n".join([*texts, ""]))

    def _alike(self, name: str, values: Sequence[Any], depth: int) -> list[str]:
        if set(map(type, values)) != {dict} or self._xml.schema:
            raise ValueError
        home = _home_of(values)
        texts = Columns(self._check, self._nesting, self._limit // 2, depth).elements(name, values, depth)
        if home is None:
            return texts
        # A value may use one of the record's prefixes, which must then be declared.
        if home.prefixes and any(map("".join(texts).count, [f"{prefix}:" for prefix in home.prefixes])):
            raise ValueError
        if self._default is not None or not home.default:
            return texts
        start = f"<{name}{_declaration('', home.default)}"
        if len(start) + len(self._xmlns) > self._limit // 20:
            raise ValueError
        return [start + text[len(name) + 1 :] for text in texts]

    def records(self, value: Any) -> bytes:
        items = value if isinstance(value, list | tuple) else [value]
        lines, size = [], 0
        for item in items:
            lines.append(self._line(self._xml.element or "", item, len(self._roots) + 1, ""))
            size += len(lines[-1])
            if size > self._limit:
                raise ValueError(too_large(self._limit))
        return b"".join(lines)

    def _line(self, name: str, value: Any, depth: int, xmlns: str) -> bytes:
        home = self._homes[max(depth - 2, 0)] if self._homes else self._default or ""
        return self._bytes(self._element(name, value, depth, self._limit, home, home, xmlns) + "\n")

    def _bytes(self, text: str) -> bytes:
        return text.encode(self._charset.codec, "xmlcharrefreplace").removeprefix(self._charset.mark)

    def _check_name(self, name: Any) -> None:
        if not isinstance(name, str):
            raise ValueError(f"{shown(name)} cannot be a name in XML, because it is {kind_of(name)}.")
        check_name(name, self._xml.namespaces)
        self._charset.encode(name)
        if not name.startswith(("@", "xsi:")) and len(self._simple) < 10_000:
            self._simple.add(name)

    def _element(
        self, name: str, value: Any, depth: int, room: int, around: str, home: str, attributes: str = ""
    ) -> str:
        """`room` is what is left of the limit. A list repeats its name, so XML can far outgrow its value.
        `around` is the default namespace of the parent, and `home` that of the record."""
        if depth > self._nesting:
            raise ValueError(
                f"it is nested more than {self._nesting} levels deep. Raise `nesting` to allow it."
            )
        uri, nil = None, None
        if type(value) is Placed:
            value, origin = value
            uri, nil = home if origin.returns else origin.namespace, origin.nil
        if value is None:
            value = {**(nil or {}), "@xsi:nil": True}
        read = [key for key in value if type(key) is ReadName] if isinstance(value, dict) else None
        record = next((key.home for key in read if key.home), None) if read else None
        if record and self._default is None and uri is None:
            uri = home = record.default
        if uri is None:
            uri = around
        elif uri != around:
            attributes += _declaration("", uri)
        if read is None:
            return f"<{name}{attributes}>{_text(name, value, IN_TEXT)}</{name}>"
        if read and (moved := {key: placed(key, value[key]) for key in read if key.origins}):
            value = value | moved
        content, uses_xsi = [], name.startswith("xsi:")
        prefixes: dict[str, str] = {}
        simple = self._simple if depth < self._nesting else ()
        for key, item in in_order(value) if ORDER in value else value.items():
            if type(item) in _USUAL and key in simple:
                content.append(child := f"<{key}>{_text(key, item, IN_TEXT)}</{key}>")
                if (room := room - len(child)) < 0:
                    raise ValueError(too_large(self._limit))
                continue
            if key != TEXT:
                self._check(key)
            if item is None:
                continue
            uses_xsi |= key.startswith(("@xsi:", "xsi:"))
            if key == TEXT:
                content.append(_text(name, item, IN_TEXT))
            elif key[0] == "@":
                attributes += self._attribute(key, _text(key, item, IN_ATTRIBUTE), prefixes)
            else:
                for each in item if isinstance(item, list | tuple) else [item]:
                    child = self._element(key, each, depth + 1, room, uri, home)
                    room -= len(child)
                    if not (type(each) is dict and child == f"<{key}></{key}>" and _is_void(each)):
                        content.append(child)
                    if room < 0:
                        raise ValueError(too_large(self._limit))
        inside = "".join(content)
        # A value may be a name with a prefix, such as the code of a SOAP fault.
        for prefix, other in record.prefixes.items() if record else ():
            is_used = any(f"{lead}{prefix}:" in f"{attributes}>{inside}" for lead in '">')
            if is_used and prefix not in self._xml.namespaces:
                prefixes.setdefault(prefix, other)
        if prefixes:
            attributes += "".join(map(_declaration, prefixes, prefixes.values()))
        return f"<{name}{attributes}{self._xsi if uses_xsi else ''}>{inside}</{name}>"

    def _attribute(self, key: str, text: str, prefixes: dict[str, str]) -> str:
        """Adds to `prefixes` any that its element must declare."""
        if type(key) is not ReadName or not key.binding:
            return f' {key[1:]}="{text}"'
        was, uri = key.binding
        prefix = was or "ns"
        taken = {"xsi": XSI, **self._xml.namespaces, DEFAULT: "", **prefixes}
        while taken.get(prefix, uri) != uri:
            prefix += "_"
        if prefix not in taken:
            self._charset.encode(prefix)
            prefixes[prefix] = uri
        if ":" not in key:
            return f' {prefix}:{key[1:]}="{text}"'
        given, _, kind = text.strip().rpartition(":")
        text = f"{prefix}:{kind}" if given == was else text
        return f' {key[1:]}="{text}"'


def _in_parts(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[at : at + _AT_ONCE] for at in range(0, len(values), _AT_ONCE))


def _home_of(rows: Sequence[dict[Any, Any]]) -> Home | None:
    """Raises ValueError unless all have the same one, and their names carry nothing else."""
    keys = list(chain.from_iterable(rows))
    if set(map(type, keys)) == {str}:
        return None
    names = dict(zip(map(id, keys), keys, strict=True)).values()
    read = [vars(name) for name in names if type(name) is ReadName]
    if not read or any(marks.keys() != {"home"} or marks != read[0] for marks in read):
        raise ValueError
    if set(map(type, names)) - {str, ReadName} or not all(ReadName in map(type, row) for row in rows):
        raise ValueError
    home: Home = read[0]["home"]
    return home


def _is_void(value: Any) -> bool:
    """Of what gave an empty element: whether a null emptied it, and not the map's own {} or empty text."""
    if isinstance(value, dict):
        return value.get(TEXT) is None and any(map(_is_void, value.values())) and not was_empty(value)
    return any(map(_is_void, value)) if isinstance(value, list | tuple) else value is None


def _text(name: str, value: Any, table: Table) -> str:
    try:
        return escaped(value, table)
    except ValueError as error:
        raise ValueError(f"{shown(name)} cannot be written: {error}") from None


class ElementWriter(RecordWriter):
    """A file with an element for each message."""

    def __init__(self, markup: Markup, root: str, existing: BinaryIO | None, charset: Charset) -> None:
        self._markup = markup
        self._lead, self._closing = markup.around(root.split("/"))
        if existing is not None and (size := size_of(existing, charset)):
            existing.seek(0)
            start = existing.read(len(self._lead))
            end = existing.seek(max(size - len(self._closing), 0))
            # Under any other start, the new elements could fall into other namespaces.
            if start != self._lead or existing.read() != self._closing:
                raise AdapterError(
                    "it does not start and end as this card writes it. Use the `root`, `namespaces` and "
                    "`encoding` that wrote it, or write another file."
                )
            existing.seek(end)
            self._lead = b""

    def write(self, messages: Sequence[Message]) -> bytes:
        values = column(messages, "value")
        try:
            data = b"".join(map(self._some, _in_parts(values)))
        except ValueError:
            data = b"".join(each_or_refuse(lambda message: self._markup.records(message.value), messages))
        lead, self._lead = self._lead, b""
        return lead + data

    def _some(self, values: Sequence[Any]) -> bytes:
        with suppress(ValueError):
            return self._markup.records_alike(values)
        return b"".join(map(self._markup.records, values))

    def ending(self) -> bytes:
        return self._lead + self._closing
