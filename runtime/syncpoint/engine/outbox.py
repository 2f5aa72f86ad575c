"""What one session is to write in its next commit."""

from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from syncpoint.adapter import Refused, Target
from syncpoint.engine.markers import Ledger
from syncpoint.engine.spool import Parcel, Spool
from syncpoint.plan.model import Destination


@dataclass
class Sent:
    """What the live session has been given."""

    messages: Counter[Destination] = field(default_factory=Counter)
    size: Counter[Destination] = field(default_factory=Counter)
    marks: dict[str, set[bytes]] = field(default_factory=dict)
    """By input."""
    redelivered: set[bytes] = field(default_factory=set)
    skipped: set[bytes] = field(default_factory=set)

    def add(self, other: "Sent") -> None:
        self.messages.update(other.messages)
        self.size.update(other.size)
        for source, marks in other.marks.items():
            self.marks.setdefault(source, set()).update(marks)
        self.redelivered |= other.redelivered
        self.skipped |= other.skipped


class Outbox:
    """Parcels are fresh until their burst is accepted, and can be taken back until then."""

    def __init__(self, folder: Path, ledger: Ledger | None, keeps_copy: bool) -> None:
        self._ledger = ledger
        self._keeps_copy = keeps_copy
        """False where parcels go straight to a session that is never reopened."""
        self._spool = Spool(folder)
        self.clear()

    def clear(self) -> None:
        self._spool.clear()
        self.fresh: list[Parcel] = []
        self.has_accepted = False
        self.delivered = 0
        """How many messages, from the first, a failed commit made durable all the same."""
        self.forget_sent()

    def forget_sent(self) -> None:
        self.sent, self._sent_fresh = Sent(), Sent()
        self._numbers = array("q")

    def __bool__(self) -> bool:
        return self.has_accepted or bool(self.fresh)

    def accept(self) -> None:
        for parcel in self.fresh if self._keeps_copy else ():
            self._spool.add(parcel)
        self.has_accepted = bool(self)
        self.sent.add(self._sent_fresh)
        self.take_back()

    def take_back(self) -> None:
        self.fresh, self._sent_fresh = [], Sent()

    def put_fresh(self, parcel: Parcel, targets: Mapping[Destination, Target]) -> None:
        """For a session with savepoints, which takes each burst as it comes."""
        self._numbers = array("q")
        self._put(parcel, targets, self._sent_fresh)

    def put_accepted(self, targets: Mapping[Destination, Target]) -> None:
        self.forget_sent()
        skip = self.delivered
        for parcel in self._spool:
            self._put(parcel, targets, self.sent, skip)
            skip = max(0, skip - len(parcel.messages))

    def refused(self, error: Refused) -> dict[int, str]:
        """Why, by the number of the input message, for a refusal of what was last put."""
        return {self._numbers[index]: why for index, why in error.reasons.items()}

    def delivered_counts(self) -> Counter[Destination]:
        counts: Counter[Destination] = Counter()
        left = self.delivered
        for parcel in self._spool if left else ():
            counts[parcel.destination] += min(left, len(parcel.messages))
            left = max(0, left - len(parcel.messages))
        return +counts

    def _put(self, parcel: Parcel, targets: Mapping[Destination, Target], sent: Sent, skip: int = 0) -> None:
        messages, numbers = parcel.messages, parcel.numbers
        repeats = self._ledger.known(parcel.redelivered) if self._ledger else set()
        if repeats or skip:
            kept = [i for i in range(skip, len(messages)) if not (repeats and parcel.marks[i] in repeats)]
            messages, numbers = [messages[i] for i in kept], [numbers[i] for i in kept]
        self._numbers.extend(numbers)
        if messages:
            targets[parcel.destination].put(parcel.name, messages)
        sent.messages[parcel.destination] += len(messages) + min(skip, len(parcel.messages))
        sent.size[parcel.destination] += parcel.size
        if parcel.marks:
            sent.marks.setdefault(parcel.source, set()).update(filter(None, parcel.marks))
            sent.redelivered |= parcel.redelivered
            sent.skipped |= repeats
