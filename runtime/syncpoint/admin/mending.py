"""Redriving one message with a new body, and the record of what it held before."""

import codecs
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import structs

from syncpoint.adapter import TRUNCATED, AdapterError, Format, Message
from syncpoint.admin import records
from syncpoint.admin.errors import Outcome, Redrive
from syncpoint.admin.rejected import Chosen, header, ref_of
from syncpoint.admin.routes import Owner, Routes, Sender
from syncpoint.engine import rejects
from syncpoint.formats import DEFAULT_FORMAT, FormatOptions, make_format
from syncpoint.formats.compressed import says_gzip
from syncpoint.plan.addresses import BadAddress
from syncpoint.state.database import Database, newer_format
from syncpoint.transaction.model import Endpoint

_VERSION = 1
_PREFIX = "errors/mended/"
_LINE_FORMATS = ("csv", "jsonl", "json", "fixed", "lines")


class Mended(msgspec.Struct):
    at: datetime
    by: str
    queue: str
    ref: str
    id: str | None
    map: str
    card: str
    reason: str
    original: bytes | None
    body: bytes
    status: Literal["sent", "unconfirmed"] = "unconfirmed"
    """It is stored before the commit, and changed after it."""


def history(database: Database) -> list[Mended]:
    """The oldest first."""
    stored = [msgspec.json.decode(v, type=tuple[int, msgspec.Raw]) for v in database.read(_PREFIX).values()]
    if (newest := max((version for version, _ in stored), default=0)) > _VERSION:
        raise newer_format("the record of a mended message", newest)
    return [msgspec.json.decode(record, type=Mended) for _, record in stored]


def format_of(message: Message, routes: Routes, stated: str | None = None) -> Format:
    """That of the card which rejected it. Raises BadAddress."""
    if not stated and (owner := routes.owner(Sender.of(message))):
        return records.format_for(owner.card, message)
    return make_format(FormatOptions(stated or DEFAULT_FORMAT))


class Text:
    """A body as a person edits it, and the way back to bytes in its own encoding and line ends."""

    def __init__(self, message: Message, form: Format) -> None:
        """Raises BadAddress if editing could change what the person has not touched."""
        body = message.body or b""
        self._encoding = getattr(getattr(form, "options", None), "encoding", None) or "utf-8"
        try:
            text = body.decode(self._encoding)
            is_text = text.encode(self._encoding) == body and "\0" not in text
        except UnicodeError:
            text, is_text = "", False
        if form.binary or says_gzip(message) or not is_text:
            raise BadAddress(f"its body is not plain {codecs.lookup(self._encoding).name} text.")
        self._mark = "\ufeff" * text.startswith("\ufeff")
        self._line_end = "\r\n" if "\r\n" in text else "\r" if "\r" in text else "\n"
        self.text = text.removeprefix(self._mark).replace(self._line_end, "\n")
        if "\r" in self.text or self.encode(self.text) != body:
            raise BadAddress("its body has several kinds of line end.")

    def encode(self, text: str) -> bytes:
        text = self._mark + text.replace("\r\n", "\n").replace("\n", self._line_end)
        try:
            return text.encode(self._encoding)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise BadAddress(f"the character {character!a} cannot be written in {self._encoding}.") from None


class Mend(Redrive):
    def __init__(self, queue: Endpoint, routes: Routes, to: Endpoint | None, by: str) -> None:
        super().__init__(queue, routes, to)
        self._by, self._key = by, f"{_PREFIX}{time.time_ns():020}-{uuid.uuid4().hex[:8]}"
        self._remark = f"mended by {by}".encode(errors="replace").decode()

    def send(self, message: Message, body: bytes, stated_format: str | None = None) -> Outcome:
        """`message` is as a look found it. Raises BadAddress, with nothing moved, if the body is unfit."""
        if TRUNCATED in (message.headers or {}):
            raise BadAddress(
                "this message holds only the start of its record. Mend the record at its source."
            )
        self._body, self._was = self._checked(message, body, stated_format), message.body
        sender, reason = Sender.of(message), header(message, rejects.ERROR)
        facts = (str(self._queue), ref_of(message), message.id, sender.map, sender.card, reason)
        self._record = Mended(datetime.now(UTC), self._by, *facts, message.body, self._body)
        if not self.run(Chosen(refs=Counter([ref_of(message)]))).count:
            raise AdapterError("that message is no longer there. Someone may have taken it.")
        self._record.status = "sent"
        try:
            self._store()
        except AdapterError as error:
            raise AdapterError(
                f"the message was sent, but its record still says unconfirmed: {error}"
            ) from None
        return self.outcome

    def _checked(self, message: Message, body: bytes, stated_format: str | None) -> bytes:
        form, owner = format_of(message, self._routes, stated_format), self._routes.owner(Sender.of(message))
        is_record = owner is not None and owner.card.endpoint.capabilities.joins_records and not stated_format
        if is_record and form.name in _LINE_FORMATS and not (message.body or b"").endswith(b"\n"):
            # An editor ends a file with a line end, which is no part of a record.
            body = body.removesuffix(b"\n").removesuffix(b"\r")
        trial = [structs.replace(rejects.redriven_message(message), body=body)]
        if owner and is_record:
            trial = records.as_read(
                owner.card, form, trial, records.bookmark_of(message, form), message.body or b""
            )
        if faults := form.decode(trial)[1]:
            raise BadAddress(f"the new body cannot be read as {form.name}, so nothing was moved: {faults[0]}")
        return body

    def outgoing(self, message: Message) -> Message:
        return structs.replace(super().outgoing(message), body=self._body)

    def read_as(self, owner: Owner, form: Format, messages: Sequence[Message]) -> list[Message]:
        sent, bookmark = list(map(self.outgoing, messages)), records.bookmark_of(messages[0], form)
        return records.as_read(owner.card, form, sent, bookmark, self._was or b"")

    def meet_done(self) -> None:
        raise BadAddress("an interrupted redrive has run the map on this message. Redrive it to finish that.")

    def before_commit(self) -> None:
        """So that no crash can leave a changed message without its original."""
        self._store()

    def _store(self) -> None:
        self._routes.project.database.write({self._key: msgspec.json.encode([_VERSION, self._record])})
