"""A toolset's connection to its server: its sessions, and what each failure of a call means."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable
from typing import Any

from mcp import types

from agentcore import OutcomeUnknownError, ToolError

from ._endpoints import Endpoint
from ._exchanges import ResponseTrace
from ._sessions import Session, stop, submit

OnProgress = Callable[[str, float | None], object]


class Connection:
    """A connection that starts a new session when it needs one. Any OS thread or event loop may use it."""

    def __init__(self, endpoint: Endpoint, connect_timeout: float) -> None:
        self.endpoint = endpoint
        self._connect_timeout = connect_timeout
        self._session: Session | None = None

    def open(self) -> list[types.Tool]:
        """Connect, unless that is done, and return the server's tools."""
        connecting = submit(self._connected())
        try:
            return connecting.result().tools
        except BaseException:  # Such as Ctrl-C.
            connecting.cancel()
            self.close()
            raise

    def close(self) -> None:
        if self._session:
            stop([self._session])

    async def call(self, name: str, arguments: dict[str, Any], report: OnProgress) -> types.CallToolResult:
        """Call one of the server's tools. Cancelling tells the server to stop.

        Raises OutcomeUnknownError if the answer is lost, and ToolError if the call did not run.
        """
        loop = asyncio.get_running_loop()

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            fraction = min(max(progress / total, 0.0), 1.0) if total else None
            loop.call_soon_threadsafe(report, message or "", fraction)

        return await asyncio.wrap_future(submit(self._call(name, arguments, on_progress)))

    async def _connected(self) -> Session:
        """Return the session once it is connected, starting a new one if the last has ended."""
        if self._session is None or not self._session.is_usable:
            self._session = Session(self.endpoint, self._connect_timeout)
            finalizer = weakref.finalize(self, self._session.stop_soon)
            self._session.ended.add_done_callback(lambda _: finalizer.detach())
        session = self._session
        await session.client()
        return session

    async def _call(
        self, name: str, arguments: dict[str, Any], on_progress: Any, *, may_renew: bool = True
    ) -> types.CallToolResult:
        """Make the call on the sessions' loop, and once more if the server has forgotten the session."""
        session = await self._connected()
        exchange = ResponseTrace(self.endpoint.secrets)
        exchange.make_current()
        with session.in_use():
            client = await session.client()
            try:
                return await client.call_tool(name, arguments, progress_callback=on_progress)
            except Exception as error:
                may_have_run = exchange.may_have_run(error)
                cause = exchange.explain(error)
            if exchange.lost_session:
                session.retire()
        if exchange.lost_session and may_renew:  # It has restarted, and turned the call away unread.
            return await self._call(name, arguments, on_progress, may_renew=False)
        server = f"the MCP server {self.endpoint.label}"
        if may_have_run:
            raise OutcomeUnknownError(f"No answer to {name} came from {server} ({cause}). It may have run.")
        raise ToolError(f"The call of {name} on {server} failed: {cause}.")
