"""What the engine tells an adapter about a resource and its cards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Final, Generic, Literal, TypeAlias, TypeVar

from syncpoint.adapter.message import Message
from syncpoint.adapter.options import ResourceOptions

OptionsT = TypeVar("OptionsT", bound=ResourceOptions)

Shape: TypeAlias = "dict[str, Shape] | list[Shape] | None"
"""The parts of a value that are needed: some fields of a mapping, the same of each in a list, or all."""


class Store(ABC):
    """Small durable records in the engine's state, which hosts may share. Calls raise Unavailable.

    Start each key with the adapter's name, and put a version in each value.
    """

    @abstractmethod
    def read(self, prefix: str) -> dict[str, bytes]:
        """The records whose keys start with this."""

    @abstractmethod
    def write(self, records: Mapping[str, bytes | None]) -> None:
        """Set them all, or none. None deletes a record."""

    @abstractmethod
    def lock(self, key: str) -> "Lock | None":
        """Take a lock that ends with its process, unless someone holds it."""


class Lock(ABC):
    @abstractmethod
    def verify(self) -> None:
        """Raise Unavailable if the lock has been lost, as with the connection to a shared state."""

    @abstractmethod
    def release(self) -> None: ...


@dataclass(frozen=True)
class Resource(Generic[OptionsT]):
    name: str
    options: OptionsT
    folder: Path
    """Where relative paths start: the project's folder, or for `file` the map's."""
    state: Path
    """The state folder. It may not exist yet."""
    store: Store | None = None
    """Always there when the engine made the resource."""


class RecordWriter(ABC):
    """Turns messages into the bytes of one file. It does no I/O."""

    escaped: int = 0
    """How many cells it has so far kept a spreadsheet from running as formulas."""

    @abstractmethod
    def write(self, messages: Sequence[Message]) -> bytes:
        """The bytes that add these records, after a header if one is due. Raises Refused."""

    @abstractmethod
    def ending(self) -> bytes:
        """What must follow the last record for the file to be whole. More records overwrite it."""


class RecordBatch(Sequence[Message]):
    """Records that follow each other in a file. See `Format.read`."""

    __slots__ = ("bookmark", "messages")

    def __init__(self, messages: Sequence[Message], bookmark: Callable[[int], dict[str, Any]]) -> None:
        self.messages, self.bookmark = messages, bookmark

    def __len__(self) -> int:
        return len(self.messages)

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)

    def __getitem__(self, index: Any) -> Any:
        return self.messages[index]


class Format(ABC):
    """A card's `format`, with its settings. Adapters for queues can ignore it: they carry bytes."""

    KEY_VALUE: Final = "key"
    """In `Message.request`: the value of a key that `decode` has read by its schema."""
    SHOWN: Final = "shown"
    """In `Message.request`: the value of a binary body, for people."""

    name: str
    content_type: str
    whole_file: bool
    """A file is read as one message."""
    tabular: bool
    """A file's records are rows: the reader sets `Message.value`, and the writer needs it."""
    json_bodies: bool = False
    """Each body is one JSON value, and a file's writer needs only the bodies."""
    gathers: bool = False
    """A file that is written from several messages reads back as one list of them."""
    untyped: bool = False
    """A number is only its digits, so it may read back as text."""
    unstructured: bool = False
    """A body is text or bytes, with no fields."""
    open_fields: bool = False
    """A record may have any fields, and they read back under the same names."""
    validates: bool = False
    """`decode` and `encode` check each message, as against a schema. No body may go past them."""
    binary: bool = False
    """People cannot read or write a body, so they deal in its value. On a queue, null is a null body."""
    has_key_schema: bool = False
    """`decode` reads the keys too, and `addressed` writes them."""

    def addressed(self, name: str, messages: Sequence[Message]) -> Sequence[Message]:
        """Encoded messages as they go to the queue of this name, such as with its schema's id. It changes
        nothing on any server. Raises Refused and other AdapterErrors."""
        return messages

    def name_fault(self, path: Sequence[str], appends: bool) -> str | None:
        """For `check`: why no message could have a field of this name. `path` has the names of the fields
        around it, and then its own. `appends` if the card adds to a file that may exist."""
        return None

    def examine(self, name: str) -> None:
        """For `doctor`: raise an AdapterError if a server lacks what is needed to write to this queue."""
        return

    def register(self, name: str, messages: Sequence[Message]) -> None:
        """For a target whose resource has a schema registry, as it vets and puts. So a dry run never
        comes here. Adds the schemas that `addressed` did not find, and puts their ids into the messages."""
        return

    def for_replies(self) -> "Format":
        """The format of the replies to requests in this one."""
        return self

    @abstractmethod
    def carries(self, other: "Format") -> bool:
        """Whether a body in the other format is already a body in this one."""

    @abstractmethod
    def decode(self, messages: Sequence[Message]) -> tuple[list[Any], dict[int, str]]:
        """A value for each message, typed by `fields`, and why by index for the unreadable (valued None).

        A message's own `value` is used where it is set. A null body reads as None.
        """

    def decode_on_demand(self, messages: Sequence[Message], shape: Shape) -> Sequence[Any] | None:
        """The values, each made anew whenever it is asked for, if the format can do that. They may lack what
        is outside the shape. One that is unreadable, or has another shape, raises ValueError or
        ArithmeticError. The engine then calls `decode`."""
        return None

    def glimpse(self, message: Message, bookmark: Mapping[str, Any] | None) -> Any:
        """For `track`: the untyped fields of a message that `decode` refuses, or None. `bookmark` is one of
        its file, if it came from one."""
        return None

    def escaped_in(self, values: Sequence[Any]) -> int:
        """How many cells `encode` keeps a spreadsheet from running as formulas."""
        return 0

    @abstractmethod
    def encode(self, values: Sequence[Any]) -> tuple[Sequence[bytes], dict[int, str]]:
        """A body for each value, and why by index for those that have none (given as b"")."""

    @abstractmethod
    def read(
        self, stream: BinaryIO, name: str, after: Mapping[str, Any] | None = None
    ) -> Iterator[RecordBatch]:
        """A file's records in small batches, none empty, in constant memory. Raises AdapterError for a
        hopeless file. The stream must stand at the file's start.

        `batch.bookmark(index)`, with an index from 0, marks the end of that record, readable or not. It is
        worked out only when asked for, at any time while the batch is kept, and does no I/O. It is a small
        dict that survives JSON and carries its own version; it may hold a header record of the file. Its
        "offset" says roughly how many bytes lie behind it, and the rest is private.

        Pass one as `after`, with a seekable stream of the same content, to get exactly the records that
        follow it, with the same positions and values. Whether the content is the same is for the caller to
        check. The reader seeks, except in XML and in encodings unlike ASCII (UTF-16, EBCDIC), where it
        skips forward. Raises AdapterError for a bookmark of another format or a newer version.
        """

    @abstractmethod
    def writer(self, existing: BinaryIO | None, single: bool) -> RecordWriter:
        """A writer for a new file, or one that goes on from the `existing` content. That stream is left
        where the new bytes belong."""


@dataclass(frozen=True)
class SourceCard:
    name: str
    """The address after the colon. The adapter applies the resource's `prefix`."""
    format: Format
    consumer: str
    """The map's name, for consumer groups and durable subscriptions."""
    keep: bool = False
    """The engine will only roll back: a peek, a dry run, `on_success: keep`. Create and change nothing."""
    resume: bool = False
    """The engine will `claim`, commit and `conclude`, so progress must be stored. With `keep`, that is
    all that may change."""
    restart: bool = False
    """The user asked to forget any stored progress and read from the top."""
    format_for: Callable[[str], Format] | None = None
    """Set if each claimed file's format follows its own name, in place of `format`."""
    retries: int = 0
    """For a source that counts tries itself."""
    fetch_unit: int | None = None
    quantity: int | None = None
    """The most that will be fetched before the session is closed. Read no further ahead than this."""
    most_held: int = 100_000
    """The most that will be held between two commits."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What the card states for its adapter. `CardSettings.of` reads the adapter's own."""
    commits_each_burst: bool = False
    """As a rule, a commit comes after each `fetch_unit`. A hint for how far to read ahead, not a limit."""


@dataclass(frozen=True)
class TargetCard:
    name: str
    """The address after the colon; if `routed`, only the literal start that all its names share."""
    format: Format
    routed: bool = False
    """`to` is a rule, so names come from message data and must not be trusted."""
    on_success: Literal["create", "create_on_content", "append", "replace"] = "create"
    single: bool = False
    """The card builds at most one message a run for each name."""
    work: str | None = None
    """The `Work.id` that the run reads. An earlier run with the same id was interrupted, and this one
    goes on from it: a file that it created or replaced is extended."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What the card states for its adapter. `CardSettings.of` reads the adapter's own."""
