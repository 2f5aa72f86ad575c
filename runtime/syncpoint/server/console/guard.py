"""Which requests the console answers.

The token travels in a header that the page sets, never in a cookie. So a browser adds it to nothing that
another site sends, and no server on another port of this host sees it. The checks of host and origin
stand behind that.
"""

import hmac
import ipaddress
import os
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

HOSTS_VARIABLE = "SYNCPOINT_CONSOLE_HOSTS"
LONGEST_PATH = 2048
LARGEST_BODY = 64 * 1024


class Refusal(Exception):
    """The text is shown to the operator."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _host_name(authority: str) -> str:
    try:
        return (urlsplit(authority if "//" in authority else f"//{authority}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class Guard:
    def __init__(self, token: str) -> None:
        self._token = token.encode()
        stated = os.environ.get(HOSTS_VARIABLE, "").replace(",", " ").split()
        self._hosts = set(map(_host_name, stated)) - {""}

    def check_address(self, request: BaseHTTPRequestHandler) -> None:
        """DNS rebinding points a stranger's name at this port, so only known names are answered."""
        if len(request.path) > LONGEST_PATH:
            raise Refusal(414, f"An address may have {LONGEST_PATH:,} characters.")
        name = _host_name(request.headers.get("Host", ""))
        if name != "localhost" and name not in self._hosts and not _is_address(name):
            raise Refusal(
                421,
                "The console does not answer under this host name. "
                f"Use localhost or an IP address, or add the name to {HOSTS_VARIABLE}.",
            )

    def check_caller(self, headers: Message) -> None:
        origin = headers.get("Origin")
        # A proxy may put its own Host in place of the one that the browser used.
        is_ours = (
            origin is None
            or origin.partition("://")[2].lower() == headers.get("Host", "").lower()
            or _host_name(origin) in self._hosts
        )
        if not is_ours or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            raise Refusal(
                403,
                "The console takes no request from another site. "
                f"Behind a proxy, add the proxy's host name to {HOSTS_VARIABLE}.",
            )
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode(), self._token):
            raise Refusal(401, "This needs the console's token, as the header Authorization: Bearer TOKEN.")


def read_body(request: BaseHTTPRequestHandler) -> bytes:
    length = request.headers.get("Content-Length", "")
    if not (length.isascii() and length.isdigit()) or "Transfer-Encoding" in request.headers:
        raise Refusal(411, "A request must state its Content-Length.")
    if len(length) > 9 or int(length) > LARGEST_BODY:
        raise Refusal(413, f"A request may have {LARGEST_BODY:,} bytes.")
    body = request.rfile.read(int(length))
    if request.headers.get_content_type() != "application/json":
        raise Refusal(415, "A request must be JSON, with Content-Type: application/json.")
    return body
