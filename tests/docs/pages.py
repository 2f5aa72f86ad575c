"""Reading a page of the manual, and doing what it says.

A block whose first line is a comment with a file's name is that file. In a `console` block, a line after
`$ ` is a command, and the lines below it must be in its output, in order, with … for anything. A command
must succeed, unless it ends in `# exits N`.
"""

import os
import re
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_FILE = re.compile(r"# ([\w./-]+\.(?:yaml|py))\b")


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def file(self):
        named = _FILE.match(self.text)
        return named[1] if named and self.language in ("yaml", "python") else None


def blocks(page):
    return [Block(*found) for found in _BLOCK.findall(page.read_text())]


def _steps(page):
    """Each is a command and the lines that it must print."""
    for block in blocks(page):
        if block.file:
            yield f"cat > {block.file} <<'END-OF-FILE'\n{block.text}END-OF-FILE", []
        elif block.language == "console":
            for step in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
                command, *printed = step.splitlines()
                yield command, [line for line in printed if line.strip()]


def follow(page, folder, programs):
    """In one shell, so that `cd` and `&` work as they do for a reader."""
    steps, log = list(_steps(page)), folder / ".log"
    assert steps, f"{page} has nothing to do"
    script = "".join(f'{command}\necho "@@ $?"\n' for command, _ in steps)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{programs}{os.pathsep}{environment['PATH']}"
    with log.open("w") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
        shell = subprocess.Popen(["bash", "-c", script], cwd=folder, env=environment, **options)
    try:
        shell.wait(280)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    results = re.findall(r"(.*?)@@ (\d+)\n", log.read_text(), re.DOTALL)
    for (command, wanted), (printed, code) in zip(steps, results, strict=True):
        expected = re.search(r"# exits (\d)$", command)
        assert code == (expected[1] if expected else "0"), (
            f"{page.name}: {command} ended with {code}:\n{printed}"
        )
        lines = iter(" ".join(line.split()) for line in printed.splitlines())
        for line in wanted:
            pattern = re.compile(".*".join(map(re.escape, " ".join(line.split()).split("…"))))
            assert any(map(pattern.fullmatch, lines)), (
                f"{page.name}: {command} did not print {line}:\n{printed}"
            )
