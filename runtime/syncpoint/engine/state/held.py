"""Messages on their way into the state, and back out into a burst."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from itertools import repeat
from typing import Any

import msgspec
from msgspec.structs import replace

from syncpoint.adapter import Message, Source
from syncpoint.engine.inputs.batch import Batch, Fate
from syncpoint.engine.inputs.file_names import ZIP_ENTRY, file_headers
from syncpoint.engine.report import InputCounts
from syncpoint.engine.state.keys import HASHED
from syncpoint.engine.state.stores import Overtaken
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Input
from syncpoint.settings.models import Limits
from syncpoint.state.held import HeldRows, Row, RowId
from syncpoint.transaction.codec import pack, seal, unpack, unseal


class Held(msgspec.Struct):
    """A message, with all that a later run needs to treat it as this one would have."""

    message: Message
    label: str
    """Where it came from, for people."""
    seed: bytes | None = None
    salt: bytes = b""
    file: str | None = None
    """The name of its file, which may decide its format."""
    tries: int = 0
    reason: str = ""
    written_to: list[str] = []
    key: str | None = None
    """The key of `unique_by` that a retry holds."""
    numbers: list[tuple[str, str, int]] = []
    """Those that are reserved for it."""
    identity: str | None = None
    """What its source calls a part."""

    @classmethod
    def of(cls, batch: Batch, number: int) -> "Held":
        return cls.each_of(batch, [number])[0]

    @classmethod
    def each_of(cls, batch: Batch, numbers: Sequence[int]) -> list["Held"]:
        """More than one only of a fetched batch, whose messages are all from one file."""
        if batch.messages and not (batch.salts or batch.is_from_state) and len(numbers) < len(batch):
            # So that only these get their seeds and identities worked out.
            batch = batch.only(numbers)
            numbers = batch.numbers
        messages = list(map(batch.message, numbers))
        if numbers and (entry := batch.file_of(numbers[0]).get(ZIP_ENTRY)):
            messages = [replace(m, request={**(m.request or {}), ZIP_ENTRY: entry}) for m in messages]
        seeds, salts = batch.pick(batch.seeds, numbers), batch.pick(batch.own_salts, numbers)
        helds = list(
            map(cls, messages, repeat(""), seeds, salts, repeat(batch.work.name if batch.work else None))
        )
        if batch.card.settings.collect:
            for held, identity in zip(helds, batch.pick(batch.identities, numbers), strict=True):
                held.identity = identity
        return helds

    def file_headers(self) -> dict[str, str]:
        return file_headers(self.file, (self.message.request or {}).get(ZIP_ENTRY))

    @classmethod
    def from_row(cls, row: Row) -> "Held":
        packed, *rest = unseal(row.data)[1]
        return cls(unpack(packed)[0], *rest)

    def row(self, key: str, turn: int, since: float, due: float) -> Row:
        message, *rest = msgspec.structs.astuple(self)
        return Row(key, turn, since, due, len(message.body or b""), seal([pack([message]), *rest]))


class _TheState(Source):
    def fetch(self, limit: int, wait: float, room: int) -> list[Message]:
        return []

    def identify(self, messages: Sequence[Message]) -> Sequence[str | None]:
        return [message.receipt for message in messages]


THE_STATE = _TheState()
"""The source of a HeldBatch."""


@dataclass(eq=False)
class HeldBatch(Batch):
    """What the state adds to a burst: messages whose retry is due, or groups that have ended."""

    labels: Sequence[str] = ()
    files: Sequence[Mapping[str, str]] = ()

    @property
    def is_from_state(self) -> bool:
        return True

    def take_over(self, helds: Sequence[Held]) -> None:
        """So that outputs get the ids, and services the idempotency keys, of the first try."""
        self.seeds, self.own_salts = [held.seed for held in helds], [held.salt for held in helds]
        self.labels = [held.label for held in helds]
        self.files = [held.file_headers() for held in helds]

    def file_of(self, number: int, part: Message | None = None) -> Mapping[str, str]:
        return self.files[number - self.first] if self.card.endpoint.capabilities.joins_records else {}

    def describe(self, number: int) -> str:
        return self.labels[number - self.first]


@dataclass(eq=False)
class GroupBatch(HeldBatch):
    """Each of its messages stands for a group, whose parts share its fate."""

    make_helds: Callable[[], Sequence[Sequence[Held]]] = list
    sizes: Sequence[int] = ()
    keys: Sequence[str] = ()
    uncounted: Sequence[int] = ()
    """For each group, how many of its parts no other batch counts as read."""
    _parts_by_value: dict[int, Message] = field(default_factory=dict)

    @cached_property
    def helds(self) -> Sequence[Sequence[Held]]:
        return self.make_helds()

    @cached_property
    def identities(self) -> Sequence[str | None]:
        return list(map(_identity, self.helds))

    @cached_property
    def parts(self) -> Sequence[Sequence[Message]]:
        return [[held.message for held in helds] for helds in self.helds]

    @cached_property
    def _by_message(self) -> Mapping[int, Held]:
        return {id(held.message): held for helds in self.helds for held in helds}

    @cached_property
    def seeds(self) -> list[bytes | None]:
        return list(map(_seed, self.helds))

    @cached_property
    def own_salts(self) -> list[bytes]:
        return [helds[0].salt for helds in self.helds]

    def describe(self, number: int) -> str:
        return group_label(self.card, self.keys[number - self.first])

    def file_of(self, number: int, part: Message | None = None) -> Mapping[str, str]:
        if not self.card.endpoint.capabilities.joins_records:
            return {}
        held = self.helds[number - self.first][0] if part is None else self._by_message[id(part)]
        return held.file_headers()

    def originals(self, number: int) -> Sequence[Message]:
        return self.parts[number - self.first]

    def part_with(self, value: Any) -> Message | None:
        if not self._parts_by_value:
            for values, messages in zip(self.values, self.parts, strict=False):
                self._parts_by_value.update(zip(map(id, values), messages, strict=True))
        return self._parts_by_value.get(id(value))

    def fingerprint(self, number: int) -> str:
        key, first = self.keys[number - self.first], self.originals(number)[0]
        return blake2b(repr((key, first.body)).encode(), digest_size=16).hexdigest()

    def counts(self) -> InputCounts:
        tally = [0] * len(Fate)
        for fate, size in zip(self.fates, self.sizes, strict=True):
            tally[fate] += size
        return self.counted(sum(self.uncounted), tally)


def group_label(card: Input, key: str) -> str:
    return f"the group {key.removeprefix(HASHED)} of {card.endpoint}"


def _identity(parts: Sequence[Held]) -> str | None:
    """So that a request which a service has taken is not sent again."""
    names = [part.identity for part in parts]
    return None if None in names else blake2b(repr(names).encode(), digest_size=16).hexdigest()


def _seed(parts: Sequence[Held]) -> bytes | None:
    digest = blake2b(digest_size=16)
    for held in parts:
        if held.seed is None:
            return None
        digest.update(b"%d\0%b" % (len(held.seed), held.seed))
    return digest.digest()


class HeldChanges:
    """What one commit does to one input's held messages."""

    def __init__(self, card: Input, rows: HeldRows, limits: Limits) -> None:
        self._card, self.rows, self._limits = card, rows, limits
        self.loaded: dict[RowId, Row] = {}
        self._written: dict[RowId, Row | None] = {}
        self._first_turn = 0

    def note_loaded(self, rows: Sequence[Row]) -> None:
        self.loaded |= {row.id: row for row in rows}

    def turn(self, number: int, after: int) -> int:
        """For a new row: past `after` and all that are loaded, whatever the clocks of other hosts say."""
        if not self._first_turn:
            self._first_turn = max(time.time_ns(), after + 1, *(turn + 1 for _, turn in self.loaded))
        return self._first_turn + number

    def write(self, wanted: Mapping[RowId, Row | None]) -> None:
        """Bring the state to these rows. Those that an earlier call changed, and this one lacks, go back."""
        is_first, name = not self._written, self._card.name
        everything = {each: self.loaded.get(each) for each in self._written} | dict(wanted)
        changes = {
            each: row
            for each, row in everything.items()
            if row != self._written.get(each, self.loaded.get(each))
        }
        if not changes:
            return
        before, found = self.rows.totals(), self.rows.replace(changes)
        if is_first and found != sum(each in self.loaded for each in changes):
            raise Overtaken(f'the waiting messages of "{name}" were changed while this run held them.')
        limits = {
            "waiting_messages": self._limits.waiting_messages,
            "waiting_size": self._limits.waiting_size,
        }
        for (setting, limit), old, new in zip(limits.items(), before, self.rows.totals(), strict=True):
            if is_first and new > max(limit, old):
                raise RunFailure(
                    f'{self._card.place}: more of "{name}" would wait in the state than limits.{setting} '
                    f"allows ({limit:,}), so these messages stay on {self._card.endpoint}. Raise the limit, "
                    "or see what waits: syncpoint state list"
                )
        self._written |= changes

    def revert(self) -> None:
        if self._written:
            self.rows.replace({each: self.loaded.get(each) for each in self._written})
        self._written = {}
