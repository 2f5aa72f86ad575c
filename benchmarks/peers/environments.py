"""Installing a peer from its packages, apart from Syncpoint and from the other peers."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from tests.servers.installing import DOWNLOADS, CannotInstall, maven_jars

PROGRAMS = Path(__file__).parent / "programs"
# The collector for throughput. The cap is ample; without one the heap grows with the machine's memory.
_JVM = ["java", "-XX:+UseParallelGC", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
_WITH_JAVA = ["com.fasterxml.jackson.core:jackson-databind:2.22.3", "org.slf4j:slf4j-simple:2.0.17"]
_WITH_PYTHON = ["msgspec==0.23.0"]


def python_command(program, requirements):
    """The command that runs programs/PROGRAM.py on this Python, in an environment with these packages."""
    requirements = [*requirements, *_WITH_PYTHON]
    versions = hashlib.sha256(repr((sys.version, requirements)).encode()).hexdigest()[:8]
    folder = DOWNLOADS / f"{program}-{versions}"
    python, finished = folder / "bin" / "python", folder / "installed"
    if not finished.exists():
        _run([sys.executable, "-m", "venv", "--clear", folder], program)
        _run([python, "-m", "pip", "install", "--quiet", *requirements], program)
        finished.touch()
    return [python, "-m", f"benchmarks.peers.programs.{program}"]


def java_command(program, artifacts, classes):
    """The command that runs programs/PROGRAM.java, which is compiled into the folder `classes`."""
    jars = maven_jars(program, [*artifacts, *_WITH_JAVA])
    if not shutil.which("javac"):
        raise CannotInstall("Camel's routes need javac. Install a JDK, version 17 or later.")
    sources = [PROGRAMS / f"{program}.java", PROGRAMS / "Pricing.java"]
    _run(["javac", "-proc:none", "-cp", f"{jars}/*", "-d", classes, *sources], program)
    return [*_JVM, "-cp", f"{classes}:{jars}/*", program]


def _run(command, program):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise CannotInstall(f"{(done.stdout + done.stderr)[-3000:]}\n{program} could not be set up.")
