"""A worker never outlives its supervisor."""

import os
import signal
import socket
import subprocess
import sys

from tests.servers.process import wait_until
from tests.serving.rig import Served
from tests.serving.test_process import is_gone

# The file appears in the very call that then keeps the GIL, so no other thread runs once it is there.
STUCK = """
    import ctypes, os

    def stick(n):
        folder = os.path.dirname(__file__)
        command = f"echo {os.getpid()} > {folder}/pid; mv {folder}/pid {folder}/stuck;"
        command += f"while [ -e {folder}/stuck ]; do sleep 0.1; done"
        return ctypes.PyDLL(None).system(command.encode())
"""


def test_worker_stuck_in_c_code_dies_with_its_killed_supervisor(space):
    space.write("own.py", STUCK)
    space.map("""
        functions: own.py
        inputs:
          orders: {from: local:in}
        outputs:
          out: {to: local:out, for: o in orders, body: =stick(o.n)}
    """)
    space.put("local:in", [{"n": 1}])
    served, stuck = Served(space), space.folder / "stuck"
    served.wait_for(stuck.exists, "the call")
    worker = int(stuck.read_text())
    try:
        served.kill()
        wait_until(lambda: is_gone(worker), "the worker's end", 30)
    finally:
        if not is_gone(worker):
            os.kill(worker, signal.SIGKILL)
        stuck.unlink()
    # A process can show as ended a moment before its locks are released.
    wait_until(lambda: space.ns("local:in") == [1], "the message's return")


def test_worker_whose_supervisor_died_as_it_started_reads_no_orders():
    ours, theirs = socket.socketpair()
    with theirs:
        with ours:
            ours.sendall(b"orders")
        command = [sys.executable, "-m", "syncpoint.server.worker", str(theirs.fileno())]
        assert subprocess.run(command, pass_fds=[theirs.fileno()]).returncode == 1
        assert theirs.recv(100) == b"orders"
