"""One table on SQLite or PostgreSQL. The two differ only in how they connect and take a lock.

`governance_format` has the version, and another version is refused untouched. `governance_records` has a row
for each record, whose `body` is the JSON of its class in `_records.py`.
"""

from __future__ import annotations

import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from agentcore import OutcomeUnknownError
from agentcore.sqlite_file import SqliteFile

from .._errors import GovernanceError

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


class GovernanceDatabase:
    """The governance records in a SQLite file or at a PostgreSQL URL."""

    def __init__(self, place: str | os.PathLike[str], *, may_create: bool = True) -> None:
        place = os.fspath(place)
        self._dialect = _Postgres(place) if re.match("postgres(ql)?://", place) else _Sqlite(place)
        self._must_empty_log = False
        try:
            self._check_format(may_create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, tenant: str) -> Iterator[Sql]:
        """Run statements in a transaction that no other of this tenant overlaps, in any process.

        That is what makes budgets exact.

        Raises:
            GovernanceError: The database failed, and nothing was changed.
            OutcomeUnknownError: The commit was not confirmed.
        """
        with self._dialect.lock:
            try:
                self._begin(tenant)
                yield self._execute
                self._commit()
            except BaseException as error:
                with suppress(self._dialect.error):
                    if self._dialect.is_open:
                        self._execute("ROLLBACK")
                if isinstance(error, self._dialect.error):
                    cause = str(error).partition("\n")[0]
                    raise GovernanceError(f"The governance database failed: {cause}", "DATABASE") from None
                raise
            if self._must_empty_log:
                self._empty_log()

    def empty_log_after_commit(self) -> None:
        """Have SQLite's write-ahead log emptied after this transaction, since it keeps removed data.

        PostgreSQL's log is for its server to recycle.
        """
        self._must_empty_log = isinstance(self._dialect, _Sqlite)

    def close(self) -> None:
        self._dialect.close()

    def _begin(self, tenant: str) -> None:
        """Begin a transaction, on a new connection if the open one fails."""
        if self._dialect.is_open:
            with suppress(self._dialect.error):  # The server may have dropped an idle connection.
                self._dialect.begin(self._execute, tenant)
                return
            self._dialect.close()
        self._dialect.begin(self._execute, tenant)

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
        """Try to empty the log without waiting. While another process is in the way, each call retries."""
        with suppress(sqlite3.Error):  # The call has taken effect, and must not look as if it had failed.
            self._execute("PRAGMA busy_timeout = 0")
            try:
                is_busy, *_ = self._execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                self._must_empty_log = bool(is_busy)
            finally:
                self._execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    def _execute(self, statement: str, *parameters: object) -> Any:
        return self._dialect.connection.execute(statement.replace("?", self._dialect.placeholder), parameters)

    def _check_format(self, may_create: bool) -> None:
        """Refuse a database in another format. Make the tables if there are none and `may_create` is set."""
        with self.transaction("") as sql:
            [has_tables] = sql(self._dialect.has_table, "governance_format").fetchone()
            if not has_tables:
                if not may_create:
                    raise GovernanceError(
                        "That is not a governance database, and it was left as it is. "
                        "Check the place, or make one with: agentcore governance init",
                        "DATABASE",
                    )
                for statement in _SCHEMA:
                    sql(statement)
            [version] = sql("SELECT max(version) FROM governance_format").fetchone()
            require_format(version, "The database")
        if isinstance(self._dialect, _Sqlite):  # Only now, so that a refused file is untouched.
            with self._dialect.lock, suppress(sqlite3.OperationalError):  # Another process is doing the same.
                self._execute("PRAGMA journal_mode = WAL")


def open_existing(place: str) -> GovernanceDatabase:
    """Open a database that `init` or `restore` has made.

    A mistyped path must not become an empty database, nor add tables to another program's.
    """
    if "://" not in place and not os.path.exists(os.path.expanduser(place.removeprefix("sqlite:"))):
        raise GovernanceError("There is no such database. Make one with: agentcore governance init")
    return GovernanceDatabase(place, may_create=False)


def require_format(version: object, subject: str) -> None:
    """Refuse a database or a backup whose version this release does not read."""
    if version != FORMAT:
        raise GovernanceError(
            f"{subject} has format {version!r}, and this release reads {FORMAT}. "
            "Upgrade agentcore-governance.",
            "DATABASE",
        )


class _Sqlite(SqliteFile):
    """The dialect for a SQLite file, whose write lock serves for all tenants."""

    placeholder = "?"
    error = sqlite3.Error
    has_table = "SELECT count(*) FROM sqlite_master WHERE name = ?"

    def __init__(self, path: str) -> None:
        if "://" in path or "password=" in path:
            raise GovernanceError("The database must be a SQLite file's path or a postgresql:// URL.")
        path = path.removeprefix("sqlite:")
        super().__init__(":memory:" if path == "memory:" else path, timeout=_BUSY_SECONDS)

    def connect(self) -> sqlite3.Connection:
        try:
            connection = super().connect()
        except sqlite3.OperationalError as error:
            action = "open" if os.path.exists(self.path) else "create"
            raise GovernanceError(f"Cannot {action} {self.path}: {error}.", "DATABASE") from None
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    def begin(self, sql: Sql, tenant: str) -> None:
        sql("BEGIN IMMEDIATE")


class _Postgres:
    """The dialect for PostgreSQL, which has an advisory lock for each tenant.

    As in a `SqliteFile`, its connection is made when it is needed, and used under `lock`.
    """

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
        self.error = psycopg.Error
        self.lock = threading.RLock()
        self._url = url.strip()
        self._connection: Any = None

    @property
    def connection(self) -> Any:
        if self._connection is None:
            self._connection = self._connect()
        return self._connection

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def close(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    def _connect(self) -> Any:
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
