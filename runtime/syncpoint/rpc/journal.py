"""Records which services a caller has called. It must send them its decision until they confirm."""

import time
import uuid
from collections.abc import Collection, Mapping

import msgspec

from syncpoint.rpc.protocol import Calling, Event, at_caller
from syncpoint.state.database import Database
from syncpoint.state.presence import Presence
from syncpoint.transaction.codec import seal, unseal

_MOVE = "UPDATE syncpoint_calls SET state = ?, holder = ? WHERE txn = ?"


class RpcTransaction(msgspec.Struct, eq=False):
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    state: Calling = Calling.OPEN
    parent: str = ""
    """At a service: the caller's transaction, whose outcome this one follows."""
    began: float = msgspec.field(default_factory=time.time)
    deadline: float = 0
    """The latest deadline of its requests."""
    services: list[str] = []
    """The addresses that may have work staged, and have not confirmed a decision."""
    work: bytes = b""
    """Only from format version 1: a program's puts, until they have moved to a commit record."""
    due: float = 0
    """When to tell the services, or tell them again."""
    is_stored: bool = False
    servers: dict[str, str] = {}
    """By address, to find a service whose resource has been renamed."""
    patience: float = 0
    """How long to wait for a confirmation."""


class Journal:
    def __init__(self, database: Database, owner: str, presence: Presence) -> None:
        self._database, self._owner, self._presence = database, owner, presence

    def save(self, transactions: Collection[RpcTransaction]) -> None:
        """Store every field except the state, which only `step` changes."""
        holder = self._presence.name()
        new, old = [], []
        for t in transactions:
            details = seal([t.began, t.deadline, t.services, t.work, t.servers])
            if t.is_stored:
                old.append((t.due, details, t.id))
            else:
                new.append((t.id, self._owner, holder, t.state.value, t.parent, t.due, details))
        self._database.change(
            ("INSERT INTO syncpoint_calls VALUES (?, ?, ?, ?, ?, ?, ?)", new),
            ("UPDATE syncpoint_calls SET due = ?, details = ? WHERE txn = ?", old),
        )
        for transaction in transactions:
            transaction.is_stored = True

    def step(self, transactions: Collection[RpcTransaction], event: Event) -> None:
        """Apply the event durably. A transaction rolls back instead if another process took it over."""
        stored = {t.id: t for t in transactions if t.is_stored}
        after = {t.id: at_caller(t.state, event) for t in transactions}
        if stored:
            holder = self._presence.name()
            with self._database.exclusively():
                sql = "SELECT txn, state FROM syncpoint_calls WHERE txn IN ({})"
                known = dict(self._database.rows_in(sql, (), stored))
                for name, transaction in stored.items():
                    if transaction.state is Calling.OPEN and known.get(name) != Calling.OPEN:
                        after[name] = Calling.ROLLING_BACK
                self._move({name: after[name] for name in stored}, holder)
        for transaction in transactions:
            transaction.state = after[transaction.id]

    def _move(self, states: Mapping[str, Calling], holder: str) -> None:
        def those(wanted: Calling) -> list[tuple[str]]:
            return [(name,) for name, state in states.items() if state is wanted]

        self._database.change(
            (_MOVE, [(state.value, holder, name) for name, state in states.items()]),
            ("UPDATE syncpoint_covered SET committed = 1 WHERE txn = ?", those(Calling.COMMITTING)),
            ("DELETE FROM syncpoint_covered WHERE txn = ?", those(Calling.ROLLING_BACK)),
            ("DELETE FROM syncpoint_calls WHERE txn = ?", those(Calling.ENDED)),
        )

    def step_followers(self, parents: Collection[str], event: Event, holder: str) -> None:
        sql = "SELECT txn FROM syncpoint_calls WHERE owner = ? AND state = ? AND parent IN ({})"
        rows = self._database.rows_in(sql, (self._owner, Calling.FOLLOWING.value), parents)
        if followers := {name: at_caller(Calling.FOLLOWING, event) for (name,) in rows}:
            self._move(followers, holder)

    def adopt(self, known: Collection[str]) -> list[RpcTransaction]:
        """Take over and return the decided transactions that this process must announce, except `known`."""
        presence = self._presence
        sql = "SELECT txn, holder FROM syncpoint_calls WHERE owner = ? AND state <> ?"
        rows = self._database.rows(sql, (self._owner, Calling.FOLLOWING.value))
        holders = {holder for name, holder in rows if name not in known}
        free = {holder for holder in holders if presence.is_mine(holder) or presence.is_gone(holder)}
        if not free:
            return []
        me, adopted = presence.name(), []
        sql = "SELECT txn, state, due, details FROM syncpoint_calls WHERE owner = ? AND holder IN ({})"
        with self._database.exclusively():
            for name, state, due, details in self._database.rows_in(sql, (self._owner,), free):
                if name not in known and state != Calling.FOLLOWING:
                    began, deadline, services, work, *servers = unseal(details)[1]
                    state = at_caller(Calling(state), Event.OWNER_DIED)
                    adopted.append(
                        RpcTransaction(name, state, "", began, deadline, services, work, due, True, *servers)
                    )
            self._move({t.id: t.state for t in adopted}, me)
        return sorted(adopted, key=lambda transaction: transaction.began)


def unconfirmed(database: Database, owner: str) -> int:
    """How many of the owner's decisions some service has yet to confirm."""
    sql = "SELECT count(*) FROM syncpoint_calls WHERE owner = ? AND state IN (?, ?)"
    rows = database.rows(sql, (owner, Calling.COMMITTING.value, Calling.ROLLING_BACK.value))
    return int(rows[0][0]) if rows else 0
