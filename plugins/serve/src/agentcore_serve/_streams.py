"""Server-sent events: sending them, counting each user's streams, and ending them at shutdown."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ._failures import Failure, log_failure

HEARTBEAT_SECONDS = 15.0
_LAST_FRAMES_SECONDS = 1.0
"""How long streams have at shutdown to send what their runs have left them."""
_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-store",
    "x-accel-buffering": "no",
}


class Streams:
    """The open streams of one app. A request is known by the task that handles it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._users: dict[asyncio.Task[Any] | None, str] = {}
        self._counts: Counter[str] = Counter()
        self.senders: set[asyncio.Task[None]] = set()

    def reserve(self, user: str) -> None:
        """Count the current request among the user's streams, or raise a 429 Failure."""
        request = asyncio.current_task()
        if request in self._users:
            return
        if self._counts[user] >= self._limit:
            message = f"A user may have {self._limit} open streams. Close one, or wait for one to end."
            raise Failure(429, "too_many_streams", message)
        self._users[request] = user
        self._counts[user] += 1

    def release(self) -> None:
        """Give up the current request's place, if it has one."""
        if (user := self._users.pop(asyncio.current_task(), None)) is not None:
            self._counts[user] -= 1
            if not self._counts[user]:
                del self._counts[user]

    async def end_all(self) -> None:
        if self.senders:
            await asyncio.wait(self.senders, timeout=_LAST_FRAMES_SECONDS)
        for sender in self.senders:
            sender.cancel()


class EventStream(Response):
    """A response that sends frames until they end, its client leaves, or the server shuts down."""

    def __init__(
        self, streams: Streams, frames: AsyncIterator[bytes], headers: Mapping[str, str], heartbeat: bytes
    ) -> None:
        self.status_code = 200
        self.background = None
        self.init_headers(_HEADERS | {name.lower(): value for name, value in headers.items()})
        self._streams = streams
        self._frames = frames
        self._heartbeat = heartbeat
        self._is_sending = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        sender = asyncio.create_task(self._send_frames(send))
        self._streams.senders.add(sender)
        leaving = asyncio.create_task(wait_for_disconnect(receive))
        leaving.add_done_callback(lambda _: sender.cancel())
        try:
            while not sender.done():
                await asyncio.wait([sender], timeout=HEARTBEAT_SECONDS)
                if not (sender.done() or self._is_sending):  # Proxies close a connection that is silent.
                    await send({"type": "http.response.body", "body": self._heartbeat, "more_body": True})
        finally:
            self._streams.senders.discard(sender)
            leaving.cancel()
            if sender.cancel():
                await asyncio.wait([sender])
        await send({"type": "http.response.body", "body": b""})

    async def _send_frames(self, send: Send) -> None:
        try:
            async for frame in self._frames:
                self._is_sending = True
                await send({"type": "http.response.body", "body": frame, "more_body": True})
                self._is_sending = False
        except Exception as error:
            log_failure(error)  # Only the protocol could have told its client.
        finally:
            if isinstance(self._frames, AsyncGenerator):
                await self._frames.aclose()


async def wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
