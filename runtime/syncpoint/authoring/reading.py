"""Reading messages from a file or a peek, no further than they are needed, and changing nothing."""

import dataclasses
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from msgspec.structs import replace

from syncpoint.adapter import Format, Message
from syncpoint.adapter.wrapping import for_file, layers_of, unpacked
from syncpoint.admin.access import Reader, session_on
from syncpoint.engine.inputs.batch import Batches
from syncpoint.engine.outputs.burst import Burst
from syncpoint.failure import RunFailure
from syncpoint.formats import file_format, format_of
from syncpoint.formats.bodies import BodyFormat
from syncpoint.formats.registry import unwrapped
from syncpoint.plan.model import Input, Plan
from syncpoint.problems import Place
from syncpoint.testing.samples import messages_in
from syncpoint.transaction.participant import Participant

_PIECE = 500


class BadRequest(Exception):
    """The command cannot do what was asked. The text says why, and the way out."""


@dataclass(frozen=True)
class DataFile:
    path: Path
    name: str
    """As the user gave it."""


@dataclass(frozen=True)
class Stream:
    format: Format
    messages: Iterator[Message]
    name: str
    is_file: bool
    path: str | None = None
    """Of the file that rules take the messages to come from."""
    entry: Callable[[], str | None] = lambda: None

    def locate(self, message: Message, ordinal: int) -> str:
        if self.is_file and self.format.whole_file:
            return self.name
        if self.is_file and isinstance(self.format, BodyFormat):
            return f"{self.format.locate(Message(None, message.position))} of {self.name}"
        if isinstance(message.position, int) and not message.id:
            return f"line {message.position} of {self.name}"
        return f"{self.name}, id {message.id[:80]}" if message.id else self.name


def data_file(name: str, held: ExitStack) -> DataFile:
    """With "-" or a pipe, a copy of what comes, since some formats must seek."""
    path = Path(name)
    if name != "-" and (path.is_dir() or not path.exists()):
        raise BadRequest(
            f"{name} is a folder. Name a file." if path.is_dir() else f"there is no file {name}."
        )
    if name != "-" and path.is_file():
        return DataFile(path, name)
    copy = Path(held.enter_context(tempfile.TemporaryDirectory())) / path.name
    with copy.open("wb") as written:
        shutil.copyfileobj(sys.stdin.buffer if name == "-" else held.enter_context(path.open("rb")), written)
    return DataFile(copy, "standard input" if name == "-" else name)


@contextmanager
def content_of(file: DataFile, format: Format) -> Iterator[BinaryIO]:
    """What is inside the file's wrappers."""
    with ExitStack() as held:
        try:
            stream = held.enter_context(file.path.open("rb"))
            content = unpacked(layers_of(format), stream, file.name, held)[0]
        except OSError as error:
            raise BadRequest(f"{file.name} cannot be read: {error.strerror}.") from None
        yield content


def _records(file: DataFile, format: Format) -> Iterator[Message]:
    with content_of(file, format) as content:
        for batch in format.read(content, file.name):
            yield from batch


def file_stream(file: DataFile, format: Format, held: ExitStack) -> Stream:
    named, records = (named := for_file(format, file.path.name)), _records(file, named)
    held.callback(records.close)  # type: ignore[attr-defined]
    return Stream(named, records, file.name, True, file.path.name, cache(lambda: _entry_of(file, named)))


def _entry_of(file: DataFile, format: Format) -> str | None:
    """The name of the file inside an archive."""
    if not (layers := layers_of(format)):
        return None
    with ExitStack() as held:
        around = unpacked(layers[1:], held.enter_context(file.path.open("rb")), file.name, held)
        names = (layer.entry_name(packed) for layer, packed in zip(layers, around, strict=True))
        return next(filter(None, names), None)


def given_stream(card: Input, file: DataFile, held: ExitStack) -> Stream:
    """A file in place of an input. For a queue or a table, it is read as a test's `file` is."""
    own, name = card.source_card, file.path.name
    if card.endpoint.capabilities.joins_records:
        return file_stream(file, own.format_for(name) if own.format_for else own.format, held)
    kind, (bare, wrappers) = format_of(name), unwrapped(name)
    if wrappers:
        copy = Path(held.enter_context(tempfile.TemporaryDirectory())) / (bare or "content")
        with content_of(file, file_format(name)) as content, copy.open("wb") as written:
            shutil.copyfileobj(content, written)
        file = DataFile(copy, file.name)
    if own.format.json_bodies and kind and (lines := file_format(bare)).json_bodies and not lines.whole_file:
        # A line at a time, so that a large file costs nothing.
        return Stream(own.format, _records(file, lines), file.name, is_file=False)
    return Stream(own.format, iter(messages_in(file.path, own.format, Place(file.name))), file.name, False)


def open_source(plan: Plan, card: Input, facts: Mapping[str, Any], held: ExitStack) -> Participant:
    """As a dry run opens it: it can only be rolled back, and stores no progress."""
    if card.endpoint.capabilities.answers_senders:
        raise BadRequest(f'{card.endpoint} keeps no messages to look at. Give "{card.name}" a file.')
    settings = dict(card.source_card.settings)
    if parameters := settings.get("parameters"):
        built = parameters.rules.build({}, Burst(plan, {**facts, "burst": 0}, {}, {}, Batches(), 0), None)
        for fault in built.faults:
            raise RunFailure(f"{fault.place}: {fault.what.rstrip('.')}.{fault.hint}")
        [settings["parameters"]] = built.values
    endpoint = card.endpoint
    if endpoint.capabilities.assumption:
        plan.source.project.discover(endpoint.resource)
        endpoint = replace(endpoint, connector=plan.source.project.connector(endpoint.resource, Path()))
    session = held.enter_context(session_on(endpoint))
    session.add_source(
        card.name, dataclasses.replace(card.source_card, keep=True, resume=False, settings=settings)
    )
    return session


def peeked_stream(plan: Plan, card: Input, facts: Mapping[str, Any], held: ExitStack) -> Stream:
    session, own = open_source(plan, card, facts, held), card.source_card
    is_file = card.endpoint.capabilities.joins_records
    # With `resume` off, this only chooses the file or the bundle that a run would take next.
    work = session.ask(card.name, lambda source: source.claim(0)) if card.claims or is_file else None
    reader = Reader(session, card.name, own.most_held, plan.limits.held_size)

    def messages() -> Iterator[Message]:
        # A broker lends only so many at a time, and lending one can mark it as redelivered.
        left, size = own.most_held if card.is_queue else sys.maxsize, 1 if card.is_queue else _PIECE
        taken = 0
        while left and (work or not card.claims) and (piece := reader.take(min(size, left))):
            left, taken = left - len(piece), taken + len(piece)
            size = min(max(size, taken // 20), _PIECE)
            yield from piece

    is_claimed = card.endpoint.capabilities.work == "claimed"
    name = work.name if work and is_claimed and is_file else str(card.endpoint)
    stream = Stream((work and work.format) or own.format, messages(), name, is_file)
    return dataclasses.replace(stream, path=work.name, entry=work.entry) if work and is_file else stream


@dataclass(frozen=True)
class Choice:
    """Which messages the user wants to see."""

    limit: int | None = 10
    nth: Collection[int] = ()
    search: str | None = None

    def takes(self, ordinal: int, message: Message, format: Format) -> bool:
        if self.nth and ordinal not in self.nth:
            return False
        return self.search is None or self.search.casefold() in _searched(message, format).casefold()

    def is_met(self, chosen: int, ordinal: int) -> bool:
        if self.nth:
            return ordinal >= max(self.nth)
        return self.limit is not None and chosen >= self.limit

    def pick(self, stream: Stream) -> Iterator[tuple[int, Message]]:
        chosen = 0
        for ordinal, message in enumerate(stream.messages, 1):
            if self.takes(ordinal, message, stream.format):
                chosen += 1
                yield ordinal, message
            if self.is_met(chosen, ordinal):
                return


def _searched(message: Message, format: Format) -> str:
    """The body as it is and as rules see it, since it may be escaped or binary."""
    [value], _ = format.decode([message])
    parts = [message.id, message.key, message.headers, message.body, value]
    return "\n".join(_texts(parts))


def _texts(value: Any) -> Iterable[str]:
    if isinstance(value, Mapping | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(part)
    elif value is not None:
        yield value.decode(errors="replace") if isinstance(value, bytes) else str(value)
