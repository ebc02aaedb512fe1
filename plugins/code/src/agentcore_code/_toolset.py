"""The tools that the model sees: `run_code`, and `find_functions` if there are too many to list."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from agentcore import (
    PluginError,
    Registry,
    SpecError,
    Tool,
    ToolContext,
    ToolDefinitionError,
    ToolError,
    Toolset,
    default_registry,
    tool,
)
from agentcore_code._functions import ScriptFunction, script_functions
from agentcore_code._limits import ScriptLimits

_MAX_LISTING = 6000
"""The most characters of signatures that go with every request."""
_MAX_QUERIES = 10
_MATCHES = 5
"""How many functions one query finds."""

_DESCRIPTION = """\
Run a Python script, and get what it prints and the value of its last expression. Do as much as you can in \
one script, and keep its output small. Nothing carries over to the next script.
The functions below are already defined, so never import them. A call that fails raises RuntimeError. To \
run calls in parallel, use `await asyncio.gather(f(1), f(2))`. It may make {max_calls} calls.
It can import asyncio, collections, csv, datetime, decimal, itertools, json, math, random, re, statistics \
and time, and has no files or network of its own.

{functions}"""


def code_mode(
    tools: Iterable[str | Tool | Toolset | Callable[..., Any]] | str,
    *,
    timeout: float = 30,
    max_memory: int = 256_000_000,
    max_calls: int = 500,
    max_output: int = 10_000,
    registry: Registry = default_registry,
) -> Toolset:
    """Give the model `run_code`, whose scripts call these tools as functions.

    In a script, `await asyncio.gather(...)` runs calls in parallel. A result arrives whole, as text or JSON
    data without attachments, and a call that fails or is rejected raises RuntimeError. A tool's name is
    changed if Python cannot take it, as `get-user` becomes `get_user`. Past 6,000 characters of signatures,
    the model gets `find_functions` to search them with.

    A script may have 100,000 characters, and a call's arguments a million. Nothing carries over to the next
    script. Its clock is in UTC, and its random numbers are recorded, so they are not for secrets.

    Example:
        agent = ChatAgent(model, tools=[code_mode([look_up, refund, "sqlite:shop.db"])])

    Args:
        tools: Typed functions, tools, toolsets and specs.
        timeout: The most seconds that a script may compute, and the most that it may sleep. Waiting for
            a tool or a person does not count.
        max_memory: The most bytes that a script may hold.
        max_calls: The most calls that a script may make.
        max_output: The most characters that the model reads of what a script prints, and of its result.
        registry: Where specs are resolved.

    Raises:
        ToolDefinitionError: A tool cannot be made, two have one name, or one is deferred.
        SettingError: A limit is not above 0.
        PluginError: This is Python 3.10.
    """
    if sys.version_info[:2] < (3, 11):
        raise PluginError("Code mode needs Python 3.11 or later, as pydantic-monty does.")
    if tools == "":
        raise SpecError("code: wraps the spec of other tools, as in code:sqlite:shop.db.")
    limits = ScriptLimits(timeout=timeout, max_memory=max_memory, max_calls=max_calls, max_output=max_output)
    items = [tools] if isinstance(tools, (str, Tool, Toolset)) else tools
    given = Toolset(registry.tools.build(each) if isinstance(each, str) else each for each in items)
    if not given:
        raise ToolDefinitionError("Code mode needs at least one tool for its scripts to call.")
    if any(each.deferred for each in given):
        raise ToolDefinitionError("Code mode has a search of its own. Give it the tools without tool_search.")
    functions = script_functions(given)
    if listing := _listing(functions):
        offered = [_run_code(functions, limits, listing)]
    else:
        advice = (
            f"There are {len(functions)} functions. First get their signatures with find_functions. "
            f"Some topics: {', '.join(given.topics())}."
        )
        offered = [_run_code(functions, limits, advice), _find_functions(given, functions)]
    return Toolset(offered, instructions=given.instructions, on_open=given.open, on_close=given.close)


def _listing(functions: Sequence[ScriptFunction]) -> str | None:
    """All the signatures, unless they are too long to send with every request."""
    size = 0
    for function in functions:
        size += len(function.signature) + 1
        if size > _MAX_LISTING:
            return None
    return "\n".join(function.signature for function in functions)


def _run_code(functions: Sequence[ScriptFunction], limits: ScriptLimits, listing: str) -> Tool:
    by_name = {function.name: function for function in functions}

    async def run_code(code: Annotated[str, r"With \n between its lines."], call: ToolContext[Any]) -> str:
        from agentcore_code._script import Script  # It imports the interpreter.

        return await Script(code, by_name, limits, call).run()

    description = _DESCRIPTION.format(max_calls=limits.max_calls, functions=listing)
    # A script only computes. What must not be repeated is in its calls, and each of those is recorded.
    described = tool(run_code, description=description, safe_to_repeat=True)
    return replace(described, callees=[function.tool for function in functions])


def _find_functions(tools: Toolset, functions: Sequence[ScriptFunction]) -> Tool:
    by_tool = {function.tool: function for function in functions}

    def find_functions(queries: list[str], call: ToolContext[Any]) -> str:
        """Get the signatures of functions that run_code can call.

        Args:
            queries: For each thing that the script must do, a few keywords or a function's name.
        """
        found = [each for query in queries[:_MAX_QUERIES] for each in tools.search(query, _MATCHES)]
        if not found:
            raise ToolError(f"None of the {len(tools)} functions matches. Try other words.")
        call.keep_result("found functions")
        return "\n".join(by_tool[each].signature for each in dict.fromkeys(found))

    return tool(find_functions, safe_to_repeat=True)
