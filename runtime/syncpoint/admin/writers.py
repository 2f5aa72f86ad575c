"""The targets of one redrive, which commit before its error queue does, or together with it."""

from collections.abc import Sequence
from contextlib import ExitStack

from syncpoint.adapter import AdapterError, Message, Refused, size_of
from syncpoint.admin.access import (
    Command,
    adding_destination,
    commit,
    for_target,
    in_the_adapters_words,
    session_on,
)
from syncpoint.transaction.model import Destination, Endpoint
from syncpoint.transaction.participant import Participant
from syncpoint.transaction.staging import OutputBatch


class Writers:
    def __init__(self, reader: Participant | None, opened: ExitStack) -> None:
        """Without a `reader`, the commit leaves the error queue as it is."""
        self._readers, self._opened = [reader] if reader else [], opened
        self._ends: dict[str, Destination] = {}
        self._sessions: dict[Destination, Participant] = {}
        self._staged: list[tuple[str, str | None]] = []
        """The address and id of each message since the last commit, to name one that is refused."""

    def _session(self, end: Destination) -> Participant:
        if end not in self._sessions:
            target, known = end.endpoint, [*self._readers, *self._sessions.values()]
            same = (each for each in known if each.plan.connector.resource.name == target.resource)
            shared = next(same, None) if target.capabilities.atomic else None
            session = self._sessions[end] = shared or self._opened.enter_context(session_on(target))
            with in_the_adapters_words():
                session.add_destination(end)
        return self._sessions[end]

    def takes_values(self, end: Destination) -> bool:
        return self._session(end).targets[end].takes_values

    def stage(self, target: Endpoint, messages: Sequence[Message]) -> None:
        if str(target) not in self._ends:
            self._ends[str(target)] = adding_destination(target)
        end = self._ends[str(target)]
        try:
            messages = for_target(self.takes_values(end), messages)
        except Refused as refused:
            raise _refusal(str(target), messages[next(iter(refused.reasons))].id, refused) from None
        self.stage_built(OutputBatch(end, end.card.name, messages, (), size_of(messages)))

    def stage_built(self, batch: OutputBatch) -> None:
        first = len(self._staged)
        self._staged += ((batch.address, message.id) for message in batch.messages)
        batch.numbers = range(first, len(self._staged))
        session = self._session(batch.destination)
        session.add(batch)
        session.accept()

    def commit(self, command: Command | None = None) -> None:
        others = dict.fromkeys(each for each in self._sessions.values() if each not in self._readers)
        try:
            commit([*others, *self._readers], command)
        except Refused as refused:
            raise _refusal(*self._staged[next(iter(refused.reasons))], refused) from None
        self._staged = []


def _refusal(address: str, id: str | None, refused: Refused) -> AdapterError:
    error = AdapterError(f"{address} refuses {id or 'a message'}: {refused}")
    error.delivered = refused.delivered
    return error
