"""Tables and queries in PostgreSQL and SQLite."""

from syncpoint_adapters.sql.adapter import SqlAdapter
from syncpoint_adapters.sql.options import SqlOptions

__all__ = ["SqlAdapter", "SqlOptions"]
