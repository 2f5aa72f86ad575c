"""The card settings that shape a format."""

import codecs
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from syncpoint.adapter import Settings
from syncpoint.formats.options import FieldType, FormatName, FormatOptions


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("expected an encoding such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(name).name


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "bar": "|"}.get(text.lower(), text)
    if len(text) != 1 or text in '"\r\n':
        raise ValueError('expected one character, or "tab"')
    return text


class FormatSettings(Settings):
    format: FormatName | None = Field(
        default=None, description="Default: by a file's extension, else `json`."
    )
    encoding: Annotated[str, AfterValidator(_encoding)] = Field(
        default="utf-8", description="The text encoding."
    )
    fields: dict[str, FieldType] = Field(default={}, description="Field or column names, each with its type.")
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = Field(
        default=None, description="The CSV separator. Default: found when reading, a comma when writing."
    )
    decimal_mark: Literal["point", "comma"] | None = Field(
        default=None, description="Settles numbers such as 1,234 in typed fields."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="Settles dates such as 03/04/2026 in typed fields."
    )
    escape_formulas: bool = Field(
        default=True, description="CSV: keep text that looks like a formula as text."
    )

    def format_options(
        self, usual: FormatName, file_name: str | None, is_output: bool, refuse: Callable[[str, str], None]
    ) -> FormatOptions:
        """`usual` applies unless the card states a format. `refuse` takes a setting and what is wrong."""
        name, delimiter = self.format or usual, self.delimiter
        if name != "csv" and delimiter:
            refuse("delimiter", f'"delimiter" is for CSV, and this card is {name}. Add "format: csv".')
        if name in ("text", "bytes") and self.fields:
            refuse("fields", f'{name} has no fields. Remove "fields", or state another "format".')
        if not is_output and "escape_formulas" in self.model_fields_set:
            refuse("escape_formulas", '"escape_formulas" is for outputs.')
        if file_name and file_name.lower().endswith(".tsv"):
            delimiter = delimiter or "\t"
        return FormatOptions(
            name=name,
            encoding=self.encoding,
            fields=self.fields,
            delimiter=delimiter,
            decimal_mark=self.decimal_mark,
            date_order=self.date_order,
            escape_formulas=self.escape_formulas,
        )
