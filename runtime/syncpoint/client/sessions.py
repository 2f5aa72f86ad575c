"""A program's puts and gets, in one session for each unit of commit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b

from syncpoint.adapter import AdapterError, MarkerLog, Message, Source, Target
from syncpoint.admin.access import adding_card, for_target, peeking_card, review
from syncpoint.plan.model import Endpoint
from syncpoint.rpc.packing import Addressed
from syncpoint.settings.project import Connector, Project

_MARKER_LOG = "syncpoint.programs"


class Unit:
    """What one native commit covers."""

    def __init__(self, connector: Connector) -> None:
        self.connector = connector
        self.session = connector.adapter.open(connector.resource)
        self.sources: dict[str, Source] = {}
        self.targets: dict[str, Target] = {}
        self.puts: list[Addressed] = []
        self.got: list[str] = []
        """A name for each message that it holds: empty if the message has no identity."""
        self._log: MarkerLog | None = None
        self._is_put = False

    def __str__(self) -> str:
        return ", ".join(f"{self.connector.resource.name}:{name}" for name in {*self.sources, *self.targets})

    def put(self, endpoint: Endpoint, message: Message) -> None:
        if endpoint.name not in self.targets:
            review(endpoint, card := adding_card(endpoint))
            self.targets[endpoint.name] = self.session.target(card)
        target = self.targets[endpoint.name]
        target.vet(endpoint.name, for_target(target, [message]))
        # In place of a card: what its unit of commit is for.
        place = endpoint.resource if endpoint.capabilities.atomic else str(endpoint)
        self.puts.append(Addressed(place, str(endpoint), message))

    def get(self, endpoint: Endpoint, project: Project, wait: float) -> tuple[Message, str] | None:
        """The next message, with its name."""
        if endpoint.name not in self.sources:
            review(endpoint, card := replace(peeking_card(endpoint), keep=False))
            self.sources[endpoint.name] = self.session.source(card)
        source = self.sources[endpoint.name]
        for message in source.fetch(1, wait, project.settings.limits.held_size):
            [identity] = source.identify([message])
            known = f"{endpoint}\0{identity}".encode(errors="surrogatepass")
            self.got.append("" if identity is None else blake2b(known, digest_size=16).hexdigest())
            return message, self.got[-1]
        return None

    def prepare(self) -> None:
        """Do what can fail, where that shows nothing."""
        for source in self.sources.values():
            source.verify()
        if self.connector.capabilities.transactional:
            self._put_all()

    def _put_all(self) -> None:
        if not self._is_put:
            by_name: dict[str, list[Message]] = {}
            for _, address, message in self.puts:
                by_name.setdefault(address.partition(":")[2], []).append(message)
            if self.connector.capabilities.savepoints:
                self.session.savepoint()
            for name, messages in by_name.items():
                self.targets[name].put(name, for_target(self.targets[name], messages))
            self.session.prepare()
        self._is_put = True

    def commit(self, marker: str | None) -> None:
        """With a marker, a local queue space takes the puts only once, however often they are committed."""
        capabilities = self.connector.capabilities
        if marker and self.puts and capabilities.markers == "shared" and not capabilities.remote:
            self._log = self._log or self.session.markers(_MARKER_LOG)
            self._log.lock()
            if marker in self._log.read(everything=True):
                return self.session.rollback()
            self._put_all()
            self._log.write({marker: b"1"}, ())
        self._put_all()
        return self.session.commit()

    def drop_marker(self, marker: str) -> None:
        if self._log:
            with suppress(AdapterError):
                self._log.lock()
                self._log.write({}, [marker])
                self.session.commit()

    def reset(self) -> None:
        self.puts, self.got, self._is_put = [], [], False


class Units:
    """Those that only write stay connected between transactions."""

    def __init__(self) -> None:
        self._units: dict[tuple[str, ...], Unit] = {}

    def of(self, endpoint: Endpoint, role: str) -> Unit:
        key = (
            (endpoint.resource,) if endpoint.capabilities.atomic else (endpoint.resource, endpoint.name, role)
        )
        if key not in self._units:
            self._units[key] = Unit(endpoint.connector)
        return self._units[key]

    def __iter__(self) -> Iterator[Unit]:
        """Those with anything to commit."""
        return iter([unit for unit in self._units.values() if unit.puts or unit.got])

    def end(self, committed: bool) -> None:
        """An open source would keep what it has read ahead from other consumers."""
        for key, unit in list(self._units.items()):
            if committed and not unit.sources and unit.connector.capabilities.kind == "queue":
                unit.reset()
            else:
                self._units.pop(key).session.close()


def all_puts(units: Sequence[Unit]) -> list[Addressed]:
    return [put for unit in units for put in unit.puts]
