"""`python -m tests.servers` installs all that the tests need, except servers that a variable names."""

import os
import sys

from tests.servers.installing import NEEDS, CannotInstall, install

if __name__ == "__main__":
    try:
        install(*(name for name, need in NEEDS.items() if not os.environ.get(need.variable or "")))
    except CannotInstall as reason:
        sys.exit(str(reason))
