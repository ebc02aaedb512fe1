"""Named queries: the application writes the SQL, and the model or the request's context fills in values."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from agentcore import FromContext, SettingError, Tool, ToolContext, tool

from ._catalog import columns_used
from ._connection import SQL_ERRORS, DatabaseFile
from ._mistakes import NO_SUCH_COLUMN, QUOTING_RULE, check_column_names
from ._results import run_statement

if TYPE_CHECKING:
    from sqlite_utils import Database

_CALL = "the call"  # No parameter can have this name.


@dataclass(frozen=True, slots=True)
class Query:
    """A named query, which `query` makes. Pass it to `sqlite_tools`, in `queries`."""

    _sql: str
    _write: bool
    _signature: Tool
    _tool_advice: ClassVar[str] = "Give it its database: sqlite_tools(PATH, queries=[...])."


def query(sql: str, *, write: bool = False) -> Callable[[Callable[..., Any]], Query]:
    """Declare a named query. The function's name, docstring and parameters describe it; its body never runs.

    Example:
        @query("select id from orders where customer_id = :customer and status = :status")
        def my_orders(status: str, customer: Annotated[int, FromContext("customer_id")]):
            "List the customer's orders that have this status."

    Args:
        sql: One statement. Each `:name` in it is a parameter of the function, which the model fills in
            unless it is annotated with `FromContext`.
        write: Whether the statement may change rows. Each call then needs approval.

    Raises:
        SettingError: `sql` is not text, as when the decorator is used without it.
    """
    if not isinstance(sql, str):
        raise SettingError('A query needs its SQL, as in @query("select ...").')
    return lambda function: Query(sql, write, tool(function))


def is_bound(named: Query) -> bool:
    """Whether it takes a value from the request's context."""
    return bool(named._signature.injected)


class _ParameterRecorder(dict[str, None]):
    """Values for a statement that note each name that SQLite looks up, and so learn its parameters."""

    def __missing__(self, name: str) -> None:
        self[name] = None


def guarded_tables(database: Database, named: Query) -> dict[str, str]:
    """Check a query against the schema. If it is bound to the context, map its tables to its name."""
    signature = named._signature
    name = signature.name
    asked = _ParameterRecorder()
    if not all(isinstance(marker, FromContext) for marker in signature.injected.values()):
        raise SettingError(f"The query {name} can take values from the context only through FromContext.")
    try:
        check_column_names(database, named._sql, asked)
        used = columns_used(database, named._sql, asked)
        program = database.conn.execute(f"explain {named._sql}", asked).fetchall()
    except SQL_ERRORS as error:
        advice = f". {QUOTING_RULE}" if str(error).startswith(NO_SUCH_COLUMN) else ""
        raise SettingError(f"The SQL of the query {name} does not compile: {error}{advice}") from error
    keywords = [signature.aliases.get(shown, shown) for shown in signature.parameters["properties"]]
    declared = {*keywords, *signature.injected}
    if missing := sorted(asked.keys() - declared):
        raise SettingError(f"The SQL of {name} uses :{missing[0]}. Add that parameter to the function.")
    if unused := sorted(declared - asked.keys()):
        raise SettingError(f"The SQL of {name} never uses :{unused[0]}. Use it, or remove the parameter.")
    if not named._write and _opens_write_transaction(program):
        raise SettingError(f"The query {name} changes rows. Declare it with write=True.")
    return {table: name for table, _ in used} if is_bound(named) else {}


def _opens_write_transaction(program: list[tuple[object, ...]]) -> bool:
    """Whether a statement's bytecode, as EXPLAIN lists it, begins a transaction that writes."""
    return any(opcode == "Transaction" and is_write for _, opcode, _, is_write, *_ in program)


def query_tool(file: DatabaseFile, named: Query) -> Tool:
    """Make the tool that runs a named query on this file."""
    signature = named._signature
    write = named._write

    def run(**keywords: Any) -> str:
        call = keywords.pop(_CALL, None)
        values = {name: _storable(value) for name, value in keywords.items()}
        with file.transaction(call, write=write) as database:
            return run_statement(database, file, named._sql, values, write=write)

    injected = {**signature.injected, _CALL: ToolContext}
    return replace(signature, function=run, injected=injected, needs_approval=write, safe_to_repeat=not write)


def _storable(value: object) -> object:
    """Convert an argument to a value that SQLite can bind.

    Dates, enums and the like become their JSON values, and a list JSON text, which `json_each` reads.
    """
    from pydantic_core import to_jsonable_python

    plain = value if isinstance(value, bytes) else to_jsonable_python(value)
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, list | dict) else plain
