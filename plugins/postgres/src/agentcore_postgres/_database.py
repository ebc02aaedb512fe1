"""Opens a schema for one of our stored formats, and words its errors.

`agentcore_formats` has each part's version: 2 for the journal and 1 for the store. A newer one is refused
untouched. A journal of version 1 has the same tables, and is marked 2 by the first write to it.

`agentcore_records` has the journal's records, `agentcore_threads` their index, and `agentcore_items` the
store. That table's search columns only repeat what its others hold, so release 0.1 can still share it. Names
are UTF-8 in `bytea`, and a thread's key is the SHA-256 of its id: `WHERE thread = sha256('t1')`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg import sql
from psycopg.errors import LockNotAvailable

from agentcore import SettingError
from agentcore.errors import DatabaseLockedError, JournalError, LockLostError
from agentcore_postgres._address import address_of
from agentcore_postgres._pool import ConnectionLost, LockLost, Pool
from agentcore_postgres._sessions import Cursor

T = TypeVar("T")

_LOCK_WAIT_SECONDS = 30.0
_FIRST_PAUSE_SECONDS = 0.01
_MAX_PAUSE_SECONDS = 1.0
_MAX_RECONNECTS = 3

_FORMATS = """
    CREATE TABLE IF NOT EXISTS $schema.agentcore_formats (part text PRIMARY KEY, version integer NOT NULL)"""
_SEARCH_PATH = "SELECT setting, reset_val, source FROM pg_settings WHERE name = 'search_path'"
_HOLDERS = """
    SELECT pid FROM pg_locks JOIN pg_database ON pg_database.oid = database AND datname = current_database()
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::int8 << 32) | objid::int8 = $1"""


class Format(NamedTuple):
    """The tables of one part. Several parts can share a schema."""

    part: str
    version: int
    """Earlier versions must have the same tables. They are read as they are, until the first write."""
    statements: tuple[str, ...]
    langgraph_table: str
    """Shows that LangGraph keeps the same part here."""


class Tables:
    """One part's tables in one schema. Statements name them in full, as `$schema.TABLE`."""

    def __init__(self, source: Any, format: Format, schema: str | None, pool_size: int | None) -> None:
        if pool_size is not None and pool_size < 1:
            raise SettingError(f"pool_size is a number of connections, so at least 1, not {pool_size}.")
        address = address_of(source, has_schema=bool(schema))
        self._format = format
        self._token = object()
        self.is_outdated = False
        """Whether the tables are an earlier release's, which the first write will keep out of them."""
        self.name = "PostgreSQL"
        """Tells one place from another, and holds no password."""
        try:
            self._pool: Pool | None = Pool.shared(address, pool_size, format.part)
            has_pooler = self._pool.has_pooler()
        except psycopg.Error as error:
            raise self.failure("open", error) from None
        try:
            self.run("open", partial(self._open, schema=schema, has_pooler=has_pooler))
        except BaseException:
            self.close()
            raise

    def qualified(self, statement: str) -> str:
        """The statement with the schema's name, so that no search path can lead it to another's tables."""
        return statement.replace("$schema", self._quoted_schema)

    def close(self) -> None:
        pool = self._pool
        self._pool = None
        if pool:
            pool.unlock_all(self._token)

    def run(self, action: str, work: Callable[[Cursor], T], thread: str | None = None) -> T:
        """Do a statement or a transaction, and try it again while somebody else's lock is in its way.

        If `thread` is locked here, it works only while that lasts. Raises JournalError, saying `action`.
        """
        with self._reporting(action, thread):
            return self._run(action, work, thread)

    def _run(self, action: str, work: Callable[[Cursor], T], thread: str | None = None) -> T:
        lock = None if thread is None else self._lock_of(thread)
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        pause = _FIRST_PAUSE_SECONDS
        while True:
            with self._open_pool(action).cursor(lock) as cursor:
                try:
                    return work(cursor)
                except LockNotAvailable:
                    if time.monotonic() > deadline:
                        raise
            time.sleep(pause)  # Without the connection, which other runs need.
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    @contextmanager
    def _reporting(self, action: str, thread: str | None = None) -> Iterator[None]:
        """Turn psycopg's errors into ours. They hold the connection's password, so none is kept."""
        try:
            yield
        except LockLost:
            raise LockLostError(
                f"Cannot {action} {self.name}: the connection that held thread {thread!r} was lost, and "
                "another run may have had it since. This one can write nothing more. Resume the thread."
            ) from None
        except LockNotAvailable:
            raise DatabaseLockedError(
                f"Cannot {action} {self.name}: another transaction has held a lock for "
                f"{_LOCK_WAIT_SECONDS:g} seconds. Find it in pg_stat_activity and end it, then resume."
            ) from None
        except psycopg.Error as error:
            raise self.failure(action, error) from None

    def write(self, work: Callable[[Cursor], T], thread: str | None = None) -> T:
        """`run`, for a write."""
        if self.is_outdated:
            self.run("write to", self._raise_version)
            self.is_outdated = False
        return self.run("write to", work, thread)

    def fetch(self, query: str, *parameters: object, prepare: bool | None = None) -> list[tuple[Any, ...]]:
        def read(cursor: Cursor) -> list[tuple[Any, ...]]:
            return cursor.execute(self.qualified(query), parameters, prepare=prepare).fetchall()

        with self._reporting("read"):
            return _reconnecting(partial(self._run, "read", read))

    def try_locks(self, threads: Sequence[str]) -> list[bool]:
        """Lock the threads that are free, and say of each whether it was."""
        pool = self._open_pool("lock")
        with self._reporting("lock a thread in"):
            return _reconnecting(partial(pool.try_locks, self._locks_of(threads), self._token))

    def holds_together(self, threads: Sequence[str]) -> bool:
        """Whether the threads are all locked on one connection, which can then write them all at once."""
        return self._open_pool("write to").holds_together(self._locks_of(threads))

    def unlock(self, threads: Sequence[str]) -> None:
        if pool := self._pool:
            pool.unlock(self._locks_of(threads))

    def is_locked(self, thread: str) -> bool:
        return bool(self.fetch(_HOLDERS, self._lock_of(thread)))

    def failure(self, action: str, cause: str | psycopg.Error) -> JournalError:
        if isinstance(cause, psycopg.Error):
            # Without the details, which quote rows.
            cause = " ".join(f"{cause.diag.message_primary or cause} {cause.diag.message_hint or ''}".split())
        return JournalError(
            f"Cannot {action} {self.name}: {cause}{'' if cause.endswith(('.', '?')) else '.'}"
        )

    def _open(self, cursor: Cursor, schema: str | None, has_pooler: bool) -> None:
        """Settle the schema and the name, and make the tables if they are missing."""
        info = cursor.connection.info
        self.name = f"PostgreSQL database {info.dbname!r} at {info.host}:{info.port}"
        if has_pooler and not schema:
            self._check_search_path(cursor)
        self.schema: str = self._whole_name(cursor, schema) if schema else self._default_schema(cursor)
        self._quoted_schema: str = sql.Identifier(self.schema).as_string(cursor)
        self._prepare(cursor)
        self.name = f"schema {self.schema!r} of {self.name}"

    def _open_pool(self, action: str) -> Pool:
        if pool := self._pool:
            return pool
        raise self.failure(action, "it has been closed, by `close()` or at the end of a `with` block")

    def _locks_of(self, threads: Sequence[str]) -> list[int]:
        return [self._lock_of(thread) for thread in threads]

    def _lock_of(self, thread: str) -> int:
        """The number of a thread's advisory lock. The schema counts, as locks span the whole database."""
        return _lock_number(f"{self.schema}\0{thread}")

    def _check_search_path(self, cursor: Cursor) -> None:
        """Refuse any search path but the server's own. Through a pooler, it may be another client's."""
        [(path, default, source)] = cursor.execute(_SEARCH_PATH).fetchall()
        is_dropped = "search_path" in cursor.connection.info.options and source != "client"
        if path != default or is_dropped:
            raise self.failure(
                "use",
                "a pooler can lose a connection's search path, or pass on another client's. "
                "Name the schema instead, as in schema='shop'",
            )

    def _default_schema(self, cursor: Cursor) -> str:
        [(schema,)] = cursor.execute("SELECT current_schema()").fetchall()
        if schema is None:
            raise self.failure("use", "no schema of its search path exists. Name one, as in schema='shop'")
        return str(schema)

    def _whole_name(self, cursor: Cursor, schema: str) -> str:
        """Return the schema's name, unless PostgreSQL would cut it short and so give two tenants one."""
        [(kept,)] = cursor.execute("SELECT $1::text::name", (schema,)).fetchall()
        if kept != schema:
            raise SettingError(f"PostgreSQL would cut the schema's name to {kept!r}. Choose a shorter one.")
        return schema

    def _prepare(self, cursor: Cursor) -> None:
        """Make the tables if they are missing. Otherwise, only read."""
        if self._has_part(cursor):
            return
        with cursor.connection.transaction():
            # IF NOT EXISTS does not see what another process is still creating.
            cursor.execute("SELECT pg_advisory_xact_lock($1)", (_lock_number("setup"),))
            # Taking a table's lock, unlike an advisory one, brings this session's catalogs up to date.
            if not cursor.execute("SELECT FROM pg_namespace WHERE nspname = $1", (self.schema,)).rowcount:
                cursor.execute(self.qualified("CREATE SCHEMA $schema"))
            if not self._has_part(cursor):
                for statement in (_FORMATS, *self._format.statements):
                    cursor.execute(self.qualified(statement))
                statement = self.qualified("INSERT INTO $schema.agentcore_formats VALUES ($1, $2)")
                cursor.execute(statement, (self._format.part, self._format.version))

    def _raise_version(self, cursor: Cursor) -> None:
        """Keep earlier releases out, before the tables get something that they would misread."""
        statement = "UPDATE $schema.agentcore_formats SET version = $2 WHERE part = $1 AND version < $2"
        cursor.execute(self.qualified(statement), (self._format.part, self._format.version))
        self._has_part(cursor)  # Refuses them if a later release has written them since they were opened.

    def _has_part(self, cursor: Cursor) -> bool:
        """Whether the schema has the part's tables. Raises if they are LangGraph's, or too new."""
        format = self._format
        query = "SELECT tablename FROM pg_tables WHERE schemaname = $1"
        tables = {name for (name,) in cursor.execute(query, (self.schema,)).fetchall()}
        query = self.qualified("SELECT version FROM $schema.agentcore_formats WHERE part = $1")
        row = cursor.execute(query, (format.part,)).fetchone() if "agentcore_formats" in tables else None
        if row and row[0] not in range(1, format.version + 1):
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
        if row and row[0] < format.version:
            self.is_outdated = True
        return row is not None


def _reconnecting(work: Callable[[], T]) -> T:
    """Do work that is safe to repeat, and again on a new connection if it loses its own."""
    for _ in range(_MAX_RECONNECTS):
        with suppress(ConnectionLost):
            return work()
    return work()


def _lock_number(name: str) -> int:
    return int.from_bytes(key_of(f"agentcore\0{name}")[:8], "big", signed=True)


def as_bytes(text: str) -> bytes:
    """A name as bytea, since PostgreSQL's text has no NUL and depends on the database's encoding."""
    return text.encode("utf-8", "surrogatepass")


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def key_of(text: str) -> bytes:
    """What stands for a name of any length in an index, whose entries are limited."""
    return sha256(as_bytes(text)).digest()
