"""Opens the SQLite files of the catalog and the index, which OS threads and processes may share."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentcore.sqlite_file import SqliteFile

_WAIT_SECONDS = 60


class FormatError(sqlite3.DatabaseError):
    """The file is a database, but not one of this kind and version."""


@dataclass(frozen=True, slots=True)
class KitDatabase:
    """A SQLite file of one kind and version. The first transaction creates or migrates its tables."""

    path: Path
    application_id: int
    version: int
    schema: Sequence[str]
    migrations: Mapping[int, Callable[[sqlite3.Connection], None]]
    """For each earlier version, what brings a file from it to this one."""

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
            if self._stored_version(db) != self.version:
                db.execute("ROLLBACK")  # A reader cannot wait for the write lock.
                db.execute("BEGIN IMMEDIATE")
                self._set_up(db)
            yield db
            db.execute("COMMIT")

    def scrub(self) -> None:
        """Write the file anew, so that neither its free space nor a log beside it holds a deleted row."""
        file = SqliteFile(self.path, timeout=_WAIT_SECONDS)
        with file.lock, closing(file):
            file.connection.execute("VACUUM")
            is_busy, _, _ = file.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if is_busy:
                raise sqlite3.OperationalError("another connection is reading its write-ahead log")

    def _set_up(self, db: sqlite3.Connection) -> None:
        """Create or migrate the tables, unless another process just has."""
        version = self._stored_version(db)
        if version is None:
            for statement in self.schema:
                db.execute(statement)
            db.execute(f"PRAGMA application_id = {self.application_id}")
        elif version != self.version:
            self.migrations[version](db)
        db.execute(f"PRAGMA user_version = {self.version}")

    def _stored_version(self, db: sqlite3.Connection) -> int | None:
        """Return the file's version, or None if it is blank. Raises FormatError if it cannot be used."""
        application_id, version = db.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application_id != self.application_id:
            if application_id or db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise FormatError("it is another program's database")
            return None
        if version != self.version and version not in self.migrations:
            raise FormatError(f"it has format {version}, which needs a newer agentcore-kits")
        return int(version)
