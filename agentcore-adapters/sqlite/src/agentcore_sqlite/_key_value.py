"""Tools with which a model keeps texts under keys, apart for each user if the application asks."""

from __future__ import annotations

import os
import sqlite3
from typing import Any
from uuid import UUID

from agentcore import FromContext, SettingError, ToolContext, ToolError, Toolset, tool

from ._connection import DatabaseFile, absolute_path
from ._results import encode_rows, shorten

KEY_VALUE_TABLES = frozenset({"agentcore_kv", "agentcore_kv_format"})

_VERSION = 1  # In a table, since the file's user_version may be the application's.
_SCHEMA = (
    "create table agentcore_kv_format (version integer not null)",
    f"insert into agentcore_kv_format values ({_VERSION})",
    "create table agentcore_kv (scope text not null, key text not null, value text not null, "
    "primary key (scope, key)) without rowid",
)
_MAX_KEY_CHARACTERS = 200


def key_value_tools(
    path: str | os.PathLike[str],
    *,
    scope: FromContext | None = None,
    approve: bool = True,
    max_keys: int = 1000,
    max_bytes: int = 16_000,
    timeout: float = 5.0,
) -> Toolset:
    """Make `kv_get`, `kv_list`, `kv_set` and `kv_delete`, with which a model keeps texts under keys.

    Args:
        path: The SQLite file, which is made if it is missing.
        scope: A value of the request's context, such as the user's id. Each of its values has its own keys.
        approve: Whether `kv_set` and `kv_delete` wait for approval.
        max_keys: The most keys that one scope may hold.
        max_bytes: The largest size of a text, in UTF-8.
        timeout: The seconds that a call may take.

    Raises:
        SettingError: A setting is out of range, the file can't be used, or its format is a later one.
    """
    if not isinstance(scope, FromContext | None):
        raise SettingError("scope names a value of the request's context, as in FromContext('user_id').")
    if max_keys < 1:
        raise SettingError("max_keys must be at least 1.")
    if path == ":memory:":
        raise SettingError("The keys are kept in a file. Give its path, perhaps in a temporary folder.")
    file = DatabaseFile(absolute_path(path), max_keys, max_bytes, timeout)
    _prepare(file)

    def scope_of(call: ToolContext[Any] | None) -> str:
        if scope is None:
            return ""
        value = (call or ToolContext()).resolve(scope)
        if isinstance(value, bool) or not isinstance(value, str | int | UUID) or value == "":
            raise SettingError(
                f"The context's {scope.key!r} must be a text, an integer or a UUID, not empty."
            )
        return f"{scope.key}={value}"  # With its name, so that user 7 is not team 7.

    @tool(safe_to_repeat=True)
    def kv_get(key: str, call: ToolContext[Any] | None = None) -> str:
        """Get the text that was saved under a key."""
        row_key = [scope_of(call), key]
        with file.transaction(call) as database:
            row = database.execute(
                "select value from agentcore_kv where scope = ? and key = ?", row_key
            ).fetchone()
        if row is None:
            raise ToolError(f"Nothing is saved under {key[:_MAX_KEY_CHARACTERS]!r}. kv_list shows the keys.")
        (value,) = row
        return shorten(value, max_bytes)

    @tool(safe_to_repeat=True)
    def kv_list(prefix: str = "", after: str = "", call: ToolContext[Any] | None = None) -> str:
        """List the saved keys, in order.

        Args:
            prefix: Only the keys that start with this.
            after: Only the keys after this one, to continue a list that was cut.
        """
        sql = "select key from agentcore_kv where scope = ? and instr(key, ?) = 1 and key > ? order by key"
        values = [scope_of(call), prefix, after]
        with file.transaction(call) as database:
            advice = "Pass the last key as `after` for more."
            return encode_rows(["key"], database.execute(sql, values), max_keys, max_bytes, advice=advice)

    @tool(approve=approve, safe_to_repeat=True)
    def kv_set(key: str, value: str, call: ToolContext[Any] | None = None) -> str:
        """Save a text under a key, in row_key of what was there."""
        row_key = [scope_of(call), key]
        if not 0 < len(key) <= _MAX_KEY_CHARACTERS:
            raise ToolError(f"A key has 1 to {_MAX_KEY_CHARACTERS} characters.")
        if len(value.encode(errors="replace")) > max_bytes:
            raise ToolError(f"A value has at most {max_bytes} bytes. Shorten it, or split it between keys.")
        with file.transaction(call, write=True) as database:
            others = "select count(*) from agentcore_kv where scope = ? and key != ?"
            if database.execute(others, row_key).fetchone()[0] >= max_keys:
                raise ToolError(f"At most {max_keys} keys can be saved. Delete one first.")
            database.conn.execute("replace into agentcore_kv values (?, ?, ?)", [*row_key, value])
        return "Saved."

    @tool(approve=approve, safe_to_repeat=True)
    def kv_delete(key: str, call: ToolContext[Any] | None = None) -> str:
        """Delete a key and its text."""
        row_key = [scope_of(call), key]
        with file.transaction(call, write=True) as database:
            deleted = database.conn.execute("delete from agentcore_kv where scope = ? and key = ?", row_key)
            return "Deleted." if deleted.rowcount else "There was no such key."

    return Toolset([kv_get, kv_list, kv_set, kv_delete])


def _prepare(file: DatabaseFile) -> None:
    """Make the tables, or check their version."""
    is_made = "select 1 from sqlite_master where name = 'agentcore_kv_format'"
    try:
        with file.connect("rwc", file.timeout) as connection:
            if not connection.execute(is_made).fetchall():
                connection.execute("begin immediate")
                if not connection.execute(is_made).fetchall():  # Another process may have come first.
                    for statement in _SCHEMA:
                        connection.execute(statement)
                connection.execute("commit")
            [(version,)] = connection.execute("select max(version) from agentcore_kv_format")
    except sqlite3.Error as error:
        raise SettingError(
            f"Keys can't be kept in {file.path} ({error}). "
            "Give a SQLite file, or a new name in a folder that exists."
        ) from error
    if version != _VERSION:
        raise SettingError(
            f"The keys in {file.path} are in format {version}, and this release reads {_VERSION}. "
            "Upgrade agentcore-sqlite."
        )
