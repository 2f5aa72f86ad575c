"""Telling apart two messages that have the same identity, one after the other.

A row of a SQLite table can be consumed and then inserted again, key and all. The second is another payment,
so what is built from it needs other ids. Each row therefore gets a random salt, which the state keeps from
its first fetch until just before it is consumed. A lost salt gives a new id, so doubt ends in a repeat.
"""

import os
import time
from collections.abc import Iterable, Sequence

import msgspec

from syncpoint.plan.model import Input, Plan
from syncpoint.state.database import newer_format

_VERSION = 1
_KEPT_SECONDS = 30 * 86_400
"""Someone else may remove a row."""


class Salts:
    def __init__(self, plan: Plan, card: Input) -> None:
        self._database = plan.source.project.database
        self._key = f"salts/{plan.source.identity}/{card.endpoint.name}/"
        self._known: dict[str, tuple[bytes, float]] | None = None

    def _load(self) -> dict[str, tuple[bytes, float]]:
        if self._known is None:
            stored = self._database.read(self._key).get(self._key)
            version, known = msgspec.msgpack.decode(stored) if stored else (_VERSION, {})
            if version > _VERSION:
                raise newer_format("the state", version)
            self._known = {
                name: salt for name, salt in known.items() if salt[1] > time.time() - _KEPT_SECONDS
            }
        return self._known

    def _save(self, known: dict[str, tuple[bytes, float]]) -> None:
        self._database.write({self._key: msgspec.msgpack.encode((_VERSION, known)) if known else None})

    def of(self, identities: Sequence[str | None]) -> list[bytes]:
        known, new = self._load(), (os.urandom(8), time.time())
        salts = [known.setdefault(name or "", new)[0] for name in identities]
        with self._database.unsynced():
            self._save(known)
        return salts

    def forget(self, identities: Iterable[str | None]) -> None:
        if known := self._load():
            for name in identities:
                known.pop(name or "", None)
            self._save(known)
        # Another worker may have the table next.
        self._known = None
