"""Record types with their columns in place, and telling them apart."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import combinations
from operator import itemgetter
from typing import Any, Final

from syncpoint.formats.fixed.cells import NAMES, Cell
from syncpoint.formats.fixed.columns import LONGEST, RecordType
from syncpoint.formats.fixed.settings import FixedOptions
from syncpoint.formats.fixed.stored_cells import StoredCell
from syncpoint.formats.kit import shown, suggestion

TYPE: Final = "record_type"


class Shape:
    """One record type. The only type of a plain `layout` has no name."""

    def __init__(self, name: str, stated: RecordType, options: FixedOptions) -> None:
        self.name = name
        self.title = f'a "{name}" record' if name else "a record"
        self.header, self.ends_header = stated.under or stated.ends, bool(stated.ends)
        self.children: list[Shape] = []
        """The types that are under it, and last those that end it."""
        self.nested: frozenset[str] = frozenset()
        """The names under which a value can give those."""
        self.cells: list[Cell] = []
        self.literals: list[tuple[int, str]] = []
        self._pieces: list[Cell | str] = []
        self._known = {TYPE, self.header} - {None} if name else set()
        end, previous = 0, ""
        for column in stated.layout:
            start = column.start - 1 if column.start else end
            label = "filler" if column.filler else shown(column.name or column.literal)
            if start < end:
                raise ValueError(
                    f"in {self.title}, {label} starts at {start + 1}, but {previous} before it ends at "
                    f"{end}. Positions count from 1, and columns go in order."
                )
            if start + column.size > LONGEST:
                raise ValueError(f"{self.title} may be at most {LONGEST:,} long.")
            self._pieces.append(" " * (start - end))
            if column.name:
                if column.name in self._known:
                    raise ValueError(f"{self.title} already has a field {label}. Give it another name.")
                self._known.add(column.name)
                self.cells.append((StoredCell if column.is_stored else Cell)(column, start, options))
                self._pieces.append(self.cells[-1])
            else:
                text = (column.literal or "").ljust(column.size, column.padding)
                self._pieces.append(text)
                if column.literal:
                    self.literals.append((start, text))
            end, previous = start + column.size, label
        self.length = options.record_length or end
        if end > self.length:
            raise ValueError(f'{self.title} is {end} long, but "record_length" is {self.length}.')
        self._pieces.append(" " * (self.length - end))
        self._readers = [(cell.name, slice(cell.start, cell.end), cell.read) for cell in self.cells]
        self.marks = {start + n: mark for start, text in self.literals for n, mark in enumerate(text)}

    @cached_property
    def quick_read(self) -> Callable[[str], dict[str, Any]]:
        """As `read`, but compiled, and its ValueError does not name the field."""
        names: dict[str, Any] = {f"k{n}": cell.read for n, cell in enumerate(self.cells)} | NAMES
        parts = [f"{TYPE!r}: {self.name!r}"] if self.name else []
        parts += [f"{cell.name!r}: {cell.expression(f'c{n}', f'k{n}')}" for n, cell in enumerate(self.cells)]
        # One call cuts all cells in half the time. It gives a tuple only for two or more.
        spans = [span for _, span, _ in self._readers] + [slice(0)] * (2 - len(self.cells))
        names["cut"], cells = itemgetter(*spans), ", ".join(f"c{n}" for n in range(len(spans)))
        exec(f"def read(t): {cells} = cut(t); return {{{', '.join(parts)}}}", names)
        reader: Callable[[str], dict[str, Any]] = names["read"]
        return reader

    def read(self, text: str) -> dict[str, Any]:
        """The text has the record's length."""
        row: dict[str, Any] = {TYPE: self.name} if self.name else {}
        try:
            for name, span, read in self._readers:
                row[name] = read(text[span])
        except ValueError as error:
            raise ValueError(f"{self.cells[len(row) - bool(self.name)]}: {error}") from None
        return row

    @property
    def field_names(self) -> set[str]:
        return {name for name in self._known if name}

    def may_end_at(self, length: int) -> bool:
        """Whether everything that is missing from a line of this length could be trailing spaces."""
        return all(
            cell.may_be_trimmed if cell.start < length else cell.optional or cell.is_text
            for cell in self.cells
            if cell.end > length
        )

    @cached_property
    def _quick_write(self) -> Callable[[Mapping[Any, Any]], str]:
        """Compiled. If the row does not fit, it raises KeyError or ValueError, or the text is too long."""
        names: dict[str, Any] = dict(NAMES)
        parts = []
        for n, piece in enumerate(filter(None, self._pieces)):
            if isinstance(piece, str):
                names[f"k{n}"] = piece
                parts.append(f"k{n}")
            else:
                names |= {f"k{n}": piece.write, f"k{n}_kept": lru_cache(4096, typed=True)(piece.write)}
                parts.append(piece.writing(f"k{n}"))
        writer: Callable[[Mapping[Any, Any]], str] = eval(f"lambda r: ''.join([{', '.join(parts)}])", names)
        return writer

    def write(self, row: Mapping[Any, Any]) -> str:
        try:
            if len(text := self._quick_write(row)) == self.length and self._known.issuperset(row):
                return text
        except (KeyError, ValueError):
            pass
        return self.write_carefully(row)

    def write_all(self, rows: Sequence[Mapping[Any, Any]]) -> list[str]:
        """Without the records that are nested in them. Its ValueError may not name the fault."""
        with suppress(KeyError):
            texts = list(map(self._quick_write, rows))
            if set(map(len, texts)) <= {self.length} and set().union(*rows) <= self._known | self.nested:
                return texts
        raise ValueError("a row does not fit")

    def write_carefully(self, row: Mapping[Any, Any]) -> str:
        if not row.keys() <= self._known:
            key = next(key for key in row if key not in self._known)
            near = suggestion(str(key), self._known - row.keys())
            raise ValueError(f"{self.title} has no field {shown(key)}.{near}")
        texts = []
        for piece in self._pieces:
            if isinstance(piece, str):
                texts.append(piece)
                continue
            try:
                if piece.name not in row and not piece.optional:
                    raise ValueError("it is missing. Set `optional: true` on the field to leave it blank.")
                texts.append(piece.write(row.get(piece.name)))
            except ValueError as error:
                raise ValueError(f"{piece}: {error}") from None
        return "".join(texts)


class Layout:
    def __init__(self, options: FixedOptions) -> None:
        """Raises ValueError for one that cannot work."""
        stated = options.record_types
        self.shapes = {name: Shape(name, kind, options) for name, kind in stated.items()}
        self.longest = max(shape.length for shape in self.shapes.values())
        self.headers = {shape.header for shape in self.shapes.values() if shape.header}
        self.trailers = {shape.header: name for name, shape in self.shapes.items() if shape.ends_header}
        """By the type of header that each ends."""
        # Where one type's literals include another's, it is the special case and is tried first.
        self._by_marks = sorted(self.shapes.values(), key=lambda shape: -len(shape.marks))
        for special, general in combinations(self._by_marks, 2):
            differ = any(special.marks.get(at, mark) != mark for at, mark in general.marks.items())
            if not differ and not general.marks.keys() < special.marks.keys():
                raise ValueError(
                    f'a line could be both "{special.name}" and "{general.name}". Give each a different '
                    "literal at the same position, such as {literal: H}."
                )
        for name, kind in stated.items():
            if kind.under and kind.ends:
                raise ValueError(f'"{name}" has both "under" and "ends". "ends" alone does both.')
            if (header := kind.under or kind.ends) and header not in stated:
                raise ValueError(f'there is no record type "{header}".{suggestion(header, stated)}')
        for name in stated:
            if name in self.above(name):
                raise ValueError(f'"{name}" is under itself. Remove one "under".')
        for name, shape in self.shapes.items():
            children = [child for child in self.shapes.values() if child.header == name]
            shape.children = sorted(children, key=lambda child: child.ends_header)
            shape.nested = frozenset(child.name for child in children) - {cell.name for cell in shape.cells}
        self.within = {
            name: {other for other in self.shapes if name in (other, *self.above(other))}
            for name in self.shapes
        }
        """Each type with all that are under it."""
        self.by_start = {
            shape.marks[0]: shape
            for shape in self._by_marks
            if list(shape.marks) == [0]
            and all(
                other is shape or other.marks.get(0) not in (None, shape.marks[0]) for other in self._by_marks
            )
        }
        """The types that a record's first character identifies."""
        self.fill = options.block_fill * self.longest if options.block else ""
        """A record that only pads a block."""
        self.shows_its_records = len(self.shapes) > 1 and all(
            shape.literals and shape.length == self.longest for shape in self._by_marks
        )
        """Whether its literals can show that a file has no line ends."""
        self.is_raw = any(column.is_raw for kind in stated.values() for column in kind.layout)
        if options.line_end == "none" and any(s.length != self.longest for s in self._by_marks):
            lengths = ", ".join(f"{shape.name} {shape.length}" for shape in self.shapes.values())
            raise ValueError(
                f'with no line ends, all types need one length ({lengths}). Set "record_length".'
            )

    def above(self, name: str) -> list[str]:
        """Its header's type, that one's header's, and so on."""
        found: list[str] = []
        while (header := self.shapes[name].header) and header not in found:
            found.append(name := header)
        return found

    def shape_of(self, text: str) -> Shape:
        if shape := self.by_start.get(text[:1]):
            return shape
        text = text.ljust(self.longest)
        for shape in self._by_marks:
            for start, literal in shape.literals:
                if not text.startswith(literal, start):
                    break
            else:
                return shape
        expected = "; ".join(
            f"{shape.title} has " + " and ".join(f'"{mark}" at {at + 1}' for at, mark in shape.literals)
            for shape in self.shapes.values()
        )
        raise ValueError(f"it is of no known record type: it starts {text[:20].rstrip()!r}, but {expected}.")

    def outer_trailers(self, name: str) -> list[str]:
        """Those that end the headers above a type, from the inside out."""
        return [
            child.name
            for header in self.above(name)
            for child in self.shapes[header].children
            if child.ends_header and child.name != name
        ]

    def name_fault(self, path: Sequence[str]) -> str | None:
        inside = self.shapes.get(path[-2]) if len(path) > 1 else None
        # At the top, a rule may choose the type of each record.
        shapes = [inside] if inside else list(self.shapes.values())
        known = {name for shape in shapes for name in shape.field_names} | (self.shapes.keys() - {""})
        if path[-1] in known:
            return None
        owner = f"{shapes[0].title} has no" if len(shapes) == 1 else "no record type has the"
        return f"{owner} field {shown(path[-1])}.{suggestion(path[-1], known)}"

    def unfit_element(self, element: str) -> str | None:
        if "" in self.shapes:
            return 'this names one of "record_types", and the card has only a "layout".'
        if element not in self.shapes:
            return f'there is no record type "{element}".{suggestion(element, self.shapes)}'
        if self.shapes[element].ends_header:
            return f'"{element}" is a trailer. Name its header, "{self.shapes[element].header}".'
        for name, shape in self.shapes.items():
            added = [child.name for child in shape.children] if element in (name, *self.above(name)) else []
            added += self.outer_trailers(element) if name == element else []
            for cell in shape.cells:
                if cell.name in added:
                    return f'"{cell.name}" is both a record type and a field of {shape.title}. Rename one.'
        return None

    def write_all(self, shape: Shape, rows: Sequence[Mapping[Any, Any]]) -> list[str]:
        """As `write` for each. Its ValueError may not name the fault."""
        texts = shape.write_all(rows)
        if " " * shape.length in texts or self.fill in texts:
            raise ValueError("a record might be skipped")
        is_told_by_start = len(self.shapes) == 1 or shape in self.by_start.values()
        if not is_told_by_start and set(map(self.shape_of, texts)) - {shape}:
            raise ValueError("a record looks like another type")
        return texts

    def write(self, shape: Shape, row: Mapping[Any, Any]) -> str:
        text = shape.write(row)
        if not self.is_raw and not text.strip(" "):
            raise ValueError("the record would be all blank, and readers skip a blank line.")
        if text == self.fill:
            raise ValueError("the record would look like the padding of a block, which readers skip.")
        if len(self.shapes) > 1 and (seen := self.by_start.get(text[0]) or self.shape_of(text)) is not shape:
            raise ValueError(f'its values make this "{shape.name}" record look like {seen.title}.')
        return text
