"""Install the wheel, and then the last commit by its git URL, each into an empty environment outside the
checkout, and follow the tutorial there."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tests.docs.pages import follow

ROOT = Path(__file__).parents[1]
_PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def check(what: str, scratch: Path) -> None:
    scratch.mkdir()
    venv.create(scratch / "environment")
    programs = scratch / "environment" / "bin"
    install = ["install", "--no-compile", "--constraint", ROOT / "constraints.txt", what]
    subprocess.run([*_PIP, "--python", programs / "python", *install], check=True, cwd=scratch)
    (scratch / "home").mkdir()
    follow(ROOT / "docs" / "tutorial.md", scratch / "home", programs)
    print(f"The tutorial works after installing {what.rpartition('/')[2]}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        subprocess.run([*_PIP, "wheel", "--no-deps", "--wheel-dir", scratch, ROOT], check=True)
        check(str(next(scratch.glob("*.whl"))), scratch / "from-wheel")
        check(f"git+{ROOT.as_uri()}", scratch / "from-git")


if __name__ == "__main__":
    main()
