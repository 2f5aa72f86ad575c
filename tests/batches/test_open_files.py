"""A file that its producer still has open is not complete, however long it has been unchanged."""

import pytest

from tests.workspace import warnings

MAP = """
    inputs:
      rows: {from: SOURCE, fields: {n: integer, amount: text}}
    outputs:
      out: {to: "local:out"}
"""


def amounts(space):
    return [row["amount"] for row in space.values("local:out")]


@pytest.mark.parametrize("order", ["age", "sequence"])
def test_upload_that_pauses_in_a_number_is_read_whole(space, order):
    space.map(MAP.replace("SOURCE", f'"file:in/*.csv", settle: 0, order_by: {order}'))
    with space.write("in/1.csv", "").open("a") as upload:
        upload.write("n,amount\n1,10.00\n2,12")
        upload.flush()
        report = space.run()
        assert (amounts(space), "held-back" in warnings(report)) == ([], True)
        assert 'close "1.csv"' in report.warnings[0].message
        upload.write("50.00\n")
    assert space.run().error is None
    assert amounts(space) == ["10.00", "1250.00"]


def test_stalled_upload_does_not_hold_up_other_files(space):
    space.map(MAP.replace("SOURCE", '"file:in/*.csv", settle: 0'))
    with space.write("in/a.csv", "n,amount\n1,12").open("a"):
        space.write("in/b.csv", "n,amount\n2,20.00\n")
        space.run()
    assert amounts(space) == ["20.00"]


def test_named_file_is_not_consumed_while_it_is_written(space):
    space.map(MAP.replace("SOURCE", '"file:a.csv", on_success: delete'))
    with space.write("a.csv", "n,amount\n1,12").open("a") as upload:
        assert "still writing" in space.run().error
        upload.write("50.00\n")
    assert (space.run().error, amounts(space)) == (None, ["1250.00"])
