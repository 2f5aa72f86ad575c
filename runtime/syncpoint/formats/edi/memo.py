"""The sets of a file nearly all have the same envelopes, so those are worked out once."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Latest(Generic[T]):
    """Calls a function, unless the arguments are those of the call before. Nobody may change its results."""

    def __init__(self, work: Callable[..., T]) -> None:
        self._work = work
        self._latest: tuple[tuple[Any, ...], T] | None = None

    def __call__(self, *arguments: Any) -> T:
        if (latest := self._latest) and latest[0] == arguments:
            return latest[1]
        result = self._work(*arguments)
        if all(map(is_text, arguments)):
            self._latest = tuple(map(_copy, arguments)), result
        return result


def is_text(value: Any) -> bool:
    """Numbers can be equal and yet be written differently."""
    return all(map(is_text, value.values())) if type(value) is dict else value is None or type(value) is str


def _copy(value: Any) -> Any:
    return {name: _copy(item) for name, item in value.items()} if type(value) is dict else value
