"""A served project with its console, reached over HTTP or through a browser."""

import httpx
from playwright.sync_api import expect

from syncpoint.adapter import Message
from tests.serving.rig import Served

TOKEN = "a-token-for-the-tests"
ORDERS = """
    map: orders
    inputs:
      incoming:
        from: local:in
        error_queue: local:in.errors
    outputs:
      copies:
        to: local:out
        for: order in incoming
        body:
          n: =order.n
"""
QUEUE = {"map": "orders", "card": "incoming"}

expect.set_options(timeout=60_000)


def rejected(body, reason="it is wrong", origin="local:in", id=None, **headers):
    """A message as a map leaves it on an error queue."""
    added = {
        "syncpoint-error": reason,
        "syncpoint-origin": origin,
        "syncpoint-failed-at": "2026-03-02T06:00:00+00:00",
    }
    return Message(body, id=id, headers=added | headers)


class Console(Served):
    def __init__(self, space, *arguments, env=None):
        super().__init__(space, *arguments, env={"SYNCPOINT_CONSOLE_TOKEN": TOKEN} | (env or {}))

    def send(self, method, path, token=TOKEN, headers=None, **options):
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        return httpx.request(
            method, self.url + path, headers=headers, timeout=60, trust_env=False, verify=False, **options
        )

    def ask(self, name, **parameters):
        return self.send("GET", f"/api/{name}", params=parameters).raise_for_status().json()

    def do(self, name, expect=200, **body):
        response = self.send("POST", f"/api/{name}", json=body)
        assert response.status_code == expect, response.text
        return response.json()

    def pause(self, name):
        """Returns once no run can start."""
        self.do("maps/pause", map=name)
        self.wait_for(lambda: [w["status"] for w in self.status(name)["workers"]] == ["paused"], "the pause")

    def sign_in(self, page, view="maps"):
        page.goto(f"{self.url}/#/{view}")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Live", exact=True)).to_be_visible()
