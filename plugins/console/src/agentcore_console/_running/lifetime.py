"""Opens the console's agents when it begins to be served, and closes them at the end."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.concurrency import run_in_threadpool

from agentcore.errors import JournalError
from agentcore_console._running.agents import Agents


class Lifetime:
    """ASGI middleware. A mounted app has no lifespan, so there the first request opens the agents."""

    def __init__(self, app: Callable[..., Awaitable[None]], agents: Agents) -> None:
        self._app = app
        self._agents = agents
        self._is_open = False
        self._has_warned = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if not self._is_open:
            await self._open()
        try:
            await self._app(scope, receive, send)
        finally:
            if scope["type"] == "lifespan":
                # It blocks, so that a second Ctrl-C cannot cancel it and close the checkpointer under a tool.
                self._agents.close()

    async def _open(self) -> None:
        """Open the agents, or leave that to the next request. A read-only database can still be shown."""
        try:
            await run_in_threadpool(self._agents.open)
            self._is_open = True
        except JournalError as error:
            if not self._has_warned:
                logging.getLogger("agentcore").warning("The console can run nothing for now. %s", error)
            self._has_warned = True
