"""The tools that a model sees."""

import os
from pathlib import Path

from agentcore import SettingError, ToolError, Toolset, tool

from ._connection import check_database, reading
from ._results import encode_rows, shorten

_MIN_BYTES = 500  # A result needs room to say that it was cut.
_MAX_TIMEOUT = 86_400


def sqlite_tools(
    path: str | os.PathLike[str], *, max_rows: int = 100, max_bytes: int = 16_000, timeout: float = 5.0
) -> Toolset:
    """`sqlite_schema` and `sqlite_query`, which read an existing database and can change nothing.

    A result holds at most `max_rows` rows and `max_bytes` bytes, and a call ends after `timeout` seconds.
    """
    if max_rows < 1 or max_bytes < _MIN_BYTES or not 0 < timeout <= _MAX_TIMEOUT:
        raise SettingError(
            f"'sqlite' needs max_rows of at least 1, max_bytes of at least {_MIN_BYTES}, "
            f"and a timeout above 0 and up to {_MAX_TIMEOUT} seconds."
        )
    if not os.fspath(path):
        raise SettingError("'sqlite' needs the path of a database, as in sqlite:shop.db.")
    file = Path(os.path.expanduser(path)).absolute()
    check_database(file)

    @tool(safe_to_repeat=True)
    def sqlite_schema(table: str | None = None) -> str:
        """Show the tables and views of the SQLite database, with their columns. Use it before a query.

        Args:
            table: One table or view to show. Leave it out to see them all.
        """
        with reading(file, timeout) as database:
            definitions = {
                item.name: f"{item.schema};"
                for item in (*database.tables, *database.views)
                if not item.name.startswith("sqlite_")
            }
        if not definitions:
            return "The database has no tables."
        names = ", ".join(definitions)
        if table:
            definitions = {name: sql for name, sql in definitions.items() if name.lower() == table.lower()}
            if not definitions:
                raise ToolError(shorten(f"There is no table {table!r}. There are: {names}", max_bytes))
        schema = "\n".join(definitions.values())
        if not table and len(schema.encode()) > max_bytes:
            schema = f"The schema is too long to show at once. Ask for one table of: {names}"
        return shorten(schema, max_bytes)

    @tool(safe_to_repeat=True)
    def sqlite_query(sql: str) -> str:
        """Run one read-only SELECT statement on the SQLite database, and get its rows as JSON.

        Args:
            sql: The statement, in SQLite's dialect.
        """
        with reading(file, timeout) as database:
            cursor = database.execute(sql)
            if cursor.description is None:
                raise ToolError("That is no query. Send one SELECT statement.")
            return encode_rows([column[0] for column in cursor.description], cursor, max_rows, max_bytes)

    return Toolset([sqlite_schema, sqlite_query])
