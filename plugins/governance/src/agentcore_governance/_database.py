"""One table on SQLite or PostgreSQL. The two differ only in how they connect and take a lock."""

from __future__ import annotations

import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from agentcore import OutcomeUnknownError

from ._errors import GovernanceError

FORMAT = 1
COLUMNS = "tenant, kind, id, position, status, label, due, body"
_BUSY_SECONDS = 30
_SCHEMA = (
    "CREATE TABLE governance_records (tenant TEXT NOT NULL, kind TEXT NOT NULL, id TEXT NOT NULL, "
    "position BIGINT NOT NULL, status TEXT NOT NULL, label TEXT NOT NULL, due DOUBLE PRECISION, "
    "body TEXT NOT NULL, PRIMARY KEY (tenant, kind, id))",
    "CREATE INDEX governance_order ON governance_records (tenant, kind, position)",
    "CREATE INDEX governance_status ON governance_records (tenant, kind, status, position)",
    "CREATE INDEX governance_due ON governance_records (tenant, kind, due) WHERE due IS NOT NULL",
    "CREATE TABLE governance_format (version INTEGER NOT NULL)",
    f"INSERT INTO governance_format VALUES ({FORMAT})",
)
# An @ after the user's part is the rest of a password, which libpq would quote as a host.
_SPILT_PASSWORD = re.compile(r"\w+://(?:[^@/]*@|(?![^@/]*@))[^?]*@")

Sql = Callable[..., Any]
"""Runs a statement with a parameter for each `?`, and returns its cursor."""


class Database:
    def __init__(self, place: str | os.PathLike[str], *, may_create: bool = True) -> None:
        place = os.fspath(place)
        self._dialect = _Postgres(place) if re.match("postgres(ql)?://", place) else _Sqlite(place)
        self._lock = threading.Lock()
        self._connection: Any = None
        self._must_empty_log = False
        try:
            self._check_format(may_create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, tenant: str) -> Iterator[Sql]:
        """No other transaction of this tenant runs meanwhile, in any process. That makes budgets exact."""
        with self._lock:
            try:
                self._begin(tenant)
                yield self._execute
                self._commit()
            except BaseException as error:
                with suppress(self._dialect.error):
                    if self._connection:
                        self._execute("ROLLBACK")
                if isinstance(error, self._dialect.error):
                    cause = str(error).partition("\n")[0]
                    raise GovernanceError(f"The governance database failed: {cause}", "DATABASE") from None
                raise
            if self._must_empty_log:
                self._empty_log()

    def empty_log_after_commit(self) -> None:
        """SQLite's write-ahead log keeps what was removed. PostgreSQL's is for its server to recycle."""
        self._must_empty_log = isinstance(self._dialect, _Sqlite)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _begin(self, tenant: str) -> None:
        if self._connection:
            with suppress(self._dialect.error):  # The server may have dropped an idle connection.
                return self._dialect.begin(self._execute, tenant)
            self._connection.close()
            self._connection = None
        self._connection = self._dialect.connect()
        return self._dialect.begin(self._execute, tenant)

    def _commit(self) -> None:
        try:
            self._execute("COMMIT")
        except self._dialect.error as error:
            cause = str(error).partition("\n")[0]
            raise OutcomeUnknownError(
                f"The governance database did not confirm the call ({cause}), so it may have taken effect. "
                "Ask again only with the same identity and key."
            ) from None

    def _empty_log(self) -> None:
        """It waits for nobody. While another process is in the way, each later call tries again."""
        with suppress(sqlite3.Error):  # The call has taken effect, and must not look as if it had failed.
            self._execute("PRAGMA busy_timeout = 0")
            try:
                is_busy, *_ = self._execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                self._must_empty_log = bool(is_busy)
            finally:
                self._execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    def _execute(self, statement: str, *parameters: object) -> Any:
        return self._connection.execute(statement.replace("?", self._dialect.placeholder), parameters)

    def _check_format(self, may_create: bool) -> None:
        with self.transaction("") as sql:
            if not sql(self._dialect.has_table, "governance_format").fetchone()[0]:
                if not may_create:
                    raise GovernanceError(
                        "That is not a governance database, and it was left as it is. "
                        "Check the place, or make one with: agentcore governance init",
                        "DATABASE",
                    )
                for statement in _SCHEMA:
                    sql(statement)
            require_format(sql("SELECT max(version) FROM governance_format").fetchone()[0], "The database")
        if isinstance(self._dialect, _Sqlite):  # Only now, so that a refused file is untouched.
            with suppress(sqlite3.OperationalError):  # Another process is doing the same.
                self._execute("PRAGMA journal_mode = WAL")


def require_format(version: object, subject: str) -> None:
    if version != FORMAT:
        raise GovernanceError(
            f"{subject} has format {version!r}, and this release reads {FORMAT}. "
            "Upgrade agentcore-governance.",
            "DATABASE",
        )


class _Sqlite:
    placeholder, error = "?", sqlite3.Error
    has_table = "SELECT count(*) FROM sqlite_master WHERE name = ?"

    def __init__(self, path: str) -> None:
        if "://" in path or "password=" in path:
            raise GovernanceError("The database must be a SQLite file's path or a postgresql:// URL.")
        path = path.removeprefix("sqlite:")
        self._file = None if path in (":memory:", "memory:") else os.path.abspath(os.path.expanduser(path))

    def connect(self) -> Any:
        try:
            with suppress(FileExistsError):  # Closing a file that is in use would drop SQLite's locks on it.
                if self._file:
                    os.close(os.open(self._file, os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            raise GovernanceError(f"Cannot create {self._file}: {error.strerror}.", "DATABASE") from None
        connection = sqlite3.connect(
            self._file or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    def begin(self, sql: Sql, tenant: str) -> None:
        sql("BEGIN IMMEDIATE")


class _Postgres:
    placeholder = "%s"
    has_table = "SELECT to_regclass(?) IS NOT NULL"

    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise GovernanceError(
                "PostgreSQL needs psycopg. Install agentcore-governance with its extra [postgres].",
                "DATABASE",
            ) from None
        self.error, self._url = psycopg.Error, url.strip()

    def connect(self) -> Any:
        import psycopg

        if not _SPILT_PASSWORD.match(self._url):
            with suppress(psycopg.ProgrammingError, UnicodeError):  # These quote the URL, password and all.
                # A prepared statement belongs to a session, which a pooler shares among its clients.
                return psycopg.connect(self._url, autocommit=True, prepare_threshold=None)
        raise GovernanceError(
            "Cannot read the PostgreSQL URL, which is not shown as it may hold a password. "
            "Write each @, / and % inside a part as %40, %2F and %25.",
            "DATABASE",
        )

    def begin(self, sql: Sql, tenant: str) -> None:
        # Each statement must see what the lock's last holder did.
        sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        sql("SET LOCAL search_path TO DEFAULT")  # Behind a pooler, another client may have changed it.
        sql(
            "SELECT set_config('synchronous_commit', 'on', true) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )
        sql("SELECT pg_advisory_xact_lock(hashtext('agentcore_governance'), hashtext(?))", tenant)
