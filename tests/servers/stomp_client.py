"""What the STOMP test servers share: a small client that owes nothing to the adapter."""

import contextlib
import os
import re
import socket
from urllib.parse import unquote, urlsplit

from tests.servers.process import free_port


class Client:
    """Frames go out exactly as they are given, and come back with their headers still escaped."""

    def __init__(self, url, headers=None):
        parts = urlsplit(url)
        self.socket = socket.create_connection((parts.hostname, parts.port), 60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = b""
        self.messages = []
        login = {"login": unquote(parts.username or ""), "passcode": unquote(parts.password or "")}
        try:
            self.send("CONNECT", {"accept-version": "1.2", "host": "/", **login, **(headers or {})})
            self._until("CONNECTED")
        except OSError:
            self.socket.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.socket, contextlib.suppress(OSError):
            self.call("DISCONNECT", {})

    def send(self, command, headers, body=b""):
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        self.socket.sendall(f"{command}\n{lines}\n".encode() + body + b"\0")

    def call(self, command, headers, body=b""):
        """Send a frame and wait for its receipt. An ERROR frame raises ConnectionError."""
        self.send(command, {**headers, "receipt": "done"}, body)
        self._until("RECEIPT")

    def take(self, count=None, quiet=1.0):
        """The (headers, body) of the next `count` messages, or of all that come before a quiet spell."""
        self.socket.settimeout(quiet if count is None else 60)
        with contextlib.suppress(TimeoutError):
            while count is None or len(self.messages) < count:
                self._read()
        self.socket.settimeout(60)
        taken = self.messages[:count]
        del self.messages[:count]
        return taken

    def _until(self, command):
        while self._read() != command:
            pass

    def _read(self):
        while not (frame := self._cut()):
            if not (data := self.socket.recv(65536)):
                raise ConnectionError("the server hung up")
            self._buffer += data
        command, headers, body = frame
        if command == "ERROR":
            raise ConnectionError(f"{headers.get('message')} {body[:200]}")
        if command == "MESSAGE":
            self.messages.append((headers, body))
        return command

    def _cut(self):
        if not (head := re.match(rb"\n*(\w+)\n((?:.+\n)*)\n", self._buffer)):
            return None
        headers = dict(line.split(":", 1) for line in reversed(head[2].decode().split("\n")[:-1]))
        end = self._buffer.find(b"\0", head.end() + int(headers.get("content-length", 0)))
        if end < 0:
            return None
        body, self._buffer = self._buffer[head.end() : end], self._buffer[end + 1 :]
        return head[1].decode(), headers, body


class StompServer:
    """`url` is plain, and `stomp_url` is the same. `stomp_tls_url` needs `ca_file`."""

    variable: str

    def __init__(self, folder):
        self.folder = folder
        self.foreign = bool(os.environ.get(self.variable))
        self._daemon = None
        self._tls_port = free_port()
        self.url = os.environ.get(self.variable) or f"stomp://tester:opensesame@127.0.0.1:{free_port()}"
        self.port = urlsplit(self.url).port
        self.ca_file = folder / "ca.pem"

    @property
    def stomp_url(self):
        return self.url

    @property
    def stomp_tls_url(self):
        self._own("know its certificate")
        return f"stomps://tester:opensesame@localhost:{self._tls_port}"

    def start(self):
        if not self.foreign:
            self._daemon = self._launch()
            self._daemon.wait_ready(self._answers)

    def kill(self):
        self._own("kill it")
        self._daemon.kill()

    def stop(self):
        if self._daemon:
            self._daemon.kill()

    def declare(self, name):
        with Client(self.url) as client:
            # With a selector that nothing meets, the subscription takes no message.
            client.call("SUBSCRIBE", {**self.subscription(name), "id": "0", "selector": "1 = 0"})

    def publish(self, name, bodies, headers=None):
        """Add persistent messages, and return once the queue has stored them."""
        bodies = list(bodies)
        fixed = {**self.destination(name), "persistent": "true", "transaction": "t", **(headers or {})}
        with Client(self.url) as client:
            for start in range(0, len(bodies), 1000):
                client.send("BEGIN", {"transaction": "t"})
                for body in bodies[start : start + 1000]:
                    client.send("SEND", {**fixed, "content-length": len(body)}, body)
                client.call("COMMIT", {"transaction": "t"})

    def drain(self, name):
        """Consume and return the bodies. The queue must have no other consumer."""
        return [body for _, body in self.drain_frames(name)]

    def drain_frames(self, name):
        # STOMP cannot count a queue, so a last message shows where it ends.
        last = os.urandom(16).hex().encode()
        self.publish(name, [last], {"priority": 0})
        frames = []
        with Client(self.url) as client:
            # Not "auto": Artemis can put back what it sent just before a disconnect.
            client.call("SUBSCRIBE", {**self.subscription(name), "id": "0", "ack": "client-individual"})
            has_ended = False
            while not has_ended or client.messages:
                [(headers, body)] = client.take(1)
                if body == last:
                    has_ended = True
                else:
                    frames.append((headers, body))
                acknowledge = client.call if has_ended else client.send
                acknowledge("ACK", {"id": headers["ack"]})
        return frames

    def _own(self, need):
        if self.foreign:
            raise RuntimeError(f"This test needs a server of its own, to {need}. Unset {self.variable}.")

    def _answers(self):
        # The ports open before the broker is ready.
        with contextlib.suppress(OSError), Client(self.url):
            socket.create_connection(("127.0.0.1", self._tls_port)).close()
            return True
        return False
