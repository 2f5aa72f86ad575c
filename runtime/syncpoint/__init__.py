"""Syncpoint: transactional maps between brokers, databases and files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from syncpoint.api import Map, load_map
    from syncpoint.engine.control import Control, Observer
    from syncpoint.engine.report import ExitCode, Report
    from syncpoint.problems import MapError

__all__ = ["Control", "ExitCode", "Map", "MapError", "Observer", "Report", "load_map"]

_MODULES = {
    "Control": "engine.control",
    "ExitCode": "engine.report",
    "Map": "api",
    "MapError": "problems",
    "Observer": "engine.control",
    "Report": "engine.report",
    "load_map": "api",
}


def __getattr__(name: str) -> Any:
    # On demand, so that `syncpoint --help` does not wait for the engine to load.
    if name not in _MODULES:
        raise AttributeError(f"module 'syncpoint' has no attribute {name!r}")
    return getattr(import_module(f"syncpoint.{_MODULES[name]}"), name)
