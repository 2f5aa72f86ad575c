"""A loopback proxy that can change, delay or cut what passes through it."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit


class Cut(Exception):
    """Raised by a hook to end the connection in place of passing the data on."""


class Proxy:
    """`up` and `down` see each piece on its way to and from the server, and return what is to go on."""

    def __init__(self, url, up=bytes, down=bytes):
        self.up, self.down = up, down
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.url = url.replace(f":{self._port}", f":{self._listener.getsockname()[1]}")
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _end(self._sockets)
        for each in self._sockets:
            each.close()

    def cut(self):
        _end(self._sockets[1:])

    def cut_at(self, command, *, after_server):
        """End the connection at this frame: before the server sees it, or once it has answered."""

        def cut(data):
            if b"RECEIPT\n" in data:
                raise Cut
            return data

        def watch(data):
            if f"{command}\n".encode() in data:
                if not after_server:
                    raise Cut
                self.down = cut
            return data

        self.up = watch

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                for way in (client, server, "up"), (server, client, "down"):
                    way[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=way, daemon=True).start()

    def _pump(self, source, sink, hook):
        with contextlib.suppress(OSError, Cut):
            while data := source.recv(65536):
                sink.sendall(getattr(self, hook)(data))
        _end([source, sink])


def _end(sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
