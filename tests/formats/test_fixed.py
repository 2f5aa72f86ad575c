import io
from datetime import UTC, date, datetime
from decimal import Decimal as D

import pytest

from syncpoint.adapter import AdapterError, Message
from tests.formats.files import card, format_for, read, records, refusal, resumes_after_every_record, write

BANK = """
format: fixed
record_types:
  file:
    layout: [{literal: F}, {name: id, width: 3}]
  batch:
    under: file
    layout: [{literal: B}, {name: day, type: date, pattern: YYMMDD}]
  entry:
    under: batch
    layout: [{literal: E}, {name: amount, width: 5, implied_decimals: 2}, {name: payee, width: 6}]
  total:
    ends: batch
    layout: [{literal: T}, {name: count, start: 4, width: 2, type: integer}]
"""
LINES = ["F001", "B260430", "E01990Müller", "E-0005Li", "T  02", "B260501", "E00100", "T  01"]
FILE = {"record_type": "file", "id": "001"}
FIRST = {"record_type": "batch", "day": date(2026, 4, 30), "file": FILE}
SECOND = FIRST | {"day": date(2026, 5, 1)}
ROWS = [
    FILE,
    FIRST,
    {"record_type": "entry", "amount": D("19.90"), "payee": "Müller", "batch": FIRST},
    {"record_type": "entry", "amount": D("-0.05"), "payee": "Li", "batch": FIRST},
    {"record_type": "total", "count": 2, "batch": FIRST},
    SECOND,
    {"record_type": "entry", "amount": D("1.00"), "payee": "", "batch": SECOND},
    {"record_type": "total", "count": 1, "batch": SECOND},
]
UNBROKEN = BANK + "line_end: none\nrecord_length: 12\n"
PADDED = "".join(line.ljust(12) for line in LINES)


def one(column, more=""):
    return card(f"format: fixed\nlayout: [{{literal: '>'}}, {{name: v, {column}}}]\n{more}")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n\n", "          \n"])
@pytest.mark.parametrize("last", ["", "\n", "\r\n\x1a"])
def test_each_record_has_its_type_and_header_whatever_the_line_ends_and_padding(end, last):
    assert read("fixed", end.join(LINES) + last, **card(BANK)) == (ROWS, {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "cp037", "utf-16"])
def test_records_with_no_line_ends_are_read_written_and_resumed(encoding):
    options, data = card(f"{UNBROKEN}encoding: {encoding}"), PADDED.encode(encoding)
    assert read("fixed", data, **options) == (ROWS, {})
    assert write("fixed", ROWS, **options) == data
    assert write("fixed", ROWS[3:], write("fixed", ROWS[:3], **options), **options) == data
    assert resumes_after_every_record("fixed", data, **options | {"message_size": 17}) == 8


def test_with_no_line_ends_a_cut_record_is_unreadable_and_is_not_appended_to():
    options = card(UNBROKEN)
    assert read("fixed", PADDED + "\r\n", **options) == (ROWS, {})
    assert list(read("fixed", PADDED[:-2], **options)[1]) == [8]
    assert format_for("fixed", **options).locate(Message(b"", 7)) == "record 7"
    with pytest.raises(AdapterError, match="whole record of 12"):
        write("fixed", ROWS, PADDED[:-2].encode(), **options)


@pytest.mark.parametrize(
    ("column", "text", "value"),
    [
        ("width: 5", " ab  ", " ab"),
        ("width: 5, align: right, pad: '*'", "***ab", "ab"),
        ("width: 5, type: integer", "00042", 42),
        ("width: 5, type: integer", "-0042", -42),
        ("width: 5, type: integer, pad: space", "  -42", -42),
        ("width: 5, type: integer, align: left", "42   ", 42),
        ("width: 5, type: integer, sign: leading", "+0042", 42),
        ("width: 5, type: integer, optional: true", "     ", None),
        ("width: 5, implied_decimals: 2, sign: trailing", "1990-", D("-19.90")),
        ("width: 5, implied_decimals: 2, sign: overpunch", "0199}", D("-19.90")),
        ("width: 5, implied_decimals: 2, sign: overpunch", "0199A", D("19.91")),
        ("width: 2, implied_decimals: 4", "05", D("0.0005")),
        ("width: 40, implied_decimals: 2", "9" * 40, D("9" * 38 + ".99")),
        ("width: 7, decimals: 2", "-019.90", D("-19.90")),
        ("width: 7, type: decimal, pad: space", "  1.234", D("1.234")),
        ("width: 1, type: boolean", "N", False),
        ("width: 1, type: boolean, pattern: X/", " ", False),
        ("width: 8, type: date", "20260430", date(2026, 4, 30)),
        ("type: date, pattern: dd.mm.yy", "03.04.26", date(2026, 4, 3)),
        ("type: date, pattern: CCYYDDD", "2024366", date(2024, 12, 31)),
        ("type: date, pattern: DDMMMYYYY", "30APR2026", date(2026, 4, 30)),
        (
            "type: datetime, pattern: YYMMDDHHMMSSFFF",
            "260430140509250",
            datetime(2026, 4, 30, 14, 5, 9, 250000),
        ),
    ],
)
def test_a_column_reads_and_writes_the_same(column, text, value):
    assert repr(read("fixed", f">{text}", **one(column))) == repr(([{"v": value}], {}))
    assert write("fixed", [{"v": value}], **one(column)).decode() == f">{text}\n"


@pytest.mark.parametrize(
    ("column", "text", "reason"),
    [
        ("width: 5, type: integer", "001", "it has 4 characters, but a record has 6"),
        ("width: 5, type: integer", "", "More is missing than trailing spaces"),
        ("width: 5, type: integer", "001  ", "`align`"),
        ("width: 5, type: integer", "     ", "`optional: true`"),
        ("width: 5, type: integer", "0_012", "not a number"),
        ("width: 5, type: integer", "0001\u0663", "not a number"),
        ("width: 5, type: integer, sign: none", "-0001", "not a number"),
        ("width: 5, type: integer, sign: trailing", "00123", "does not end in +"),
        ("width: 5, type: integer, sign: trailing", "001", "not a number"),
        (
            "width: 5, implied_decimals: 2",
            "19.90",
            'field "v" (positions 2 to 6): "19.90" is not only digits',
        ),
        ("width: 5, decimals: 2", "01990", "`implied_decimals`"),
        ("width: 5, type: decimal", "1,234", "`decimal_mark`"),
        ("width: 8, type: date", "20260231", "not a date in the pattern YYYYMMDD"),
        ("width: 8, type: date", "00000000", "not a date"),
        ("type: date, pattern: YYDDD", "26366", "not a date"),
        ("width: 2", "abc", "it has 4 characters, but a record has 3"),
        ("width: 2", "ab>cd", "`line_end: none`"),
        ("width: 2", "ü", "`widths_in`"),
    ],
)
def test_a_line_that_does_not_fit_is_unreadable(column, text, reason):
    rows, reasons = read("fixed", f"\n>{text}\n", **one(column))
    assert rows == []
    assert reason in reasons[2]


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        ("width: 3", "abcd", "takes 4 characters, but the field has 3"),
        ("width: 3", "a\nb", "line break"),
        ("width: 3", ["a"], "not a single value"),
        ("width: 3, type: integer", -100, "takes 4"),
        ("width: 3, type: integer", D("1.5"), "not a whole number"),
        ("width: 3, type: integer", None, "no value"),
        ("width: 3, type: integer, sign: none", -1, "negative"),
        ("width: 9, implied_decimals: 2", D("1.005"), "more than 2 decimals"),
        ("width: 9, implied_decimals: 2", D("1e999999999"), "does not fit"),
        ("width: 9, implied_decimals: 2", D("NaN"), "does not fit"),
        ("type: date, pattern: YYMMDD", date(1950, 1, 1), "cannot hold all"),
        ("type: datetime, pattern: YYMMDDHHMM", datetime(2026, 1, 1, 1, 1, 1), "cannot hold all"),
        ("type: datetime, pattern: YYMMDDHHMM", datetime(2026, 1, 1, tzinfo=UTC), "cannot hold all"),
    ],
)
def test_a_value_is_never_cut_or_rounded(column, value, reason):
    assert reason in refusal("fixed", [{"v": value}], **one(column))


def test_text_from_another_format_is_written_by_the_columns_type():
    assert write("fixed", [{"v": "2026-04-30"}], **one("type: date, pattern: DDMMYY")) == b">300426\n"
    assert (
        write("fixed", [{"v": "1,5"}], **one("width: 5, decimals: 2", "decimal_mark: comma")) == b">01,50\n"
    )


def test_an_optional_date_of_zeros_or_trimmed_away_is_null():
    assert (
        read("fixed", ">00000000\n>", **one("width: 8, type: date, optional: true"))[0] == [{"v": None}] * 2
    )


def test_widths_can_count_bytes():
    options = card("format: fixed\nwidths_in: bytes\nlayout: [{name: a, width: 4}, {name: b, width: 2}]")
    assert write("fixed", [{"a": "üx", "b": "é"}], **options).decode() == "üx é\n"
    assert read("fixed", "üx é\n", **options) == ([{"a": "üx", "b": "é"}], {})
    assert "takes 3 bytes" in refusal("fixed", [{"a": "", "b": "éx"}], **options)


def test_a_line_of_unknown_type_is_one_unreadable_record():
    rows, reasons = read("fixed", "\n".join([*LINES[:3], "X123", *LINES[3:]]), **card(BANK))
    assert rows == ROWS
    assert list(reasons) == [4]
    assert "no known record type: it starts 'X123'" in reasons[4]


@pytest.mark.parametrize(
    "second", [b"B269999", b"B26\xff501", b"B260501" + b"x" * 99, b"T  01\nX260501", b"F002"]
)
def test_a_detail_never_takes_an_earlier_header_for_its_own(second):
    data = b"F001\nB260430\nE00001\n" + second + b"\nE00002\nE00003"
    options = card(BANK if second.startswith(b"T") else BANK.replace("ends:", "under:"), message_size=50)
    rows, reasons = read("fixed", data, **options)
    assert [row["amount"] for row in rows if "amount" in row] == [D("0.01")]
    assert '"batch" record' in reasons[max(reasons)]
    resumes_after_every_record("fixed", data, **options)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (LINES[:4] + LINES[5:], 'line 2: this "batch" record has no "total" record before line 5'),
        ([*LINES[:4], "F002"], 'line 2: this "batch" record has no "total" record before line 5'),
        (LINES[:-1], 'line 6: this "batch" record has no "total" record before the file ends'),
    ],
)
def test_a_batch_without_its_trailer_fails_the_file(lines, reason):
    batches = format_for("fixed", **card(BANK)).read(io.BytesIO("\n".join(lines).encode()), "in")
    with pytest.raises(AdapterError, match=reason):
        next(batches)


def test_a_resume_seeks_and_keeps_the_headers():
    data, fixed = "\r\n".join(LINES).encode(), format_for("fixed", **card(BANK))
    assert resumes_after_every_record("fixed", data, **card(BANK)) == 8
    bookmark = next(fixed.read(io.BytesIO(data), "in")).bookmark(2)
    wiped = io.BytesIO(b"?" * data.index(b"E-") + data[data.index(b"E-") :])
    assert [m.value for batch in fixed.read(wiped, "in", bookmark) for m in batch] == ROWS[3:]


def test_a_type_with_no_literal_takes_the_other_lines_and_is_not_written_as_another():
    options = card(
        "format: fixed\nrecord_types:\n row: {layout: [{name: v, width: 4}]}\n end: {layout: [{literal: END}]}"
    )
    assert [m.value["record_type"] for m in records("fixed", "abcd\nEND", **options)] == ["row", "end"]
    assert 'look like a "end"' in refusal("fixed", [{"record_type": "row", "v": "ENDS"}], **options)


def test_writing_refuses_a_wrong_type_or_field():
    assert "one of: file, batch" in refusal("fixed", [{"id": "1"}], **card(BANK))
    assert 'Did you mean "id"' in refusal("fixed", [{"record_type": "file", "ids": "1"}], **card(BANK))
    assert "item 2: field" in refusal("fixed", [[FILE, {"record_type": "file"}]], **card(BANK))


def test_appending_keeps_the_files_line_ends():
    assert write("fixed", [FILE], b"F000\r\nF000", **card(BANK)) == b"F000\r\nF000\r\nF001\r\n"


def test_a_body_is_one_record_with_a_layout_and_a_list_with_record_types():
    plain, bank = format_for("fixed", **one("width: 2")), format_for("fixed", **card(BANK))
    values, reasons = plain.decode([Message(b">a"), Message(b">a\n>b")])
    assert values[0] == {"v": "a"}
    assert "it holds 2 records" in reasons[1]
    assert plain.encode([{"v": "a"}]) == ([b">a "], {})
    [body], _ = bank.encode([ROWS])
    values, reasons = bank.decode([Message(body), Message(b"F001"), Message(b"F001\n?")])
    assert values == [ROWS, [FILE], None]
    assert reasons[2].startswith("its line 2: ")
