"""The tools that a model sees."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from agentcore import SettingError, Tool, ToolContext, ToolError, Toolset, tool

from ._allowlist import Allowlist, Tables
from ._catalog import fold, quote, tables_changed
from ._connection import File, LockedError, locate
from ._queries import Query, guarded_tables, is_bound, query_tool
from ._results import run_statement, shorten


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
    """Tools that describe, query and search an existing database, and one for each of `queries`.

    `tables` lists what the model's own SQL may use: names, or columns by name. By default that is everything,
    or nothing once a query is bound to the request's context. `write` adds `sqlite_execute`.
    A result holds at most `max_rows` rows and `max_bytes` bytes, and a call ends after `timeout` seconds.
    """
    file = File(locate(path), max_rows, max_bytes, timeout)
    file.check()
    if not all(isinstance(each, Query) for each in queries):
        raise SettingError("Each of queries is a function under @agentcore_sqlite.query(SQL).")
    has_free_sql = not any(map(is_bound, queries)) if tables is None else bool(tables)
    if write and not has_free_sql:
        raise SettingError("write=True needs tables to write to. For a named query, use @query(write=True).")
    if not has_free_sql and not queries:
        raise SettingError("tables is empty, which leaves no tools. List some, or leave it out for all.")
    allowlist = Allowlist(tables)
    private: dict[str, str] = {}
    try:
        with file.transaction() as database:
            private = {t: name for each in queries for t, name in guarded_tables(database, each).items()}
            allowlist.verify(database, private)
            can_search = any(each.is_searchable for each in allowlist.visible(database).values())
    except ToolError as error:
        if tables or queries or not isinstance(error, LockedError):
            raise SettingError(f"The schema of {file.path} can't be read. {error}") from error
        can_search = True  # There is nothing to verify, and a search looks for its table itself.

    tools = [query_tool(file, each) for each in queries]
    if has_free_sql:
        tools += [_schema_tool(file, allowlist), _query_tool(file, allowlist)]
        tools += [_search_tool(file, allowlist)] if can_search else []
        tools += [_execute_tool(file, allowlist, private)] if write else []
    return Toolset(tools)


def _schema_tool(file: File, allowlist: Allowlist) -> Tool:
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


def _query_tool(file: File, allowlist: Allowlist) -> Tool:
    @tool(safe_to_repeat=True)
    def sqlite_query(sql: str, call: ToolContext[Any] | None = None) -> str:
        """Run one read-only SELECT statement on the SQLite database, and get its rows as JSON.

        Args:
            sql: The statement, in SQLite's dialect.
        """
        with file.transaction(call) as database:
            allowlist.admit(database, sql)
            return run_statement(database, file, sql, ())

    return sqlite_query


def _search_tool(file: File, allowlist: Allowlist) -> Tool:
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
            index = indexes.get(fold(table or (next(iter(indexes)) if len(indexes) == 1 else "")))
            if index is None:
                names = ", ".join(each.name for each in indexes.values()) or "there is none"
                raise ToolError(shorten(f"As table, give a full-text table: {names}.", file.max_bytes))
            name, is_fts5 = quote(index.name), index.module == "fts5"
            sql = (
                f"select rowid, * from {name} where {name} match ? order by {'rank' if is_fts5 else 'rowid'}"
            )
            return run_statement(database, file, sql, [" ".join(_term(w, is_fts5) for w in words.split())])

    return sqlite_search


def _term(word: str, is_fts5: bool) -> str:
    """Quoted, so that no word is an operator. FTS5 wants a prefix's star outside, and FTS4 inside."""
    text, star = word.rstrip("*").replace('"', " ").replace("\0", " "), "*" * word.endswith("*")
    return f'"{text}"{star}' if is_fts5 else f'"{text}{star}"'


def _execute_tool(file: File, allowlist: Allowlist, private: Mapping[str, str]) -> Tool:
    @tool(approve=True)
    def sqlite_execute(sql: str, call: ToolContext[Any] | None = None) -> str:
        """Change rows of the SQLite database with one INSERT, UPDATE or DELETE statement.

        Args:
            sql: The statement, in SQLite's dialect. It takes effect whole, or not at all.
        """
        with file.transaction(call, write=True) as database:
            allowlist.admit(database, sql)
            if private and (reached := sorted(tables_changed(database, sql) & private.keys())):
                raise ToolError(
                    "That statement is not allowed: through a foreign key or a trigger, it could change "
                    f"anyone's rows behind {private[reached[0]]}. Nothing was changed."
                )
            return run_statement(database, file, sql, (), write=True)

    return sqlite_execute
