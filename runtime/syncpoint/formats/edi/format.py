"""X12 and EDIFACT, on messages and on files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, BinaryIO

from syncpoint.adapter import UNPARSED, AdapterError, Format, Message, RecordWriter
from syncpoint.formats.edi.acknowledgements import contrl, x12_acknowledgement
from syncpoint.formats.edi.envelopes import Standard
from syncpoint.formats.edi.interchanges import Envelope, Found, Interchange
from syncpoint.formats.edi.numbering import Numbering
from syncpoint.formats.edi.reader import Reader, SoundSets, Start
from syncpoint.formats.edi.scanning import LONGEST_SEGMENT, Hopeless
from syncpoint.formats.edi.settings import EdiOptions
from syncpoint.formats.edi.writer import (
    ENVELOPE,
    FileWriter,
    Framed,
    Open,
    SameEnvelopes,
    SetWriter,
    cannot_append,
    ending,
    joined,
    last_start,
    reopened,
    segment_end,
)
from syncpoint.formats.kit import (
    BodyFormat,
    Exchange,
    Numbered,
    RecordBatch,
    Several,
    Shape,
    Ticket,
    Trail,
    Verbatim,
    chunks,
    size_of,
)

_TOP = Start(0, 1)
_BATCH = 2**15
_AT_ONCE = 100
"""Sets are gone through several times, so they must fit in the processor's cache."""


@dataclass(slots=True)
class _Read:
    """What the reader of a file knows of a set."""

    ticket: Ticket | None
    value: Any


def _with_value(message: Message) -> Message:
    """The value is passed on only once. If the message kept it, it would stay in memory while staged."""
    read = message.receipt
    if isinstance(read, SoundSets):
        return Message(message.body, message.position, read.value(message))
    if not isinstance(read, _Read) or read.value is UNPARSED:
        return message
    value, read.value = read.value, UNPARSED
    return Message(message.body, message.position, value)


class _OnDemand(Sequence[Any]):
    def __init__(self, messages: Sequence[Message], value: Callable[[SoundSets, Message], Any]) -> None:
        self._messages, self._value = messages, value

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[Any]:
        return map(self._value, map(attrgetter("receipt"), self._messages), self._messages)

    def __getitem__(self, index: Any) -> Any:
        own = self._messages[index]
        return _OnDemand(own, self._value) if isinstance(index, slice) else self._value(own.receipt, own)


class _Sets(BodyFormat):
    """Reads a body as its sets, both good and bad."""

    types_fields = True

    def __init__(self, options: EdiOptions, reader: Reader) -> None:
        super().__init__(options)
        self._reader = reader

    def parse(self, body: bytes) -> list[Message]:
        working = iter([self.charset.to_working(body)])
        return [message for _, message in self._reader.messages(working, _TOP)]

    def render(self, value: Any) -> bytes:
        raise NotImplementedError

    def carries(self, other: Format) -> bool:
        return False


class Edi(BodyFormat, Exchange):
    validates = True
    untyped = True
    expansion = 32

    def __init__(self, options: EdiOptions, standard: Standard) -> None:
        super().__init__(options)
        self._own, self._standard = options, standard
        self.content_type = f"application/{'EDI-X12' if standard.name == 'X12' else 'EDIFACT'}"
        self.counters = frozenset([f"{options.name}/*"] if options.counters else [])
        self._reader = Reader(options, standard, self.charset)
        self._latest: SameEnvelopes | None = None
        self._sets = _Sets(options, self._reader)
        self._numbering = Numbering(options, standard, self.charset)
        # A set is numbered twice, so each time has its own memory of the envelopes before.
        self._completing = Numbering(options, standard, self.charset)
        self._writer = SetWriter(options, standard, self.charset)

    def carries(self, other: Format) -> bool:
        return False

    def locate(self, message: Message) -> str:
        return f"segment {message.position}"

    # Reading

    def decode(self, messages: Sequence[Message]) -> tuple[list[Any], dict[int, str]]:
        return super().decode([_with_value(message) for message in messages])

    def decode_on_demand(self, messages: Sequence[Message], shape: Shape) -> Sequence[Any] | None:
        is_sound = all(isinstance(message.receipt, SoundSets) for message in messages)
        is_bare = isinstance(shape, dict) and shape.keys() == {"segments"}
        value = SoundSets.only_segments if is_bare else SoundSets.value
        return _OnDemand(list(messages), value) if is_sound and not self.options.fields else None

    def parse(self, body: bytes) -> Any:
        if not body.strip():
            raise ValueError("it is empty.")
        messages = self._sets.parse(body)
        for message in messages:
            if message.unreadable:
                raise ValueError(f"from segment {message.position}, {message.unreadable}")
        if len(messages) == 1:
            return messages[0].value
        return Several([each.value for each in messages], [each.body or b"" for each in messages])

    def records(self, stream: BinaryIO, name: str, trail: Trail) -> Iterator[RecordBatch]:
        """A bookmark is the start of an interchange, with the position of the last set that was read."""
        rest, after = trail.chunks(stream), trail.learned or 0
        messages, starts, size = list[Message](), list[Start](), 0

        def bookmark(messages: list[Message], starts: list[Start], index: int) -> dict[str, Any]:
            return trail.bookmark(*starts[index], messages[index].position)

        try:
            for start, message in self._reader.messages(rest, Start(trail.offset, trail.line), after, True):
                if not isinstance(message.receipt, SoundSets):
                    message.receipt, message.value = _Read(message.receipt, message.value), UNPARSED
                messages.append(message)
                starts.append(start)
                if (size := size + len(message.body or b"")) > _BATCH:
                    yield RecordBatch(messages, partial(bookmark, messages, starts))
                    messages, starts, size = [], [], 0
        except Hopeless as error:
            raise AdapterError(f"{name}: {error}") from None
        yield RecordBatch(messages, partial(bookmark, messages, starts))

    # Writing

    def numbered(self, value: Any, draw: Callable[[str], int], before: Any) -> Numbered:
        if isinstance(value, bytes | Verbatim):
            return Numbered(value, None, ())
        if not isinstance(value, list):
            return self._numbering.numbered(value, draw, before)
        return self._numbering.several(value, draw, before)

    def numbered_alike(self, values: Sequence[Any], first: Numbered) -> Numbered | None:
        return self._numbering.alike(values, first)

    def _uncounted(self, counter: str) -> int:
        if self._own.counters:
            # Outside a run, as for the samples of a test.
            return 1
        raise ValueError(f'with "counters: false", its {counter.rpartition("/")[2]} needs a "control".')

    def render(self, value: Any) -> bytes:
        values = self._completing.several(
            value if isinstance(value, list) else [value], self._uncounted, None
        ).value
        if not values:
            raise ValueError(f"an interchange needs at least one {self._standard.noun}.")
        text, state = joined(self._standard, None, map(self._writer.framed, values))
        return self.charset.to_body((text + ending(self._standard, state)).encode("latin-1"))

    def render_all(self, values: Sequence[Any]) -> list[bytes] | None:
        bodies = []
        for at in range(0, len(values), _AT_ONCE):
            if not (more := self._rendered_alike(values[at : at + _AT_ONCE])):
                return None
            bodies += more
        return bodies

    def _rendered_alike(self, values: Sequence[Any]) -> list[bytes] | None:
        """For numbered sets of one type that share their envelopes, as those of a file do."""
        if set(map(type, values)) != {dict}:
            return None
        try:
            kinds, controls, outers, inners = zip(*map(itemgetter(*ENVELOPE), values), strict=True)
            if set(map(type, kinds + controls)) != {str} or len(set(kinds)) > 1:
                return None
            if len(set(map(id, outers))) + len(set(map(id, inners))) > 2:
                return None
            if not all(map(self._completing.is_plain_control, controls)):
                return None
            first = self._completing.numbered(values[0], self._uncounted, None).value
            bodies = [text.encode("latin-1") for text in self._writer.bodies(first, values)]
            return list(map(self.charset.to_body, bodies)) if self.charset.wide else bodies
        except (KeyError, ValueError):
            return None

    def writer(self, existing: BinaryIO | None, single: bool) -> RecordWriter:
        state, lead = None, self.charset.mark
        if existing and size_of(existing, self.charset):
            state, lead = reopened(existing, self._standard, self.charset, self._left_open(existing)), b""
        return FileWriter(self._standard, self.charset, self._sets_in, self._alike, state, lead)

    def _left_open(self, existing: BinaryIO) -> Open | None:
        """The envelopes of a file's last set."""
        offset, state, why = last_start(existing, self._standard, self.charset), None, None
        end = b""
        existing.seek(0)
        offset, rest = chunks(existing, "it", self.charset, self.options.message_size, offset)
        try:
            for _, part in self._reader.interchanges(rest, Start(offset, 1)):
                if isinstance(part, Message):
                    state, why = None, part.unreadable
                    continue
                state, why = None, part.envelope.fault and str(part.envelope.fault)
                end = self.charset.from_working(part.syntax.marks.segment.encode("latin-1"))
                last = max((p for p in part if p[0].is_set), key=lambda p: p[0].position, default=None)
                if last and not why:
                    sets = max(chain([part.envelope], part.groups), key=lambda each: each.position).sets
                    state = Open(self._framed(part, *last)._replace(wire=""), sets, len(part.groups))
        except Hopeless as error:
            why = str(error)
        existing.seek(max(0, existing.seek(0, 2) - 200))
        tail = existing.read()
        if not why and end and any(each.isalnum() for each in tail.rpartition(end)[2].decode("latin-1")):
            why = "its last segment has no terminator."
        if why:
            raise cannot_append(why)
        return state

    def _alike(self, bodies: list[bytes]) -> Framed | None:
        return self._latest.framed(bodies) if self._latest else None

    def _sets_in(self, body: bytes) -> list[Framed]:
        """Raises ValueError."""
        if framed := self._alike([body]):
            return [framed]
        sets = []
        for _, part in self._reader.interchanges(iter([self.charset.to_working(body)]), _TOP):
            if isinstance(part, Message):
                raise ValueError(part.unreadable)
            of_groups = next((group.fault for group in part.groups if group.fault), None)
            for found, group in part:
                faults = [part.envelope.fault, of_groups, found.fault]
                if any(faults) or not found.is_set:
                    raise ValueError(str(next(filter(None, faults), "a TA1 cannot be written to a file.")))
                sets.append(self._framed(part, found, group))
        if len(sets) == 1 and self.charset.utf8:
            self._latest = SameEnvelopes(
                self._standard, sets[0], min(self.options.message_size, LONGEST_SEGMENT)
            )
        return sets

    def _framed(self, part: Interchange, found: Found, group: Envelope | None) -> Framed:
        marks = part.syntax.marks
        end = segment_end(marks, self._own.line_end)

        def sent(wire: str, suffix: str = end) -> str:
            return wire and part.syntax.as_sent(wire.replace(marks.segment, end) + suffix).decode("latin-1")

        header = "".join(each + end for each in self._standard.lead(marks)) + sent(part.envelope.wire)
        inner = (sent(group.wire), sent(group.control, "")) if group else ("", "")
        return Framed(marks, end, header, sent(part.envelope.control, ""), *inner, sent(found.wire))

    # Acknowledging

    def tickets(self, message: Message) -> Iterable[Ticket]:
        if isinstance(message.receipt, SoundSets):
            return filter(None, [message.receipt.ticket(message)])
        if isinstance(message.receipt, _Read):
            return filter(None, [message.receipt.ticket])
        [sets], _ = self._sets.decode([message])
        return [each.receipt for each in sets or () if each.receipt]

    def acknowledgement(self, closing: Any, facts: Sequence[tuple[Any, bool]]) -> Any:
        if self._standard.name == "X12":
            return x12_acknowledgement(closing, facts, self._own.acknowledgement)
        return contrl(closing, facts)

    def unique_by_fault(self, fields: Sequence[str]) -> str | None:
        if all(name == "type" or name.startswith(("interchange.", "group.")) for name in fields):
            return (
                f"all the {self._standard.noun}s of an interchange have this key, so only the first would be "
                'kept. Use "unique_by: id".'
            )
        return None
