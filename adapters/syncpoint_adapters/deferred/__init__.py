"""The deferred queue: submitted batch files, handed out one at a time."""

from syncpoint_adapters.deferred.adapter import DeferredAdapter
from syncpoint_adapters.deferred.options import DeferredOptions

__all__ = ["DeferredAdapter", "DeferredOptions"]
