"""What a card built from the good messages of a burst, kept while the bad ones are rejected.

Without it, one bad message would make the card build its whole burst twice.
"""

from collections.abc import Sequence
from itertools import accumulate, compress

import msgspec

from syncpoint.plan.model import Output, Plan
from syncpoint.rules import Built


class Salvage(msgspec.Struct, frozen=True):
    numbers: Sequence[int]
    """The input messages that it stands for. If the next pass has any others, it is of no use."""
    built: Built


def can_salvage(plan: Plan, output: Output) -> bool:
    """Whether what the card builds from one message is the same whichever others are in the burst."""
    rules, read = output.rules, output.cards.values()
    return (
        rules.only_loops
        and output.driver in plan.inputs
        and not (rules.counters or output.integral or plan.own_lookups)
        and all(
            name == output.driver or (name in plan.inputs and plan.inputs[name].is_table) for name in read
        )
    )


def salvaged(built: Built, numbers: Sequence[int]) -> Salvage | None:
    """`numbers` has the message of each of its items."""
    if any(fault.row is None or fault.drops_results for fault in built.faults):
        return None
    bad = {numbers[fault.row or 0] for fault in built.faults}
    is_good = [number not in bad for number in numbers]
    new_rows = list(accumulate(is_good, initial=0))
    kept = list(map(is_good.__getitem__, built.rows))
    return Salvage(
        list(compress(numbers, is_good)),
        Built(
            [],
            list(map(new_rows.__getitem__, compress(built.rows, kept))),
            built.values if all(kept) else list(compress(built.values, kept)),
            {name: list(compress(column, kept)) for name, column in built.extras.items()},
            [],
            built.bindings and list(compress(built.bindings, kept)),
        ),
    )
