"""Bodies that are known to be lines, so that they are not checked, split or joined again."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any


class Lines(Sequence[bytes]):
    """None of them is blank or holds a line end. Give the text, or each line."""

    __slots__ = ("_count", "_each", "_size", "_text")

    def __init__(self, count: int, text: bytes | None = None, each: list[bytes] | None = None) -> None:
        self._count, self._text, self._each = count, text, each
        self._size = None if text is None else len(text) - count

    @classmethod
    def of(cls, each: list[bytes]) -> "Lines":
        return cls(len(each), each=each)

    @classmethod
    def joined(cls, parts: Sequence["Lines"]) -> "Lines":
        if all(part._each is None for part in parts):
            return cls(sum(map(len, parts)), b"".join([part.text for part in parts]))
        lines = cls.of(flattened(part.each for part in parts))
        lines._size = sum(part.size for part in parts)
        return lines

    @property
    def text(self) -> bytes:
        """With a line feed after each."""
        return b"\n".join([*self.each, b""]) if self._text is None else self._text

    @property
    def each(self) -> list[bytes]:
        if self._each is None:
            self._each, self._text = self.text.split(b"\n")[:-1], None
        return self._each

    @property
    def size(self) -> int:
        """Without the line feeds."""
        if self._size is None:
            self._size = sum(map(len, self.each))
        return self._size

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.each)

    def __contains__(self, line: object) -> bool:
        return line in self.each

    def __getitem__(self, index: Any) -> Any:
        return Lines.of(self.each[index]) if isinstance(index, slice) else self.each[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Lines) and self.each == list(other)

    def __repr__(self) -> str:
        return f"Lines({self.each!r})"


def flattened(parts: Iterable[Iterable[Any]]) -> list[Any]:
    whole: list[Any] = []
    for part in parts:
        whole += part
    return whole


def total_size(bodies: Sequence[bytes | None]) -> int:
    return bodies.size if isinstance(bodies, Lines) else sum(map(len, filter(None, bodies)))


def any_longer(bodies: Sequence[bytes], limit: int) -> bool:
    if isinstance(bodies, Lines) and bodies.size <= limit:
        return False
    return max(map(len, bodies), default=0) > limit
