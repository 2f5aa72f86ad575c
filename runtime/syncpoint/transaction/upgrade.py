"""Converts commit markers from format version 1, which used the names of cards."""

import dataclasses
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing

from msgspec.structs import replace

from syncpoint.transaction.markers import DIGEST, VERSION, Marker
from syncpoint.transaction.model import Destination, Host, SessionPlan
from syncpoint.transaction.participant import Participant

_TAGGED = DIGEST + 4


def carry_markers_over(plan: SessionPlan, old_log: str, host: Host) -> None:
    """Copy the old markers into the plan's log. Delete them from the old log only after that has
    committed."""
    # Only an appending card commits without making a file.
    ends = [
        replace(end, card=dataclasses.replace(end.card, on_success="append"))
        if end.endpoint.capabilities.joins_records
        else end
        for end in plan.destinations
    ]

    def opened(log: str | None) -> closing[Participant]:
        return closing(Participant(SessionPlan(plan.connector, {}, ends, log), host))

    with opened(None) as looking:
        if not looking.ask_session(lambda session: session.has_markers(old_log)):
            return
    with opened(old_log) as old:
        old.open()
        assert old.ledger is not None
        found = {name: marker for name, marker in old.ledger.markers.items() if marker.version == 1}
        if not found:
            return
        with opened(plan.markers) as new:
            new.open()
            assert new.ledger is not None
            converted = {
                f"{name[:28]}{number:04x}": each
                for name, marker in found.items()
                for number, each in enumerate(_converted(marker, ends))
            }
            new.extra_markers = {
                name: each for name, each in converted.items() if name not in new.ledger.markers
            }
            new.commit(lambda marks: None)
        old.ledger.retire(found)
        old.commit(lambda marks: None)


def _converted(marker: Marker, ends: Sequence[Destination]) -> Iterator[Marker]:
    """Yield one marker for each destination. In version 1, a digest ended in the CRC of its card's name."""
    tagged = [marker.packed[at : at + _TAGGED] for at in range(0, len(marker.packed), _TAGGED)]
    for end in ends:
        tag = zlib.crc32(end.owner.encode()).to_bytes(4)
        if marker.work:
            packed = marker.packed if marker.destination == end.owner else b""
        else:
            packed = b"".join(each[:DIGEST] for each in tagged if each[DIGEST:] == tag)
        if packed:
            yield replace(marker, version=VERSION, packed=packed, destination=end.key)
