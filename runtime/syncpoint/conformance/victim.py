"""A consumer in a child process, for the case that kills one."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

from syncpoint.conformance.bench import Bench, Harness, commit


def kill_while_holding(bench: Bench, name: str, *, consumed: int, held: int) -> None:
    """A child commits the first `consumed` messages, fetches `held` more, and gets SIGKILL."""
    # The functions of a harness are usually closures, which cannot be pickled.
    harness = replace(bench.harness, fresh=str, missing=str, received=None)
    orders = (harness, bench.can, name, bench.source_card(name).consumer, consumed, held)
    with subprocess.Popen(
        [sys.executable, "-c", f"import {__name__} as victim; victim.hold()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    ) as child:
        try:
            assert child.stdin and child.stdout
            pickle.dump(orders, child.stdin)
            child.stdin.flush()
            assert b"holding\n" in child.stdout, "the child process failed: see the captured error output"
        finally:
            child.kill()


def hold() -> None:
    harness: Harness
    harness, can, name, consumer, consumed, held = pickle.load(sys.stdin.buffer)
    bench = Bench(harness, can)
    session = bench.open()
    source = session.source(replace(bench.source_card(name), consumer=consumer))
    if consumed:
        bench.take(source, consumed)
        commit(session)
    bench.take(source, held)
    print("holding", flush=True)
    sys.stdin.buffer.read()
