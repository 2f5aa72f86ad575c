"""The author's own functions: loading them, and keeping what they return within the rules' types."""

import decimal
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

from syncpoint.problems import MapError, Place, Problem
from syncpoint.rules.arithmetic import MOST_DIGITS, QUOTIENT, number, plain
from syncpoint.rules.errors import MOST_ITEMS, RuleError, check_items, cut, describe

_READY = frozenset({str, int, bool, bytes, type(None)})


def load_functions(
    path: Path, place: Place, read: Callable[[Path], bytes] = Path.read_bytes
) -> dict[str, Callable[..., Any]]:
    """The public functions that the module defines. `place` is where the map names it."""
    try:
        source = read(path)
    except OSError as error:
        raise MapError(
            [Problem(place, f"the functions in {path} cannot be read: {error.strerror}.")]
        ) from None
    module = ModuleType(f"syncpoint_functions_{crc32(bytes(path.resolve())):x}")
    module.__file__ = str(path)
    # Dataclasses look their module up here.
    sys.modules[module.__name__] = module
    try:
        with decimal.localcontext(QUOTIENT):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        raise MapError([_loading_problem(error, str(path))]) from None
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_")
        and callable(value)
        and not inspect.isclass(value)
        and inspect.isfunction(inspect.unwrap(value))
        and value.__module__ == module.__name__
    }


def _loading_problem(error: BaseException, file: str) -> Problem:
    if isinstance(error, SyntaxError) and error.filename == file:
        return Problem(Place(file, error.lineno or 1, error.offset or 1), f"{error.msg}.")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    place = Place(file, frames[-1].lineno or 1, (frames[-1].colno or 0) + 1) if frames else Place(file)
    return Problem(place, f"loading this module raised {_summary(error)}.")


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(cut(str(error), 200).split())}".rstrip(".: ")


def guard(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as a rule calls it."""
    code = getattr(inspect.unwrap(function), "__code__", None)

    getcontext, setcontext, fresh = decimal.getcontext, decimal.setcontext, QUOTIENT.copy

    def guarded(*arguments: Any, **named: Any) -> Any:
        outer = getcontext()
        try:
            # A copy, so that the function can divide and round as usual, and what it sets does not last.
            setcontext(fresh())
            value = function(*arguments, **named) if named else function(*arguments)
            return value if type(value) in _READY else _as_value(value)
        except (MemoryError, RuleError):
            raise
        except (Exception, SystemExit) as error:
            lines = [
                f" It was raised at {frame.f_code.co_filename}:{line}."
                for frame, line in traceback.walk_tb(error.__traceback__)
                if code and frame.f_code.co_filename == code.co_filename
            ]
            raise RuleError(f"the function {name} raised {_summary(error)}", "".join(lines[-1:])) from None
        finally:
            setcontext(outer)

    return guarded


def _as_value(value: Any) -> Any:
    """A list or mapping that needs no change is kept, because `meta` knows an item by its identity."""
    kind = type(value)
    if kind in _READY:
        return value
    if kind is Decimal and value.is_finite():
        if len(text := str(value)) < MOST_DIGITS and "E" not in text:
            return value
        number(value)
        return plain(value)
    if kind is dict:
        for key, part in value.items():
            if type(key) is not str or type(part) not in _READY:
                break
        else:
            return value
    match value:
        case float() | Decimal():
            exact = Decimal(repr(float(value)) if isinstance(value, float) else value)
            if not exact.is_finite():
                raise RuleError(f"it returned {exact}, which is not a finite number")
            number(exact)
            return plain(exact)
        case int():
            return int(value)
        case str():
            return str.__str__(value)
        case date() | time():
            return value
        case bytes() | bytearray():
            return bytes(value)
        case Mapping():
            mapping = {_as_value(key): _as_value(part) for key, part in value.items()}
            same = type(value) is dict and all(part is value.get(key) for key, part in mapping.items())
            return value if same else mapping
        case list() | tuple() | range() | Iterator():
            items = [_as_value(part) for part in islice(value, MOST_ITEMS + 1)]
            check_items(len(items))
            same = type(value) is list and all(new is old for new, old in zip(items, value, strict=True))
            return value if same else items
    raise RuleError(
        f"it returned {describe(value)}, which rules cannot use",
        " Return text, a number, a date, bytes, a list, a dict, a bool or None.",
    )
