"""A map's inputs for a trace: which messages are read, their groups, and the tables beside them."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, cast

from syncpoint.adapter import AdapterError, Message, Source, Work
from syncpoint.authoring.reading import (
    BadRequest,
    Choice,
    DataFile,
    Stream,
    given_stream,
    open_source,
    peeked_stream,
)
from syncpoint.engine.inputs.batch import Batch, Batches
from syncpoint.engine.inputs.file_names import bare_name
from syncpoint.engine.inputs.inspection import inspect
from syncpoint.engine.inputs.tables import Index, LookupTable, index, rows_without_key
from syncpoint.engine.outputs.metadata import describe
from syncpoint.failure import RunFailure
from syncpoint.plan.model import Input, Plan
from syncpoint.plan.state import GROUPS
from syncpoint.problems import did_you_mean
from syncpoint.rules import Fault


@dataclass
class Read:
    """What was read of one input. The lists are parallel."""

    stream: Stream
    messages: list[Message] = field(default_factory=list)
    ordinals: list[int] = field(default_factory=list)
    chosen: set[int] = field(default_factory=set)
    """By ordinal."""
    seen: int = 0
    has_ended: bool = False
    is_cut: bool = False
    """The limits have kept out messages that a total needs."""


def followed_input(plan: Plan, name: str | None) -> Input:
    """The input whose messages are shown."""
    lists = [card for card in plan.inputs.values() if not card.is_table]
    if name is None and lists:
        roots = [output.root for output in plan.outputs.values()]
        return max(lists, key=lambda card: (card.name in roots, card.drives))
    if name not in (names := [card.name for card in lists]):
        hint = did_you_mean(name or "", names) or f" It has: {', '.join(names) or 'only tables'}."
        raise BadRequest(f"the map has no input of messages{f' named {name}' if name else ''}.{hint}")
    return plan.inputs[name]


class Inputs:
    def __init__(
        self, plan: Plan, given: Mapping[str, DataFile], facts: dict[str, Any], held: ExitStack
    ) -> None:
        for name in given.keys() - plan.inputs.keys():
            raise BadRequest(f'the map has no input "{name}".{did_you_mean(name, plan.inputs)}')
        self._plan, self._given, self._facts, self._held = plan, given, facts, held
        self.batches = Batches()
        self._files: dict[str, str | None] = facts.setdefault("files", {})

    def stream(self, card: Input) -> Stream:
        if card.name in self._given:
            stream = given_stream(card, self._given[card.name], self._held)
        else:
            stream = peeked_stream(self._plan, card, self._facts, self._held)
        self.name_file(card, stream)
        return stream

    def name_file(self, card: Input, stream: Stream) -> None:
        """For `run.files`."""
        if card.endpoint.capabilities.joins_records:
            self._files[card.name] = stream.path and bare_name(stream.path)

    def name_other_files(self) -> None:
        """A rule may use the name of a file without reading its records."""
        for card in self._plan.inputs.values():
            if card.endpoint.capabilities.joins_records and card.name not in self._files:
                self._files[card.name] = None
                with suppress(AdapterError):
                    self.stream(card)

    def read(self, card: Input, choice: Choice, keeps_earlier: bool, reads_on: bool) -> Read:
        """`keeps_earlier` if the chosen messages depend on those before them, `reads_on` if on all."""
        read, limits = Read(self.stream(card)), self._plan.limits
        size, is_met, unit = 0, False, card.settings.fetch_unit if card.bursts else None
        for message in read.stream.messages:
            read.seen += 1
            is_full = len(read.messages) >= limits.held_messages or size > limits.held_size
            if is_chosen := not is_met and choice.takes(read.seen, message, read.stream.format):
                read.chosen.add(read.seen)
            if is_chosen or (keeps_earlier and not is_full):
                read.messages.append(message)
                read.ordinals.append(read.seen)
                size += len(message.body or b"")
            is_met = is_met or choice.is_met(len(read.chosen), read.seen)
            ends_burst = bool(unit and read.seen % unit == 0 and not self._spans_bursts(card))
            if is_met and (not reads_on or is_full or ends_burst):
                read.is_cut = reads_on and is_full
                return read
        # A broker lends only so many at a time.
        is_peek = card.is_queue and card.name not in self._given
        read.is_cut = reads_on and is_peek and read.seen >= card.source_card.most_held
        read.has_ended = True
        return read

    def _spans_bursts(self, card: Input) -> bool:
        return bool(card.settings.collect) or any(o.integral for o in self._plan.outputs.values())

    def batch(self, card: Input, stream: Stream, messages: Sequence[Message]) -> tuple[Batch, dict[int, str]]:
        """With why, by number, each message that no rule may see is rejected."""
        work = Work("trace", stream.path or stream.name, format=stream.format, entry=stream.entry)
        first = self.batches.next_number
        size = sum(len(message.body or b"") for message in messages)
        batch = Batch(card, cast("Source", None), list(messages), size, first, 0, work)
        self.batches.add(batch)
        is_shown_whole = card.name in self._plan.shapes and card.name != self._plan.streamed
        return batch, inspect(batch, self._plan, always_decode=card.is_table or is_shown_whole)

    def table(self, card: Input) -> Any:
        if card.settings.lookup_by and card.name not in self._given:
            return LookupTable(card, open_source(self._plan, card, self._facts, self._held))
        stream = self.stream(card)
        batch, faults = self.batch(card, stream, list(stream.messages))
        for number, why in (faults or rows_without_key(batch, batch.numbers)).items():
            where = stream.locate(batch.message(number), number - batch.first + 1)
            raise RunFailure(f"{card.place}: {why.rstrip('.')} ({where}).")
        rows = index(card, batch)
        if card.settings.lookup_by and not isinstance(rows, Index):
            rows, plain = Index(card), rows
            rows.update(plain)
        return rows

    def beside(self, card: Input) -> tuple[Stream, list[Message]]:
        """An input that is not followed, as much of it as one burst would have."""
        stream = self.stream(card)
        most = card.settings.fetch_unit or card.source_card.quantity or self._plan.limits.held_messages
        return stream, list(islice(stream.messages, most))


@dataclass
class Group:
    key: str
    numbers: list[int] = field(default_factory=list)
    is_complete: bool = False
    fault: Fault | None = None


class _Parts:
    """The context of `until`."""

    def __init__(self, batch: Batch, run: Mapping[str, Any]) -> None:
        self.run, self._messages = run, dict(zip(map(id, batch.values), batch.messages, strict=True))

    def meta_of(self, item: Any) -> Mapping[str, Any] | None:
        return describe(self._messages[id(item)], 1) if id(item) in self._messages else None


def groups_of(batch: Batch, keys: Mapping[int, str], run: Mapping[str, Any]) -> list[Group]:
    """`until` sees a group after each of its parts. The groups that have ended come first, in that order."""
    waiting: dict[str, Group] = {}
    ended, context = [], cast("Any", _Parts(batch, run))
    for number, key in keys.items():
        group = waiting.setdefault(key, Group(key))
        group.numbers.append(number)
        if batch.card.until:
            parts = [batch.values[each - batch.first] for each in group.numbers]
            built = batch.card.until.build({GROUPS: [parts]}, context)
            group.is_complete, group.fault = bool(built.rows), next(iter(built.faults), None)
        if group.is_complete or group.fault:
            ended.append(waiting.pop(key))
    return [*ended, *waiting.values()]
