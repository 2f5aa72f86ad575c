"""`explain` at a terminal, and as Mermaid."""

import os
import pty
import re
from contextlib import suppress

MAP = """
    inputs:
      end:
        from: 'local:a"]<b>[bold]'
        card_mode: burst
        fetch_unit: 5
        adapter_scope: burst
      rates: {from: 'file:rates.csv', index_by: code}
    outputs:
      out: {to: 'other:out', for: item in end}
"""


def test_terminal_gets_cards_in_their_transactions_and_the_commit_order(space):
    space.map(MAP)
    ours, theirs = pty.openpty()
    process = space.start(
        "explain", "map.yaml", stdout=theirs, env={"COLUMNS": "80", "TERM": "xterm", "PYTHONUTF8": "1"}
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while more := terminal.read(4096):
            shown += more
    assert process.wait() == 0
    text = re.sub(r"\x1b\[[0-9;]*m", "", shown.decode())
    order = [
        "Transaction 1: burst scope",
        "─ end ─",
        "─ out ─",
        'local:a"]<b>[bold]',
        "Transaction 2: map scope",
        "─ rates ─",
    ]
    order += [
        "after each burst",
        "1. write other:out, with markers",
        "2. consume local:a",
        "end ──▶ out  exactly_once",
    ]
    assert sorted(order, key=text.index) == order
    assert max(map(len, text.splitlines())) == 80


def test_mermaid_escapes_names_and_shows_the_commit_order(space):
    space.map(MAP)
    name = "local:a#34;#93;#60;b#62;#91;bold#93;"
    assert space.cli("explain", "map.yaml", "--mermaid").stdout.splitlines() == [
        "flowchart LR",
        '  subgraph transaction1["Transaction 1, burst scope"]',
        f'    card1(["end<br>{name}<br>bursts of 5"])',
        '    card3["out<br>other:out<br>from end"]',
        "  end",
        '  subgraph transaction2["Transaction 2, map scope"]',
        '    card2(["rates<br>file:rates.csv<br>by code, kept"])',
        "  end",
        '  card1 ==>|"exactly_once"| card3',
        '  subgraph commits["Commit order"]',
        "    direction LR",
        '    commit1["Step 1, after each burst<br>write other:out, with markers"]',
        f'    commit2["Step 2, after each burst<br>consume {name}"]',
        "    commit1 --> commit2",
        "  end",
    ]
