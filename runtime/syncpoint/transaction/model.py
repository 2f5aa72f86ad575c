"""What a client gives the transaction core: destinations, sessions, and callbacks."""

import hashlib
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import msgspec

from syncpoint.adapter import Capabilities, SourceCard, TargetCard
from syncpoint.adapter.contract import Trust
from syncpoint.failure import RunFailure
from syncpoint.settings.project import Connector

NOBODY = -1
"""Replaces an input message's number, for output that was not built from one single message."""

_LOGIN_AND_OPTIONS = re.compile(r"(?<=://).*@|\?.*")


class Endpoint(msgspec.Struct, frozen=True, dict=True):
    connector: Connector
    name: str

    @property
    def resource(self) -> str:
        return self.connector.resource.name

    @property
    def capabilities(self) -> Capabilities:
        return self.connector.capabilities

    @cached_property
    def server(self) -> str:
        """Identifies the server, regardless of the resource's name and the login."""
        options = self.connector.resource.options
        where = f"{_LOGIN_AND_OPTIONS.sub('', options.url)}\0{options.prefix}"
        return hashlib.sha256(where.encode(errors="replace")).hexdigest()[:16]

    @property
    def place(self) -> str:
        return f"{self.server}:{self.name}"

    def __str__(self) -> str:
        return f"{self.resource}:{self.name}"


class Destination(msgspec.Struct, frozen=True, eq=False):
    """Where an output card or an error queue writes."""

    endpoint: Endpoint
    card: TargetCard
    owner: str
    """The output, or the input whose error queue this is."""
    is_error_queue: bool = False
    twin: str = ""
    """Distinguishes two destinations that have the same address but can commit separately."""

    @property
    def key(self) -> str:
        """The destination's name in commit markers. It contains no card name or resource name."""
        return f"{'!' * self.is_error_queue}{self.card.name}{self.twin and '#'}{self.twin}"

    @property
    def full_key(self) -> str:
        """The key for markers in the state, where the markers of all resources are stored together."""
        return f"{self.endpoint.server}:{self.key}"

    def __str__(self) -> str:
        return f"{self.endpoint}…" if self.card.routed else str(self.endpoint)


class SessionPlan(msgspec.Struct):
    connector: Connector
    sources: dict[str, SourceCard] = {}
    destinations: list[Destination] = []
    markers: str | None = None
    """The name of its marker log."""
    is_concurrent: bool = False
    """Other processes may write that log at the same time."""
    keeps_copy: bool = True
    """If false, a local session with savepoints keeps no copy of its output. It never has to resend it."""

    def __str__(self) -> str:
        resource = self.connector.resource.name
        sources = (f"{resource}:{card.name}" for card in self.sources.values())
        return ", ".join([*sources, *map(str, self.destinations)])


class Backoff(Protocol):
    def wait_or_give_up(self, failure: RunFailure, at_least: float = 0, is_service: bool = False) -> bool: ...
    def rewarded(self) -> None: ...


class Host:
    """A participant's callbacks to its client. The defaults suit a command, which never retries."""

    def step(self, name: str) -> None:
        """Marks a point where `crash-test` should kill the process."""

    def warn(self, code: str, message: str, may_fail: bool) -> None:
        """`may_fail` is false once it is too late to fail."""

    def backoff(self, started: float) -> Backoff | None:
        """How to retry after an outage, or None for no retry."""

    def before_send(self) -> None:
        """Called before each request to a service. Raise RunFailure to send no more."""

    def trust(self) -> Trust:
        """How far to trust a service's refusals when no later request has succeeded."""
        return "all"

    def verify_sources(self) -> None:
        """Raise RunFailure if the inputs of the staged output have been redelivered to another worker."""

    def target_card(self, end: Destination) -> TargetCard:
        return end.card


class MessagesRefused(Exception):
    def __init__(self, where: object, causes: Mapping[int, str]) -> None:
        self.causes = causes
        """The target's own error texts, by the number of the input message."""
        self.reasons = {number: f"{where} refused it: {why.rstrip('.')}" for number, why in causes.items()}
        super().__init__(next(iter(self.reasons.values())))
