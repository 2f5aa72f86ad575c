"""All that a format may import from Syncpoint, beside `syncpoint.adapter`."""

from syncpoint.adapter.cards import RecordBatch, Shape
from syncpoint.adapter.columns import MessageColumns, column, joined
from syncpoint.adapter.kit.rows import named
from syncpoint.adapter.lines import Lines
from syncpoint.adapter.options import listed
from syncpoint.adapter.wrapping import PIECE, Layer, Packer, Wrappable, pieces_of
from syncpoint.dates.clock import present
from syncpoint.formats.blocks import Overlong, blocks, chunks, too_large, transcoded, whole
from syncpoint.formats.bodies import BodyFormat
from syncpoint.formats.bookmarks import Trail
from syncpoint.formats.charset import Charset
from syncpoint.formats.date_patterns import DatePattern
from syncpoint.formats.exact_json import (
    FAULTS,
    JsonValues,
    decoder_for,
    from_json,
    require_json,
    require_json_each,
    require_shallow,
    to_json,
    to_json_each,
)
from syncpoint.formats.exchange import Exchange, Numbered, Several, Ticket
from syncpoint.formats.fields import Fields, kind_of, suggestion, text_of
from syncpoint.formats.options import FieldType, FormatOptions, Verbatim
from syncpoint.formats.plugin import BadSetting, CardFacts, Plugin, Wrapper
from syncpoint.formats.spellings import read_boolean, read_decimal, shown
from syncpoint.formats.writing import (
    LineWriter,
    OnlyBodyWriter,
    body_of,
    each_or_refuse,
    given_line,
    is_verbatim,
    line_lead,
    size_of,
    written,
    written_each,
)

__all__ = [
    "FAULTS",
    "PIECE",
    "BadSetting",
    "BodyFormat",
    "CardFacts",
    "Charset",
    "DatePattern",
    "Exchange",
    "FieldType",
    "Fields",
    "FormatOptions",
    "JsonValues",
    "Layer",
    "LineWriter",
    "Lines",
    "MessageColumns",
    "Numbered",
    "OnlyBodyWriter",
    "Overlong",
    "Packer",
    "Plugin",
    "RecordBatch",
    "Several",
    "Shape",
    "Ticket",
    "Trail",
    "Verbatim",
    "Wrappable",
    "Wrapper",
    "blocks",
    "body_of",
    "chunks",
    "column",
    "decoder_for",
    "each_or_refuse",
    "from_json",
    "given_line",
    "is_verbatim",
    "joined",
    "kind_of",
    "line_lead",
    "listed",
    "named",
    "pieces_of",
    "present",
    "read_boolean",
    "read_decimal",
    "require_json",
    "require_json_each",
    "require_shallow",
    "shown",
    "size_of",
    "suggestion",
    "text_of",
    "to_json",
    "to_json_each",
    "too_large",
    "transcoded",
    "whole",
    "written",
    "written_each",
]
