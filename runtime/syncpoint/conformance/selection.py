"""Which cases apply to which capabilities."""

from collections.abc import Callable
from typing import TypeVar

from syncpoint.adapter import Capabilities

Condition = Callable[[Capabilities], bool]
CaseT = TypeVar("CaseT", bound=Callable[..., None])
GroupT = TypeVar("GroupT")

_conditions: dict[object, list[Condition]] = {}


def when(condition: Condition) -> Callable[[CaseT], CaseT]:
    def note(case: CaseT) -> CaseT:
        _conditions.setdefault(case, []).append(condition)
        return case

    return note


def each_when(condition: Condition) -> Callable[[type[GroupT]], type[GroupT]]:
    """A condition for every case of a class, on top of its own."""

    def note(group: type[GroupT]) -> type[GroupT]:
        for name, case in vars(group).items():
            if name.startswith("test_"):
                when(condition)(case)
        return group

    return note


def applies(case: object, capabilities: Capabilities) -> bool:
    return all(condition(capabilities) for condition in _conditions.get(case, ()))


def is_queue(can: Capabilities) -> bool:
    return can.kind == "queue"


def consumes_singly(can: Capabilities) -> bool:
    return can.kind in ("queue", "table")


def is_service(can: Capabilities) -> bool:
    return can.kind == "service"


def is_readable(can: Capabilities) -> bool:
    return can.kind != "service"
