"""The event loop of a worker's nodes. One that blocks it must not look like a lost worker."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class NodeLoop:
    """An event loop on an OS thread of its own, from now until `close`."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_until_closed, name="agentcore-nodes", daemon=True).start()

    def run(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        """Start the work there, and return a future of the caller's own loop."""
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run_until_closed(self) -> None:
        self._loop.run_forever()
        self._loop.close()
