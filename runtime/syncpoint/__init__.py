"""Syncpoint: transactional maps between brokers, databases and files."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from syncpoint.api import Map, load_map
    from syncpoint.client.client import Client, connect, transaction
    from syncpoint.client.errors import CallError, CallTimeout, TransactionError, Unfinished
    from syncpoint.client.transactions import Transaction
    from syncpoint.engine.control import Control, Observer
    from syncpoint.engine.report import Report
    from syncpoint.exit_codes import ExitCode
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
    "ExitCode": "exit_codes",
    "Report": "engine.report",
    **dict.fromkeys(("Client", "connect", "transaction"), "client.client"),
    **dict.fromkeys(("CallError", "CallTimeout", "TransactionError", "Unfinished"), "client.errors"),
    "Transaction": "client.transactions",
    "MapError": "problems",
}


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the subpackage of this name would otherwise hide the function.
        if name != "transaction" or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package


def __getattr__(name: str) -> Any:
    # On demand, so that `syncpoint --help` does not wait for the engine to load.
    if name not in _MODULES:
        raise AttributeError(f"module 'syncpoint' has no attribute {name!r}")
    return getattr(import_module(f"syncpoint.{_MODULES[name]}"), name)
