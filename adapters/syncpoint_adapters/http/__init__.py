"""Web services as outputs, and as the targets of calls."""

from syncpoint_adapters.http.adapter import HttpAdapter
from syncpoint_adapters.http.options import HttpOptions

__all__ = ["HttpAdapter", "HttpOptions"]
