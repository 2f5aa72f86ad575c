"""Each transaction set of a stream, as a message."""

import zlib
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

from syncpoint.adapter import TRUNCATED, Message
from syncpoint.formats.edi.acknowledgements import ticket_of
from syncpoint.formats.edi.envelopes import STANDARDS, Standard
from syncpoint.formats.edi.faults import Fault, Faulty
from syncpoint.formats.edi.interchanges import Envelope, Found, Interchange
from syncpoint.formats.edi.plain_sets import usual_header
from syncpoint.formats.edi.quick_reading import quick_reader
from syncpoint.formats.edi.scanning import Hopeless, Scanner
from syncpoint.formats.edi.segments import Marks, Syntax, syntax_of
from syncpoint.formats.edi.settings import EdiOptions
from syncpoint.formats.edi.trees import read_tree
from syncpoint.formats.kit import Charset, Ticket, too_large


class Start(NamedTuple):
    """Of an interchange."""

    offset: int
    position: int


def _standard_in(text: str) -> Standard | None:
    """That of the first interchange."""
    text = text.replace("\r", "").replace("\n", "")
    starts = {found.start(): each for each in STANDARDS.values() if (found := each.next_start.search(text))}
    return starts[min(starts)] if starts else None


def _envelope_fields(
    part: Interchange, group: Envelope | None, wire: str, kind: str, control: str
) -> dict[str, Any]:
    outer, inner = part.envelope.fields, group.fields if group else None
    # Include the content, so that a partner who reuses a number does not lose the second document.
    content = zlib.crc32(wire.encode())
    numbers = f"{outer['control']}/{inner['control'] if inner else ''}/{control}"
    return {
        "type": kind,
        "control": control,
        "id": f"{outer['sender']}/{outer['receiver']}/{numbers}/{content:08x}",
        "interchange": outer.copy(),
        "group": inner and inner.copy(),
    }


class SoundSets:
    """The sets of one group, with their values and tickets made only when they are asked for.

    A value takes many times the memory of its body. Used at once, it never leaves the processor's cache.
    """

    def __init__(self, part: Interchange, group: Envelope | None, frame: tuple[str, str]) -> None:
        self._part, self._group, self._syntax = part, group, part.syntax
        self._head, self._tail = map(part.syntax.as_sent, frame)
        self._has_usual_header = usual_header(part.standard, part.syntax.marks).match

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SoundSets) and (self._head, self._tail) == (other._head, other._tail)

    def message(self, found: Found) -> Message | None:
        """None if the set might have a fault."""
        if found.fault or found.is_cut or not found.is_set:
            return None
        syntax, wire = self._syntax, found.wire
        if not (found.is_plain or (self._has_usual_header(wire) and syntax.has_sound_tags(wire))):
            return None
        if not syntax.has_sound_text(wire, sent := syntax.as_sent(wire)):
            return None
        return Message(self._head + sent + self._tail, found.position, receipt=self)

    def _wire(self, message: Message) -> str:
        sent = (message.body or b"")[len(self._head) : -len(self._tail)]
        return self._syntax.hide_released(sent.decode("latin-1"))

    def only_segments(self, message: Message) -> dict[str, Any]:
        return {"segments": self._syntax.segments_in(self._wire(message))}

    def value(self, message: Message) -> dict[str, Any]:
        segments = self._syntax.segments_in(wire := self._wire(message))
        kind, control = self._part.standard.identity(segments[0]["elements"])
        value = _envelope_fields(self._part, self._group, wire, kind, control)
        value["segments"] = segments
        return value

    def ticket(self, message: Message) -> Ticket | None:
        return ticket_of(self._part, self._group, Found(message.position, None, self._wire(message)), None)


class Reader:
    def __init__(self, options: EdiOptions, standard: Standard, charset: Charset) -> None:
        self._options, self._standard, self._charset = options, standard, charset
        self._quick = cache(lambda kind, is_x12: quick_reader(options.guides[kind], is_x12))

    def syntax(self, marks: Marks, named: str) -> Syntax:
        """Partners who declare ASCII often send other characters too, so the card's encoding then applies."""
        if self._options.states_encoding or named in ("", "ascii"):
            return syntax_of(marks, self._charset.working)
        return syntax_of(marks, named, doubts_utf8=named != "utf-8")

    def interchanges(
        self, chunks: Iterator[bytes], start: Start
    ) -> Iterator[tuple[Start, Interchange | Message]]:
        """Text that is not an interchange becomes one message. Raises Hopeless."""
        standard, position = self._standard, start.position
        scanner = Scanner(chunks, standard, self._options.message_size, start.offset)
        names = standard.name
        if self._options.reads_either:
            if shown := _standard_in(scanner.ahead()):
                standard = scanner.standard = shown
            names = shown.name if shown else " or ".join(STANDARDS)
        while text := scanner.ahead():
            start = Start(scanner.offset, position)
            try:
                if not text[:12].replace("\r", "").replace("\n", "").startswith(standard.starts):
                    raise ValueError(self._unexpected(standard, text))
                marks, lead, named = standard.opening(text)
            except ValueError as error:
                other, reason = scanner.other_text(), f"this is not an {names} interchange: {error}"
                if position == 1 and not scanner.ahead():
                    raise Hopeless(reason) from None
                yield start, self._rejected(other.wire.encode("latin-1"), position, reason, other.is_cut)
                position += 1
                continue
            scanner.skip(lead)
            syntax = self.syntax(marks, named)
            with closing(Interchange(standard, syntax, position + bool(lead))) as interchange:
                interchange.read(scanner.pieces(syntax))
                yield start, interchange
            position = interchange.position

    def _unexpected(self, standard: Standard, text: str) -> str:
        shown = _standard_in(text)
        if self._options.reads_either and not shown:
            return f"it starts with {text[:12]!a}."
        hint = (
            f' For {shown.name}, state "format: {shown.name.lower()}".'
            if shown and shown is not standard
            else ""
        )
        return f"expected {' or '.join(standard.starts)}, and found {text[:12]!a}.{hint}"

    def messages(
        self, chunks: Iterator[bytes], start: Start, after: int = 0, defers: bool = False
    ) -> Iterator[tuple[Start, Message]]:
        """Those whose position is past `after`. Raises Hopeless.

        If it `defers`, a set that is plainly sound has no value yet, and its receipt is `SoundSets`.
        """
        defers = defers and not (self._options.guides or self._charset.wide)
        for own, part in self.interchanges(chunks, start):
            if isinstance(part, Message):
                yield from [(own, part)] * (part.position > after)
                continue
            fields = part.envelope.fields
            if fields:
                fields["separators"] = part.syntax.marks._asdict()
            frame, framed, sound = ("", ""), -1, None
            for found, group in part:
                if found.position > after:
                    if framed != (key := group.position if group else int(found.is_set)):
                        frame, framed = self._frame(part, group, found.is_set), key
                        is_faulty = part.envelope.fault or (group and group.fault)
                        sound = SoundSets(part, group, frame) if defers and not is_faulty else None
                    message = sound and sound.message(found)
                    yield own, message or self._message(part, group, found, frame)

    def _frame(self, part: Interchange, group: Envelope | None, is_set: bool) -> tuple[str, str]:
        """What goes around a set to make it an interchange, so that any card of the format can read it."""
        standard, marks, envelope = part.standard, part.syntax.marks, part.envelope
        heads, tails = [*standard.lead(marks), envelope.wire], [""]
        if group:
            heads.append(group.wire)
            tails.append(marks.element.join([standard.group_trailer, "1", group.control]))
        tails.append(marks.element.join([standard.trailer, str(int(is_set)), envelope.control]))
        # A redrive must not turn a truncated interchange into a complete one.
        is_open = any(each and each.fault and each.fault.kind == "no trailer" for each in (envelope, group))
        return marks.segment.join([*heads, ""]), "" if is_open else marks.segment.join([*tails, ""])

    def _message(
        self, part: Interchange, group: Envelope | None, found: Found, frame: tuple[str, str]
    ) -> Message:
        body = part.syntax.as_sent(f"{frame[0]}{found.wire}{frame[1]}")
        own = Fault("other", too_large(self._options.message_size)) if found.is_cut else found.fault
        fault = part.envelope.fault or (group and group.fault) or own
        if not fault:
            try:
                value = self._value(part, group, found)
            except Faulty as error:
                fault = own = error.fault
            else:
                message = Message(
                    self._charset.to_body(body) if self._charset.wide else body, found.position, value
                )
                message.receipt = ticket_of(part, group, found, None)
                return message
        message = self._rejected(body, found.position, f"{self._name(part, found)}{fault}", found.is_cut)
        message.receipt = ticket_of(part, group, found, own)
        return message

    def _name(self, part: Interchange, found: Found) -> str:
        if not found.is_set:
            return ""
        marks = part.syntax.marks
        header = found.wire[:200].partition(marks.segment)[0].split(marks.element)[1:]
        kind, control = part.standard.identity([*header, ""])
        name = f"{kind.partition(marks.component)[0][:20]} {part.standard.noun} {control[:20]}"
        return f"{ascii(name)[1:-1]}: "

    def _rejected(self, body: bytes, position: int, reason: str, is_cut: bool) -> Message:
        if self._charset.wide:
            body = self._charset.encode(body.decode(errors="ignore"))
        return Message(body, position, headers={TRUNCATED: "true"} if is_cut else None, unreadable=reason)

    def _value(self, part: Interchange, group: Envelope | None, found: Found) -> dict[str, Any]:
        """Raises Faulty."""
        standard, guides = part.standard, self._options.guides
        segments = (part.syntax.segments_in if found.is_plain else part.syntax.read_set)(found.wire)
        kind, control = standard.identity([*segments[0]["elements"], ""]) if found.is_set else ("TA1", "")
        if not (kind and type(kind) is type(control) is str):
            raise Faulty(Fault("unknown type", "its header needs a type and a control number."))
        if standard.name == "X12" and not found.is_plain:
            self._refuse_binary(found.wire, part.syntax.marks)
        value = _envelope_fields(part, group, found.wire, kind, control)
        if guide := guides.get(kind):
            is_x12 = standard.name == "X12"
            tree = self._quick(kind, is_x12)(segments)
            return value | (read_tree(guide, segments, part.syntax.marks, is_x12) if tree is None else tree)
        if guides and kind not in standard.acknowledgements:
            raise Faulty(Fault("unknown type", f"the card has a guide only for {', '.join(guides)}."))
        value["segments"] = segments
        return value

    def _refuse_binary(self, wire: str, marks: Marks) -> None:
        for tag in ("BIN", "BDS"):
            if (at := wire.find(f"{marks.segment}{tag}{marks.element}")) >= 0:
                number = wire.count(marks.segment, 0, at) + 2
                raise Faulty(Fault("unexpected segment", "binary data cannot be read.", number, tag))
