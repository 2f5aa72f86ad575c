"""Reading the tracked values of a batch. Nothing here may fail a message, or change what rules see."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from hashlib import blake2b
from operator import itemgetter
from typing import Any
from zlib import crc32

from syncpoint.adapter import REDRIVEN, AdapterError, Format, Message
from syncpoint.adapter.cards import Shape
from syncpoint.adapter.columns import column, stated
from syncpoint.engine.inputs.batch import Batch
from syncpoint.engine.state.held import GroupBatch
from syncpoint.engine.state.keys import text_of
from syncpoint.plan.model import Input, Plan
from syncpoint.rules.access import follow
from syncpoint.rules.errors import WrongKind
from syncpoint.rules.model import ABSENT
from syncpoint.state.tracking.model import Column, Page

LONGEST = 100
LONGEST_REASON = 500
_SHOWN = 60


def bounded(text: str) -> str:
    """A long or odd text is kept as its start and a digest, so that only the whole of it matches."""
    if len(text) <= LONGEST and text.isprintable():
        return text
    start = "".join(each if each.isprintable() else "?" for each in text[:_SHOWN])
    return f"{start}…{blake2b(text.encode(errors='surrogatepass'), digest_size=8).hexdigest()}"


def _are_plain(texts: list[Any]) -> bool:
    try:
        return "".join(texts).isprintable() and max(map(len, texts), default=0) <= LONGEST
    except TypeError:
        return False


def ids_and_sums(messages: Sequence[Message]) -> tuple[list[str | None], list[int]]:
    """What links a written message to the same one, as another map reads it."""
    ids = list(stated(messages, "id") or ())
    if not any(ids):
        return [], []
    if not _are_plain(ids):
        ids = [bounded(each) if each else None for each in ids]
    return ids, [crc32(body or b"") for body in column(messages, "body")]


def _scalars(value: Any, path: str) -> Iterator[Any]:
    """A list on the way, or at the end, gives a value for each of its items."""
    found = value
    if path:
        try:
            found = follow(value, path)
        except WrongKind:
            found = ABSENT
    if found is ABSENT:
        first, _, rest = path.partition(".")
        if isinstance(value, list):
            yield from (each for item in value for each in _scalars(item, path))
        elif rest and isinstance(value, Mapping) and first in value:
            yield from _scalars(value[first], rest)
    elif isinstance(found, list):
        yield from (each for item in found for each in _scalars(item, ""))
    elif not (found is None or isinstance(found, Mapping)):
        yield found


def _column(values: Sequence[Any], path: str) -> Column:
    with suppress(KeyError, TypeError, ValueError):
        texts: list[Any] = list(values)
        if "." in path and any(path in value for value in values):
            raise KeyError(path)
        for step in path.split("."):
            texts = list(map(itemgetter(step), texts))
        texts = list(map(str, texts)) if set(map(type, texts)) == {int} else texts
        if _are_plain(texts):
            return Column(texts)
    texts, owners = [], []
    for index, value in enumerate(values):
        # A number may have too many digits to be written, and a list may be nested too deep.
        with suppress(ValueError, RecursionError):
            own = dict.fromkeys(bounded(text_of(each)) for each in _scalars(value, path))
            texts += own
            owners += [index] * len(own)
    return Column(texts, owners)


class PageReader:
    """For one input."""

    def __init__(self, plan: Plan, card: Input) -> None:
        self._plan, self._card, self._paths = plan, card, card.settings.track or []
        starts = (path[:at] for path in self._paths for at, mark in enumerate(path + ".") if mark in ".[")
        self._shape: Shape = dict.fromkeys(starts)
        self._format: tuple[Format, Format] | None = None

    def _values(self, batch: Batch) -> Sequence[Any]:
        values = self._decoded(batch)
        if isinstance(batch, GroupBatch) or None not in values:
            return values
        # An order with one bad field is the very one that somebody will look for.
        return [
            batch.format.glimpse(message, batch.bookmark) if value is None else value
            for value, message in zip(values, batch.messages, strict=True)
        ]

    def _decoded(self, batch: Batch) -> Sequence[Any]:
        values = batch.values
        is_whole = isinstance(values, list) and len(values) == len(batch) and not batch.is_partial
        if self._card.name in self._plan.parsed and is_whole:
            return values
        if self._format is None or self._format[0] is not batch.format:
            # A format keeps the decoder for one shape, and the rules have their own.
            self._format = batch.format, copy(batch.format)
        with suppress(ValueError, ArithmeticError):
            if only_tracked := self._format[1].decode_on_demand(batch.messages, self._shape):
                return list(only_tracked)
        return batch.format.decode(batch.messages)[0]

    def page(self, batch: Batch, run: str, warn: Callable[[str], None]) -> Page:
        card = self._card
        values: Sequence[Any] = [None] * len(batch)
        try:
            values = self._values(batch) if self._paths else values
        except AdapterError as error:
            # A format may need a schema registry, which a map that only forwards does without.
            warn(f"Some messages can be found only by their ids: {error}")
        messages, owners = batch.messages, None
        if isinstance(batch, GroupBatch):
            messages = [message for parts in batch.parts for message in parts]
            owners = [index for index, parts in enumerate(batch.parts) for _ in parts]
        ids, sums = ids_and_sums(messages)
        headers = None if batch.is_from_state else stated(messages, "headers")
        return Page(
            self._plan.name,
            card.name,
            bounded(str(card.endpoint)),
            run,
            "group" if owners else "retry" if batch.is_from_state else "source",
            {path: _column(values, path) for path in self._paths},
            Column(ids, owners if ids else []),
            sums,
            {
                index: bounded(str(own[REDRIVEN]))
                for index, own in enumerate(headers or ())
                if own and REDRIVEN in own
            },
            bounded(batch.work.name) if batch.work else None,
        )
