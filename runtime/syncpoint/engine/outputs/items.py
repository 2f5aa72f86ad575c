"""What a card's name stands for in rules, with the lineage of each item."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from syncpoint.adapter import Message
from syncpoint.adapter.columns import picked
from syncpoint.adapter.lines import Lines
from syncpoint.engine.inputs.batch import Batch
from syncpoint.plan.model import Input
from syncpoint.rules.model import Binding

NO_ENVELOPE = Message(b"")


class _Some(Sequence[Any]):
    """Of values that are decoded on demand, which these must still be."""

    def __init__(self, values: Sequence[Any], kept: Sequence[int]) -> None:
        self._values, self._kept = values, kept

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, index: Any) -> Any:
        at = self._kept[index]
        return _Some(self._values, at) if isinstance(index, slice) else self._values[at]


class Items(msgspec.Struct):
    """Parallel lists, one entry for each item."""

    values: Sequence[Any]
    numbers: Sequence[int]
    """The input message that it descends from, or NOBODY."""
    envelopes: Sequence[Message]
    """Its id, key, headers and properties."""
    parents: Sequence[Any] | None = None
    """For an output: the item that it was built from."""
    intact: Input | None = None
    """Set if the items are this input's messages as they came, so that their envelopes hold their bodies."""
    covers: list[Sequence[int]] = []
    """Messages that went into the list as a whole, as into a total."""
    whole_envelopes: bool = True
    """False while the envelopes are still the parents', of which only some parts follow."""
    encoding_faults: dict[int, str] | None = None
    """Set if the values have been replaced by their bodies: why, by index, for those that have none."""
    askers: Sequence[Message] | None = None
    """For requests to a web service: the envelopes that they were built from, which it is not shown."""
    replies: Sequence[Message] | None = None
    """For a web service's replies: what `meta` shows. Their headers belong to that one exchange."""
    bindings: Sequence[Binding] | None = None
    """For an output of which a later card reads `meta(...).item` or `.vars`."""

    @classmethod
    def of(cls, card: Input, batch: Batch | None) -> "Items":
        if batch is None:
            return cls([], [], [], intact=card)
        whole = cls(
            batch.values, batch.numbers, batch.messages, intact=None if card.settings.collect else card
        )
        return whole.without(left_out) if (left_out := batch.left_out) else whole

    @classmethod
    def joined(cls, parts: Sequence["Items"]) -> "Items":
        parts = [part for part in parts if part.values] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return cls(
            [value for part in parts for value in part.values],
            [number for part in parts for number in part.numbers],
            [envelope for part in parts for envelope in part.envelopes],
            None if parts[0].parents is None else [*chain.from_iterable(p.parents or () for p in parts)],
            parts[0].intact if all(part.intact is parts[0].intact for part in parts) else None,
            [cover for part in parts for cover in part.covers],
            all(part.whole_envelopes for part in parts),
            replies=parts[0].replies and [reply for part in parts for reply in part.replies or ()],
            bindings=parts[0].bindings and [binding for part in parts for binding in part.bindings or ()],
        )

    def without(self, numbers: Collection[int]) -> "Items":
        kept = [index for index, number in enumerate(self.numbers) if number not in numbers]

        def pick(column: Sequence[Any]) -> Sequence[Any]:
            return picked(column, kept)

        return replace(
            self,
            values=pick(self.values) if isinstance(self.values, list | Lines) else _Some(self.values, kept),
            numbers=pick(self.numbers),
            envelopes=pick(self.envelopes),
            parents=self.parents and pick(self.parents),
            askers=self.askers and pick(self.askers),
            replies=self.replies and pick(self.replies),
            bindings=self.bindings and pick(self.bindings),
        )

    def behind(self) -> list[Sequence[int]]:
        """Every message that went into these items."""
        return [self.numbers, *self.covers] if self.values else []
