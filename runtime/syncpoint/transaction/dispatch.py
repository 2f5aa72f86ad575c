"""Decides which requests to start, for a service that accepts several at once.

Requests start in order, but each waits for the result of the previous request with the same key. After a
refusal, that key stays blocked, because the client may want to retry the refused message.
"""

import heapq
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat

import msgspec

from syncpoint.adapter import AdapterError, Message, OutcomeUnknown, Target
from syncpoint.adapter.contract import Sender
from syncpoint.failure import RunFailure
from syncpoint.transaction.markers import Marks
from syncpoint.transaction.model import NOBODY, Destination
from syncpoint.transaction.staging import GrowingMarks, OutputBatch, StagingBuffer

_SLICE = 0.25
"""Seconds between checks for a stop request."""
_MOST_WAITING, _WAITING_PER_VERDICT = 10_000, 64
"""How far to look ahead for a free key. The distance grows with the work done, so starting over is cheap."""
_ROUNDS_PAST_REFUSAL = 8
"""How long other keys continue after a refusal. The client then handles all refusals, and may end the run."""
_PER_NOTE = 512


class Errand(msgspec.Struct, eq=False):
    end: Destination
    name: str
    message: Message
    number: int
    """The number of the input message that it was built from, or NOBODY."""
    index: int
    batch: OutputBatch | None = None
    turn: int = 0


class Dispatch(ABC):
    """One card's requests. They outlive a session. After an exception, no request is in flight."""

    wants_replies = False
    holds_back = True
    """After a refusal, the other requests of that input message are not sent."""
    shuts_keys = True
    """After a refusal, later requests with the same key as any of those are not sent either."""

    def __init__(self, errands: Iterable[Errand], before_send: Callable[[], None]) -> None:
        self._errands, self._before_send = enumerate(errands), before_send
        self._ready: list[tuple[int, Errand]] = []
        """A heap, by turn."""
        self._flying: dict[int, Errand] = {}
        self._behind: dict[str | bytes, deque[Errand]] = {}
        """For each key with a request that is in flight or refused, the requests that wait behind it."""
        self._waiting = self._verdicts = self._since_refusal = 0
        self._is_recovering = False
        self.causes: dict[int, str] = {}
        """The cause of each refusal, by the number of the input message."""
        self.doubted: set[Errand] = set()
        """The requests whose outcome is unknown."""
        self.is_over = False

    @abstractmethod
    def _heard(self, verdicts: Sequence[tuple[Errand, Message | str]], is_well: bool) -> None:
        """Called before the next request starts. `is_well` is false if the refusals may mean an outage."""

    def _may_look_on(self, width: int) -> bool:
        return True

    def _may_go_on(self, width: int) -> bool:
        return True

    def advance(self, targets: Mapping[Destination, Target]) -> None:
        """Start the requests that may start, and collect the answers. Raises AdapterError and RunFailure.

        After an error, this sends one request alone, and waits for its result. So an outage gets the same
        number of tries as it would without concurrency.
        """
        [target] = targets.values()
        sender = target.sender
        assert sender is not None
        while True:
            errors: list[AdapterError] = []
            try:
                wait = self._start(sender)
            except RunFailure:
                self._drain(target, sender, errors)
                # A stop must not hide an unknown outcome. The wait before the retry sees the stop again.
                if self.doubted and errors:
                    raise _gravest(errors) from None
                raise
            if wait is None:
                self.is_over = True
                return
            self._collect(target, sender, wait, errors)
            if errors:
                self._drain(target, sender, errors)
                self._is_recovering = True
                raise _gravest(errors)
            if not self._is_recovering:
                return

    def _start(self, sender: Sender) -> float | None:
        """Returns how long to wait for answers, or None if all is done."""
        while not (self._is_recovering and self._flying) and self._has_ready(sender.width):
            self._before_send()
            if delay := sender.delay():
                return min(delay, _SLICE)
            turn, errand = heapq.heappop(self._ready)
            self._flying[turn] = errand
            self._since_refusal += bool(self.causes)
            sender.start(turn, errand.name, errand.message, self.wants_replies)
        return _SLICE if self._flying else None

    def _has_ready(self, width: int) -> bool:
        while True:
            if self._ready and self._is_held_back(self._ready[0][1]):
                _, dropped = heapq.heappop(self._ready)
                if not self.shuts_keys:
                    self._open_key(dropped.message.key)
            elif self._ready:
                return self._may_go_on(width) or bool(self.doubted)
            elif self._may_look_on(width) and (found := next(self._errands, None)):
                turn, errand = found
                errand.turn, key = turn, errand.message.key
                if key is not None and key in self._behind:
                    self._behind[key].append(errand)
                    self._waiting += 1
                    continue
                if key is not None:
                    self._behind[key] = deque()
                heapq.heappush(self._ready, (turn, errand))
            else:
                return False

    def _is_held_back(self, errand: Errand) -> bool:
        is_refused = errand.number in self.causes and errand.number != NOBODY
        return self.holds_back and is_refused and errand not in self.doubted

    def _collect(self, target: Target, sender: Sender, wait: float, errors: list[AdapterError]) -> None:
        verdicts = []
        for turn, result in sender.collect(wait):
            errand = self._flying.pop(turn)
            if result is None or isinstance(result, AdapterError):
                heapq.heappush(self._ready, (turn, errand))
                errors += [result] if result else []
                if isinstance(result, OutcomeUnknown):
                    self.doubted.add(errand)
                continue
            verdicts.append((errand, result))
            self.doubted.discard(errand)
            if isinstance(result, str):
                self.causes.setdefault(errand.number, result)
            if not (isinstance(result, str) and self.shuts_keys):
                self._open_key(errand.message.key)
        if verdicts:
            self._verdicts += len(verdicts)
            self._is_recovering = False
            self._heard(verdicts, not target.has_suspects)

    def _open_key(self, key: str | bytes | None) -> None:
        if key is not None and self._behind[key]:
            errand = self._behind[key].popleft()
            self._waiting -= 1
            heapq.heappush(self._ready, (errand.turn, errand))
        elif key is not None:
            del self._behind[key]

    def _drain(self, target: Target, sender: Sender, errors: list[AdapterError]) -> None:
        while self._flying:
            self._collect(target, sender, _SLICE, errors)


def _gravest(errors: Sequence[AdapterError]) -> AdapterError:
    error = next((error for error in errors if isinstance(error, OutcomeUnknown)), errors[0])
    if wait := max(getattr(each, "retry_after", 0) for each in errors):
        vars(error)["retry_after"] = wait
    return error


class CallDispatch(Dispatch):
    """Continues after a refusal, because the client rebuilds the burst each time it gets control back."""

    wants_replies = True

    def __init__(
        self,
        errands: Iterable[Errand],
        before_send: Callable[[], None],
        hear: Callable[[Mapping[int, Message | str]], None],
        holds_back: bool,
        shuts_keys: bool,
    ) -> None:
        super().__init__(errands, before_send)
        self._hear, self.holds_back, self.shuts_keys = hear, holds_back, shuts_keys

    def _heard(self, verdicts: Sequence[tuple[Errand, Message | str]], is_well: bool) -> None:
        self._hear({errand.index: verdict for errand, verdict in verdicts})


def _unsent(buffer: StagingBuffer) -> Iterator[Errand]:
    """Yield unsent requests in the order of their input messages, because one key can occur in several
    batches. Only the batches that are being read are in memory."""
    each_batch = [zip(repeat(batch), batch.each_unsent()) for batch in buffer.batches]
    places: Iterable[tuple[OutputBatch, int]] = chain(*each_batch)
    if any(batch.destination.card.routed for batch in buffer.batches):
        places = heapq.merge(*each_batch, key=lambda place: place[0].numbers[place[1]])
    loaded: dict[OutputBatch, tuple[Sequence[Message], int]] = {}
    for batch, index in places:
        if batch not in loaded:
            indexes = range(len(batch.numbers))
            last = next(i for i in reversed(indexes) if i not in batch.left_out and i not in batch.repeats)
            loaded[batch] = buffer.messages(batch, indexes), last
        messages, last = loaded[batch]
        if index == last:
            del loaded[batch]
        yield Errand(batch.destination, batch.name, messages[index], batch.numbers[index], index, batch)


class StagedDispatch(Dispatch):
    """An output's unsent messages. Each success is recorded at once, so a crash repeats only the requests
    that were in flight."""

    def __init__(
        self, buffer: StagingBuffer, before_send: Callable[[], None], note: Callable[[Sequence[Marks]], None]
    ) -> None:
        super().__init__(_unsent(buffer), before_send)
        self._note = note
        self._marks: dict[OutputBatch, GrowingMarks] = {}
        self._noted = 0
        for batch in buffer.batches:
            batch.unproven = batch.unproven or set()
        self._unproven = {batch for batch in buffer.batches if batch.unproven}

    def _may_look_on(self, width: int) -> bool:
        return self._waiting < min(_WAITING_PER_VERDICT * (width + self._verdicts), _MOST_WAITING)

    def _may_go_on(self, width: int) -> bool:
        return not self.causes or self._since_refusal < _ROUNDS_PAST_REFUSAL * (width - 1)

    def _heard(self, verdicts: Sequence[tuple[Errand, Message | str]], is_well: bool) -> None:
        taken = [errand for errand, verdict in verdicts if not isinstance(verdict, str)]
        while taken and is_well and self._unproven:
            self._unproven.pop().unproven = set()
        if self._noted >= _PER_NOTE:
            self._marks, self._noted = {}, 0
        for errand, verdict in verdicts:
            batch = errand.batch
            assert batch is not None and batch.unproven is not None
            if isinstance(verdict, str):
                batch.unproven.add(errand.number)
                self._unproven.add(batch)
                continue
            batch.deliver(errand.index)
            if marks := batch.marks:
                if batch not in self._marks:
                    self._marks[batch] = GrowingMarks(marks.source, marks.destination, [], work=marks.work)
                self._marks[batch].names.append(marks.names[errand.index])
        if taken:
            self._noted += len(taken)
            self._note(list(self._marks.values()))

    def doubted_indexes(self) -> dict[OutputBatch, Sequence[int]]:
        batches = {errand.batch for errand in self.doubted if errand.batch}
        return {batch: [each.index for each in self.doubted if each.batch is batch] for batch in batches}
