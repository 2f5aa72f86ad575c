"""What the rule compiler is given, and what a compiled card gives back."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from syncpoint.adapter.cards import Shape
from syncpoint.problems import Place

if TYPE_CHECKING:
    from syncpoint.rules.definitions import Definitions


class Rule(msgspec.Struct, frozen=True):
    """An expression, without its leading `=`. `place` is where its first character stands."""

    text: str
    place: Place


def rejections_of(card: str) -> str:
    """The name under which rules read `rejected(card)`. No card can have it."""
    return f"rejected({card})"


def rejected_card(name: str) -> str | None:
    """The other way round."""
    return name[len("rejected(") : -1] if name.startswith("rejected(") else None


Template = Any
"""A Rule, a Repeat, a literal (None, bool, int, Decimal, str), or a list or dict of templates."""


class Repeat(msgspec.Struct, frozen=True):
    """A mapping of `for` and `body` inside a body: it builds a list."""

    each: Rule
    body: Template
    where: Rule | None = None
    let: Mapping[str, Template] = {}


class Absent:
    """The type of ABSENT, which tells a body that is not stated from `body: null`."""


ABSENT = Absent()


class SizeLimits(msgspec.Struct, frozen=True):
    """The settings of these names under `limits`."""

    message_size: int = 64 * 2**20
    held_size: int = 512 * 2**20


class CardRules(msgspec.Struct, frozen=True):
    """The rules of one output card. With neither `body` nor `set`, it forwards its innermost item."""

    name: str
    place: Place
    each: Rule | None = None
    where: Rule | None = None
    let: Mapping[str, Template] = {}
    body: Template = ABSENT
    set: Mapping[str, Template] | None = None
    extras: Mapping[str, Template] = {}
    """Whichever of "to", "key", "headers" and "properties" are built for each message."""
    limits: SizeLimits = SizeLimits()
    is_scratch: bool = False
    """Its values are only for later cards, so they may be larger than a message."""
    definitions: "Definitions | None" = None
    """The map's blocks and params."""


class Context(Protocol):
    """What the engine answers while a card is built."""

    @property
    def run(self) -> Mapping[str, Any]:
        """The value of the name `run`."""

    def meta_at(self, card: str, index: int, only: str | None = None) -> Mapping[str, Any]:
        """`meta` of the item at this index of a card's list. With `only`, one part is enough."""

    def number_at(self, card: str, index: int) -> int:
        """The same for all the items of a card that descend from one input message."""

    def meta_of(self, item: Any) -> Mapping[str, Any] | None:
        """`meta` of an item found by object identity; None if it is no card's item."""

    def concat(self, card: str, separator: str) -> str | bytes:
        """The card's bodies joined, as they came."""

    def next_number(self, name: str, start: int, row: int | None) -> int:
        """A counter's next number, for this index of `Built.items`."""


class Table(Protocol):
    """A card with `lookup_by`. It has no length and cannot be iterated. (`index_by` gives a plain dict.)"""

    def get(self, key: Any, default: Any, /) -> Any: ...


class Interrupt(BaseException):
    """Raised through a rule by the engine, as when a lookup's server is down. No rule catches it."""


class Fault(msgspec.Struct, frozen=True):
    """A rule failed. Shown as "{place}: {what} (message 7 of rabbit:orders).{hint}"."""

    row: int | None
    """The index in `Built.items` that was being built; None if the fault belongs to no item."""
    place: Place
    what: str
    """No full stop at its end. For reject() and fail(), the author's own text."""
    hint: str = ""
    """Empty, or sentences with a leading space."""
    fails_run: bool = False
    """The rule called fail()."""
    is_verdict: bool = False
    """The rule called reject() or fail(), so nothing was missing or wrong."""
    drops_results: bool = False
    """It passed a size limit, so what the card had built was thrown away."""


Binding = tuple[Any, dict[str, Any]]
"""What a value was built for: the innermost item of `for`, and all its variables by name."""


class Built(msgspec.Struct):
    """One card's work on one burst. A row that failed may have left some of its values."""

    items: list[Any]
    """What the first `for` clause went through; empty without `for`."""
    rows: list[int]
    """For each value, its index in `items`; empty without `for`."""
    values: Any
    """A list. The engine may put another sequence in its place."""
    extras: dict[str, list[Any]]
    """For each of `CardRules.extras`, one entry per value."""
    faults: list[Fault]
    """One for every failing row, found in a single pass; fail() ends the pass."""
    bindings: list[Binding] | None = None
    """For each value, if the card was built by `CompiledCard.binding_build`."""


Drain = Callable[[list[Any]], None]
"""Takes the values that were built so far, and empties the list."""


class Build(Protocol):
    def __call__(self, data: Mapping[str, Any], context: Context, drain: Drain | None = None) -> Built:
        """Takes each card that it reads, by name: a list, a dict or a Table. It changes none of them.

        `drain` is called between rows, and `Built.values` then has only what came after its last call.
        """


class CompiledCard(msgspec.Struct, frozen=True):
    build: Build
    driver: str | None
    """The card that the first `for` clause goes through, if it is just that card's name."""
    one_per_row: bool
    """`for` has one clause, so a row gives at most one value."""
    can_drain: bool
    """Every value is a new mapping, not text to write as it is, and no user's function can change it."""
    only_loops: bool
    """It does nothing with the driver's list but go through it."""
    streams: bool
    """It needs each of the driver's items only during that item's row, so they can be made as it goes."""
    shapes: Callable[[bool], Mapping[str, Shape]]
    """The parts of each card's items that it looks at, given whether it forwards only their bodies. Its
    faults are well explained only with whole items."""
    reads: frozenset[str]
    """Every card that a rule names."""
    parses: frozenset[str]
    """The cards whose items' content a rule needs. Going through a card, forwarding its items, and `meta`,
    `len` and `concat` of it need none; for a card not in here, the list may hold opaque placeholders."""
    uses_source: bool
    """A rule may read `meta(...).source`, `.item` or `.vars`."""
    uses_bindings: bool
    """A rule may read `meta(...).item` or `.vars`."""
    binding_build: Callable[[], Build]
    """Gives a `build` that also fills `Built.bindings`. It is compiled when first asked for."""
    rules: CardRules
    """What it was compiled from."""
    probed: Callable[[CardRules, Any], Build]
    """Compiles those rules again, with `Watched` templates in them and a `Probe`."""
    counters: frozenset[str]
    """The names that it gives `next_number`. Of one that is worked out: its literal start, and "*"."""
    to_prefix: str | None
    """If "to" is a rule: the literal text that every result starts with, perhaps empty."""
    lookups: Mapping[str, Callable[[Mapping[str, Any], Context], list[Any]]]
    """For each Table card: a guess at the keys that `build` will ask for, so that one query can fetch
    them. It never raises, calls none of the author's functions, and may miss keys."""
