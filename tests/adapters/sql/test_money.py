"""The type money, on a server whose locale spells it another way."""

import shutil
import subprocess
import tempfile
from decimal import Decimal as D
from pathlib import Path

import pytest

from tests.adapters.sql.databases import PostgresDatabase
from tests.servers.postgres import VARIABLE, Server

LOCALE = """LC_MONETARY
int_curr_symbol "EUR "
currency_symbol "EUR"
mon_decimal_point ","
mon_thousands_sep "."
mon_grouping 3
positive_sign ""
negative_sign "-"
int_frac_digits {0}
frac_digits {0}
p_cs_precedes 0
p_sep_by_space 1
n_cs_precedes 0
n_sep_by_space 1
p_sign_posn 1
n_sign_posn 1
END LC_MONETARY
"""
AMOUNTS = {0: ["1999", "-1234567"], 2: ["19.99", "-1234.50"], 3: ["19.999", "-0.005"]}


@pytest.fixture
def abroad(tmp_path, monkeypatch):
    # Not under tmp_path, which the server's account cannot enter.
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    for places in AMOUNTS:
        # It warns of the categories that are left out, and so exits with 1.
        command = ["localedef", "-c", folder / f"places{places}"]
        subprocess.run(command, input=LOCALE.format(places), text=True, capture_output=True, check=False)
    monkeypatch.setenv("LOCPATH", str(folder))
    monkeypatch.delenv(VARIABLE, raising=False)
    server = Server(folder)
    try:
        server.start()
        database = PostgresDatabase(server, tmp_path)
        yield database
        database.close()
    finally:
        server.stop()
        shutil.rmtree(folder)


def test_amounts_keep_their_value_in_every_locale(abroad):
    url = abroad.url
    for places, amounts in AMOUNTS.items():
        abroad.url = url.replace("options=", f"options=-clc_monetary%3Dplaces{places}%20")
        abroad.execute(f"SET lc_monetary = places{places}; DROP TABLE IF EXISTS t; CREATE TABLE t (a money)")
        rows = [{"a": D(amount)} for amount in amounts]
        assert list(abroad.write("t", [*rows, {"a": D("0.0001")}, {"a": "12,50"}])) == [2, 3]
        assert abroad.column("SELECT a::numeric::text FROM t") == amounts
        assert [message.value for message in abroad.read("t")] == rows
