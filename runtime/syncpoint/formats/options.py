"""The settings that shape a format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from syncpoint.formats.fixed_settings import RecordType

FormatName = Literal["json", "jsonl", "csv", "fixed", "xml", "text", "bytes"]
FieldType = Literal["text", "integer", "decimal", "boolean", "date", "datetime"]


@dataclass(frozen=True)
class CsvOptions:
    quote: str | None = None
    """As the card states it: a character, or "none"."""
    escape: str | None = None
    header: bool = True
    skip_lines: int | None = None
    quote_all: bool = False
    line_end: str | None = None

    @property
    def quote_mark(self) -> str:
        """Empty if cells are never quoted."""
        return "" if self.quote == "none" else self.quote or '"'


@dataclass(frozen=True)
class FixedOptions:
    record_types: Mapping[str, "RecordType"] = field(default_factory=dict)
    """A plain `layout` is the one type named ""."""
    record_length: int | None = None
    line_end: Literal["lf", "crlf", "none"] | None = None
    widths_in: Literal["characters", "bytes"] | None = None


@dataclass(frozen=True)
class XmlOptions:
    root: str | None = None
    element: str | None = None
    namespaces: Mapping[str, str] = field(default_factory=dict)
    lists: Sequence[str] = ()
    optional: Sequence[str] = ()
    context: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FormatOptions:
    name: FormatName = "json"
    encoding: str = "utf-8"
    fields: Mapping[str, FieldType] = field(default_factory=dict)
    key_field: str | None = None
    """The card's `index_by`: one more column that the header is known to have."""
    delimiter: str | None = None
    decimal_mark: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    escape_formulas: bool = True
    csv: CsvOptions = field(default_factory=CsvOptions)
    fixed: FixedOptions = field(default_factory=FixedOptions)
    xml: XmlOptions = field(default_factory=XmlOptions)
    message_size: int = 64 * 2**20
    nesting: int = 200


class Verbatim(str):
    """Text that is already a body: as a whole body, every format writes it unchanged. So are bytes."""

    __slots__ = ()
