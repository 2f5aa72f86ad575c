"""What every test server shares: installing, ports, certificates, waiting and stopping."""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

DOWNLOADS = Path(__file__).parents[2] / ".servers"


class CannotInstall(Exception):
    pass


def wait_until(condition, what, seconds=90):
    """Return the first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return result


def free_port():
    # Below the range that the kernel hands to clients, so a restarted server finds its port still free.
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


@contextlib.contextmanager
def installing():
    DOWNLOADS.mkdir(exist_ok=True)
    with open(DOWNLOADS / "install.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def apt_install(packages, present, variable):
    """Install Debian packages unless `present()`; `variable` names the way to use another server."""
    with installing():
        if present():
            return
        if not shutil.which("apt-get") or os.geteuid() != 0:
            raise CannotInstall(
                f"The tests need {' and '.join(packages)}, which only root on Debian can install. "
                f"Install them, or name a running server in {variable}."
            )
        # The two last settings keep the packages from starting their system services.
        env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "RUNLEVEL": "1", "SYSTEMD_OFFLINE": "1"}
        subprocess.run(["apt-get", "update", "-qq"], env=env, check=True)
        subprocess.run(
            ["apt-get", "install", "-qqy", "--no-install-recommends", *packages], env=env, check=True
        )


def maven_jars(name, artifacts, variable):
    """A folder with the jars of these "group:artifact:version" names and all that they need."""
    folder = DOWNLOADS / name
    apt_install(
        ["maven", "default-jre-headless"],
        lambda: shutil.which("java") and (folder.exists() or shutil.which("mvn")),
        variable,
    )
    with installing():
        if not folder.exists():
            dependency = (
                "<dependency><groupId>{}</groupId><artifactId>{}</artifactId>"
                "<version>{}</version></dependency>"
            )
            pom = DOWNLOADS / f"{name}.xml"
            pom.write_text(
                "<project><modelVersion>4.0.0</modelVersion><groupId>tests</groupId>"
                f"<artifactId>{name}</artifactId><version>1</version><dependencies>"
                + "".join(dependency.format(*artifact.split(":")) for artifact in artifacts)
                + "</dependencies></project>"
            )
            part = DOWNLOADS / f"{name}.part"
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={part}"]
            subprocess.run(["mvn", "-B", "-q", "-f", pom, *goal], check=True)
            part.rename(folder)
    return folder


def write_certificates(folder):
    """Write ca.pem, and server.pem (key, then certificate) for the name localhost only."""
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")


class Daemon:
    """A child process in a group of its own, so that a kill reaches its children too."""

    def __init__(self, command, log, **popen):
        self.log = log
        with open(log, "ab") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **popen,
            )

    def wait_ready(self, ready):
        def check():
            if self.process.poll() is not None:
                raise RuntimeError(f"the server ended:\n{self.log.read_text(errors='replace')[-3000:]}")
            return ready()

        wait_until(check, f"the server that logs to {self.log}")

    def kill(self):
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
