"""The numbers that a format puts on its envelopes. They come from the counters of `next_number`.

A message for a queue has envelopes of its own. The messages of a file share theirs, so a number stands as
long as any message that shows it does.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from typing import Any

import msgspec

from syncpoint.adapter import AdapterError
from syncpoint.engine.control import RunContext
from syncpoint.engine.inputs.batch import Batch
from syncpoint.engine.inputs.tables import FailedInRule
from syncpoint.engine.state.changes import StateChanges
from syncpoint.engine.state.numbers import Draws, Numbers
from syncpoint.failure import RunFailure, resource_failure
from syncpoint.formats.exchange import Numbered
from syncpoint.plan.model import Output
from syncpoint.rules.errors import RuleError

_VERSION = 1
Pair = tuple[Any, int]
"""A counter, and one of its numbers."""
File = tuple[str, str]
"""An output's name, and the address that it writes to."""


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def stored(content: Any) -> bytes:
    return msgspec.json.encode([_VERSION, content])


def read_stored(context: RunContext, prefix: str) -> dict[str, tuple[bytes, Any]]:
    """Each record of the state under this prefix, with its content."""
    try:
        records = context.plan.source.project.database.read(prefix)
    except AdapterError as error:
        raise resource_failure("the state", error) from None
    decoded = {key: msgspec.json.decode(data) for key, data in records.items()}
    if any(version > _VERSION for version, _ in decoded.values()):
        raise RunFailure("the state was written by a newer Syncpoint. Upgrade Syncpoint.")
    return {key: (records[key], content) for key, (_, content) in decoded.items()}


@dataclass(eq=False)
class Stamps(Draws):
    """What one card drew for its envelopes in one burst."""

    files: list[File] = field(default_factory=list)
    """Empty unless the card writes files."""
    shown: dict[Pair, Sequence[int]] = field(default_factory=dict)
    """For each number in those, the rows that show it. After `belong_to`, their input messages."""
    is_unused: Callable[[Pair], bool] = lambda pair: False

    def belong_to(self, numbers: Sequence[int], batches: Iterable[Batch]) -> None:
        super().belong_to(numbers, batches)
        for pair, rows in self.shown.items():
            # A range keeps the memory of a long file flat.
            own = [numbers[row] for row in rows]
            span = range(own[0], own[0] + len(own))
            self.shown[pair] = span if own == list(span) else array("q", own)

    def no_longer_shown(self, numbered: frozenset[str]) -> Iterator[Pair]:
        """A number for each message that was to show it, and has ended up in none of these outputs."""
        uses = Draws(fates=self.fates, messages=[number for own in self.shown.values() for number in own])
        for (sequence, number), own in self.shown.items():
            uses.sequences += [sequence] * len(own)
            uses.numbers.extend([number] * len(own))
        return uses.undone(numbered)

    def undone(self, numbered: frozenset[str]) -> Iterator[Pair]:
        if not self.files:
            return super().undone(numbered)
        return filter(self.is_unused, zip(self.sequences, self.numbers, strict=True))


class OpenFiles:
    """The envelopes that a run's earlier commits, or those of the run that it resumes, have left open."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._prefix = f"envelope/{digest(context.plan.source.identity)}/"
        self._stored: dict[str, tuple[bytes, Any]] | None = None
        self._stale: dict[str, bytes] = {}
        """Those of other work, which the next commit drops."""

    def _key(self, file: File) -> str | None:
        """None if each commit has envelopes of its own: others may write to the file, or no run goes on."""
        output, work = self._context.plan.outputs[file[0]], self._context.work
        if work is None or output.scope != "burst" or output.settings.on_success == "append":
            return None
        return f"{self._prefix}{digest(work)}/{digest(output.identity, file[1])}"

    def get(self, file: File) -> Any:
        if (key := self._key(file)) is None:
            return None
        if self._stored is None:
            self._stored, own = read_stored(self._context, self._prefix), key.rpartition("/")[0]
            self._stale = {name: data for name, (data, _) in self._stored.items() if not name.startswith(own)}
        return self._stored.get(key, (None, None))[1]

    def changes(self, envelopes: dict[File, Any]) -> dict[str, tuple[bytes | None, bytes | None]]:
        """Each record as it was, and as it is to be."""
        changes: dict[str, tuple[bytes | None, bytes | None]] = {k: (v, None) for k, v in self._stale.items()}
        for file, envelope in envelopes.items():
            if key := self._key(file):
                changes[key] = (self._stored or {}).get(key, (None, None))[0], stored(envelope)
        return changes

    def committed(self, changes: dict[str, tuple[bytes | None, bytes | None]]) -> None:
        for key, (_, data) in changes.items() if self._stored is not None else ():
            if data and key.startswith(self._prefix) and self._stored is not None:
                self._stored[key] = data, msgspec.json.decode(data)[1]
            self._stale.pop(key, None)


class EnvelopeNumbers(Numbers):
    def __init__(self, context: RunContext, open_files: OpenFiles) -> None:
        super().__init__(context.plan.source.project.database, context.plan.state.numbered)
        self._open_files = open_files
        self._last: dict[File, dict[Stamps, Numbered]] = {}
        self._unused: set[Pair] = set()
        self._written: dict[str, tuple[bytes | None, bytes | None]] = {}
        self.records: dict[str, tuple[bytes | None, bytes | None]] = {}
        """More for the state to hold after this commit: each record as it was, and as it is to be."""

    def stamps(self) -> Stamps:
        stamps = Stamps(is_unused=lambda pair: pair in self._unused)
        self._draws[stamps] = None
        return stamps

    def stamp(
        self, stamps: Stamps, output: Output, values: Sequence[Any], addresses: Sequence[Any] | None
    ) -> tuple[list[Any], dict[int, str]]:
        """The values with their numbers, and why by index for those that can have none."""
        assert output.exchange is not None
        is_file = output.destination is not None and output.destination.endpoint.capabilities.joins_records
        whole, faults, rows = list[Any](), {}, dict[Pair, list[int]]()
        names = list(map(str, addresses or [""] * len(values)))
        while (index := len(whole)) < len(values):
            file = output.name, names[index]
            try:
                numbered = output.exchange.numbered(
                    values[index], partial(self._draw, stamps, index), is_file and self._before(file)
                )
            except FailedInRule as error:
                raise error.failure from None
            except (ValueError, RuleError) as error:
                faults[index] = str(error)
                whole.append(None)
                continue
            starts_one_file = is_file and not index and len(set(names)) == 1
            alike = output.exchange.numbered_alike(values, numbered) if starts_one_file else None
            whole += alike.value if alike else [numbered.value]
            if is_file:
                for name, number in numbered.shows:
                    if name in self._sequences:
                        rows.setdefault((self._sequences[name], number), []).extend(range(index, len(whole)))
                last = self._last.setdefault(file, {})
                stamps.files += [file] * (stamps not in last)
                last[stamps] = Numbered(None, (alike or numbered).envelope, numbered.shows)
        stamps.shown.update(rows)
        return whole, faults

    def _draw(self, stamps: Stamps, row: int, name: str) -> int:
        return self.draw(stamps, name, 1, row)

    def _before(self, file: File) -> Any:
        last = self._last.get(file)
        return next(reversed(last.values())).envelope if last else self._open_files.get(file)

    def give_back(self, all_draws: Iterable[Draws]) -> None:
        all_draws = list(all_draws)
        for stamps in (draws for draws in all_draws if isinstance(draws, Stamps)):
            for file in stamps.files:
                self._last[file].pop(stamps, None)
        super().give_back(all_draws)

    @property
    def has_changes(self) -> bool:
        return super().has_changes or bool(self.records) or any(self._last.values())

    def write(self) -> None:
        stamped = [draws for draws in self._draws if isinstance(draws, Stamps)]
        left = Counter[Pair]()
        for stamps in stamped:
            left.update({pair: len(own) for pair, own in stamps.shown.items()})
            left.subtract(stamps.no_longer_shown(self._numbered))
        self._unused = {pair for pair, count in left.items() if not count}
        super().write()
        envelopes = {}
        for file, last in (pair for pair in self._last.items() if pair[1]):
            numbered = next(reversed(last.values()))
            is_unused = any((self._sequences.get(name), n) in self._unused for name, n in numbered.shows)
            envelopes[file] = None if is_unused else numbered.envelope
        self._written = self._open_files.changes(envelopes) | self.records
        if self._written:
            self._database.write({key: new for key, (_, new) in self._written.items()})

    def revert(self) -> None:
        super().revert()
        if self._written:
            self._database.write({key: old for key, (old, _) in self._written.items()})
        self._written = {}

    def end(self) -> None:
        self._open_files.committed(self._written)


class ExchangingState(StateChanges):
    """For a map with such a format."""

    numbers: EnvelopeNumbers
    _open_files: OpenFiles | None = None

    def _start(self) -> None:
        if self._open_files:
            self.numbers.end()
        super()._start()
        self._open_files = self._open_files or OpenFiles(self._context)
        self.numbers = EnvelopeNumbers(self._context, self._open_files)
