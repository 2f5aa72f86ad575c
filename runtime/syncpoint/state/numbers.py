"""The project's counters, which `next_number` draws from."""

import json
from collections.abc import Iterable

import msgspec

from syncpoint.adapter import AdapterError
from syncpoint.state.database import Database

LARGEST = 10**18


class Counter(msgspec.Struct, frozen=True):
    next: int
    unused: tuple[int, ...] = ()
    """Lower numbers that a rejection returned too late for its own commit to reuse. They are used first."""


def _counter(upcoming: int, unused: str) -> Counter:
    return Counter(upcoming, tuple(json.loads(unused)))


def all_counters(database: Database) -> dict[str, Counter]:
    rows = database.rows("SELECT name, next, unused FROM syncpoint_numbers ORDER BY name")
    return {name: _counter(*rest) for name, *rest in rows}


def load_counter(database: Database, name: str) -> Counter | None:
    rows = database.rows("SELECT next, unused FROM syncpoint_numbers WHERE name = ?", [name])
    return _counter(*rows[0]) if rows else None


def store_counter(database: Database, name: str, counter: Counter | None) -> None:
    rows = [(name, counter.next, json.dumps(counter.unused))] if counter else []
    database.change(
        ("DELETE FROM syncpoint_numbers WHERE name = ?", [(name,)]),
        ("INSERT INTO syncpoint_numbers VALUES (?, ?, ?)", rows),
    )


def move_counter(database: Database, name: str, old: Counter | None, new: Counter | None) -> bool:
    """Change the counter, unless numbers were drawn since `old`. Keeps numbers that others have returned."""
    now = load_counter(database, name)
    if now is None or old is None:
        is_same, added = now is old, set[int]()
    else:
        is_same, added = (
            now.next == old.next and set(old.unused) <= set(now.unused),
            {*now.unused} - {*old.unused},
        )
    if is_same and new != old:
        store_counter(database, name, new and Counter(new.next, tuple(sorted(added.union(new.unused)))))
    return is_same


def _by_name(numbers: Iterable[tuple[str, int]]) -> dict[str, set[int]]:
    grouped: dict[str, set[int]] = {}
    for name, number in numbers:
        grouped.setdefault(name, set()).add(number)
    return grouped


def add_unused(database: Database, numbers: Iterable[tuple[str, int]]) -> None:
    """Return numbers to their counters, as pairs of name and number. This needs no claim on a counter."""
    for name, own in _by_name(numbers).items():
        if now := load_counter(database, name):
            unused = {number for number in own if number < now.next}.union(now.unused)
            store_counter(database, name, Counter(now.next, tuple(sorted(unused))))


def take_unused(database: Database, numbers: Iterable[tuple[str, int]]) -> None:
    """Undo `add_unused`. Raises AdapterError if it is too late."""
    for name, own in _by_name(numbers).items():
        now = load_counter(database, name)
        if now is None or not own <= set(now.unused):
            raise AdapterError(f'the counter "{name}" has already reused these numbers.')
        store_counter(database, name, Counter(now.next, tuple(sorted(set(now.unused) - own))))
