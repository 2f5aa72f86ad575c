"""Durable queues in the state folder, shared by every process on one host."""

from syncpoint_adapters.local.adapter import LocalAdapter, LocalOptions

__all__ = ["LocalAdapter", "LocalOptions"]
