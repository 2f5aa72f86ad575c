"""Which cards settle together, through which sessions, and in what order.

Transactions are the author's view. Links are the engine's: since any failure fails the whole run, cards with
the same scope and `on_failure` always settle alike, so on an atomic resource they can share one session.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from msgspec.structs import replace

from syncpoint.plan.flow import Flow
from syncpoint.plan.model import CardGroup, Input, Link, Output
from syncpoint.problems import Problem
from syncpoint.transaction.model import Destination

_EARLIEST_FIRST = ("card", "burst", "map")


def group(cards: Sequence[Input | Output]) -> tuple[CardGroup, ...]:
    groups: list[list[Input | Output]] = []
    for card in cards:
        joined = next((members for members in groups if _joins(card, members[0])), None)
        if joined is None:
            groups.append([card])
        else:
            joined.append(card)
    return tuple(
        CardGroup(
            tuple(card.name for card in (first, *rest)),
            first.scope,
            first.settings.on_failure,
            first.settings.transaction_timeout,
        )
        for first, *rest in groups
    )


def _joins(card: Input | Output, first: Input | Output) -> bool:
    return (
        card.scope == first.scope != "card"
        and card.settings.on_failure == first.settings.on_failure
        and card.settings.card_mode in (None, first.settings.card_mode or "burst")
    )


def tell_twins_apart(outputs: Mapping[str, Output]) -> dict[str, Output]:
    """Markers identify a destination by address. Two cards may share one only if they commit together."""

    def commits_apart(one: Output, other: Output) -> bool:
        mine, theirs = one.destination, other.destination
        if one is other or not (mine and theirs and mine.endpoint.place == theirs.endpoint.place):
            return False
        ways = {(card.scope, card.settings.on_failure) for card in (one, other)}
        is_one_session = (
            mine.endpoint.capabilities.atomic and mine.endpoint.resource == theirs.endpoint.resource
        )
        return not (is_one_session and ways in ({("map", "rollback")}, {("burst", "rollback")}))

    return {
        name: replace(output, destination=replace(output.destination, twin=output.identity))
        if output.destination and any(commits_apart(output, other) for other in outputs.values())
        else output
        for name, output in outputs.items()
    }


def link(flow: Flow) -> list[Link]:
    """The sessions, in commit order."""
    inputs, outputs = flow.inputs, flow.outputs
    sessions: dict[Any, Link] = {}

    def add(card: Input | Output, end: Input | Destination) -> None:
        connector = end.endpoint.connector
        # A joined input may have to stay while the others are consumed.
        stays = isinstance(end, Input) and (
            not end.consumed or (end.name in flow.joined and not connector.capabilities.partial_commit)
        )
        shares = connector.capabilities.atomic and not stays
        boundary = card.name if card.scope == "card" else (card.scope, card.settings.on_failure)
        key = (boundary, connector.resource.name) if shares else end
        known = sessions.get(key) or Link(connector, card.scope, card.settings.on_failure, (), ())
        if isinstance(end, Input):
            sessions[key] = replace(known, inputs=(*known.inputs, end))
        else:
            sessions[key] = replace(known, destinations=(*known.destinations, end))

    for source in inputs.values():
        add(source, source)
    for output in outputs.values():
        if output.destination:
            add(output, output.destination)
    for source in inputs.values():
        if source.error_queue:
            add(source, source.error_queue)
    links = list(_one_joint_a_boundary(list(sessions.values()), flow))
    return sorted(links, key=lambda session: _commit_rank(session, links, flow))


def _depends_on(session: Link, other: Link, flow: Flow, surely: bool = False) -> bool:
    pairs = product(session.destinations, other.destinations)
    return session is not other and any(flow.depends_on(mine, theirs, surely) for mine, theirs in pairs)


def _gives_keys(session: Link, flow: Flow) -> bool:
    """Whether other sessions send columns that this one returns. The rows must then commit first."""
    return any(
        flow.carried_apart(flow.outputs[end.owner]) for end in session.destinations if not end.is_error_queue
    )


def _writes_for_others(session: Link) -> bool:
    """Whether it writes anything but the rejects of its own inputs."""
    own = {card.name for card in session.inputs}
    return any(not (end.is_error_queue and end.owner in own) for end in session.destinations)


def _one_joint_a_boundary(sessions: list[Link], flow: Flow) -> Iterator[Link]:
    """A session that reads and writes acknowledges its inputs when it commits, so it must commit after all
    other writes. Only one session in each scope can. Split each of the others into a reader and a writer.
    Also split a session that must write before another one."""
    taken: set[str] = set()
    # A failed run commits only the `commit` cards; the safe ones get the native transaction first.
    for session in sorted(sessions, key=lambda candidate: candidate.on_failure == "commit"):
        if not (session.inputs and _writes_for_others(session)):
            yield session
        elif (
            session.scope in taken
            or _gives_keys(session, flow)
            or any(_depends_on(session, s, flow, surely=True) for s in sessions)
        ):
            yield replace(session, inputs=())
            yield replace(session, destinations=())
        else:
            taken.add(session.scope)
            yield session


def _commit_rank(session: Link, links: Sequence[Link], flow: Flow) -> tuple[int, bool]:
    """Writes come before acknowledgements. Writes that cannot be prepared come first, since they may still
    fail. Within a rank, error queues come first, because a duplicate does least harm there. Outputs that the
    map reads back come last. Otherwise a second run might see them and build nothing for the other
    outputs."""
    capabilities = session.connector.capabilities
    if session.inputs:
        return (4 if _writes_for_others(session) else 5), False
    if _gives_keys(session, flow) and not any(_depends_on(s, session, flow, surely=True) for s in links):
        return -1, False
    if any(_depends_on(other, session, flow) for other in links):
        return 3, any(_depends_on(other, session, flow, surely=True) for other in links)
    rank = 0 if not capabilities.transactional else 1 if capabilities.remote else 2
    return rank, not all(end.is_error_queue for end in session.destinations)


def blocked_writers(links: Sequence[Link], cards: Mapping[str, Input | Output]) -> Iterator[Problem]:
    """Cards that would wait for ever on the map's own open transaction."""
    for open_link in links:
        if not (open_link.connector.capabilities.single_writer and open_link.destinations):
            continue
        for other in links:
            if other is open_link or other.connector.resource.name != open_link.connector.resource.name:
                continue
            sooner = _EARLIEST_FIRST.index(other.scope) < _EARLIEST_FIRST.index(open_link.scope)
            deletes_sooner = sooner and any(card.consumed for card in other.inputs)
            if open_link.scope != "card" and (other.destinations or deletes_sooner):
                yield Problem(
                    cards[open_link.destinations[0].owner].place,
                    f'"{other.connector.resource.name}" allows one writing transaction at a time. Give '
                    f"the cards for {' and '.join(sorted(map(str, (open_link, other))))} the same "
                    '"adapter_scope" and "on_failure".',
                )
