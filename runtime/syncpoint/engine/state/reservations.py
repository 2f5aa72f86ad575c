"""Numbers that stay with their message, because a web service is about to see them.

A request cannot wait for the commit. So its numbers are taken from their counters first, and noted with the
message's fingerprint. Whenever that message is built again, after a rejection of another, a crash or a wait
for its retry, it gets the same ones. The note goes when the message commits, so whoever matches it has not.

A kept input is read again even after its commit, unless the run was whole. Its numbers are noted apart until
then, because the requests that were accepted are not sent again.
"""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import msgspec

from syncpoint.engine.inputs.batch import Batch, Fate, Rejection
from syncpoint.engine.state.numbers import Draws, Numbers
from syncpoint.plan.model import Plan
from syncpoint.state.database import newer_format
from syncpoint.state.numbers import add_unused, take_unused
from syncpoint.state.presence import NOBODY, Presence

_VERSION = 1
_KEPT_SECONDS = 90 * 86_400
"""Someone else may consume a message."""
_UNDONE = (Fate.REJECTED, Fate.FILTERED, Fate.DUPLICATE)

Reserved = list[tuple[str, str, int]]
"""In the order of drawing: an output's identity, a counter's name, and the number."""


class _Note(msgspec.Struct, array_like=True):
    version: int
    written: float
    holder: str
    messages: list[tuple[str, Reserved]]


class _Message(msgspec.Struct):
    """Not its batch, which a long file must be free to let go."""

    name: str
    fates: bytearray
    index: int
    written_to: dict[int, list[str]]
    rejected: dict[int, Rejection]
    numbers: Reserved = []
    is_kept: bool = False
    is_doubtful: bool = False
    """An interrupted run may have sent them."""

    @classmethod
    def of(cls, batch: Batch, number: int) -> "_Message":
        name = f"{batch.card.endpoint.name}\0{batch.fingerprint(number)}{batch.content(number)}"
        is_kept = not (batch.card.commits or batch.is_from_state)
        return cls(name, batch.fates, number - batch.first, batch.written_to, batch.rejected, is_kept=is_kept)


class KeptNumbers:
    """What interrupted runs have committed for the messages of kept inputs. One of these serves a run."""

    def __init__(self, plan: Plan, restarts: bool) -> None:
        self._database, self._restarts = plan.source.project.database, restarts
        self.prefix = f"kept-numbers/{plan.source.identity}/"
        self._left: dict[str, list[Reserved]] | None = None

    def take(self, batch: Batch) -> dict[int, Reserved]:
        if self._left is None:
            # Only once, so that an equal message in a later burst does not get this run's own numbers.
            self._left = {}
            if self._restarts:
                self.forget()
            for _, data in sorted(self._database.read(self.prefix).items()):
                for name, numbers in _decoded(data).messages:
                    self._left.setdefault(name, []).append(numbers)
        names = ((number, _Message.of(batch, number).name) for number in (batch.live() if self._left else ()))
        return {number: self._left[name].pop(0) for number, name in names if self._left.get(name)}

    def forget(self) -> None:
        if keys := self._database.read(self.prefix):
            self._database.write(dict.fromkeys(keys))


class Reservations:
    """A run's, until its next commit."""

    def __init__(self, plan: Plan, presence: Callable[[], Presence], kept: KeptNumbers) -> None:
        self._plan, self._database, self._presence = plan, plan.source.project.database, presence
        self._prefix = f"numbers/{plan.source.identity}/"
        self._messages: dict[int, _Message] = {}
        self._kept, self._committed = kept, dict[int, Reserved]()
        """These are used again, and can never be given back."""
        self._keys: list[str] = []
        self._before: dict[str, bytes] | None = None
        """Its notes as the commit found them."""
        self._given_back: set[tuple[str, int]] = set()

    def __bool__(self) -> bool:
        return bool(self._messages or self._committed)

    def numbers_of(self, number: int) -> Reserved:
        return self._messages[number].numbers if number in self._messages else []

    def restore(self, batch: Batch, number: int, numbers: Reserved) -> None:
        """For a message that has waited in the state with them."""
        if numbers:
            self._messages[number] = _Message.of(batch, number)
            self._messages[number].numbers = [(card, name, value) for card, name, value in numbers]

    def adopt(self, batch: Batch) -> None:
        """Take over what interrupted runs have reserved for its messages."""
        if not (batch.card.commits or batch.is_from_state):
            self._committed |= self._kept.take(batch)
        back = [n for n in batch.live() if batch.message(n).redelivered or not batch.card.is_queue]
        if not back or self._database.read(self._prefix).keys() <= set(self._keys):
            return
        waiting: dict[str, list[tuple[int, _Message]]] = {}
        for number in reversed(back):
            message = _Message.of(batch, number)
            waiting.setdefault(message.name, []).append((number, message))
        found: dict[int, _Message] = {}
        with self._database.exclusively():
            for key, note in self._free_notes():
                left = []
                for name, numbers in note.messages if note.written > time.time() - _KEPT_SECONDS else ():
                    if waiting.get(name):
                        number, message = waiting[name].pop()
                        message.numbers, message.is_doubtful, found[number] = numbers, True, message
                    else:
                        left.append((name, numbers))
                if len(left) < len(note.messages):
                    self._database.write({key: _encoded(left, NOBODY, note.written)})
            self._note([(message.name, message.numbers) for message in found.values()])
        # A note has all of a message's numbers, also those that it waited with.
        self._messages |= found

    def _free_notes(self) -> Iterator[tuple[str, _Note]]:
        presence = self._presence()
        for key, data in self._database.read(self._prefix).items():
            note = _decoded(data)
            if key not in self._keys and (presence.is_mine(note.holder) or presence.is_gone(note.holder)):
                yield key, note

    def _note(self, messages: list[tuple[str, Reserved]], prefix: str = "") -> None:
        if messages:
            self._keys.append(f"{prefix or self._prefix}{time.time_ns():020}-{uuid.uuid4().hex}")
            self._database.write({self._keys[-1]: _encoded(messages, self._presence().name(), time.time())})

    def replay(self, card: str, origins: Sequence[int]) -> Callable[[str, int], int | None]:
        """For one build of a card: from a counter's name and a row, the reserved number that is next."""
        used: Counter[tuple[int, str]] = Counter()
        own: dict[tuple[int, str], list[int]] = {}
        for number in set(origins):
            numbers = [*self._committed.get(number, ()), *self.numbers_of(number)]
            for _, name, value in (each for each in numbers if each[0] == card):
                own.setdefault((number, name), []).append(value)

        def reserved(name: str, row: int) -> int | None:
            key = origins[row], name
            used[key] += 1
            return own[key][used[key] - 1] if used[key] <= len(own.get(key, ())) else None

        return reserved

    def reserve(self, numbers: Numbers, all_draws: Sequence[Draws], batch_of: Callable[[int], Batch]) -> None:
        new: dict[int, Reserved] = {}
        for draws in all_draws:
            for sequence, value, number in zip(draws.sequences, draws.numbers, draws.messages, strict=True):
                new.setdefault(number, []).append((draws.card, sequence.name, value))
        messages = {n: self._messages.get(n) or _Message.of(batch_of(n), n) for n in new}
        # A message has one entry, since its next owner takes only one.
        is_added_to = not new.keys().isdisjoint(self._messages)
        noted = self._messages | messages if is_added_to else messages
        with self._database.exclusively():
            numbers.take_for_good(all_draws)
            self._database.write(dict.fromkeys(self._keys if is_added_to else ()))
            self._note([(m.name, [*m.numbers, *new.get(number, ())]) for number, m in noted.items()])
        for number, own in new.items():
            messages[number].numbers += own
        self._messages |= messages

    # The commit

    def write(self) -> None:
        """Only the messages that go back to their source keep a note."""
        if not self._messages:
            return
        if self._before is None:
            self._before = {
                key: data for key, data in self._database.read(self._prefix).items() if key in self._keys
            }
        self._database.write(dict.fromkeys(self._keys))
        self._note(
            [(m.name, m.numbers) for m in self._messages.values() if m.fates[m.index] == Fate.RETURNED]
        )
        settled = (
            (message.name, message.numbers)
            for number, message in self._messages.items()
            if message.is_kept and message.fates[message.index] in (Fate.TAKEN, *_UNDONE)
            if not self._is_unused(number, message)
        )
        self._note(list(settled), self._kept.prefix)
        unused = {
            (name, value)
            for number, message in self._messages.items()
            if self._is_unused(number, message)
            for _, name, value in message.numbers
        }
        add_unused(self._database, unused - self._given_back)
        self._given_back |= unused

    def _is_unused(self, number: int, message: _Message) -> bool:
        numbered, rejection = self._plan.state.numbered, message.rejected.get(number)
        if message.fates[message.index] not in _UNDONE or not numbered.isdisjoint(
            message.written_to.get(number, ())
        ):
            return False
        # A gap does less harm than a number that a service may have.
        return not message.is_doubtful or bool(rejection and rejection.card in numbered)

    def revert(self) -> None:
        if self._before is not None:
            take_unused(self._database, self._given_back)
            self._database.write({**dict.fromkeys(self._keys), **self._before})
        self._before, self._given_back = None, set()

    def let_go(self) -> None:
        """Other workers may get the messages that are still noted."""
        notes = self._database.read(self._prefix) if self._keys else {}
        if mine := {key: _decoded(data) for key, data in notes.items() if key in self._keys}:
            self._database.write({key: _encoded(n.messages, NOBODY, n.written) for key, n in mine.items()})


def _encoded(messages: list[tuple[str, Reserved]], holder: str, written: float) -> bytes | None:
    return msgspec.msgpack.encode(_Note(_VERSION, written, holder, messages)) if messages else None


def _decoded(data: bytes) -> _Note:
    if (version := msgspec.msgpack.decode(data)[0]) > _VERSION:
        raise newer_format("the state", version)
    return msgspec.msgpack.decode(data, type=_Note)
