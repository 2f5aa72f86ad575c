"""Which cases apply to which capabilities."""

from collections.abc import Callable
from typing import TypeVar

from syncpoint.adapter import Capabilities

Condition = Callable[[Capabilities], bool]
CaseT = TypeVar("CaseT", bound=Callable[..., None])

_conditions: dict[object, Condition] = {}


def when(condition: Condition) -> Callable[[CaseT], CaseT]:
    def note(case: CaseT) -> CaseT:
        _conditions[case] = condition
        return case

    return note


def applies(case: object, capabilities: Capabilities) -> bool:
    return case not in _conditions or _conditions[case](capabilities)


def is_queue(can: Capabilities) -> bool:
    return can.kind == "queue"


def consumes_singly(can: Capabilities) -> bool:
    return can.kind != "file"
