"""Connecting to PostgreSQL, the deadline on every call, and classifying errors."""

import ipaddress
import math
import os
import ssl
import time
from collections.abc import Generator, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import psycopg
from psycopg import generators
from psycopg.conninfo import conninfo_to_dict

from syncpoint.adapter import AdapterError, Cause, Resource, Unavailable
from syncpoint_adapters.sql.database import BadData, MissingParent
from syncpoint_adapters.sql.options import SqlOptions
from syncpoint_adapters.sql.postgres.pooling import shares_sessions

_PROBE_SECONDS = 2

# libpq gives no code for a failed connection, only text. The first match decides.
_CONNECT_FAILURES: tuple[tuple[tuple[str, ...], Cause, str], ...] = (
    (("failed to resolve host", "could not translate host"), "name", "Check the host name in the URL."),
    (('fatal:  database "',), "missing", "Check the database's name in the URL."),
    (
        ("password", "authentication", 'role "', "permission denied for"),
        "login",
        "Check the user and password.",
    ),
    (("pg_hba.conf",), "login", "The server's pg_hba.conf must admit this user from this host."),
    (("too many", "connection slots"), "full", "The server has no connection to spare."),
    (("timeout expired",), "timeout", "The server did not answer in time."),
    (
        ("certificate", "ssl error", "support ssl", "ssl negotiation", "private key"),
        "tls",
        "Name the server's authority in tls.ca_file, and use the host name that its certificate is for. "
        "To connect with less than verified TLS, state sslmode in the URL.",
    ),
    (("connection refused", "no such file"), "refused", "Is the server running there?"),
)

# By SQLSTATE, or by its class.
_OUTAGES: dict[str, Cause] = {
    "08": "lost",
    "25P03": "timeout",
    "25P04": "timeout",
    "3F000": "missing",
    "40": "lost",  # A deadlock or a serialization failure.
    "42P01": "missing",
    "53": "full",
    "55006": "lost",
    "55P03": "timeout",
    "57": "lost",
    "57014": "timeout",
    "58": "lost",
    "72": "lost",
}
# Errors in the card or the schema. Any other code means bad data, since a trigger may raise its own code.
_CARD_FAULTS = frozenset(
    {"0A", "0B", "0L", "0P", "2200H", "24", "25", "26", "28", "2B", "2D", "2F", "34", "39", "3B", "3D"}
    | {"42", "55", "F0", "HV", "XX"}
)

_SESSION_SETTINGS = """
SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
    ('DateStyle', 'ISO'), ('IntervalStyle', 'iso_8601'), ('extra_float_digits', '3'), ('bytea_output', 'hex'),
    ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),
    ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3'),
    ('default_transaction_isolation', 'read committed'), ('default_transaction_read_only', $2),
    ('synchronous_commit', 'on'), ('statement_timeout', $1)
) AS ours (name, wanted) USING (name)
WHERE CASE name
    WHEN 'synchronous_commit' THEN setting = 'off'
    WHEN 'default_transaction_read_only' THEN wanted = 'on'
    WHEN 'statement_timeout' THEN setting::bigint NOT BETWEEN 1 AND wanted::bigint
    ELSE true END
"""


class TimedConnection(psycopg.Connection[tuple[Any, ...]]):
    """The server enforces the deadline on statements. This enforces it when the server stops answering."""

    deadline: float

    def wait(self, gen: Any, *arguments: Any, **named: Any) -> Any:
        try:
            return super().wait(self._timed(gen), *arguments, **named)
        except TimeoutError:
            self.close()
            raise psycopg.errors.ConnectionTimeout(f"no answer came in {self.deadline:g} s") from None

    def parse(self, text: str) -> None:
        """By the protocol, because SQL's own PREPARE takes no CALL."""
        self.pgconn.send_prepare(b"", text.encode())
        for result in self.wait(generators.execute(self.pgconn)):
            if result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)

    def _timed(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        # psycopg resumes a waiting generator ten times a second.
        end = time.monotonic() + self.deadline
        try:
            state = next(steps)
            while True:
                ready = yield state
                if not ready and time.monotonic() > end:
                    raise TimeoutError
                state = steps.send(ready)
        except StopIteration as done:
            return done.value


def connect(resource: Resource[SqlOptions], read_only: bool) -> TimedConnection:
    deadline = resource.options.deadline
    parameters = _parameters(resource)
    try:
        connection = _open_primary(parameters)
    except psycopg.Error as error:
        raise _connect_failure(error) from None
    connection.deadline = deadline
    milliseconds = min(math.ceil(deadline * 1000), 2**31 - 1)

    def open_another() -> TimedConnection:
        other = _open_primary(parameters | {"connect_timeout": _PROBE_SECONDS})
        other.deadline = min(deadline, _PROBE_SECONDS)
        return other

    try:
        if shares_sessions(connection, open_another):
            connection.close()
            raise AdapterError(
                "the URL leads to a pooler that shares sessions, as PgBouncer does in transaction mode. "
                "Syncpoint's settings and locks would reach other programs. "
                "Connect to PostgreSQL itself, or to a pool in session mode."
            )
        connection.execute(_SESSION_SETTINGS, [str(milliseconds), "on" if read_only else "off"])
    except psycopg.Error as error:
        connection.close()
        raise blame(error, read_only) from None
    return connection


def blame(error: psycopg.Error, read_only: bool) -> AdapterError:
    code = error.sqlstate
    if code is None:
        text = " ".join(str(error).split())
        if isinstance(error, psycopg.errors.ConnectionTimeout):
            return Unavailable(f"PostgreSQL timed out: {text}.", "timeout")
        if isinstance(error, psycopg.OperationalError):
            return Unavailable(f"the connection to PostgreSQL was lost: {text}")
        return AdapterError(f"PostgreSQL's client failed: {text}")
    diag = error.diag
    blamed = blame_by_code(code, (diag.message_primary, diag.message_detail, diag.message_hint), read_only)
    # A row that a policy refuses has the code of a missing privilege, and the text may be translated.
    return BadData(str(blamed)) if diag.source_function == "ExecWithCheckOptions" else blamed


def blame_by_code(code: str, parts: Iterable[str | None], read_only: bool) -> AdapterError:
    """`parts` are the server's message, detail and hint."""
    text = "PostgreSQL says: " + " ".join(part[:500].rstrip(".") + "." for part in parts if part)
    if code == psycopg.errors.ReadOnlySqlTransaction.sqlstate and not read_only:
        return Unavailable(text)  # The server is a standby, as it may be during a failover.
    if cause := _OUTAGES.get(code) or _OUTAGES.get(code[:2]):
        return Unavailable(text, cause)
    if code in _CARD_FAULTS or code[:2] in _CARD_FAULTS:
        return AdapterError(text)
    return MissingParent(text) if code == "23503" else BadData(text)


def _open_primary(parameters: dict[str, Any]) -> TimedConnection:
    """Prefer the primary. libpq would use the first host or address that answers, even a standby."""
    open_one = partial(
        TimedConnection.connect, autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor
    )
    if not (
        parameters.keys() & {"target_session_attrs", "service"} or os.environ.get("PGTARGETSESSIONATTRS")
    ):
        try:
            return open_one(**parameters, target_session_attrs="primary")
        except psycopg.OperationalError as error:
            # With no primary, a map that only reads can still run.
            if "hot standby mode" not in str(error):
                raise
    return open_one(**parameters)


def _parameters(resource: Resource[SqlOptions]) -> dict[str, Any]:
    options = resource.options
    try:
        stated: dict[str, Any] = conninfo_to_dict(options.url)
    except (psycopg.Error, UnicodeError):
        # libpq's own message quotes the URL.
        raise AdapterError(
            "libpq cannot read the URL. Check the names of its parameters, and write % as %25."
        ) from None
    if options.password:
        stated["password"] = options.password.get_secret_value()
    if tls := options.tls:
        files = {
            "sslrootcert": tls.ca_file,
            "sslcert": tls.cert_file,
            "sslkey": tls.key_file or tls.cert_file,
        }
        tls.context(resource.folder)  # libpq would pass over a missing client certificate in silence.
        stated |= {name: str(resource.folder / file) for name, file in files.items() if file}
        stated["sslmode"] = "verify-full"

    def given(name: str) -> str:
        return str(stated.get(name) or os.environ.get("PG" + name.upper(), ""))

    hosts = f"{given('host')},{given('hostaddr')}".split(",")
    if not given("sslmode") and (given("service") or given("sslrootcert") or not all(map(_is_local, hosts))):
        stated["sslmode"] = "verify-full"
    own_roots = given("sslrootcert") or os.path.exists(os.path.expanduser(Path("~/.postgresql/root.crt")))
    if given("sslmode") == "verify-full" and not own_roots:
        # The OpenSSL inside psycopg's wheel does not know where this system keeps its authorities.
        stated["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    defaults = {"connect_timeout": math.ceil(options.deadline), "fallback_application_name": "syncpoint"}
    return defaults | {"keepalives_idle": 30} | stated | {"client_encoding": "UTF8"}


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("", "localhost") or host.startswith(("/", "@"))


def _connect_failure(error: psycopg.Error) -> AdapterError:
    text = " ".join(str(error).removeprefix("connection failed: ").split()).rstrip(".")
    for signs, cause, advice in _CONNECT_FAILURES:
        if any(sign in str(error).lower() for sign in signs):
            return Unavailable(f"cannot connect to PostgreSQL: {text}. {advice}", cause)
    if isinstance(error, psycopg.ProgrammingError) or str(error).startswith("connection is bad: invalid"):
        return AdapterError(f"the URL has a bad parameter: {text}.")
    return Unavailable(f"cannot connect to PostgreSQL: {text}.")
