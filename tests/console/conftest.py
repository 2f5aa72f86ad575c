from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.console.chromium import chromium


# Not for the whole session: the driver keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the page's policy, or a request to another host."""
    faults = []

    def note_request(request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            faults.append(request.url)

    def note_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    with closing(browser.new_context(viewport={"width": 1280, "height": 800})) as context:
        context.set_default_timeout(60_000)
        opened = context.new_page()
        opened.on("pageerror", faults.append)
        opened.on("console", note_message)
        opened.on("request", note_request)
        yield opened
    assert faults == []
