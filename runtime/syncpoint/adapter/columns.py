"""A burst's messages, kept field by field, and functions that work on any sequence of messages.

Most records of a file or a table go from a reader to a writer without anyone asking for their Message. To
make one for each, and to search each for fields that none has, would cost more than most rules do.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, compress, pairwise, repeat
from operator import attrgetter, is_not
from typing import Any, TypeVar, cast

import msgspec

from syncpoint.adapter.lines import Lines, flattened, total_size
from syncpoint.adapter.message import Message

T = TypeVar("T")

_DEFAULTS = msgspec.structs.asdict(Message(None))


class MessageColumns(Sequence[Message]):
    """Takes a sequence for each field of Message that they have. One that is None is left out.

    The first look at a message makes them all. From then on it is only a list of those.
    """

    __slots__ = ("_count", "_fields", "_made")

    def __init__(self, count: int, **fields: Sequence[Any] | None) -> None:
        self._count, self._made = count, list[Message]()
        self._fields = {name: own for name, own in fields.items() if own is not None}

    def _messages(self) -> list[Message]:
        if len(self._made) < self._count:
            names = Message.__struct_fields__
            names = names[: max(map(names.index, self._fields), default=0) + 1]
            columns = [self._fields.get(name) or repeat(_DEFAULTS[name], self._count) for name in names]
            self._made = list(map(Message, *columns))
        return self._made

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages())

    def __getitem__(self, index: Any) -> Any:
        if self._made or not isinstance(index, slice):
            return (self._made or self._messages())[index]
        if (kept := range(self._count)[index]) == range(self._count):
            return MessageColumns(self._count, **self._fields)
        return MessageColumns(len(kept), **{name: own[index] for name, own in self._fields.items()})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | MessageColumns) and self._messages() == list(other)

    def __repr__(self) -> str:
        return repr(self[:]._messages() if not self._made else self._made)


class Derived(Sequence[Any]):
    """A column that is worked out from another only if someone looks at it. None must give None."""

    def __init__(self, function: Callable[[Any], Any], source: Sequence[Any]) -> None:
        self.function, self.source = function, source

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Any]:
        return map(self.function, self.source)

    def __getitem__(self, index: Any) -> Any:
        part = self.source[index]
        return Derived(self.function, part) if isinstance(index, slice) else self.function(part)


def _fields_of(messages: Iterable[Any]) -> dict[str, Sequence[Any]] | None:
    # A format may have changed a message that has been made.
    return messages._fields if type(messages) is MessageColumns and not messages._made else None


def stated(messages: Sequence[Message], field: str) -> Sequence[Any] | None:
    """That field of each message, or None if they are known to lack it."""
    fields = _fields_of(messages)
    return list(map(attrgetter(field), messages)) if fields is None else fields.get(field)


def column(messages: Sequence[Message], field: str) -> Sequence[Any]:
    """That field of each message."""
    return stated(messages, field) or [_DEFAULTS[field]] * len(messages)


def lacks(messages: Sequence[Message], *names: str) -> bool:
    """Whether they are known to have none of these fields, without a look at each."""
    fields = _fields_of(messages)
    return fields is not None and fields.keys().isdisjoint(names)


def has_any(messages: Sequence[Message], field: str) -> bool:
    fields = _fields_of(messages)
    return any(map(attrgetter(field), messages) if fields is None else fields.get(field, ()))


def distinct(values: Sequence[T | None]) -> list[T]:
    """Without the empty ones, and without one that is the very same as the one before it."""
    return list(filter(None, compress(values, map(is_not, values, chain([None], values)))))


def size_of(messages: Iterable[Message]) -> int:
    """The bytes of their bodies."""
    if (fields := _fields_of(messages)) is not None:
        return total_size(fields.get("body", ()))
    return sum([len(message.body) for message in messages if message.body])


def within(messages: Sequence[Message], limit: int, room: float) -> Sequence[Message]:
    """The first `limit`, up to the one whose body fills the room."""
    first = messages[: max(limit, 0)]
    if size_of(first) < room:
        return first
    sizes = (len(body or b"") for body in column(first, "body"))
    return first[: bisect_left(list(accumulate(sizes)), room) + 1]


def with_columns(messages: Sequence[Message], **columns: Sequence[Any] | None) -> MessageColumns:
    """Copies in which these fields are replaced, or with None, left out."""
    kept = {name: stated(messages, name) for name in _DEFAULTS if name not in columns}
    return MessageColumns(len(messages), **kept, **columns)


def set_each(messages: Sequence[Message], field: str, values: Sequence[Any]) -> None:
    """Only for whoever made them."""
    if (fields := _fields_of(messages)) is not None:
        fields[field] = values
        return
    for message, value in zip(messages, values, strict=True):
        setattr(message, field, value)


def picked(entries: Sequence[T], indexes: Sequence[int]) -> Sequence[T]:
    """Of MessageColumns, Lines or any other sequence."""
    if (fields := _fields_of(entries)) is not None:
        some = MessageColumns(len(indexes), **{name: picked(own, indexes) for name, own in fields.items()})
        return cast(Sequence[T], some)
    if isinstance(entries, Derived):
        return Derived(entries.function, picked(entries.source, indexes))
    if isinstance(entries, Lines):
        return cast(Sequence[T], Lines.of(_picked(entries.each, indexes)))
    return _picked(entries._made if isinstance(entries, MessageColumns) else entries, indexes)


def _picked(entries: Sequence[Any], indexes: Sequence[int]) -> list[Any]:
    if type(entries) is range and entries.step == 1:
        start = entries.start
        return [start + index for index in indexes]
    return [entries[index] for index in indexes]


def joined(parts: Sequence[Sequence[T]]) -> Sequence[T]:
    """One after another, in the form that they all have."""
    own: list[Any] = [part for part in parts if part]
    if len(own) <= 1:
        return own[0] if own else []
    whole: Any
    kinds, functions = set(map(type, own)), {part.function for part in own if type(part) is Derived}
    if all(_fields_of(part) is not None for part in own):
        names = {name for part in own for name in part._fields}
        columns = {name: joined([column(part, name) for part in own]) for name in names}
        whole = MessageColumns(sum(map(len, own)), **columns)
    elif len(functions) == 1 and all(type(part) is Derived or part.count(None) == len(part) for part in own):
        whole = Derived(functions.pop(), flattened(getattr(part, "source", part) for part in own))
    elif kinds == {Lines}:
        whole = Lines.joined(own)
    elif kinds == {range} and all(a.stop == b.start and a.step == b.step == 1 for a, b in pairwise(own)):
        whole = range(own[0].start, own[-1].stop)
    else:
        whole = flattened(own)
    return cast(Sequence[T], whole)
