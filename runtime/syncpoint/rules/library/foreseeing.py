"""Finding, as a rule is compiled, a call that its written arguments make fail whatever the others are.

The function itself is asked, so it states its limits only once, and pays nothing for this at run time.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import localcontext
from typing import Any, NoReturn

from syncpoint.rules.arithmetic import EXACT
from syncpoint.rules.errors import RuleError, TooLarge, WrongKind
from syncpoint.rules.library.parameters import CONVERSIONS

_SAMPLES = ("UTC", "1", "", 1, 0, True, None, ["a"], [1], {"a": 1}, b"a", datetime(2024, 1, 1, tzinfo=UTC))


class _Depends(BaseException):
    """The function has looked at an argument that is not known yet. No function catches this."""


def _depends(*_: Any) -> NoReturn:
    raise _Depends


class _Unknown:
    """It can be passed on, and its methods can be called. Nothing can be decided by it."""

    def __getattribute__(self, name: str) -> Any:
        # `isinstance` asks for the class.
        return _depends() if name.startswith("__") else self

    def __call__(self, *arguments: Any, **named: Any) -> "_Unknown":
        return self

    __bool__ = __len__ = __iter__ = __contains__ = __getitem__ = __hash__ = __eq__ = __ne__ = _depends
    __str__ = __repr__ = __format__ = __int__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _depends


UNKNOWN: Any = _Unknown()


def certain_failure(
    function: Callable[..., Any], signature: inspect.Signature, arguments: Mapping[str, Any]
) -> Exception | None:
    """`arguments` are by parameter, converted, and UNKNOWN where they come from the data."""
    unknown = [name for name, value in arguments.items() if value is UNKNOWN]
    if len(unknown) == len(arguments):
        return None
    failure = _failure(function, arguments)
    is_refusal = isinstance(failure, RuleError) or (
        isinstance(failure, WrongKind) and failure.value is not UNKNOWN
    )
    if failure is None or isinstance(failure, TooLarge):
        # The map's limits decide what is too large.
        return None
    if not unknown:
        is_certain = is_refusal or type(failure) is ValueError
        return failure if is_certain and isinstance(failure, Exception) else None
    # `is` and `type()` cannot be watched, so real values must fail too.
    choices = {name: list(_samples(signature.parameters[name].annotation)) for name in unknown}
    errors = []
    for turn in range(max(map(len, choices.values()))):
        tried = {name: values[turn % len(values)] for name, values in choices.items() if values}
        if not isinstance(error := _failure(function, {**arguments, **tried}), Exception):
            return None
        errors.append(error)
    if is_refusal and isinstance(failure, Exception):
        return failure
    # Functions put the faults of the data in their own words. What Python says, it says of the call.
    is_alike = len(set(map(repr, errors))) == 1
    return errors[0] if is_alike and type(errors[0]) is ValueError else None


def _failure(function: Callable[..., Any], arguments: Mapping[str, Any]) -> BaseException | None:
    try:
        with localcontext(EXACT):
            function(**arguments)
    except (Exception, _Depends) as error:
        return error
    return None


def _samples(annotation: Any) -> Iterator[Any]:
    _, convert = CONVERSIONS.get(annotation, (None, lambda value: value))
    for sample in _SAMPLES:
        try:
            yield convert(sample)
        except (RuleError, WrongKind):
            continue
