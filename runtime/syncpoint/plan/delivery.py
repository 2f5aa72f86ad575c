"""What a crash can do to each pair of input and output, and where commit markers can help."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from syncpoint.plan.model import Delivery, Destination, Guarantee, Input, Link, Output

_REPEATS = "A crash after {output} commits and before {input} does repeats that commit's messages."
_HARMLESS = "A crash at any moment neither loses nor repeats a message."


@dataclass(frozen=True)
class Guarantees:
    map_name: str
    delivery: str | None
    inputs: Mapping[str, Input]
    outputs: Mapping[str, Output]

    @property
    def _bursts(self) -> bool:
        return any(card.bursts for card in self.inputs.values())

    def _root(self, output: Output) -> Input | None:
        """In a service, every message comes from the one request that it was built for."""
        served = next((card for card in self.inputs.values() if card.is_served), None)
        return served or self.inputs.get(output.root or "")

    def with_markers(self, link: Link) -> Link:
        marked = set()
        for end in link.destinations:
            source = self.inputs[end.owner] if end.is_error_queue else self._root(self.outputs[end.owner])
            if end.is_error_queue and self.inputs[end.owner].is_served:
                continue
            if source and source not in link.inputs and not self._why_no_markers(source, end):
                marked.add(source.name)
        if not marked:
            return link
        first = link.destinations[0]
        name = f"{self.map_name}.{first.owner}{'.errors' if first.is_error_queue else ''}"
        return replace(link, markers=name, marked=frozenset(marked))

    def pairs(self, links: Sequence[Link]) -> tuple[Delivery, ...]:
        return tuple(
            Delivery(source.name, output.name, *self._judge(source, output, output.end, links))
            for source in self.inputs.values()
            for output in self.outputs.values()
            if output.end
        )

    def is_demanded(self, pair: Delivery) -> bool:
        """Whether `delivery: exactly_once` covers the pair."""
        source, output = self.inputs[pair.input], self.outputs[pair.output]
        return self.delivery == "exactly_once" and output.delivers(source)

    def _judge(
        self, source: Input, output: Output, end: Destination, links: Sequence[Link]
    ) -> tuple[Guarantee, str, str]:
        if source.is_table:
            reason = f"{source.endpoint} is reference data, which is looked into and never delivered."
            return "at_least_once", reason, "A crash does nothing to it."
        if not source.commits:
            reason = f"{source.endpoint} is kept, so every run reads it from its start."
            return "at_least_once", reason, "After a crash, the next run writes again what had committed."
        if loss := self._why_lossy(source, output):
            return (
                "may_lose",
                loss,
                f"A crash or failure after {source.endpoint} commits loses its messages.",
            )
        repeats = _REPEATS.format(output=end, input=source.endpoint)
        if any(source in link.inputs and end in link.destinations for link in links):
            reason = f'One transaction on "{end.endpoint.resource}" covers both.'
        elif not output.is_fed_by(source):
            return "at_least_once", f'"{output.name}" does not read "{source.name}".', repeats
        elif obstacle := (
            self._why_calls_repeat(source, output) if output.service else self._why_no_markers(source, end)
        ):
            return "at_least_once", obstacle, repeats
        elif output.service:
            reason = "The decision to commit is recorded with the messages that it covers."
        else:
            reason = f"Commit markers in {end}'s own transaction record which messages it has."
        if not source.consumed:
            reason += " That holds until a run reads the file to its end: the next reads it anew."
        if self.delivery != "exactly_once":
            ends = [source.endpoint] if output.service else [source.endpoint, end.endpoint]
            doubts = [endpoint.capabilities.assumption for endpoint in ends]
            if source.endpoint.capabilities.identity == "some" and not reason.startswith("One transaction"):
                doubts.append("each message has an id. `delivery: exactly_once` rejects those without one")
            if doubt := next(filter(None, doubts), None):
                return "at_least_once", f"Exactly once only if {doubt.rstrip('.')}.", repeats
        return "exactly_once", reason, _HARMLESS

    def _why_lossy(self, source: Input, output: Output) -> str | None:
        name = f'"{source.name}"'
        if source.scope == "card":
            return f"{name} has adapter_scope: card, so it commits as soon as it is fetched."
        if source.settings.on_failure == "commit":
            return f"{name} has on_failure: commit, so a failed run consumes its messages too."
        if source.scope == "burst" and (output.scope == "map" or output.integral):
            return f'{name} commits after each burst, but "{output.name}" only when the run ends.'
        if source.scope == "burst" and not source.bursts and self._bursts:
            return f"{name} commits after the first burst, but every burst reads it."
        return None

    def _why_calls_repeat(self, source: Input, output: Output) -> str | None:
        if not output.joins_caller:
            return "The service commits each request before it replies."
        return self._why_unnamed(source, output)

    def _why_no_markers(self, source: Input, end: Destination) -> str | None:
        target = end.endpoint.capabilities
        if target.markers == "none":
            return f'"{end.endpoint.resource}" has no transaction that could hold a commit marker.'
        if end.card.on_success == "replace" and not source.marks_positions:
            return "Each run replaces the file, so a repeated run must write every message again."
        if obstacle := self._why_unnamed(source, None if end.is_error_queue else self.outputs[end.owner]):
            return obstacle
        if target.remote and self.delivery != "exactly_once":
            return f'`delivery: exactly_once` would allow commit markers on "{end.endpoint.resource}".'
        return None

    def _why_unnamed(self, source: Input, output: Output | None) -> str | None:
        """Why a record of a commit could not name the input messages behind it."""
        if not source.commits or source.endpoint.capabilities.identity == "none":
            return f"{source.endpoint} gives its messages no identity that a commit marker could name."
        if output and self._root(output) is not source:
            return (
                f'The messages of "{output.name}" do not each come from one message of "{source.name}", '
                "so only one native transaction over both could make it exactly once."
            )
        if output and self._bursts and not source.bursts and output.scope != "map" and not output.integral:
            return f'Every burst builds from the same messages of "{source.name}".'
        if self.delivery == "at_least_once":
            return "The map states delivery: at_least_once."
        if source.endpoint.capabilities.reuses_identities and self.delivery != "exactly_once":
            return f"{source.endpoint} may reuse keys. If it does not, state `delivery: exactly_once`."
        return None

    def covered(self) -> frozenset[str]:
        """The call cards whose decisions name the messages that they cover."""
        return frozenset(
            output.name
            for output in self.outputs.values()
            if (source := self._root(output))
            and output.service
            and not self._why_calls_repeat(source, output)
        )
