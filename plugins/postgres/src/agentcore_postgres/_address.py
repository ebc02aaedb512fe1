"""Where a database is, read from a connection string or from someone else's connection or pool."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import iscoroutinefunction
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from agentcore import SettingError

# An @ that comes after the user's part, and before the query, is the rest of a password. libpq would take
# it for a host or a database, and name that in its errors.
_SPILT_PASSWORD = re.compile(r"\w+://(?:[^@/]*@|(?![^@/]*@))[^?]*@")
_KEYWORDS = {option.keyword.decode() for option in pq.Conninfo.parse(b"")}


@dataclass(frozen=True)
class ConnectionSource:
    """All that it takes to open one more connection like the user's."""

    source: Any = field(repr=False)
    """A connection string, or a pool that has one."""
    settings: tuple[tuple[str, str], ...] = ()
    """Those of the session that say whose tables are meant."""

    def parameters(self) -> dict[str, Any]:
        """libpq's keywords. A pool is asked each time, as it may hand out passwords that expire."""
        if isinstance(self.source, str):
            return _parse(self.source)
        conninfo, keywords = (_current(getattr(self.source, name)) for name in ("conninfo", "kwargs"))
        return _parse(conninfo or "") | _for_libpq(keywords or {})


def address_of(source: Any, *, has_schema: bool) -> ConnectionSource:
    """The address of a URL, a connection or a pool. Their transactions stay the caller's.

    `has_schema` says that the schema is named, so that the search path does not matter.
    """
    if isinstance(source, str):
        return ConnectionSource(source)
    if isinstance(source, psycopg.Connection | psycopg.AsyncConnection):
        if source.closed:
            raise SettingError("The PostgreSQL connection is closed. Pass an open one, or its URL.")
        conninfo = make_conninfo(source.info.dsn, password=source.info.password or None)
        return ConnectionSource(conninfo, _settings_of(source.pgconn))
    if not (hasattr(source, "conninfo") and hasattr(source, "getconn")):
        raise TypeError(f"Expected a URL, or a psycopg connection or pool, not {type(source).__name__}.")
    if source.closed or hasattr(source, "__aenter__"):
        if getattr(source, "_configure", None) and not has_schema:
            raise SettingError(
                "The pool's `configure` may choose a schema, and it is not run on AgentCore's connections. "
                "Name the schema, as in schema='public'."
            )
        return ConnectionSource(source)
    with source.connection() as connection:
        return ConnectionSource(source, _settings_of(connection.pgconn))


def with_keywords(conninfo: str, keywords: Mapping[str, Any]) -> str:
    return make_conninfo(**_parse(conninfo) | _for_libpq(keywords))


def _parse(conninfo: str) -> dict[str, Any]:
    conninfo = conninfo.strip()
    if not _SPILT_PASSWORD.match(conninfo):
        with suppress(psycopg.Error, UnicodeError):  # These quote the string, password and all.
            return conninfo_to_dict(conninfo)
    raise SettingError(
        "Cannot read the PostgreSQL address, which is not shown as it may hold a password. Write "
        "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with each @, / and % inside a part as %40, %2F "
        "and %25; or write host=HOST dbname=DATABASE."
    )


def _for_libpq(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords without psycopg's own, such as `row_factory`."""
    return {key: value for key, value in keywords.items() if key in _KEYWORDS and value is not None}


def _current(value: Any) -> Any:
    if iscoroutinefunction(value):
        raise SettingError("The pool gets its address from an async function. Pass a plain one, or a URL.")
    return value() if callable(value) else value


def _settings_of(connection: pq.abc.PGconn) -> tuple[tuple[str, str], ...]:
    """A connection's role and search path, read through libpq, which starts no transaction."""
    if connection.transaction_status not in (pq.TransactionStatus.IDLE, pq.TransactionStatus.INTRANS) or (
        connection.pipeline_status
    ):
        raise SettingError("The PostgreSQL connection is busy or has failed. Pass an idle one, or its URL.")
    result = connection.exec_(b"SELECT current_setting('role'), current_setting('search_path')")
    if not result.ntuples:
        raise SettingError("The PostgreSQL connection does not answer. Pass one that works, or its URL.")
    role, path = ((result.get_value(0, column) or b"").decode() for column in (0, 1))
    return ("role", role), ("search_path", path)
