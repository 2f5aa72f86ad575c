"""SIGTERM does not wait out the grace time for a web service that is down."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.serving.rig import Served


@pytest.mark.parametrize(
    ("card", "retry_after"), [("to: 'api:x'", None), ("call: 'api:x', body: =order", "30")]
)
def test_stop_gives_the_messages_back(space, card, retry_after):
    asked = threading.Event()

    class Down(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(503)
            if retry_after:
                self.send_header("Retry-After", retry_after)
            self.send_header("Content-Length", "0")
            self.end_headers()
            asked.set()

    with ThreadingHTTPServer(("127.0.0.1", 0), Down) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        try:
            space.project({"api": f"http://127.0.0.1:{service.server_port}"})
            space.map(
                f"inputs: {{orders: {{from: 'local:in'}}}}\noutputs: {{o: {{{card}, for: order in orders}}}}"
            )
            space.put("local:in", [{"n": 1}, {"n": 2}])
            served = Served(space, "map.yaml", "--grace", "1h")
            served.wait_for(asked.is_set, "a request")
            served.stop()
        finally:
            service.shutdown()
    assert space.ns("local:in") == [1, 2]
