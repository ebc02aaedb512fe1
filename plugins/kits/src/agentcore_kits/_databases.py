"""Opens the SQLite files of the catalog and the index, which OS threads and processes may share."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentcore.sqlite_file import SqliteFile

_WAIT_SECONDS = 60


class FormatError(sqlite3.DatabaseError):
    """The file is a database, but not one of this kind and version."""


@dataclass(frozen=True, slots=True)
class KitDatabase:
    """A SQLite file of one kind and version. The first transaction creates its tables."""

    path: Path
    application_id: int
    version: int
    schema: Sequence[str]

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """Run a transaction, which commits unless its block raises.

        Each has a connection of its own, so nothing is left to close or is tied to an OS thread.
        """
        file = SqliteFile(self.path, timeout=_WAIT_SECONDS)
        with file.lock, closing(file):
            db = file.connection
            if writes:
                # With less, a power cut can bring the rollback journal back.
                db.execute("PRAGMA synchronous = EXTRA")
            db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if self._is_blank(db):
                db.execute("ROLLBACK")  # A reader cannot wait for the write lock.
                db.execute("BEGIN IMMEDIATE")
                if self._is_blank(db):
                    for statement in self.schema:
                        db.execute(statement)
                    db.execute(f"PRAGMA application_id = {self.application_id}")
                    db.execute(f"PRAGMA user_version = {self.version}")
            yield db
            db.execute("COMMIT")

    def _is_blank(self, db: sqlite3.Connection) -> bool:
        """Whether the file has no tables yet. Raises FormatError if it is of another kind or version."""
        application_id, version = db.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application_id != self.application_id:
            if application_id or db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise FormatError("it is another program's database")
            return True
        if version != self.version:
            raise FormatError(f"it has format {version}, which needs a newer agentcore-kits")
        return False
