"""What a resource can do: facts about its server, and the protocols that its adapter implements."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from syncpoint.adapter.protocols import implements
from syncpoint.adapter.protocols.markers import MarkerLog, Markers
from syncpoint.adapter.protocols.partial_commits import PartialCommits
from syncpoint.adapter.protocols.replies import Replies
from syncpoint.adapter.protocols.savepoints import Savepoints


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a resource can do. The plan, `explain` and the conformance suite all rest on this being true."""

    kind: Literal["queue", "table", "file", "service"] = "queue"
    """A queue carries bytes with an id, key, headers and properties, and is consumed by default. A table
    holds rows, and a commit consumes the fetched ones unless the card keeps them. A file holds records, and
    is consumed whole or not at all. A service takes requests, cannot be read, and answers `Target.call`;
    data in its routed names is percent-encoded."""
    work: Literal["none", "resumable", "claimed"] = "none"
    """Whether a run reads one piece of `Work`. "resumable" is a named file, which can be read on from where
    an interrupted run stopped. "claimed" is the next of many, such as a file of a folder: it is consumed by
    default, and starts a run. For a file, `Message.position` is an integer that rises."""
    counts_tries: bool = False
    """The source itself keeps its messages' tries and failures, told through `Source.conclude`."""
    remote: bool = True
    """It is a server: markers there need `delivery: exactly_once`, and a lost session is worth reopening."""
    atomic: bool = False
    """One commit covers all sources and targets of a session, or none, even if the server crashes.
    Otherwise the engine opens only one card in each session."""
    transactional: bool = False
    """What is put stays invisible until the commit. Otherwise the engine puts only as it commits."""
    savepoints: bool = False
    """The session can stay open for a whole run and undo puts, so the engine puts at each burst.
    Otherwise it stages the messages itself, and calls only `vet` until the scope ends."""
    single_writer: bool = False
    """An open transaction that has written blocks every other session's writes."""
    partial_commit: bool = False
    """`Source.narrow` works."""
    identity: Literal["none", "some", "all"] = "none"
    """Which consumed messages `Source.identify` can name."""
    reuses_identities: bool = False
    """A later message can, by chance, get an earlier one's identity. A marker could then skip it, so
    markers are used only when the map demands them."""
    confirms_acks: bool = True
    """Once a commit returns, the consumed messages never come back."""
    markers: Literal["none", "exclusive", "shared"] = "none"
    """Whether `Session.markers` works, and whether several sessions can write one log."""
    carries_calls: bool = False
    """`Session.inbox` and `Session.replier` work, so its queues can be called and served."""
    most_held: int | None = None
    """The server's own limit on the messages that one transaction can hold."""
    creates_on_use: bool = False
    """A queue exists once it is named, so none is ever missing."""
    needs_map_name: bool = False
    """An input stores progress on the server under the map's name, so the map must state one."""
    card_settings: frozenset[str] = frozenset()
    """Which of the settings that adapters share, such as correlation_id or query, a card may state. An
    adapter's own are in `Adapter.source_settings` and `target_settings`."""
    assumption: str | None = None
    """Set while these capabilities depend on a server that `Adapter.discover` has not yet seen. It ends
    the sentence "Exactly once only if ...", and names the option that settles it."""
    caveat: str | None = None
    """What exactly once into it rests on, and no setting can change. `explain` adds these sentences."""
    may_repeat: str | None = None
    """How a crash of the run alone can repeat messages in spite of markers. `explain` then promises only at
    least once, and `delivery: exactly_once` still turns the markers on."""
    tombstones: bool = False
    """A null body deletes its key, so a body that rules make null is written as one."""
    answers_senders: bool = False
    """Each message's sender waits to hear its fate. Its sources are `answering.Answering`."""

    @property
    def keeps_messages(self) -> bool:
        """It stores each message apart, as bytes with an id, key, headers and properties."""
        return self.kind == "queue"

    @property
    def holds_rows(self) -> bool:
        """It stores values in columns, so no format applies, and a row can be looked up or changed."""
        return self.kind == "table"

    @property
    def joins_records(self) -> bool:
        """Messages are the records of one named stream of bytes, which is created, extended or replaced."""
        return self.kind == "file"

    @property
    def takes_requests(self) -> bool:
        """Each put is a request that cannot be recalled, and that gets an answer."""
        return self.kind == "service"

    @property
    def carries_bodies(self) -> bool:
        """Each message travels as a body of its own, with its id and headers."""
        return self.keeps_messages or self.takes_requests

    @property
    def consumes_by_default(self) -> bool:
        """What an input reads is gone after the commit, unless the card keeps it."""
        return self.keeps_messages or self.work == "claimed"

    def with_protocols_of(self, *parts: type) -> Self:
        """These facts, and what follows from the methods of a session, source and marker log class.

        It sets `savepoints`, `partial_commit`, `carries_calls` and `markers`. Where one of them depends on
        the server or on an option, state it instead.
        """

        def has(protocol: type, *methods: str) -> bool:
            return any(implements(part, protocol, *methods) for part in parts)

        markers = self.markers
        if markers == "none" and has(Markers, "markers"):
            if not has(MarkerLog, "read"):
                raise TypeError("name the session's MarkerLog class too: its `lock` says if it is shared.")
            markers = "shared" if has(MarkerLog, "lock") else "exclusive"
        return replace(
            self,
            savepoints=self.savepoints or has(Savepoints, "savepoint", "restore"),
            partial_commit=self.partial_commit or has(PartialCommits, "narrow"),
            carries_calls=self.carries_calls or has(Replies, "inbox", "replier"),
            markers=markers,
        )
