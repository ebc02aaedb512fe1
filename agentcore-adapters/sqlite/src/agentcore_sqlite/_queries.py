"""Named queries: the application writes the SQL, and the model or the request's context fills in values."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from agentcore import FromContext, SettingError, Tool, ToolContext, tool

from ._catalog import columns_used
from ._connection import SQL_ERRORS, File
from ._results import run_statement

if TYPE_CHECKING:
    from sqlite_utils import Database

_CALL = "the call"  # No parameter can have this name.


@dataclass(frozen=True, slots=True)
class Query:
    """What `query` makes. Pass it to `sqlite_tools`, in `queries`."""

    _sql: str
    _write: bool
    _signature: Tool
    _tool_advice: ClassVar[str] = "Give it its database: sqlite_tools(PATH, queries=[...])."


def query(sql: str, *, write: bool = False) -> Callable[[Callable[..., Any]], Query]:
    """Declare a named query. The function's name, docstring and parameters describe it; its body never runs.

    Each `:name` in `sql` is a parameter. The model fills it in, unless it is annotated with `FromContext`.
    With `write`, the statement may change rows, and each call needs approval.
    """
    if not isinstance(sql, str):
        raise SettingError('A query needs its SQL, as in @query("select ...").')
    return lambda function: Query(sql, write, tool(function))


def is_bound(named: Query) -> bool:
    """Whether it takes a value from the request's context."""
    return bool(named._signature.injected)


class _Asked(dict[str, None]):
    """Learns a statement's parameters from SQLite's own parser."""

    def __missing__(self, name: str) -> None:
        self[name] = None


def guarded_tables(database: Database, named: Query) -> dict[str, str]:
    """Check a query against the schema. If it is bound to the context, map its tables to its name."""
    signature, asked = named._signature, _Asked()
    name = signature.name
    if not all(isinstance(marker, FromContext) for marker in signature.injected.values()):
        raise SettingError(f"The query {name} can take values from the context only through FromContext.")
    try:
        used = columns_used(database, named._sql, asked)
        program = database.conn.execute(f"explain {named._sql}", asked).fetchall()
    except SQL_ERRORS as error:
        raise SettingError(f"The SQL of the query {name} does not compile: {error}") from error
    declared = {*signature.parameters["properties"], *signature.injected}
    if missing := sorted(asked.keys() - declared):
        raise SettingError(f"The SQL of {name} uses :{missing[0]}. Add that parameter to the function.")
    if unused := sorted(declared - asked.keys()):
        raise SettingError(f"The SQL of {name} never uses :{unused[0]}. Use it, or remove the parameter.")
    if not named._write and any(step[1] == "Transaction" and step[3] for step in program):
        raise SettingError(f"The query {name} changes rows. Declare it with write=True.")
    return {table: name for table, _ in used} if is_bound(named) else {}


def query_tool(file: File, named: Query) -> Tool:
    signature, write = named._signature, named._write

    def run(**keywords: Any) -> str:
        call = keywords.pop(_CALL, None)
        values = {name: _storable(value) for name, value in keywords.items()}
        with file.transaction(call, write=write) as database:
            return run_statement(database, file, named._sql, values, write=write)

    injected = {**signature.injected, _CALL: ToolContext}
    return replace(signature, function=run, injected=injected, needs_approval=write, safe_to_repeat=not write)


def _storable(value: object) -> object:
    """Dates, enums and the like as their JSON values, and a list as JSON text, which `json_each` reads."""
    from pydantic_core import to_jsonable_python

    plain = value if isinstance(value, bytes) else to_jsonable_python(value)
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, list | dict) else plain
