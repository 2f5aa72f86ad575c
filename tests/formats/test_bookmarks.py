import io
import json

import pytest

from syncpoint.adapter import AdapterError
from tests.formats.files import format_for, resumes_after_every_record

MESSY_CSV = (
    'Prices\r\n\r\nSKU ;Price;\r\na;1,5;\r\n\r\n"b\r\nc";2;\r\nd;x;\r\n"open;3;\r\n'
    + "e" * 90
    + ";4;\r\nü;1.234;\rragged\nf;5;\n\n"
)
LINES = '{"n": 1}\r\n\n{"n": "ü"}\r' + "x" * 90 + '\r\n\ufeff2\n{"n": 3}'


class Watched(io.BytesIO):
    lowest = None

    def read(self, size=-1):
        self.lowest = self.tell() if self.lowest is None else min(self.lowest, self.tell())
        return super().read(size)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32-be"])
@pytest.mark.parametrize("message_size", [40, 2**20])
@pytest.mark.parametrize(
    ("name", "text", "count", "options"),
    [
        ("csv", MESSY_CSV, 8, {"fields": {"sku": "text", "price": "decimal"}}),
        ("jsonl", LINES, 5, {}),
        ("text", LINES, 6, {}),
        ("json", "[1,\n2]", 1, {}),
        ("bytes", "a\nb", 1, {}),
    ],
)
def test_reading_goes_on_exactly_after_any_record(name, text, count, options, encoding, message_size):
    data = text.encode(encoding)
    assert (
        resumes_after_every_record(name, data, encoding=encoding, message_size=message_size, **options)
        == count
    )


@pytest.mark.parametrize("name", ["csv", "jsonl", "text"])
def test_a_resume_reads_nothing_before_its_bookmark(name):
    data = b"n\n" + b"".join(b"%d\n" % n for n in range(2, 30_001))
    batch = list(format_for(name).read(io.BytesIO(data), "in"))[1]
    stream = Watched(data)
    following = next(format_for(name).read(stream, "in", batch.bookmark(7)))[0]
    assert following == batch[8]
    assert stream.lowest == data.index(b"\n%d\n" % following.position) + 1


def test_a_csv_resume_follows_fields_that_were_corrected_since():
    data = b"SKU,N\na,1\nb,2\n"
    bookmark = json.loads(json.dumps(next(format_for("csv").read(io.BytesIO(data), "in")).bookmark(0)))
    [[row]] = format_for("csv", fields={"n": "integer"}).read(io.BytesIO(data), "in", bookmark)
    assert row.value == {"SKU": "b", "n": 2}
    with pytest.raises(AdapterError, match='no column "qty"'):
        list(format_for("csv", fields={"qty": "integer"}).read(io.BytesIO(data), "in", bookmark))


def test_a_bookmark_of_another_format_or_a_newer_version_is_refused():
    bookmark = next(format_for("text").read(io.BytesIO(b"a\nb\n"), "in")).bookmark(0)
    with pytest.raises(AdapterError, match="partly read as text"):
        format_for("csv").read(io.BytesIO(), "in", bookmark)
    with pytest.raises(AdapterError, match="newer Syncpoint"):
        format_for("text").read(io.BytesIO(), "in", bookmark | {"version": 2})
