"""Titles, quotes, escapes and files with no header."""

import random
from decimal import Decimal

import pytest

from syncpoint.adapter import AdapterError
from syncpoint.formats import Verbatim
from tests.formats.files import card, format_for, read, records, refusal, resumes_after_every_record, write

TITLES = ["Price list\n\n", "Price list;\nApril;\n", "Prices, April, final\n\n"]
INCHES = 'n,item,qty\n1,"big box,5\n2,nut,6\n3,pipe 12",7\n4,bolt,8\n'
BARE = "header: false\nfields: {sku: text, qty: integer}"


def csv(text="", is_output=False):
    return card(f"format: csv\n{text}", is_output)


@pytest.mark.parametrize("title", TITLES)
def test_a_title_is_passed_over_on_the_evidence_of_fields_or_figures(title):
    assert read("csv", f"{title}sku;qty\nA;1\n") == ([{"sku": "A", "qty": "1"}], {})
    words = f"{title}sku;name\nA;Nut\nB;Bolt\n"
    assert read("csv", words, fields={"sku": "text"})[0] == [
        {"sku": "A", "name": "Nut"},
        {"sku": "B", "name": "Bolt"},
    ]
    with pytest.raises(AdapterError, match="line 1: it could be the header, or a title"):
        records("csv", words)


def test_a_bare_first_line_is_a_title_only_if_the_file_is_not_one_column():
    assert read("csv", "Prices\nsku,qty\nA,1\n") == ([{"sku": "A", "qty": "1"}], {})
    with pytest.raises(AdapterError, match="it could be the header"):
        records("csv", "sizes\nS;M\n38;40\n")


@pytest.mark.parametrize("mark", ";|\t")
@pytest.mark.parametrize("setting", ["fields: {tags: text}", "skip_lines: 0", "delimiter: comma"])
def test_one_column_whose_cells_hold_a_delimiter_loses_no_line(mark, setting):
    text = f"tags\nred{mark}blue\ngreen{mark}black"
    assert read("csv", text, **csv(setting)) == ([{"tags": line} for line in text.split("\n")[1:]], {})
    with pytest.raises(AdapterError, match="`fields`"):
        records("csv", text)


def test_data_above_the_header_is_left_out_only_on_request():
    text = "A,1\nsku,qty\nB,2\n"
    with pytest.raises(AdapterError, match=r"line 1: it could be a row of data.*`skip_lines: 1`"):
        records("csv", text, fields={"sku": "text"})
    assert read("csv", text, **csv("skip_lines: 1")) == ([{"sku": "B", "qty": "2"}], {})


def test_spaces_outside_quotes_are_no_part_of_a_cell():
    rows, _ = read("csv", 'n,name\n1, "Berg"\n2, "a,\nb"\n3, plain\n4," ""x"""\n')
    assert [row["name"] for row in rows] == ["Berg", "a,\nb", " plain", ' "x"']
    assert read("csv", 'n,name\n1, "Berg"')[0] == [{"n": "1", "name": "Berg"}]


@pytest.mark.parametrize("mark", "\t|;,")
def test_a_stray_quote_never_swallows_rows(mark):
    text = INCHES.replace(",", mark)
    rows, reasons = read("csv", text)
    assert [row["n"] for row in rows] == ["4"]
    assert "lines 2 to 4 could be rows" in reasons[2]
    rows, _ = read("csv", text, **csv("quote: none"))
    assert [row["item"] for row in rows] == ['"big box', "nut", 'pipe 12"', "bolt"]
    assert [row["qty"] for row in read("csv", text, **csv("quote: '\"'"))[0]] == ["7", "8"]


def test_an_address_of_several_lines_is_one_cell():
    assert read("csv", 'n,to\n1,"High St\nLeeds, 12"\n')[0] == [{"n": "1", "to": "High St\nLeeds, 12"}]
    assert read("csv", 'n\tto\n1\t"High St\nLeeds"\n')[0] == [{"n": "1", "to": "High St\nLeeds"}]


def test_an_escape_takes_only_what_needs_one():
    text = 'a,b\n"a \\"big\\" box",C:\\temp\\,x\n'
    assert read("csv", text, **csv("escape: \\")) == ([{"a": 'a "big" box', "b": "C:\\temp,x"}], {})
    assert "`escape`" in read("csv", text)[1][2]


@pytest.mark.parametrize(
    "settings", ["escape: \\", 'quote: "\'"', "quote: none\nescape: \\", "quote: '\"'\nescape: ^"]
)
def test_what_is_written_reads_back(settings):
    chance, options = random.Random(1), csv(settings + "\ndelimiter: comma")
    letters = "x ,\"'\\^" + ("" if "none" in settings else "\n")
    for _ in range(100):
        rows = [{name: "".join(chance.choices(letters, k=4)) + "x" for name in "ab"} for _ in range(3)]
        assert read(
            "csv",
            write(
                "csv",
                rows,
                **options,
            ),
            **options,
        ) == (rows, {})


def test_a_cell_that_needs_quotes_is_refused_without_them():
    assert "`quote` is none" in refusal("csv", [{"a": "x,y"}], **csv("quote: none"))


def test_with_no_header_the_fields_are_the_columns():
    data = "\ufeffA;1\nB;2;3\nC;3\n".encode()
    rows, reasons = read("csv", data, **csv(BARE))
    assert rows == [{"sku": "A", "qty": 1}, {"sku": "C", "qty": 3}]
    assert "`fields` has 2" in reasons[2]
    assert resumes_after_every_record("csv", data, **csv(BARE)) == 3
    with pytest.raises(AdapterError, match="it is a header"):
        records("csv", "sku,qty\nA,1", **csv(BARE))


def test_writing_with_no_header_crlf_and_all_cells_quoted():
    options = csv(BARE + "\nline_end: crlf\nquote_all: true", is_output=True)
    data = write("csv", [{"qty": 1, "sku": "A"}], **options)
    assert write("csv", [{"sku": "B"}], data, **options) == b'"A","1"\r\n"B",""\r\n'


def test_zero_has_no_sign():
    assert write("csv", [{"a": Decimal("-0.00")}, {"a": Decimal("-0.01")}]) == b"a\n0.00\n-0.01\n"
    value = {"a": [Decimal("-0.00"), Decimal("-0.001"), "-0.00"]}
    assert format_for("json").encode([value]) == ([b'{"a":[0.00,-0.001,"-0.00"]}'], {})


def test_formulas_are_escaped_in_text_that_is_already_csv():
    bodies, _ = format_for("csv").encode([Verbatim('a;b\n=1;"@x;=y"\n-5;x=1'), b"\xe9,=1"])
    assert bodies == [b"a;b\n'=1;\"'@x;=y\"\n-5;x=1", b"\xe9,'=1"]


def test_concat_from_csv_to_csv_escapes_formulas(space):
    space.write("in.csv", "a,b\nx,=1+1\ny,2\n")
    space.map("""
        inputs:
          rows: {from: file:in.csv}
        outputs:
          out:
            to: file:out.csv
            body: =concat(rows, "\\n")
    """)
    space.run()
    assert (space.folder / "out.csv").read_text() == "x,'=1+1\ny,2\n"
