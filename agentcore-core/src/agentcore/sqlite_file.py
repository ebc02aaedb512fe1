"""A private SQLite file, for a plugin that keeps data of its own."""

from agentcore._toolkit.sqlite_file import SqliteFile

__all__ = ["SqliteFile"]
