"""The tools that a model sees."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentcore import SettingError, Tool, ToolContext, ToolError, Toolset, tool

from ._allowlist import Allowlist, Tables
from ._catalog import fold, quote, tables_changed
from ._connection import DatabaseFile, LockedError, absolute_path
from ._mistakes import NO_SUCH_COLUMN, check_column_names, explain_missing_column, refuse_silent_mistakes
from ._queries import Query, guarded_tables, is_bound, query_tool
from ._results import run_statement, shorten

if TYPE_CHECKING:
    from sqlite_utils import Database


def sqlite_tools(
    path: str | os.PathLike[str],
    *,
    tables: Tables | None = None,
    queries: Sequence[Query] = (),
    write: bool = False,
    max_rows: int = 100,
    max_bytes: int = 16_000,
    timeout: float = 5.0,
) -> Toolset:
    """Make tools that describe, query and search an existing database, and one for each of `queries`.

    Example:
        tools = sqlite_tools("store.db", tables={"products": "*", "customers": ["id", "name"]})

    Args:
        path: The SQLite file.
        tables: What the model's own SQL may use: names, or columns by name. By default that is everything,
            or nothing once a query is bound to the request's context.
        queries: Named queries, which `query` declares.
        write: Whether to add `sqlite_execute`, each of whose calls needs approval.
        max_rows: The most rows of a result.
        max_bytes: The largest size of a result, in UTF-8.
        timeout: The seconds that a call may take, waiting for a writer's lock included.

    Raises:
        SettingError: The file is no database, a setting is out of range, or `tables` or a query does not
            fit the schema.
    """
    file = DatabaseFile(absolute_path(path), max_rows, max_bytes, timeout)
    file.check()
    if not all(isinstance(each, Query) for each in queries):
        raise SettingError("Each of queries is a function under @agentcore_sqlite.query(SQL).")
    has_free_sql = not any(map(is_bound, queries)) if tables is None else bool(tables)
    if write and not has_free_sql:
        raise SettingError("write=True needs tables to write to. For a named query, use @query(write=True).")
    if not has_free_sql and not queries:
        raise SettingError("tables is empty, which leaves no tools. List some, or leave it out for all.")
    allowlist = Allowlist(tables)
    guarded: dict[str, str] = {}
    try:
        with file.transaction() as database:
            for each in queries:
                guarded |= guarded_tables(database, each)
            allowlist.verify(database, guarded)
            can_search = any(each.is_searchable for each in allowlist.visible(database).values())
    except ToolError as error:
        if tables or queries or not isinstance(error, LockedError):
            raise SettingError(f"The schema of {file.path} can't be read. {error}") from error
        can_search = True  # There is nothing to verify, and a search looks for its table itself.

    tools = [query_tool(file, each) for each in queries]
    if has_free_sql:
        tools += [_schema_tool(file, allowlist), _query_tool(file, allowlist)]
        if can_search:
            tools.append(_search_tool(file, allowlist))
        if write:
            tools.append(_execute_tool(file, allowlist, guarded))
    return Toolset(tools)


def _schema_tool(file: DatabaseFile, allowlist: Allowlist) -> Tool:
    @tool(safe_to_repeat=True)
    def sqlite_schema(table: str | None = None, call: ToolContext[Any] | None = None) -> str:
        """Show the tables and views of the SQLite database, with their columns. Use it before a query.

        Args:
            table: One table or view to show. Leave it out to see them all.
        """
        with file.transaction(call) as database:
            visible = allowlist.visible(database)
            if not visible:
                return "The database has no tables."
            names = ", ".join(each.name for each in visible.values())
            if table and fold(table) not in visible:
                raise ToolError(shorten(f"There is no table {table!r}. There are: {names}", file.max_bytes))
            chosen = [visible[fold(table)]] if table else visible.values()
            schema = "\n".join(allowlist.describe(database, each) for each in chosen)
        if not table and len(schema.encode()) > file.max_bytes:
            schema = f"The schema is too long to show at once. Ask for one table of: {names}"
        return shorten(schema, file.max_bytes)

    return sqlite_schema


def _query_tool(file: DatabaseFile, allowlist: Allowlist) -> Tool:
    @tool(safe_to_repeat=True)
    def sqlite_query(sql: str, call: ToolContext[Any] | None = None) -> str:
        """Run one read-only SELECT statement on the SQLite database, and get its rows as JSON.

        Args:
            sql: The statement, in SQLite's dialect.
        """
        with file.transaction(call) as database:
            _check_statement(database, file, allowlist, sql)
            return run_statement(database, file, sql, ())

    return sqlite_query


def _check_statement(database: Database, file: DatabaseFile, allowlist: Allowlist, sql: str) -> None:
    """Raise unless the model's own SQL keeps to the allowlist, and means what it seems to say."""
    try:
        allowlist.check_statement(database, sql)  # First, so that no other error tells of what is hidden.
        check_column_names(database, sql, {})
    except sqlite3.OperationalError as error:
        if not str(error).startswith(NO_SUCH_COLUMN):
            raise
        name = str(error).removeprefix(NO_SUCH_COLUMN)
        advice = explain_missing_column(name, allowlist.columns_in_reach(database, sql))
        raise ToolError(shorten(advice, file.max_bytes)) from error
    refuse_silent_mistakes(database, sql)


def _search_tool(file: DatabaseFile, allowlist: Allowlist) -> Tool:
    @tool(safe_to_repeat=True)
    def sqlite_search(words: str, table: str | None = None, call: ToolContext[Any] | None = None) -> str:
        """Search a full-text index of the SQLite database for the rows that have all these words.

        Args:
            words: A few plain words. One that ends in * matches every word that starts so.
            table: The full-text table, if there are several.
        """
        if not words.split():
            raise ToolError("Give at least one word to search for.")
        with file.transaction(call) as database:
            indexes = {name: each for name, each in allowlist.visible(database).items() if each.is_searchable}
            if not table and len(indexes) == 1:
                [table] = indexes
            index = indexes.get(fold(table or ""))
            if index is None:
                names = ", ".join(each.name for each in indexes.values()) or "there is none"
                raise ToolError(shorten(f"As table, give a full-text table: {names}.", file.max_bytes))
            name = quote(index.name)
            is_fts5 = index.module == "fts5"
            order = "rank" if is_fts5 else "rowid"
            terms = " ".join(_search_term(word, is_fts5) for word in words.split())
            sql = f"select rowid, * from {name} where {name} match ? order by {order}"
            return run_statement(database, file, sql, [terms])

    return sqlite_search


def _search_term(word: str, is_fts5: bool) -> str:
    """Quote a word, so that it is no operator. FTS5 wants a prefix's star outside, and FTS4 inside."""
    text = word.rstrip("*").replace('"', " ").replace("\0", " ")
    star = "*" if word.endswith("*") else ""
    return f'"{text}"{star}' if is_fts5 else f'"{text}{star}"'


def _execute_tool(file: DatabaseFile, allowlist: Allowlist, guarded: Mapping[str, str]) -> Tool:
    @tool(approve=True)
    def sqlite_execute(sql: str, call: ToolContext[Any] | None = None) -> str:
        """Change rows of the SQLite database with one INSERT, UPDATE or DELETE statement.

        Args:
            sql: The statement, in SQLite's dialect. It takes effect whole, or not at all.
        """
        with file.transaction(call, write=True) as database:
            _check_statement(database, file, allowlist, sql)
            reached = sorted(tables_changed(database, sql) & guarded.keys()) if guarded else []
            if reached:
                raise ToolError(
                    "That statement is not allowed: through a foreign key or a trigger, it could change "
                    f"anyone's rows behind {guarded[reached[0]]}. Nothing was changed."
                )
            return run_statement(database, file, sql, (), write=True)

    return sqlite_execute
