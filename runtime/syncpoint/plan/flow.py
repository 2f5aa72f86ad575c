"""How each input's messages reach the outputs: one by one, as a total, or as a join."""

import re
from collections.abc import Mapping
from functools import cached_property

import msgspec

from syncpoint.plan.model import Input, Output
from syncpoint.rules import rejected_card
from syncpoint.transaction.model import Destination

_PLAIN_CHANGE = re.compile(r"\s*(?:insert|update|delete|merge|replace)\b", re.IGNORECASE)
_PLAIN_QUERY = re.compile(
    r"""\s*select\s+(?:\*|[\w"]+(?:\s*,\s*[\w"]+)*)\s+from\s+[\w".]+
    (?:\s+where\b(?:(?!\b(?:select|limit|offset|fetch)\b).)*)?[\s;]*""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


class Flow(msgspec.Struct, frozen=True, dict=True):
    inputs: Mapping[str, Input]
    outputs: Mapping[str, Output]
    ordering: str

    @cached_property
    def _roots(self) -> set[str | None]:
        """Acknowledgements are the same however the messages are divided."""
        return {output.root for output in self.outputs.values() if not output.acknowledges}

    def _whole(self, output: Output) -> set[str]:
        """The inputs from which the output reads more than one message at a time."""
        found: set[str] = {output.root or ""} if self.replaces_as_a_whole(output) else set()
        for card in output.cards.values():
            if card == output.driver and output.rules.only_loops:
                found |= self._whole(self.outputs[card]) if card in self.outputs else set()
            else:
                found |= self.outputs[card].needs if card in self.outputs else {rejected_card(card) or card}
        return found

    def replaces_as_a_whole(self, output: Output) -> bool:
        """With `replace_by`: whether each input record is one row, so a key's records must stay together."""
        root = self.inputs.get(output.root or "")
        if not (output.settings.replace_by and root) or root.is_queue:
            return False
        while output.rules.one_per_row and output.driver in self.outputs:
            output = self.outputs[output.driver or ""]
        return output.rules.one_per_row and not root.endpoint.capabilities.counts_tries

    def carriers(self, output: Output) -> list[Output]:
        """The cards that send values built from the output's `returning` columns."""
        reached = {output.name}
        for other in self.outputs.values() if output.settings.returning else ():
            if not reached.isdisjoint(other.cards.values()):
                reached.add(other.name)
        return [o for name, o in self.outputs.items() if name in reached and o is not output and o.sends]

    def carried_apart(self, output: Output) -> list[Output]:
        """The carriers that are outside the output's own transaction."""
        resource = output.end and output.end.endpoint.resource
        return [
            other
            for other in self.carriers(output)
            if not other.end or other.end.endpoint.resource != resource
        ]

    @cached_property
    def own_lookups(self) -> dict[str, list[Output]]:
        """The cards with `lookup_by` that see the map's own writes, each with the outputs that make them."""
        found: dict[str, list[Output]] = {}
        if not self.divisible or len(self._roots) > 1:
            return found
        for name, card in self.inputs.items():
            writers = [o for o in self.outputs.values() if card.settings.lookup_by and _writes_into(o, card)]
            if len({(o.scope, o.destination.endpoint.resource) for o in writers if o.destination}) == 1:
                found[name] = writers
        return found

    @cached_property
    def totalled(self) -> frozenset[str]:
        """The inputs that must be read whole, because a part would give a different result."""
        read = {name for output in self.outputs.values() if output.sends for name in self._whole(output)}
        return frozenset(name for name in read if not self.inputs[name].is_table)

    @cached_property
    def joined(self) -> dict[str, frozenset[str]]:
        """Each input that cards read only outside their `for`, with the inputs that they loop over."""
        found = {}
        for name, card in self.inputs.items():
            roots = {output.root for output in self.outputs.values() if output.sends and name in output.takes}
            if card.consumed and roots and not roots & {None, name}:
                found[name] = frozenset(filter(None, roots))
        return found

    @cached_property
    def divisible(self) -> bool:
        """Whether the outputs are the same however the messages are divided among commits."""
        roots = self._roots
        cards: list[Input | Output] = [*self.inputs.values(), *self.outputs.values()]
        return (
            None not in roots
            and not any(roots & self._whole(output) or output.integral for output in self.outputs.values())
            and all(name in roots for name, card in self.inputs.items() if card.commits or card.drives)
            and all(card.scope != "card" and card.settings.on_failure == "rollback" for card in cards)
            and not any(card.is_served for card in self.inputs.values())
        )

    @cached_property
    def sized(self) -> frozenset[str]:
        """The inputs whose fetches the engine sizes, since the map does not."""
        roots = self._roots
        cards = [card for name, card in self.inputs.items() if name in roots] if self.divisible else []
        free = [card for card in cards if self._may_size(card)]
        if any(card.bursts for card in self.inputs.values()):
            free = [card for card in free if card.bursts and (card.scope == "burst" or not card.is_queue)]
        elif len(free) < len(cards) or (any(card.is_queue for card in free) and not self._may_commit_early()):
            # An input that is fetched once would be seen again by each of the other's bursts.
            return frozenset()
        return frozenset(card.name for card in free)

    def _may_size(self, card: Input) -> bool:
        if {"quantity", "fetch_unit", "trigger"} & card.settings.model_fields_set or self.ordering == "chain":
            return False
        return not card.is_queue or (card.consumed and not card.claims)

    def _may_commit_early(self) -> bool:
        cards: list[Input | Output] = [*self.inputs.values(), *self.outputs.values()]
        ends = [output.destination for output in self.outputs.values() if output.destination]
        return not (
            any(c.scope == "map" and "adapter_scope" in c.settings.model_fields_set for c in cards)
            or any(card.commits and not card.is_queue for card in self.inputs.values())
            # A reader could think that such a file is finished.
            or any(
                end.endpoint.capabilities.joins_records and end.card.on_success != "append" for end in ends
            )
            # The run would never end.
            or any(_may_write(end, card) for end in ends for card in self.inputs.values() if card.consumed)
        )

    def reads_back(self, end: Destination) -> list[Input]:
        """The kept inputs that may see what `end` writes. A view can read any table of its database."""
        return [
            card
            for card in self.inputs.values()
            if not card.consumed and not end.is_error_queue and card.endpoint.server == end.endpoint.server
            if card.endpoint.capabilities.holds_rows or _may_write(end, card)
        ]

    def looked_up_and_written(self, output: Output) -> list[Input]:
        """The lookup tables that the output writes, and where later messages would see stale rows."""
        root, end = self.inputs.get(output.root or ""), output.destination
        if not (root and end) or root.settings.quantity == 1:
            return []
        if root.settings.fetch_unit == 1 and output.scope != "map":
            return []
        cards = (card for card in self.reads_back(end) if card.is_table and card.name not in self.own_lookups)
        return [card for card in cards if _writes_into(output, card)]

    def depends_on(self, end: Destination, other: Destination, surely: bool = False) -> bool:
        """Whether the output for `end` may depend on what an earlier run wrote to `other`."""
        needs = frozenset() if end.is_error_queue else self.outputs[end.owner].needs
        cards = [card for card in self.reads_back(other) if card.name in needs]
        if cards and surely and other.card.settings.get("statement"):
            return any(_writes_into(self.outputs[other.owner], card) for card in cards)
        return any(not surely or _may_write(other, card) for card in cards)


def shows_written_keys(card: Input, output: Output) -> bool:
    """Whether writing a row changes the lookup's result only for that row's own key."""
    key, settings = card.settings.lookup_by or (), output.settings
    # Otherwise a change could take a row away from the key that it had.
    fixed = settings.upsert or settings.replace_by
    if settings.statement or (fixed and not set([key] if isinstance(key, str) else key) <= set(fixed)):
        return False
    return not card.settings.query or bool(_PLAIN_QUERY.fullmatch(card.settings.query))


def _writes_into(output: Output, card: Input) -> bool:
    """Whether it names a table that the card reads. A procedure may write any."""
    end = output.destination
    if not end or not card.endpoint.capabilities.holds_rows:
        return bool(end and _may_write(end, card))
    if end.endpoint.server != card.endpoint.server:
        return False
    read = card.settings.query or card.endpoint.name.rpartition(".")[2]
    if statement := output.settings.statement:
        table = re.search(
            r'(?i)\b(?:into|update|from)\s+(?:only\s+|or\s+\w+\s+)?(?:[\w"]+\.)?"?(\w+)', statement
        )
        if not (table and _PLAIN_CHANGE.match(statement)):
            return True
        name = table[1]
    else:
        name = end.card.name.rpartition(".")[2]
    ending = "" if end.card.routed else r"(?!\w)"
    return bool(re.search(rf"(?i)(?<!\w){re.escape(name)}{ending}", read))


def _may_write(end: Destination, card: Input) -> bool:
    if end.endpoint.server != card.endpoint.server:
        return False
    name, read = end.card.name.casefold(), (card.settings.query or card.endpoint.name).casefold()
    if card.endpoint.capabilities.holds_rows:
        return bool(end.card.settings.get("statement")) or name.rpartition(".")[2] in read
    return read.startswith(name) if end.card.routed else read == name
