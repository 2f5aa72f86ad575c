import shutil
from decimal import Decimal
from pathlib import Path

from tests.batches.files import progress, queue


def test_nightly_payments_sends_two_differently_saved_files_and_none_of_a_wrong_total(space):
    shutil.copytree(Path(__file__).parents[2] / "maps/nightly-payments", space.folder, dirs_exist_ok=True)
    space.write("wrong.csv", Path("payments-0428.csv").read_text().replace("42.00", "24.00"))
    for name in ("payments-0427.csv", "payments-0428.csv", "wrong.csv"):
        queue(space).submit("payments", Path(name))
        space.run("send-payments.yaml")
    assert progress(space) == [("processed", 6), ("processed", 3), ("error", 0)]
    payments = space.values("local:payments")
    assert sum(payment["amount"] for payment in payments) == Decimal("1827.70")
    assert payments[1] == {
        "reference": "P-1002",
        "account": "0098765432",
        "payee": "Café Zürich; Bahnhof",
        "amount": Decimal("19.90"),
        "due": "2026-05-04",
    }
    assert [message.body[:6] for message in space.messages("local:payments.errors")] == [b"P-1003"]
