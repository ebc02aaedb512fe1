"""Makes AgentCore tools of those that a server lists."""

from __future__ import annotations

import asyncio
import json
import logging
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mcp import Client, types

from agentcore import (
    OutcomeUnknownError,
    Tool,
    ToolArgumentsError,
    ToolContext,
    ToolDefinitionError,
    ToolError,
)

from ._calls import Call
from ._connection import Connection
from ._results import error_text, is_outcome_unknown, read_result
from ._sessions import Session

# Hidden parameters, under names that no server's tool has.
_CONTEXT = "__tool_context__"
_IS_SAFE = "__is_safe__"
_MARKER = "__from_context_{}__"

_log = logging.getLogger("agentcore.mcp")


class _RemoteTool(Tool):
    """A server's tool. If it is safe to repeat, a lost answer is an ordinary failure.

    Its function learns that only with each call, so that an application's override of the tool counts.
    """

    def run(self, arguments: Mapping[str, Any], context: ToolContext[Any] | None = None) -> Any:
        with self._failing_if_safe_to_repeat():
            return super().run({**arguments, _IS_SAFE: self.safe_to_repeat}, context)

    async def arun(self, arguments: Mapping[str, Any], context: ToolContext[Any] | None = None) -> Any:
        with self._failing_if_safe_to_repeat():
            return await super().arun({**arguments, _IS_SAFE: self.safe_to_repeat}, context)

    @contextmanager
    def _failing_if_safe_to_repeat(self) -> Iterator[None]:
        try:
            yield
        except OutcomeUnknownError as error:
            if self.safe_to_repeat:
                raise ToolError(str(error)) from None
            raise


def remote_tool(
    connection: Connection,
    function: Callable[[dict[str, Any], ToolContext[Any], bool], Awaitable[Any]],
    **fields: Any,
) -> Tool:
    """Make a tool whose function takes the arguments, the context, and whether it is safe to repeat."""
    # An agent checks these before a turn and before an answer, so that neither is lost for want of a key.
    markers = {_MARKER.format(index): each for index, each in enumerate(connection.endpoint.markers)}

    async def call(**keywords: Any) -> Any:
        context = keywords.pop(_CONTEXT, None) or ToolContext()
        is_safe = keywords.pop(_IS_SAFE, False)
        arguments = {name: value for name, value in keywords.items() if name not in markers}
        _check_sendable(fields["name"], arguments)
        return await function(arguments, context, is_safe)

    injected = {_CONTEXT: ToolContext, **markers}
    return _RemoteTool(call, injected=injected, binds=connection.endpoint.binds, **fields)


def listed_tools(connection: Connection, session: Session, timeout: float | None) -> list[Tool]:
    """Make the tools that a session has listed, and warn of those that cannot be used."""
    listed = {each.name: each for each in session.tools}
    names = local_names(listed)
    left_out = list(session.sieve.left_out)
    tools = []
    for each in listed.values():
        try:
            tools.append(_as_tool(connection, each, names[each.name], timeout))
        except ToolDefinitionError as error:
            left_out.append((each.name, str(error)))
    for name, reason in left_out:
        label = connection.endpoint.label
        _log.warning("The tool %.100r of the MCP server %s is left out: %.300a", name, label, reason)
    return tools


def _as_tool(connection: Connection, listed: types.Tool, name: str, timeout: float | None) -> Tool:
    """Make the tool for one that the server lists. Its annotations decide on approval and repeating."""
    hints = listed.annotations or types.ToolAnnotations()

    def read(result: types.CallToolResult) -> Any:
        if result.is_error:
            failure = OutcomeUnknownError if is_outcome_unknown(result) else ToolError
            raise failure(error_text(result) or f"{name} failed.")
        return read_result(result)

    async def call(arguments: dict[str, Any], context: ToolContext[Any], is_safe: bool) -> Any:
        loop = asyncio.get_running_loop()

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            fraction = min(max(progress / total, 0.0), 1.0) if total else None
            loop.call_soon_threadsafe(context.progress, message or "", fraction)

        async def request(client: Client, **answers: Any) -> Any:
            return await client.session.call_tool(
                listed.name, arguments, progress_callback=on_progress, **answers
            )

        return await Call(connection, name, context, request=request, read=read, is_safe=is_safe).run()

    return remote_tool(
        connection,
        call,
        name=name,
        description=listed.description or "",
        parameters=listed.input_schema,
        needs_approval=not hints.read_only_hint,
        safe_to_repeat=bool(hints.read_only_hint or hints.idempotent_hint),
        timeout=timeout,
    )


def _check_sendable(name: str, arguments: dict[str, Any]) -> None:
    """Refuse arguments that are not plain JSON.

    The SDK would send NaN as null, and drop the whole connection over half a surrogate pair.
    """
    try:
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError):
        raise ToolArgumentsError(
            f"Bad arguments for {name}: they must be plain JSON, with finite numbers and valid Unicode."
        ) from None


def local_names(names: Collection[str]) -> dict[str, str]:
    """Map the server's names to names that every provider takes.

    None depends on the order of the list, as saved calls refer to a tool by its name.
    """
    # Gemini also wants a letter or "_" first. The dot is mended into one, and so counts in a clash.
    started = {name: re.sub(r"^(?=[0-9-]|$)", ".", name) for name in names}
    uses = Counter(map(Tool.mend_name, started.values()))
    return {
        name: Tool.mend_name(text, distinct=uses[Tool.mend_name(text)] > 1) for name, text in started.items()
    }
