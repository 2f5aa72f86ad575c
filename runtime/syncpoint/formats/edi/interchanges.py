"""Checks an interchange's envelopes. No set is returned before the last trailer has been read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, starmap
from typing import Any

import msgspec

from syncpoint.formats.edi.envelopes import Fields, Standard
from syncpoint.formats.edi.faults import Fault
from syncpoint.formats.edi.plain_sets import PlainSets
from syncpoint.formats.edi.scanning import Piece
from syncpoint.formats.edi.segments import Syntax
from syncpoint.formats.edi.spool import Spool


@dataclass(eq=False, slots=True)
class Envelope:
    """An interchange's or a group's."""

    position: int
    wire: str
    fields: Fields = field(default_factory=dict)
    """Empty if the header cannot be read."""
    control: str = ""
    """As wire text."""
    sets: int = 0
    claimed: str = ""
    """The count in its trailer."""
    last_to_acknowledge: int = 0
    fault: Fault | None = None


class Found(msgspec.Struct, gc=False):
    """A set, or segments that belong to none."""

    position: int
    """The number of its first segment in the file."""
    group: int | None
    wire: str
    fault: Fault | None = None
    is_set: bool = True
    is_cut: bool = False
    is_plain: bool = False
    """It is one of some PlainSets."""


def same_number(one: str, other: str) -> bool:
    return one.strip().lstrip("0") == other.strip().lstrip("0") and bool(one.strip() and other.strip())


class Interchange:
    def __init__(self, standard: Standard, syntax: Syntax, position: int) -> None:
        self.standard, self.syntax, self.position = standard, syntax, position
        """The position is that of the next segment."""
        self.envelope = Envelope(position, "")
        self.groups = Spool[Envelope]()
        """Those that have ended."""
        self._is_x12 = standard.name == "X12"
        self._group: Envelope | None = None
        self._found = Spool[tuple[Any, ...]]()
        self._grouped_sets = 0

    def read(self, pieces: Iterable[Piece | PlainSets]) -> None:
        standard, between, end = self.standard, self.syntax.marks.element, self.syntax.marks.segment
        opened: tuple[int, Piece] | None = None
        is_closed = False
        for piece in pieces:
            if isinstance(piece, PlainSets):
                if opened:
                    self._add_set(*opened, None)
                    opened = None
                self._add_plain_sets(piece)
                continue
            at, wire = self.position, piece.wire
            self.position += piece.segments
            tag = wire[:4].partition(between)[0]
            if opened and tag != standard.set_trailer:
                self._add_set(*opened, None)
                opened = None
            if tag == standard.set_header:
                opened = at, piece
                continue
            first, _, strays = wire.partition(end)
            if not self.envelope.wire:
                self.envelope = self._open(at, first.lstrip(" \t") or "?", is_group=False)
            elif opened:
                self._add_set(*opened, first)
                opened = None
            elif tag == standard.group_header:
                self._close_group(None)
                self._group = self._open(at, first, is_group=True)
            elif tag == standard.group_trailer and self._group is not None:
                self._close_group(first)
            elif tag == standard.trailer:
                self._close(first)
                is_closed = True
            elif tag == "TA1" and self._is_x12 and self._group is None:
                self._add(Found(at, None, first, is_set=False))
            else:
                strays, at = wire, at - 1
            if strays:
                reason = f"{strays[:20].partition(between)[0]!a} stands outside any {standard.noun}."
                self._add(Found(at + 1, None, strays, Fault("other", reason), False, piece.is_cut))
        if opened:
            self._add_set(*opened, None)
        if not is_closed:
            self._close(None)

    def _open(self, position: int, wire: str, is_group: bool) -> Envelope:
        standard, envelope = self.standard, Envelope(position, wire)
        layout = standard.group_layout if is_group else standard.interchange_layout
        try:
            fields = (
                standard.read_fields(wire, self.syntax, layout)
                if is_group
                else standard.read_header(wire, self.syntax)
            )
            for name in ("control",) if is_group else ("sender", "receiver", "control"):
                if not fields[name]:
                    raise ValueError(f"it has no {name}{' number' * (name == 'control')}.")
        except ValueError as error:
            tag = standard.group_header if is_group else standard.header
            envelope.fault = Fault("other", f"the {tag} at segment {position} is wrong: {error}")
        else:
            envelope.fields = fields
            envelope.control = wire.split(self.syntax.marks.element)[layout["control"][0] + 1]
        return envelope

    def _trailer_fault(self, trailer: str, count: int, things: str, control: str) -> Fault | None:
        tag, claimed, repeated, *_ = *trailer.split(self.syntax.marks.element), "", ""
        if not same_number(claimed, str(count)):
            return Fault("wrong count", f"{tag} counts {claimed[:20]!a} {things}, and there are {count}.")
        if not same_number(repeated, control):
            reason = f"{tag} has the control number {repeated[:20]!a}, and its header has {control[:20]!a}."
            return Fault("wrong control", reason)
        return None

    def _close_group(self, trailer: str | None) -> None:
        if self._group is None:
            return
        group, self._group = self._group, None
        if trailer is None:
            fault: Fault | None = Fault("no trailer", f"its group has no {self.standard.group_trailer}.")
        else:
            group.claimed = trailer.split(self.syntax.marks.element)[1]
            fault = self._trailer_fault(trailer, group.sets, f"{self.standard.noun}s", group.control)
        group.fault = group.fault or fault
        self._grouped_sets += group.sets
        self.groups.add(group, 2 * len(group.wire) + 1000)

    def _close(self, trailer: str | None) -> None:
        self._close_group(None)
        envelope, standard = self.envelope, self.standard
        if trailer is None:
            reason = f"the interchange is cut short: it has no {standard.trailer}."
            fault: Fault | None = Fault("no trailer", reason)
        elif self.groups or self._is_x12:
            fault = self._trailer_fault(trailer, len(self.groups), "groups", envelope.control)
        else:
            fault = self._trailer_fault(trailer, envelope.sets, "messages", envelope.control)
        if self.groups and self._grouped_sets < envelope.sets:
            fault = fault or Fault("other", f"the interchange has a {standard.noun} outside its groups.")
        envelope.fault = envelope.fault or fault

    def _add_set(self, position: int, piece: Piece, trailer: str | None) -> None:
        standard, (between, component, end, _, _) = self.standard, self.syntax.marks
        wire, fault = piece.wire, None
        first, second = f"{wire[:200].partition(end)[0]}{between}".split(between, 3)[1:3]
        kind, control = (first, second) if self._is_x12 else (second.partition(component)[0], first)
        if trailer is None:
            fault = Fault("no trailer", f"it has no {standard.set_trailer}.")
        elif not piece.is_cut:
            wire = f"{wire}{end}{trailer}"
            if (
                not control
                or trailer != f"{standard.set_trailer}{between}{piece.segments + 1}{between}{control}"
            ):
                fault = self._trailer_fault(trailer, piece.segments + 1, "segments", control)
        group, misplaced = self._enclose(1, None if kind in standard.acknowledgements else position)
        self._add(Found(position, group, wire, fault or misplaced, True, piece.is_cut))

    def _add_plain_sets(self, sets: PlainSets) -> None:
        *positions, self.position = accumulate(sets.segments, initial=self.position)
        group, fault = self._enclose(len(positions), positions[-1])
        pairs = zip(positions, sets.wires, strict=True)
        found = [(position, group, wire, fault, True, False, True) for position, wire in pairs]
        self._found.add_all(found, sum(map(len, sets.wires)) + 200 * len(found))

    def _enclose(self, count: int, to_acknowledge: int | None) -> tuple[int | None, Fault | None]:
        """Count sets in the open envelopes. Returns their group, and their fault if they need one."""
        for envelope in (self.envelope,) if self._group is None else (self.envelope, self._group):
            envelope.sets += count
            if to_acknowledge is not None:
                envelope.last_to_acknowledge = to_acknowledge
        if self._group is not None:
            return len(self.groups), None
        return None, Fault("other", "it stands outside any group.") if self._is_x12 else None

    def _add(self, found: Found) -> None:
        # A plain tuple is pickled much faster.
        self._found.add(msgspec.structs.astuple(found), len(found.wire) + 200)

    def __iter__(self) -> Iterator[tuple[Found, Envelope | None]]:
        """Each with its group."""
        groups, index, group = iter(self.groups), -1, None
        for found in starmap(Found, self._found):
            while found.group is not None and index < found.group:
                index, group = index + 1, next(groups)
            yield found, None if found.group is None else group
        if self.envelope.fault and not self._found:
            yield Found(self.envelope.position, None, "", is_set=False), None

    def close(self) -> None:
        self._found.close()
        self.groups.close()
