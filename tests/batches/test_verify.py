import pytest

from tests.batches.dying import run_killed
from tests.batches.files import csv_of, drop, names, progress, run_all, span, submit, write_map, written

TYPES = {
    "payment": {"layout": [{"literal": "D"}, {"name": "n", "width": 6, "type": "integer"}]},
    "trailer": {
        "layout": [
            {"literal": "T"},
            {"name": "count", "width": 6, "type": "integer"},
            {"name": "total", "width": 9, "type": "integer"},
        ]
    },
}
RULES = [
    'rows[-1].record_type == "trailer"',
    "rows[-1].count == len(rows) - 1",
    "rows[-1].total == sum(row.n for row in rows[:-1])",
]


def bank_map(space, source, **card):
    output = {"where": 'row.record_type == "payment"'}
    write_map(
        space, source, output=output, fields={}, format="fixed", record_types=TYPES, verify=RULES, **card
    )


def bank_file(ns, count=None, total=None):
    return "".join(f"D{n:06}\n" for n in ns) + f"T{count or len(ns):06}{total or sum(ns):09}\n"


def test_file_that_meets_its_trailer_is_sent(space):
    bank_map(space, "file:inbox/*.dat", fetch_unit=1000)
    drop(space, "inbox/a.dat", bank_file(span(1, 2500)))
    assert run_all(space) == ["a.dat"]
    assert written(space) == span(1, 2500)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (bank_file(span(1, 30), count=31), "the two sides are 31 and 30"),
        (bank_file(span(1, 30), total=464), "the two sides are 464 and 465"),
        (bank_file(span(1, 30))[:160], 'the two sides are "payment" and "trailer"'),
        (bank_file(span(1, 30)).replace("D000029", "D0000Z9"), "line 29 of inbox/a.dat"),
        ("\n", "inbox/a.dat"),
    ],
    ids=["count", "total", "cut off", "unreadable", "empty"],
)
def test_nothing_is_sent_of_a_file_that_fails(space, text, reason):
    bank_map(space, "file:inbox/*.dat", error_queue="local:errors")
    drop(space, "inbox/a.dat", text)
    report = space.run()
    assert reason in report.error
    assert "Nothing of the file was sent" in report.error
    assert written(space) == space.messages("local:errors") == []
    assert reason in (space.folder / "inbox/failed/a.dat.reason").read_text()


def test_xml_that_is_cut_off_at_its_end_sends_nothing(space):
    write_map(space, "file:inbox/*.xml", element="o", verify="len(rows) > 0")
    drop(space, "inbox/a.xml", "<r>" + "<o><n>1</n></o>" * 10_000)
    assert "not well-formed" in space.run().error
    assert (written(space), names(space, "inbox/failed")) == ([], ["a.xml", "a.xml.reason"])


@pytest.mark.parametrize(
    "card", [{}, {"adapter_scope": "map"}, {"card_mode": "integral", "fetch_unit": "all"}]
)
def test_named_file_is_verified_in_every_mode_and_stays(space, card):
    bank_map(space, "file:in.dat", **card)
    drop(space, "in.dat", bank_file(span(1, 30), total=1))
    assert "the two sides are 1 and 465" in space.run().error
    assert "the two sides are 1 and 465" in space.load().run(dry_run=True).error
    drop(space, "in.dat", bank_file(span(1, 30)))
    assert space.run().status == "ok"
    assert written(space) == span(1, 30)


def test_table_that_fails_its_rules_fails_the_run_and_blames_no_other_file(space):
    space.map("""
        inputs:
          rows:
            from: file:inbox/*.csv
          rates:
            from: file:rates.csv
            index_by: n
            verify: len(rates) > 2
        outputs:
          out:
            to: local:out
            for: row in rows
            body: =rates[row.n]
    """)
    drop(space, "inbox/a.csv", [1])
    drop(space, "rates.csv", [1, 2])
    assert "the two sides are 2 and 2" in space.run().error
    assert names(space, "inbox") == ["a.csv"]
    drop(space, "rates.csv", "other\n1\n")
    assert "rates.csv" in space.run(inputs__rates__verify="true").error
    assert names(space, "inbox") == ["a.csv"]


def test_deferred_file_that_fails_is_an_error_with_no_progress(space):
    bank_map(space, "deferred:payments")
    submit(space, "a.dat", bank_file(span(1, 30), count=2))
    assert space.run().status == "failed"
    assert (progress(space), written(space)) == ([("error", 0)], [])


def test_rules_run_once_across_a_resume_and_again_over_all_of_a_changed_file(space):
    space.write(
        "noting.py",
        """
        def noted(count):
            with open("verified", "a") as file:
                print(count, file=file)
            return True
        """,
    )
    write_map(space, "file:in.csv", whole={"functions": "noting.py"}, verify="noted(len(rows))")
    drop(space, "in.csv", span(1, 50))
    for _ in range(2):
        assert run_killed(space, "after commit of file")
    assert (space.folder / "verified").read_text() == "50\n"
    drop(space, "in.csv", span(1, 55))
    space.run()
    assert (space.folder / "verified").read_text() == "50\n55\n"
    assert written(space) == span(1, 55)


@pytest.mark.parametrize(
    "rule",
    [
        "rows[40].n == 41 and rows[-40].n == 61 and rows[10:20][-1].n == 20",
        "[row.n for row in rows[::-1]][0] == 100 and [row.n for row in reversed(rows)][0] == 100",
        "len(unique(row.n for row in rows)) == len(rows) and rows[3] in rows and rows[3] in rows[1:]",
        "max(row.n for row in rows) == 100 and len(sorted(row.n for row in rows)) == 100",
        'len(group_by(rows, "note")) == 1 and len(rows + rows[1:]) == 199',
        "rows != [] and rows[1:] != [] and rows[:2] == [rows[0], rows[1]] and rows[:0] == []",
        "first(rows).n == 1 and last(rows).n == 100 and last(rows[:-1]).n == 99",
        "len([0] + rows) == 101 and len(list(rows[::2])) == 50",
        "rows and not rows[200:] and [row.n for row in reversed(rows[:3])] == [3, 2, 1]",
    ],
)
def test_streamed_records_behave_as_a_list(space, rule):
    write_map(space, "file:in.csv", verify=rule, fetch_unit=100)
    drop(space, "in.csv", csv_of(span(1, 100)))
    assert space.run().error is None
    assert "fails the rule" in space.run(inputs__rows__verify=f"not ({rule})").error


def test_check_refuses_what_cannot_be_streamed(space):
    write_map(space, "file:in.csv", verify='sha256(to_json(rows)) != ""')
    assert "to_json() cannot be used" in space.problems((space.folder / "map.yaml").read_text())[0]
