"""One transaction of a program."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from syncpoint.adapter import AdapterError, Message, size_of
from syncpoint.admin.access import endpoint_for, for_target
from syncpoint.api import Map, load_map
from syncpoint.client.bodies import BodyFormat, Headers, Key, to_message, to_value
from syncpoint.client.calls import call_all
from syncpoint.client.committing import ProgramCommit, Programs, Put
from syncpoint.client.errors import TransactionError, about
from syncpoint.client.gets import Gets
from syncpoint.client.maps import HostedMap
from syncpoint.client.sessions import Participants
from syncpoint.engine.report import Report
from syncpoint.engine.run import Run
from syncpoint.plan.addresses import BadAddress
from syncpoint.rpc.journal import RpcTransaction
from syncpoint.rpc.protocol import Event
from syncpoint.state.claims import shared_counters
from syncpoint.transaction.model import Destination
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import OutputBatch
from syncpoint.transaction.states import Commit


class Transaction:
    """Its writes are invisible until it commits, even to itself. Its methods raise TransactionError. After
    one has failed, the transaction can only roll back."""

    def __init__(self, programs: Programs, participants: Participants, timeout: float) -> None:
        self._programs, self._participants = programs, participants
        self._project, self._caller, self._observer = programs.project, programs.caller, programs.observer
        self._entry = RpcTransaction()
        self._timeout, self._deadline = timeout, time.time() + timeout
        self._maps: list[HostedMap] = []
        self._puts: list[Put] = []
        self._gets = Gets(programs.log, self._project.settings.limits.held_size)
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
            if endpoint.capabilities.joins_records:
                # Recovery may run in another folder.
                endpoint = replace(endpoint, name=os.path.abspath(endpoint.name))
            participant, end = self._participants.writer(endpoint)
            messages = for_target(participant.takes_values(end), [to_message(body, key, headers)])
            participant.vet(OutputBatch(end, end.card.name, messages, [0], 0))
            self._puts.append(Put(participant, end, messages[0]))

    def get(self, address: str, *, wait: float = 0, format: BodyFormat = "json") -> Any:
        """The body of the queue's next message, or None if none comes within `wait` seconds."""
        message = self.get_message(address, wait=wait)
        with self._acting():
            return message and to_value(message, format, f"the message from {address}")

    def get_message(self, address: str, *, wait: float = 0) -> Message | None:
        """Like `get`, but returns the whole message, with its body unparsed."""
        with self._acting(), about(address, self._project):
            endpoint, until = endpoint_for(address, self._project), min(self._deadline, time.time() + wait)
            if not endpoint.capabilities.keeps_messages:
                raise BadAddress("get() works only on a queue. Read a file or a table with a map.")
            return self._gets.next(self._participants.reader(endpoint), endpoint, until)

    def run(
        self, map: Map | str | os.PathLike[str], *, overrides: Mapping[str, object] | None = None
    ) -> Report:
        """Run a map. All its cards commit with this transaction, and then the report is complete."""
        with self._acting():
            if not isinstance(map, Map):
                stated = self._project.file if self._project.file.is_file() else None
                map = load_map(map, project=stated, overrides=overrides, env=self._project.env or "")
            if any(map.name == hosted.plan.name for hosted in self._maps):
                raise TransactionError(f"{map.name} has run in this transaction already.")
            hosted = HostedMap(map.plan.source, self._project, self._deadline - time.time(), self._observer)
            for other in self._maps:
                if names := shared_counters(other.plan.state.counters, hosted.plan.state.counters):
                    hosted.close()
                    raise TransactionError(
                        f'{other.plan.name} holds the counter "{min(names)}" until this transaction ends, so '
                        f"{map.name} cannot draw from it. Run it in another transaction."
                    )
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
            commit = ProgramCommit(self._programs, self._entry, self._puts)
            try:
                commit.carry_out(self._staged(), self._gets.covers(), self._maps)
            except BaseException:
                if commit.coordinator.state not in (Commit.OPEN, Commit.WITHDRAWN):
                    is_done = commit.coordinator.state is Commit.DONE
                    self._caller.let_go([] if is_done else [self._entry])
                    self._end(committed=is_done)
                raise
        self._end(committed=True)

    def _staged(self) -> list[Participant]:
        by_destination: dict[tuple[Participant, Destination], list[int]] = {}
        for number, put in enumerate(self._puts):
            by_destination.setdefault((put.participant, put.destination), []).append(number)
        for (participant, end), numbers in by_destination.items():
            messages = [self._puts[number].message for number in numbers]
            participant.add(
                OutputBatch(end, end.card.name, messages, numbers, size_of(messages), is_vetted=True)
            )
            participant.accept()
        return [participant for participant in self._participants if participant.is_due]

    def rollback(self) -> None:
        """An exception in the block does this. After a commit, it does nothing."""
        if self._has_ended:
            return
        entry = self._entry
        # If the state cannot be written, the next program rolls it back.
        with suppress(AdapterError):
            if entry.is_stored:
                self._caller.decide([entry], Event.ROLLBACK)
                self._caller.tell()
        self._end(committed=False)

    def _end(self, committed: bool) -> None:
        self._has_ended = True
        with ExitStack() as closing:
            closing.callback(self._gets.settled, committed)
            closing.callback(self._participants.end, committed)
            for hosted in self._maps:
                closing.callback(hosted.close)
        with suppress(AdapterError):
            self._caller.see_through()
