"""The routes that tell a load balancer whether to send requests here. They need no token."""

from __future__ import annotations

import asyncio

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ._failures import log_failure
from ._site import Site

PATHS = ("/health", "/ok")
_TIMEOUT_SECONDS = 5


def routes(site: Site) -> list[Route]:
    check = _Check(site)

    async def health(request: Request) -> Response:
        is_healthy = not site.is_draining and await check.passes()
        return JSONResponse({"ok": is_healthy}, 200 if is_healthy else 503, {"cache-control": "no-store"})

    return [Route(path, health) for path in PATHS]


class _Check:
    """Reads from each database. Anyone may ask for it, so requests that overlap share one read."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._reading: asyncio.Task[bool] | None = None

    async def passes(self) -> bool:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
        reading = self._reading
        await asyncio.wait([reading], timeout=_TIMEOUT_SECONDS)
        return reading.done() and reading.result()

    async def _read(self) -> bool:
        try:
            await self._site.open()
            for saver in self._site.savers:
                await run_in_threadpool(saver.get_thread, "serve/health")
        except Exception as error:
            log_failure(error)
            return False
        return True
