"""Syncpoint: transactional maps between brokers, databases and files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from syncpoint.api import Map, load_map
    from syncpoint.client.client import Client, connect, transaction
    from syncpoint.client.errors import CallError, CallTimeout, TransactionError, Unfinished
    from syncpoint.client.transactions import Transaction
    from syncpoint.engine.control import Control, Observer
    from syncpoint.engine.report import ExitCode, Report
    from syncpoint.problems import MapError

__all__ = [
    "CallError",
    "CallTimeout",
    "Client",
    "Control",
    "ExitCode",
    "Map",
    "MapError",
    "Observer",
    "Report",
    "Transaction",
    "TransactionError",
    "Unfinished",
    "connect",
    "load_map",
    "transaction",
]

_MODULES = {
    **dict.fromkeys(("Map", "load_map"), "api"),
    **dict.fromkeys(("Control", "Observer"), "engine.control"),
    **dict.fromkeys(("ExitCode", "Report"), "engine.report"),
    **dict.fromkeys(("Client", "connect", "transaction"), "client.client"),
    **dict.fromkeys(("CallError", "CallTimeout", "TransactionError", "Unfinished"), "client.errors"),
    "Transaction": "client.transactions",
    "MapError": "problems",
}


def __getattr__(name: str) -> Any:
    # On demand, so that `syncpoint --help` does not wait for the engine to load.
    if name not in _MODULES:
        raise AttributeError(f"module 'syncpoint' has no attribute {name!r}")
    return getattr(import_module(f"syncpoint.{_MODULES[name]}"), name)
