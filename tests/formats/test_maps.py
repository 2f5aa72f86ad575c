"""Fixed-width and XML through whole maps."""

import shutil
from decimal import Decimal as D
from pathlib import Path

import pytest
from lxml import etree

from tests.formats.files import format_for
from tests.workspace import counts

EXAMPLES = Path(__file__).parents[2] / "maps"


def test_the_bank_file_example_gives_each_payment_its_header(space):
    shutil.copytree(EXAMPLES / "bank-file", space.folder, dirs_exist_ok=True)
    assert counts(space.run("read-payments.yaml"), "bank") == (6, 4, 2, 0, 0)
    payments = space.values("local:payments")
    assert [p["amount"] for p in payments] == [D("1250.00"), D("19.90"), D("-45.50"), D("0.07")]
    assert payments[1] == {
        "file": "PAY00427",
        "account": "0098765432",
        "payee": "Café Zürich AG",
        "amount": D("19.90"),
        "currency": "EUR",
        "due": "2026-04-27",
    }


def test_the_xml_example_prices_and_confirms_each_order(space):
    shutil.copytree(EXAMPLES / "xml-orders", space.folder, dirs_exist_ok=True)
    space.run("confirm-orders.yaml")
    common = {"shop": "Web & Phone", "sent": "2026-04-27"}
    assert space.values("local:orders") == [
        {"id": 1001, "city": "Zürich", "total": D("40.00"), **common},
        {"id": 1002, "city": "Lyon", "total": D("0.30"), **common},
    ]
    confirmed = etree.parse(space.folder / "confirmations.xml").getroot()
    assert [(c.get("order"), c.findtext("total")) for c in confirmed] == [("1001", "40.00"), ("1002", "0.30")]


def test_a_header_details_and_a_trailer_are_written_without_a_value_that_does_not_fit(space):
    space.put("local:in", [{"n": 5}, {"n": 1000}, {"n": 7}])
    space.map("""
        inputs:
          rows: {from: local:in, listen: 0, error_queue: local:bad}
        outputs:
          details:
            for: row in rows
            body:
              record_type: detail
              n: =row.n if row.n < 1000 else reject("too large")
          bank:
            to: file:out.fwf
            LineEnd: CRLF
            record_types:
              header: {layout: [{literal: "01"}]}
              detail: {layout: [{literal: "05"}, {name: n, width: 3, type: integer}]}
              trailer: {layout: [{literal: "09"}, {name: total, width: 5, implied_decimals: 2}]}
            let:
              header: {record_type: header}
              trailer:
                record_type: trailer
                total: =sum(row.n for row in details)
            body: =[header] + details + [trailer]
    """)
    assert counts(space.run(), "rows") == (3, 2, 0, 1, 0)
    assert (space.folder / "out.fwf").read_bytes() == b"01\r\n05005\r\n05007\r\n0901200\r\n"


def test_bad_records_are_rejected_with_their_place_and_bursts_extend_one_document(space):
    space.write("in.fwf", "001a\n0x2b\n003\x01\n004d\n")
    space.map("""
        inputs:
          rows:
            from: file:in.fwf
            layout: [{name: n, width: 3, type: integer}, {name: t, width: 1}]
            card_mode: burst
            fetch_unit: 1
            adapter_scope: burst
            error_queue: local:bad
        outputs:
          out: {to: file:out.xml, root: rows, element: row}
    """)
    assert counts(space.run(), "rows") == (4, 2, 0, 2, 0)
    assert [row.findtext("n") for row in etree.parse(space.folder / "out.xml").getroot()] == ["1", "4"]
    unreadable, unwritable = space.messages("local:bad")
    assert (unreadable.body, unwritable.body) == (b"0x2b", b"003\x01")
    assert "line 2 of file:in.fwf" in str(unreadable.headers)


def test_queue_bodies_go_from_xml_to_fixed_and_back(space):
    space.put("local:in", [b'<pay n="7"/>', b'<pay n="7000"/>', b"<pay"])
    space.map("""
        inputs:
          pays: {from: local:in, listen: 0, format: xml, error_queue: local:bad}
        outputs:
          out: {to: local:mid, format: fixed, layout: [{name: "@n", width: 3, type: integer}]}
    """)
    assert counts(space.run(), "pays") == (3, 1, 0, 2, 0)
    assert [m.body for m in space.messages("local:mid")] == [b"007"]
    space.map("""
        inputs:
          pays: {from: local:mid, listen: 0, format: fixed, layout: [{name: "@n", width: 3, type: integer}]}
        outputs:
          out: {to: local:out, format: xml, root: pay}
    """)
    space.run()
    [message] = space.messages("local:out")
    assert etree.tostring(etree.fromstring(message.body)) == b'<pay n="7"/>'
    assert message.properties["content_type"] == "application/xml"


def test_formulas_escaped_in_csv_bodies_are_counted():
    assert (
        format_for("csv").escaped_in([[{"a": "=1", "b": "@x"}, {"a": "-5", "b": ""}], {"a": "=2"}, b"=3"])
        == 4
    )


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("format: fixed", 'needs either "layout"'),
        ("layout: [{filler: 1}]", 'Add "format: fixed"'),
        ("format: fixed, layout: [{name: a, widht: 2}]", 'Did you mean "width"?'),
        ("format: fixed, layout: [{name: a}]", 'field "a": it needs a "width"'),
        ("format: fixed, layout: [{name: a, width: 2}, {name: a, width: 2}]", 'already has a field "a"'),
        (
            "format: fixed, layout: [{name: a, width: 3}, {name: b, start: 3, width: 2}]",
            '"a" before it ends at 3',
        ),
        ("format: fixed, layout: [{name: a, width: 3, sign: trailing}]", '"sign" is not for text'),
        ("format: fixed, layout: [{name: a, width: 6, type: date}]", 'needs a "pattern"'),
        ("format: fixed, layout: [{name: a, type: date, pattern: '%Y%m%d'}]", "like YYYYMMDD"),
        (
            "format: fixed, layout: [{name: a, width: 3, type: integer, align: left, pad: 0}]",
            "change the number",
        ),
        ("format: fixed, record_length: 2, layout: [{filler: 3}]", '"record_length" is 2'),
        (
            "format: fixed, record_types: {a: {layout: [{filler: 1}]}, b: {layout: [{filler: 2}]}}",
            "could be both",
        ),
        ("format: fixed, record_types: {a: {under: b, layout: [{filler: 1}]}}", 'no record type "b"'),
        ("format: fixed, record_types: {a: {under: a, layout: [{filler: 1}]}}", "under itself"),
        ("format: xml, element: 'p:order'", "not in `namespaces`"),
        ("format: xml, element: //order", "empty step"),
        ("format: xml, fields: {a: text, a/b: text}", '"a/#text"'),
        ("format: xml, context: {h: header}", 'needs "element"'),
    ],
)
def test_check_explains_a_bad_layout(space, settings, problem):
    problems = space.problems(f"inputs:\n  a: {{from: local:a, {settings}}}\noutputs:\n  b: {{to: local:b}}")
    assert any(problem in text and "map.yaml:2:" in text for text in problems), problems


def test_check_asks_for_the_root_of_an_xml_output(space):
    [problem] = space.problems("outputs:\n  b: {to: file:b.xml, body: {a: 1}}")
    assert 'Add "root"' in problem
