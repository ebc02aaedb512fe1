"""Opens a schema for one of our stored formats, and words its errors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, NamedTuple

import psycopg
from psycopg import sql

from agentcore import SettingError
from agentcore.errors import JournalError
from agentcore_postgres._address import address_of
from agentcore_postgres._pool import Cursor, LockLost, Pool

_POOL_SIZE = 4
_FORMATS = "CREATE TABLE IF NOT EXISTS agentcore_formats (part text PRIMARY KEY, version integer NOT NULL)"
_HOLDERS = """
    SELECT pid FROM pg_locks JOIN pg_database ON pg_database.oid = database AND datname = current_database()
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::int8 << 32) | objid::int8 = $1"""


class Format(NamedTuple):
    """The tables of one part. Several parts can share a schema."""

    part: str
    version: int
    statements: tuple[str, ...]
    langgraph_table: str
    """Shows that LangGraph keeps the same part here."""


class Database:
    def __init__(self, source: Any, format: Format, schema: str | None, pool_size: int | None) -> None:
        if pool_size is not None and pool_size < 1:
            raise SettingError(f"pool_size is a number of connections, so at least 1, not {pool_size}.")
        address = address_of(source).in_schema(schema) if schema else address_of(source)
        self._pool: Pool | None = Pool.shared(address, pool_size or _POOL_SIZE, format.part)
        self._token = object()
        self.name = "PostgreSQL"
        """Tells one place from another, and holds no password."""
        try:
            with self.cursor("open") as cursor:
                info = cursor.connection.info
                self.name = f"PostgreSQL database {info.dbname!r} at {info.host}:{info.port}"
                self._schema = self._prepare(cursor, format, schema)
                self.name = f"schema {self._schema!r} of {self.name}"
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.unlock_all(self._token)

    @contextmanager
    def cursor(self, action: str, thread: str | None = None) -> Iterator[Cursor]:
        """For a statement or a transaction. If `thread` is locked here, it works only while that lasts."""
        lock = None if thread is None else self._lock_of(thread)
        try:
            with self._open_pool(action).cursor(lock) as cursor:
                yield cursor
        except LockLost:
            raise self.failure(
                action,
                f"the connection that held thread {thread!r} was lost, so another run may have it now. "
                "This one can write nothing more. Resume the thread",
            ) from None
        except psycopg.Error as error:
            raise self.failure(action, error) from None  # psycopg's error holds the connection's password.

    def fetch(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.cursor("read") as cursor:
            return cursor.execute(query, parameters).fetchall()

    def try_lock(self, thread: str) -> bool:
        try:
            return self._open_pool("lock").try_lock(self._lock_of(thread), self._token)
        except psycopg.Error as error:
            raise self.failure("lock a thread in", error) from None

    def unlock(self, thread: str) -> None:
        if pool := self._pool:
            pool.unlock(self._lock_of(thread))

    def is_locked(self, thread: str) -> bool:
        return bool(self.fetch(_HOLDERS, self._lock_of(thread)))

    def failure(self, action: str, cause: str | psycopg.Error) -> JournalError:
        if isinstance(cause, psycopg.Error):
            # Without the details, which quote rows.
            cause = " ".join(f"{cause.diag.message_primary or cause} {cause.diag.message_hint or ''}".split())
        return JournalError(
            f"Cannot {action} {self.name}: {cause}{'' if cause.endswith(('.', '?')) else '.'}"
        )

    def _open_pool(self, action: str) -> Pool:
        if pool := self._pool:
            return pool
        raise self.failure(action, "it has been closed. Use it inside its `with` block")

    def _lock_of(self, thread: str) -> int:
        """Advisory locks belong to the whole database, so the schema is part of the name."""
        return _lock_number(f"{self._schema}\0{thread}")

    def _prepare(self, cursor: Cursor, format: Format, wanted: str | None) -> str:
        """Makes the tables if they are missing, and returns their schema. Otherwise it only reads."""
        if not self._has_part(cursor, format):
            with cursor.connection.transaction():
                # IF NOT EXISTS does not see what another process is still creating.
                cursor.execute("SELECT pg_advisory_xact_lock($1)", (_lock_number("setup"),))
                # Taking a table's lock, unlike an advisory one, brings this session's catalogs up to date.
                exists = cursor.execute(
                    "SELECT FROM pg_namespace WHERE nspname = $1::name", (wanted,)
                ).rowcount
                if wanted and not exists:
                    cursor.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(wanted)))
                if not self._has_part(cursor, format):
                    for statement in (_FORMATS, *format.statements):
                        cursor.execute(statement)
                    cursor.execute("INSERT INTO agentcore_formats VALUES ($1, $2)", format[:2])
        return str(cursor.execute("SELECT current_schema()").fetchall()[0][0])

    def _has_part(self, cursor: Cursor, format: Format) -> bool:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        tables = {name for (name,) in cursor.execute(query).fetchall()}
        query = "SELECT version FROM agentcore_formats WHERE part = $1"
        row = cursor.execute(query, (format.part,)).fetchone() if "agentcore_formats" in tables else None
        if row and row[0] != format.version:
            raise self.failure(
                "use",
                f"its {format.part} has format {row[0]}, and this release reads {format.version}. "
                "Upgrade agentcore-postgres",
            )
        if not row and format.langgraph_table in tables:  # Its data would seem to vanish.
            raise self.failure(
                "use",
                "it holds LangGraph's data. Give AgentCore a schema of its own, as in schema='agentcore'",
            )
        return row is not None


def _lock_number(name: str) -> int:
    return int.from_bytes(key_of(f"agentcore\0{name}")[:8], "big", signed=True)


def as_bytes(text: str) -> bytes:
    """Names are kept as bytea, as PostgreSQL's text has no NUL and depends on the database's encoding."""
    return text.encode("utf-8", "surrogatepass")


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def key_of(text: str) -> bytes:
    """Stands for a name of any length in an index, whose entries are limited."""
    return sha256(as_bytes(text)).digest()
