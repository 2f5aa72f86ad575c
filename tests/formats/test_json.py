import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from syncpoint.adapter import AdapterError, Message, Refused
from syncpoint.formats import Verbatim, format_of, to_json
from tests.formats.files import format_for, read, records, write


def test_numbers_keep_their_digits():
    body = b'{"price":19.90,"id":9007199254740993,"big":123456789012345678901234567890}'
    [value], reasons = format_for("json").decode([Message(body)])
    assert (reasons, type(value["price"])) == ({}, Decimal)
    assert to_json(value) == body


def test_dates_are_iso_and_nested_verbatim_is_text():
    value = [date(2026, 1, 2), datetime(2026, 1, 2, 3, 4, tzinfo=UTC), Verbatim("{}")]
    assert to_json(value) == b'["2026-01-02","2026-01-02T03:04:00Z","{}"]'


@pytest.mark.parametrize("bad", [float("nan"), float("-inf"), Decimal("NaN"), Decimal("Infinity")])
@pytest.mark.parametrize("beside", [None, 10**40])
def test_nan_is_refused_and_the_rest_are_written(bad, beside):
    bodies, reasons = format_for("json").encode([None, {"a": [beside, bad]}, 1.5])
    assert bodies == [b"null", b"", b"1.5"]
    assert list(reasons) == [1]
    assert "NaN" in reasons[1]


@pytest.mark.parametrize("name", ["json", "jsonl", "csv", "text", "bytes"])
def test_bytes_and_verbatim_bodies_are_written_as_they_are(name):
    assert format_for(name).encode([b"\xff\n", Verbatim("a,\nb")]) == ([b"\xff\n", b"a,\nb"], {})


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "empty"),
        (b'{"a":NaN}', "at 'NaN}' (column 6)"),
        (b'{\n"a":1,\n}', "its line 3"),
        (b"{}\n{}", "format: jsonl"),
        (b'"caf\xe9"', "`encoding`"),
        (b"1e99999999999999999999", "too large"),
        (b"1" * 5000, "too large"),
        (b"[" * 100_000, "`nesting`"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_body_says_why_and_spares_the_rest(body, words):
    values, reasons = format_for("json").decode([Message(b"1"), Message(body), Message(None)])
    assert values == [1, None, None]
    assert list(reasons) == [1]
    assert words in reasons[1]


def test_nesting_limit_is_exact_and_ignores_brackets_in_text():
    noise = json.dumps(['\\"[{' * 40_000, "\\", {}, "]]]"] * 2)[1:-1].encode()
    bodies = [b"[" * depth + noise + b",[[]]" + b"]" * depth for depth in (198, 199)]
    assert list(format_for("json").decode([Message(body) for body in bodies])[1]) == [1]


def test_size_limit_holds_both_ways():
    small = format_for("json", message_size=4)
    assert list(small.decode([Message(b"1234"), Message(b"12345")])[1]) == [1]
    assert small.encode([1234, 12345])[0] == [b"1234", b""]
    [message] = records("json", "[1,2,3]", message_size=4)
    assert "`message_size`" in message.unreadable


def test_json_file_is_one_message_even_if_it_is_an_array():
    assert read("json", "\ufeff[1,\n2]\n") == ([[1, 2]], {})


def test_json_lines_are_numbered_and_empty_ones_skipped():
    found = records("jsonl", '\ufeff1\r\n\r\n  \n{bad\r"\u2028"')
    assert [(m.position, m.body) for m in found] == [(1, b"1"), (4, b"{bad"), (5, '"\u2028"'.encode())]


def test_overlong_lines_are_unreadable_and_the_rest_go_on():
    chance = random.Random(1)
    for _ in range(300):
        limit = chance.randint(4, 30)
        lines = [b"x" * chance.randint(1, 2 * limit) for _ in range(12)]
        data = b"".join(line + chance.choice([b"\n", b"\r\n", b"\r"]) for line in lines)
        found = records("text", data.rstrip() if chance.random() < 0.5 else data, message_size=limit)
        assert [(m.position, m.body, bool(m.unreadable)) for m in found] == [
            (number, line[:limit], len(line) > limit) for number, line in enumerate(lines, 1)
        ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-16-be", "cp037"])
@pytest.mark.parametrize("name", ["json", "jsonl", "text", "csv"])
def test_files_are_written_extended_and_read_in_any_encoding(name, encoding):
    values = ["é", "ü"] if name == "text" else [{"é": "ü"}, {"é": "ö"}]
    bodies, _ = format_for(name, encoding=encoding).encode(values)
    first, second = (Message(body, value=value) for body, value in zip(bodies, values, strict=True))
    data = write(name, [second], write(name, [first], encoding=encoding), encoding=encoding)
    assert data == write(name, [first, second], encoding=encoding)
    assert "\ufeff" not in data.decode(encoding)
    assert read(name, data, encoding=encoding) == ([values] if name == "json" else values, {})


def test_broken_wide_text_names_the_line_and_the_setting():
    with pytest.raises(AdapterError, match=r"in, line 3: .*`encoding`"):
        records("text", "a\nb\n".encode("utf-16") + b"\x00\xdcx\x00", encoding="utf-16")


def test_json_writer_writes_one_value_or_an_array():
    assert write("json", [b'{"a":1}'], single=True) == b'{"a":1}'
    assert write("json", [b"1", b" 2\n"]) == b"[\n1,\n2\n]\n"
    assert write("json", []) == b"[]\n"


@pytest.mark.parametrize(("existing", "expected"), [(b"", [2]), (b"[ ]", [2]), (b'["["]\r\n', ["[", 2])])
def test_json_writer_extends_an_array(existing, expected):
    assert json.loads(write("json", [b"2"], existing)) == expected


def test_json_writer_never_extends_another_value():
    with pytest.raises(AdapterError, match="JSON array"):
        write("json", [b"2"], b'{"a":[1]}')


def test_pretty_json_becomes_one_line_with_the_same_digits():
    assert write("jsonl", [b'{\r\n "a": 1.10\n}\n', b"not json"], b"0") == b'0\n{"a":1.10}\nnot json\n'


@pytest.mark.parametrize(
    ("name", "body"),
    [
        *[(name, None) for name in ("json", "jsonl", "text", "bytes", "csv")],
        *[("json", body) for body in (b"text", b"1,2", b'"\xff"', b"")],
        *[("jsonl", body) for body in (b"", b" ", b"1\n2", b"a\rb")],
        *[("text", body) for body in (b"a\nb", b"a\rb", b"a\n\n")],
    ],
)
def test_body_that_would_break_the_framing_is_refused(name, body):
    with pytest.raises(Refused) as refused:
        write(name, [b"1", Message(body), b"2"])
    assert list(refused.value.reasons) == [1]


def test_text_of_several_lines_is_written_when_single_or_verbatim():
    assert write("text", [b"a\nb"], single=True) == b"a\nb\n"
    assert write("text", [Message(b"a\nb\n", value=Verbatim("a\nb\n"))]) == b"a\nb\n"


def test_text_is_a_line_in_a_file_and_the_whole_body_on_a_queue():
    assert read("text", write("text", [b"a", b"", b" "])) == (["a", "", " "], {})
    assert format_for("text").decode([Message(b"a\nb")]) == (["a\nb"], {})


def test_bytes_are_untouched():
    data = b"\xef\xbb\xbf" + bytes(range(256))
    assert read("bytes", write("bytes", [data, data])) == ([data * 2], {})


def test_a_format_carries_only_bodies_that_need_no_change():
    assert format_for("json").carries(format_for("jsonl"))
    assert not format_for("json").carries(format_for("text"))
    assert not format_for("json").carries(format_for("json", encoding="utf-16"))
    assert not format_for("csv", delimiter=";").carries(format_for("csv"))


def test_format_follows_the_extension_in_any_case():
    names = ["a.JSON", "a.b.ndjson", ".Csv", "a.tsv", "a.txt", "a.bin", "csv", "a.csv/b"]
    assert list(map(format_of, names)) == ["json", "jsonl", "csv", "csv", "text", "bytes", None, None]
