"""Files: streamed in, and written so that a commit is whole or absent."""

from syncpoint_adapters.file.adapter import FileAdapter, FileOptions

__all__ = ["FileAdapter", "FileOptions"]
