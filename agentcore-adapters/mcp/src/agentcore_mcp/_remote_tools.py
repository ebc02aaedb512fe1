"""Makes AgentCore tools of those that a server lists."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mcp import types

from agentcore import OutcomeUnknownError, Tool, ToolArgumentsError, ToolContext, ToolError, Toolset

from ._connection import Connection
from ._results import error_text, is_outcome_unknown, read_result

_CONTEXT = "__tool_context__"
"""The hidden parameter, under a name that no server's tool has."""


class _RemoteTool(Tool):
    """A server's tool. If it is safe to repeat, a lost answer is an ordinary failure.

    That is decided here and not in its function, so that an application's override of the tool counts.
    """

    def run(self, arguments: Mapping[str, Any], context: ToolContext[Any] | None = None) -> Any:
        with self._failing_if_safe_to_repeat():
            return super().run(arguments, context)

    async def arun(self, arguments: Mapping[str, Any], context: ToolContext[Any] | None = None) -> Any:
        with self._failing_if_safe_to_repeat():
            return await super().arun(arguments, context)

    @contextmanager
    def _failing_if_safe_to_repeat(self) -> Iterator[None]:
        try:
            yield
        except OutcomeUnknownError as error:
            if self.safe_to_repeat:
                raise ToolError(str(error)) from None
            raise


def remote_tools(connection: Connection, timeout: float | None) -> Toolset:
    """Connect, and return the server's tools as a toolset that opens and closes the connection."""
    listed = {each.name: each for each in connection.open()}
    names = _local_names(listed)
    tools = [_as_tool(connection, each, names[each.name], timeout) for each in listed.values()]
    return Toolset(tools, on_open=connection.open, on_close=connection.close)


def _as_tool(connection: Connection, listed: types.Tool, name: str, timeout: float | None) -> Tool:
    """Make the tool for one that the server lists. Its annotations decide on approval and repeating."""
    hints = listed.annotations or types.ToolAnnotations()

    async def call(**arguments: Any) -> Any:
        context = arguments.pop(_CONTEXT, None) or ToolContext()
        _check_sendable(name, arguments)
        result = await connection.call(listed.name, arguments, context.progress)
        if result.is_error:
            failure = OutcomeUnknownError if is_outcome_unknown(result) else ToolError
            raise failure(connection.endpoint.secrets.hide(error_text(result)) or f"{name} failed.")
        return read_result(result)

    return _RemoteTool(
        call,
        name=name,
        description=listed.description or listed.title or hints.title or "",
        parameters=listed.input_schema,
        needs_approval=not hints.read_only_hint,
        safe_to_repeat=bool(hints.read_only_hint or hints.idempotent_hint),
        timeout=timeout,
        injected={_CONTEXT: ToolContext},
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


def _local_names(names: Collection[str]) -> dict[str, str]:
    """Map the server's names to names that every provider takes.

    None depends on the order of the list, as saved calls refer to a tool by its name.
    """
    # Gemini also wants a letter or "_" first. The dot is mended into one, and so counts in a clash.
    started = {name: re.sub(r"^(?=[0-9-]|$)", ".", name) for name in names}
    uses = Counter(map(Tool.mend_name, started.values()))
    return {
        name: Tool.mend_name(text, distinct=uses[Tool.mend_name(text)] > 1) for name, text in started.items()
    }
