"""Finding a CSV file's delimiter and header in its first lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from syncpoint.formats.blocks import Overlong, too_large
from syncpoint.formats.charset import Charset
from syncpoint.formats.fields import suggestion
from syncpoint.formats.options import FormatOptions
from syncpoint.formats.spellings import shown

# The csv module has one limit for the whole process, of 128 KiB. `message_size` is checked before it runs.
csv.field_size_limit(2**31 - 1)

# On a tie the comma loses, because it is the one most often found inside cells.
_DELIMITERS = "\t;|,"
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t| ]*[\r\n]*', re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\d,(?:\d{1,2}|\d{4,})(?!\d)")
_SAMPLE_BYTES = 2**15
_SAMPLE_ROWS = 100


class HeaderFault(ValueError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


class Dialect(NamedTuple):
    delimiter: str
    spaced: bool
    """Spaces after a delimiter are not part of the cell."""


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: tuple[str, ...]
    unused: frozenset[int]
    """Columns with no name and, in the first rows, no data."""
    last_line: int
    size: int
    """The bytes up to its end."""
    line_end: str
    decimal_commas: bool
    """The file comes from where 1.234 may well mean 1234."""


class _Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    filled: int


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").split()).casefold()


def find_header(
    blocks: Iterator[bytes | Overlong], options: FormatOptions, charset: Charset
) -> tuple[Header | None, Iterator[bytes | Overlong]]:
    """The header, or None if there is no text at all, and the blocks after it."""
    lines: list[bytes] = []
    after: list[bytes | Overlong] = []
    size = 0
    for block in blocks:
        if isinstance(block, Overlong):
            after.append(block)
            break
        lines += block.splitlines(keepends=True)
        size += len(block.strip(b' \r\n"' + _DELIMITERS.encode()))
        if size >= _SAMPLE_BYTES:
            break
    header = _choose([line.decode(charset.working, "replace") for line in lines], options, charset, lines)
    if header is None:
        if after:
            raise HeaderFault(len(lines) + 1, too_large(options.message_size))
        return None, iter(())
    return header, chain(filter(None, [b"".join(lines[header.last_line :])]), after, blocks)


def recall_header(learned: Any, options: FormatOptions) -> Header:
    """The header in a bookmark. The card's `fields` may have been corrected since."""
    header = msgspec.convert(learned, Header)
    row = _Row(header.last_line, header.last_line, list(header.names), 0)
    return replace(header, names=_names(row, _known(options)))


def _known(options: FormatOptions) -> dict[str, str]:
    return {folded(name): name for name in (options.key_field, *options.fields) if name is not None}


def _choose(texts: list[str], options: FormatOptions, charset: Charset, lines: list[bytes]) -> Header | None:
    delimiters = options.delimiter or _DELIMITERS
    if texts and (stated := _SEP_LINE.fullmatch(texts[0])):
        delimiters, texts[0] = options.delimiter or stated[1], "\n"
    readings = {delimiter: _rows(texts, delimiter) for delimiter in delimiters}
    if not all(readings.values()):
        return None
    ranked = sorted(readings, key=lambda delimiter: _evenness(readings[delimiter]), reverse=True)
    if len(ranked) > 1 and not _evenness(readings[ranked[0]])[0]:
        # One column, or rows too ragged to tell: go by the first row alone.
        ranked.sort(key=lambda delimiter: (len(readings[delimiter][0].cells), delimiter == ","), reverse=True)
    known = _known(options)
    delimiter, row = ranked[0], _below_titles(readings[ranked[0]])

    def matches(candidate: tuple[str, _Row]) -> int:
        return len(known.keys() & map(folded, candidate[1].cells))

    if known:
        candidates = [(other, line) for other in ranked for line in readings[other]]
        delimiter, row = max([(delimiter, row), *candidates], key=matches)
    raw = b"".join(lines[row.line - 1 : row.last_line])
    dialect = Dialect(delimiter, _is_spaced(texts[row.line - 1], delimiter))
    _require_sound(raw, row.line, dialect, charset)
    body = [other.cells for other in readings[delimiter] if other.line > row.line]
    names = _names(row, known)
    unused = frozenset(
        index
        for index, cell in enumerate(row.cells)
        if not cell.strip() and not any(cells[index].strip() for cells in body if index < len(cells))
    )
    numeric = [index for index, name in enumerate(names) if options.fields.get(name) == "decimal"]
    commas = any(_DECIMAL_COMMA.search(cells[n]) for cells in body for n in numeric if n < len(cells))
    line_end = raw[len(raw.rstrip(b"\r\n")) :].decode() or "\n"
    size = sum(map(len, lines[: row.last_line]))
    return Header(dialect, names, unused, row.last_line, size, line_end, commas or delimiter == ";")


def _rows(texts: list[str], delimiter: str) -> list[_Row]:
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=delimiter != " ")

    def filled_rows() -> Iterator[_Row]:
        line = 1
        for cells in reader:
            if filled := sum(1 for cell in cells if cell.strip()):
                yield _Row(line, reader.line_num, cells, filled)
            line = reader.line_num + 1

    return list(islice(filled_rows(), _SAMPLE_ROWS))


def _evenness(rows: list[_Row]) -> tuple[int, int]:
    """How many rows agree with the header on their number of cells, and that number; zeros for one column."""
    width = len(_below_titles(rows).cells)
    return (sum(len(row.cells) == width for row in rows), width) if width > 1 else (0, 0)


def _below_titles(rows: list[_Row]) -> _Row:
    """A title fills only its first cell, or is narrower than the table and set off by an empty row."""
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda cells: (counts[cells], cells))
    widest = max(row.filled for row in rows)
    start = 0
    for index, row in enumerate(rows[:-1]):
        if row.filled == widest or (len(row.cells) >= width and row.filled > 2):
            break
        is_narrow = len(row.cells) < width or row.filled * 2 <= width
        set_off = is_narrow and rows[index + 1].line > row.last_line + 1
        if set_off or (start == index and row.filled == 1 and row.cells[0].strip()):
            start = index + 1
    table = rows[start:]
    is_table = sum(row.filled > 1 for row in table) * 2 > len(table) and len(table) >= min(start, 2)
    first = rows[start].cells
    is_named = rows[start].filled > 1 and any(cell.strip()[:1].isalpha() for cell in first)
    if any(row.filled > 1 for row in rows[:start]):
        # One of those could be the header itself, so this row must not look like data at all.
        is_named = is_named and all(any(map(str.isalpha, cell)) for cell in first if cell.strip())
    return rows[start] if is_table and is_named else rows[0]


def _is_spaced(text: str, delimiter: str) -> bool:
    return delimiter != " " and 0 < text.count(delimiter) == text.count(delimiter + " ")


def _require_sound(raw: bytes, line: int, dialect: Dialect, charset: Charset) -> None:
    try:
        text = raw.decode(charset.working)
        list(csv.reader([text], delimiter=dialect.delimiter, skipinitialspace=dialect.spaced, strict=True))
    except UnicodeError as error:
        raise HeaderFault(line, charset.misfit(error)) from None
    except csv.Error:
        raise HeaderFault(line, "a quote in the header is never properly closed.") from None
    if "\0" in text:
        raise HeaderFault(line, charset.misfit(UnicodeError()))


def _names(row: _Row, known: dict[str, str]) -> tuple[str, ...]:
    counts = Counter(map(folded, row.cells))
    stripped = [cell.replace("\ufeff", "").strip() for cell in row.cells]
    for key, name in known.items():
        if not counts[key]:
            near = suggestion(name, (cell for cell in stripped if folded(cell) not in known))
            columns = ", ".join(map(shown, stripped[:20]))
            raise HeaderFault(row.line, f'the header has no column "{name}". It has {columns}.{near}')
        if counts[key] > 1 and stripped.count(name) != 1:
            raise HeaderFault(row.line, f'the header has {counts[key]} columns "{name}". Rename all but one.')
    wanted = [known.get(folded(cell), cell) if counts[folded(cell)] == 1 else cell for cell in stripped]
    taken = set(wanted)
    repeats: Counter[str] = Counter()
    names = []
    for number, name in enumerate(wanted, 1):
        repeats[name] += 1
        if not name or repeats[name] > 1:
            name = f"{name}_{repeats[name]}" if name else f"column_{number}"
            while name in taken:
                name += "_"
            taken.add(name)
        names.append(name)
    return tuple(names)
