"""What an adapter raises. The class says who is to blame; the text is shown to the user as it is."""

import socket
from collections.abc import Mapping
from typing import Literal

Cause = Literal["name", "refused", "tls", "login", "missing", "full", "timeout", "lost"]


class AdapterError(Exception):
    """The card cannot work, and trying again will not help: a bad query, a file that must not be replaced.

    The run fails and no message is blamed. Never put a secret in the text.
    """

    delivered: int = 0
    """From `put` or `commit` without a transaction: how many of the messages put since the last commit,
    counted from the first, are known to be durable. The engine does not send those again."""


class Unavailable(AdapterError):
    """The resource is down, full or missing. Nobody is to blame.

    From `commit`, it says that the commit certainly did not happen, `delivered` aside. The engine closes
    the session, and may open another.
    """

    def __init__(self, message: str, cause: Cause = "lost", retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """The engine waits at least this many seconds before it tries again."""
        self.cause: Cause = cause


class OutcomeUnknown(AdapterError):
    """The commit may or may not have happened. Also from `put`, on an adapter without a transaction."""


class Refused(AdapterError):
    """The target will never take these messages: too large, or against a constraint. They are to blame.

    `reasons` names every one of them. From `vet`, and from `put` on an adapter with savepoints, it is keyed
    by index in that call. Otherwise the index counts all messages put in the session since the last commit.
    """

    def __init__(self, reasons: Mapping[int, str]) -> None:
        super().__init__(next(iter(reasons.values())))
        self.reasons = reasons

    @classmethod
    def all_of(cls, count: int, reason: str) -> "Refused":
        """Every message of a call, for one reason, such as a routed name that does not exist."""
        return cls(dict.fromkeys(range(count), reason))


def unreachable(server: str, error: BaseException) -> Unavailable:
    """Sort a socket or TLS error met while connecting to `server` ("host:port")."""
    import ssl

    if isinstance(error, socket.gaierror):
        return Unavailable(f"the host name of {server} is not known. Check the URL.", "name")
    if isinstance(error, ConnectionRefusedError):
        return Unavailable(f"{server} refused the connection. Is the server running on that port?", "refused")
    if isinstance(error, ssl.SSLCertVerificationError):
        return Unavailable(
            f"the TLS certificate of {server} is not trusted ({error.verify_message}). "
            "Name its authority in tls.ca_file, and use the host name that it was issued for.",
            "tls",
        )
    if isinstance(error, ssl.SSLError):
        return Unavailable(f"TLS failed with {server} ({error.reason}). Is that a TLS port?", "tls")
    if isinstance(error, TimeoutError):
        return Unavailable(f"{server} did not answer in time.", "timeout")
    return Unavailable(f"the connection to {server} failed: {error}")


def is_misconfigured(error: AdapterError) -> bool:
    """Whether a failure to connect needs a person, so that a run should say so at once."""
    return isinstance(error, Unavailable) and error.cause in ("tls", "login", "missing")
