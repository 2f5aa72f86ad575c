"""Reading one claimed file at a time, with a checkpoint at each commit.

A subclass says which file is next, and what becomes of one that is finished or has failed. A checkpoint is
stored before the file is handed out, says `at_end` before the file is put away, and is dropped only after
that. So a kill at any point repeats nothing but the commit in flight.
"""

import hashlib
import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import PurePath
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from syncpoint.adapter import (
    AdapterError,
    Failure,
    Format,
    Lock,
    Message,
    Resource,
    Source,
    SourceCard,
    Work,
)
from syncpoint.adapter.columns import column, set_each
from syncpoint.adapter.kit.batch_files.checkpoint import Checkpoint, go_on, load, store_of
from syncpoint.adapter.kit.batch_files.disk import explained
from syncpoint.adapter.kit.batch_files.local import LOCAL
from syncpoint.adapter.kit.batch_files.reading import Reading
from syncpoint.adapter.kit.batch_files.remote import RemoteStorage
from syncpoint.adapter.kit.batch_files.reservations import Reservations, note_on_file
from syncpoint.adapter.kit.batch_files.storage import Storage, changed_while_read
from syncpoint.adapter.wrapping import for_file, layers_of

Outcome = Literal["finished", "open", "failed"]
_SCAN = 1000


class Claim(msgspec.Struct):
    reading: Reading
    key: str
    checkpoint: Checkpoint
    lock: Lock | None
    was_read_before: bool
    held: ExitStack


class FileSource(Source):
    def __init__(self, resource: Resource[Any], card: SourceCard, storage: Storage = LOCAL) -> None:
        self.warnings: list[tuple[str, str]] = []
        self._resource, self._card, self._storage = resource, card, storage
        self._restart = card.restart
        self._claim: Claim | None = None
        self._reservations = None
        if isinstance(storage, RemoteStorage) and card.resume and not card.keep:
            self._reservations = Reservations(storage, store_of(resource))

    @abstractmethod
    def _take(self, wait: float) -> Claim | None:
        """Choose a file, and `_begin` it."""

    @abstractmethod
    def _finish(self, claim: Claim) -> Outcome:
        """Put away a consumed file whose records are all committed, and drop its checkpoint."""

    @abstractmethod
    def _set_aside(self, claim: Claim, reason: str) -> Outcome: ...

    def _origin(self, key: str) -> str | None:
        """What, besides the file itself, names new work at this checkpoint's key. None for a random name."""
        # With no ctime, a file that is sent again could not be told from the first.
        return key if self._storage.is_local else None

    # Claiming

    def claim(self, wait: float) -> Work | None:
        if not self._card.resume:
            self._let_go()
        self._claim = self._claim or self._take(wait)
        if self._claim is None:
            return None
        self._restart = False
        checkpoint = self._claim.checkpoint
        reading = self._claim.reading
        return Work(checkpoint.work_id, reading.name, checkpoint.verified, reading.format, reading.entry)

    def _format(self, name: str) -> Format:
        return for_file(self._card.format_for(name) if self._card.format_for else self._card.format, name)

    def _open(self, path: PurePath, name: str, held: ExitStack) -> Reading:
        """Raises OSError."""
        return held.enter_context(closing(Reading(path, name, self._format(name), self._storage)))

    def _lock(self, key: str, held: ExitStack) -> Lock | None:
        lock = store_of(self._resource).lock(key)
        if lock:
            held.callback(lock.release)
        return lock

    def _reserve(self, path: PurePath) -> str | None:
        """Keep other states off a locked file that is to be consumed. Returns who has it instead."""
        if self._reservations:
            # Many partners allow downloads and deletes in a folder, but no uploads.
            with suppress(PermissionError):
                return self._reservations.take(note_on_file(path), self._restart)
        return None

    def _release(self, path: PurePath) -> None:
        if self._reservations:
            self._reservations.release(note_on_file(path))

    def _begin(
        self,
        reading: Reading,
        key: str,
        lock: Lock | None,
        held: ExitStack,
        turn: str | None = None,
        also: Mapping[str, bytes | None] | None = None,
    ) -> Claim:
        """Go on from the checkpoint at `key`. The claim takes over what is `held`."""
        store = store_of(self._resource)
        stored = None if self._restart else load(store, key, Checkpoint)
        origin = self._origin(key) if self._card.resume and not self._restart else None
        checkpoint = replace(go_on(stored, reading, self._card.consumer, origin), aside=None, turn=turn)
        is_same_work = stored is not None and stored.lineage == checkpoint.lineage
        if stored and is_same_work and stored.edition != checkpoint.edition:
            reason = (
                f'"{reading.name}" changed after record {checkpoint.progress.records:,}, the last that was '
                "committed, and is read on from there. If a run died in the middle of a commit, that burst "
                "may repeat."
            )
            self.warnings.append(("file-changed", reason))
        reading.seek(checkpoint.progress)
        if self._card.resume:
            store.write({key: checkpoint.encode(), **(also or {})})
        return Claim(reading, key, checkpoint, lock, is_same_work or not self._card.resume, held.pop_all())

    def _begin_at_top(self, reading: Reading, held: ExitStack) -> Claim:
        """With no state at all."""
        # With the time, because next month's file may hold the very same payments, and they are new.
        facts = f"{reading.path.name}\0{reading.stamp.size}\0{reading.stamp.changed}\0"
        start, reading.keeps_sums = reading.file.read_at(0, 2**16), False
        lineage = hashlib.sha256(os.fsencode(facts) + start).hexdigest()[:32]
        return Claim(
            reading, "", Checkpoint(lineage=lineage, stamp=reading.stamp), None, True, held.pop_all()
        )

    def _claimed(self) -> Claim | None:
        if self._claim is None and not self._card.resume:
            self.claim(0)
        return self._claim

    def _save(self, claim: Claim, also: Mapping[str, bytes | None] | None = None, **changes: Any) -> None:
        checkpoint = replace(claim.checkpoint, **changes)
        if claim.lock and (also or checkpoint != claim.checkpoint):
            claim.lock.verify()
            store_of(self._resource).write({claim.key: checkpoint.encode(), **(also or {})})
        claim.checkpoint = checkpoint

    def _drop(self, claim: Claim, also: Mapping[str, bytes | None] | None = None) -> Outcome:
        if claim.lock:
            claim.lock.verify()
            store_of(self._resource).write({claim.key: None, **(also or {})})
        return "finished"

    def _keep(self, claim: Claim) -> Outcome:
        """Finish a file that stays where it is."""
        return self._drop(claim)

    def _let_go(self) -> None:
        claim, self._claim = self._claim, None
        if claim:
            claim.held.close()

    # Reading

    def fetch(self, limit: int, wait: float, room: int) -> Sequence[Message]:
        if (claim := self._claimed()) is None:
            return []
        messages = claim.reading.take(limit, room)
        if not messages:
            self._require_unchanged(claim)
        if claim.was_read_before:
            set_each(messages, "redelivered", [True] * len(messages))
        return messages

    def bookmark(self) -> dict[str, Any] | None:
        return self._claim.reading.first_bookmark if self._claim else None

    def entry(self) -> str | None:
        return self._claim.reading.entry() if self._claim else None

    def scan(self) -> Iterator[list[Message]]:
        if (claim := self._claimed()) is None:
            return
        name = claim.reading.name
        with ExitStack() as held:
            with explained(name, "read"):
                reading = self._open(claim.reading.path, name, held)
            if reading.stamp != claim.reading.stamp:
                raise changed_while_read(name)
            while messages := reading.take(_SCAN, float("inf")):
                yield list(messages)
        self._require_unchanged(claim)

    def note_verified(self) -> None:
        if self._claim:
            self._save(self._claim, verified=True)

    def identify(self, messages: Sequence[Message]) -> Sequence[str | None]:
        work_id = self._claim.checkpoint.work_id if self._claim else ""
        return [f"{work_id}:{position}" for position in column(messages, "position")]

    def backlog(self) -> int | None:
        claim = self._claimed()
        return claim.reading.estimate_rest() if claim else 0

    def verify(self) -> None:
        if self._claim and self._claim.lock:
            self._claim.lock.verify()
            self._require_unchanged(self._claim)

    def _require_unchanged(self, claim: Claim) -> None:
        before, now = claim.reading.stamp, claim.reading.current_stamp()
        if now != before and self._card.resume:
            raise changed_while_read(claim.reading.name)
        if now != before and now.size <= before.size:
            raise AdapterError(
                f'"{claim.reading.name}" was rewritten while it was being read. Run again, and have its '
                "producer write under another name and then rename."
            )

    # Settling

    def prepare(self) -> None:
        self.verify()
        if self._claim and self._card.resume:
            # The commit looks ahead too, and must not be the first to meet a fault there.
            self._claim.reading.is_at_end()

    def commit(self) -> None:
        if claim := self._claim:
            at_end = self._card.resume and claim.reading.is_at_end()
            self._save(claim, progress=claim.reading.progress(), at_end=at_end)

    def rollback(self) -> None:
        claim = self._claim
        if claim and claim.reading.records != claim.checkpoint.progress.records:
            claim.reading.seek(claim.checkpoint.progress)
            claim.was_read_before = True

    def conclude(self, failure: Failure | None) -> Outcome:
        try:
            self.rollback()
            return self._conclude(self._claim, failure) if self._claim else "finished"
        finally:
            self._let_go()

    def _conclude(self, claim: Claim, failure: Failure | None) -> Outcome:
        card, reading = self._card, claim.reading
        if card.keep or not card.resume:
            return "open" if failure else self._keep(claim)
        if reading.current_stamp() != reading.stamp or reading.file.is_being_written():
            # It is still being written: there is more to read, and half a line may be all that was wrong.
            return "open"
        if failure:
            inner = reading.name.lower().rsplit(".", len(layers_of(reading.format)))[0]
            if card.format_for and reading.format.name == "json" and not inner.endswith(".json"):
                reason = (
                    f'"{reading.name}" was read as JSON, as its extension names no format. State a "format".'
                )
                self.warnings.append(("unknown-extension", reason))
            failures = claim.checkpoint.failures + 1
            has_tries = failures <= card.retries
            self._save(claim, failures=failures if has_tries else 0, at_end=False)
            return "open" if has_tries else self._set_aside(claim, failure.reason)
        if not reading.is_at_end():
            return "open"
        self._save(claim, at_end=True)
        return self._finish(claim)

    def close(self) -> None:
        self._let_go()
