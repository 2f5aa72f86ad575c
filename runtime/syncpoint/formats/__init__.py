"""Formats: how bodies and files become values, and back."""

from collections.abc import Callable
from pathlib import PurePath

from syncpoint.adapter import Format
from syncpoint.formats.csv_format import Csv
from syncpoint.formats.exact_json import to_json
from syncpoint.formats.fixed_format import Fixed
from syncpoint.formats.json_format import Json, JsonLines
from syncpoint.formats.options import FieldType, FormatName, FormatOptions, Verbatim
from syncpoint.formats.plain import Bytes, Text
from syncpoint.formats.xml_format import Xml

__all__ = [
    "FieldType",
    "FormatName",
    "FormatOptions",
    "Verbatim",
    "format_of",
    "make_format",
    "to_json",
]

_FORMATS: dict[FormatName, Callable[[FormatOptions], Format]] = {
    "json": Json,
    "jsonl": JsonLines,
    "csv": Csv,
    "fixed": Fixed,
    "xml": Xml,
    "text": Text,
    "bytes": Bytes,
}
_EXTENSIONS: dict[str, FormatName] = {
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "csv": "csv",
    "tsv": "csv",
    "fwf": "fixed",
    "fixed": "fixed",
    "xml": "xml",
    "txt": "text",
    "log": "text",
    "bin": "bytes",
}


def make_format(options: FormatOptions) -> Format:
    """Raises LookupError if the encoding is not one that Python knows."""
    return _FORMATS[options.name](options)


def format_of(file_name: str) -> FormatName | None:
    # Not `suffix`: the literal end of a routed name may be just ".csv".
    _, dot, extension = PurePath(file_name).name.rpartition(".")
    return _EXTENSIONS.get(extension.lower()) if dot else None
