"""Writing the puts of programs that died after their decision."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from syncpoint.adapter import AdapterError, Refused
from syncpoint.admin.access import endpoint_for
from syncpoint.client.sessions import Unit, Units
from syncpoint.engine.rejects import ERROR, ORIGIN
from syncpoint.plan.addresses import BadAddress
from syncpoint.problems import MapError
from syncpoint.rpc.caller import Caller
from syncpoint.rpc.journal import RpcTransaction
from syncpoint.rpc.packing import Addressed, pack_work, unpack_work
from syncpoint.settings.project import Project

log = logging.getLogger("syncpoint")

REFUSED_PUTS = "local:programs.errors"


def note_written(caller: Caller, transaction: RpcTransaction, left: Sequence[Addressed], unit: Unit) -> None:
    """After each commit, so that a failure of the next one does not repeat it."""
    transaction.work = pack_work(left)
    caller.keep([transaction])
    unit.drop_marker(transaction.id)


def finish_for_the_dead(caller: Caller, project: Project, units: Units) -> None:
    for transaction in caller.recover(at_once=True):
        left = unpack_work(transaction.work)
        for place in dict.fromkeys(put.card for put in left):
            own, rest = [p for p in left if p.card == place], [p for p in left if p.card != place]
            is_written = False
            try:
                note_written(caller, transaction, rest, _write(own, project, units, transaction.id))
                left, is_written = rest, True
            except (AdapterError, BadAddress, MapError) as error:
                # They stay in the journal. One stuck target must not stop every program.
                log.warning(
                    "The puts to %s are not yet written: %s", own[0].address, project.redact(str(error))
                )
            finally:
                units.end(is_written)


def _write(puts: Sequence[Addressed], project: Project, units: Units, marker: str) -> Unit:
    try:
        return _commit(puts, project, units, marker)
    except Refused as refusal:
        units.end(committed=False)
        reason = f"It was refused after its transaction had committed: {project.redact(str(refusal))}"
    log.warning("%s The puts to %s are on %s.", reason, puts[0].address, REFUSED_PUTS)
    aside = [
        Addressed("", REFUSED_PUTS, replace(m, headers={**(m.headers or {}), ERROR: reason, ORIGIN: address}))
        for _, address, m in puts
    ]
    return _commit(aside, project, units, None)


def _commit(puts: Sequence[Addressed], project: Project, units: Units, marker: str | None) -> Unit:
    for _, address, message in puts:
        endpoint = endpoint_for(address, project)
        units.of(endpoint, "put").put(endpoint, message)
    [unit] = units
    unit.commit(marker)
    return unit
