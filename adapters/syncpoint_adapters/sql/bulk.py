"""Work on a whole column at a time, so that the loops run in C.

A shortcut takes a column only if it can see that every value is ordinary. Otherwise each value goes to the
column's `fit`, which alone refuses values and says why.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Context, Decimal, Inexact, InvalidOperation, Overflow, Subnormal
from itertools import repeat
from operator import itemgetter
from typing import Any

from syncpoint.adapter.kit.rows import named as named

Fit = Callable[[Any], Any]
Shortcut = Callable[[Sequence[Any], set[type]], Sequence[Any] | None]
"""Takes values other than None, and their types. Gives what the `fit` would, or None."""

_SHORTCUTS: dict[Fit, Shortcut] = {}
_FITS_A_FLOAT = Context(prec=15, Emin=-99, Emax=14, traps=[Inexact, InvalidOperation, Overflow, Subnormal])
_UNROUNDED = Context(prec=60, traps=[Inexact, InvalidOperation])


def with_shortcut(fit: Fit, shortcut: Shortcut) -> Fit:
    _SHORTCUTS[fit] = shortcut
    return fit


def fit_all(fit: Fit, values: Sequence[Any]) -> Sequence[Any]:
    """Raises Unfit."""
    types = set(map(type, values))
    if type(None) in types:
        fitted = iter(fit_all(fit, [value for value in values if value is not None]))
        return [None if value is None else next(fitted) for value in values]
    shortcut = _SHORTCUTS.get(fit)
    return (shortcut and values and shortcut(values, types)) or list(map(fit, values))


def integers(values: Sequence[Any], types: set[type]) -> Sequence[Any] | None:
    return values if types == {int} and min(values) >= -(2**63) and max(values) < 2**63 else None


def texts(
    values: Sequence[Any], types: set[type], forbidden: str = "", longest: int | None = None
) -> Sequence[Any] | None:
    if types != {str} or (longest is not None and max(map(len, values)) > longest):
        return None
    joined = "".join(values)
    try:
        joined.encode()
    except UnicodeEncodeError:
        return None
    return None if forbidden and forbidden in joined else values


def decimals(values: Sequence[Any], types: set[type], places: int | None = None) -> Sequence[Any] | None:
    if not types <= {int, Decimal}:
        return None
    numbers = list(map(Decimal, values)) if int in types else values
    if not all(map(Decimal.is_finite, numbers)):
        return None
    try:
        if places is not None:
            list(map(_UNROUNDED.quantize, numbers, repeat(Decimal((0, (1,), -places)))))
    except ArithmeticError:
        return None
    return numbers


def floats(values: Sequence[Any], types: set[type]) -> Sequence[Any] | None:
    """Any decimal of up to 15 digits reads back from a binary float."""
    if (numbers := decimals(values, types)) is None:
        return None
    try:
        list(map(_FITS_A_FLOAT.plus, numbers))
    except ArithmeticError:
        return None
    return list(map(float, numbers))


def for_days(fit: Fit) -> Fit:
    """A column of dates has few distinct values, so each is fitted once."""

    def shortcut(values: Sequence[Any], types: set[type]) -> Sequence[Any] | None:
        # Values of other types can be equal and yet be written differently.
        if not types <= {str, date}:
            return None
        fitted = {value: fit(value) for value in dict.fromkeys(values)}
        return list(map(fitted.__getitem__, values))

    return with_shortcut(fit, shortcut)


class Columns(Sequence[dict[str, Any]]):
    """Rows that are kept by column. They become dicts only if someone looks at them."""

    def __init__(self, values: Mapping[str, Sequence[Any]]) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    def __getitem__(self, index: Any) -> Any:
        picked = {name: column[index] for name, column in self.values.items()}
        return Columns(picked) if isinstance(index, slice) else picked

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(to_rows(self.values, list(self.values.values())))


def to_rows(names: Iterable[str], columns: Sequence[Sequence[Any]]) -> list[dict[str, Any]]:
    """There must be a name, and a column for each."""
    return named(list(names), zip(*columns, strict=True))


def to_columns(rows: Sequence[Any], places: Iterable[Any]) -> list[list[Any]]:
    """`places` are names or indexes, which every row must have."""
    return [list(map(itemgetter(place), rows)) for place in places]


def by_column(rows: Sequence[Any]) -> dict[str, list[Any]]:
    """Empty unless all are dicts with the same names."""
    if set(map(type, rows)) != {dict} or len(set(map(len, rows))) != 1:
        return {}
    try:
        return dict(zip(rows[0], to_columns(rows, rows[0]), strict=True))
    except KeyError:
        return {}
