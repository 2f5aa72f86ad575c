"""What has lately gone wrong at one address, to tell a sick service from a bad message.

It is kept in the state, since the next try is often another session's or another process's. Every wait that
it grants has an end, so that no message holds up its queue for ever.
"""

import hashlib
import time
from contextlib import suppress

import msgspec

from syncpoint.adapter import AdapterError, Resource
from syncpoint_adapters.http.options import HttpOptions

_IN_A_ROW = 2
"""So many messages in a row may each be bad. With one more, the service is taken to be sick."""
_DOUBLINGS = 4
_REMEMBERED = 100


class _Record(msgspec.Struct):
    version: int = 1
    failed: list[str] = []
    """The first few requests to fail since the last success."""
    sick_since: float | None = None
    given_up: int = 0
    """How many requests have been waited for in vain since the last success."""
    waits: dict[str, float] = {}
    """By request, when the wait for it ends. Another request's success does not restart it."""
    unanswered: list[str] = []
    """The requests that may have been carried out."""


class Troubles:
    """Requests go by `Request.identity`."""

    def __init__(self, resource: Resource[HttpOptions], name: str) -> None:
        options = resource.options
        address = f"{options.url}\0{options.prefix}{name}".encode(errors="replace")
        self._key = f"http/troubles/{hashlib.sha256(address).hexdigest()[:32]}"
        self._store, self._patience = resource.store, options.patience
        self._record, self._is_read = _Record(), False

    def succeeded(self, request: str) -> None:
        if self._is_read and self._record == _Record():
            return
        old = self._read()
        waits = {other: end for other, end in old.waits.items() if other != request}
        new = _Record(waits=waits, unanswered=[other for other in old.unanswered if other != request])
        if new != old:
            self._write(new)

    def went_unanswered(self, request: str) -> None:
        record = self._read()
        if request not in record.unanswered:
            record.unanswered = [*record.unanswered, request][-_REMEMBERED:]
            self._write(record)

    def was_unanswered(self, request: str) -> bool:
        return request in self._read().unanswered

    def may_wait(self, request: str) -> bool:
        """For a request that the service has put off."""
        record = self._read()
        waits = self._wait_ends(record, request, time.time() + self._patience) > time.time()
        self._write(record)
        return waits

    def is_sick(self, request: str, says_so: bool) -> bool:
        """For a request that met a server error. `says_so` if the service asked for a later try."""
        record, now = self._read(), time.time()
        if request not in record.failed and len(record.failed) < _IN_A_ROW:
            record.failed.append(request)
        is_sick = says_so or request not in record.failed
        if is_sick:
            # The address has a clock too, since some requests have another identity in each run.
            since = record.sick_since = record.sick_since or now
            end = since + self._patience * 2 ** min(record.given_up, _DOUBLINGS)
            is_sick = self._wait_ends(record, request, end) > now
            if end <= now:
                # Only the next message can show whether this one was bad.
                record.sick_since, record.given_up = None, record.given_up + 1
            elif not is_sick:
                record.sick_since = None
        self._write(record)
        return is_sick

    def _wait_ends(self, record: _Record, request: str, latest: float) -> float:
        end = min(record.waits.pop(request, latest), latest)
        record.waits = dict([*record.waits.items(), (request, end)][-_REMEMBERED:])
        return end

    def _read(self) -> _Record:
        # A state that is away must not hide what the service answered.
        with suppress(AdapterError, msgspec.DecodeError):
            if self._store:
                stored = self._store.read(self._key).get(self._key)
                self._record = msgspec.json.decode(stored, type=_Record) if stored else _Record()
        self._is_read = True
        return self._record

    def _write(self, record: _Record) -> None:
        self._record = record
        with suppress(AdapterError):
            if self._store:
                self._store.write({self._key: None if record == _Record() else msgspec.json.encode(record)})
