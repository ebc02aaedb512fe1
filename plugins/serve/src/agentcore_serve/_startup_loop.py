"""The event loop on which async factories are called before the server starts, and which it then runs on.

What such a function opens and keeps, like an HTTP client or an MCP session, works only on its own loop.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeAlias

RunToEnd: TypeAlias = Callable[[Coroutine[Any, Any, Any]], Any]
"""Runs a coroutine and returns its result, as `asyncio.run` does."""


class StartupLoop:
    """A loop that is made when it is first needed. Without one, uvicorn chooses its own."""

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Run a coroutine to its end, and leave the loop open."""
        self.loop = self.loop or asyncio.new_event_loop()
        return self.loop.run_until_complete(coroutine)

    def close(self) -> None:
        """Cancel what still runs on the loop, and close it."""
        if self.loop:
            self.run(_cancel_others())
            self.run(self.loop.shutdown_asyncgens())
            self.loop.close()


async def _cancel_others() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
