"""Getting the programs that tests need, from Debian's packages and Maven's artifacts.

Each step holds a lock and looks again once it has it, so any number of test processes may ask at once.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

DOWNLOADS = Path(__file__).parents[2] / ".servers"


class CannotInstall(Exception):
    pass


@dataclass(frozen=True)
class Need:
    packages: dict[str, str]
    """Each Debian package, and what shows that it is there: a program's name, or a pattern of files."""
    variable: str | None = None
    """Names a running server to use instead."""
    artifacts: tuple[str, ...] = ()


_JAVA = {"default-jre-headless": "java", "maven": "mvn"}
NEEDS = {
    "rabbitmq": Need(
        {"rabbitmq-server": "/usr/lib/rabbitmq/bin/rabbitmq-server"}, "SYNCPOINT_TEST_RABBITMQ_URL"
    ),
    "kafka": Need(
        _JAVA,
        "SYNCPOINT_TEST_KAFKA_URL",
        ("org.apache.kafka:kafka_2.13:4.1.0", "org.slf4j:slf4j-simple:1.7.36"),
    ),
    "activemq": Need(
        {
            "activemq": "/usr/share/activemq/bin/activemq.jar",
            "openssl": "openssl",
            "default-jdk-headless": "javac",
        },
        "SYNCPOINT_TEST_ACTIVEMQ_URL",
    ),
    "artemis": Need(
        _JAVA | {"default-jdk-headless": "javac"},
        "SYNCPOINT_TEST_ARTEMIS_URL",
        ("org.apache.artemis:artemis-server:2.57.0", "org.apache.artemis:artemis-stomp-protocol:2.57.0"),
    ),
    "postgres": Need({"postgresql": "/usr/lib/postgresql/*/bin/initdb"}, "SYNCPOINT_TEST_POSTGRES_URL"),
    "chromium": Need({"chromium": "chromium"}),
    "promtool": Need({"prometheus": "promtool"}),
    "docker-compose": Need({"docker-compose": "docker-compose"}),
}


def install(*names):
    """Install what these entries of NEEDS lack. Maven downloads while apt installs all that is not Java."""
    needs = [NEEDS[name] for name in names]
    from_maven = [name for name in names if NEEDS[name].artifacts]
    _install_packages([NEEDS[name] for name in from_maven])
    with ThreadPoolExecutor(1) as maven:
        downloads = maven.map(jars, from_maven)
        _install_packages([need for need in needs if not need.artifacts])
        list(downloads)


def jars(name):
    """The folder of an installed entry's artifacts and all that they need."""
    need = NEEDS[name]
    return _download(name, need.artifacts, f"Try again, or name a running server in {need.variable}")


def maven_jars(name, artifacts):
    """The same for other "group:artifact:version" names, with Java installed if need be."""
    _install_packages([Need(_JAVA)])
    return _download(name, tuple(artifacts), "Try again")


def _is_present(sign):
    return any(Path("/").glob(sign[1:])) if sign.startswith("/") else bool(shutil.which(sign))


@contextlib.contextmanager
def _locked(tool):
    DOWNLOADS.mkdir(exist_ok=True)
    with open(DOWNLOADS / f"{tool}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install_packages(needs):
    if not needs:
        return
    with _locked("apt"):
        lacking = [
            (name, need) for need in needs for name, sign in need.packages.items() if not _is_present(sign)
        ]
        packages = sorted({name for name, _ in lacking})
        if not packages:
            return
        advice = f"Install {', '.join(packages)}"
        if variables := sorted({need.variable for _, need in lacking if need.variable}):
            advice += f", or name running servers in {', '.join(variables)}"
        if not shutil.which("apt-get") or os.geteuid() != 0:
            raise CannotInstall(f"The tests can install packages only as root on Debian. {advice}.")
        # The two last settings keep the packages from starting their system services.
        env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "RUNLEVEL": "1", "SYSTEMD_OFFLINE": "1"}
        apt = ["apt-get", "-qqy", "-o", "DPkg::Lock::Timeout=600", "-o", "Acquire::Retries=3"]
        _run([*apt, "update"], advice, env)
        _run([*apt, "install", "--no-install-recommends", *packages], advice, env)


def _download(name, artifacts, advice):
    versions = hashlib.sha256(repr(artifacts).encode()).hexdigest()[:8]
    folder = DOWNLOADS / f"{name}-{versions}"
    if folder.exists():
        return folder
    # One lock for all, since two Mavens cannot safely share a local repository.
    with _locked("maven"):
        if folder.exists():
            return folder
        dependency = (
            "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
        )
        pom, part = Path(f"{folder}.xml"), Path(f"{folder}.part")
        pom.write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>tests</groupId>"
            f"<artifactId>{name}</artifactId><version>1</version><dependencies>"
            + "".join(dependency.format(*artifact.split(":")) for artifact in artifacts)
            + "</dependencies></project>"
        )
        shutil.rmtree(part, ignore_errors=True)
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={part}"]
        _run(["mvn", "-B", "-q", "-f", pom, *goal], advice)
        return part.rename(folder)


def _run(command, advice, env=None):
    done = subprocess.run(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        raise CannotInstall(f"{done.stdout[-3000:]}\n{command[0]} failed. {advice}.")
