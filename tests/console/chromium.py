"""The Chromium on PATH, kept off the network."""

import os
import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from tests.servers.installing import install

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    if not shutil.which("chromium"):
        install("chromium")
    with sync_playwright() as playwright:
        # It does not start as root with its sandbox.
        options = {"executable_path": shutil.which("chromium"), "chromium_sandbox": os.geteuid() != 0}
        with closing(playwright.chromium.launch(args=QUIET, **options)) as browser:
            yield browser
