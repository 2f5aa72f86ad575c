"""Debian's PostgreSQL, with password login and TLS."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psycopg

from tests.servers.installing import NEEDS, install
from tests.servers.process import Daemon, free_port, wait_until, write_certificates

VARIABLE = NEEDS["postgres"].variable
USER, PASSWORD = "syncpoint", "pg-s3cret-word"


def _programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return found[-1].parent


def _state_and_parent(pid):
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return "X", 0
    return state, int(parent)


class Server:
    def __init__(self, folder):
        self.folder = folder
        self._given = os.environ.get(VARIABLE)
        self._port = free_port()
        self.url = self._given or f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self._port}/postgres"
        self._daemon = None
        self._admin = None

    @property
    def ca_file(self):
        """The authority of the server's certificate, which is for the name localhost."""
        self._require_own("know its certificate")
        return self.folder / "ca.pem"

    def start(self):
        if self._given or self._daemon:
            return
        install("postgres")
        account = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
        if not (self.folder / "data").exists():
            self._initialize(account)
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self._port,
            "unix_socket_directories": "",
            "ssl": "on",
            "ssl_cert_file": self.folder / "server.pem",
            "ssl_key_file": self.folder / "server.pem",
            "shared_buffers": "32MB",
            # So that a killed server leaves nothing in /dev/shm.
            "dynamic_shared_memory_type": "mmap",
            "log_min_error_statement": "panic",
        }
        command = [_programs() / "postgres", "-D", "data", *(f"--{k}={v}" for k, v in settings.items())]
        self._daemon = Daemon(command, self.folder / "postgres.log", cwd=self.folder, **account)
        self._daemon.wait_ready(self._answers)

    def kill(self):
        self._require_own("kill it")
        processes = self._suspend()
        for pid in processes:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._daemon.kill()
        wait_until(lambda: all(_state_and_parent(pid)[0] in "XZ" for pid in processes), "the backends to end")
        self._daemon = None
        self._disconnect()

    def stop(self):
        self._disconnect()
        if self._daemon:
            # An immediate shutdown, unlike a kill, gives back the server's shared memory.
            self._daemon.process.send_signal(signal.SIGQUIT)
            self._daemon.process.wait()
            self._daemon = None

    @contextlib.contextmanager
    def frozen(self):
        """The server keeps its connections and answers nothing."""
        self._require_own("freeze it")
        processes = self._suspend()
        try:
            yield
        finally:
            for pid in processes:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)

    def execute(self, sql, params=()):
        """Run and commit. Parameters are written %s."""
        if self._admin is None or self._admin.closed:
            self._admin = psycopg.connect(self.url, autocommit=True, prepare_threshold=None)
        return self._admin.execute(sql, params or None)

    def rows(self, sql, params=()):
        return self.execute(sql, params).fetchall()

    def _initialize(self, account):
        write_certificates(self.folder)
        (self.folder / "server.pem").chmod(0o600)
        (self.folder / "password").write_text(PASSWORD)
        if account:
            for path in (self.folder, self.folder / "server.pem", self.folder / "password"):
                shutil.chown(path, account["user"], account["group"])
        options = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-locale", "--no-sync"]
        command = [_programs() / "initdb", "-D", "data", "-U", USER, *options]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **account)

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError):
            return self.rows("SELECT 1")

    def _suspend(self):
        """Stop the server's processes and list them. Each backend leads a process group of its own."""
        server = self._daemon.process.pid
        os.kill(server, signal.SIGSTOP)
        wait_until(lambda: _state_and_parent(server)[0] in "TXZ", "the server to stop forking")
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        children = [pid for pid in pids if _state_and_parent(pid)[1] == server]
        for pid in children:
            os.kill(pid, signal.SIGSTOP)
        wait_until(
            lambda: all(_state_and_parent(pid)[0] in "TXZ" for pid in children), "the backends to stop"
        )
        return [*children, server]

    def _disconnect(self):
        if self._admin:
            self._admin.close()

    def _require_own(self, need):
        if self._given:
            raise RuntimeError(f"This test needs its own PostgreSQL, to {need}. Unset {VARIABLE}.")
