"""Answers an MCP client's requests from a toolset."""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext

from agentcore import OutcomeUnknownError, Tool, ToolCall, ToolContext, ToolError, Toolset
from agentcore.errors import is_outcome_unknown, yielded_before

from ._results import write_error, write_result

_log = logging.getLogger("agentcore.mcp")


class ServedTools:
    """The handlers of an MCP server that lists and calls a toolset's tools."""

    def __init__(
        self, tools: Toolset, context: Any, approve: Callable[[ToolCall], bool | Awaitable[bool]] | None
    ) -> None:
        self._tools = tools
        self._context = context
        self._approve = approve

    def as_server(self, name: str) -> Server[Any]:
        return Server(name, on_list_tools=self._list, on_call_tool=self._call)

    async def _list(self, request: object, page: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool) for tool in self._tools])

    async def _call(
        self, request: ServerRequestContext[Any], asked: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            call = ToolCall(id=str(request.request_id), name=asked.name, args=asked.arguments or {})
            async with _sending_progress(request) as report:
                context: ToolContext[Any] = ToolContext(self._context, call_id=call.id, on_progress=report)
                return write_result(await self._run(call, context))
        except (ToolError, OutcomeUnknownError) as error:
            return _failure(str(error), error)
        except (Exception, SystemExit) as error:  # Its text may hold a key, so not even the log gets it.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _log.error("The tool %r raised %s, at:\n%s", asked.name, type(error).__name__, frames)
            return _failure(f"{asked.name} failed unexpectedly. The server's log says where.", error)

    async def _run(self, call: ToolCall, context: ToolContext[Any]) -> Any:
        """Find the tool, check the arguments, get approval if the call needs it, and run it."""
        if (tool := self._tools.get(call.name)) is None:
            raise ToolError(f"There is no tool named {call.name!r}.")
        arguments = tool.parse(call)
        if tool.needs_approval and await asyncio.to_thread(tool.asks_approval, arguments, context):
            await self._authorize(call)
        try:
            return await tool.arun(arguments, context)
        except OutcomeUnknownError:
            raise
        except Exception as error:
            if tool.safe_to_repeat or not is_outcome_unknown(error):
                raise
            raise OutcomeUnknownError(f"{call.name} got no answer, and may have taken effect.") from error

    async def _authorize(self, call: ToolCall) -> None:
        if self._approve is None:
            raise ToolError("The call needs approval, which this server has nobody to give. It did not run.")
        verdict = await asyncio.to_thread(self._approve, call)
        if inspect.isawaitable(verdict):
            verdict = await verdict
        if verdict is not True:
            raise ToolError("The call was rejected, and did not run.")


def _failure(text: str, error: BaseException) -> types.CallToolResult:
    """Make the result of a failed call, with what its tool had yielded by then."""
    result = write_error(text, is_unknown=isinstance(error, OutcomeUnknownError))
    if items := yielded_before(error):
        result.content.append(types.TextContent(text="Before it stopped, the tool had yielded this:"))
        result.content.extend(write_result(items).content)
    return result


def _describe(tool: Tool) -> types.Tool:
    # A tool with a ToolContext may be safe only by its idempotency key, and here each call gets a new one.
    is_idempotent = tool.safe_to_repeat and ToolContext not in tool.injected.values()
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema={"type": "object", **json.loads(json.dumps(tool.parameters))},
        annotations=types.ToolAnnotations(idempotent_hint=is_idempotent),
    )


@asynccontextmanager
async def _sending_progress(
    request: ServerRequestContext[Any],
) -> AsyncIterator[Callable[[str, float | None], None]]:
    """Yield a function that reports progress to the client, from any OS thread.

    Its reports reach the client in order, and before the result.
    """
    loop = asyncio.get_running_loop()
    reports: asyncio.Queue[tuple[str, float | None] | None] = asyncio.Queue()

    def report(message: str, fraction: float | None) -> None:
        with suppress(RuntimeError):  # The tool's OS thread has outlived the server.
            if not sending.done():
                loop.call_soon_threadsafe(reports.put_nowait, (message, fraction))

    async def send() -> None:
        progress = 0.0
        while entry := await reports.get():
            message, fraction = entry
            progress = progress + 1e-6 if fraction is None else fraction  # The protocol wants it to rise.
            text = message.encode(errors="replace").decode()
            await request.session.report_progress(progress, None if fraction is None else 1.0, text or None)

    sending = asyncio.create_task(send())
    try:
        yield report
        loop.call_soon(reports.put_nowait, None)
        await asyncio.wait([sending])
    finally:
        sending.cancel()
