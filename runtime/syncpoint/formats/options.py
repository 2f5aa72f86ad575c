"""The settings that shape a format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

FormatName = Literal["json", "jsonl", "csv", "text", "bytes"]
FieldType = Literal["text", "integer", "decimal", "boolean", "date", "datetime"]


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
    message_size: int = 64 * 2**20
    nesting: int = 200


class Verbatim(str):
    """Text that is already a body: as a whole body, every format writes it unchanged. So are bytes."""

    __slots__ = ()
