import csv
import io
import random
from datetime import date
from decimal import Decimal

import pytest

from syncpoint.adapter import AdapterError, Message, Refused
from tests.formats.files import format_for, read, records, write

ROWS = [{"sku": "A", "name": "Nut"}, {"sku": "B", "name": "Bolt"}]


@pytest.mark.parametrize("fields", [{}, {"sku": "text"}])
@pytest.mark.parametrize(
    "text",
    [
        "sku,name\nA,Nut\nB,Bolt",
        "sku;name\r\nA;Nut\r\nB;Bolt\r\n",
        "sku\tname\rA\tNut\rB\tBolt\r",
        '\ufeff"sku"|"name"\n"A"|"Nut"\n"B"|"Bolt"\n',
        "sep=:\nsku:name\nA:Nut\nB:Bolt\n",
        "\n,\nsku,name\n\nA,Nut\n,\n , ,,\nB,Bolt\n\n",
        'sku,name\nA, "Nut"\n "B" ,  "Bolt" \n',
        "sku,name,,\nA,Nut,,\nB,Bolt\n",
        "sku,name\nA,Nut,\nB,Bolt,,\n",
        ",sku,name\n,A,Nut\n,B,Bolt\n",
        ' sku , name \nA, "Nut"\nB, Bolt\n',
    ],
)
def test_file_as_people_save_it_gives_the_clean_rows(text, fields):
    assert read("csv", text, fields=fields) == (ROWS, {})


def test_declared_names_find_the_header_and_their_spelling_wins():
    text = "Made by,Sales,today\nItem,,Money\n SKU ,name,Unit  Price\nA,Nut,2\n"
    rows, _ = read("csv", text, fields={"unit price": "integer"}, key_field="sku")
    assert rows == [{"sku": "A", "name": "Nut", "unit price": 2}]


def test_first_row_is_the_header_when_the_rest_do_not_look_like_a_table_of_their_own():
    assert read("csv", "note\nplain\nx; y\nlast\n")[0] == [{"note": n} for n in ("plain", "x; y", "last")]
    assert list(read("csv", "price\n1,5\n2,5\n")[1]) == [2, 3]
    assert list(read("csv", "a,b\nx,y,z\nu,v,w\n")[1]) == [2, 3]
    assert read("csv", "a,b\n\nx,y\nu,v\n")[0] == [{"a": "x", "b": "y"}, {"a": "u", "b": "v"}]
    assert list(read("csv", "a,b\n\nx,y\nu,v,w\n")[1]) == [4]
    assert read("csv", "a,b,\n\nx,y,z\nu,v,w\n")[0][0] == {"a": "x", "b": "y", "column_3": "z"}


def test_repeated_and_blank_names_lose_no_cell():
    rows, _ = read("csv", "a,a,,a_2\n1,2,3,4\n")
    assert rows == [{"a": "1", "a_2_": "2", "column_3": "3", "a_2": "4"}]
    assert read("csv", "a,b,\n" + "1,2,\n" * 200 + "1,2,note\n")[0][-1]["column_3"] == "note"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"sku,prise\nA,1\n", 'in, line 1: the header has no column "price".*Did you mean "prise"'),
        (b"price,price\n1,2\n", '2 columns "price"'),
        (b'price,"sku\n1,A\n', "quote in the header"),
        (b"price,caf\xe9\n1,A\n", "line 1: the byte 0xe9 .*`encoding`"),
        ("price,sku\n1,A\n".encode("utf-16"), "line 1: .*`encoding`"),
        ("price,sku\n1,A\n".encode("utf-16-le"), "line 1: .*`encoding`"),
    ],
)
def test_hopeless_header_says_why(data, words):
    with pytest.raises(AdapterError, match=words):
        records("csv", data, fields={"price": "decimal"})


@pytest.mark.parametrize("text", ["", "\ufeff", "\n\n", ",,\n", "a,b\n"])
def test_file_without_rows_has_no_records(text):
    assert records("csv", text) == []


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b"500", "1 cell, but the header on line 1 has 2"),
        (b"500,x,y", "3 cells"),
        (b'500,"x', "never properly closed"),
        (b'500,"x"y', "closing quote"),
        (b"500,caf\xe9", "`encoding`"),
        (b"five,x", 'field "n"'),
    ],
)
@pytest.mark.parametrize("cell", [b"x" * 200, b'"x,' + b"y" * 200 + b'"'], ids=["plain", "quoted"])
def test_one_bad_line_is_unreadable_with_its_bytes_and_the_rest_go_on(bad, words, cell):
    lines = [b"n,text", *(bad if n == 500 else b"%d,%s" % (n, cell) for n in range(2, 1002))]
    found = records("csv", b"\n".join(lines), fields={"n": "integer"})
    assert [(m.position, m.body) for m in found] == list(enumerate(lines, 1))[1:]
    assert [m.value["n"] for m in found if not m.unreadable] == [n for n in range(2, 1002) if n != 500]
    assert words in found[498].unreadable


def test_file_in_which_every_line_opens_a_quote_is_refused_line_by_line():
    assert len(read("csv", "a,b\n" + 'x","y\n' * 20_000)[1]) == 20_000


def test_any_cells_survive_with_their_lines_wherever_a_block_ends():
    chance = random.Random(2)
    for _ in range(200):
        rows = [
            {name: "x" + "".join(chance.choices('x ,;"\n\ré', k=chance.randint(0, 6))) for name in "abc"}
            for _ in range(15)
        ]
        data = write("csv", rows)
        assert list(csv.DictReader(io.StringIO(data.decode(), newline=""))) == rows
        assert read("csv", data, message_size=chance.randint(60, 90)) == (rows, {})
    filler = "x,y\n" * 16_382
    found = records("csv", f'a,b\n{filler}x,"1\n2\n{filler}3"\nlast,row\n')
    assert [m.position for m in found[-2:]] == [16_384, 32_769]
    assert found[-2].value["b"] == f"1\n2\n{filler}3"


def test_single_column_that_holds_delimiters_reads_back():
    rows = [{"note": text} for text in ("a;b", "c;d", "e;f", "g,h", 'i;"')]
    assert read("csv", write("csv", rows)) == (rows, {})


def test_queue_message_is_a_whole_document():
    document = format_for("csv")
    bodies, reasons = document.encode([ROWS, ROWS[0], "text"])
    assert bodies == [b"sku,name\nA,Nut\nB,Bolt\n", b"sku,name\nA,Nut\n", b""]
    assert list(reasons) == [2]
    values, reasons = document.decode([Message(bodies[0]), Message(b"a,b\n1,2\n3\n")])
    assert values == [ROWS, None]
    assert "line 3" in reasons[1]


def test_values_are_written_as_people_write_them():
    row = {"a": Decimal("1E+3"), "b": Decimal("-19.90"), "c": True, "d": None, "e": date(2026, 1, 2)}
    assert write("csv", [row]) == b"a,b,c,d,e\n1000,-19.90,true,,2026-01-02\n"
    assert write("csv", [row, row], decimal_mark="comma", delimiter=";").endswith(
        b"-19,90;true;;2026-01-02\n"
    )


def test_columns_come_from_the_header_or_fields_or_the_first_row():
    assert write("csv", ROWS[:1], b"Title\r\n\r\nNAME;x;SKU\r\n1;2;3").endswith(b"1;2;3\r\nNut;;A\r\n")
    assert write("csv", ROWS[:1], fields={"name": "text", "sku": "text"}) == b"name,sku\nNut,A\n"
    assert write("csv", [{"a": 1, "b": 2}, {"b": 3, "a": 4}, {"b": 5}]) == b"a,b\n1,2\n4,3\n,5\n"


@pytest.mark.parametrize(
    "bad", [{"a": 1, "z": 2}, {"a": [1]}, {"a": {}}, {"a": Decimal("NaN")}, {}, 7, {"a": "€"}]
)
def test_refused_row_is_named_and_leaves_the_writer_as_it_was(bad):
    writer = format_for("csv", encoding="latin-1").writer(None, False)
    with pytest.raises(Refused) as refused:
        writer.write([Message(b"", value=row) for row in ({"a": "=1"}, bad, {"a": 3})])
    assert list(refused.value.reasons) == [1]
    assert (writer.write([Message(b"", value={"b": 1})]), writer.escaped) == (b"b\n1\n", 0)


def test_formulas_stay_text_and_plain_values_are_untouched():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-cmd|' /C calc'!A0", "＝1", "-1\n=2"]
    plain = ["-5", "-1,234.50", "+44 20 7946 0000", "+1 (555) 010-0000", "-", "-5%", "-1e5", "a=b"]
    rows = [{"=h": text} for text in formulas + plain]
    writer = format_for("csv").writer(None, False)
    data = writer.write([Message(b"", value=row) for row in rows])
    cells = [row[0] for row in csv.reader(io.StringIO(data.decode(), newline=""))]
    assert cells == ["'" + text for text in ["=h", *formulas]] + plain
    assert writer.escaped == len(formulas) + 1
    assert write("csv", rows[:1], escape_formulas=False) == b"=h\n=1+1\n"
    assert write("csv", [{"=h": 1}], data).endswith(b"a=b\n1\n")


def test_whole_block_split_agrees_with_the_csv_module():
    chance = random.Random(6)
    cells = ["a", "", '"a,b"', '""', '"a"', '"a""b"', 'a"b', '"a"b', '"a', "é", "\1", '"\n"', '","']
    for _ in range(1500):
        widths = chance.choices([1, 2, 3], [1, 20, 1], k=3)
        text = "".join(",".join(["x", *chance.choices(cells, k=width)]) + "\n" for width in widths)
        try:
            expected = list(csv.reader(io.StringIO(text), strict=True))
        except csv.Error:
            expected = None
        rows, reasons = read("csv", "a,b,c\n" + text, delimiter=",", fields={"a": "text", "c": "text"})
        if expected and all(len(row) >= 3 and not "".join(row[3:]).strip() for row in expected):
            assert ([list(row.values()) for row in rows], reasons) == ([row[:3] for row in expected], {}), (
                text
            )
        else:
            assert reasons, text
