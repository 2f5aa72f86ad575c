"""One transaction of a program."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from syncpoint.adapter import AdapterError, Message
from syncpoint.admin.access import endpoint_for
from syncpoint.api import Map, load_map
from syncpoint.client.bodies import BodyFormat, Headers, Key, to_message, to_value
from syncpoint.client.calls import call_all
from syncpoint.client.committing import Commit
from syncpoint.client.errors import TransactionError, about
from syncpoint.client.maps import HostedMap
from syncpoint.client.sessions import Units
from syncpoint.engine.control import Observer
from syncpoint.engine.report import Report
from syncpoint.engine.run import Run
from syncpoint.plan.addresses import BadAddress
from syncpoint.rpc import journal
from syncpoint.rpc.caller import Caller
from syncpoint.rpc.protocol import Event
from syncpoint.settings.project import PROJECT_FILE, Project


class Transaction:
    """Nothing that it does is visible until it commits, not even to itself. Once one of its methods has
    failed, it can only roll back. They raise TransactionError."""

    def __init__(
        self, project: Project, caller: Caller, units: Units, timeout: float, observer: Observer
    ) -> None:
        self._project, self._caller, self._units, self._observer = project, caller, units, observer
        self._entry = journal.RpcTransaction()
        self._timeout, self._deadline = timeout, time.time() + timeout
        self._maps: list[HostedMap] = []
        self._passed_over: list[str] = []
        self._failure: str | None = None
        self._has_ended = False

    @property
    def id(self) -> str:
        return self._entry.id

    def call(
        self,
        address: str,
        body: Any,
        *,
        key: Key = None,
        headers: Headers = None,
        format: BodyFormat = "json",
    ) -> Any:
        """The service's reply. Bytes are sent as they are, and any other body as JSON."""
        return self.call_many(address, [body], key=key, headers=headers, format=format)[0]

    def call_many(
        self,
        address: str,
        bodies: Iterable[Any],
        *,
        key: Key = None,
        headers: Headers = None,
        format: BodyFormat = "json",
    ) -> list[Any]:
        """The requests are in flight together, and the replies are in their order."""
        with self._acting():
            messages = [to_message(body, key, headers) for body in bodies]
            return call_all(
                self._caller, self._project, address, messages, self._entry, self._deadline, format
            )

    def put(self, address: str, body: Any, *, key: Key = None, headers: Headers = None) -> None:
        with self._acting(), about(address, self._project):
            endpoint = endpoint_for(address, self._project)
            if endpoint.capabilities.kind == "file":
                # Recovery may run in another folder.
                endpoint = replace(endpoint, name=os.path.abspath(endpoint.name))
            self._units.of(endpoint, "put").put(endpoint, to_message(body, key, headers))

    def get(self, address: str, *, wait: float = 0, format: BodyFormat = "json") -> Any:
        """The body of the queue's next message, or None if none comes within `wait` seconds."""
        message = self.get_message(address, wait=wait)
        with self._acting():
            return message and to_value(message, format, f"the message from {address}")

    def get_message(self, address: str, *, wait: float = 0) -> Message | None:
        """As `get`, but whole and unparsed."""
        with self._acting(), about(address, self._project):
            endpoint, until = endpoint_for(address, self._project), min(self._deadline, time.time() + wait)
            if endpoint.capabilities.kind != "queue":
                raise BadAddress("only a queue can be got from. Read a file or a table with a map.")
            unit = self._units.of(endpoint, "get")
            while found := unit.get(endpoint, self._project, max(0.0, until - time.time())):
                message, name = found
                if not (name and message.redelivered and self._caller.journal.recall([name])):
                    return message
                self._passed_over.append(name)
            return None

    def run(
        self, map: Map | str | os.PathLike[str], *, overrides: Mapping[str, object] | None = None
    ) -> Report:
        """Run a map, whose cards all settle with this transaction. The report is complete once that ends."""
        with self._acting():
            if not isinstance(map, Map):
                stated = self._project.folder / PROJECT_FILE
                map = load_map(map, project=stated if stated.is_file() else None, overrides=overrides)
            if any(map.name == hosted.plan.name for hosted in self._maps):
                raise TransactionError(f"{map.name} has run in this transaction already.")
            hosted = HostedMap(map.plan.source, self._project, self._deadline - time.time(), self._observer)
            self._maps.append(hosted)
            return hosted.step(Run.build)

    @contextmanager
    def _acting(self) -> Iterator[None]:
        if self._has_ended:
            raise TransactionError("the transaction has ended.")
        if self._failure is None and time.time() >= self._deadline:
            self._failure = f"its timeout of {self._timeout:g}s has passed."
        if self._failure is not None:
            raise TransactionError(f"the transaction is rolled back: {self._failure}")
        try:
            yield
        except BaseException as error:
            self._failure = str(error)
            raise

    def commit(self) -> None:
        """Leaving the block does this. After `rollback` or a commit, it does nothing."""
        if self._has_ended:
            return
        with self._acting():
            units = list(self._units)
            commit = Commit(
                self._project, self._caller, self._observer, self._entry, units, self._maps, self._passed_over
            )
            try:
                commit.carry_out()
            except BaseException:
                if commit.is_decided:
                    self._caller.let_go([self._entry])
                    self._end(committed=False)
                raise
        self._end(committed=True)

    def rollback(self) -> None:
        """An exception in the block does this. After a commit, it does nothing."""
        if self._has_ended:
            return
        entry = self._entry
        # If the state cannot be written, the next program rolls it back.
        with suppress(AdapterError):
            if entry.is_stored:
                entry.work = b""
                self._caller.decide([entry], Event.WITHDRAWN)
                self._caller.decide([entry], Event.ROLLBACK)
                self._caller.tell()
        self._end(committed=False)

    def _end(self, committed: bool) -> None:
        self._has_ended = True
        with ExitStack() as closing:
            closing.callback(self._units.end, committed)
            for hosted in self._maps:
                closing.callback(hosted.close)
        with suppress(AdapterError):
            self._caller.see_through()
