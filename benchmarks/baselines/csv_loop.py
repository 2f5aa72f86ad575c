"""CSV to JSON Lines by hand: typed cells, exact decimals, and an output that is synced and renamed."""

import csv
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path

import msgspec

from benchmarks.baselines.msgspec_loop import write_durably

BURST = 1000


def by_name(file):
    """Like a map, it finds the columns in any order."""
    rows = csv.DictReader(file)
    while burst := [
        {
            "id": int(row["id"]),
            "account": row["account"],
            "payee": row["payee"],
            "due": date.fromisoformat(row["due"]),
            "total": Decimal(row["amount"]) + Decimal(row["fee"]),
        }
        for row in islice(rows, BURST)
    ]:
        yield burst


def by_position(file):
    """It ignores the header, and makes no row at all."""
    rows = islice(csv.reader(file), 1, None)
    while burst := [
        {
            "id": int(id),
            "account": account,
            "payee": payee,
            "due": date.fromisoformat(due),
            "total": Decimal(amount) + Decimal(fee),
        }
        for id, account, payee, amount, fee, due in islice(rows, BURST)
    ]:
        yield burst


def run(source: Path, target: Path, bursts=by_position) -> None:
    encode_lines = msgspec.json.Encoder(decimal_format="number").encode_lines
    with open(source, newline="", encoding="utf-8") as reading:
        write_durably(target, map(encode_lines, bursts(reading)))
