"""What a crash can do to each pair of input and output, and where markers and a commit record can help."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product

import msgspec
from msgspec.structs import replace

from syncpoint.plan.flow import Flow
from syncpoint.plan.model import Delivery, Guarantee, Input, Link, Output, RecordReason, StateUse
from syncpoint.problems import Problem
from syncpoint.settings.models import Scope
from syncpoint.transaction.model import Destination

_REPEATS = "If a crash comes after {output} commits but before {input} commits, those messages repeat."
_HARMLESS = "A crash at any moment neither loses nor repeats a message."
_OTHERWISE_HARMLESS = "Apart from that, a crash neither loses nor repeats a message."
_REPEATS_SO = "A crash loses no message, and repeats messages only in those cases."
_BY_RECORD = " If the state is lost too, the interrupted commit is repeated."
_LATEST_FIRST = ("map", "burst", "card")


class Guarantees(msgspec.Struct, frozen=True, dict=True):
    map_name: str
    identity: str
    delivery: str | None
    flow: Flow
    state: StateUse

    @property
    def inputs(self) -> Mapping[str, Input]:
        return self.flow.inputs

    @property
    def outputs(self) -> Mapping[str, Output]:
        return self.flow.outputs

    @property
    def _bursts(self) -> bool:
        return any(card.bursts for card in self.inputs.values())

    def _root(self, output: Output) -> Input | None:
        """In a service, every message comes from the one request that it was built for."""
        served = next((card for card in self.inputs.values() if card.is_served), None)
        return served or self.inputs.get(output.root or "")

    # Markers

    def with_markers(self, links: Sequence[Link]) -> tuple[Link, ...]:
        marked = {link: self._marked(link) for link in links}
        logged = [
            link
            for link in links
            if marked[link] or self._totals(link, markers=True) or self._names_record(link)
        ]
        return tuple(
            replace(link, markers=self._log_name(link, logged), marked=marked[link])
            if link in logged
            else link
            for link in links
        )

    def _marked(self, link: Link) -> frozenset[str]:
        marked = set()
        for end in link.destinations:
            output = None if end.is_error_queue else self.outputs[end.owner]
            source = self._root(output) if output else self.inputs[end.owner]
            if source and source not in link.inputs and (output or not source.is_served):
                marked |= set() if self._why_no_markers(source, end) else {source.name}
        return frozenset(marked)

    def _names_record(self, link: Link) -> bool:
        """Whether the link gets markers that list its commit records. Output that used the state cannot
        be rebuilt, so without such markers recovery repeats a commit that may have succeeded."""
        waits_for_inputs = link.inputs and self.covering_scope and not self.state.holding
        ends = link.destinations if self.state and link.scope == self.state.scope else ()
        # A repeat in an error queue is not worth markers that only one worker can write.
        ends = tuple(end for end in ends if not (end.is_error_queue and link.connector.capabilities.remote))
        return not waits_for_inputs and any(not self._why_no_log(end) for end in ends)

    def _why_no_log(self, end: Destination) -> str | None:
        target = end.endpoint.capabilities
        if target.markers == "none":
            return f'"{end.endpoint.resource}" has no transaction that could store a commit marker.'
        if self.delivery == "at_least_once":
            return "The map states delivery: at_least_once."
        if target.remote and self.delivery != "exactly_once":
            return f'`delivery: exactly_once` would allow commit markers on "{end.endpoint.resource}".'
        return None

    def _log_name(self, link: Link, logged: Sequence[Link]) -> str:
        """Use only the map's name if that is unique, so that editing a card or a resource keeps the log."""

        def rank(each: Link) -> tuple[int, str]:
            return _LATEST_FIRST.index(each.scope), min(end.key.lstrip("!") for end in each.destinations)

        name = self.map_name if link.connector.capabilities.remote else self.identity
        server = link.destinations[0].endpoint.server
        rivals = sorted((each for each in logged if each.destinations[0].endpoint.server == server), key=rank)
        is_first = link.connector.capabilities.atomic and link is rivals[0]
        return name if is_first else f"{name}:{min(end.key for end in link.destinations)}"

    def _why_no_markers(self, source: Input, end: Destination) -> str | None:
        output = None if end.is_error_queue else self.outputs[end.owner]
        is_own = output is None or self._root(output) is source
        if end.endpoint.capabilities.markers == "none":
            return self._why_no_log(end)
        if output and is_own and end.card.on_success == "replace" and not self._goes_on(source, output):
            return "Each run replaces the file, so a repeated run must write every message again."
        if obstacle := self._why_unnamed(source, output) if is_own else self._why_not_covered(source, output):
            return obstacle
        return self._why_no_log(end)

    def _goes_on(self, source: Input, output: Output) -> bool:
        return source.marks_positions or output.name in self.continued

    @cached_property
    def continued(self) -> frozenset[str]:
        """The file outputs that a run resumes if the previous run was interrupted."""
        if not any(card.consumed and card.is_queue and not card.claims for card in self.inputs.values()):
            return frozenset()
        return frozenset(
            name
            for name, output in self.outputs.items()
            if (end := output.destination) and end.endpoint.capabilities.joins_records and not end.card.single
            if end.card.on_success != "replace"
            or (output.scope != "map" and self._bursts and not end.card.routed)
        )

    def why_unreliable(self, source: Input) -> str | None:
        """Why a message that looks like a redelivery cannot safely be skipped."""
        capabilities = source.endpoint.capabilities
        if capabilities.identity == "none":
            return f"{source.endpoint} gives its messages no identity, so a marker cannot list them."
        if self.delivery == "exactly_once":
            return None
        if capabilities.identity == "some":
            return (
                f"Exactly once only if each message of {source.endpoint} has an id of its own. If so, state "
                "`delivery: exactly_once`, which rejects those without one."
            )
        if capabilities.reuses_identities:
            return f"{source.endpoint} may reuse keys. If it does not, state `delivery: exactly_once`."
        return None

    def _why_unnamed(self, source: Input, output: Output | None) -> str | None:
        """Why a marker cannot identify the input message of each output message."""
        if not source.commits:
            return f"{source.endpoint} gives its messages no identity, so a marker cannot list them."
        if output and self._builds_again(source, output):
            return f'Every burst builds from the same messages of "{source.name}".'
        if self.delivery == "at_least_once":
            return "The map states delivery: at_least_once."
        return self.why_unreliable(source)

    def _builds_again(self, source: Input, output: Output) -> bool:
        return self._bursts and not source.bursts and output.scope != "map" and not output.integral

    # The commit record

    def _why_not_covered(self, source: Input | None = None, output: Output | None = None) -> str | None:
        """Why a commit record cannot cover all output of the input messages."""
        committing = [card for card in self.inputs.values() if card.commits]
        for card in ([source] if source else []) + committing:
            if obstacle := self._why_unnamed(card, None):
                return obstacle
        cards: list[Input | Output] = [*committing, *([output] if output else [])]
        ways = {(card.scope, card.settings.on_failure) for card in cards}
        if ways not in ({("map", "rollback")}, {("burst", "rollback")}):
            return (
                "Its messages do not each come from one input message, so it needs a commit record. "
                "For that, it and every input must have the same adapter_scope, and roll back on failure."
            )
        return None

    @cached_property
    def covering_scope(self) -> Scope | None:
        committing = [card for card in self.inputs.values() if card.commits]
        if not committing or committing[0].is_served or self._why_not_covered() or self.reruns:
            return None
        return committing[0].scope

    def covered_alone(self) -> frozenset[str]:
        """Processing these inputs again would draw numbers for outputs that markers then skip."""
        cards = [card for card in self.inputs.values() if self.state and card.commits]
        known = frozenset(card.name for card in cards if not self.why_unreliable(card))
        return known if self.flow.divisible or len(known) == len(cards) else frozenset()

    @cached_property
    def reruns(self) -> bool:
        """A web service refuses a message only after the calls are decided. If recovery rebuilds the
        commit from the stored replies, that message can still go to the error queue."""
        sending = [output for output in self.outputs.values() if output.end]
        calls = {output.name for output in sending if output.joins_caller}
        inserts = [o for o in sending if o.end and o.end.endpoint.capabilities.holds_rows]
        return (
            bool(calls and self.resumable() and not self.state)
            and calls <= self.replies_kept()
            and not any(self.flow.carried_apart(output) for output in sending)
            and all(output.root and not output.integral for output in sending)
            # A file's markers cannot distinguish our own duplicate row from a real conflict.
            and not any(self.inputs[o.root or ""].marks_positions for o in inserts if not o.settings.upsert)
        )

    def _totals(self, link: Link, markers: bool = False) -> list[str]:
        """The link's outputs that are totals of messages from another session."""
        return [
            end.owner
            for end in (link.destinations if link.scope == self.covering_scope else ())
            for source in self.inputs.values()
            if not end.is_error_queue and source.commits and source not in link.inputs
            if (output := self.outputs[end.owner]).is_fed_by(source) and output.root != source.name
            if not (markers and self._why_no_markers(source, end))
        ]

    def recorded(self, links: Sequence[Link]) -> dict[str, RecordReason]:
        """The outputs that need a commit record, with the reason. A service keeps its own records."""
        if any(card.is_served for card in self.inputs.values()):
            return {}
        reasons: dict[str, RecordReason] = {o.name: "call" for o in self.outputs.values() if o.joins_caller}
        for link in links:
            others = [end for other in links if other is not link for end in other.destinations]
            for end in (end for end in link.destinations if not end.is_error_queue):
                output = self.outputs[end.owner]
                sources = [card for card in self.inputs.values() if card.commits and output.is_fed_by(card)]
                # On a second run, a message would see its own write, such as a balance that it changed.
                sees_itself = any(output in self.flow.own_lookups.get(name, ()) for name in output.needs)
                is_apart = any(card not in link.inputs for card in sources)
                if (sees_itself and is_apart) or any(self.flow.depends_on(other, end) for other in others):
                    reasons[end.owner] = "read back"
                elif end.endpoint.capabilities.holds_rows and not (
                    output.settings.upsert or output.settings.replace_by
                ):
                    is_safe = all(card in link.inputs or card.name in link.marked for card in sources)
                    if not (is_safe if sources else all(other.is_error_queue for other in others)):
                        reasons[end.owner] = "insert"
            reasons |= dict.fromkeys(self._totals(link), "total")
        for output in (output for output in self.outputs.values() if output.destination):
            if output.reports:
                reasons[output.name] = "rejection"
            elif output.name in self.state.numbered - self.state.reserving:
                reasons.setdefault(output.name, "state")
        for output in self.outputs.values():
            # The record holds the returned columns with the rows, so that they get the same ones again.
            if apart := self.flow.carried_apart(output):
                reasons |= {each.name: "read back" for each in (output, *apart)}
        return reasons

    def doubtful_parts(self) -> Iterator[Problem]:
        """A part that is redelivered after a crash must not join its group twice."""
        for card in (self.inputs[name] for name in self.state.collecting - self.state.unique):
            if card.consumed and not (self.covering_scope or card.error_queue):
                message = (
                    "after a crash, a redelivered part would look like a new one. "
                    'Add "unique_by", or an "error_queue" for such parts.'
                )
                yield Problem(card.place, message)

    def overwritten_joins(self) -> Iterator[Problem]:
        """Only a map that states its delivery may run this risk."""
        for source, output in product(self.inputs.values(), self.outputs.values()):
            if self.delivery is None and (why := self._why_overwritten(source, output)):
                accept = "To run the risk, state `delivery: at_least_once`."
                yield Problem(output.place, f"after a crash, {why} {accept}")

    def replies_kept(self) -> frozenset[str]:
        """The call cards whose replies can be found again by their input messages."""
        return frozenset(
            output.name
            for output in self.outputs.values()
            if (source := self._root(output)) and output.service and not self._why_unnamed(source, output)
        )

    def resumable(self) -> frozenset[str]:
        """The web outputs for which the state records each accepted request."""
        return frozenset(
            output.name
            for output in self.outputs.values()
            if output.destination and output.destination.endpoint.capabilities.takes_requests
            if (source := self.inputs.get(output.root or "")) and (source.bursts or not self._bursts)
            if not source.is_served and not (source.consumed and self.why_unreliable(source))
        )

    # What `explain` says

    @cached_property
    def settle_early(self) -> frozenset[str]:
        """The inputs that the map lets commit before all their outputs have."""
        return frozenset(
            source.name
            for source in self.inputs.values()
            if source.commits and any(self._why_lossy(source, o) for o in self.outputs.values())
        )

    def pairs(self, links: Sequence[Link]) -> tuple[Delivery, ...]:
        """As far as the map decides them. See `as_promised`."""
        return tuple(
            Delivery(source.name, output.name, *self._judge(source, output, output.end, links))
            for source in self.inputs.values()
            for output in self.outputs.values()
            if output.end
        )

    def as_promised(self, pair: Delivery) -> Delivery:
        """With the repeats that no setting of the map can prevent."""
        output = self.outputs[pair.output]
        end = output.destination
        if pair.guarantee != "exactly_once" or end is None:
            return pair
        if repeats := end.endpoint.capabilities.may_repeat:
            return dataclasses.replace(
                pair,
                guarantee="at_least_once",
                reason=f"{repeats} Otherwise: {pair.reason}",
                crash=_REPEATS_SO,
            )
        return pair

    def is_demanded(self, pair: Delivery) -> bool:
        """Whether `delivery: exactly_once` covers the pair."""
        source, output = self.inputs[pair.input], self.outputs[pair.output]
        return self.delivery == "exactly_once" and output.delivers(source)

    def _judge(
        self, source: Input, output: Output, end: Destination, links: Sequence[Link]
    ) -> tuple[Guarantee, str, str]:
        if source.is_table:
            reason = f"{source.endpoint} is reference data: rules read it, but it is not delivered."
            return "at_least_once", reason, "A crash does nothing to it."
        if early := self._written_back_early(output, end):
            return "may_lose", early, f"After a crash between the two, {end} may never get some messages."
        if not source.commits:
            reason = f"{source.endpoint} is kept, so every run reads it from its start."
            return "at_least_once", reason, "After a crash, the next run repeats the committed output."
        if loss := self._why_lossy(source, output):
            return "may_lose", loss, f"A crash or failure after {source.endpoint} commits loses its messages."
        if overwritten := self._why_overwritten(source, output):
            return (
                "may_lose",
                overwritten,
                f"A crash can leave rows without the messages of {source.endpoint}.",
            )
        repeats, crash = _REPEATS.format(output=end, input=source.endpoint), _HARMLESS
        if output.settings.statement:
            repeats += " Their statement then runs twice."
        own = next((link for link in links if end in link.destinations), None)
        is_joint = own is not None and source in own.inputs
        is_keyed = source.name in self.state.unique and output.root == source.name and not output.reports
        if is_joint and self.state and not (self.covering_scope and not self.state.holding):
            why = self._why_no_log(end) or (None if is_keyed else self._why_not_covered())
            if why:
                return "at_least_once", f"The map's state commits first, with its own record. {why}", repeats
        if caveat := f" {end.endpoint.capabilities.caveat or ''}".rstrip():
            crash = _OTHERWISE_HARMLESS
        if is_keyed and not self.covering_scope and own and own.markers and end.card.on_success != "replace":
            reason = f"Each key is saved in a commit record, and a commit marker in {end} names that record."
            return "exactly_once", reason + caveat, crash + _BY_RECORD
        if is_joint:
            reason = f'One transaction on "{end.endpoint.resource}" covers both.'
        elif not output.is_fed_by(source):
            return "at_least_once", f'"{output.name}" does not read "{source.name}".', repeats
        elif obstacle := (
            self._why_calls_repeat(source, output) if output.service else self._why_no_markers(source, end)
        ):
            return "at_least_once", obstacle, repeats
        elif output.service:
            reason = "The decision to commit is recorded with the messages that it covers."
            crash += _BY_RECORD
        elif self._root(output) is source:
            reason = f"Commit markers in {end}'s own transaction record which messages it has."
        else:
            reason = f"The commit record has the output, and a commit marker in {end} names that record."
            crash += _BY_RECORD
        if not source.consumed:
            reason += " After a run has finished the file, the next run reads it again from the top."
        ends = [source.endpoint] if output.service else [source.endpoint, end.endpoint]
        doubts = [endpoint.capabilities.assumption for endpoint in ends if self.delivery != "exactly_once"]
        if doubt := next(filter(None, doubts), None):
            return "at_least_once", f"Exactly once only if {doubt.rstrip('.')}.", repeats
        return "exactly_once", reason + caveat, crash

    def _written_back_early(self, output: Output, end: Destination) -> str | None:
        for other in self.outputs.values():
            is_sooner = _LATEST_FIRST.index(other.scope) > _LATEST_FIRST.index(output.scope)
            is_sooner = is_sooner or (other.scope == output.scope == "card" and other.place < output.place)
            if is_sooner and other.destination and self.flow.depends_on(end, other.destination, surely=True):
                return f'"{other.name}" changes what "{output.name}" reads, and has an earlier adapter_scope.'
        return None

    def _why_overwritten(self, source: Input, output: Output) -> str | None:
        """A message that comes again is built without what was joined to it, and replaces its own row."""
        root = self._root(output)
        if (
            source.name not in self.flow.joined
            or source.name not in output.takes
            or not (root and root.consumed)
        ):
            return None
        is_apart = root.endpoint.resource != source.endpoint.resource
        replaces = output.settings.upsert or output.settings.replace_by
        if not (replaces and is_apart and (obstacle := self._why_unnamed(root, None))):
            return None
        return f'a repeat from "{root.name}" would replace its row without "{source.name}". {obstacle}'

    def _why_lossy(self, source: Input, output: Output) -> str | None:
        name = f'"{source.name}"'
        if source.scope == "card":
            return f"{name} has adapter_scope: card, so it commits as soon as it is fetched."
        if source.settings.on_failure == "commit":
            return f"{name} has on_failure: commit, so a failed run consumes its messages too."
        if source.scope == "burst" and ((output.scope == "map" and output.sends) or output.integral):
            return f'{name} commits after each burst, but "{output.name}" only when the run ends.'
        if source.scope == "burst" and not source.bursts and self._bursts:
            return f"{name} commits after the first burst, but every burst reads it."
        return None

    def _why_calls_repeat(self, source: Input, output: Output) -> str | None:
        if not output.joins_caller:
            return "The service commits each request before it replies."
        if self._root(output) is source:
            return self._why_unnamed(source, output)
        return self._why_not_covered(source, output)
